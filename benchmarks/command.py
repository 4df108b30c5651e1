"""Running the `houdini` command, as the benchmarks do."""

import subprocess
import sys


def houdini(*arguments: object) -> str:
    """What the command prints. If it fails, the benchmark ends with its message."""
    line = [sys.executable, "-m", "houdini", *map(str, arguments)]
    done = subprocess.run(line, capture_output=True, encoding="utf-8", check=False)
    if done.returncode:
        sys.exit(f"houdini {arguments[0]} exited with {done.returncode}: {done.stderr[-300:]}")
    return done.stdout
