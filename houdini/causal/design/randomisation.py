"""Randomisation as evidence: does a variable that was assigned at random change the outcome?"""

from collections.abc import Collection
from dataclasses import replace
from itertools import product

import numpy as np

from houdini.causal.records import Certificate
from houdini.causal.regressions import Regressions
from houdini.causal.study import Study
from houdini.regression.basis import ADDITIVE_LIMITS
from houdini.regression.score_tests import Evidence, ScoreTest

_LARGEST_ENVIRONMENTS = 12


class Trial:
    """Tests of a study's randomised variables, its `arms`, which share the error rate `alpha`.

    Each is tested within environments, adjusted for the others and for the `baseline` variables.
    It must also hold when adjusted for each `doubtful` variable, which may be a stratum.
    """

    def __init__(
        self,
        study: Study,
        arms: Collection[str],
        baseline: Collection[str],
        alpha: float,
        doubtful: Collection[str] = (),
    ) -> None:
        self.study = study.keeping(study.subset({*arms, *baseline}))
        self.arms, self.alpha = study.names(study.subset(arms)), alpha
        evidence = {arm: _evidence(self.study, arm) for arm in self.arms}
        self.p_values = {arm: self._adjusted(found) for arm, found in evidence.items()}
        self.withheld: dict[str, str] = {}
        for arm, name in product(self.certified, doubtful):
            stratified = study.keeping(study.subset({*arms, *baseline, name}))
            p_value = self._adjusted(_evidence(stratified, arm))
            self.p_values[arm] = max(self.p_values[arm], p_value)
            if p_value > alpha:
                self.withheld[arm] = (
                    f"It is not balanced over '{name}', and shows no clear effect at a fixed "
                    f"'{name}'. If that came before the randomisation, list it under `precede`. "
                    "If it came after, leave it out."
                )
        self.notes = [
            f"The randomised variable '{arm}' could not be tested. It must vary within "
            "environments, on enough rows. If whole sites were randomised, name them as the "
            "`group`, and not as the environment."
            for arm, found in evidence.items()
            if not found.strongest.dof
        ]

    @property
    def certified(self) -> list[str]:
        return [arm for arm, p_value in self.p_values.items() if p_value <= self.alpha]

    def certificate(self, arm: str) -> Certificate:
        """Retest the arm without each of the largest environments in turn."""
        study = self.study
        codes, sizes = np.unique(study.environments, return_counts=True)
        largest = codes[np.argsort(-sizes, kind="stable")[:_LARGEST_ENVIRONMENTS]]
        needed = [
            study.environment_names[code]
            for code in (sorted(largest) if len(codes) > 1 else ())
            if self._adjusted(_evidence(study.without_environment(code), arm)) > self.alpha
        ]
        return Certificate(depends_on=needed)

    def _adjusted(self, evidence: Evidence) -> float:
        return min(1.0, len(self.arms) * evidence.p_value)


def _evidence(study: Study, arm: str) -> Evidence:
    """The score test of a number's trend, or of a difference between a factor's levels."""
    study = study.take(np.flatnonzero(study.complete(study.subset([arm]))))
    study = replace(study, variables=tuple(v for v in study.variables if v.varies))
    if not (study.subset([arm]) and study.outcome.column.varies):
        return Evidence.among([ScoreTest.without_evidence(1)])
    (index,) = study.subset([arm])
    regressions = Regressions(study, ADDITIVE_LIMITS, stratified=True)
    return Evidence.among(
        fit.test(sample.basis.block(("line", (index,))))
        for sample, fit in regressions.fits(study.all_variables - {index})
    )
