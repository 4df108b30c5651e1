"""What a list looks like, on average, where the top program predicts high and where low."""

from collections.abc import Iterator
from itertools import islice

import numpy as np

from houdini.common.columns import Column, Floats, Indices
from houdini.common.privacy import FEWEST_SHOWN
from houdini.common.ragged import Lists
from houdini.language.registry import Node
from houdini.language.scope import item_name
from houdini.language.terms import Levels, subterms
from houdini.runs.diagnostics import Trajectory
from houdini.tasks.data.cohort import Cohort

_MOST_TRAJECTORIES, _MOST_POINTS = 6, 8


def trajectories(cohort: Cohort, program: Node, predictions: Floats) -> list[Trajectory]:
    """For the lists and the fields that the program reads. `predictions` is `[rows]`."""
    if cohort.labelled_structure is not None or not np.ptp(predictions):
        return []
    low, high = np.quantile(predictions, [1 / 3, 2 / 3])
    thirds, found = {"lowest third": predictions <= low, "highest third": predictions >= high}, []
    for name, column, along, times in islice(_read(cohort, program), _MOST_TRAJECTORIES):
        owners = Lists(cohort.structures[name].lengths).rows
        edges = np.unique(
            np.quantile(times, np.linspace(0, 1, _MOST_POINTS + 1)[1:-1], method="lower")
        )
        bins, courses = edges.searchsorted(times), {}
        for label, members in thirds.items():
            parts = (members[owners] & column.known & (bins == each) for each in np.unique(bins))
            courses[label] = [
                (float(times[items].mean()), float(column.values[items].mean()))
                for items in parts
                if len(np.unique(cohort.groups[owners[items]])) >= FEWEST_SHOWN
            ]
        found.append(Trajectory(variable=column.name, along=along, courses=courses))
    return [each for each in found if all(each.courses.values())]


def _read(cohort: Cohort, program: Node) -> Iterator[tuple[str, Column, str, Floats | Indices]]:
    """Each list with one of its columns of numbers, and its items' times."""
    labels = {
        name for part in subterms(program.term) if isinstance(part, Levels) for name in part.names
    }
    for name, declared in cohort.task.spec.plain_lists.items():
        if name not in program.reads or declared.kind != "List":
            continue
        lists, columns = (
            Lists(cohort.structures[name].lengths),
            {c.name: c for c in cohort.components[name]},
        )
        clock = columns.pop(item_name(name, declared.order or ""), None)
        named = [item_name(name, label) for label in declared.fields if label in labels]
        for column in (c for c in columns.values() if c.name in (named or columns)):
            if column.kind in ("Real", "Bool") and clock:
                yield name, column, str(declared.order), clock.values
            elif column.kind in ("Real", "Bool"):
                yield (
                    name,
                    column,
                    "place in the list",
                    lists.indices - lists.starts[lists.rows] + 1,
                )
