"""Types. Each is a constructor applied to arguments, a variable, or a dimension."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import TypeAlias, TypeGuard


@dataclass(frozen=True, slots=True)
class Constructed:
    name: str
    args: tuple[Type, ...] = ()


@dataclass(frozen=True, slots=True)
class TypeVariable:
    """Stands for a type, a dimension, or a kind of collection."""

    name: str


Type: TypeAlias = Constructed | TypeVariable | int

# Constructors with a syntax of their own, under names that cannot be typed.
FUNCTION = "->"
TUPLE = ","
COLLECTION = "[]"

BOOL = Constructed("Bool")
REAL = Constructed("Real")
SURVIVAL = Constructed("Survival")
COUNT = Constructed("Count")
VARIABLE = Constructed("Variable")
LIST = Constructed("List")
GRAPH = Constructed("Graph")

HIDDEN_WIDTH = 32
HIDDEN = Constructed("Tensor", (HIDDEN_WIDTH,))


def function(argument: Type, result: Type) -> Constructed:
    return Constructed(FUNCTION, (argument, result))


def collection(kind: Type, item: Type) -> Constructed:
    return Constructed(COLLECTION, (kind, item))


# A row of named variables is a collection, so that one `filter` serves rows, lists and graphs.
VARIABLES = collection(Constructed("Row"), VARIABLE)
SELECTION = Constructed("Pred", (VARIABLE,))

# What a network returns when nothing around it says: the first of these that it can.
DEFAULT_RESULTS = (HIDDEN, VARIABLES)


def is_a(type_: Type, *names: str) -> TypeGuard[Constructed]:
    return isinstance(type_, Constructed) and type_.name in names


def is_list_or_graph(type_: Type) -> TypeGuard[Constructed]:
    return is_a(type_, COLLECTION) and type_.args[0] in (LIST, GRAPH)


def item_of(type_: Type) -> Type:
    """The type of a list's or graph's items. Any other type is its own."""
    return type_.args[1] if is_list_or_graph(type_) else type_


def with_item(type_: Type, item: Type) -> Type:
    """The same kind of collection around another item, or that item alone."""
    return collection(type_.args[0], item) if is_list_or_graph(type_) else item


def is_output(type_: Type) -> bool:
    """Whether a network can return it."""
    return is_a(type_, "Bool", "Real", "Survival", "Tensor", "Category", "Ordinal")


def is_vector(type_: Type) -> bool:
    """Whether a dense layer can read it."""
    if is_a(type_, TUPLE):
        return all(is_vector(part) for part in type_.args)
    return is_output(type_) or type_ == VARIABLES


def is_additive(type_: Type) -> bool:
    """Whether the sum of two such values is one too, which does not hold for probabilities."""
    return is_a(type_, "Real", "Survival", "Tensor")


def is_data(type_: Type) -> bool:
    """Whether it differs from row to row, unlike the functions and literals among arguments."""
    return not is_a(type_, FUNCTION, "Pred", "Count", "Initial")


def dimensions(type_: Type) -> tuple[int, ...]:
    args = type_.args if isinstance(type_, Constructed) else ()
    return tuple(arg for arg in args if isinstance(arg, int))


def parts(type_: Type) -> Iterator[Type]:
    """The type and everything inside it."""
    yield type_
    if isinstance(type_, Constructed):
        for arg in type_.args:
            yield from parts(arg)


def variables_in(type_: Type) -> list[TypeVariable]:
    return list(dict.fromkeys(p for p in parts(type_) if isinstance(p, TypeVariable)))
