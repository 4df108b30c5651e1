"""Text to terms and types."""

import json
import math
import re
from collections.abc import Iterable
from dataclasses import replace
from functools import cache, lru_cache
from importlib.resources import files
from itertools import accumulate, pairwise
from typing import Any, cast

from lark import Lark, Token, UnexpectedCharacters, UnexpectedToken, v_args
from lark.exceptions import VisitError
from lark.tree import Meta
from lark.visitors import Transformer_NonRecursive

from houdini.errors import suggestion
from houdini.language import arithmetic, types
from houdini.language.arithmetic import FIELD, KEYWORDS, POWER, PRODUCT, SCORES, SUM
from houdini.language.syntax.printer import OF_KINDS
from houdini.language.terms import (
    Call,
    Hole,
    LanguageError,
    Levels,
    Number,
    Quoted,
    Selection,
    Span,
    Term,
)
from houdini.language.types import Constructed, Type, TypeVariable

MAX_DEPTH = 64
MAX_CHARACTERS = 1_000_000
MAX_BRACKETS = 1000
# How many numbers a value of each type may hold.
MAX_SIZES = {"Tensor": 1_000_000, "Image": 3 * 4096**2, "Category": 1000, "Ordinal": 1000}

# How each type is written. Integers are dimensions, and `a` is any type.
_FORMS = {
    "Bool": "Bool",
    "Real": "Real",
    "Survival": "Survival",
    "Category": "Category[3]",
    "Ordinal": "Ordinal[3]",
    "Tensor": "Tensor[32]",
    "Image": "Image[3, 128, 128]",
    "Record": "Record[day: Real, dose: Real]",
    "Visible": "Visible[a]",
    "List": "List[a]",
    "Bag": "Bag[a]",
    "Graph": "Graph[a]",
    "Variables": "Variables",
    "Variable": "Variable",
    "Pred": "Pred[a]",
    "Initial": "Initial[a]",
    "Count": "Count",
    "Number": "Number",
    "Condition": "Condition",
    "Level": "Level",
    "Levels": "Levels",
}
_TERMINALS = {
    "NAME": "a name",
    "MODULE": "a name",
    "OF_KINDS": "a name",
    "NUMBER": "a number",
    "STRING": "a quoted name",
    "$END": "the end",
    "MINUS": "'-'",
}
_OPERATORS = {"OR", "AND", "IN", "ORDER", "EQUALITY", "PLUS", "MINUS", "TIMES", "DIVIDE", "POWER"}
_OPERATORS |= {"DOT"}
_SPELLINGS = {"≤": "<=", "≥": ">="}


def parse(text: str) -> Term:
    """Read a program or a sketch as an immutable term, or raise a `HoudiniError`.

    `str` prints the term in the language's one spelling. Names and types are not checked.
    """
    term = cast(Term, _parse(text, "term"))
    level = [term]
    for _ in range(MAX_DEPTH + 1):  # operators nest without brackets
        level = [arg for part in level if isinstance(part, Call) for arg in part.args]
    if level:
        reason = f"expected at most {MAX_DEPTH} levels of nesting, found more."
        raise LanguageError(reason, level[0].span, text)
    return term


@lru_cache(maxsize=256)
def parse_type(text: str) -> Type:
    return cast(Type, _parse(text, "type"))


@cache
def _parser() -> Lark:
    grammar = files("houdini.language.syntax").joinpath("grammar.lark").read_text(encoding="utf-8")
    grammar += f"OF_KINDS.2: /{OF_KINDS}/\n"
    return Lark(
        grammar, start=["term", "type"], parser="lalr", lexer="basic", propagate_positions=True
    )


def _parse(text: str, start: str) -> object:
    if len(text) > MAX_CHARACTERS:
        reason = f"expected at most {MAX_CHARACTERS:,} characters, found {len(text):,}."
        raise LanguageError(reason, (0, 1), text[:80])
    parser = _parser().parse_interactive(text, start=start)
    try:
        tree = parser.resume_parse()
        _check_limits(text)
        return _Builder().transform(tree)
    except UnexpectedCharacters as error:
        span, found = (error.pos_in_stream or 0,) * 2, repr(error.char)
    except UnexpectedToken as error:
        token = error.token
        ended = token.type == "$END"
        span = (len(text.rstrip()),) * 2 if ended else (token.start_pos, token.end_pos)
        found = "the end" if ended else repr(token.value)
    except VisitError as error:
        if isinstance(error.orig_exc, LanguageError):
            raise error.orig_exc.within(text) from None
        raise
    expected = _expected_after(text[: span[0]], start)
    raise LanguageError(f"expected {expected}, found {found}.", (span[0], span[-1]), text)


def _expected_after(prefix: str, start: str) -> str:
    # The failed parse may have reduced on the bad token, so parse the prefix afresh.
    parser = _parser().parse_interactive(prefix, start=start)
    parser.exhaust_lexer()
    accepted, words = parser.accepts(), dict(_TERMINALS)
    if "PLUS" in accepted:
        words |= dict.fromkeys(_OPERATORS, "an operator")
    if "NAME" in accepted:
        words |= {keyword.upper(): "a name" for keyword in KEYWORDS}
    return _join_with_or(
        words.get(name) or repr(_parser().get_terminal(name).pattern.value) for name in accepted
    )


def _join_with_or(options: Iterable[str]) -> str:
    *first, last = sorted(set(options))
    return f"{', '.join(first)} or {last}" if first else last


def _check_limits(text: str) -> None:
    tokens = list(_parser().lex(text))
    depth_changes = ((token in ("(", "[", "->")) - (token in (")", "]")) for token in tokens)
    brackets = accumulate(token in ("(", "[") for token in tokens)
    for token, depth, count in zip(tokens, accumulate(depth_changes), brackets, strict=True):
        exceeded = {
            f"{MAX_DEPTH} levels of nesting": depth > MAX_DEPTH,
            f"{MAX_BRACKETS:,} pairs of brackets": count > MAX_BRACKETS,
        }
        for limit in filter(exceeded.__getitem__, exceeded):
            reason = f"expected at most {limit}, found more."
            raise LanguageError(reason, (token.start_pos or 0, token.end_pos or 0), text)


def _span(meta: Meta) -> Span:
    return meta.start_pos, meta.end_pos


@v_args(meta=True)
class _Builder(Transformer_NonRecursive[Token, object]):
    def call(self, meta: Meta, children: list[Any]) -> Term:
        name, result, *groups = children
        args = tuple(arg for group in groups for arg in group)
        return Call(str(name), args, result, span=_span(meta))

    def quoted(self, meta: Meta, children: list[Token]) -> Term:
        return Quoted(json.loads(children[0]), span=_span(meta))

    def of_kinds(self, meta: Meta, children: list[Token]) -> Term:
        return Quoted(str(children[0]), span=_span(meta))

    def selection(self, meta: Meta, children: list[str]) -> Term:
        return Selection(frozenset(children), span=_span(meta))

    def number(self, meta: Meta, children: list[Token]) -> Term:
        if not math.isfinite(value := float(children[0])):
            raise LanguageError("expected a number below 1e308, found a larger.", _span(meta))
        is_whole = children[0].isdigit() and value < 2**53
        return Number(int(value) if is_whole else value, span=_span(meta))

    def conditional(self, meta: Meta, children: list[Any]) -> Term:
        return Call("if", tuple(children[1::2]), span=_span(meta))

    def disjunction(self, meta: Meta, children: list[Any]) -> Term:
        return Call("or", tuple(children[::2]), span=_span(meta))

    def conjunction(self, meta: Meta, children: list[Any]) -> Term:
        return Call("and", tuple(children[::2]), span=_span(meta))

    def negation(self, meta: Meta, children: list[Any]) -> Term:
        return Call("not", (children[1],), span=_span(meta))

    def comparison(self, meta: Meta, children: list[Any]) -> Term:
        pairs = zip(children[1::2], pairwise(children[::2]), strict=True)
        tests = [Call(_SPELLINGS.get(op, str(op)), sides, span=_span(meta)) for op, sides in pairs]
        return tests[0] if len(tests) == 1 else Call("and", tuple(tests), span=_span(meta))

    def membership(self, meta: Meta, children: list[Any]) -> Term:
        subject, relation, *names = children
        levels = Levels(tuple(dict.fromkeys(names)), span=(relation.end_pos, meta.end_pos))
        test = Call("in", (subject, levels), span=_span(meta))
        return Call("not", (test,), span=_span(meta)) if relation in ("!=", "≠") else test

    def sum(self, meta: Meta, children: list[Any]) -> Term:
        rest = (
            replace(arithmetic.negated(term), span=term.span) if sign.type == "MINUS" else term
            for sign, term in zip(children[1::2], children[2::2], strict=True)
        )
        return Call(SUM, (children[0], *rest), span=_span(meta))

    def product(self, meta: Meta, children: list[Any]) -> Term:
        factors = [*arithmetic.operands(children[0], PRODUCT)] + [
            replace(arithmetic.reciprocal(term), span=term.span) if sign.type == "DIVIDE" else term
            for sign, term in zip(children[1::2], children[2::2], strict=True)
        ]
        is_unit_fraction = factors[0] == arithmetic.ONE and arithmetic.is_reciprocal(factors[1])
        return replace(arithmetic.product_of(factors[is_unit_fraction:]), span=_span(meta))

    def power(self, meta: Meta, children: list[Any]) -> Term:
        return Call(POWER, (children[0], children[2]), span=_span(meta))

    def negative(self, meta: Meta, children: list[Any]) -> Term:
        return replace(arithmetic.negated(children[1]), span=_span(meta))

    def scores(self, meta: Meta, children: list[Any]) -> Term:
        args = (Levels((c,), span=_span(meta)) if isinstance(c, str) else c for c in children)
        return Call(SCORES, tuple(args), span=_span(meta))

    def hole(self, meta: Meta, children: list[Type | None]) -> Term:
        return Hole(children[0], span=_span(meta))

    def annotation(self, meta: Meta, children: list[Type]) -> Type | None:
        return children[0] if children else None

    def arguments(self, meta: Meta, children: list[Term]) -> list[Term]:
        return children

    def label(self, meta: Meta, children: list[Token]) -> str:
        if children[0].type == "STRING":
            return str(json.loads(children[0]))
        return "-" * (len(children) - 1) + str(children[-1])

    def field_name(self, meta: Meta, children: list[Token]) -> str:
        return str(json.loads(children[0]) if children[0].type == "STRING" else children[0])

    def field(self, meta: Meta, children: list[Any]) -> Term:
        subject, dot, name = children
        label = Levels((name,), span=(dot.end_pos, meta.end_pos))
        return Call(FIELD, (subject, label), span=_span(meta))

    def field_type(self, meta: Meta, children: list[Any]) -> tuple[str, Type]:
        return children[0], children[1]

    def function_type(self, meta: Meta, children: list[Type]) -> Type:
        return types.function(*children)

    def tuple_type(self, meta: Meta, children: list[Type]) -> Type:
        return Constructed(types.TUPLE, tuple(children))

    def dimension(self, meta: Meta, children: list[Token]) -> Type:
        if not re.fullmatch("0*[1-9][0-9]{0,8}", children[0]):
            reason = f"expected a dimension of at least 1, found {children[0][:20]}."
            raise LanguageError(reason, _span(meta))
        return int(children[0])

    def named_type(self, meta: Meta, children: list[Any]) -> Type:
        name, *arguments = children
        fields = [argument for argument in arguments if isinstance(argument, tuple)]
        if name == types.RECORD and len(dict(fields)) == len(arguments):
            return types.record(dict(fields))
        if name == types.RECORD or fields:
            reason = f"expected the form {_FORMS[types.RECORD]}, with each field once."
            raise LanguageError(reason, _span(meta))
        return _named_type(str(name), tuple(arguments), _span(meta))


def _named_type(name: str, args: tuple[Type, ...], span: Span) -> Type:
    # Type variables have short names, so that `real` is reported as a typo and not read as one.
    if name.islower() and len(name) <= 2 and len(args) <= 1:
        return types.collection(TypeVariable(name), args[0]) if args else TypeVariable(name)
    if name not in _FORMS:
        raise LanguageError(f"expected a type, found '{name}'. {suggestion(name, _FORMS)}", span)
    if name in ("Category", "Ordinal") and not args:
        args = (TypeVariable(f"n'{span[0]}"),)
    form = _FORMS[name]
    arity = form.count(",") + form.count("[")
    wrong_kind = int if form.endswith("[a]") else Constructed
    fits = len(args) >= 1 if name == "Tensor" else len(args) == arity
    if not fits or any(isinstance(arg, wrong_kind) for arg in args):
        raise LanguageError(f"expected the form {form}, found other arguments to {name}.", span)
    if (size := math.prod(a for a in args if isinstance(a, int))) > MAX_SIZES.get(name, 1):
        reason = f"expected a size of at most {MAX_SIZES[name]:,} for {name}, found {size:,}."
        raise LanguageError(reason, span)
    if name in ("List", "Bag", "Graph"):
        return types.collection(Constructed(name), args[0])
    return types.VARIABLES if name == "Variables" else Constructed(name, args)
