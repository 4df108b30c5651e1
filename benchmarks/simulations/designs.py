"""Seeded, ordinary study designs.

Unless a design says otherwise there are 6 sites, 1,800 rows, noise of SD 1, and these inputs, each
of whose site means has SD 0.5:

    upstream -> x1 -> y <- x2      x1 -> bystander      y -> marker      unrelated

`shift` is the SD of what sites do to the outcome itself, in SDs of its noise.
"""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.signal import lfilter
from scipy.special import expit

B1, B2 = 0.5, -0.4


class Problem(NamedTuple):
    frame: pd.DataFrame
    arguments: dict
    causes: dict[str, float | None]
    """The parents, each with its true coefficient if there is one. A noisy or coarse record of a
    cause counts as that cause."""


class Study:
    """The sites and the ordinary inputs, which a design then changes."""

    def __init__(self, rng, sites=6, rows=1800, mix=0.5, noise=None):
        self.rng, self.sites, self.rows, self.mix = rng, sites, rows, mix
        self.site = np.arange(rows) * sites // rows
        self.noise = noise or (lambda: rng.normal(size=rows))
        self.upstream = self.moved()
        self.x1, self.x2 = 0.5 * self.upstream + self.moved(), self.moved()
        self.signal = B1 * self.x1 + B2 * self.x2
        self.inputs = {
            "upstream": self.upstream,
            "x1": self.x1,
            "x2": self.x2,
            "bystander": 0.5 * self.x1 + self.moved(),
            "unrelated": self.moved(),
        }

    def offsets(self, sd):
        return self.rng.normal(0, sd, self.sites)[self.site]

    def moved(self):
        return self.offsets(self.mix) + self.noise()

    def outcome(self, shift=0.0):
        return self.signal + self.offsets(shift) + self.noise()

    def flips(self, log_odds):
        return self.rng.random(self.rows) < expit(log_odds)

    def problem(self, y, seen=None, causes=None, keep=slice(None), arguments=None, **columns):
        """`columns` add to the inputs or replace them; None drops one. `marker` reads `seen`."""
        marker = 0.6 * (y if seen is None else seen) + self.moved()
        table = {"site": [f"s{s}" for s in self.site], **self.inputs, "marker": marker, **columns}
        frame = pd.DataFrame({k: v for k, v in table.items() if v is not None}).assign(y=y)
        return Problem(
            frame.loc[keep].reset_index(drop=True),
            {"environment": "site", **(arguments or {})},
            {"x1": B1, "x2": B2} if causes is None else causes,
        )


# Site shifts


def shifted(rng, shift=0.0, **study):
    s = Study(rng, **study)
    return s.problem(s.outcome(shift))


def binary(rng, shift=0.0):
    s = Study(rng)
    return s.problem(s.flips(-1 + s.signal + s.offsets(1.81 * shift)))


def ecological(rng, sites=6, within=0.5, correlation=0.8, shift=0.3):
    """`area` has no effect, and varies mostly or only between sites, as a hospital's size does.
    With no `correlation` to the sites' shifts it is pure noise."""
    s = Study(rng, sites)
    level = s.offsets(1)
    shift *= correlation * level + (1 - correlation**2) ** 0.5 * s.offsets(1)
    return s.problem(s.outcome() + shift, unrelated=None, area=level + within * s.noise())


# Causes that are badly measured. No site shifts the outcome.


def noisy_cause(rng, reliability=0.7, copies=1, proxy=False):
    """x1 is read with error. A `proxy` is a harmless consequence of the true x1."""
    s = Study(rng)
    error = (1.25 * (1 / reliability - 1)) ** 0.5
    columns = {name: s.x1 + error * s.noise() for name in ("x1", "x1_again")[:copies]}
    causes = dict.fromkeys(columns, B1) | {"x2": B2}
    if proxy:
        columns |= {"proxy": 0.8 * s.x1 + 0.6 * s.noise(), "unrelated": None}
    return s.problem(s.outcome(), causes=causes, **columns)


def dichotomised(rng):
    s = Study(rng)
    proxy = 0.8 * s.x1 + 0.6 * s.noise()
    causes = {"x1": None, "x2": B2}
    return s.problem(s.outcome(), causes=causes, x1=s.x1 > 0, proxy=proxy, unrelated=None)


# Unrecorded variables


def confounded(rng, moved=True):
    """`habit` has no effect, but shares an unrecorded cause with the outcome."""
    s = Study(rng)
    hidden = s.moved() if moved else s.noise()
    habit = 0.7 * hidden + s.offsets(0.2 if moved else 0.5) + 0.7 * s.noise()
    return s.problem(s.outcome() + 0.5 * hidden, habit=habit, unrelated=None)


def indication(rng):
    """A useless drug is given for unrecorded early symptoms. Sites differ in both."""
    s = Study(rng, rows=3000)
    symptoms = s.moved()
    drug = s.flips(1.5 * symptoms + s.offsets(0.5))
    return s.problem(s.flips(-1 + s.signal + symptoms), drug=drug, unrelated=None)


# Effects of the outcome


def offsetting_effect(rng):
    """Sites shift the outcome by 0.3, and an effect's own offsets undo that in the effect."""
    s = Study(rng)
    shift = s.offsets(0.3)
    y = s.outcome() + shift
    return s.problem(y, marker=0.6 * (y - shift) + s.noise())


def three_effects(rng, shift=0.3, offsets=0.2):
    s = Study(rng)
    y = s.outcome(shift)
    a, b, c = (w * y + s.offsets(offsets) + s.noise() for w in (0.6, 0.9, 1.2))
    return s.problem(y, marker=a, marker2=b, marker3=c, unrelated=None)


# Sampling and missing values


def case_control(rng):
    """Each site takes 400 people, with between one and three controls for each case."""
    s = Study(rng, rows=36000)
    y, keep = s.flips(-2 + s.signal), []
    for site, ratio in enumerate(rng.uniform(1, 3, s.sites)):
        cases = round(400 / (1 + ratio))
        keep += [*np.flatnonzero((s.site == site) & y)[:cases]]
        keep += [*np.flatnonzero((s.site == site) & ~y)[: 400 - cases]]
    return s.problem(y, keep=sorted(keep))


def outcome_missing(rng, by="x1"):
    """About 30% of outcomes are missing, depending on one input and on the site."""
    p = shifted(rng, rows=2400)
    site = rng.normal(0, 0.5, 6)[pd.factorize(p.frame.site)[0]]
    p.frame.loc[rng.random(2400) < expit(-1 + p.frame[by] + site), "y"] = np.nan
    return p


def inputs_missing(rng, by="upstream"):
    """x1, x2 and the marker each lack 20-40% of their values, depending on a complete column."""
    p = shifted(rng, rows=2400)
    for name in ("x1", "x2", "marker"):
        site = rng.normal(0, 0.5, 6)[pd.factorize(p.frame.site)[0]]
        log_odds = rng.uniform(-1.5, -0.45) + 0.8 * p.frame[by] + site
        p.frame.loc[rng.random(2400) < expit(log_odds), name] = np.nan
    return p


# Dependent rows


def repeated(rng, with_id=True):
    """360 patients with five visits each, 70% of the variance their own, and no `group`."""
    patient = np.arange(1800) // 5

    def noise():
        return 0.7**0.5 * rng.normal(size=360)[patient] + 0.3**0.5 * rng.normal(size=1800)

    s = Study(rng, noise=noise)
    return s.problem(s.outcome(), patient_id=1000 + patient if with_id else None)


def daily(rng, years=5, trend=False):
    """Daily rows with autocorrelation 0.9 and years as environments. With `trend`, the outcome
    drifts by 0.15 a year, and so does the harmless `unrelated`, by 0.5."""
    rows = 365 * years

    def noise():
        return lfilter([0.19**0.5], [1, -0.9], rng.normal(size=rows + 50))[50:]

    s = Study(rng, years, rows, noise=noise)
    time = trend * np.arange(rows) / 365
    return s.problem(s.outcome() + 0.15 * time, unrelated=0.5 * time + s.noise())


# Trials. The arm has no effect unless one is given. Sites shift the outcome by 0.5.


def _trial(s, arm, y, effect=0.0, arguments=None, **columns):
    causes = {"x1": B1, "x2": B2} | ({"arm": effect} if effect else {})
    arguments = {"randomised": ["arm"], **(arguments or {})}
    columns = {"arm": arm, "upstream": None, "unrelated": None, **columns}
    return s.problem(y + effect * arm, causes=causes, arguments=arguments, **columns)


def cluster_trial(rng, wards=24, ward="column", effect=0.0):
    """Wards are randomised within sites (ICC 0.05). The `ward` is a "column", or the "group"."""
    s = Study(rng)
    unit = np.arange(s.rows) * wards // s.rows
    arm = np.concatenate([rng.permutation(wards // 6) % 2 for _ in range(6)])[unit] == 1
    y = s.outcome(0.5) + 0.23 * rng.normal(size=wards)[unit]
    arguments = {"group": "ward"} if ward == "group" else {}
    ids = None if ward is None else [f"w{u}" for u in unit]
    return _trial(s, arm, y, effect, arguments, ward=ids)


def stepped_wedge(rng):
    """Sites start the treatment in a random order, over seven periods with a secular trend."""
    s = Study(rng)
    period = rng.integers(0, 7, s.rows)
    arm = period > rng.permutation(6)[s.site]
    return _trial(s, arm, s.outcome(0.5) + 0.05 * period, period=period)


def unequal_costs(rng):
    """One in ten is treated, and the outcome is a lognormal cost."""
    s = Study(rng, rows=1000)
    log_cost = s.outcome(0.5)
    p = _trial(s, rng.random(s.rows) < 0.1, np.exp(log_cost), marker=0.6 * log_cost + s.moved())
    return p._replace(causes=dict.fromkeys(p.causes))


# Awkward outcomes. No site shifts them.


def heavy_tails(rng):
    s = Study(rng)
    return s.problem(s.signal + 0.6 * rng.standard_t(2.5, s.rows))


def costs(rng, zeros=False):
    """Lognormal, and with `zeros` about half the people cost nothing."""
    s = Study(rng)
    y = np.exp(s.outcome()) * (s.flips(s.signal) if zeros else 1)
    return s.problem(y, seen=np.log1p(y), causes={"x1": None, "x2": None})


def waning_hazard(rng):
    """x1 acts only in the first year, and sites follow up for between 0.7 and 5 years."""
    s = Study(rng, rows=2400)
    early, late = 0.3 * np.exp(s.x1 + B2 * s.x2), 0.3 * np.exp(B2 * s.x2)
    dose = rng.exponential(size=s.rows)
    time = np.where(dose < early, dose / early, 1 + (dose - early) / late)
    end = rng.uniform(0.7, 5, s.sites)[s.site] * rng.uniform(0.7, 1, s.rows)
    causes, arguments = {"x1": None, "x2": B2}, {"event": "event"}
    y, event = np.minimum(time, end), time <= end
    return s.problem(y, np.log(time), causes, arguments=arguments, event=event)


def varying_slopes(rng, sd=0.1):
    """The slopes differ between sites. The true effect is their mean over these sites."""
    s = Study(rng)
    b1, b2 = B1 + s.offsets(sd), B2 + s.offsets(sd)
    return s.problem(b1 * s.x1 + b2 * s.x2 + s.noise(), causes={"x1": b1.mean(), "x2": b2.mean()})


# Many inputs


def many_weak(rng, inputs=20):
    """Half the inputs are causes of 0.05 to 0.15. Two are effects, and the rest bystanders."""
    s = Study(rng, rows=2400)
    count = inputs // 2
    weights = rng.uniform(0.05, 0.15, count) * rng.choice([-1, 1], count)
    x = np.array([s.moved() for _ in range(count)])
    y = weights @ x + s.noise()
    s.inputs = {f"c{i}": x[i] for i in range(count)}
    causes = dict(zip(s.inputs, weights.tolist(), strict=True))
    s.inputs |= {f"b{i}": 0.5 * x[i] + s.moved() for i in range(inputs - count - 2)}
    return s.problem(y, causes=causes, marker2=0.6 * y + s.moved())
