"""Which programs a run trains. Like enumeration, this sees signatures and no data."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import chain, tee

from houdini.errors import HoudiniError
from houdini.language.checker import check
from houdini.language.printer import show
from houdini.language.queries import trains_images
from houdini.language.registry import Node
from houdini.language.terms import LanguageError, Term, has_holes
from houdini.synthesis.search.enumeration import Enumerator
from houdini.synthesis.search.queues import Queue, Queues
from houdini.synthesis.search.space import SearchSpace

_BUDGET_PER_EXTRA = 5


@dataclass(frozen=True)
class SearchStats:
    """How much of the search space a strategy has visited."""

    exhausted: bool
    """Whether it has proposed all the programs that the task allows."""
    enumerated: int
    pruned: Counter[str] = field(default_factory=Counter)
    """How many equivalent programs each symmetry-breaking rule removed."""


def all_programs(space: SearchSpace) -> Iterator[Node]:
    """Every program of the space, smallest first. It raises at once if there is none."""
    if not has_holes(space.sketch):
        return iter([_fixed_program(space)])
    programs = iter(Enumerator(space.grammar(space.scope, space.sketch), space.registry))
    if (first := next(programs, None)) is None:
        raise _nothing_fits(space)
    return chain([first], programs)


def propose(space: SearchSpace, budget: int) -> tuple[list[Node], SearchStats]:
    """Take programs in turn from a queue for each stem and each set of inputs."""
    if not has_holes(space.sketch):
        return [_fixed_program(space)], SearchStats(True, 1)
    source = Queues(space)
    quota = space.settings.image_programs
    every = source.all()
    queues = [q for q in every if not q.is_extra]
    slow = _in_turn([q for q in queues if q.trains_images is not False], quota, True)
    room = max(budget - min(len(slow), quota), 1)
    quick = _in_turn([q for q in queues if q.trains_images is not True], room, False)
    allowance = math.ceil(budget / _BUDGET_PER_EXTRA)
    extra = _in_turn([q for q in every if q.is_extra], allowance, False)
    if not (programs := [*quick[:room], *slow[:quota]][:budget] + extra[:allowance]):
        raise _nothing_fits(space)
    exhausted = len(programs) == len(quick) + len(slow) + len(extra) and not source.is_truncated
    # Searches over different sets of inputs meet the same spellings, so counts are not added.
    pruned = Counter[str]()
    for enumerator in source.enumerators:
        pruned |= enumerator.pruned
    return programs, SearchStats(exhausted, len(source.seen), pruned)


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
    try:
        program = check(show(space.sketch), space.scope, space.registry)
    except LanguageError as error:
        raise space.error(f"{space.settings.sketch_key}, {error}") from None
    if misuse := space.library.dataflow_error(program):
        raise space.error(f"{misuse} Use another module.")
    return program


def _nothing_fits(space: SearchSpace) -> HoudiniError:
    return space.error(
        "no well-typed program fits the sketch, the primitives and "
        f"max_size = {space.settings.max_size}. Allow more primitives or a larger size."
    )
