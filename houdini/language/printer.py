"""Terms and types to text that parses back to them."""

import json
import re

from houdini.language import types
from houdini.language.terms import Call, Hole, Number, Quoted, Selection, Term
from houdini.language.types import Type, TypeVariable


def is_identifier(name: str) -> bool:
    return re.fullmatch(r"[^\W\d]\w*", name) is not None


def show(term: Term) -> str:
    match term:
        case Call(name, args, result):
            arguments = f"({', '.join(map(show, args))})" if args else ""
            return name + _annotation(result) + arguments
        case Quoted(name):
            return _quote(name)
        case Selection(names):
            labels = (name if is_identifier(name) else _quote(name) for name in sorted(names))
            return "{" + ", ".join(labels) + "}"
        case Number(value):
            return str(value)
        case Hole(type_):
            return "?" + _annotation(type_)


def show_type(type_: Type) -> str:
    if isinstance(type_, int):
        return str(type_)
    if isinstance(type_, TypeVariable):
        return type_.name.partition("'")[0]  # the suffix only keeps fresh variables apart
    if type_ == types.VARIABLES:
        return "Variables"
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


def _quote(name: str) -> str:
    return json.dumps(name, ensure_ascii=False)
