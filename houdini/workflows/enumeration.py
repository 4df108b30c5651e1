"""Listing a task's programs, without its data."""

from collections.abc import Iterator
from os import PathLike

from houdini.errors import HoudiniError
from houdini.language.syntax.printer import show
from houdini.synthesis.search.proposals import all_programs
from houdini.synthesis.search.space import SearchSpace
from houdini.tasks.spec.task import Task, as_task

_MOST_SINGLED_OUT = 100  # the sets' memory grows with this times the number of variables


def enumerate_programs(task: Task | str | PathLike[str]) -> Iterator[str]:
    """The task's well-typed programs, smallest first. Its table is not opened.

    The input sets that it tries are each of the first 100 variables alone, and all but that one.
    """
    task = as_task(task)
    if task.modules_named:
        raise HoudiniError(
            f"{task.path}: [search] which programs fit a library's modules depends on the data. "
            "Run the task with --library, or take the modules out of the sketch."
        )
    scope = task.scope
    alone = [frozenset([name]) for name in scope.variables[:_MOST_SINGLED_OUT]]
    selections = [*alone, *(frozenset(scope.variables) - one for one in alone)]
    input_sets = [names for names in selections if names]
    space = SearchSpace(task.spec.search, task.path, scope, task.sketch(scope), input_sets)
    return (show(node.term) for node in all_programs(space))
