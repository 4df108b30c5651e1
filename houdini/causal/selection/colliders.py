"""Evidence on direction from colliders, which needs no difference between environments.

Two independent causes become dependent once their common effect is given.
"""

from houdini.causal.invariance.relevance import relevance, studies_of
from houdini.causal.regressions import Regressions
from houdini.causal.selection.screening import Screen
from houdini.regression.basis import Subset

_INDEPENDENT, _DEPENDENT = 0.1, 0.001
_MOST_PARTNERS = 8


def meets_another_cause(screen: Screen, index: int) -> bool:
    """Whether a predictor is independent of the variable, until the outcome is given.

    The variable is then no effect of the outcome, or it would inherit that predictor's influence.
    """
    study = screen.study
    partners = frozenset(screen.relevant_to(frozenset(), frozenset([index]))[:_MOST_PARTNERS])
    inputs = (*study.columns(partners), study.outcome.as_variable())
    regressions = Regressions(studies_of(screen.regressions, index, inputs)[0], stratified=True)
    outcome = frozenset([len(partners)])
    return any(
        _is_linked_by(regressions, partner, frozenset(), outcome)
        for partner in range(len(partners))
    )


def colliders(screen: Screen, predictors: Subset) -> Subset:
    """The predictors that link another to the outcome, as an effect links its other causes."""
    return frozenset(
        index
        for index in predictors
        for other in predictors - {index}
        if _is_linked_by(screen.regressions, other, predictors - {index, other}, frozenset([index]))
    )


def _is_linked_by(regressions: Regressions, index: int, given: Subset, collider: Subset) -> bool:
    return (
        relevance(regressions, index, given).p_value > _INDEPENDENT
        and relevance(regressions, index, given | collider).p_value < _DEPENDENT
    )
