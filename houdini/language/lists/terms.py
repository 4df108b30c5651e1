"""Recognising the parts of a formula that work on lists, and fusing them into one pass."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import TypeGuard

from houdini.language.arithmetic import FIELD, TESTS, is_call
from houdini.language.terms import Call, Levels, Quoted, Term

ITEM = Call("item")
"""The item that `map`, `filter` or `fold` has reached, or the subject of a `branch`."""
ACC = Call("acc")
"""What a `fold` has made of the items so far."""
ENDS = ("first", "last")
PAIR = ("before", "after")
SUMMARIES = (*ENDS, "sum", "mean", "count", "max", "min", "spread", "slope")

# The leaves and operators of a fused pass. No program can name them.
CELL, PREVIOUS, FOLLOWS, _RECORD = "<cell>", "<previous>", "<follows>", "<record>"


def field(subject: Term, name: str) -> Call:
    return Call(FIELD, (subject, Levels((name,))))


def label_of(term: Call) -> str:
    """The name of the field that `subject.name` reads."""
    assert isinstance(term.args[1], Levels)
    return term.args[1].names[0]


def mentions(term: Term, *names: Term) -> bool:
    """Whether `item` or `acc` occurs in it, other than in an inner formula that has its own."""
    if not isinstance(term, Call) or not term.args:
        return term in names
    return any(mentions(part, *names) for part in term.args[has_item_formula(term) :])


def has_item_formula(term: Term) -> TypeGuard[Call]:
    """Whether it is a `map`, a `filter` or a `fold` whose function is a formula."""
    if not is_call(term, "map", "filter", "fold"):
        return False
    function = term.args[0]
    return mentions(function, ITEM, ACC) or (term.name == "filter" and is_call(function, *TESTS))


def is_summary(term: Term) -> TypeGuard[Call]:
    """Whether it gives one value for a whole list, such as `max(xs)` or `last(visits).bili`."""
    if is_call(term, FIELD):
        return is_summary(term.args[0])
    return is_call(term, *SUMMARIES) or (is_call(term, "fold") and has_item_formula(term))


def outer_subterms(term: Term) -> Iterator[Term]:
    """As `subterms`, but each summary counts as a leaf."""
    yield term
    if isinstance(term, Call) and not is_summary(term):
        for part in term.args:
            yield from outer_subterms(part)


def summaries_in(term: Term) -> list[Call]:
    return [*dict.fromkeys(part for part in outer_subterms(term) if is_summary(part))]


def bound(term: Term, item: Term) -> Term:
    """The formula with this in place of `item`."""
    if not isinstance(term, Call) or not term.args:
        return item if term == ITEM else term
    own = term.args[:1] if has_item_formula(term) else ()
    arguments = (*own, *(bound(part, item) for part in term.args[len(own) :]))
    if term.name == FIELD and is_call(arguments[0], CELL, PREVIOUS, _RECORD):
        return _projected(arguments[0], label_of(term))
    return replace(term, args=arguments)


def cell(*path: str) -> Call:
    """The item of an input, or one of its fields."""
    return Call(CELL, (Levels(path),))


def path_of(term: Call) -> tuple[str, ...]:
    assert isinstance(term.args[0], Levels)
    return term.args[0].names


@dataclass(frozen=True)
class Pass:
    """A list as one pass over the inputs' items, with its maps and filters fused."""

    lists: tuple[str, ...]
    """The inputs, whose items go together by their places."""
    value: Term
    """A formula of cells."""
    where: tuple[Term, ...] = ()
    """The conditions that an item must meet."""


@lru_cache(maxsize=4096)
def fused(term: Term) -> Pass:
    """A network's list counts as an input without a name."""
    if isinstance(term, Quoted) or (isinstance(term, Call) and not term.args):
        return Pass((term.name,), cell(term.name))
    if is_call(term, "zip"):
        lists = tuple(name for part in term.args for name in fused(part).lists)
        return Pass(lists, _record({name: cell(name) for name in lists}))
    if is_call(term, FIELD):
        source = fused(term.args[0])
        return replace(source, value=_projected(source.value, label_of(term)))
    if is_call(term, "pairs"):
        source = fused(term.args[0])
        sides = Call(PREVIOUS, (source.value, *source.where)), source.value
        where = (*source.where, Call(FOLLOWS, source.where))
        return Pass(source.lists, _record(dict(zip(PAIR, sides, strict=True))), where)
    if is_call(term, "filter") and len(term.args) == 2:
        source = fused(term.args[1])
        return replace(source, where=(*source.where, bound(term.args[0], source.value)))
    if is_call(term, "map") and has_item_formula(term):
        source = fused(term.args[-1])
        return replace(source, value=bound(term.args[0], source.value))
    return Pass(("",), cell(""))


@dataclass(frozen=True)
class Reduction:
    """A summary, as what it does to one pass."""

    name: str
    lists: tuple[str, ...]
    values: tuple[Term, ...]
    """What it reduces: none for `count`, two for `slope`, and for `fold` its step."""
    where: tuple[Term, ...]
    start: Term | None = None


@lru_cache(maxsize=4096)
def reduction_of(summary: Call) -> Reduction:
    if summary.name == FIELD:
        assert is_summary(summary.args[0])
        whole = reduction_of(summary.args[0])
        return replace(whole, values=(_projected(whole.values[0], label_of(summary)),))
    if summary.name == "fold":
        step, start, source = summary.args[0], summary.args[1], fused(summary.args[-1])
        return Reduction("fold", source.lists, (bound(step, source.value),), source.where, start)
    passes = [fused(part) for part in summary.args]
    return Reduction(
        summary.name,
        tuple(dict.fromkeys(name for each in passes for name in each.lists)),
        tuple(each.value for each in passes),
        tuple(test for each in passes for test in each.where),
    )


def _record(fields: Mapping[str, Term]) -> Call:
    return Call(_RECORD, (Levels(tuple(fields)), *fields.values()))


def _projected(record: Term, name: str) -> Term:
    if is_call(record, CELL):
        return cell(*path_of(record), name)
    if is_call(record, PREVIOUS):
        return replace(record, args=(_projected(record.args[0], name), *record.args[1:]))
    if is_call(record, _RECORD) and name in path_of(record):
        return record.args[1 + path_of(record).index(name)]
    return field(record, name)  # which the checker refuses
