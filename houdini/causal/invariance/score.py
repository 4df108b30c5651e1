"""The default test: given a set, are the outcome's means and slopes alike in all environments?"""

from typing import Self

import numpy as np

from houdini.causal.invariance.protocol import Departures, InvarianceTest
from houdini.causal.regressions import RegressionRows, Regressions
from houdini.causal.study import Study
from houdini.regression.basis import DEFAULT_LIMITS, BasisLimits, Subset
from houdini.regression.fit import RESOLUTION, Regression
from houdini.regression.score_tests import Evidence, ScoreTest

_SHARES_OF_MEANS_AND_SLOPES = (0.9, 0.1)


class ScoreInvarianceTest(InvarianceTest):
    """Score tests of giving each environment its own intercept and slope on the prediction.

    Both may vary between environments by `tolerance`, in standard deviations of the set's noise.
    `limits` caps the size of the fits.
    """

    def __init__(
        self, study: Study, tolerance: float = 0.0, limits: BasisLimits = DEFAULT_LIMITS
    ) -> None:
        super().__init__(study)
        self.tolerance, self.regressions = tolerance, Regressions(study, limits)
        self._evidence: dict[Subset, Evidence] = {}

    def on(self, study: Study) -> Self:
        return type(self)(study, self.tolerance, self.regressions.limits)

    @property
    def assumptions(self) -> list[str]:
        model = (
            "Splines and products of the causes can follow their effect on the outcome, and there "
            "are enough rows for a large-sample test."
        )
        if self.study.outcome.is_continuous:
            model += f" Misses of about {RESOLUTION:.1%} of its deviation count as none."
        return [model]

    def p_value(self, subset: Subset) -> float:
        return self.invariance(subset).p_value

    def invariance(self, subset: Subset) -> Evidence:
        """The evidence against the set's invariance. Each set is fitted once."""
        if subset not in self._evidence:
            tests = (test for each in self.regressions.fits(subset) for test in _tests(*each))
            self._evidence[subset] = Evidence.among(tests, _SHARES_OF_MEANS_AND_SLOPES)
        return self._evidence[subset].at(self.tolerance)

    def is_testable(self, subset: Subset) -> bool:
        return self.invariance(subset).tests[0].dof > 0

    def departures(self, subset: Subset) -> Departures:
        test = self.invariance(subset).strongest
        return Departures(test.shifts, test.z_scores)


def _tests(sample: RegressionRows, fit: Regression) -> tuple[ScoreTest, ScoreTest]:
    """The tests of the environments' intercepts, and of their slopes on the fit's prediction."""
    count = len(sample.environments)
    if not fit.has_enough_data:
        return ScoreTest.without_evidence(count), ScoreTest.without_evidence(count)
    scores = fit.scores(np.vstack([sample.environments, sample.slopes(fit.state.predictor)]))
    means = scores.part(slice(count))
    deviation = fit.noise_deviation(means)
    if not (of_means := means.test(deviation)).dof:  # the set gives the environment away
        return of_means, of_means
    return of_means, scores.after(count + 1).test(deviation)
