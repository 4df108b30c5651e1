"""Running the `houdini` command, as the benchmarks do."""

import os
import re
import subprocess
import sys
import time
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    import pandas as pd

ROOT = Path(__file__).resolve().parents[1]
ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS"), "1")
# The peak is read from within, as a child's own count starts from its parent's.
_WITH_PEAK = """
import atexit, re, runpy, sys
status = lambda: open("/proc/self/status").read()
atexit.register(lambda: print(re.search(r"VmHWM:\\s*(\\d+)", status())[1], file=sys.stderr))
runpy.run_module("houdini", run_name="__main__")
"""


class Usage(NamedTuple):
    """What a command cost, start-up included."""

    cpu_seconds: float
    seconds: float
    megabytes: float


def houdini(*arguments: object) -> str:
    """What the command prints. If it fails, the benchmark ends with its message."""
    return _finished(["-m", "houdini"], arguments).stdout


def measured(*arguments: object, checkout: Path | None = None) -> Usage:
    """Run the command on one thread, from this checkout or another. It needs Linux."""
    start, cpu_start = time.perf_counter(), children_seconds()
    done = _finished(["-c", _WITH_PEAK], arguments, cwd=checkout, env=os.environ | ONE_THREAD)
    megabytes = int(done.stderr.split()[-1]) / 1024
    return Usage(children_seconds() - cpu_start, time.perf_counter() - start, megabytes)


def outcome_of(*arguments: object) -> tuple[subprocess.CompletedProcess[str], float]:
    """A command that may fail, and its CPU seconds on one thread."""
    start = children_seconds()
    done = _started(["-m", "houdini"], arguments, env=os.environ | ONE_THREAD)
    return done, children_seconds() - start


def write_task(folder: Path, table: "pd.DataFrame", inputs: dict[str, str], outcome: str) -> Path:
    """The outcome is `y`, with any `event`, and a column `site` is the environment."""
    table.to_csv(folder / "data.csv", index=False)
    if outcome == "Survival":
        outcome = '{ type = "Survival", time = "y", event = "event" }'
    lines = ["[data]", 'table = "data.csv"', 'environment = "site"' if "site" in table else ""]
    for section, declared in (("inputs", inputs), ("outcome", {"y": outcome})):
        lines.append(f"[{section}]")
        lines += [f"{n} = {t}" if t[0] == "{" else f'{n} = "{t}"' for n, t in declared.items()]
    (folder / "task.toml").write_text("\n".join(lines) + "\n", encoding="utf-8")
    return folder / "task.toml"


def count_numbers(formula: str | None) -> int:
    return len(re.findall(r"(?<![\w.])\d+\.?\d*(?:e[-+]?\d+)?", formula or ""))


def children_seconds() -> float:
    """The CPU time of all child processes that have ended."""
    return sum(os.times()[2:4])


def _started(start, arguments, **options) -> subprocess.CompletedProcess[str]:
    line = [sys.executable, *start, *map(str, arguments)]
    return subprocess.run(line, capture_output=True, encoding="utf-8", check=False, **options)


def _finished(start, arguments, **options) -> subprocess.CompletedProcess[str]:
    if (done := _started(start, arguments, **options)).returncode:
        sys.exit(f"houdini {arguments[0]} exited with {done.returncode}: {done.stderr[-300:]}")
    return done
