"""Whether a run's own figures can be believed: on pure noise, and against fresh rows.

python benchmarks honest_figures [noise] [auc] [-n RUNS] [--rows N...]
"""

import argparse
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import expit
from sklearn.metrics import roc_auc_score

import houdini

LEAST_CONSTANTS, MOST_BIAS = 0.9, 0.01
SLOPES = np.array([0.8, -0.6, 0.4, 0.3, 0.0, 0.0])
INPUTS = [f"x{index}" for index in range(len(SLOPES))]


def cohort(rows: int, slopes: np.ndarray, kind: str, rng: np.random.Generator) -> pd.DataFrame:
    inputs = rng.normal(size=(rows, len(slopes)))
    signal = inputs @ slopes
    y = rng.random(rows) < expit(signal - 0.5) if kind == "Bool" else rng.normal(signal)
    return pd.DataFrame(inputs, columns=INPUTS).assign(y=y)


def run_on(table: pd.DataFrame, kind: str, folder: str) -> houdini.Run:
    task = houdini.make_task(table, dict.fromkeys(INPUTS, "Real"), {"y": kind})
    return houdini.run(task, Path(folder, "run"))


def constant_wins(runs: int) -> bool:
    wins = 0
    for seed in range(runs):
        kind, rows = ("Bool", "Real")[seed % 2], (150, 150, 2500, 2500)[seed % 4]
        table = cohort(rows, 0 * SLOPES, kind, np.random.default_rng([1, seed]))
        with tempfile.TemporaryDirectory() as folder:
            top = run_on(table, kind, folder).result.programs[0]
        wins += not top.reads
        if top.reads:
            print(f"  seed {seed}: {top.program}", flush=True)
    print(f"On pure noise the constant wins in {wins} of {runs} runs")
    return wins >= LEAST_CONSTANTS * runs


def auc_is_unbiased(rows: int, runs: int) -> bool:
    """Luck in the draw of rows moves the true risk's AUC too, so that is taken off as a control."""
    excesses, lucks = [], []
    for seed in range(runs):
        rng = np.random.default_rng([rows, seed])
        table, fresh = cohort(rows, SLOPES, "Bool", rng), cohort(20_000, SLOPES, "Bool", rng)
        with tempfile.TemporaryDirectory() as folder:
            run = run_on(table, "Bool", folder)
            risk = run.predict(fresh).filter(like="probability_").iloc[:, -1]
            is_test = pd.read_csv(run.folder / "split.csv").split == "test"
        performance = run.result.performance
        judged = table if performance.random_folds else table[is_test]
        excesses.append(
            performance.overall.scores["program"]["auc"].value - roc_auc_score(fresh.y, risk)
        )
        own, true = (roc_auc_score(t.y, t[INPUTS] @ SLOPES) for t in (judged, fresh))
        lucks.append(own - true)
    biases = np.subtract(excesses, lucks)
    print(
        f"{rows} rows, reported AUC less that on fresh rows: {np.mean(excesses):+.4f}. Without "
        f"the luck of the draw: {biases.mean():+.4f} ± {biases.std(ddof=1) / runs**0.5:.4f}"
    )
    return abs(biases.mean()) <= MOST_BIAS


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=["noise", "auc"])
    parser.add_argument("-n", "--runs", type=int, default=40)
    parser.add_argument("--rows", type=int, nargs="+", default=[200, 5000])
    args = parser.parse_args()
    met = [constant_wins(args.runs)] if "noise" in args.parts else []
    if "auc" in args.parts:
        met += [auc_is_unbiased(rows, args.runs) for rows in args.rows]
    if not all(met):
        sys.exit("short of target")


if __name__ == "__main__":
    main()
