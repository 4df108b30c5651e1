"""The ways in which one primitive can refine a hole of a given type."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from houdini.language import types
from houdini.language.checker import leaf
from houdini.language.registry import Primitive, Registry, Role
from houdini.language.scope import Scope
from houdini.language.types import Type
from houdini.language.unification import Substitution, resolve, unify


@dataclass(frozen=True)
class Goal:
    """The type of a hole."""

    type: Type
    is_implied: bool
    """Whether the program around the hole implies its result type, so that none need be printed."""


@dataclass(frozen=True)
class Production:
    """A primitive that fills a hole, with its arguments' holes and any result type to print."""

    primitive: Primitive
    arguments: tuple[Goal, ...]
    annotation: Type | None


def intermediate_types(scope: Scope, registry: Registry, stated: Iterable[Type]) -> list[Type]:
    """The finite list of types that the search passes between primitives."""
    inputs = [leaf(term, scope).type for term in scope.references(registry)]
    collections = [t for t in (*inputs, scope.outcome) if types.has_items(t)]
    items: list[Type] = [types.HIDDEN, *(t for t in stated if not types.variables_in(t))]
    if collections:
        items += [types.REAL, types.BOOL, *(t.args[1] for t in collections)]
    items = [t for t in items if types.is_data(t) and t != types.VARIABLES]
    # A neighbourhood in a graph is a list.
    kinds = [types.LIST, *(t.args[0] for t in collections)] if collections else []
    held = [types.collection(kind, item) for kind in kinds for item in items]
    return list(dict.fromkeys([*inputs, types.VARIABLES, *items, *held]))


def productions(
    goal: Goal, primitive: Primitive, intermediates: list[Type], arguments: int = 0
) -> Iterator[Production]:
    """Each way to fill the goal with the primitive, with open types taken from `intermediates`.

    A variadic primitive gets that many `arguments`, or else the fewest that it takes.
    """
    parameters = primitive.parameters_for(arguments)
    given, is_composition = len(parameters), primitive.role is Role.COMPOSITION
    if types.is_a(goal.type, types.FUNCTION):
        if not primitive.is_passable:
            return
        given -= 1
    elif is_composition or types.is_data(goal.type) != types.is_data(primitive.result):
        return
    if (start := unify(primitive.type_with(given), goal.type, {})) is None:
        return
    parameters = parameters[:given]
    implied = set(types.variables_in(primitive.result)) if goal.is_implied else set()
    # Data first: matching `c[a]` as a whole settles the variables of the functions before it.
    open_parts = [p for p in parameters if types.is_data(p)]
    open_parts += [variable for p in parameters for variable in types.variables_in(p)]
    for solved in _solutions(open_parts, start, intermediates):
        if not all(
            constraint.holds(resolve(constraint.type, solved)) for constraint in primitive.requires
        ):
            continue
        if primitive.counts_items and types.is_bag(resolve(primitive.parameters[-1], solved)):
            continue
        result = resolve(primitive.result, solved)
        stated = primitive.is_network and primitive.chooses_result and not goal.is_implied
        yield Production(
            primitive,
            tuple(Goal(resolve(p, solved), _result_variables(p) <= implied) for p in parameters),
            result if stated and result not in types.DEFAULT_RESULTS else None,
        )


def _solutions(
    parts: list[Type], solved: Substitution, intermediates: list[Type]
) -> Iterator[Substitution]:
    if not parts:
        yield solved
    elif not types.variables_in(resolve(parts[0], solved)):
        yield from _solutions(parts[1:], solved, intermediates)
    else:
        for option in intermediates:
            if (extended := unify(parts[0], option, solved)) is not None:
                yield from _solutions(parts[1:], extended, intermediates)


def _result_variables(parameter: Type) -> set[types.TypeVariable]:
    result = parameter.args[1] if types.is_a(parameter, types.FUNCTION) else parameter
    return set(types.variables_in(result))
