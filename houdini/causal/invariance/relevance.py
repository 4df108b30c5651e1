"""Questions about one variable: does it improve a fit, and do the environments shift it?"""

from dataclasses import replace

import numpy as np
from scipy.special import log_ndtr

from houdini.causal.invariance.score import ScoreInvarianceTest
from houdini.causal.regressions import Regressions
from houdini.causal.study import Study
from houdini.common.columns import Column
from houdini.outcomes.classes import Category
from houdini.outcomes.protocol import OutcomeType
from houdini.outcomes.real import Real
from houdini.regression.basis import BasisTerm, Subset
from houdini.regression.score_tests import Evidence

_FOLLOWER_LEVEL = 0.01


def relevance(regressions: Regressions, index: int, given: Subset) -> Evidence:
    """Whether a variable improves a set's fit: as a line, as a curve, or in products."""
    line: list[BasisTerm] = [("line", (index,))]
    products: list[BasisTerm] = [
        ("product", tuple(sorted((index, other)))) for other in sorted(given)
    ]
    options = [line, [*line, ("curve", (index,))], products]
    return Evidence.among(
        fit.test(np.concatenate([sample.basis.block(term) for term in terms]))
        for sample, fit in regressions.fits(given, also_known=frozenset([index]))
        for terms in filter(None, options)
    )


def rough_relevance(regressions: Regressions, given: Subset) -> dict[int, float]:
    """For each other variable, the log of a rough p-value for its improving the set's fit."""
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


def shift_p_value(
    regressions: Regressions, index: int, given: tuple[Column, ...] = (), tolerance: float = 0.0
) -> float:
    """The p-value for a variable having one distribution in all environments, given columns."""
    studies = studies_of(regressions, index, given)
    p_values = [ScoreInvarianceTest(s, tolerance).p_value(s.all_variables) for s in studies]
    return min(1.0, len(p_values) * min(p_values))


def studies_of(regressions: Regressions, index: int, inputs: tuple[Column, ...]) -> list[Study]:
    """Studies whose outcome is the variable: its level, or its rank and then its spread."""
    study, expansion = regressions.study, regressions.expansions[index]
    variable = study.variables[index]
    aspects: list[OutcomeType] = [Category(variable)]
    if not expansion.is_factor:
        aspects = [Real(replace(variable, values=values)) for values in expansion.bounded[:2]]
    studies = [replace(study, variables=inputs, outcome=aspect) for aspect in aspects]
    rows = np.flatnonzero(variable.known)
    return studies if len(rows) == len(study) else [each.take(rows) for each in studies]


def follows_outcome(
    regressions: Regressions, index: int, given: Subset = frozenset(), tolerance: float = 0.0
) -> bool:
    """Whether the variable differs between environments only as the outcome and the set do.

    An effect of the outcome does so, unless the environments also act on it directly.
    """
    study = regressions.study
    columns = (study.outcome.as_variable(), *study.columns(given))
    return shift_p_value(regressions, index, columns, tolerance) > _FOLLOWER_LEVEL
