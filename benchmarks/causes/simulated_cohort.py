"""Whether runs on the simulated colorectal cohort find its planted causes, on four seeds."""

import runpy
import sys
import tempfile
import time
from pathlib import Path

import houdini

SIMULATION = runpy.run_path(str(Path(__file__).parents[2] / "examples/swiss_crc/simulate.py"))


def main() -> None:
    planted, missed = set(SIMULATION["PLANTED"]), False
    for seed in range(4):
        with tempfile.TemporaryDirectory() as scratch:
            task, start = SIMULATION["simulate"](Path(scratch), seed=seed), time.perf_counter()
            result = houdini.run(task, Path(scratch, "run"), seed=seed).result
        found, accuracy = set(result.causes.plausible), result.programs[0].metrics["accuracy"].test
        missed |= not planted <= found or "normal" in found
        print(
            f"seed {seed}: missed {sorted(planted - found)}, also {sorted(found - planted)}, test "
            f"accuracy {accuracy:.2f} (constant {result.baseline.metrics['accuracy'].test:.2f}), "
            f"{time.perf_counter() - start:.0f} s",
            flush=True,
        )
    if missed:
        sys.exit("short of target")


if __name__ == "__main__":
    main()
