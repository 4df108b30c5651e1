"""Which programs a run trains. Like enumeration, this sees signatures and no data."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, tee
from os import PathLike

from houdini.errors import HoudiniError
from houdini.language.checker import check
from houdini.language.printer import show
from houdini.language.registry import Node
from houdini.language.terms import Term, has_holes
from houdini.synthesis.search.enumeration import Enumerator
from houdini.synthesis.search.prefixes import trains_images
from houdini.synthesis.search.queues import Queue, Queues
from houdini.synthesis.search.space import SearchSpace
from houdini.tasks.spec.task import Task, as_task

_BUDGET_PER_EXTRA = 5


@dataclass(frozen=True)
class Proposals:
    programs: list[Node]
    exhausted: bool
    """Whether these are all the programs that the task allows."""
    enumerated: int
    pruned: Counter[str]


def enumerate_programs(task: Task | str | PathLike[str]) -> Iterator[str]:
    """The task's well-typed programs, smallest first. Its table is not opened.

    The selections on offer are each variable alone, and all but each.
    """
    task = as_task(task)
    scope = task.scope
    alone = [frozenset([name]) for name in scope.variables]
    selections = [*alone, *(frozenset(scope.variables) - one for one in alone)]
    space = SearchSpace(task, scope, [names for names in selections if names])
    if task.modules_named:
        raise HoudiniError(
            f"{task.path}: [search] which programs fit a library's modules depends on the data. "
            "Run the task with --library, or take the modules out of the sketch."
        )
    if not has_holes(space.sketch):
        return iter([show(_fixed_program(space).term)])
    programs = iter(Enumerator(space.space(scope, space.sketch)))
    if (first := next(programs, None)) is None:
        raise _nothing_fits(task)
    return (show(node.term) for node in chain([first], programs))


def propose(space: SearchSpace, budget: int) -> Proposals:
    """Take programs in turn from a queue for each stem and each set of inputs."""
    if not has_holes(space.sketch):
        return Proposals([_fixed_program(space)], True, 1, Counter())
    source = Queues(space)
    quota = space.task.spec.search.image_programs
    every = source.all()
    queues = [q for q in every if not q.is_extra]
    slow = _in_turn([q for q in queues if q.slow is not False], quota, True)
    room = max(budget - min(len(slow), quota), 1)
    quick = _in_turn([q for q in queues if q.slow is not True], room, False)
    allowance = math.ceil(budget / _BUDGET_PER_EXTRA)
    extra = _in_turn([q for q in every if q.is_extra], allowance, False)
    if not (programs := [*quick[:room], *slow[:quota]][:budget] + extra[:allowance]):
        raise _nothing_fits(space.task)
    exhausted = len(programs) == len(quick) + len(slow) + len(extra) and not source.was_cut
    # Searches over different sets of inputs meet the same spellings, so counts are not added.
    pruned = Counter[str]()
    for enumerator in source.enumerators:
        pruned |= enumerator.pruned
    return Proposals(programs, exhausted, len(source.seen), pruned)


def _in_turn(queues: Sequence[Queue], budget: int, slow: bool) -> list[Node]:
    """Up to one more than the budget, each queue giving a share that follows its weight."""
    waiting = {}
    for place, queue in enumerate(queues):
        queue.programs, own = tee(queue.programs)
        waiting[place] = (node for node in own if trains_images(node) == slow)
    chosen: dict[Term, Node] = {}
    given = Counter[int]()
    while waiting and len(chosen) <= budget:
        place = min(waiting, key=lambda place: given[place] / queues[place].weight)
        if node := next((node for node in waiting[place] if node.term not in chosen), None):
            chosen[node.term] = node
            given[place] += 1
        else:
            del waiting[place]
    return list(chosen.values())


def _fixed_program(space: SearchSpace) -> Node:
    with space.task.reading_sketch():
        program = check(show(space.sketch), space.scope, space.registry)
    if fault := space.fault(program):
        raise HoudiniError(f"{space.task.path}: [search] {fault} Use another module.")
    return program


def _nothing_fits(task: Task) -> HoudiniError:
    return HoudiniError(
        f"{task.path}: [search] no well-typed program fits the sketch, the primitives and "
        f"max_size = {task.spec.search.max_size}. Allow more primitives or a larger size."
    )
