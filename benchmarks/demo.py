"""The demo's time, test error and variables above ε, on seeds 0 to 3.

python benchmarks/demo.py
"""

import subprocess
import sys
import tempfile
import time

import houdini

MOST_SECONDS = 120
MOST_ERROR = 0.25


def meets_targets(seed: int) -> bool:
    with tempfile.TemporaryDirectory() as out:
        start = time.perf_counter()
        command = [sys.executable, "-m", "houdini", "demo", "--out", out, "--seed", str(seed)]
        subprocess.run(command, check=True, capture_output=True)
        seconds = time.perf_counter() - start
        result = houdini.load_run(out).result
    error, causes = result.programs[0].loss.test, result.causes
    above = {name for name, found in causes.gradients.items() if found.norm > causes.epsilon}
    print(
        f"seed {seed}: {seconds:.0f} s, test error {error:.3f} "
        f"(constant {result.baseline.loss.test:.3f}), above ε: {', '.join(sorted(above))}",
        flush=True,
    )
    return seconds <= MOST_SECONDS and error <= MOST_ERROR and above == {"digit", "occupation"}


if __name__ == "__main__":
    met = [meets_targets(seed) for seed in range(4)]
    sys.exit(None if all(met) else "short of target")
