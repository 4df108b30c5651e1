"""The demo's formula, time, test error and variables above ε, on seeds 0 to 3.

python benchmarks demo [y0|y1] [SEED...]
"""

import sys
import tempfile
import time

from driver import houdini
from houdini import load_run

MOST_SECONDS = 120
MOST_ERROR = 0.25
MOST_BEHIND_NETWORK = {"top": 1.1, "formula": 1.25}
Y0 = "if occupation = student then digit else 0.45 * digit"
CAUSES = {"y0": {"digit", "occupation"}, "y1": {"digit", "occupation", "age", "gender"}}


def meets_targets(outcome: str, seed: int) -> bool:
    with tempfile.TemporaryDirectory() as out:
        start = time.perf_counter()
        houdini("demo", "--out", out, "--seed", seed, "--outcome", outcome)
        seconds = time.perf_counter() - start
        result = load_run(out).result
    best = {program.kind: program for program in reversed(result.programs)}
    best["top"], causes = result.programs[0], result.causes
    errors = {kind: program.loss.test for kind, program in best.items()}
    above = {name for name, found in causes.gradients.items() if found.norm > causes.epsilon}
    print(
        f"seed {seed}: {seconds:.0f} s, test errors "
        f"{', '.join(f'{kind} {error:.3f}' for kind, error in errors.items())} "
        f"(constant {result.baseline.loss.test:.3f}), above ε: {', '.join(sorted(above))}\n"
        f"  {outcome} = {best['formula'].formula}",
        flush=True,
    )
    return (
        seconds <= MOST_SECONDS
        and all(errors[k] <= most * errors["network"] for k, most in MOST_BEHIND_NETWORK.items())
        and set(best["formula"].reads) == CAUSES[outcome]
        and (outcome != "y0" or best["top"].formula == Y0)
        and (outcome != "y0" or (errors["top"] <= MOST_ERROR and above == CAUSES["y0"]))
    )


if __name__ == "__main__":
    outcome, *seeds = sys.argv[1:] or ["y0"]
    met = [meets_targets(outcome, int(seed)) for seed in seeds or range(4)]
    sys.exit(None if all(met) else "short of target")
