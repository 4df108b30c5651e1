"""The primitives of formulas, one record each."""

import operator
import re
from collections.abc import Callable
from dataclasses import replace
from functools import reduce
from typing import Any

from houdini.errors import counted, listing, suggestion
from houdini.language import symmetry, types
from houdini.language.arithmetic import CONSTANT, FIELD, POWER, PRODUCT, SCORES, SUM
from houdini.language.lists import typing
from houdini.language.registry import Node, Operation, Primitive, Requirement, Role, Rule
from houdini.language.scope import NUMERAL, Scope
from houdini.language.terms import Call, Levels, Term

_MODULES = "houdini.library.modules.formulas"
_LISTS = "houdini.library.modules.lists:OverItems"
_FUNCTION = "Number -> Number"
_ARITHMETIC = "Number -> Number -> Number"
_COMPARISON = "Number -> Number -> Condition"
_LOGIC = "Condition -> Condition -> Condition"
_HAS_ITEMS = Requirement("c[a]", types.has_items, "a list, a bag or a graph")
_NUMBERS = (types.REAL, types.BOOL, types.NUMBER)
_NUMERIC_ITEMS = Requirement(
    "a", lambda a: a in _NUMBERS or types.is_a(a, "Ordinal", "Category"), "items that are numbers"
)
_TOTAL = (_HAS_ITEMS, _NUMERIC_ITEMS)


def _operator(
    name: str, signature: str, operation: Operation, rules: tuple[Rule, ...] = (), **options: Any
) -> Primitive:
    return Primitive(
        name,
        signature,
        f"{_MODULES}:Operator",
        rules=(symmetry.folded_constants, *rules),
        role=Role.OPERATOR,
        operation=operation,
        **options,
    )


def _function(
    name: str, slope: Callable[[Any, Any, Any], Any], nats: float = Primitive.nats, **unusual: Any
) -> Primitive:
    """A function of one number. By default it is a curve that all libraries know by this name."""
    usual = Operation(lambda xp, x: getattr(xp, name)(x), slope, f"np.{name}({{}})", name, True)
    return _operator(name, _FUNCTION, replace(usual, **unusual), nats=nats)


def _comparison(name: str, sympy: str, **options: Any) -> Primitive:
    compare = getattr(operator, sympy.lower())
    operation = Operation(lambda _, a, b: compare(a, b), None, name, sympy)
    return _operator(name, _COMPARISON, operation, **options)


def _chain(
    name: str,
    signature: str,
    join: Callable[[Any, Any], Any],
    numpy: str,
    sympy: str | Callable[..., Any],
    **options: Any,
) -> Primitive:
    """An associative and commutative operator."""
    operation = Operation(lambda _, *xs: reduce(join, xs), None, numpy, sympy)
    rules = (symmetry.ordered_operands,)
    return _operator(name, signature, operation, rules, is_variadic=True, **options)


def _sympy_hinge(sympy: Any, x: Any, evaluate: bool) -> Any:
    # Evaluating a Max compares its arguments symbolically, which is slow and settles nothing.
    return sympy.Max(0, x, evaluate=evaluate and x.is_number)


def _sympy_logistic(sympy: Any, x: Any, evaluate: bool) -> Any:
    odds = sympy.exp(sympy.Mul(-1, x, evaluate=evaluate), evaluate=evaluate)
    return sympy.Pow(sympy.Add(1, odds, evaluate=evaluate), -1, evaluate=evaluate)


def _special(name: str, signature: str, module: str, **options: Any) -> Primitive:
    """An operator that needs more than its arguments' values, such as their encodings."""
    return Primitive(name, signature, f"{_MODULES}:{module}", role=Role.OPERATOR, **options)


def _on_lists(name: str, signature: str, nats: float = 0.0, **options: Any) -> Primitive:
    """An operator on lists. `lists/interpreter.py` says what each computes."""
    return Primitive(name, signature, _LISTS, role=Role.OPERATOR, nats=nats, **options)


def _total(name: str, signature: str, nats: float, requires: tuple[Requirement, ...]) -> Primitive:
    options = {"usage_error": _levels_error, "counts_items": name == "sum"}
    return _on_lists(name, signature, nats, requires=requires, **options)


def _levels_error(node: Node, scope: Scope) -> str | None:
    for child in node.children:
        scalar = typing.scalar_of(Call("last", (child.term,)), scope)
        has_levels = types.is_a(types.item_of(child.type), "Ordinal", "Category")
        if has_levels and not (scalar and scalar.kind != "Real" and scalar.numbers is not None):
            found = types.item_of(child.type)
            return f"expected items that are numbers, found {found}. Count a level's items."
    return None


def _membership_error(node: Node, scope: Scope) -> str | None:
    subject, levels = (child.written.term for child in node.children)
    scalar = typing.scalar_of(subject, scope)
    assert scalar
    assert isinstance(levels, Levels)
    if scalar.kind != "Real":
        # A list may be tested for a level that no training row happens to hold.
        return None if subject == Call("item") else _unknown_level(levels.names, scalar.levels)
    if words := [name for name in levels.names if not re.fullmatch(NUMERAL, name)]:
        return f"expected numbers for a Real, found {listing(words)}. To compare, use < or >."
    return None


def _unknown_level(names: tuple[str, ...], levels: tuple[str, ...]) -> str | None:
    for name in names if levels else ():
        if name not in levels:
            return f"expected a level that training has, found '{name}'. {suggestion(name, levels)}"
    return None


def _missing_error(node: Node, scope: Scope) -> str | None:
    if node.reads & scope.structured:
        return "expected a column, found a list's item. To test for none, use count."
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
    _chain(SUM, _ARITHMETIC, operator.add, "+", "Add"),
    _chain(PRODUCT, _ARITHMETIC, operator.mul, "*", "Mul"),
    _operator(POWER, _ARITHMETIC, Operation(lambda _, base, by: base**by, None, "**", "Pow")),
    _function("log", lambda _, x, y: 1 / x, 2.0),
    _function("exp", lambda _, x, y: y),
    _function("sqrt", lambda _, x, y: 0.5 / y, is_curve=False),
    _function("abs", lambda xp, x, y: xp.sign(x), sympy="Abs", is_curve=False),
    _function("sin", lambda xp, x, y: xp.cos(x)),
    _function("cos", lambda xp, x, y: -xp.sin(x)),
    _function("tanh", lambda _, x, y: 1 - y * y),
    _function("asin", lambda _, x, y: (1 - x * x) ** -0.5, 5.0, numpy="np.arcsin({})"),
    _function(
        "hinge",
        lambda _, x, y: x > 0,
        value=lambda xp, x: xp.clip(x, 0, None),
        numpy="np.maximum({}, 0.0)",
        sympy=_sympy_hinge,
        is_curve=False,
    ),
    _function(
        "logistic",
        lambda _, x, y: y * (1 - y),
        value=lambda xp, x: 1 / (1 + xp.exp(-x)),
        numpy="logistic({})",
        sympy=_sympy_logistic,
    ),
    _comparison(">", "Gt", nats=2.5),
    _comparison(">=", "Ge", searched=False),
    _comparison("<", "Lt", searched=False),
    _comparison("<=", "Le", nats=2.51, searched=False),  # so that a tie goes to >
    _special("in", "Level -> Levels -> Condition", "Membership", usage_error=_membership_error),
    _special("missing", "Level -> Condition", "Missing", usage_error=_missing_error, nats=0.0),
    _chain("and", _LOGIC, operator.and_, "&", lambda sp, *xs, evaluate: sp.And(*xs), nats=2.0),
    _chain("or", _LOGIC, operator.or_, "|", lambda sp, *xs, evaluate: sp.Or(*xs)),
    _operator(
        "not",
        "Condition -> Condition",
        Operation(lambda _, test: ~test, None, "~", lambda sp, test, evaluate: sp.Not(test)),
    ),
    _operator(
        "if",
        "Condition -> b -> b -> b",
        Operation(lambda xp, *branches: xp.where(*branches), None, "np.where({})"),
        nats=1.0,
        requires=(Requirement("b", types.is_output, "a number, a class or a tensor"),),
    ),
    *(_total(n, "c[a] -> Number", 2.0, _TOTAL) for n in ("sum", "mean", "max", "min")),
    _on_lists("count", "c[a] -> Number", 2.0, requires=(_HAS_ITEMS,), counts_items=True),
    _total("spread", "c[a] -> Number", 3.0, _TOTAL),
    _total(
        "slope",
        "List[a] -> List[b] -> Number",
        1.0,
        (_NUMERIC_ITEMS, replace(_NUMERIC_ITEMS, part="b")),
    ),
    _on_lists("first", "List[a] -> a", 1.6, typed=typing.end_type),
    _on_lists("last", "List[a] -> a", 1.5, typed=typing.end_type),
    _on_lists("zip", "List[a] -> List[a] -> List[Record]", typed=typing.zip_type, is_variadic=True),
    _on_lists("pairs", "List[a] -> List[Record]", 1.0, typed=typing.pairs_type),
    _on_lists(FIELD, "Record -> Levels -> a", typed=typing.field_type),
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
OPERATIONS = {
    name: primitive.operation for name, primitive in OPERATORS.items() if primitive.operation
}
"""Those of the operators that need only their arguments' values."""

CONVERSION = Primitive("", "a -> b", f"{_MODULES}:conversion", cost=0.0, role=Role.CONVERSION)
"""Reads a level, a condition or a network's output as a number, or a number as the outcome."""
ITEM_FORMULA = Primitive("", "a -> b", _LISTS, cost=0.0, role=Role.CONVERSION)
"""Reads a formula of `item` as a function or a PRED."""
WITH_FORMULAS = {
    "map": _on_lists("map", "(a -> Number) -> c[a] -> c[Number]", 2.0, requires=(_HAS_ITEMS,)),
    "filter": _on_lists("filter", "Pred[a] -> c[a] -> c[a]", 1.0, requires=(_HAS_ITEMS,)),
    "fold": _on_lists("fold", "((Number, a) -> Number) -> Number -> List[a] -> Number", 2.0),
}
"""What the combinators are when their function is a formula."""


def is_condition(term: Term) -> bool:
    """Whether the term applies an operator that gives a condition."""
    primitive = OPERATORS.get(getattr(term, "name", ""))
    return bool(primitive and getattr(term, "args", ()) and primitive.result == types.CONDITION)
