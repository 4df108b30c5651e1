"""Using fewer rows where all of them would take too long."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from houdini.common.columns import Floats

_FEWEST_EVENTS = 100


def thinned(rows: NDArray[Any], most: float, events: Floats | None = None) -> NDArray[Any]:
    """Evenly spaced rows, from the first on, and no more than `most` unless events are rare.

    `events` counts those of each row in the table. Rows with and without one keep their shares, so
    that a fit is not biased, and more rows are kept if either kind would become too few.
    """
    positions, step = np.arange(len(rows)), math.ceil(len(rows) / max(most, 1))
    if events is not None:
        has_event = events[rows] > 0
        # Sorting spaces each kind evenly, also in a table where every fifth row is a case.
        positions = np.argsort(has_event, kind="stable")
        if rarer := int(min(has_event.sum(), (~has_event).sum())):
            step = min(step, rarer // _FEWEST_EVENTS)
    return rows[np.sort(positions[:: max(step, 1)])]
