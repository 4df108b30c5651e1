"""Prefixes: the first steps from an input, such as `map(@digit, xs)`, on which programs are built.

Searching for what follows a prefix costs the same whatever the library holds.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import product

from houdini.language import types
from houdini.language.checker import check, leaf
from houdini.language.queries import all_variables, with_role
from houdini.language.registry import Node, Primitive, Registry, Role
from houdini.language.scope import Scope
from houdini.language.syntax.parser import parse
from houdini.language.syntax.printer import show_type
from houdini.language.terms import Call, LanguageError, Term, substitute
from houdini.language.types import Type
from houdini.language.unification import unify

PLACEHOLDER = Call("x")
"""Stands for a prefix in the programs that are built on it."""


@dataclass(frozen=True)
class Prefix:
    """A partial program that the search extends."""

    node: Node
    weight: float = 1.0
    """Its share of the budget, relative to other prefixes."""


class PrefixBuilder:
    """Builds prefixes in a scope. Each method yields only those that are well typed."""

    def __init__(self, scope: Scope, registry: Registry) -> None:
        self.scope, self.registry = scope, registry

    def inputs(self) -> list[Node]:
        """The lists, graphs, tensors and images that programs read themselves."""
        leaves = (leaf(term, self.scope) for term in self.scope.references(self.registry))
        return [node for node in leaves if node.reads <= self.scope.structured]

    def variables(self) -> Iterator[Node]:
        """The term for all variables, unless every input is structured."""
        if len(self.scope.structured) < len(self.scope.variables):
            yield from self.typed(all_variables(self.scope), types.VARIABLES)

    def each_item(
        self, network: Primitive, source: Node, result: Type | None = None
    ) -> Iterator[Node]:
        """A network on each item of the source, or on the source if it is a single value."""
        if unify(network.parameters[-1], types.item_of(source.type), {}) is None:
            return
        call = Call(network.name, (), result if result != types.HIDDEN else None)
        term = replace(call, args=(source.term,))
        if types.has_items(source.type):
            term = Call(with_role(self.registry, Role.MAP)[0].name, (call, source.term))
        yield from self.typed(term, types.with_item(source.type, result or network.result))

    def encoded(self, source: Node, result: Type) -> Iterator[Node]:
        """Each fresh image encoder on the source's images."""
        for encoder in with_role(self.registry, Role.IMAGE_ENCODER):
            yield from self.each_item(encoder, source, result)

    def applications(self, primitive: Primitive, sources: Sequence[Node]) -> Iterator[Node]:
        """A module, given the sources in every way that its types allow."""
        if len(primitive.parameters) == 1 and primitive.parameters[0] != types.VARIABLES:
            for source in sources:
                if source.type != primitive.parameters[0]:
                    yield from self.each_item(primitive, source)
        options = (
            [s.term for s in sources if s.type == parameter] for parameter in primitive.parameters
        )
        for arguments in product(*options):
            yield from self.typed(Call(primitive.name, arguments), primitive.result)

    def after(self, function: str, prefix: Node) -> Iterator[Node]:
        """The prefix, with the named function applied first to its input or to that one's items."""
        if not isinstance(term := prefix.term, Call) or prefix.children[-1].primitive:
            return
        *others, source = term.args
        if prefix.role is Role.MAP:
            compose = with_role(self.registry, Role.COMPOSITION)[0].name
            arguments = (Call(compose, (*others, Call(function))), source)
            yield from self.typed(replace(term, args=arguments), prefix.type)
        else:
            yield from self.typed(
                replace(term, args=(*others, Call(function, (source,)))), prefix.type
            )

    def summaries(self, source: Node) -> Iterator[Node]:
        """Ways to make the source into a `Tensor[32]`, which can be joined to variables."""
        if source.type == types.HIDDEN:
            yield from self.typed(source.term, types.HIDDEN)
            return
        kind = show_type(source.type.args[0]) if types.has_items(source.type) else "Tensor"
        for primitive in sorted(self.registry.values(), key=lambda primitive: primitive.cost):
            if template := primitive.summaries.get(kind):
                term = substitute(parse(template), {PLACEHOLDER: source.term})
                yield from self.typed(term, types.HIDDEN)

    def typed(self, term: Term, type_: Type) -> Iterator[Node]:
        """The term as a typed node if it has this type, and otherwise nothing."""
        try:
            node = check(term, replace(self.scope, outcome=type_), self.registry)
        except LanguageError:
            return
        yield node
