"""Queries on typed programs and on a registry of primitives."""

from collections.abc import Hashable, Iterator
from functools import reduce

from houdini.language import types
from houdini.language.arithmetic import CONSTANT
from houdini.language.checker import leaf
from houdini.language.primitives import PRIMITIVES
from houdini.language.registry import FORMULA_ROLES, Node, Primitive, Registry, Role
from houdini.language.scope import Scope
from houdini.language.terms import TUNED, Call, Selection, Term


def with_role(registry: Registry, role: Role) -> list[Primitive]:
    """The primitives that have a role, the cheapest first."""
    return sorted((p for p in registry.values() if p.role is role), key=lambda p: p.cost)


def is_tuned(node: Node) -> bool:
    """Whether it trains a copy of a library's module."""
    return node.role is Role.TRAINED_MODULE and (node.name or "").endswith(TUNED)


def is_frozen(node: Node) -> bool:
    """Whether it calls a library's module without training it."""
    return node.role is Role.TRAINED_MODULE and not is_tuned(node)


def trains_images(program: Node) -> bool:
    """Whether it trains a network on pixels, which is what makes a program slow."""
    return any(node.reads_images and not is_frozen(node) for node in program)


def is_formula(program: Node) -> bool:
    """Whether its text says all that it computes, as it has neither weights nor modules."""
    weightless = (Role.OPERATOR, Role.CONVERSION, Role.FILTER, None)
    return has_formula(program) and all(
        node.role in weightless and node.name != CONSTANT for node in program
    )


def has_formula(program: Node) -> bool:
    """Whether any part of it works in the data's units."""
    return any(node.role in (*FORMULA_ROLES, Role.CONVERSION) for node in program)


def is_regression(program: Node, scope: Scope) -> bool:
    """Whether it is a generalised linear model of columns and visible variables."""
    root, *rest = program
    is_affine = bool(root.primitive and root.primitive.is_affine)
    return is_affine and root.reads <= scope.scalars.keys() and not any(map(is_trained, rest))


def is_trained(node: Node) -> bool:
    """Whether it is a network whose weights a run trains."""
    return node.is_network and not is_frozen(node)


def only_selects(node: Node) -> bool:
    """Whether its value is just the variables that it reads, with nothing learnt or computed."""
    if node.type != types.VARIABLES:
        return False
    if node.name == "filter":
        return isinstance(node.children[0].term, Selection) and only_selects(node.children[1])
    if node.name == "concat":
        return all(map(only_selects, node.children))
    return node.primitive is None or node.role is Role.IMAGE_ENCODER


def shape(node: Node) -> Hashable:
    """The program without its choice of variables. Programs of one shape train as one stack."""
    if only_selects(node) or isinstance(node.term, Selection):
        return node.type
    if not node.primitive:
        return node.term
    # In a joined row, a computed operand takes the place of the first variable that it reads.
    computed = (c for c in node.children if node.name == "concat" and c.type != types.VARIABLES)
    places = tuple(min(operand.reads) for operand in computed)
    return node.name, node.type, places, *map(shape, node.children)


def nodes_with_paths(
    node: Node, path: tuple[int, ...] = ()
) -> Iterator[tuple[tuple[int, ...], Node]]:
    """This node and all below it, each with the argument indices that lead to it."""
    yield path, node
    for index, child in enumerate(node.written.children):
        yield from nodes_with_paths(child, (*path, index))


def all_variables(scope: Scope) -> Term:
    """`concat(cnn(image), …, columns)`: every variable except the structured inputs."""
    terms = [
        t for t in scope.references(PRIMITIVES) if not leaf(t, scope).reads <= scope.structured
    ]
    operands = [t if leaf(t, scope).type == types.VARIABLES else Call("cnn", (t,)) for t in terms]
    return reduce(lambda right, left: Call("concat", (left, right)), operands[::-1])
