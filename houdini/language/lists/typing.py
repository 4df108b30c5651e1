"""The types of the list operators whose results a signature cannot state."""

from collections.abc import Sequence

from houdini.errors import suggestion
from houdini.language import types
from houdini.language.arithmetic import FIELD, is_call
from houdini.language.lists.terms import (
    ACC,
    CELL,
    ENDS,
    ITEM,
    PAIR,
    PREVIOUS,
    bound,
    fused,
    is_summary,
    label_of,
    path_of,
    reduction_of,
)
from houdini.language.scope import Scalar, Scope
from houdini.language.syntax.printer import show, show_type
from houdini.language.terms import Call, LanguageError, Term
from houdini.language.types import Type

_DISCRETE = ("Bool", "Category", "Ordinal")


def scalar_of(term: Term, scope: Scope) -> Scalar | None:
    """What the term reads, if that is a variable, an item, a field, or the first or last of one."""
    root = term
    while is_call(root, FIELD):
        root = root.args[0]
    if root == ACC and root in scope.bound:
        return None
    if root == ITEM and scope.item is not None:
        value = bound(term, scope.item)
    elif is_call(root, *ENDS) and is_summary(term):
        value = reduction_of(term).values[0]
    else:
        return scope.scalar(term)
    while is_call(value, PREVIOUS):
        value = value.args[0]
    return scope.item_scalar(*path_of(value)) if is_call(value, CELL) else None


def value_type(item: Type, term: Term, scope: Scope) -> Type:
    """The type that one item has in a formula. A network's probability is a number."""
    if types.is_a(item, types.RECORD):
        return item
    scalar = scalar_of(term, scope)
    if scalar and scalar.kind in _DISCRETE:
        return types.LEVEL
    if item not in (types.REAL, types.NUMBER, types.BOOL):
        reason = f"expected items that are numbers, levels or records, found {show_type(item)}."
        raise LanguageError(reason, term.span)
    return types.NUMBER


def end_type(term: Call, given: Sequence[Type], scope: Scope) -> Type:
    return value_type(_ordered_item(term, 0, given), term, scope)


def field_type(term: Call, given: Sequence[Type], scope: Scope) -> Type:
    subject, name = given[0], label_of(term)
    if not types.is_a(record := types.item_of(subject), types.RECORD):
        reason = f"expected a record or a list of them before .{name}, found {show_type(subject)}."
        raise LanguageError(reason, term.args[0].span)
    if name not in (fields := types.fields_of(record)):
        hint = suggestion(name, fields)
        raise LanguageError(f"expected a field, found '{name}'. {hint}", term.span)
    if subject == record:
        return value_type(fields[name], term, scope)
    return types.with_item(subject, types.NUMBER if fields[name] == types.REAL else fields[name])


def zip_type(term: Call, given: Sequence[Type], scope: Scope) -> Type:
    fields: dict[str, Type] = {}
    for index, part in enumerate(term.args):
        item, name = _ordered_item(term, index, given), fused(part).lists[0]
        if getattr(part, "args", ()) or name not in scope.inputs or name in fields:
            reason = f"expected the name of a further input, found {show(part)}."
            raise LanguageError(f"{reason} Zip first, and then map or filter.", part.span)
        fields[name] = item
    return types.collection(types.LIST, types.record(fields))


def pairs_type(term: Call, given: Sequence[Type], scope: Scope) -> Type:
    item = _ordered_item(term, 0, given)
    return types.collection(types.LIST, types.record(dict.fromkeys(PAIR, item)))


def _ordered_item(term: Call, index: int, given: Sequence[Type]) -> Type:
    if not (types.is_a(type_ := given[index], types.COLLECTION) and type_.args[0] == types.LIST):
        reason = (
            f"{term.name} expected a list, whose items have an order, found {show_type(type_)}."
        )
        raise LanguageError(reason, term.args[index].span)
    return type_.args[1]
