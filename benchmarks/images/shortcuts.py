"""Accuracy at a new site whose shortcut is reversed. The product never sees a row of that site.

python benchmarks shortcuts MNIST_FOLDER                   # the families with targets, 3 seeds
python benchmarks shortcuts MNIST_FOLDER blur two --methods default plain -n 1
python benchmarks shortcuts MNIST_FOLDER x-ray --x-rays CHEST_XRAY_FOLDER
"""

import argparse
import json
import statistics
import sys
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import tomlkit
from scipy.stats import binom, somersd

from driver import children_seconds, houdini
from simulations.shortcut_problems import FAMILIES, write

OBJECTIVES = ("epsilon-icp", "v-rex", "irm", "group-dro")
METHODS = {
    "default": {},
    "plain": {"shortcuts": "ignore", "objective": "erm"},
    **{name: {"shortcuts": "ignore", "objective": name} for name in OBJECTIVES},
}
ALPHA = 0.05
MOST_TIME = 2  # as a multiple of a plain run's


def quality(family, predicted, new):
    """The accuracy, or R² for a number, or for times the concordance among the events."""
    if family.outcome == "Real":
        return 1 - np.square(predicted.prediction - new.y).mean() / new.y.var()
    if family.outcome == "Survival":
        ranks = [
            column[new.event == 1].rank(pct=True).round(2) for column in (new.y, predicted.risk)
        ]
        return (1 - somersd(*ranks).statistic) / 2
    chances = predicted.filter(like="probability_").sort_index(axis=1)
    return np.mean(chances.to_numpy().argmax(axis=1) == new.y)


def trial(family, method, seed, args):
    """The quality at the new site, the run's CPU seconds, and what it said of shortcuts."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        task = write(family, seed, args.mnist, folder, args.x_rays)
        document = tomlkit.parse(task.read_text())
        document["training"] = {**document.get("training", {}), **METHODS[method]}
        # With a search, the verdict would choose the program, and not the objective.
        if family.labelled and method != "default":
            document["search"] = {"program": "mlp(cnn(image))"}
        task.write_text(tomlkit.dumps(document))
        start = children_seconds()
        houdini("run", task, "--out", folder / "run", "--device", args.device)
        seconds = children_seconds() - start
        houdini("predict", folder / "run", folder / "new.csv", "-o", folder / "out.csv")
        checks = json.loads((folder / "run/result.json").read_text())["images"]
        found = quality(family, pd.read_csv(folder / "out.csv"), pd.read_csv(folder / "new.csv"))
        return float(found), seconds, checks[0]["finding"] if checks else "–"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("mnist", type=Path)
    parser.add_argument("families", nargs="*", default=[n for n, f in FAMILIES.items() if f.target])
    parser.add_argument("--methods", nargs="+", choices=METHODS, default=["default", "plain"])
    parser.add_argument("--x-rays", type=Path)
    parser.add_argument("--rows", type=int, help="At each site, for quicker runs without targets.")
    parser.add_argument("--device", default="auto")
    parser.add_argument("-n", "--seeds", type=int, default=3)
    parser.add_argument("--first-seed", type=int, default=0)
    args, short = parser.parse_args(), []
    for name in args.families:
        family, times = FAMILIES[name], {}
        family = replace(family, rows=args.rows, target=None) if args.rows else family
        for method in args.methods:
            seeds = range(args.first_seed, args.first_seed + args.seeds)
            found, seconds, said = zip(
                *(trial(family, method, s, args) for s in seeds), strict=True
            )
            mean, times[method] = statistics.fmean(found), np.array(seconds)
            print(
                f"{name:13} {method:11} {mean:.3f} {np.round(found, 3).tolist()}  "
                f"CPU seconds {np.round(seconds).tolist()}  {' '.join(said)}",
                flush=True,
            )
            if method == "default" and mean < (family.target or -np.inf):
                short.append(name)
            if method == "default" and not (family.has_shortcut or family.noisier_site):
                alarms = len(said) - said.count("none")
                short += [f"{name}'s false alarms"] * int(
                    alarms > binom.ppf(0.95, len(said), ALPHA)
                )
        if {"default", "plain"} <= {*times} and family.target:
            short += [f"{name}'s time"] * any(times["default"] > MOST_TIME * times["plain"])
    if short:
        sys.exit(f"short of target: {', '.join(short)}")


if __name__ == "__main__":
    main()
