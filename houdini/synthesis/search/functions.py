"""Programs that try a user's function with weights on a task's columns."""

from collections.abc import Iterator, Sequence
from itertools import permutations

from houdini.language.queries import all_variables, with_role
from houdini.language.registry import Node, Primitive, Role
from houdini.language.scope import Scalar, reference
from houdini.language.terms import Call, Selection
from houdini.synthesis.search.prefixes import PrefixBuilder
from houdini.synthesis.search.space import SearchSpace


def programs_calling(function: Primitive, space: SearchSpace) -> Iterator[Node]:
    """The function on Real variables, starting with those that most input sets hold.

    A linear layer scales its result, and adds what else the first input set holds.
    """
    scope, builder = space.scope, PrefixBuilder(space.scope, space.registry)
    sets = space.input_sets or [frozenset(scope.variables)]
    terms = {name: reference(name, space.registry) for name in scope.variables}
    names = [name for name, term in terms.items() if scope.scalar(term) == Scalar("Real")]
    names.sort(key=lambda name: (name not in sets[0], -sum(name in held for held in sets)))
    linear = with_role(space.registry, Role.DENSE)[0].name
    for chosen in _arrangements(names, len(function.parameters)):
        call = Call(function.name, tuple(terms[name] for name in chosen))
        candidates = [call, Call(linear, (call,))]
        if others := sets[0].difference(chosen, scope.structured):
            rest = Call("filter", (Selection(others), all_variables(scope)))
            candidates = [Call(linear, (Call("concat", (call, rest)),)), call]
        typed = (node for term in candidates for node in builder.typed(term, scope.outcome))
        allowed = [node for node in typed if space.admits(node)]
        yield from allowed[:1] if others else allowed


def _arrangements(names: Sequence[str], count: int) -> Iterator[tuple[str, ...]]:
    """Every ordered choice of names. All choices among the first n come before any other."""
    for index, newest in enumerate(names):
        for earlier in permutations(names[:index], count - 1):
            for position in reversed(range(count)):
                yield (*earlier[:position], newest, *earlier[position:])
