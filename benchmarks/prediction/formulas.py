"""How often the top program is the true formula, beside Operon.

python benchmarks formulas [FAMILY...] [-n PROBLEMS] [--first-seed S] [--operon]
python benchmarks formulas laws

A mechanism is recovered if the formula has few numbers in it, and matches the true one on a range
far wider than it was trained on. Algebraic form does not matter. `--operon` needs `pyoperon`.
"""

import argparse
import statistics
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from driver import children_seconds, count_numbers, houdini
from houdini import load_run
from simulations.mechanisms import FAMILIES, LAWS, LEVELS, Problem, error_of, make

MOST_NUMBERS = 12
TARGET = 0.8  # the share of each family's problems to recover
# The largest error on the wider range, in deviations of the truth. Events say less than numbers.
TOLERANCES = {"Real": 0.05, "Bool": 0.15, "Survival": 0.15}
OPERON_PROBLEMS = 5  # the first so many of each family
OPERON = {
    "allowed_symbols": "add,sub,mul,div,exp,log,sqrt,square,sin,cos,abs,fmax,constant,variable",
    "objectives": ["r2", "length"],
    "max_length": 30,
    "optimizer_iterations": 3,
    "population_size": 500,
    "max_evaluations": 150_000,
    "random_state": 0,
}


class Attempt(NamedTuple):
    formula: str | None
    error: float
    seconds: float


def ask_houdini(problem: Problem) -> Attempt:
    """The top program of a default run. The time is that of the whole command."""
    with tempfile.TemporaryDirectory() as name:
        run, start = Path(name) / "run", children_seconds()
        houdini("run", problem.write(Path(name)), "--out", run)
        seconds = children_seconds() - start
        table = (finished := load_run(run)).predict(Path(name) / "wider.csv")
    if problem.outcome == "Bool":
        no, yes = table.filter(like="probability_").clip(lower=1e-12).to_numpy().T
        predicted = np.log(yes / no)
    else:
        predicted = table["risk" if problem.outcome == "Survival" else "prediction"].to_numpy()
    return Attempt(finished.program().formula, error_of(problem, predicted), seconds)


def fit_operon(inputs: np.ndarray, outcome: pd.Series):
    """Operon's fitted model, and the CPU seconds that it took."""
    from pyoperon.sklearn import SymbolicRegressor

    start, y = time.process_time(), outcome.to_numpy(np.float32, copy=True)
    model = SymbolicRegressor(**OPERON, uncertainty=[0.1 * y.std()]).fit(inputs, y)
    return model, time.process_time() - start


def ask_operon(problem: Problem) -> Attempt:
    """Operon gets all the rows, and the inputs without the outcome's effect."""

    def matrix(table: pd.DataFrame) -> np.ndarray:
        numbers = table[problem.wider.columns].drop(columns=["region", problem.effect])
        return np.column_stack([numbers, *(table.region == level for level in LEVELS)])

    model, seconds = fit_operon(matrix(problem.table), problem.table.y)
    return Attempt(None, error_of(problem, model.predict(matrix(problem.wider))), seconds)


def is_recovered(problem: Problem, attempt: Attempt) -> bool:
    is_short = bool(attempt.formula) and count_numbers(attempt.formula) <= MOST_NUMBERS
    return is_short and attempt.error <= TOLERANCES[problem.outcome]


def meets_target(family: str, seeds: range, with_operon: bool) -> bool:
    keys = [(law, seeds[0]) for law in LAWS] if family == "laws" else [(family, s) for s in seeds]
    ours, theirs, recovered = [], [], 0
    for key in keys:
        ours.append(attempt := ask_houdini(problem := make(*key)))
        recovered += is_recovered(problem, attempt)
        if not is_recovered(problem, attempt):
            print(f"  missed {key}, with an error of {attempt.error:.3g}: {attempt.formula}")
        if with_operon and problem.outcome == "Real" and len(theirs) < OPERON_PROBLEMS:
            theirs.append(ask_operon(problem))
    line = f"{family:10} {_summary(recovered, ours)}"
    if theirs:  # however long its formula is
        line += f"   Operon {_summary(sum(a.error <= TOLERANCES['Real'] for a in theirs), theirs)}"
    print(line, flush=True)
    return family == "laws" or recovered >= TARGET * len(keys)


def _summary(recovered: int, attempts: list[Attempt]) -> str:
    _, errors, seconds = zip(*attempts, strict=True)
    return (
        f"{recovered}/{len(attempts)}, median error {statistics.median(errors):.3f}, "
        f"{statistics.fmean(seconds):.0f} CPU seconds"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("families", nargs="*", default=list(FAMILIES))
    parser.add_argument("-n", "--problems", type=int, default=10)
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--operon", action="store_true")
    args = parser.parse_args()
    seeds = range(args.first_seed, args.first_seed + args.problems)
    if short := [name for name in args.families if not meets_target(name, seeds, args.operon)]:
        sys.exit(f"short of target: {', '.join(short)}")


if __name__ == "__main__":
    main()
