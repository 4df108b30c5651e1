"""Seeded multi-site problems of each type of outcome, whose effects and causes are known.

`dose` and `arm` cause the outcome, `marker` is its effect, and `idle` is unrelated.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd

import houdini

DOSE, ARM = 0.5, -0.4
"""The true coefficients, on the linear predictor's scale."""
_SURVIVAL = {"type": "Survival", "time": "y", "event": "event"}
DECLARATIONS = {
    "real": "Real",
    "grouped": "Real",
    "bool": "Bool",
    "ordinal": {"type": "Ordinal", "levels": [0, 1, 2, 3]},
    "category": "Category",
    "survival": _SURVIVAL,
    "tied": _SURVIVAL,
    "count": {"type": "Count", "exposure": "years"},
    "competing": _SURVIVAL | {"levels": [0, 1], "competing": [2]},
    "delayed": _SURVIVAL | {"entry": "entry"},
}
INPUTS = {"dose": "Real", "arm": "Bool", "marker": "Real", "idle": "Real"}


@dataclass(frozen=True)
class Problem:
    kind: str
    table: pd.DataFrame

    def task(self, inputs: tuple[str, ...] = tuple(INPUTS), **sections: dict) -> houdini.Task:
        data = {"environment": "site", "group": "patient" if self.kind == "grouped" else None}
        declared, outcome = {name: INPUTS[name] for name in inputs}, {"y": DECLARATIONS[self.kind]}
        return houdini.make_task(self.table, declared, outcome, data=data, **sections)


def make(kind: str, seed: int, rows: int = 2000, sites: int = 4) -> Problem:
    rng = np.random.default_rng([seed, list(DECLARATIONS).index(kind)])
    patient = np.arange(rows) // (4 if kind == "grouped" else 1)
    site = patient % sites
    dose = rng.normal(size=rows)[patient] + np.linspace(-1, 1, sites)[site]
    arm = (rng.random(rows) < 0.5)[patient]
    columns, seen = _outcome(kind, DOSE * dose + ARM * arm, site, patient, rng)
    marker = seen + rng.normal(size=rows) + rng.normal(size=sites)[site]
    idle = rng.normal(size=rows) + rng.normal(size=sites)[site]
    inputs = {"site": site, "patient": patient, "dose": dose, "arm": arm}
    table = pd.DataFrame({**inputs, "marker": marker, "idle": idle, **columns})
    if kind == "delayed":  # those who failed before they could enter are never seen
        table = table[table.entry < table.y].reset_index(drop=True)
    return Problem(kind, table)


def _outcome(
    kind: str, signal: np.ndarray, site: np.ndarray, patient: np.ndarray, rng: np.random.Generator
) -> tuple[dict[str, np.ndarray], np.ndarray]:
    """The recorded columns, and the value that the outcome's effect sees."""
    rows = len(signal)
    if kind in ("real", "grouped"):  # whose noise grows with the signal
        y = signal + rng.normal(size=rows)[patient] + np.exp(signal / 2) * rng.normal(size=rows)
    elif kind in ("bool", "ordinal"):
        y = np.digitize(signal + rng.logistic(size=rows), [0.5] if kind == "bool" else [-1, 0, 1.5])
    elif kind == "category":
        scores = np.vstack([np.full(rows, 0.8), signal, signal])
        y = np.argmax(scores + rng.gumbel(size=(3, rows)), axis=0)
    elif kind == "count":  # with a variance far above its mean, and sites that observe for longer
        years = rng.uniform(0.5, 2, rows) * (1 + site)
        y = rng.poisson(years * np.exp(signal) * rng.gamma(1, 1, rows))
        return {"y": y, "years": years}, np.log((y + 0.5) / years)
    else:
        return _censored(kind, signal, site, rng)
    return {"y": y}, y


def _censored(
    kind: str, signal: np.ndarray, site: np.ndarray, rng: np.random.Generator
) -> tuple[dict[str, np.ndarray], np.ndarray]:
    rows = len(signal)
    time = 10 * (rng.exponential(size=rows) * np.exp(-signal)) ** (1 / 1.5)
    end, other = rng.uniform(5, 30, rows), np.full(rows, np.inf)
    if kind == "tied":
        time, end = np.ceil(time / 3), np.ceil(end / 3)
    if kind == "competing":  # the sites differ in the other event, which is no shift of this one
        other = rng.exponential(30, rows) / (1 + site)
    y = np.min([time, end, other], axis=0)
    event = np.select([time == y, other == y], [1, 2], 0)
    return {"y": y, "event": event, "entry": rng.uniform(0, 1.5, rows) * (1 + site)}, np.log(time)
