"""The order in which programs on lists and graphs are tried, of which thousands are small."""

import heapq
import math
from collections import Counter
from collections.abc import Collection, Iterable, Iterator

from houdini.language.registry import Node
from houdini.language.terms import Call, Number, Term, subterms

_NARROWING = 0.6  # for a stated result, which is narrower than the hidden width
_REPETITION = 1.0  # for each earlier program of the same outline
_PATTERN_BONUS = 0.3
_MANY_PASSES = 30  # repeats, nested ones multiplied, that cost as much as a network
_DENSE = ("linear", "mlp", "compose", "map")


def combinators_in(term: Term) -> frozenset[str]:
    """Its primitives, less those that act on one value at a time."""
    calls = (part for part in subterms(term) if isinstance(part, Call) and part.args)
    passed = (part for part in subterms(term) if isinstance(part, Call) and part.name == "pool")
    return frozenset(call.name for call in (*calls, *passed) if call.name.isalpha()) - {
        *_DENSE,
        "cnn",
    }


def by_priority(
    programs: Iterable[Node], library_patterns: Collection[frozenset[str]] = ()
) -> Iterator[Node]:
    """Cheapest first, where an outline costs less if it has worked before, and more once tried."""
    heap = []
    for place, node in enumerate(programs):
        own = combinators_in(node.term)
        heap.append((_cost(node) - _PATTERN_BONUS * (own in library_patterns), place, 0, own, node))
    heapq.heapify(heap)
    tried = Counter[frozenset[str]]()
    while heap:
        cost, place, counted, own, node = heapq.heappop(heap)
        if counted < tried[own]:
            cost += _REPETITION * (tried[own] - counted)
            heapq.heappush(heap, (cost, place, tried[own], own, node))
        else:
            tried[own] += 1
            yield node


def _cost(program: Node) -> float:
    stated = sum(isinstance(n.term, Call) and n.term.result is not None for n in program)
    passes = math.prod(n.term.value for n in program if isinstance(n.term, Number))
    uses = sum(n.primitive.cost for n in program if n.primitive)
    return round(uses + _NARROWING * stated + (passes / _MANY_PASSES) ** 2, 6)
