"""A plain regression's coefficients in the data's units, with their standard errors."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from scipy.special import stdtr, stdtrit

from houdini.causal.study import Study
from houdini.common.columns import Column, Floats, Indices
from houdini.regression.likelihoods import Response
from houdini.regression.solver import maximise
from houdini.regression.variances import by_cluster, by_row

LEVEL = 0.95
_RIDGE, _CONVERGED = 1e-5, 1e-8
_LARGEST_ERROR = 10  # on standardised scales. Past it, only the ridge keeps the estimate finite
_CONTROL = re.compile(r"(\d+\W?_?)?(placebo|control|none|no|never|sham|standard|usual.?care|obs)")


@dataclass(frozen=True)
class Regressor:
    """A number, or one level of a factor against its reference, as a column of the design."""

    variable: str
    level: str | None
    reference: str | None = field(compare=False)
    values: Floats = field(compare=False)
    unit: float = field(default=1.0, compare=False)
    """How much of the variable one step in `values` is."""


class Coefficient(NamedTuple):
    """An estimate on the linear predictor's scale, with Student's t for its interval."""

    value: float
    error: float
    dof: float

    @property
    def interval(self) -> tuple[float, float]:
        margin = float(stdtrit(self.dof, (1 + LEVEL) / 2)) * self.error
        return self.value - margin, self.value + margin

    @property
    def p_value(self) -> float:
        return float(2 * stdtr(self.dof, -abs(self.value) / max(self.error, 1e-300)))


def terms_of(variable: Column, reference: str | None = None) -> list[Regressor]:
    """The variable must have no missing values. By default the reference is a control, if any."""
    name, values = variable.name, variable.values
    if not variable.levels:
        unit = float(values.std()) or 1.0
        return [Regressor(name, None, None, (values - values.mean()) / unit, unit)]
    codes, counts = np.unique(values.astype(np.intp), return_counts=True)
    levels = [variable.levels[code] for code in codes]
    controls = [level for level in levels if _CONTROL.fullmatch(level.casefold())]
    has_order = variable.kind != "Category" or len(levels) == 2
    reference = reference or next(iter(controls), levels[0 if has_order else counts.argmax()])
    return [
        Regressor(name, level, reference, 1.0 * (values == code))
        for code, level in zip(codes, levels, strict=True)
        if level != reference
    ]


def coefficients(
    study: Study, response: Response, terms: Sequence[Regressor], rows: Indices, wanted: int
) -> list[Coefficient | None]:
    """The first `wanted` terms' coefficients on these rows, or None where they are undetermined.

    The errors are the sandwich's if rows share groups, or if the family leaves the variance free.
    """
    rows = response.rows(rows)
    design = np.vstack([np.ones(len(rows)), *(term.values[rows] for term in terms)])
    rank = int(np.linalg.matrix_rank(design @ design.T, hermitian=True))
    groups, likelihood = (
        np.unique(study.groups[rows], return_inverse=True)[1],
        response.likelihood(rows),
    )
    if len(rows) <= rank or not groups.any() or not likelihood.information:
        return [None] * wanted
    beta, state, _ = maximise(likelihood, design, converged=_CONVERGED, ridge=_RIDGE)
    information = likelihood.curvature(design, design, state) + _RIDGE * np.eye(len(design))
    covariance, own = np.linalg.inv(information).astype(float), slice(1, 1 + wanted)
    variances, dofs = covariance.diagonal()[own], np.full(wanted, np.inf)
    is_determined = variances < _LARGEST_ERROR**2
    if groups.max() + 1 < len(rows):
        variances, dofs = by_cluster(likelihood, design, state, groups, information, own)
    elif not likelihood.has_reliable_variance:
        variances, dofs = by_row(design, state, covariance, own, len(rows) - rank)
    scales = response.scale / np.array([term.unit for term in terms[:wanted]])
    estimates = zip(beta[own] * scales, np.sqrt(variances) * scales, dofs, strict=True)
    return [
        Coefficient(*map(float, estimate)) if is_known else None
        for estimate, is_known in zip(estimates, is_determined, strict=True)
    ]


def pooled(draws: Sequence[Coefficient | None]) -> Coefficient | None:
    """One estimate from those of several imputations, by Rubin's rules."""
    known = [draw for draw in draws if draw]
    if len(draws) == 1 or len(known) < len(draws):
        return known[0] if len(draws) == 1 and known else None
    values, errors, dofs = np.array(known).T
    within, between = np.square(errors).mean(), (1 + 1 / len(known)) * values.var(ddof=1)
    spread = within**2 / dofs.min() + between**2 / (len(known) - 1)
    dof = (within + between) ** 2 / spread if spread else np.inf
    return Coefficient(float(values.mean()), float(np.sqrt(within + between)), float(dof))
