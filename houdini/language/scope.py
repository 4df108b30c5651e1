"""What a program may read and must return: a task's signature, without its data."""

import re
from collections.abc import Container, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from houdini.language import types
from houdini.language.arithmetic import KEYWORDS
from houdini.language.syntax.printer import is_identifier
from houdini.language.terms import Call, Quoted, Term
from houdini.language.types import VARIABLES, Constructed, Type

COLUMNS = "columns"
NUMERAL = r"[-+]?([0-9]{1,99}(\.[0-9]*)?|\.[0-9]+)([eE][-+]?[0-9]{1,2})?"


@dataclass(frozen=True)
class Provider:
    """An input or a group of columns that a program can name: its type and its variables."""

    type: Type
    variables: tuple[str, ...]


@dataclass(frozen=True)
class Scalar:
    """A column or a visible variable, as a formula sees it."""

    kind: str = "Real"
    levels: tuple[str, ...] = ()
    """Empty for a Real, and until the data have been read."""

    @property
    def numbers(self) -> tuple[float, ...] | None:
        """Its levels as numbers, if they all are. A Bool's other levels count as 0 and 1."""
        if all(re.fullmatch(NUMERAL, level) for level in self.levels):
            return tuple(map(float, self.levels))
        return tuple(map(float, range(len(self.levels)))) if self.kind == "Bool" else None


@dataclass(frozen=True)
class Scope:
    """The typing environment of a program: the outcome's type, the columns and other inputs."""

    outcome: Type
    columns: tuple[str, ...] = ()
    inputs: Mapping[str, Type] = field(default_factory=dict)
    """The inputs that are not plain columns: images, lists and graphs."""
    visible: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """For each image that a frozen CNN reads, the variables that it yields."""
    scalars: Mapping[str, Scalar] = field(default_factory=dict)
    """The variables that a formula can read. A column that is not listed counts as Real."""
    classes: tuple[str, ...] = ()
    """The outcome's levels, once the data have been read."""
    item_levels: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    """Those of lists' items and of their fields, by `item_name`."""
    bound: Mapping[Term, Type] = field(default_factory=dict)
    """Within the formula of a `map`, a `filter` or a `fold`, the types of `item` and `acc`."""
    item: Term | None = None
    """There, what `item` is in terms of the inputs' cells."""

    @cached_property
    def variables(self) -> tuple[str, ...]:
        """Every variable, in row order. An input without visible variables counts as one."""
        from_inputs = (
            variable for name in self.inputs for variable in self.visible.get(name, (name,))
        )
        return (*from_inputs, *self.columns)

    @cached_property
    def structured(self) -> frozenset[str]:
        """The inputs that the program's networks read directly, having no visible variables."""
        return frozenset(self.inputs) - frozenset(self.visible)

    @cached_property
    def names(self) -> tuple[str, ...]:
        return (*self.inputs, *self.columns, *([COLUMNS] if self.columns else []))

    @cached_property
    def _column_set(self) -> frozenset[str]:
        return frozenset(self.columns)

    def lookup(self, term: Call | Quoted) -> Provider | None:
        name = term.name
        if name == COLUMNS and isinstance(term, Call):
            return Provider(VARIABLES, self.columns) if self.columns else None
        if name in self.visible:
            return Provider(Constructed("Visible", (self.inputs[name],)), tuple(self.visible[name]))
        if name in self.inputs:
            return Provider(self.inputs[name], (name,))
        return Provider(VARIABLES, (name,)) if name in self._column_set else None

    def scalar(self, term: Term) -> Scalar | None:
        """The column or visible variable that the term names, if it names one."""
        if not isinstance(term, Call | Quoted) or (isinstance(term, Call) and term.args):
            return None
        return self.scalars.get(term.name) or (Scalar() if term.name in self._column_set else None)

    def item_scalar(self, name: str, *fields: str) -> Scalar | None:
        """An input's items, or one of their fields. A network's items are numbers."""
        type_ = types.item_of(self.inputs.get(name, types.REAL))
        for label in fields:
            type_ = types.fields_of(type_).get(label, 0) if types.is_a(type_, types.RECORD) else 0
        if not types.is_a(type_, "Real", "Bool", "Category", "Ordinal"):
            return None
        return Scalar(type_.name, self.item_levels.get(item_name(name, *fields), ()))

    def references(self, taken: Container[str]) -> list[Term]:
        """One term for each input, quoted if its name is `taken`, and one for all the columns."""
        terms = [reference(name, taken) for name in self.inputs]
        return [*terms, Call(COLUMNS)] if self.columns else terms


def item_name(name: str, *fields: str) -> str:
    """What an input's items, or one of their fields, are called among the variables."""
    return ".".join((name, *fields))


def reference(name: str, taken: Container[str]) -> Term:
    """The term for an input or a variable, in quotes unless its name is a free identifier."""
    is_free = is_identifier(name) and name not in (COLUMNS, *KEYWORDS) and name not in taken
    return Call(name) if is_free else Quoted(name)
