"""The record that defines a primitive, and the typed tree that its hooks inspect."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from enum import Enum, auto
from functools import cached_property
from typing import Any, SupportsIndex, TypeAlias

from houdini.language import types
from houdini.language.scope import Scope
from houdini.language.syntax.parser import parse_type
from houdini.language.terms import Call, Term
from houdini.language.types import Type


@dataclass(frozen=True, slots=True)
class Node:
    """A node of a typed syntax tree: a term with every type solved. `str` gives its text."""

    term: Term
    type: Type
    reads: frozenset[str] = frozenset()
    """The variables that its value depends on."""
    primitive: Primitive | None = None
    children: tuple[Node, ...] = ()

    def __str__(self) -> str:
        return str(self.term)

    @property
    def role(self) -> Role | None:
        return self.primitive.role if self.primitive else None

    @property
    def name(self) -> str | None:
        return self.primitive.name if self.primitive else None

    @property
    def written(self) -> Node:
        """The node without the conversions that the checker put around it."""
        return self.children[0].written if self.role is Role.CONVERSION else self

    def __iter__(self) -> Iterator[Node]:
        """This node and all below it."""
        yield self
        for child in self.children:
            yield from child

    @property
    def is_network(self) -> bool:
        """Whether it is a network. The `cnn` of a frozen image encoder only names variables."""
        return bool(self.primitive and self.primitive.is_network) and self.result != types.VARIABLES

    @property
    def reads_images(self) -> bool:
        """Whether it is a network that takes images, or a list or graph of them."""
        if not self.is_network:
            return False
        argument_types = [self.argument, *(child.type for child in self.children)]
        return any(types.is_a(types.item_of(type_), "Image") for type_ in argument_types)

    @property
    def argument(self) -> Type:
        """The type of its last argument, whether that is given or still to come."""
        return (
            self.type.args[0] if types.is_a(self.type, types.FUNCTION) else self.children[-1].type
        )

    @property
    def result(self) -> Type:
        """The type that it has once all arguments are given."""
        return self.type.args[1] if types.is_a(self.type, types.FUNCTION) else self.type


@dataclass(frozen=True)
class Requirement:
    """A condition on a part of a signature that unification cannot express.

    `part` is that part as text, `holds` tests it once solved, and `expected` is for the error.
    """

    part: str
    holds: Callable[[Type], bool]
    expected: str

    @cached_property
    def type(self) -> Type:
        return parse_type(self.part)


@dataclass(frozen=True, slots=True)
class RuleContext:
    """What a symmetry-breaking rule sees: a node, and the `source` of its last argument."""

    node: Node
    source: Node | None
    scope: Scope


@dataclass(frozen=True)
class Rule:
    """A symmetry-breaking rule: it matches terms for which the search has an equivalent one."""

    name: str
    matches: Callable[[RuleContext], bool]
    needs: str | None = None
    """A primitive that the equivalent term uses. A search without it cannot apply the rule."""
    keeps_head: bool = False
    """Whether the equivalent term starts with the same primitive, and so fits the same sketch."""


def _all_reads(children: tuple[Node, ...]) -> frozenset[str]:
    return frozenset().union(*(child.reads for child in children))


def _last_argument(node: Node) -> tuple[Node, Node] | None:
    applied = node.children and types.is_data(node.children[-1].type)
    return (node, node.children[-1]) if applied else None


class Role(Enum):
    """What a primitive is for. The search looks primitives up by role, never by name."""

    DENSE = auto()
    """A fresh network from one vector to another."""
    IMAGE_ENCODER = auto()
    """A fresh network from an image to any output."""
    AGGREGATOR = auto()
    """Combines the items of a list or a graph."""
    MAP = auto()
    """Applies a function to each item."""
    COMPOSITION = auto()
    FILTER = auto()
    """Drops or reweights variables or items."""
    TRAINED_MODULE = auto()
    """Calls a library's module."""
    OPERATOR = auto()
    """A part of a formula. It has no weights, and works in the data's units."""
    LEARNT_FUNCTION = auto()
    """A part of a formula that has weights: a user's function of numbers in the data's units."""
    CONVERSION = auto()
    """Inserted by the checker, where a value is read as one of another type."""
    OTHER = auto()


FORMULA_ROLES = (Role.OPERATOR, Role.LEARNT_FUNCTION)


@dataclass(frozen=True)
class Operation:
    """What an operator computes, and how the exports write it."""

    value: Callable[..., Any]
    """It first takes an array library: NumPy or torch."""
    slope: Callable[[Any, Any, Any], Any] | None = None
    """For a function of one number, its derivative, given the library, the number and the value."""
    numpy: str | None = None
    """A call, with {} for its arguments, or else the symbol that stands between them."""
    sympy: str | Callable[..., Any] | None = None
    """SymPy's name for it, or a function of SymPy, the arguments and `evaluate`."""
    is_curve: bool = False
    """Whether it is smooth and bends, so that it can imitate many other functions."""


@dataclass(frozen=True, eq=False)
class Primitive:
    """All that the checker, the enumerator and the compiler know of one primitive."""

    name: str
    signature: str
    """Its curried type. Functions and literals come before data."""
    module: str | Callable[[Any], Any]
    """The builder of its torch module, or its `package.module:name`, to avoid importing torch."""
    requires: tuple[Requirement, ...] = ()
    rules: tuple[Rule, ...] = ()
    reads: Callable[[tuple[Node, ...]], frozenset[str]] = _all_reads
    usage_error: Callable[[Node, Scope], str | None] | None = None
    """Returns an error message if a well-typed use is invalid for the variables given to it."""
    junction: Callable[[Node], tuple[Node, Node] | None] = _last_argument
    """Returns the (consumer, producer) nodes that a use connects, for the symmetry rules."""
    unfold: Callable[[Call], Term | None] | None = None
    """Rewrites a use with all its arguments into any plainer term that it abbreviates."""
    typed: Callable[[Call, Sequence[Type], Scope], Type] | None = None
    """Gives a use's type from its arguments', where the signature only outlines it."""
    cost: float = 1.0
    """What a use adds to a program's cost, which orders programs where size is too coarse."""
    nats: float = 3.5
    """What a use adds to a formula's description length."""
    searched: bool = True
    """Whether it fills holes even if the task does not list it."""
    fewest_rows: int = 0
    """How many training rows it needs before it fills holes without being listed."""
    role: Role = Role.OTHER
    counts_items: bool = False
    """Whether repeating the items changes it. It is then not searched for on a bag."""
    summaries: Mapping[str, str] = field(default_factory=dict)
    """For a List, a Bag, a Graph or a Tensor `x`, a program with it that gives a `Tensor[32]`.

    The search tries these, the cheapest primitive's first, to join such an input to variables.
    """
    is_affine: bool = False
    """Whether it is an affine map, up to its output's link function."""
    is_variadic: bool = False
    """Whether its parameters repeat, to take more arguments."""
    operation: Operation | None = None
    units: tuple[float, float] | None = None
    """For a trained module that returns a standard score, the mean and scale that undo it."""

    def __reduce_ex__(self, protocol: SupportsIndex) -> str | tuple[Any, ...]:
        """A built-in one goes to a worker by name, since it is known by its identity."""
        from houdini.language.primitives import BUILT_IN, built_in  # which imports this module

        if BUILT_IN.get(self.name) is self:
            return built_in, (self.name,)
        return super().__reduce_ex__(protocol)

    def parameters_for(self, arguments: int) -> tuple[Type, ...]:
        """Its parameters, repeated if it is variadic and given more arguments."""
        if not self.is_variadic or arguments <= len(self.parameters):
            return self.parameters
        cycle = tuple(dict.fromkeys(self.parameters))
        return cycle * (arguments // len(cycle))

    @cached_property
    def _signature_types(self) -> tuple[Type, ...]:
        chain = [parse_type(self.signature)]
        while types.is_a(last := chain[-1], types.FUNCTION):
            chain[-1:] = last.args
        return tuple(chain)

    @property
    def parameters(self) -> tuple[Type, ...]:
        return self._signature_types[:-1]

    @property
    def result(self) -> Type:
        return self._signature_types[-1]

    @cached_property
    def is_passable(self) -> bool:
        """Whether it can be passed as a function: its last argument, and no other, is data."""
        data = [types.is_data(parameter) for parameter in self.parameters]
        return sum(data) == 1 and data[-1] and self.role not in FORMULA_ROLES

    @cached_property
    def is_network(self) -> bool:
        """Whether it is a network: it takes only data, and is not a combinator or predicate."""
        return (
            bool(self.parameters)
            and all(map(types.is_data, self.parameters))
            and self.result != types.VARIABLES
            and self.role not in (Role.OPERATOR, Role.CONVERSION)
        )

    @cached_property
    def chooses_result(self) -> bool:
        """Whether its arguments leave its result type open, as a fresh network's do."""
        return isinstance(self.result, types.TypeVariable) and not any(
            self.result in types.variables_in(parameter) for parameter in self.parameters
        )

    def type_with(self, given: int) -> Type:
        """Its type after `given` arguments, which are all or all but the last."""
        if given >= len(self.parameters):
            return self.result
        return types.function(self.parameters[-1], self.result)


Registry: TypeAlias = Mapping[str, Primitive]
