"""Whether a variable's slope differs between environments."""

from collections.abc import Iterator

import numpy as np

from houdini.causal.regressions import Regressions
from houdini.common.columns import Floats
from houdini.regression.basis import Subset
from houdini.regression.score_tests import Evidence, ScoreTest


def slope_evidence(
    regressions: Regressions,
    index: int,
    given: Subset,
    pattern: Floats | None = None,
    unique: bool = False,
) -> Evidence:
    """The evidence that a variable needs its own slope in each environment, given a set.

    With a `pattern`, `[environments]`, only slopes that differ in proportion to it are tested.
    If `unique`, the slope is that of the part which the set's other members do not explain.
    """
    return Evidence.among(_slope_tests(regressions, index, given, pattern, unique))


def _slope_tests(
    regressions: Regressions, index: int, given: Subset, pattern: Floats | None, unique: bool
) -> Iterator[ScoreTest]:
    # Missing values that were read as the mean would flatten the slopes where they are many.
    for sample, fit in regressions.fits(given, also_known=given | {index}):
        line = sample.basis.block(("line", (index,)))
        if not fit.has_enough_data or not len(line):
            yield ScoreTest.without_evidence(len(sample.environments))
            continue
        # A factor gets one slope, along the contrast that best matches the prediction.
        values = line[0] if len(line) == 1 else (line @ fit.state.predictor) @ line
        if unique:
            lines = (sample.basis.block(("line", (other,))) for other in given - {index})
            others = np.vstack([sample.environments, *lines])
            values = values - np.linalg.lstsq(others @ others.T, others @ values)[0] @ others
        slopes = sample.slopes(values)
        slopes = slopes if pattern is None else np.array([slopes[0], pattern @ slopes[1:]])
        scores = fit.scores(slopes)
        yield scores.after(1).test(fit.noise_deviation(scores.part(slice(1))))
