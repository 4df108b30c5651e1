"""The order in which to try programs on lists and graphs, where even the small ones are many."""

import heapq
import math
from collections import Counter
from collections.abc import Collection, Iterable, Iterator

from houdini.language import types
from houdini.language.registry import Node, Registry, Role
from houdini.language.terms import MODULE, Call, Number, Term, subterms

_ANNOTATION_COST = 0.6  # for a stated result, which is narrower than the hidden width
_REPETITION_COST = 1.0  # for each earlier program with the same combinators
_PATTERN_BONUS = 0.3
_MANY_PASSES = 30  # repeats, nested ones multiplied, that cost as much as a network
_PER_VALUE = {Role.DENSE, Role.IMAGE_ENCODER, Role.MAP, Role.COMPOSITION}


def combinators_in(term: Term, registry: Registry) -> frozenset[str]:
    """The primitives that shape a program: all but modules and those that act on one value."""

    def is_combinator(call: Call) -> bool:
        role = registry[call.name].role if call.name in registry else Role.OTHER
        is_applied = bool(call.args) or role is Role.AGGREGATOR
        return is_applied and role not in _PER_VALUE and not call.name.startswith(MODULE)

    return frozenset(
        part.name for part in subterms(term) if isinstance(part, Call) and is_combinator(part)
    )


def by_priority(
    programs: Iterable[Node], registry: Registry, library_patterns: Collection[frozenset[str]] = ()
) -> Iterator[Node]:
    """Cheapest first. A set of combinators costs less if a library has it, and more once tried."""
    heap = []
    for index, node in enumerate(programs):
        pattern = combinators_in(node.term, registry)
        cost = _cost(node)
        if pattern in library_patterns:
            cost -= _PATTERN_BONUS
        heap.append((cost, index, 0, pattern, node))
    heapq.heapify(heap)
    tried = Counter[frozenset[str]]()
    while heap:
        cost, index, charged, pattern, node = heapq.heappop(heap)
        if charged < tried[pattern]:
            cost += _REPETITION_COST * (tried[pattern] - charged)
            heapq.heappush(heap, (cost, index, tried[pattern], pattern, node))
        else:
            tried[pattern] += 1
            yield node


def _cost(program: Node) -> float:
    stated = sum(isinstance(n.term, Call) and n.term.result is not None for n in program)
    counts = (n for n in program if n.type == types.COUNT)
    passes = math.prod(n.term.value for n in counts if isinstance(n.term, Number))
    uses = sum(n.primitive.cost for n in program if n.primitive)
    return round(uses + _ANNOTATION_COST * stated + (passes / _MANY_PASSES) ** 2, 6)
