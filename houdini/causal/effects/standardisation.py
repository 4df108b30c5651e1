"""The effect of setting variables, by standardising a flexible regression over the rows."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
from scipy.special import expit, stdtrit

from houdini.causal.study import Study
from houdini.common.columns import Flags, Floats, Indices
from houdini.outcomes.protocol import Forecast
from houdini.regression.basis import Basis
from houdini.regression.likelihoods import Logistic, Response
from houdini.regression.solver import maximise

Setting: TypeAlias = Mapping[int, float]
"""A value for each of some variables, by their indices."""

# Estimates get a smaller basis than tests, because too flexible a fit biases an estimate.
_INFORMATION_DIVISOR = 3
_CONVERGED = 1e-6
_FEW_CASES = 5
_RARELY = 50  # a row has no counterpart at a level that is this many times rarer for it
_WEAK_RIDGE = 1e-3


@dataclass(frozen=True)
class Standardisation:
    """Estimates the outcome's mean, rate, class probabilities or survival,  in each setting.

    The study must have no missing values.
    """

    study: Study
    settings: Sequence[Setting]
    time: float | None = None

    def estimator(self) -> Callable[[Indices], Floats]:
        """A function that fits a sample of rows, and predicts `[settings, rows, outputs]`."""
        study, count = self.study, len(self.study)
        # Each value that is set becomes an extra row, so that every curve is evaluated there too.
        extended = study.take(np.r_[np.arange(count), np.zeros(len(self.settings), np.intp)])
        for row, setting in enumerate(self.settings, start=count):
            for index, value in setting.items():
                extended.variables[index].values[row] = value
        unseen = (
            i for s in self.settings for i, v in s.items() if v not in study.variables[i].values
        )
        expansions = extended.expansions(smooth=frozenset(unseen))
        responses = study.outcome.forecast_regressions()
        all_rows, units = np.arange(count), len(np.unique(study.groups))
        information = min(
            units,
            *(
                2 * response.likelihood(response.rows(all_rows)).information
                for response in responses
            ),
        )
        terms = Basis(expansions, all_rows).terms(
            study.all_variables, information // _INFORMATION_DIVISOR
        )

        def design(row: int, setting: Setting) -> Floats:
            parts = [
                expansion.at(np.full(count, row) if index in setting else all_rows)
                for index, expansion in enumerate(expansions)
            ]
            return np.vstack([np.ones(count), *map(Basis(parts, all_rows).block, terms)])

        observed = design(0, {})
        designs = [design(row, setting) for row, setting in enumerate(self.settings, start=count)]

        def expected(sample: Indices) -> Floats:
            outcome = study.outcome.take(sample)
            betas = [_fitted(response, sample, observed) for response in responses]

            def values(design: Floats) -> Floats:
                pairs = zip(responses, np.array(betas) @ design.take(sample, axis=1), strict=True)
                return outcome.inverse_link(
                    np.column_stack([r.centre + r.scale * p for r, p in pairs])
                )

            hazards = outcome.baseline_hazards(values(observed))
            return np.array(
                [outcome.expected(Forecast(values(x), hazards), self.time) for x in designs]
            )

        return expected


def _fitted(response: Response, sample: Indices, design: Floats) -> Floats:
    rows = response.rows(sample)
    likelihood = response.likelihood(rows)
    if not (likelihood.information or likelihood.needs_intercept):  # no competing event was drawn
        return np.zeros(len(design))
    return maximise(likelihood, design.take(rows, axis=1), converged=_CONVERGED)[0]


def has_counterpart(study: Study, setting: Setting) -> Flags:
    """The rows that resemble, in the other variables, some rows that have the setting's levels."""
    rows, others = np.arange(len(study)), study.all_variables.difference(setting)
    if (arm := _arm(study, setting)) is None or len(arm) == len(study):
        return np.ones(len(study), dtype=bool)
    basis, likelihood = (
        Basis(study.expansions(), rows),
        Logistic(np.isin(rows, arm).astype(float)),
    )
    terms = basis.terms(others, likelihood.information // _INFORMATION_DIVISOR)
    design = np.vstack([np.ones(len(study)), *map(basis.block, terms)])
    propensities = expit(
        maximise(likelihood, design, converged=1e-3, ridge=_WEAK_RIDGE)[1].predictor
    )
    within_reach: Flags = propensities > len(arm) / len(study) / _RARELY
    return within_reach


def interval_half_widths(
    draws: Floats, study: Study, settings: Sequence[Setting], time: float | None, level: float
) -> tuple[Floats, list[str]]:
    """Half the width of each output's interval, from its bootstrap draws, and any warnings.

    Resamples of a small arm vary too little, and those of an arm without cases not at all.
    """
    spreads, cautions = draws.std(axis=0, ddof=1), []
    arms = [rows for setting in settings if (rows := _arm(study, setting)) is not None]
    sizes = np.array([len(np.unique(study.groups[rows])) for rows in arms])
    if arms and (indicators := study.outcome.indicators(time)) is not None:
        cases = np.array([indicators[rows].mean(axis=0) for rows in arms]) * sizes[:, None]
        is_rare = (np.minimum(cases, sizes[:, None] - cases) < _FEW_CASES).any(axis=0)
        shares = (cases + 1) / (sizes[:, None] + 2)  # as by Agresti and Caffo
        least = np.sqrt((shares * (1 - shares) / (sizes[:, None] + 2)).sum(axis=0))
        spreads = np.maximum(spreads, least * is_rare)
        if is_rare.any():
            cautions.append(
                f"Fewer than {_FEW_CASES} rows on one side have the outcome, or lack it. The "
                "interval is widened for that, and is rough."
            )
    dof = sizes.min(initial=len(np.unique(study.groups))) - 1
    return stdtrit(max(dof, 1), (1 + level) / 2) * spreads, cautions


def _arm(study: Study, setting: Setting) -> Indices | None:
    """The rows that already have the levels in the setting, or None if there are no such rows."""
    matches = [
        study.variables[i].values == v for i, v in setting.items() if study.variables[i].levels
    ]
    rows = np.flatnonzero(np.all(matches, axis=0)) if matches else ()
    return np.asarray(rows) if len(rows) else None
