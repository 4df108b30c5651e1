"""Seeded problems that strain the test of invariance in ways that `problems.py` does not.

In each, the assumptions of the error rate hold, and the outcome has effects that predict it well.
"""

from dataclasses import dataclass, field

import numpy as np
import pandas as pd

FAMILIES = ("skewed", "small", "categorical", "weibull", "repeated", "gaps", "classes", "rare")


@dataclass(frozen=True)
class Problem:
    table: pd.DataFrame
    causes: set[str]
    columns: dict[str, str] = field(default_factory=dict)
    """The `event` and `group` columns, where there are any."""


def make(family: str, seed: int) -> Problem:
    rng = np.random.default_rng([seed, FAMILIES.index(family), 2])
    sizes = {"small": [400, 120, 40, 15, 6, 1], "rare": [2500, 1500, 800, 150, 40]}.get(
        family, [350] * 5
    )
    site = np.repeat(np.arange(len(sizes)), sizes)
    patient = np.arange(len(site)) // (5 if family == "repeated" else 1)

    def noise() -> np.ndarray:
        """Half of its variance is shared by a patient's rows."""
        return (rng.normal(size=len(site))[patient] + rng.normal(size=len(site))) / 2**0.5

    def shifts(chance: float) -> np.ndarray:
        return (rng.normal(0, 1, len(sizes)) * (rng.random(len(sizes)) < chance))[site]

    ancestor = noise() + shifts(0.4)
    first, second = 0.7 * ancestor + noise() + shifts(0.6), noise() + shifts(0.6)
    inputs = {"ancestor": ancestor, "first": first, "second": second}
    signal = rng.choice([-1, 1]) * first + 1.5 * np.tanh(second)
    if family == "skewed":
        inputs["second"] = np.exp(0.7 * second)
    if family == "categorical":
        level = np.argmax([1.5 * noise() + 1.5 * shifts(0.7) for _ in range(4)], axis=0)
        inputs["second"] = np.array(list("abcd"))[level]
        signal = first * (1 + 0.5 * (level == 0)) + rng.permutation([-1.5, -0.5, 0.5, 1.5])[level]
    outcome, seen = _outcome(family, signal, noise(), rng)
    inputs["moved_effect"] = seen + 0.6 * noise() + shifts(0.6)
    inputs["effect"] = seen + 0.6 * noise()
    inputs["bystander"] = 0.5 * first + noise() + shifts(0.4)
    table = pd.DataFrame({"site": site, **inputs, **outcome})
    if family == "gaps":
        for name in ("first", "second", "effect"):
            rates = rng.permutation([0.0, 0.05, 0.1, 0.3, 0.6])
            table.loc[rng.random(len(site)) < rates[site], name] = np.nan
    if family == "repeated":
        return Problem(table.assign(patient=patient), {"first", "second"}, {"group": "patient"})
    return Problem(table, {"first", "second"}, {"event": "event"} if "event" in table else {})


def _outcome(
    family: str, signal: np.ndarray, noise: np.ndarray, rng: np.random.Generator
) -> tuple[dict[str, np.ndarray], np.ndarray]:
    """The recorded columns, and the value that the outcome's effects see."""
    rows, signal = len(signal), (signal - signal.mean()) / signal.std()
    if family == "weibull":
        time = (rng.exponential(size=rows) * np.exp(-1.2 * signal)) ** (1 / 2.5)
        end = rng.uniform(0.2, 3, rows)
        # Whole months, so that many times are tied.
        return {"y": np.ceil(36 * np.minimum(time, end)), "event": time <= end}, np.log(time)
    if family == "classes":
        level = np.argmax(np.outer([-1.5, 0, 1.5], signal) + rng.gumbel(size=(3, rows)), axis=0)
        return {"y": np.array(["low", "mid", "high"])[level]}, level / 2
    if family == "rare":
        happened = 1.2 * signal + rng.logistic(size=rows) > 3.5
        return {"y": happened}, happened * 1.0
    if family in ("skewed", "small"):  # and its spread grows with the signal
        noise = (rng.exponential(size=rows) - 1) * np.exp(0.5 * signal)
    value = signal + 0.5 * noise
    return {"y": value}, value
