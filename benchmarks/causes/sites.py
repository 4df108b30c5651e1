"""The verdict on seeded problems with the flaws of real multi-site studies.

python benchmarks sites                  # every family, 40 problems each
python benchmarks sites echo trial -n 10
"""

from __future__ import annotations

import argparse
import statistics
import sys
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from causes.score import ask, tolerated
from simulations.problems import Problem, _graph

SITES, ROWS, NOISE = 6, 400, 0.6
MANY_SMALL = (30, 40)
Rng = np.random.Generator
Size = tuple[int, int]


@dataclass(frozen=True)
class Trial(Problem):
    def write(self, folder: Path) -> Path:
        task = super().write(folder)
        declared = task.read_text(encoding="utf-8").replace('arm = "Real"', 'arm = "Bool"')
        task.write_text(f'{declared}\n[causes]\nrandomised = ["arm"]\n', encoding="utf-8")
        return task


def _site(sites: int = SITES, rows: int = ROWS) -> np.ndarray:
    return np.repeat(np.arange(sites), rows)


def _problem(
    site: np.ndarray, columns: dict, recorded: dict, parents: set[str], outcome: str = "Real"
) -> Problem:
    table = pd.DataFrame({"site": [f"site{s}" for s in site], **columns, **recorded})
    kind = Trial if "arm" in columns else Problem
    return kind(table, outcome, list(columns), parents, parents)


def _moved(rng: Rng, site: np.ndarray) -> np.ndarray:
    sites = site.max() + 1
    means = (rng.random(sites) < 0.4) * rng.uniform(0.7, 1.5, sites) * rng.choice([-1, 1], sites)
    return means[site] + rng.uniform(0.5, 1) * rng.normal(size=len(site))


def _outcome(rng: Rng, signal: np.ndarray, kind: str) -> tuple[np.ndarray, dict]:
    """The value that the outcome's effects see, and the columns that are recorded."""
    if kind == "Survival":
        time = rng.exponential(size=len(signal)) * np.exp(-signal)
        end = rng.exponential(3, len(signal))
        return np.log(time), {"y": np.minimum(time, end), "event": (time <= end) * 1}
    if kind == "Bool":
        y = (signal + rng.logistic(size=len(signal)) > 0).astype(int)
    else:
        y = signal + rng.normal(0, NOISE, len(signal))
    return y, {"y": y}


def baselines(
    rng: Rng, spread: float, echo: bool = False, outcome: str = "Real", size: Size = (SITES, ROWS)
) -> Problem:
    """Each site shifts the outcome itself, by `spread` deviations of a Real outcome's noise.

    An echo is a later measurement of the outcome, which takes up that shift.
    """
    site, (weights, target) = _site(*size), _graph(7, rng)
    values = np.zeros((len(site), len(weights)))
    for node in range(len(weights)):
        value = values @ weights[:, node]
        if node == target:
            value += NOISE * spread * rng.normal(size=size[0])[site]
            y, recorded = _outcome(rng, value * (1.5 if outcome == "Bool" else 1), outcome)
            value = y
        else:
            value += _moved(rng, site)
        values[:, node] = (value - value.mean()) / value.std()
    names = {n: f"x{i}" for i, n in enumerate(rng.permutation(len(weights))) if n != target}
    columns = {name: values[:, node] for node, name in names.items()}
    if echo:
        columns["x7"] = y + rng.normal(0, 0.3, len(y))
    parents = {names[n] for n in np.flatnonzero(weights[:, target])}
    return _problem(site, columns, recorded, parents, outcome)


def remeasured(rng: Rng) -> Problem:
    """A second measurement of the outcome, which each site calibrates a little differently."""
    site, a, c = _site(), _moved(rng, _site()), _moved(rng, _site())
    y = 0.5 * a + 0.5 * rng.normal(size=SITES)[site] + rng.normal(size=len(site))
    echo = y + 0.05 * rng.normal(size=SITES)[site] + rng.normal(0, 0.3, len(site))
    return _problem(site, {"x1": a, "x2": echo, "x3": c}, {"y": y}, {"x1"})


def shortcut(rng: Rng) -> Problem:
    """No mean differs anywhere. Only the slope of an effect on the outcome does."""
    a, b, c, noise = rng.normal(size=(4, SITES * ROWS))
    y = 0.6 * a - 0.6 * b + 0.53 * noise
    share = rng.permutation(np.linspace(0.55, 0.95, SITES))[_site()]
    effect = share * y + np.sqrt(1 - share**2) * rng.normal(size=len(y))
    return _problem(_site(), {"x1": effect, "x2": a, "x3": c, "x4": b}, {"y": y}, {"x2", "x4"})


def even(rng: Rng) -> Problem:
    """Sites move the strongest cause, but not the mean of its square, through which it acts."""
    a, c = rng.normal(np.linspace(-1, 1, SITES)[_site()]), _moved(rng, _site())
    b = rng.normal(rng.permutation([-0.7, 0.7] * (SITES // 2))[_site()])
    y = np.sin(a) + b**2 + rng.normal(0, 0.3, len(a))
    effect = y + rng.normal(_site() % 3, 1)
    return _problem(_site(), {"x1": a, "x2": b, "x3": c, "x4": effect}, {"y": y}, {"x1", "x2"})


def unrecorded(rng: Rng) -> Problem:
    """The one site that shifts the outcome never recorded one of its effects."""
    a, c = _moved(rng, _site()), _moved(rng, _site())
    y = a + 1.5 * (_site() == 0) + rng.normal(0, NOISE, len(a))
    effect = np.where(_site() == 0, np.nan, 0.2 * y + rng.normal(size=len(y)))
    return _problem(_site(), {"x1": a, "x2": effect, "x3": c}, {"y": y}, {"x1"})


def trial(rng: Rng, effect: float, outcome: str = "Bool", size: Size = (SITES, ROWS)) -> Problem:
    """Randomised within sites, whose baselines and shares treated vary. x3 carries the effect."""
    site, sites = _site(*size), size[0]
    arm = (rng.random(len(site)) < rng.uniform(0.3, 0.7, sites)[site]).astype(int)
    a, c, mediator = _moved(rng, site), _moved(rng, site), arm + rng.normal(size=len(arm))
    _, recorded = _outcome(rng, a + effect * mediator + rng.normal(size=sites)[site], outcome)
    causes = {"x1", "x3", "arm"} if effect else {"x1"}
    return _problem(site, {"x1": a, "x2": c, "x3": mediator, "arm": arm}, recorded, causes, outcome)


# The least mean recall of the certified causes, and mean Jaccard index of the plausible ones.
FAMILIES: dict[str, tuple[Callable[[Rng], Problem], float, float]] = {
    "slight": (partial(baselines, spread=0.1), 0.75, 0.85),
    "moderate": (partial(baselines, spread=0.25), 0.3, 0.0),
    "large": (partial(baselines, spread=1.0), 0.0, 0.0),
    "echo": (partial(baselines, spread=0.1, echo=True), 0.55, 0.8),
    "loud-echo": (partial(baselines, spread=0.5, echo=True), 0.0, 0.0),
    "binary-echo": (partial(baselines, spread=0.25, echo=True, outcome="Bool"), 0.0, 0.0),
    "shortcut": (shortcut, 0.0, 0.9),
    "even": (even, 0.0, 0.9),
    "unrecorded": (unrecorded, 0.0, 0.0),
    "trial": (partial(trial, effect=0.8), 0.32, 0.9),  # the arm is one cause of three
    "null-trial": (partial(trial, effect=0.0), 0.0, 0.85),
    "survival-sites": (partial(baselines, spread=0.2, outcome="Survival"), 0.5, 0.75),
    "survival-echo": (partial(baselines, spread=0.4, echo=True, outcome="Survival"), 0.0, 0.0),
    "survival-trial": (partial(trial, effect=0.8, outcome="Survival"), 0.32, 0.9),
    "many": (partial(baselines, spread=0.15, size=MANY_SMALL), 0.6, 0.8),
    "many-echo": (partial(baselines, spread=0.4, echo=True, size=MANY_SMALL), 0.0, 0.0),
    "many-binary": (partial(baselines, spread=0.3, outcome="Bool", size=MANY_SMALL), 0.0, 0.0),
    "many-null-trial": (partial(trial, effect=0.0, size=MANY_SMALL), 0.0, 0.8),
    "remeasured": (remeasured, 0.0, 0.0),
}


def make(family: str, seed: int) -> Problem:
    return FAMILIES[family][0](np.random.default_rng([seed, 100 + list(FAMILIES).index(family)]))


def shortfalls(families: list[str], seeds: range) -> list[str]:
    short = []
    for family in families:
        false, recalls, indices = 0, [], []
        for seed in seeds:
            causes = ask("causes", problem := make(family, seed))
            certified, plausible = set(causes["certified"]), set(causes["plausible"])
            false += bool(certified - problem.parents)
            recalls.append(len(certified & problem.parents) / len(problem.parents))
            indices.append(len(plausible & problem.parents) / len(plausible | problem.parents))
        recall, jaccard = statistics.fmean(recalls), statistics.fmean(indices)
        _, least_recall, least_jaccard = FAMILIES[family]
        holds = (
            false <= tolerated(len(seeds)) and recall >= least_recall and jaccard >= least_jaccard
        )
        print(
            f"{family:12} false cause {false}/{len(seeds)}  recall {recall:.2f}  "
            f"jaccard {jaccard:.2f}  {'ok' if holds else 'SHORT'}",
            flush=True,
        )
        if not holds:
            short.append(family)
    return short


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("families", nargs="*", default=list(FAMILIES))
    parser.add_argument("-n", "--problems", type=int, default=40)
    parser.add_argument("--first-seed", type=int, default=0)
    args = parser.parse_args()
    if short := shortfalls(args.families, range(args.first_seed, args.first_seed + args.problems)):
        sys.exit(f"short of target: {', '.join(short)}")


if __name__ == "__main__":
    main()
