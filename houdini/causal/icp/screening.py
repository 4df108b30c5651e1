"""Finding the few inputs, among many, that could be causes."""

import math
from dataclasses import replace
from functools import cached_property

import numpy as np

from houdini.causal.invariance.relevance import rough_relevance
from houdini.causal.invariance.score import ScoreInvarianceTest
from houdini.causal.study import Study, Subset

_RELEVANCE_LEVEL = 0.05  # divided by the number of candidates
_MOST_PREDICTORS = 40
_SITE_LEVEL = 0.8  # the share of an input's variance that lies between environments
_MOST_SITE_LEVEL = 3


class Screen:
    """Ranks a study's variables by their relevance to the outcome.

    Relevance is tested within environments. Otherwise every variable that the environments shift
    would look relevant.
    """

    def __init__(self, study: Study) -> None:
        self.score_test = ScoreInvarianceTest(
            replace(study, variables=(*study.variables, study.environment))
        )
        self.study = study
        self.environment = len(study.variables)

    def relevant_to(self, given: Subset) -> list[int]:
        """The variables that would clearly improve the set's fit, strongest first."""
        log_p_values = rough_relevance(self.score_test, given | {self.environment})
        ordered = sorted(log_p_values, key=log_p_values.__getitem__)
        return [
            index
            for index in ordered
            if log_p_values[index] < math.log(_RELEVANCE_LEVEL / len(ordered))
        ]

    @cached_property
    def predictors(self) -> list[int]:
        """Forward selection: an estimate of the outcome's Markov blanket, strongest first."""
        chosen: list[int] = []
        while len(chosen) < _MOST_PREDICTORS and (relevant := self.relevant_to(frozenset(chosen))):
            chosen.append(relevant[0])
        return chosen

    @cached_property
    def site_level(self) -> list[int]:
        """Forward selection among inputs that barely vary within environments, such as a dose."""
        contrasts = self.score_test.expansions[self.environment].line
        candidates = {
            index
            for index, expansion in enumerate(self.score_test.expansions[: self.environment])
            if len(expansion.line)
            and len(contrasts)
            and np.linalg.norm(expansion.line @ contrasts.T, 2) ** 2
            > _SITE_LEVEL * expansion.known.sum() * len(self.study)
        }
        chosen: list[int] = []
        while len(chosen) < min(len(candidates), _MOST_SITE_LEVEL):
            log_p_values = rough_relevance(self.score_test, frozenset(chosen))
            chosen.append(min(sorted(candidates.difference(chosen)), key=log_p_values.__getitem__))
        return chosen

    def pool(self, least: int, most: int) -> list[int]:
        """The `least` to `most` variables whose subsets are to be tested.

        The best joint predictors come first. The best single ones follow, because an effect can
        mask a cause.
        """
        needed = dict.fromkeys([*self.site_level, *self.predictors])
        ranked = dict.fromkeys([*needed, *self.relevant_to(frozenset())])
        return list(ranked)[: min(most, max(least, len(needed)))]
