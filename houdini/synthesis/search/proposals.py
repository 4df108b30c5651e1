"""Which programs a run trains. Like enumeration, this sees signatures and no data."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import chain, tee

from houdini.errors import HoudiniError
from houdini.language.checker import check
from houdini.language.queries import trains_images
from houdini.language.registry import Node
from houdini.language.syntax.printer import show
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
    """Take programs in turn from a queue for each prefix and each set of inputs."""
    if not has_holes(space.sketch):
        return [_fixed_program(space)], SearchStats(True, 1)
    builder = Queues(space)
    slow_quota = space.settings.image_programs
    all_queues = builder.all()
    queues = [q for q in all_queues if not q.is_extra]
    slow = _interleave([q for q in queues if q.trains_images is not False], slow_quota, True)
    quick_quota = max(budget - min(len(slow), slow_quota), 1)
    quick = _interleave([q for q in queues if q.trains_images is not True], quick_quota, False)
    extra_quota = math.ceil(budget / _BUDGET_PER_EXTRA)
    extra = _interleave([q for q in all_queues if q.is_extra], extra_quota, False)
    if not (programs := [*quick[:quick_quota], *slow[:slow_quota]][:budget] + extra[:extra_quota]):
        raise _nothing_fits(space)
    exhausted = len(programs) == len(quick) + len(slow) + len(extra) and not builder.is_truncated
    # Searches over different sets of inputs prune the same programs, so take the largest count.
    pruned = Counter[str]()
    for enumerator in builder.enumerators:
        pruned |= enumerator.pruned
    return programs, SearchStats(exhausted, len(builder.seen), pruned)


def _interleave(queues: Sequence[Queue], budget: int, slow: bool) -> list[Node]:
    """Up to `budget + 1` programs, taken from the queues in proportion to their weights."""
    waiting = {}
    for index, queue in enumerate(queues):
        queue.programs, programs = tee(queue.programs)
        waiting[index] = (node for node in programs if trains_images(node) == slow)
    chosen: dict[Term, Node] = {}
    counts = Counter[int]()
    while waiting and len(chosen) <= budget:
        index = min(waiting, key=lambda index: counts[index] / queues[index].weight)
        if node := next((node for node in waiting[index] if node.term not in chosen), None):
            chosen[node.term] = node
            counts[index] += 1
        else:
            del waiting[index]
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
