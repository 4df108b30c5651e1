"""Programs as syntax: immutable, and without weights."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import TypeAlias, cast

from houdini.errors import HoudiniError
from houdini.language.types import Type

Span: TypeAlias = tuple[int, int]

# `@name` calls a library's module as it is, and `@name.tuned` trains a copy of it.
MODULE = "@"
TUNED = ".tuned"


class _Hashed:
    __slots__ = ("_hash",)  # which is no field, so that it is neither copied nor pickled
    _hash: int


@dataclass(frozen=True, slots=True)
class _Located(_Hashed):
    span: Span = field(default=(0, 0), compare=False, repr=False, kw_only=True)

    def __str__(self) -> str:
        from houdini.language.syntax.printer import show  # which imports this module

        return show(cast(Term, self))


@dataclass(frozen=True, slots=True)
class Call(_Located):
    """A primitive or an input, with any arguments and a stated result: `mlp[Bool](x)`.

    Operators are calls too. `a - b / c` is `+(a, *(-1, b, ^(c, -1)))`.
    """

    name: str
    args: tuple[Term, ...] = ()
    result: Type | None = None

    def __hash__(self) -> int:
        """Kept, since a search looks up each large term many times."""
        try:
            return self._hash
        except AttributeError:
            object.__setattr__(self, "_hash", hash((self.name, self.args, self.result)))
            return self._hash


@dataclass(frozen=True, slots=True)
class Quoted(_Located):
    """An input whose name is not an identifier, or is reserved: `"tumour size"`."""

    name: str


@dataclass(frozen=True, slots=True)
class Selection(_Located):
    """The hard predicate that is true of the named variables: `{age, stage}`."""

    names: frozenset[str]


@dataclass(frozen=True, slots=True)
class Number(_Located):
    """A literal: a constant of a formula, or the count of a `repeat`."""

    value: float
    is_free: bool = False
    """Whether fitting may still change it. Printing forgets this."""


@dataclass(frozen=True, slots=True)
class Levels(_Located):
    """Levels of a variable or of the outcome, as in `region in {north, east}`."""

    names: tuple[str, ...]


@dataclass(frozen=True, slots=True)
class Hole(_Located):
    """A part of a sketch that the search fills: `?` or `?[Type]`."""

    type: Type | None = None


Term: TypeAlias = Call | Quoted | Selection | Number | Levels | Hole


def subterms(term: Term) -> Iterator[Term]:
    """The term, and then each argument's subterms in turn."""
    waiting = [term]
    while waiting:
        yield (part := waiting.pop())
        if isinstance(part, Call):
            waiting += part.args[::-1]


def size(term: Term) -> int:
    """The number of primitives, inputs and literals."""
    return sum(1 for _ in subterms(term))


def has_holes(term: Term) -> bool:
    return any(isinstance(part, Hole) for part in subterms(term))


def called_names(term: Term) -> set[str]:
    """The names of the primitives, modules and inputs in a term."""
    return {part.name for part in subterms(term) if isinstance(part, Call)}


def leaf_names(term: Term) -> set[str]:
    """The names that stand without arguments in a term, which include its inputs'."""
    named = (part for part in subterms(term) if isinstance(part, Call | Quoted))
    return {part.name for part in named if isinstance(part, Quoted) or not part.args}


def modules_in(term: Term) -> set[str]:
    """The library modules that a term calls, whether frozen or tuned."""
    return {module_name(name) for name in called_names(term) if name.startswith(MODULE)}


def module_name(called: str) -> str:
    """`digit`, for `@digit` and for `@digit.tuned`."""
    return called.removeprefix(MODULE).removesuffix(TUNED)


def replace_at(term: Term, path: tuple[int, ...], part: Term) -> Term:
    """The term with `part` at the end of a path of argument indices."""
    if not path:
        return part
    assert isinstance(term, Call)
    args = list(term.args)
    args[path[0]] = replace_at(args[path[0]], path[1:], part)
    return replace(term, args=tuple(args))


def substitute(term: Term, replacements: Mapping[Term, Term]) -> Term:
    if term in replacements:
        return replacements[term]
    if isinstance(term, Call):
        return replace(term, args=tuple(substitute(arg, replacements) for arg in term.args))
    return term


class LanguageError(HoudiniError):
    """A syntax or type error. Given the source text, its message underlines `span` there."""

    def __init__(self, reason: str, span: Span, source: str | None = None) -> None:
        super().__init__(reason if source is None else _point_at(span, source, reason))
        self.reason = reason
        self.span = span

    def within(self, source: str) -> LanguageError:
        """The same error, with a message that points into `source`."""
        return LanguageError(self.reason, self.span, source)


def _point_at(span: Span, source: str, reason: str) -> str:
    start, end = span
    line_start = source.rfind("\n", 0, start) + 1
    line = source[line_start:].partition("\n")[0].replace("\t", " ")
    column = start - line_start
    carets = "^" * max(1, min(end - start, len(line) - column))
    location = f"column {column + 1}"
    if "\n" in source:
        line_number = source.count("\n", 0, start) + 1
        location = f"line {line_number}, {location}"
    return f"{location}: {reason}\n    {line}\n    {' ' * column}{carets}"
