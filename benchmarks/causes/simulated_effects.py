"""How often whatif's 95% intervals hold the true effect, on simulated problems.

python benchmarks simulated_effects [--problems 50]
"""

import argparse
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import expit

import houdini

KINDS = {
    "real": {"type": "Real"},
    "binary": {"type": "Bool"},
    "classes": {"type": "Ordinal"},
    "survival": {"type": "Survival", "event": "event"},
}
LEAST_COVERAGE = 0.9


def simulate(kind: str, rng: np.random.Generator, rows: int) -> tuple[pd.DataFrame, float]:
    """A table in which age confounds the treatment, and the treatment's true mean effect.

    That is on the mean, on the chance of the last class, or on survival at time 1.
    """
    main, varying, bend = rng.uniform(0.3, 1), rng.uniform(-0.4, 0.4), rng.uniform(0, 0.6)

    def draw(count: int) -> tuple[np.ndarray, np.ndarray]:
        site = rng.integers(3, size=count)
        return site, rng.normal(size=count) + 0.7 * (site - 1)

    def score(age: np.ndarray, treated: np.ndarray | int) -> np.ndarray:
        return 0.7 * age + bend * np.cos(1.5 * age) + treated * (main + varying * age)

    site, age = draw(rows)
    treated = 1 * (rng.random(rows) < expit(0.7 * age + (site == 0) - 0.5))
    own, extra = score(age, treated), {}
    if kind == "real":
        y, mean = own + rng.normal(size=rows) * (1 + 0.5 * treated), lambda s: s
    elif kind == "survival":
        time, end = rng.exponential(np.exp(0.5 - own)), rng.uniform(0.3, 4, rows)
        y, mean = np.minimum(time, end), lambda s: np.exp(-np.exp(s - 0.5))
        extra = {"event": 1 * (time <= end)}
    else:
        cuts = [0.5] if kind == "binary" else [-0.5, 0.5]
        y, mean = np.digitize(own + rng.logistic(size=rows), cuts), lambda s: expit(s - 0.5)
    many = draw(400_000)[1]
    table = {"site": site, "age": age, "treated": treated, "noise": rng.normal(size=rows), "y": y}
    return pd.DataFrame(table | extra), float((mean(score(many, 1)) - mean(score(many, 0))).mean())


def small_run(table: pd.DataFrame, kind: str, out: Path, steps: int = 30) -> houdini.Run:
    """whatif takes only the verdict from a run, so one program is enough."""
    task = houdini.make_task(
        table,
        {"age": "Real", "treated": "Bool", "noise": "Real"},
        {"y": KINDS[kind]},
        data={"environment": "site"},
        search={"program": "linear(columns)"},
        training={"steps": steps, "seeds": 1, "refit": False},
    )
    return houdini.run(task, out, report=False)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--problems", type=int, default=50)
    count, is_short = parser.parse_args().problems, False
    for number, kind in enumerate(KINDS):
        covered = 0
        for seed in range(count):
            table, truth = simulate(kind, np.random.default_rng([number, seed]), 800)
            with tempfile.TemporaryDirectory() as scratch:
                run, time = (
                    small_run(table, kind, Path(scratch)),
                    1.0 if kind == "survival" else None,
                )
                found = run.whatif(table, {"treated": 1}, {"treated": 0}, time=time).contrasts[-1]
            covered += found.low <= truth <= found.high
        print(f"{kind}: {covered} of {count}", flush=True)
        is_short |= covered < LEAST_COVERAGE * count
    if is_short:
        sys.exit("short of target")


if __name__ == "__main__":
    main()
