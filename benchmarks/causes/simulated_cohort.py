"""Whether runs on the simulated colorectal cohort find its planted causes, on two seeds."""

import runpy
import sys
import tempfile
import time
from pathlib import Path

import houdini

SIMULATION = runpy.run_path(str(Path(__file__).parents[2] / "examples/swiss_crc/simulate.py"))


def main() -> None:
    planted, missed = set(SIMULATION["PLANTED"]), False
    for seed in range(2):
        with tempfile.TemporaryDirectory() as scratch:
            task, start = SIMULATION["simulate"](Path(scratch), seed=seed), time.perf_counter()
            result = houdini.run(task, Path(scratch, "run"), seed=seed).result
        found = set(result.causes.plausible)
        missed |= not planted <= found
        print(
            f"seed {seed}: missed {sorted(planted - found)}, also {sorted(found - planted)}, "
            f"{time.perf_counter() - start:.0f} s, {result.programs[0].formula}",
            flush=True,
        )
    if missed:
        sys.exit("short of target")


if __name__ == "__main__":
    main()
