"""Finding the few inputs, among many, that could be causes."""

import math
from functools import cached_property

import numpy as np

from houdini.causal.invariance.relevance import rough_relevance
from houdini.causal.regressions import Regressions
from houdini.causal.study import Study
from houdini.regression.basis import DEFAULT_LIMITS, BasisLimits, Expansion, Subset

_RELEVANCE_LEVEL = 0.05  # divided by the number of variables
_MOST_PREDICTORS = 40
_SITE_LEVEL = 0.8  # the share of an input's variance that lies between environments
_MOST_SITE_LEVEL = 3


class Screen:
    """Ranks a study's variables by their relevance to the outcome.

    Relevance is tested within environments. Otherwise every variable that the environments shift
    would look relevant.
    """

    def __init__(self, study: Study, limits: BasisLimits = DEFAULT_LIMITS) -> None:
        self.study, self.regressions = study, Regressions(study, limits, stratified=True)
        self._relevant: dict[Subset, list[int]] = {}

    def relevant_to(self, given: Subset, excluded: Subset = frozenset()) -> list[int]:
        """The variables that would clearly improve the set's fit, strongest first."""
        if given not in self._relevant:
            log_p_values = rough_relevance(self.regressions, given)
            self._relevant[given] = [
                index
                for index in sorted(log_p_values, key=log_p_values.__getitem__)
                if log_p_values[index] < math.log(_RELEVANCE_LEVEL / len(self.study.variables))
            ]
        return [index for index in self._relevant[given] if index not in excluded]

    def predictors(self, start: Subset = frozenset(), excluded: Subset = frozenset()) -> list[int]:
        """What forward selection adds to `start`, strongest first: a Markov blanket's estimate."""
        chosen: list[int] = []
        while len(chosen) < _MOST_PREDICTORS and (
            relevant := self.relevant_to(start.union(chosen), excluded)
        ):
            chosen.append(relevant[0])
        return chosen

    @cached_property
    def site_level(self) -> list[int]:
        """Forward selection among inputs that barely vary within environments, such as a dose."""
        study = self.study
        contrasts = Expansion(study.environment, 0, study.environments).line
        candidates = {
            index
            for index, expansion in enumerate(self.regressions.expansions)
            if len(expansion.line)
            and len(contrasts)
            and np.linalg.norm(expansion.line @ contrasts.T, 2) ** 2
            > _SITE_LEVEL * expansion.known.sum() * len(study)
        }
        chosen: list[int] = []
        pooled = Regressions(study)
        while len(chosen) < min(len(candidates), _MOST_SITE_LEVEL):
            log_p_values = rough_relevance(pooled, frozenset(chosen))
            chosen.append(min(sorted(candidates.difference(chosen)), key=log_p_values.__getitem__))
        return chosen

    def pool(self, least: int, most: int, excluded: Subset = frozenset()) -> list[int]:
        """The `least` to `most` variables whose subsets are to be tested.

        The best joint predictors come first. The best single ones follow, because an effect can
        mask a cause.
        """
        site_level = [index for index in self.site_level if index not in excluded]
        needed = dict.fromkeys([*site_level, *self.predictors(excluded=excluded)])
        ranked = dict.fromkeys([*needed, *self.relevant_to(frozenset(), excluded)])
        return list(ranked)[: min(most, max(least, len(needed)))]
