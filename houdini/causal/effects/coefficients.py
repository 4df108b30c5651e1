"""A plain regression's coefficients in the data's units, with their standard errors."""

import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import stdtr, stdtrit

from houdini.causal.study import Study
from houdini.common.columns import Column, Floats, Indices
from houdini.regression.likelihoods import Response
from houdini.regression.solver import maximise

LEVEL = 0.95
_RIDGE, _CONVERGED = 1e-5, 1e-8
_LARGEST_ERROR = 10  # on standardised scales. Past it, only the ridge keeps the estimate finite
_CONTROL = re.compile(r"(\d+\W?_?)?(placebo|control|none|no|never|sham|standard|usual.?care|obs)")


class Regressor(NamedTuple):
    """A number, or one level of a factor against its reference, as a column of the design."""

    variable: str
    level: str | None
    reference: str | None
    values: Floats
    unit: float = 1.0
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


def terms_of(variable: Column) -> list[Regressor]:
    """The variable must have no missing values."""
    name, values = variable.name, variable.values
    if not variable.levels:
        unit = float(values.std()) or 1.0
        return [Regressor(name, None, None, (values - values.mean()) / unit, unit)]
    codes, counts = np.unique(values.astype(np.intp), return_counts=True)
    levels = [variable.levels[code] for code in codes]
    controls = [level for level in levels if _CONTROL.fullmatch(level.casefold())]
    has_order = variable.kind != "Category" or len(levels) == 2
    reference = next(iter(controls), levels[0 if has_order else counts.argmax()])
    return [
        Regressor(name, level, reference, 1.0 * (values == code))
        for code, level in zip(codes, levels, strict=True)
        if level != reference
    ]


def coefficients(
    study: Study, response: Response, terms: Sequence[Regressor], rows: Indices
) -> list[Coefficient | None]:
    """Each term's coefficient on these rows, or None where the rows cannot determine it.

    The errors are the sandwich's if rows share groups, or if the family leaves the variance free.
    """
    rows = response.rows(rows)
    design = np.vstack([np.ones(len(rows)), *(term.values[rows] for term in terms)])
    rank, groups = int(np.linalg.matrix_rank(design)) if len(rows) else 0, study.groups[rows]
    units, likelihood = len(np.unique(groups)), response.likelihood(rows)
    if len(rows) <= rank or units < 2 or not likelihood.information:
        return [None] * len(terms)
    beta, state, _ = maximise(likelihood, design, converged=_CONVERGED, ridge=_RIDGE)
    information = likelihood.curvature(design, design, state)
    covariance = np.linalg.inv(information + _RIDGE * np.eye(len(design)))
    is_determined, dof = covariance.diagonal() < _LARGEST_ERROR**2, np.inf
    if units < len(rows):
        scores = np.array(
            [np.bincount(groups, s) for s in covariance @ likelihood.scores(design, state)]
        )
        correction = units / (units - 1) * (len(rows) - 1) / (len(rows) - rank)
        covariance, dof = correction * scores @ scores.T, units - 1
    elif not likelihood.has_reliable_variance:
        # HC3: without it, a few large counts make the intervals too narrow.
        leverages = state.weights * (design * (covariance @ design)).sum(axis=0)
        scores = covariance @ likelihood.scores(design, state) / (1 - leverages).clip(min=0.1)
        covariance, dof = scores @ scores.T, len(rows) - rank
    scales = response.scale / np.array([term.unit for term in terms])
    values, errors = beta[1:] * scales, np.sqrt(covariance.diagonal()[1:].clip(min=0)) * scales
    return [
        Coefficient(float(value), float(error), dof) if is_known else None
        for value, error, is_known in zip(values, errors, is_determined[1:], strict=True)
    ]
