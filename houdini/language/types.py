"""Types. Each is a constructor applied to arguments, a variable, or a dimension."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import TypeAlias, TypeGuard


@dataclass(frozen=True, slots=True)
class Constructed:
    """A type constructor applied to its arguments, such as `Real` or `Tensor[32]`."""

    name: str
    args: tuple[Type, ...] = ()

    def __str__(self) -> str:
        from houdini.language.syntax.printer import show_type  # which imports this module

        return show_type(self)


@dataclass(frozen=True, slots=True)
class TypeVariable:
    """Stands for a type, a dimension, or a kind of collection."""

    name: str


Type: TypeAlias = Constructed | TypeVariable | int

# Constructors with special syntax. Their names are not identifiers, so no user can write them.
FUNCTION = "->"
TUPLE = ","
COLLECTION = "[]"
_FIELD = "."  # and then the field's name
RECORD = "Record"

BOOL = Constructed("Bool")
REAL = Constructed("Real")
SURVIVAL = Constructed("Survival")
COUNT = Constructed("Count")
VARIABLE = Constructed("Variable")
LIST = Constructed("List")
GRAPH = Constructed("Graph")
BAG = Constructed("Bag")
# The types of formulas. A Number is in the data's own units, where a Real is a standard score.
NUMBER = Constructed("Number")
CONDITION = Constructed("Condition")
LEVEL = Constructed("Level")
LEVELS = Constructed("Levels")
FORMULA_TYPES = (NUMBER, CONDITION, LEVEL, LEVELS)

HIDDEN_WIDTH = 32
HIDDEN = Constructed("Tensor", (HIDDEN_WIDTH,))


def function(argument: Type, result: Type) -> Constructed:
    return Constructed(FUNCTION, (argument, result))


def collection(kind: Type, item: Type) -> Constructed:
    return Constructed(COLLECTION, (kind, item))


def record(fields: Mapping[str, Type]) -> Constructed:
    return Constructed(RECORD, tuple(Constructed(_FIELD + n, (t,)) for n, t in fields.items()))


def fields_of(record_: Constructed) -> dict[str, Type]:
    fields = (field for field in record_.args if isinstance(field, Constructed))
    return {field.name.removeprefix(_FIELD): field.args[0] for field in fields}


# A row of named variables is a collection, so that one `filter` serves rows, lists and graphs.
VARIABLES = collection(Constructed("Row"), VARIABLE)
SELECTION = Constructed("Pred", (VARIABLE,))

# A network whose context leaves its result type open returns the first of these that fits.
DEFAULT_RESULTS = (HIDDEN, VARIABLES)


def is_a(type_: Type, *names: str) -> TypeGuard[Constructed]:
    """Whether the type's outermost constructor has one of these names."""
    return isinstance(type_, Constructed) and type_.name in names


def has_items(type_: Type) -> TypeGuard[Constructed]:
    """Whether it is a list, a bag or a graph."""
    return is_a(type_, COLLECTION) and type_.args[0] in (LIST, BAG, GRAPH)


def is_bag(type_: Type) -> bool:
    return is_a(type_, COLLECTION) and type_.args[0] == BAG


def item_of(type_: Type) -> Type:
    """The item type of a list, a bag or a graph. Any other type is returned unchanged."""
    return type_.args[1] if has_items(type_) else type_


def with_item(type_: Type, item: Type) -> Type:
    """A collection's type with its item type replaced. For any other type, `item` itself."""
    return collection(type_.args[0], item) if has_items(type_) else item


def is_output(type_: Type) -> bool:
    """Whether a network can return it."""
    return is_a(type_, "Bool", "Real", "Number", "Survival", "Tensor", "Category", "Ordinal")


def is_vector(type_: Type) -> bool:
    """Whether a dense layer can read it."""
    if is_a(type_, TUPLE):
        return all(is_vector(part) for part in type_.args)
    return is_output(type_) or type_ == VARIABLES or is_a(type_, RECORD)


def is_additive(type_: Type) -> bool:
    """Whether the sum of two such values is one too, which does not hold for probabilities."""
    return is_a(type_, "Real", "Number", "Survival", "Tensor")


def is_data(type_: Type) -> bool:
    """Whether its values differ from row to row, unlike function and literal arguments."""
    return not is_a(type_, FUNCTION, "Pred", "Count", "Initial", "Levels")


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
    """The distinct type variables in the type, in order of appearance."""
    return list(dict.fromkeys(p for p in parts(type_) if isinstance(p, TypeVariable)))
