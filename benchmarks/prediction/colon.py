"""The pick's test concordance on the colon cancer trial, beside a Cox model's on the same splits.

python benchmarks colon path/to/colon_dfs.csv
"""

import argparse
import json
import statistics
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
from statsmodels.duration.hazard_regression import PHReg

import driver
import houdini

MOST_SECONDS = 60
MOST_BEHIND = 0.02
EXAMPLE = Path(__file__).parents[2] / "examples/colon/censored.toml"


def write_task(table: Path, folder: Path) -> Path:
    task = folder / "colon.toml"
    text = EXAMPLE.read_text(encoding="utf-8")
    text = text.replace('"colon_dfs.csv"', json.dumps(str(table.resolve())))
    task.write_text(text, encoding="utf-8")
    return task


def concordance(risk: pd.Series, rows: pd.DataFrame) -> float:
    """Harrell's C, pair by pair."""
    days, failed, score = rows.dfs_days.to_numpy(), rows.dfs_event.to_numpy() == 1, risk.to_numpy()
    first = (days[:, None] < days) | ((days[:, None] == days) & ~failed)
    known = failed[:, None] & first
    return float((np.sign(score[:, None] - score)[known].mean() + 1) / 2)


def cox_risk(table: pd.DataFrame, train: pd.Series) -> pd.Series:
    inputs = table.drop(columns=["id", "dfs_days", "dfs_event"])
    inputs = pd.get_dummies(inputs, drop_first=True).astype(float)
    inputs = inputs.fillna(inputs[train].mean())
    fit = PHReg(table.dfs_days[train], inputs[train], status=table.dfs_event[train]).fit()
    return inputs @ np.asarray(fit.params)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table", type=Path)
    parser.add_argument("--first-seed", type=int, default=0)
    args = parser.parse_args()
    table, differences, seconds = pd.read_csv(args.table), [], []
    with tempfile.TemporaryDirectory() as scratch:
        known = Path(scratch, "known.csv")
        task = write_task(known, Path(scratch))
        for seed in range(args.first_seed, args.first_seed + 5):
            test = pd.Series(np.random.default_rng(seed).random(len(table)) < 0.2)
            table[~test].to_csv(known, index=False)
            out, start = Path(scratch, str(seed)), time.perf_counter()
            driver.houdini("run", task, "--out", out, "--seed", seed)
            seconds.append(time.perf_counter() - start)
            run = houdini.load_run(out)
            ours = concordance(run.predict(table).risk[test], table[test])
            cox = concordance(cox_risk(table, ~test)[test], table[test])
            differences.append(ours - cox)
            pick = run.result.programs[0].program
            print(
                f"seed {seed}: {ours:.3f}, Cox {cox:.3f}, {seconds[-1]:.0f} s, {pick}", flush=True
            )
    print(f"mean difference {statistics.fmean(differences):+.3f}")
    if statistics.fmean(differences) < -MOST_BEHIND or max(seconds) > MOST_SECONDS:
        sys.exit("short of target")


if __name__ == "__main__":
    main()
