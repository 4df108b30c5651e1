"""The primitives of formulas, one record each."""

import operator
import re
from collections.abc import Callable
from functools import reduce
from typing import Any

from houdini.errors import counted, listing, suggestion
from houdini.language import symmetry, types
from houdini.language.arithmetic import CONSTANT, POWER, PRODUCT, SCORES, SUM
from houdini.language.registry import Node, Operation, Primitive, Requirement, Role, Rule
from houdini.language.scope import NUMERAL, Scope
from houdini.language.terms import Levels, Term

_MODULES = "houdini.library.modules.formulas"
_FUNCTION = "Number -> Number"
_ARITHMETIC = "Number -> Number -> Number"
_COMPARISON = "Number -> Number -> Condition"
_LOGIC = "Condition -> Condition -> Condition"
_LIST_OR_GRAPH = Requirement("c[a]", types.is_list_or_graph, "a list or a graph")
_NUMERIC_ITEMS = Requirement(
    "a", lambda item: item in (types.REAL, types.BOOL), "items that are Real or Bool"
)


def _operator(
    name: str,
    signature: str,
    value: Callable[..., Any],
    slope: Callable[[Any, Any, Any], Any] | None = None,
    rules: tuple[Rule, ...] = (),
    **options: Any,
) -> Primitive:
    return Primitive(
        name,
        signature,
        f"{_MODULES}:Operator",
        rules=(symmetry.folded_constants, *rules),
        role=Role.OPERATOR,
        operation=Operation(value, slope),
        **options,
    )


def _chain(name: str, signature: str, join: Callable[[Any, Any], Any]) -> Primitive:
    """An associative and commutative operator."""
    rules = (symmetry.ordered_operands,)
    return _operator(
        name, signature, lambda _, *xs: reduce(join, xs), None, rules, is_variadic=True
    )


def _special(name: str, signature: str, module: str, **options: Any) -> Primitive:
    """An operator that needs more than its arguments' values, such as their encodings."""
    return Primitive(name, signature, f"{_MODULES}:{module}", role=Role.OPERATOR, **options)


def _membership_error(node: Node, scope: Scope) -> str | None:
    subject, levels = (child.written.term for child in node.children)
    scalar = scope.scalar(subject)
    assert scalar
    assert isinstance(levels, Levels)
    if scalar.kind != "Real":
        return _unknown_level(levels.names, scalar.levels)
    if words := [name for name in levels.names if not re.fullmatch(NUMERAL, name)]:
        return f"expected numbers for a Real, found {listing(words)}. To compare, use < or >."
    return None


def _unknown_level(names: tuple[str, ...], levels: tuple[str, ...]) -> str | None:
    for name in names if levels else ():
        if name not in levels:
            return f"expected a level that training has, found '{name}'. {suggestion(name, levels)}"
    return None


def _missing_error(node: Node, scope: Scope) -> str | None:
    is_column = node.reads <= set(scope.columns)
    return None if is_column else "expected a column, found a variable that is read from an image."


def _scores_error(node: Node, scope: Scope) -> str | None:
    names = tuple(n for c in node.children if isinstance(c.term, Levels) for n in c.term.names)
    if len(set(names)) < len(names):
        return "expected each class once, found one twice."
    return _unknown_level(names, scope.classes)


def _ordinal_error(node: Node, scope: Scope) -> str | None:
    if scope.classes and len(node.children) != len(scope.classes):
        wanted = counted(len(scope.classes) - 1, "threshold")
        return f"expected a score and {wanted}, found {counted(len(node.children), 'argument')}."
    return None


_OPERATORS = (
    _special(CONSTANT, "Number", "LearntConstant", cost=0.2),
    _chain(SUM, _ARITHMETIC, operator.add),
    _chain(PRODUCT, _ARITHMETIC, operator.mul),
    _operator(POWER, _ARITHMETIC, lambda _, base, exponent: base**exponent),
    _operator("log", _FUNCTION, lambda xp, x: xp.log(x), lambda _, x, y: 1 / x),
    _operator("exp", _FUNCTION, lambda xp, x: xp.exp(x), lambda _, x, y: y),
    _operator("sqrt", _FUNCTION, lambda xp, x: xp.sqrt(x), lambda _, x, y: 0.5 / y),
    _operator("abs", _FUNCTION, lambda _, x: abs(x), lambda xp, x, y: xp.sign(x)),
    _operator("sin", _FUNCTION, lambda xp, x: xp.sin(x), lambda xp, x, y: xp.cos(x)),
    _operator("cos", _FUNCTION, lambda xp, x: xp.cos(x), lambda xp, x, y: -xp.sin(x)),
    _operator("hinge", _FUNCTION, lambda xp, x: xp.clip(x, 0, None), lambda _, x, y: x > 0),
    _operator(
        "logistic", _FUNCTION, lambda xp, x: 1 / (1 + xp.exp(-x)), lambda _, x, y: y * (1 - y)
    ),
    _operator(">", _COMPARISON, lambda _, a, b: a > b),
    _operator(">=", _COMPARISON, lambda _, a, b: a >= b, searched=False),
    _operator("<", _COMPARISON, lambda _, a, b: a < b, searched=False),
    _operator("<=", _COMPARISON, lambda _, a, b: a <= b, searched=False),
    _special("in", "Level -> Levels -> Condition", "Membership", usage_error=_membership_error),
    _special("missing", "Level -> Condition", "Missing", usage_error=_missing_error),
    _chain("and", _LOGIC, operator.and_),
    _chain("or", _LOGIC, operator.or_),
    _operator("not", "Condition -> Condition", lambda _, test: ~test),
    _operator(
        "if",
        "Condition -> b -> b -> b",
        lambda xp, test, then, otherwise: xp.where(test, then, otherwise),
        requires=(Requirement("b", types.is_output, "a number, a class or a tensor"),),
    ),
    _special("sum", "c[a] -> Number", "total", requires=(_LIST_OR_GRAPH, _NUMERIC_ITEMS)),
    _special("mean", "c[a] -> Number", "mean", requires=(_LIST_OR_GRAPH, _NUMERIC_ITEMS)),
    _special("count", "c[a] -> Number", "count", requires=(_LIST_OR_GRAPH,)),
    _special(
        SCORES,
        "Levels -> Number -> b",
        "ClassScores",
        requires=(Requirement("b", lambda b: types.is_a(b, "Category", "Ordinal"), "classes"),),
        usage_error=_scores_error,
        is_variadic=True,
        searched=False,
    ),
    _special(
        "ordinal",
        "Number -> b",
        "ProportionalOdds",
        requires=(Requirement("b", lambda b: types.is_a(b, "Ordinal"), "an Ordinal outcome"),),
        usage_error=_ordinal_error,
        is_variadic=True,
        searched=False,
    ),
)
OPERATORS = {primitive.name: primitive for primitive in _OPERATORS}

CONVERSION = Primitive("", "a -> b", f"{_MODULES}:conversion", cost=0.0, role=Role.CONVERSION)
"""Reads a level, a condition or a network's output as a number, or a number as the outcome."""
ITEM_TEST = Primitive("", "Pred[a]", f"{_MODULES}:ItemTest", cost=0.0, role=Role.CONVERSION)
"""Reads a condition on `item` as a PRED."""


def is_condition(term: Term) -> bool:
    """Whether the term applies an operator that gives a condition."""
    primitive = OPERATORS.get(getattr(term, "name", ""))
    return bool(primitive and getattr(term, "args", ()) and primitive.result == types.CONDITION)
