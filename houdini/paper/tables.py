"""The result tables of the reproduction, and the formatting of their cells."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from houdini.report.text import figure
from houdini.runs.result import Scores

SCORES = ("Test error", "FID between environments", "FID(train, validation)", "FID(train, test)")
_FIGURES: Sequence[Callable[[Scores], float | None]] = (
    lambda scores: scores.loss.test,
    lambda scores: scores.fid.environments,
    lambda scores: scores.fid.train_validation,
    lambda scores: scores.fid.train_test,
)


@dataclass(frozen=True)
class ResultTable:
    """The output of one part of the reproduction: a table, and perhaps a figure as SVG."""

    title: str
    headers: Sequence[str]
    rows: Sequence[Sequence[str]]
    svg: str | None = None


def over_seeds(values: Iterable[float | None]) -> str:
    """The mean ± the standard deviation of the values that are not None."""
    known = [value for value in values if value is not None]
    if len(known) < 2:
        return figure(known[0] if known else None)
    return f"{figure(float(np.mean(known)))} ± {float(np.std(known, ddof=1)):.2g}"


def scores_over_seeds(scores: Sequence[Scores]) -> list[str]:
    """A cell for each of `SCORES`."""
    return [over_seeds(map(read, scores)) for read in _FIGURES]
