"""How long the first 1,000 programs from a list of images to a Real take.

python benchmarks/enumeration.py
"""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

MOST_SECONDS = 2
TASK = """\
data = { table = "unused.csv" }
inputs = { images = "List[Image[1, 28, 28]]" }
outcome = { count = "Real" }
"""

if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        task = Path(folder, "task.toml")
        task.write_text(TASK, encoding="utf-8")
        command = [sys.executable, "-m", "houdini", "enumerate", str(task), "--limit", "1000"]
        start = time.perf_counter()
        programs = set(subprocess.check_output(command, text=True).splitlines())
        seconds = time.perf_counter() - start
    print(f"{len(programs)} distinct programs in {seconds:.2f} s, start-up included")
    sys.exit(None if len(programs) == 1000 and seconds <= MOST_SECONDS else "short of target")
