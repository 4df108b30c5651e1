"""The plain regression behind an effect, pooled over imputations, and how far its effects vary."""

from collections.abc import Collection, Sequence
from functools import cached_property
from typing import TypeAlias

import numpy as np

from houdini.causal.effects.coefficients import (
    Coefficient,
    Regressor,
    coefficients,
    pooled,
    terms_of,
)
from houdini.causal.records import Heterogeneity
from houdini.causal.rules import TERM_LEVEL
from houdini.causal.study import Study
from houdini.common.columns import Column, Flags, Floats
from houdini.regression.basis import Basis
from houdini.regression.fit import Regression
from houdini.regression.likelihoods import Response
from houdini.regression.score_tests import ScoreTest

Estimates: TypeAlias = dict[Regressor, Coefficient | None]

_MOST_PARTS = 30
_FEWEST_IN_A_PART = 10


class EffectModel:
    """A regression on the named variables, in each of a study's imputed `copies`.

    With `strata`, which is the environments' name, each of them has its own intercept.
    """

    def __init__(
        self,
        copies: Sequence[Study],
        response: Response,
        names: Collection[str],
        strata: str | None,
    ) -> None:
        self.study, self.response = copies[0].keeping(copies[0].subset(names)), response
        self.names = self.study.names(self.study.all_variables)
        self.terms = [term for variable in self.study.variables for term in terms_of(variable)]
        references = {term.variable: term.reference for term in self.terms}
        self._designs = [self.terms]
        for copy in copies[1:]:
            columns = copy.columns(copy.subset(names))
            if any(
                own is not first for own, first in zip(columns, self.study.variables, strict=True)
            ):
                self._designs.append(
                    [t for c in columns for t in terms_of(c, references.get(c.name))]
                )
        self._intercepts = terms_of(self.study.environment) if strata else []
        self.strata = [strata] if strata and self._intercepts else []
        self._subgroups: dict[str, dict[str, tuple[int, Estimates]]] = {}

    def _fitted(self, rows: Flags, intercepts: Sequence[Regressor]) -> Estimates:
        count, kept = len(self.terms), np.flatnonzero(rows)
        draws = [
            coefficients(self.study, self.response, [*terms, *intercepts], kept, count)
            for terms in self._designs
        ]
        return dict(zip(self.terms, map(pooled, zip(*draws, strict=True)), strict=True))

    @cached_property
    def overall(self) -> Estimates:
        return self._fitted(np.ones(len(self.study), bool), self._intercepts)

    def _in_parts(
        self, parts: dict[str, Flags], intercepts: Sequence[Regressor]
    ) -> dict[str, tuple[int, Estimates]]:
        """The number of rows and the estimates, in each of the largest parts alone."""
        sizes = {name: int(rows.sum()) for name, rows in parts.items()}
        largest = sorted(sizes, key=lambda name: -sizes[name])[:_MOST_PARTS]
        least = max(_FEWEST_IN_A_PART, 2 * len(self.terms))
        return {
            name: (sizes[name], self._fitted(rows, intercepts))
            for name, rows in parts.items()
            if name in largest and sizes[name] >= least
        }

    @cached_property
    def by_environment(self) -> dict[str, tuple[int, Estimates]]:
        return self._in_parts(_parts(self.study.environment), []) if self.strata else {}

    def by_subgroup(self, name: str) -> dict[str, tuple[int, Estimates]]:
        if name not in self._subgroups:
            self._subgroups[name] = self._in_parts(_parts(self._column(name)), self._intercepts)
        return self._subgroups[name]

    def rows_compared(self, name: str) -> int:
        """The regression's rows, without those at a level of the variable that has no estimate."""
        rows = self._rows
        apart = (
            t.values[rows].sum()
            for t, fit in self.overall.items()
            if t.variable == name and not fit
        )
        return len(rows) - int(sum(apart))

    def is_curved(self, term: Regressor) -> bool:
        if len(np.unique(term.values)) <= 3:
            return False
        return self._test(np.abs(term.values - np.array([[-0.7], [0.7]]))).p_value() < TERM_LEVEL

    def modifier(self, term: Regressor) -> str | None:
        """The variable on which the term's effect clearly depends most, if there is one."""
        tests = {
            name: self._test(self._products(term, name))
            for name in self.names
            if name != term.variable and not (self._is_wide(name) or self._is_wide(term.variable))
        }
        best = max(tests, key=lambda name: tests[name].z_value(), default=None)
        return best if best is not None and tests[best].p_value() < TERM_LEVEL else None

    def heterogeneity(self, term: Regressor, modifier: str | None) -> Heterogeneity | None:
        """Whether the term needs a slope for each environment, beyond what its modifier explains.

        The variances come from all rows, as a small environment's own would invent differences.
        """
        if not self.strata or self._is_wide(term.variable):
            return None
        sites = np.array([intercept.values for intercept in self._intercepts]) * term.values
        test = self._test(sites, self._products(term, modifier) if modifier else None)
        if not test.dof:
            return None
        i_squared = max(0.0, 1 - test.dof / (test.statistic() + 1e-300))
        return Heterogeneity(p_value=test.p_value(), i_squared=i_squared)

    def _is_wide(self, name: str) -> bool:
        """With so many levels, each has too few rows to be divided further."""
        return len(self._column(name).levels) > _MOST_PARTS

    def _column(self, name: str) -> Column:
        return self.study.variables[self.names.index(name)]

    def _products(self, term: Regressor, name: str) -> Floats:
        others = [other.values for other in self.terms if other.variable == name]
        return np.reshape(others, (len(others), len(self.study))) * term.values

    @cached_property
    def _rows(self) -> np.ndarray:
        return self.response.rows(np.arange(len(self.study)))

    @cached_property
    def _fit(self) -> Regression:
        rows, terms = self._rows, (*self.terms, *self._intercepts)
        design = np.vstack([np.ones(len(rows)), *(term.values[rows] for term in terms)])
        likelihood, groups = self.response.likelihood(rows), self.study.groups[rows]
        return Regression(likelihood, Basis([], rows), frozenset(), groups, {}, design)

    def _test(self, block: Floats, after: Floats | None = None) -> ScoreTest:
        """The score test of adding functions to the first imputation's fit."""
        if after is None or not self._fit.has_enough_data:
            return self._fit.test(block[:, self._rows])
        return self._fit.scores(np.vstack([after, block])[:, self._rows]).after(len(after)).test()


def _parts(column: Column) -> dict[str, Flags]:
    """The rows of each level, or of each third of a number's values."""
    values = column.values
    if column.levels:
        return {level: values == code for code, level in enumerate(column.levels)}
    if len(distinct := np.unique(values)) <= 3:
        return {f"{value:g}": values == value for value in distinct}
    low, high = (float(f"{cut:.3g}") for cut in np.quantile(values, [1 / 3, 2 / 3]))
    return {
        f"up to {low:g}": values <= low,
        f"over {low:g}, up to {high:g}": (low < values) & (values <= high),
        f"over {high:g}": high < values,
    }
