"""Terms and types to text that parses back to them."""

import json
import re
from enum import IntEnum, auto

from houdini.language import arithmetic, types
from houdini.language.arithmetic import COMPARISONS, FIELD, KEYWORDS, POWER, PRODUCT, SCORES, SUM
from houdini.language.terms import Call, Hole, Levels, Number, Quoted, Selection, Term
from houdini.language.types import Type, TypeVariable

OF_KINDS = r"(?:share|any)\(\w+ = kind \w+(?: of kinds \w+ and \w+)?\)"
"""The names of the variables that a bag's kinds give, which need no quotes."""


class _Binds(IntEnum):
    """Precedence, from the loosest to the tightest."""

    IF = auto()
    OR = auto()
    AND = auto()
    NOT = auto()
    COMPARISON = auto()
    SUM = auto()
    PRODUCT = auto()
    POWER = auto()
    ATOM = auto()


def is_identifier(name: str) -> bool:
    return re.fullmatch(r"[^\W\d]\w*", name) is not None


def show(term: Term) -> str:
    return _written(term)[0]


def _operand(term: Term, least: _Binds) -> str:
    """The term, in parentheses if it binds less tightly than `least`."""
    text, binds = _written(term)
    return text if binds >= least else f"({text})"


def _written(term: Term) -> tuple[str, _Binds]:
    match term:
        case Call(name, args, result):
            if infix := _infix(term):
                return infix
            arguments = f"({', '.join(map(show, args))})" if args else ""
            return name + _annotation(result) + arguments, _Binds.ATOM
        case Quoted(name):
            return _name(name), _Binds.ATOM
        case Selection(names):
            labels = (name if is_identifier(name) else _name(name) for name in sorted(names))
            return "{" + ", ".join(labels) + "}", _Binds.ATOM
        case Levels(names):
            text = ", ".join(map(_label, names))
            return text if len(names) == 1 else "{" + text + "}", _Binds.ATOM
        case Number(value):
            text = re.sub(r"e\+?(-?)0*", r"e\1", repr(float(value) + 0.0).removesuffix(".0"))
            return text, _Binds.PRODUCT if value < 0 else _Binds.ATOM
        case Hole(type_):
            return "?" + _annotation(type_), _Binds.ATOM


def _infix(term: Call) -> tuple[str, _Binds] | None:
    match term.name, term.args:
        case "if", (condition, then, otherwise):
            first = f"if {_operand(condition, _Binds.OR)} then {_operand(then, _Binds.OR)}"
            return f"{first} else {show(otherwise)}", _Binds.IF
        case "or", (_, _, *_):
            return " or ".join(_operand(arg, _Binds.NOT) for arg in term.args), _Binds.OR
        case "and", (_, _, *_):
            return " and ".join(_operand(arg, _Binds.NOT) for arg in term.args), _Binds.AND
        case "not", (Call("in", (subject, Levels((level,)))),):
            return f"{_operand(subject, _Binds.SUM)} != {_label(level)}", _Binds.COMPARISON
        case "not", (condition,):
            return f"not {_operand(condition, _Binds.SUM)}", _Binds.NOT
        case "in", (subject, Levels(names) as levels):
            relation = "=" if len(names) == 1 else "in"
            return f"{_operand(subject, _Binds.SUM)} {relation} {show(levels)}", _Binds.COMPARISON
        case name, (_, _) if name in COMPARISONS:
            sides = (_operand(arg, _Binds.SUM) for arg in term.args)
            return f" {name} ".join(sides), _Binds.COMPARISON
        case name, (first, *rest) if name == SUM:
            return _operand(first, _Binds.PRODUCT) + "".join(map(_summand, rest)), _Binds.SUM
        case name, _ if name == PRODUCT or arithmetic.is_reciprocal(term):
            return _product(arithmetic.operands(term, PRODUCT)), _Binds.PRODUCT
        case name, (base, exponent) if name == POWER:
            return f"{_operand(base, _Binds.ATOM)}^{_operand(exponent, _Binds.ATOM)}", _Binds.POWER
        case name, (subject, Levels((label,))) if name == FIELD:
            return f"{_operand(subject, _Binds.ATOM)}.{_field_name(label)}", _Binds.ATOM
        case name, args if name == SCORES:
            pairs = zip(args[::2], args[1::2], strict=True)
            return "{" + ", ".join(f"{show(k)}: {show(v)}" for k, v in pairs) + "}", _Binds.ATOM
    return None


def _summand(term: Term) -> str:
    if arithmetic.is_negative(term):
        return " - " + _operand(arithmetic.negated(term), _Binds.PRODUCT)
    return " + " + _operand(term, _Binds.PRODUCT)


def _product(factors: tuple[Term, ...]) -> str:
    first, *rest = factors
    if arithmetic.is_reciprocal(first):
        first, rest = arithmetic.ONE, list(factors)
    text = show(first) if isinstance(first, Number) else _operand(first, _Binds.POWER)
    for factor in rest:
        if arithmetic.is_reciprocal(factor):
            text += " / " + _operand(arithmetic.reciprocal(factor), _Binds.POWER)
        else:
            text += " * " + _operand(factor, _Binds.POWER)
    return "-" + text.removeprefix("-1 * ") if text.startswith("-1 * ") else text


def _label(level: str) -> str:
    is_word = is_identifier(level) and level not in KEYWORDS
    return level if is_word or re.fullmatch(r"-?[0-9]+(\.[0-9]+)?", level) else _quote(level)


def _field_name(name: str) -> str:
    return name if is_identifier(name) else _quote(name)


def show_type(type_: Type) -> str:
    if isinstance(type_, int):
        return str(type_)
    if isinstance(type_, TypeVariable):
        return type_.name.partition("'")[0]  # the suffix only keeps fresh variables apart
    if type_ == types.VARIABLES:
        return "Variables"
    if type_.name == types.RECORD and type_.args:
        fields = (f"{_field_name(n)}: {show_type(t)}" for n, t in types.fields_of(type_).items())
        return f"{type_.name}[{', '.join(fields)}]"
    args = [show_type(arg) for arg in type_.args]
    if type_.name == types.FUNCTION:
        nested = types.is_a(type_.args[0], types.FUNCTION)
        return f"({args[0]}) -> {args[1]}" if nested else f"{args[0]} -> {args[1]}"
    if type_.name == types.TUPLE:
        return f"({', '.join(args)})"
    if type_.name == types.COLLECTION:
        return f"{args[0]}[{args[1]}]"
    return f"{type_.name}[{', '.join(args)}]" if args else type_.name


def _annotation(type_: Type | None) -> str:
    return "" if type_ is None else f"[{show_type(type_)}]"


def _name(name: str) -> str:
    return name if re.fullmatch(OF_KINDS, name) else _quote(name)


def _quote(name: str) -> str:
    return json.dumps(name, ensure_ascii=False)
