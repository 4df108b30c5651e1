"""Finding the few inputs, among many, that could be causes."""

import math

import numpy as np
from scipy.special import log_ndtr

from houdini.causal.regressions import Regressions
from houdini.causal.study import Study
from houdini.regression.basis import Subset

_MOST_PREDICTORS = 40


class Screen:
    """Ranks a study's variables by their relevance to the outcome, at the error rate `alpha`.

    Relevance is tested within environments. Otherwise every variable that the environments shift
    would look relevant.
    """

    def __init__(self, study: Study, alpha: float = 0.05) -> None:
        self.study, self.regressions = study, Regressions(study, stratified=True)
        self._log_level = math.log(alpha / max(len(study.variables), 1))
        self._log_p_values: dict[Subset, dict[int, float]] = {}

    def ranked(self, given: Subset) -> dict[int, float]:
        """The other variables, the best first, each with a rough log p-value for joining a set."""
        if given not in self._log_p_values:
            log_p_values = _rough_relevance(self.regressions, given)
            self._log_p_values[given] = dict(sorted(log_p_values.items(), key=lambda item: item[1]))
        return self._log_p_values[given]

    def relevant_to(self, given: Subset) -> list[int]:
        """The variables that would clearly improve the set's fit, strongest first."""
        return [index for index, log_p in self.ranked(given).items() if log_p < self._log_level]

    def predictors(self) -> list[int]:
        """What forward selection finds, strongest first: an estimate of the Markov blanket."""
        chosen: list[int] = []
        while len(chosen) < _MOST_PREDICTORS and (relevant := self.relevant_to(frozenset(chosen))):
            chosen.append(relevant[0])
        return chosen

    def pool(self, least: int, most: int) -> list[int]:
        """The `least` to `most` variables whose subsets are to be tested.

        The best joint predictors come first. The best single ones follow, because an effect can
        mask a cause.
        """
        if len(self.study.variables) <= least:
            return sorted(self.study.all_variables)
        predictors = self.predictors()
        alone, beside = self.ranked(frozenset()), self.ranked(frozenset(predictors))
        others = sorted(beside, key=lambda index: min(alone[index], beside[index]))
        return sorted([*predictors, *others][: min(most, max(least, len(predictors)))])


def _rough_relevance(regressions: Regressions, given: Subset) -> dict[int, float]:
    """Each variable is tried as a line, as a curve, and in products with those of the set."""
    every = regressions.expansions
    others = [i for i, expansion in enumerate(every) if i not in given and len(expansion.line)]
    if not others:
        return {}
    expansions = [every[index] for index in others]
    alone = [e.line if e.is_factor else np.vstack([e.line, e.bounded]) for e in expansions]
    partners = [row for index in sorted(given) for row in every[index].monotone[:1]]
    firsts = np.array([e.monotone[0] for e in expansions])
    starts = np.cumsum([0, *map(len, alone[:-1])])
    fits, stacked, best = regressions.fits(given), np.vstack(alone), np.zeros(len(others))
    for sample, fit in fits:
        rows = sample.basis.rows
        z_scores = [np.maximum.reduceat(np.abs(fit.scan(stacked.take(rows, axis=1))), starts)]
        z_scores += [np.abs(fit.scan((firsts * p).take(rows, axis=1))) for p in partners]
        best = np.max([best, *z_scores], axis=0)
    tests = len(fits) * (np.array([len(block) for block in alone]) + len(partners))
    return dict(zip(others, (log_ndtr(-best) + np.log(2 * tests)).tolist(), strict=True))
