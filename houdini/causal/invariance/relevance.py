"""Two questions about one variable: does it improve a fit, and do the environments shift it?"""

from dataclasses import replace

import numpy as np
from scipy.special import log_ndtr

from houdini.causal.invariance.score import Evidence, ScoreInvarianceTest
from houdini.causal.regression.basis import BasisTerm
from houdini.causal.study import Subset
from houdini.common.columns import Column
from houdini.outcomes.classes import Category
from houdini.outcomes.protocol import OutcomeType
from houdini.outcomes.real import Real


def relevance(test: ScoreInvarianceTest, index: int, given: Subset) -> Evidence:
    """Whether a variable improves a set's fit: as a line, as a curve, or in products."""
    line: list[BasisTerm] = [("line", (index,))]
    products: list[BasisTerm] = [
        ("product", tuple(sorted((index, other)))) for other in sorted(given)
    ]
    options = [line, [*line, ("curve", (index,))], products]
    return Evidence.among(
        fit.test(np.concatenate([sample.basis.block(term) for term in terms]), test.tolerance)
        for sample, fit in test.fits(given, also_known=frozenset([index]))
        for terms in filter(None, options)
    )


def rough_relevance(test: ScoreInvarianceTest, given: Subset) -> dict[int, float]:
    """For each other variable, the log of a rough p-value for its improving the set's fit."""
    others = [i for i in sorted(test.study.all_variables - given) if len(test.expansions[i].line)]
    if not others:
        return {}
    expansions = [test.expansions[index] for index in others]
    alone = [e.line if e.is_factor else np.vstack([e.line, e.bounded]) for e in expansions]
    partners = [row for index in sorted(given) for row in test.expansions[index].monotone[:1]]
    firsts = np.array([e.monotone[0] for e in expansions])
    starts = np.cumsum([0, *map(len, alone[:-1])])
    fits, stacked, best = test.fits(given), np.vstack(alone), np.zeros(len(others))
    for sample, fit in fits:
        rows = sample.basis.rows
        z_scores = [np.maximum.reduceat(np.abs(fit.scan(stacked.take(rows, axis=1))), starts)]
        z_scores += [np.abs(fit.scan((firsts * p).take(rows, axis=1))) for p in partners]
        best = np.max([best, *z_scores], axis=0)
    tests = len(fits) * (np.array([len(block) for block in alone]) + len(partners))
    return dict(zip(others, (log_ndtr(-best) + np.log(2 * tests)).tolist(), strict=True))


def shift_p_value(test: ScoreInvarianceTest, index: int, given: tuple[Column, ...] = ()) -> float:
    """The p-value for a variable having one distribution in all environments, given columns."""
    variable, expansion = test.study.variables[index], test.expansions[index]
    aspects: list[OutcomeType] = [Category(variable)]
    if not expansion.is_factor:  # location and spread
        aspects = [Real(replace(variable, values=values)) for values in expansion.bounded[:2]]
    rows = np.flatnonzero(variable.known)
    studies = [replace(test.study, variables=given, outcome=aspect) for aspect in aspects]
    p_values = [ScoreInvarianceTest(s.take(rows)).p_value(s.all_variables) for s in studies]
    return min(1.0, len(p_values) * min(p_values))
