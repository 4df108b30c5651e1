"""The Feynman equations with 1% noise and no units, beside Operon at the same CPU time.

python benchmarks feynman FEYNMAN_CSV [developed] [set-aside] [--operon]

The search was developed on the file's odd rows, and the even ones were set aside. A law is
recovered if the top program has few numbers and, up to a factor and an offset, matches it on a
wider range of inputs. Operon's formula may be of any length. `--operon` needs `pyoperon`.
"""

import argparse
import json
import math
import sys
import tempfile
import zlib
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from driver import count_numbers, measured, write_task
from houdini import load_run
from prediction.formulas import OPERON, Attempt

HALVES = ("developed", "set-aside")
ROWS, NOISE, WIDENING = 2000, 0.01, 1.5
MOST_NUMBERS, TOLERANCE, TARGET = 10, 1e-3, 0.7


class Problem(NamedTuple):
    """The rows to train on come first, and then those of the wider range."""

    inputs: pd.DataFrame
    truth: np.ndarray
    observed: np.ndarray
    noise: float

    @property
    def training(self) -> pd.DataFrame:
        return self.inputs.head(len(self.observed))

    def error(self, predicted: np.ndarray) -> float:
        """The 95th percentile of the errors on the wider range, as a share of the law's spread."""
        near, far = np.split(predicted.astype(float), [len(self.observed)])
        true_near, true_far = np.split(self.truth, [len(self.observed)])
        if not np.isfinite(near).all() or not near.std():
            return math.inf
        errors = np.abs(np.polynomial.Polynomial.fit(near, true_near, 1)(far) - true_far)
        errors[np.isnan(errors)] = np.inf
        spread = np.quantile(np.abs(true_far - np.median(true_far)), 0.95)
        return float(np.quantile(errors, 0.95, method="higher") / spread)


def problem_of(name: str, formula: str, ranges: dict[str, list[float]]) -> Problem:
    rng = np.random.default_rng([0, zlib.crc32(name.encode())])
    wider = {
        key: [min(low / 2, WIDENING * low), WIDENING * high] for key, (low, high) in ranges.items()
    }
    parts = []
    for limits in (ranges, wider):
        rows = pd.DataFrame({key: rng.uniform(*ends, ROWS) for key, ends in limits.items()})
        values = rows.assign(pi=np.pi).eval(formula.replace("ln(", "log("), engine="python")
        rows.columns = [f"x{n + 1}" for n in range(len(limits))]
        parts.append(rows.assign(truth=values)[np.isfinite(values)])
    near, table = parts[0].truth.to_numpy(), pd.concat(parts, ignore_index=True)
    noise = NOISE * np.sqrt(np.mean(near**2))
    truth = table.pop("truth").to_numpy()
    return Problem(table, truth, near + rng.normal(0, noise, len(near)), noise)


def ask_houdini(problem: Problem) -> Attempt:
    with tempfile.TemporaryDirectory() as name:
        folder, table = Path(name), problem.training.assign(y=problem.observed)
        task = write_task(folder, table, dict.fromkeys(problem.inputs, "Real"), "Real")
        seconds = measured("run", task, "--out", folder / "run").cpu_seconds
        run = load_run(folder / "run")
        predicted = run.predict(problem.inputs)["prediction"].to_numpy()
        return Attempt(run.program().formula, problem.error(predicted), seconds)


def operon_error(problem: Problem, seconds: float) -> float:
    """Only the time stops Operon, which is told the size of the noise."""
    from pyoperon.sklearn import SymbolicRegressor

    budget = {"max_time": math.ceil(seconds), "max_evaluations": 10**9, "generations": 10**6}
    model = SymbolicRegressor(**OPERON | budget, uncertainty=[problem.noise])
    model.fit(np.array(problem.training, order="F"), problem.observed)
    return problem.error(model.predict(np.array(problem.inputs, order="F")))


def meets_target(half: str, laws: pd.DataFrame, with_operon: bool) -> bool:
    ours, theirs, seconds = 0, 0, 0.0
    for law in laws.itertuples():
        problem = problem_of(law.name, law.formula, json.loads(law.ranges))
        attempt = ask_houdini(problem)
        seconds += attempt.seconds
        is_short = bool(attempt.formula) and count_numbers(attempt.formula) <= MOST_NUMBERS
        if is_short and attempt.error <= TOLERANCE:
            ours += 1
        else:
            print(f"  missed {law.name}, with an error of {attempt.error:.2g}: {attempt.formula}")
        if with_operon and operon_error(problem, attempt.seconds) <= TOLERANCE:
            theirs += 1
    line = f"{half}: {ours}/{len(laws)}, in {seconds / len(laws):.0f} CPU seconds each"
    print(f"{line}   Operon {theirs}/{len(laws)}" if with_operon else line, flush=True)
    return ours >= TARGET * len(laws)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("equations", type=Path)
    parser.add_argument("halves", nargs="*", default=list(HALVES))
    parser.add_argument("--operon", action="store_true")
    args = parser.parse_args()
    laws = pd.read_csv(args.equations)
    with np.errstate(all="ignore"):  # laws and formulas are undefined on parts of the wider range
        met = [meets_target(h, laws[HALVES.index(h) :: 2], args.operon) for h in args.halves]
    sys.exit(None if all(met) else "short of target")


if __name__ == "__main__":
    main()
