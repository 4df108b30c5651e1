"""The pick's error at a new site, where the outcome's effects are shifted by 5 deviations.

python benchmarks new_site [-n 10]
"""

import argparse
import sys
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.linear_model import LinearRegression
from sklearn.metrics import root_mean_squared_error

import houdini
from simulations import problems

SHIFT = 5
MOST_EXCESS = 1.15


def effects_of(seed: int) -> list[str]:
    """The outcome's descendants: the inputs that change when a site acts on the outcome."""
    family = problems.FAMILIES["linear"]
    problems.FAMILIES["linear, broken"] = problems.Family(family.stream, broken=True)
    plain, broken = problems.make("linear", seed), problems.make("linear, broken", seed)
    return [n for n in plain.inputs if not np.allclose(plain.table[n], broken.table[n])]


def errors(seed: int) -> dict[str, float]:
    problem, effects = problems.make("linear", seed), effects_of(seed)
    held_out = problem.table.index % 5 == 0
    known, usual = problem.table[~held_out], problem.table[held_out]
    new = usual.assign(**{n: usual[n] + SHIFT * problem.table[n].std() for n in effects})
    with tempfile.TemporaryDirectory() as folder:
        run = houdini.run(replace(problem, table=known).write(Path(folder)), Path(folder, "run"))
        pick = run.predict(new).prediction
    causes, inputs = sorted(problem.parents), problem.inputs
    boosted = HistGradientBoostingRegressor(random_state=0).fit(known[inputs], known.y)
    predictions = {
        "pick": pick,
        "true causes": LinearRegression().fit(known[causes], known.y).predict(new[causes]),
        "boosting": boosted.predict(new[inputs]),
        "boosting unshifted": boosted.predict(usual[inputs]),
    }
    return {name: root_mean_squared_error(new.y, values) for name, values in predictions.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("-n", "--problems", type=int, default=10)
    rows = []
    for seed in range(parser.parse_args().problems):
        rows.append(errors(seed))
        print(f"seed {seed}:", ", ".join(f"{k} {v:.2f}" for k, v in rows[-1].items()), flush=True)
    table = pd.DataFrame(rows)
    close = table["pick"] <= MOST_EXCESS * table["true causes"]
    print(f"within 15% on {close.sum()} of {len(close)}. Means:", table.mean().round(2).to_dict())
    if close.mean() < 0.8:
        sys.exit("short of target")


if __name__ == "__main__":
    main()
