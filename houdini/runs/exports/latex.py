"""A formula as LaTeX. SymPy sets the mathematics, and this names the variables and breaks lines."""

import re
import unicodedata
from collections.abc import Iterator, Sequence

import sympy
from sympy.printing.latex import greek_letters_set, translate

from houdini.language.arithmetic import POWER
from houdini.language.lists.interpreter import As, Reading
from houdini.language.syntax.printer import show
from houdini.language.terms import Call, Levels
from houdini.runs.exports.formula import StoredFormula
from houdini.runs.exports.symbolic import Expression, SympyTranslator

_LINE = 60  # characters that show
_SCORE = r"\eta{}"
_ESCAPES = {
    **{character: f"\\{character}" for character in "#$%&_{}"},
    "\\": r"\textbackslash{}",
    "^": r"\textasciicircum{}",
    "~": r"\textasciitilde{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "`": r"\textasciigrave{}",
}
_DOCUMENT = r"""\documentclass{article}
\usepackage[margin=2cm]{geometry}
\usepackage{amsmath}
\usepackage{iftex}
\ifPDFTeX
  \usepackage[T1]{fontenc}
%s\fi
\allowdisplaybreaks
\pagestyle{empty}
\begin{document}
\begin{align*}
%s
\end{align*}
\end{document}
"""


def latex(formula: StoredFormula) -> str:
    """The equations, for math mode with amsmath."""
    lines = _lines(formula)
    if len(lines) == 1:
        return " ".join(lines[0])
    return f"\\begin{{aligned}}\n{_aligned(lines)}\n\\end{{aligned}}"


def latex_document(formula: StoredFormula) -> str:
    equations = _aligned(_lines(formula))
    foreign = sorted({character for character in equations if not character.isascii()})
    return _DOCUMENT % ("".join(map(_fallback, foreign)), equations)


class _LatexTranslator(SympyTranslator):
    """Keeps the formula as it is written. Its symbols' names are LaTeX, which SymPy passes on."""

    evaluate = False

    def __init__(self, formula: StoredFormula) -> None:
        super().__init__(formula)
        self.definitions: dict[str, Expression] = {}
        self._negations: dict[Expression, Expression] = {}

    def apply(self, name: str, *arguments: Expression) -> Expression:
        if name == "not" and arguments[0] in self._negations:
            return self._negations[arguments[0]]
        # SymPy would rewrite a condition that holds cases, and simplify a power under a fraction.
        first, *rest = arguments
        if name == "if":
            first = _verbatim(_printed(first))
        elif name == POWER and first.is_Mul and rest[0].is_negative and rest[0] != -1:
            first = _verbatim(rf"\left({_printed(first)}\right)")
        return super().apply(name, first, *rest)

    def number(self, name: str) -> Expression:
        is_item = self.formula.variable(name).is_collection
        return _verbatim(f"{_text(name)}_i" if is_item else _text(name))

    def indicator(self, condition: Expression) -> Expression:
        return _verbatim(rf"\mathbf{{1}}\left[{_printed(condition)}\right]")

    def is_among(self, name: str, levels: Sequence[str]) -> Expression:
        subject, options = self.number(name).name, ", ".join(map(_text, levels))
        relations = ("=", r"\neq") if len(levels) == 1 else (r"\in", r"\notin")
        options = options if len(levels) == 1 else rf"\{{{options}\}}"
        holds, fails = (_verbatim(f"{subject} {relation} {options}") for relation in relations)
        self._negations |= {holds: fails, fails: holds}
        return holds

    def is_missing(self, name: str) -> Expression:
        return _verbatim(rf"\operatorname{{missing}}({_text(name)})")

    def named(self, term: Call, reading: Reading) -> Expression:
        test = term if isinstance(reading, As) else Call("in", (term, Levels(reading)))
        return _verbatim(_text(show(test)))

    def length(self, name: str) -> Expression:
        return _verbatim(rf"n_{{{_text(name)}}}")

    def total(self, name: str, term: Expression) -> Expression:
        return sympy.Sum(term, (sympy.Symbol("i"), 1, self.length(name)))

    def ordinal(self, score: Expression, thresholds: Sequence[Expression]) -> Expression:
        """The score gets a name, so that it is written once."""
        self.definitions[_SCORE] = score
        return super().ordinal(_verbatim(_SCORE), thresholds)


def _lines(formula: StoredFormula) -> list[tuple[str, str]]:
    """Each line's text before and after the point of alignment."""
    return [
        (left, f"= {part}") if index == 0 else ("", rf"\quad {part}")
        for left, right in _equations(formula)
        for index, part in enumerate(_broken(right))
    ]


def _equations(formula: StoredFormula) -> Iterator[tuple[str, Expression]]:
    translator = _LatexTranslator(formula)
    value, outcome = translator.expression(), _text(formula.model.task.outcome_name)
    classes, logit = list(map(_text, formula.classes)), r"\operatorname{logit}"
    yield from translator.definitions.items()
    if formula.outcome_kind == "Real":
        yield outcome, value
    elif formula.outcome_kind == "Survival":
        yield r"\log \frac{h(t)}{h_0(t)}", value
    elif formula.outcome_kind == "Count":
        yield rf"\log \operatorname{{rate}}({outcome})", value
    elif formula.outcome_kind == "Bool":
        yield f"{logit} P({outcome} = {classes[-1]})", value
    elif formula.node.name == "ordinal":
        for name, odds in zip(classes[:-1], value.values(), strict=True):
            yield f"{logit} P({outcome} > {name})", odds
    else:
        yield f"P({outcome} = k)", _verbatim(r"\frac{e^{s_k}}{\sum_j e^{s_j}}")
        for name, odds in zip(classes, value.values(), strict=True):
            yield f"s_{{{name}}}", odds


def _broken(expression: Expression) -> list[str]:
    """The expression in lines, which break between the terms of its outermost sum."""
    first, *rest = sympy.Add.make_args(expression)
    lines, zero = [_printed(first)], sympy.Symbol("0")
    for term in rest:
        # SymPy chooses the sign and the brackets only for a term that follows another.
        text = _printed(sympy.Add(zero, term, evaluate=False)).removeprefix("0 ")
        if len(re.sub(r"\\[a-z]+|[{} ]", "", lines[-1] + text)) > _LINE:
            lines.append(text)
        else:
            lines[-1] += f" {text}"
    return lines


def _aligned(lines: Sequence[tuple[str, str]]) -> str:
    return " \\\\\n".join(f"{left} &{right}".lstrip() for left, right in lines)


def _printed(expression: Expression) -> str:
    return str(sympy.latex(expression, order="none", mul_symbol="dot"))


def _verbatim(text: str) -> Expression:
    """A symbol that prints as this LaTeX, as any whose name has a brace does."""
    return sympy.Symbol(text if "{" in text else f"{{{text}}}")


def _text(name: str) -> str:
    """A user's name or level, in which nothing is a command."""
    visible = "".join(c if c.isprintable() else " " for c in unicodedata.normalize("NFC", name))
    return rf"\text{{{''.join(_ESCAPES.get(c, c) for c in visible)}}}"


def _fallback(character: str) -> str:
    """A preamble line, without which pdfLaTeX stops at a character that it has no font for."""
    code, name = f"{ord(character):04X}", unicodedata.name(character, "")
    case, _, letter = name.removeprefix("GREEK ").lower().partition(" letter ")
    letter, shown = letter.replace("lamda", "lambda"), f"[U+{code}]"
    if name.startswith("GREEK") and letter in greek_letters_set:
        shown = rf"\ensuremath{{{translate(letter.title() if case == 'capital' else letter)}}}"
    known = rf"\ifcsname u8:\detokenize{{{character}}}\endcsname"
    return f"  {known}\\else\\DeclareUnicodeCharacter{{{code}}}{{{shown}}}\\fi\n"
