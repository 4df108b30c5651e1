"""Whether a run that is killed at ten random moments ends as one that was left alone."""

import json
import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path

TASK = Path(__file__).parents[2] / "examples/clinic/task.toml"
KILLS = 10


def result_in(folder: Path) -> dict:
    return json.loads((folder / "result.json").read_text(encoding="utf-8")) | {"timings": None}


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        alone, killed = Path(scratch, "alone"), Path(scratch, "killed")
        line, rng = [sys.executable, "-m", "houdini", "run", TASK, "--out"], random.Random(0)
        start = time.perf_counter()
        subprocess.run([*line, alone], check=True, capture_output=True)
        seconds, kept = time.perf_counter() - start, []
        for _ in range(KILLS):
            with subprocess.Popen([*line, killed], stderr=subprocess.PIPE, text=True) as process:
                next(text for text in process.stderr if text.startswith("Testing invariance"))
                time.sleep(rng.uniform(0, 1.5 * seconds / KILLS))
                if process.poll() is not None:
                    sys.exit("the run ended before all kills")
                process.kill()
            kept.append(len(list(killed.glob("unfinished/*.safetensors"))))
        subprocess.run([*line, killed], check=True, capture_output=True)
        is_same = result_in(alone) == result_in(killed)
    print(f"jobs kept after each kill: {kept}; the results are {'the same' if is_same else 'not'}")
    sys.exit(None if is_same else "short of target")


if __name__ == "__main__":
    main()
