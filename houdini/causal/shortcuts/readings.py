"""Tests of directions in a network's features, on some rows of a study."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.special import ndtr

from houdini.causal.evidence.screening import Screen
from houdini.causal.invariance.score import ScoreInvarianceTest
from houdini.causal.invariance.slopes import slope_evidence
from houdini.causal.regressions import Regressions
from houdini.causal.rules import NEGLIGIBLE_SHIFT
from houdini.causal.shortcuts.conditioning import (
    centred,
    indicators,
    outcome_basis,
    outcome_scores,
    products,
    residuals,
)
from houdini.causal.shortcuts.directions import Direction, Ridge
from houdini.causal.study import Study
from houdini.common.columns import Column, Floats
from houdini.regression.basis import DEFAULT_LIMITS, BasisLimits
from houdini.regression.score_tests import Evidence

_TOLERANCE = NEGLIGIBLE_SHIFT / 2
_NEGLIGIBLE_CORRELATION = 0.1
_FEW_ENVIRONMENTS, _MOST_SITES_READ = 3, 30
_RECOGNISED = 0.5  # as R²


@dataclass(frozen=True)
class Readings:
    """Some rows of a study, with their images' features, `[rows, features]`."""

    study: Study
    features: Floats
    limits: BasisLimits = DEFAULT_LIMITS

    def erased(self, eraser: Floats) -> "Readings":
        return Readings(self.study, self.features @ eraser)

    def slopes(
        self, tested: Direction, given: Sequence[Direction] = (), pattern: Floats | None = None
    ) -> Evidence:
        """The evidence that a direction's slope on the outcome differs between environments."""
        study = self._with([tested, *given])
        regressions = Regressions(study, self.limits, stratified=True)
        return slope_evidence(regressions, 0, study.all_variables, pattern).at(_TOLERANCE)

    def instability(
        self, tested: Direction, used: Sequence[Direction], pattern: Floats | None = None
    ) -> Evidence:
        """The weaker evidence: from the direction's slope alone, or from that beside `used`.

        Alone, any stand-in for a cause differs where the cause's distribution does. Beside a
        prediction that holds a shortcut, the slope of the cause itself differs.
        """
        both = (self.slopes(tested, given, pattern) for given in ((), used))
        return min(both, key=lambda evidence: evidence.z_value)

    def pattern(self, tested: Direction) -> Floats | None:
        """Which of many environments have the steeper slopes. It focuses a test on other rows."""
        z_scores = self.slopes(tested).strongest.z_scores
        return z_scores / z_scores.std() if np.count_nonzero(z_scores) > _FEW_ENVIRONMENTS else None

    def explained(self, directions: Sequence[Direction]) -> float:
        """How much of the outcome's variance the directions explain, along straight lines."""
        outcome = residuals(outcome_scores(self.study.outcome), indicators(self.study.environments))
        scores = centred(np.array([direction.scores(self.features) for direction in directions]).T)
        return float(1 - residuals(outcome, scores).var(axis=0).sum() / outcome.var(axis=0).sum())

    def p_value(self, directions: Sequence[Direction]) -> float | None:
        """For all their slopes being alike in all environments. None if the rows cannot tell."""
        each = [self.slopes(d, [o for o in directions if o is not d]) for d in directions]
        p_values = [evidence.p_value for evidence in each if evidence.strongest.dof]
        return min(1.0, len(p_values) * min(p_values)) if p_values else None

    def predicts(self, directions: Sequence[Direction], beside: Sequence[Direction] = ()) -> bool:
        """Whether one of the directions clearly adds to the study's variables, and to `beside`."""
        screen = Screen(self._with([*directions, *beside]))
        return bool(screen.relevant_to(screen.study.all_variables - {*range(len(directions))}))

    def leak_p_value(self, shortcuts: Floats) -> float:
        """For the features hardly moving with `[rows, shortcuts]`, at a fixed outcome."""
        basis = outcome_basis(self.study)
        within = (residuals(values, basis) for values in (self.features, shortcuts))
        terms = products(*(values / (values.std(axis=0) + 1e-9) for values in within))
        by_group = np.array([np.bincount(self.study.groups, term) for term in centred(terms).T])
        excess = np.abs(terms.sum(axis=0)) - _NEGLIGIBLE_CORRELATION * len(terms)
        z_scores = excess / (np.linalg.norm(by_group, axis=1) + 1e-12)
        return float(min(1, 2 * len(z_scores) * ndtr(-z_scores.max())))

    def reveals_outcome_by_site(self, alpha: float) -> bool:
        """Whether the features tell the environment, and the environment tells of the outcome."""
        if ScoreInvarianceTest(self.study, NEGLIGIBLE_SHIFT).p_value(frozenset()) > alpha:
            return False
        ridge = Ridge(self.features, np.ones((len(self.study), 1)))
        sites = sorted(indicators(self.study.environments).T, key=np.sum)[-_MOST_SITES_READ:]
        return any(ridge.fit(site)[2] > _RECOGNISED for site in sites)

    @cached_property
    def _predictors(self) -> tuple[Column, ...]:
        return self.study.columns(frozenset(Screen(self.study).predictors()))

    def _with(self, directions: Sequence[Direction]) -> Study:
        columns = (direction.column("", self.features) for direction in directions)
        return replace(self.study, variables=(*columns, *self._predictors))
