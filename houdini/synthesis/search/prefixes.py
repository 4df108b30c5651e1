"""Stems: the first steps from an input, such as `map(@digit, xs)`, on which programs are built.

Searching for what follows a stem costs the same whatever the library holds.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from itertools import product

from houdini.language import types
from houdini.language.checker import check, leaf
from houdini.language.primitives import PRIMITIVES
from houdini.language.registry import Node, Primitive, Registry
from houdini.language.scope import Scope
from houdini.language.terms import MODULE, TUNED, Call, LanguageError, Term
from houdini.language.types import Type
from houdini.language.unification import unify


@dataclass(frozen=True)
class Prefix:
    node: Node
    weight: float = 1.0
    """Its share of the budget, beside other stems."""


def trains_images(program: Node) -> bool:
    """Whether it runs pixels through a network that learns, which is what makes a program slow."""
    return any(node.reads_images and not is_frozen(node) for node in program)


def is_frozen(node: Node) -> bool:
    return node.name is not None and node.name.startswith(MODULE) and not node.name.endswith(TUNED)


def modules_in(program: Node) -> set[str]:
    return {module_name(node) for node in program if (node.name or "").startswith(MODULE)}


def module_name(node: Node) -> str:
    return (node.name or "").removeprefix(MODULE).removesuffix(TUNED)


def all_variables(scope: Scope) -> Term:
    """`concat(cnn(image), …, columns)`, without the inputs that programs read themselves."""
    terms = [
        t for t in scope.references(PRIMITIVES) if not leaf(t, scope).reads <= scope.structured
    ]
    operands = [t if leaf(t, scope).type == types.VARIABLES else Call("cnn", (t,)) for t in terms]
    return reduce(lambda right, left: Call("concat", (left, right)), operands[::-1])


class PrefixBuilder:
    """Builds stems. Each method yields only those that are well typed."""

    def __init__(self, scope: Scope, registry: Registry) -> None:
        self.scope, self.registry = scope, registry

    def inputs(self) -> list[Node]:
        """The lists, graphs, tensors and images that programs read themselves."""
        leaves = (leaf(term, self.scope) for term in self.scope.references(self.registry))
        return [node for node in leaves if node.reads <= self.scope.structured]

    def variables(self) -> Iterator[Node]:
        if len(self.scope.structured) < len(self.scope.variables):
            yield from self.typed(all_variables(self.scope), types.VARIABLES)

    def each_item(self, name: str, source: Node, result: Type | None = None) -> Iterator[Node]:
        """A network on each item of the source, or on the source if it is a single value."""
        primitive = self.registry[name]
        stated = result if result != types.HIDDEN else None
        call = Call(name, (), stated)
        is_many = types.is_list_or_graph(source.type)
        term = Call("map", (call, source.term)) if is_many else replace(call, args=(source.term,))
        if unify(primitive.parameters[-1], types.item_of(source.type), {}) is not None:
            yield from self.typed(term, types.with_item(source.type, result or primitive.result))

    def applications(self, primitive: Primitive, sources: Sequence[Node]) -> Iterator[Node]:
        """A module, given the sources in every way that its types allow."""
        if len(primitive.parameters) == 1 and primitive.parameters[0] != types.VARIABLES:
            for source in sources:
                if source.type != primitive.parameters[0]:
                    yield from self.each_item(primitive.name, source)
        options = ([s.term for s in sources if s.type == taken] for taken in primitive.parameters)
        for arguments in product(*options):
            yield from self.typed(Call(primitive.name, arguments), primitive.result)

    def summaries(self, source: Node) -> Iterator[Node]:
        """Ways to make the source into a `Tensor[32]`, which `concat` can set beside variables."""
        term, add = source.term, (Call("add", (Call("mlp"),)), Call("zeros"))
        if source.type == types.HIDDEN:
            options = [term]
        elif not types.is_list_or_graph(source.type):
            options = [Call("linear", (term,))]
        elif source.type.args[0] == types.LIST:
            options = [Call("fold", (*add, term)), Call("pool", (term,))]
        else:
            passed = Call("conv", (Call("pool"), term))
            options = [Call("fold", (*add, term)), Call("fold", (*add, passed))]
        for option in options:
            yield from self.typed(option, types.HIDDEN)

    def typed(self, term: Term, type_: Type) -> Iterator[Node]:
        try:
            node = check(term, replace(self.scope, outcome=type_), self.registry)
        except LanguageError:
            return
        yield node
