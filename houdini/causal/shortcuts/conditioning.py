"""Relating values to the outcome, and holding it fixed, whatever its type."""

from collections.abc import Iterator

import numpy as np

from houdini.causal.shortcuts.records import SiteRelation
from houdini.causal.study import Study
from houdini.common.columns import Column, Floats, Indices
from houdini.outcomes.protocol import OutcomeType

_MOST_BINS = 12
_ROWS_A_BIN = 40


def outcome_scores(outcome: OutcomeType) -> Floats:
    """`[rows, scores]`: an indicator of each class, or else the outcome's rank."""
    column = outcome.as_graph_node("")[0]
    if column.kind in ("Bool", "Category"):
        return indicators(column.values)
    from scipy.stats import rankdata  # slow to import, and a table does without it

    ranks: Floats = rankdata(column.values)[:, None] / len(column.values)
    return ranks


def outcome_basis(study: Study) -> Floats:
    """`[rows, functions]`: each environment's indicator, and enough functions of the outcome."""
    scores = outcome_scores(study.outcome)
    parts = [indicators(study.environments), scores]
    if scores.shape[1] == 1:
        bins = min(_MOST_BINS, 1 + len(study) // _ROWS_A_BIN)
        parts.append(indicators(np.ceil(bins * scores[:, 0])))
    return np.hstack(parts)


def indicators(codes: Floats | Indices) -> Floats:
    """`[rows, distinct codes]`."""
    found: Floats = 1.0 * (codes[:, None] == np.unique(codes))
    return found


def centred(values: Floats) -> Floats:
    found: Floats = values - values.mean(axis=0)
    return found


def products(left: Floats, right: Floats) -> Floats:
    """Each column of one matrix times each of the other."""
    return (left[:, :, None] * right[:, None]).reshape(len(left), -1)


def residuals(values: Floats, basis: Floats) -> Floats:
    """What least squares on the basis leaves of each column."""
    left: Floats = values - basis @ np.linalg.lstsq(basis, values, rcond=1e-8)[0]
    return left


def leakage(values: Floats, shortcuts: Floats, study: Study) -> Floats:
    """`[shortcuts, values]`: how far the values move with the shortcuts, at a fixed outcome.

    A shortcut comes from the outcome, so at a fixed outcome it is independent of the causes. What
    moves with it there is the network's use of it.
    """
    within = residuals(shortcuts, outcome_basis(study))
    slopes: Floats = np.linalg.lstsq(within, values, rcond=1e-8)[0].astype(float)
    return slopes


def site_relations(variable: Column, study: Study) -> Iterator[SiteRelation]:
    """How the variable goes with the outcome or, of several classes, with the one it is nearest."""
    scores, values = outcome_scores(study.outcome), variable.values
    is_binary = bool(variable.levels) and scores.shape[1] == 2
    outcome = scores[:, -1]
    if scores.shape[1] > 2:
        outcome = scores[:, np.abs((values - values.mean()) @ scores).argmax()]
    for code in np.unique(study.environments):
        pair = np.array([values, outcome])[:, study.environments == code]
        yield SiteRelation(
            environment=study.environment_names[code],
            rows=pair.shape[1],
            correlation=np.corrcoef(pair)[0, 1] if np.ptp(pair, axis=1).all() else None,
            agreement=np.mean(pair[0] == pair[1]) if is_binary else None,
        )
