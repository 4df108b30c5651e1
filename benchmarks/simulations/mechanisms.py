"""Seeded problems whose outcome follows a short formula, in columns of random names and units."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

ROWS, SITES = 800, 4
TRAINING_RANGE, WIDER_RANGE = (1.0, 3.0), (0.7, 4.5)
LEVELS = ["north", "east", "south", "west"]

Formula = Callable[[pd.DataFrame], pd.Series]
Rng = np.random.Generator


def _weight(rng: Rng) -> float:
    return float(rng.uniform(0.7, 2) * rng.choice([-1, 1]))


def _curve(rng: Rng) -> Callable[[pd.Series], pd.Series]:
    k = rng.uniform(0.6, 1.2)
    curves = [
        lambda x: x,
        lambda x: x * x / 4,
        lambda x: 2 * np.log(x),
        lambda x: 3 / x,
        lambda x: 4 * np.exp(-k * x),
        lambda x: np.sin(3 * k * x),
    ]
    return curves[rng.integers(len(curves))]


def additive(rng: Rng) -> Formula:
    terms = [(name, _weight(rng), _curve(rng)) for name in "abc"[: rng.integers(2, 4)]]
    return lambda t: sum(weight * curve(t[name]) for name, weight, curve in terms)


def power_law(rng: Rng) -> Formula:
    p, q, r = rng.choice([-2, -1, -0.5, 0.5, 1, 2], 3)
    return lambda t: t.a**p * t.b**q * t.c**r


def nested(rng: Rng) -> Formula:
    k = rng.uniform(0.6, 1.5)
    forms = [
        lambda t: t.a * t.b / (k + t.b),
        lambda t: t.a * np.exp(-k * t.b / t.c),
        lambda t: np.sqrt(t.a**2 + k * t.b**2),
        lambda t: t.a * np.cos(k * (t.b - t.c)),
        lambda t: t.a / (t.b + k * t.c),
    ]
    return forms[rng.integers(len(forms))]


def threshold(rng: Rng) -> Formula:
    cut, u, v, jump = rng.uniform(1.6, 2.4), _weight(rng), _weight(rng), 2 * _weight(rng)
    forms = [
        lambda t: (u * t.b).where(t.a > cut, v * t.c),
        lambda t: 3 * u * (t.a - cut).clip(lower=0) + v * t.b,
        lambda t: jump * ((t.a > cut) & (t.b < 4 - cut)) + v * t.c,
    ]
    return forms[rng.integers(len(forms))]


def subgroup(rng: Rng) -> Formula:
    chosen = rng.choice(LEVELS, rng.integers(1, 3), replace=False)
    u, v, curve, share = _weight(rng), _weight(rng), _curve(rng), rng.uniform(0.2, 0.6)
    forms = [
        lambda t: (t.a * t.b).where(t.region.isin(chosen), share * t.a * t.b),
        lambda t: (u * curve(t.a)).where(t.region.isin(chosen), v * t.b),
    ]
    return forms[rng.integers(len(forms))]


def score_of_risk(rng: Rng) -> Formula:
    """A log odds or a log hazard."""
    chosen, cut, u, v = rng.choice(LEVELS), rng.uniform(1.6, 2.4), _weight(rng), _weight(rng)
    forms = [
        lambda t: u * t.a + 1.5 * v * (t.b > cut),
        lambda t: u * t.a * (t.region == chosen) + v * t.b,
        lambda t: u * t.a * t.b / 2 + v * t.c,
    ]
    return forms[rng.integers(len(forms))]


# Laws of physics and medicine, with constants that suit inputs between 1 and 3.
LAWS: dict[str, Formula] = {
    "gravitation": lambda t: t.a * t.b / t.c**2,
    "thin lens": lambda t: 1 / (1 / t.a + 1 / t.b),
    "relativistic mass": lambda t: t.a / np.sqrt(1 - (t.b / 5) ** 2),
    "Arrhenius": lambda t: t.a * np.exp(-3 / t.b),
    "damped oscillation": lambda t: np.exp(-0.5 * t.a) * np.cos(4 * t.a),
    "Doppler": lambda t: t.a * (6 + t.b) / (6 - t.c),
    "total energy": lambda t: t.a * t.b**2 / 2 + 2 * t.a * t.c,
    "normal density": lambda t: np.exp(-((t.a - 2) ** 2) / (2 * t.b**2)) / t.b,
    "law of cosines": lambda t: np.sqrt(t.a**2 + t.b**2 - 2 * t.a * t.b * np.cos(t.c)),
    "isothermal work": lambda t: t.a * np.log(t.b / t.c),
    "Hill": lambda t: t.a * t.b**3 / (8 + t.b**3),
    "competitive inhibition": lambda t: t.a * t.b / (t.b + 0.8 * (1 + t.c)),
    "Henderson-Hasselbalch": lambda t: 6.1 + np.log10(t.a / (0.03 * t.b)),
    "Cockcroft-Gault": lambda t: (7 - t.a) * t.b / t.c * np.where(t.region == "east", 0.85, 1),
    "body surface": lambda t: t.a**0.425 * t.b**0.725,
    "one compartment": lambda t: t.a / t.b * np.exp(-0.6 * t.c / t.b),
    "Friedewald": lambda t: t.a - t.b - t.c / 5,
    "logistic growth": lambda t: t.a / (1 + 50 * np.exp(-2 * t.b)),
    "alveolar gas": lambda t: t.a * (t.b - 0.3) - t.c / 0.8,
    "Poiseuille": lambda t: t.a * t.b**4 / t.c,
}

FAMILIES: dict[str, tuple[Callable[[Rng], Formula], str]] = {
    "additive": (additive, "Real"),
    "power-law": (power_law, "Real"),
    "nested": (nested, "Real"),
    "threshold": (threshold, "Real"),
    "subgroup": (subgroup, "Real"),
    "odds": (score_of_risk, "Bool"),
    "hazard": (score_of_risk, "Survival"),
}


@dataclass(frozen=True)
class Problem:
    table: pd.DataFrame
    outcome: str
    wider: pd.DataFrame
    truth: np.ndarray  # on the wider rows: the mean, log odds or log hazard, without noise
    effect: str  # the column that the outcome causes

    def write(self, folder: Path) -> Path:
        """Write data.csv, wider.csv and task.toml into the folder, and return the task file."""
        folder.mkdir(parents=True, exist_ok=True)
        self.table.to_csv(folder / "data.csv", index=False, float_format="%.6g")
        self.wider.to_csv(folder / "wider.csv", index=False, float_format="%.6g")
        outcome = f'"{self.outcome}"'
        if self.outcome == "Survival":
            outcome = '{ type = "Survival", time = "y", event = "event" }'
        lines = ["[data]", 'table = "data.csv"', 'environment = "site"', "[inputs]"]
        lines += [f'{n} = "{"Category" if n == "region" else "Real"}"' for n in self.wider]
        (task := folder / "task.toml").write_text(
            "\n".join([*lines, "[outcome]", f"y = {outcome}"])
        )
        return task


def make(family: str, seed: int) -> Problem:
    """Besides its causes, each problem has idle inputs and an effect that predicts it well."""
    rng = np.random.default_rng([seed, [*FAMILIES, *LAWS].index(family)])
    draw, outcome = FAMILIES.get(family) or (lambda _: LAWS[family], "Real")
    formula = draw(rng)
    site = np.repeat(np.arange(SITES), ROWS if outcome == "Real" else 3 * ROWS)
    table = _inputs(site, TRAINING_RANGE, rng)
    signal = formula(table).to_numpy()
    value, recorded = _observe(signal, outcome, rng)
    table["effect"] = (value - value.mean()) / value.std() + rng.normal(site % 2, 0.3)
    wider = _inputs(np.zeros(2000, int), WIDER_RANGE, rng)
    wider["effect"] = rng.normal(size=len(wider))

    units = {name: 10 ** rng.uniform(-1, 2) for name in "abcde"}
    names = dict(
        zip(rng.permutation([*units, "effect"]), (f"x{i}" for i in range(1, 7)), strict=True)
    )

    def disguised(rows: pd.DataFrame) -> pd.DataFrame:
        scaled = rows.assign(**{name: rows[name] * unit for name, unit in units.items()})
        return scaled.rename(columns=names).sort_index(axis=1)

    table = disguised(table).assign(site=[f"site{s}" for s in site], **recorded)
    return Problem(table, outcome, disguised(wider), formula(wider).to_numpy(), names["effect"])


def _inputs(site: np.ndarray, limits: tuple[float, float], rng: Rng) -> pd.DataFrame:
    """The first site is uniform, and each other site leans its own way."""
    leans = np.vstack([np.ones(6), np.exp(rng.uniform(-0.8, 0.8, (SITES - 1, 6)))])
    shares = rng.random((len(site), 6)) ** leans[site]
    table = pd.DataFrame(limits[0] + shares[:, :5] * (limits[1] - limits[0]), columns=list("abcde"))
    return table.assign(region=np.array(LEVELS)[(shares[:, 5] * len(LEVELS)).astype(int)])


def _observe(signal: np.ndarray, kind: str, rng: Rng) -> tuple[np.ndarray, dict[str, np.ndarray]]:
    centred = signal - signal.mean()
    if kind == "Bool":
        happened = (centred + rng.logistic(size=len(signal)) > 0).astype(int)
        return happened, {"y": happened}
    if kind == "Survival":
        time = 24 * rng.exponential(size=len(signal)) * np.exp(-centred)
        censored = rng.exponential(80, len(signal))
        return np.log(time), {"y": np.minimum(time, censored), "event": (time <= censored) * 1}
    value = signal + rng.normal(0, 0.1 * signal.std(), len(signal))
    return value, {"y": value}


def error_of(problem: Problem, predicted: np.ndarray) -> float:
    """The root mean square error, in deviations of the truth. A risk has no fixed origin."""
    miss = predicted - problem.truth
    if problem.outcome != "Real":
        miss = miss - miss.mean()
    return float(np.nan_to_num(np.sqrt(np.mean(miss**2)) / problem.truth.std(), nan=np.inf))
