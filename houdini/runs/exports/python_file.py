"""A formula as a Python file with `predict(frame)`, which needs only NumPy and pandas."""

import ast
import re
from collections import Counter
from collections.abc import Iterator
from importlib.resources import files
from textwrap import fill, indent

import numpy as np

from houdini.errors import HoudiniError
from houdini.language.scope import item_name
from houdini.runs.exports.formula import StoredFormula, Variable
from houdini.runs.exports.numpy_code import NumpyTranslator
from houdini.runs.exports.python_syntax import INDENT, Binds, Code, call, list_of, string
from houdini.tasks.inputs.columns import level_key
from houdini.tasks.spec.declaration import SCALARS
from houdini.tasks.tables.numbers import read_number

_WIDTH = 96
_EMPTY_TO_PANDAS = frozenset({"NA", "N/A", "n/a", "None", "NULL", "null", "NaN", "nan"})


def python_file(formula: StoredFormula) -> str:
    helpers = _Helpers()
    predict = _predict(formula, NumpyTranslator(formula, [*helpers.names, "frame"]))
    imports, definitions = helpers.needed_by(predict)
    return "\n\n\n".join([f"{_docstring(formula)}\n\n{imports}", predict, *definitions]) + "\n"


def _predict(formula: StoredFormula, translator: NumpyTranslator) -> str:
    value = translator.translated()
    steps, table = _prediction(formula, value, translator)
    if lists := translator.columns_of_lists.values():
        table = call("without_rows", table, " | ".join(f"{name}.is_missing" for name in lists))
    tables = {v.name: translator.identifier(v.name) for v in formula.variables if v.declared.key}
    readings = [line for v in formula.variables for line in _readings(v, tables, translator)]
    body = [
        '"""A DataFrame of predictions, with the index of `frame`."""',
        *readings,
        'with np.errstate(all="ignore"):',
        *(indent(step, INDENT) for step in steps),
        f"return {table.text}",
    ]
    parameters = ", ".join(f"{name}: pd.DataFrame" for name in ("frame", *tables.values()))
    header = f"def predict({parameters}) -> pd.DataFrame:"
    return "\n".join([header, *(indent(statement, INDENT) for statement in body)])


def _prediction(
    formula: StoredFormula, value: Code, translator: NumpyTranslator
) -> tuple[list[str], Code]:
    """The statements that compute the formula, and the table that they lead to."""
    outcome_type, text = formula.model.task.outcome_type, value.operand(Binds.COMPARISON)
    if not formula.classes:
        name = translator.identifier(outcome_type.prediction_name)
        table = call("number_table", "frame", string(outcome_type.prediction_name), name)
        return [f"{name} = {f'np.exp({text})' if formula.outcome_kind == 'Count' else text}"], table
    # `decode` decides whether the classes are numbers or text.
    certain = outcome_type.decode(formula.model.outcome, np.eye(len(formula.classes)))
    labels = certain[outcome_type.prediction_name].tolist()
    classes = list_of(string(label) if isinstance(label, str) else str(label) for label in labels)
    if formula.outcome_kind != "Bool":
        name = translator.identifier("probabilities")
        return [f"{name} = {text}"], call("class_table", "frame", classes, name)
    odds, chance = translator.identifier("log_odds"), translator.identifier("probability")
    steps = [f"{odds} = {text}", f"{chance} = logistic({odds})"]
    return steps, call("class_table", "frame", classes, f"[1 - {chance}, {chance}]")


def _readings(
    variable: Variable, tables: dict[str, str], translator: NumpyTranslator
) -> Iterator[str]:
    """The statements that assign a variable's locals. `tables` are the parameters for visits."""
    name, declared = variable.name, variable.declared
    if declared.kind == "Graph" or not (declared.item.name in SCALARS or declared.fields):
        raise HoudiniError(
            f"The formula reads '{name}', a {declared.type}, which takes more than NumPy and "
            "pandas. Export it as a .pt2 file."
        )
    if not variable.is_collection:
        yield from _values(variable, "frame", translator)
        return
    local, parts = translator.columns_of_lists[name], _fields(variable, translator.formula)
    if declared.key:
        options = [f"order={string(declared.order)}"] if declared.order else []
        options += [] if declared.until is None else [f"until={declared.until!r}"]
        lists = call("VisitTable", "frame", tables[name], string(declared.key), *options)
    else:
        fields = [list_of(map(string, declared.fields))] if declared.fields else []
        lists = call("ListColumn", "frame", string(name), *fields)
    yield f"{local} = {lists.text}"
    for part in parts or [variable]:
        yield from _values(part, f"{local}.items", translator)


def _fields(variable: Variable, formula: StoredFormula) -> list[Variable]:
    return [formula.variable(item_name(variable.name, label)) for label in variable.declared.fields]


def _values(variable: Variable, source: str, translator: NumpyTranslator) -> Iterator[str]:
    name, (function, options) = variable.name, _reader(variable)
    label = string(variable.field[1] if variable.field else name)
    if name in translator.values:
        filled = call(function, source, label, *options, f"fill={_literal(variable.fill)}")
        yield f"{translator.values[name]} = {filled.text}"
    if name in translator.missing:
        is_missing = call("pd.isna", call(function, source, label, *options))
        yield f"{translator.missing[name]} = {is_missing.text}"


def _reader(variable: Variable) -> tuple[str, list[str]]:
    """The function of `standalone.py` that reads a variable, and its options."""
    declared, levels = variable.declared, variable.levels
    codes = [number for code in declared.missing if (number := _as_number(code)) is not None]
    missing = [f"missing={list_of(map(repr, codes))}"] if codes else []
    if variable.is_real:
        return "read_numbers", missing
    if declared.cuts:
        names = map(variable.encoding.stand_in, declared.classes)
        bins = list_of(string(name) if name in levels else "None" for name in names)
        cuts = list_of(map(repr, declared.cuts))
        return "read_bins", [f"cuts={cuts}", f"levels={bins}", *missing]
    pairs = (
        f"{_literal(cell)}: {'None' if level is None else string(level)}"
        for cell, level in _cells_of_levels(variable).items()
    )
    return "read_levels", [f"levels={{{', '.join(pairs)}}}"]


def _cells_of_levels(variable: Variable) -> dict[str | float, str | None]:
    """The cells that stand for each level, or for None: its text, and its number if it has one."""
    texts: dict[str, str | None] = dict.fromkeys(variable.declared.missing)
    texts |= variable.encoding.stand_ins | {level: level for level in variable.levels}
    numbers = {text: _as_number(text) for text in texts}
    for text in texts if variable.declared.item.name == "Bool" else ():
        if level_key(text) in ("false", "true"):  # which pandas reads as False and True
            numbers[text] = float(level_key(text, True))
    # As numbers, the codes 3.1 and 3.10 cannot be told apart, so they must be text.
    uses = Counter(numbers.values())
    cells = dict[str | float, str | None](texts.items())
    cells |= {n: texts[text] for text, n in numbers.items() if n is not None and uses[n] == 1}
    return cells


def _as_number(text: str) -> float | None:
    number = read_number(text, ".")
    return number if number is not None and np.isfinite(number) else None


def _literal(value: float | str) -> str:
    return string(value) if isinstance(value, str) else repr(value)


def _docstring(formula: StoredFormula) -> str:
    outcome = string(formula.model.task.outcome_name)
    meanings = {
        "Real": f"The formula gives {outcome}:",
        "Survival": f"The formula gives the risk of {outcome}: its log hazard, up to a constant.",
        "Count": f"The formula gives the log rate of {outcome}, and `predict` the rate itself.",
        "Bool": f"The formula gives the log odds that {outcome} is "
        f"{''.join(map(string, formula.classes[-1:]))}:",
    }
    meaning = meanings.get(formula.outcome_kind, f"The formula gives the classes of {outcome}:")
    paragraphs = [
        "A formula that Houdini learnt, as `predict(frame)`. It needs only NumPy and pandas.",
        _wrapped(meaning),
        _wrapped(formula.text, INDENT, INDENT),
        "A row where the formula is undefined, or a list is missing, gets an empty prediction.",
    ]
    if columns := [_describe(variable, formula) for variable in formula.variables]:
        paragraphs += [
            "The frame needs these columns, in which NaN is missing. Text for a number, or a\n"
            "level that training never saw, raises a ValueError.",
            "\n".join(_wrapped(line, "- ", "  ") for line in columns),
        ]
    text = "\n\n".join(paragraphs).replace("\\", "\\\\")
    return '"""' + re.sub('"{3,}', lambda quotes: '\\"' * len(quotes[0]), text) + '\n"""'


def _describe(variable: Variable, formula: StoredFormula) -> str:
    declared = variable.declared
    if declared.fields:
        fields = f"the fields {', '.join(map(string, declared.fields))}, as far as it reads them"
        if declared.key is None:
            return f"{string(variable.name)}: lists of dicts with {fields}."
        return (
            f"{string(declared.key)}: the key to a further argument, the DataFrame "
            f"{string(variable.name)}. That has a row for each visit, with the key and {fields}."
        )
    kind = "numbers" if variable.is_real or variable.declared.cuts else "levels"
    if unit := formula.model.units.get(variable.name):
        kind += f", in {unit}"
    if variable.is_collection:
        kind = f"lists of {kind}"
    sentences = [
        f"{string(variable.name)}: {kind}.",
        f"A missing {'item' if variable.is_collection else 'value'} counts as "
        f"{_literal(variable.fill)}.",
    ]
    if codes := variable.declared.missing:
        sentences.append(f"These are missing too: {', '.join(map(string, codes))}.")
    for image, seen in formula.model.task.images.items():
        if variable.name in formula.model.discovered:
            raise HoudiniError(
                f"The formula reads '{variable.name}', which only the run's CNN can supply. Export "
                "it as a .pt2 file."
            )
        if variable.name in seen.visible:
            sentences.append(
                f"Houdini reads it from the image {string(image)}. Here it must be a column."
            )
    if variable.name in formula.model.bag_of:
        sentences.append("`houdini explain` writes this column for any table, in variables.csv.")
    if lost := sorted(_EMPTY_TO_PANDAS.intersection(variable.levels)):
        sentences.append(
            f"To keep the level {string(lost[0])}, give pd.read_csv keep_default_na=False."
        )
    return " ".join(sentences)


def _wrapped(text: str, first: str = "", later: str = "") -> str:
    printable = "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)
    return fill(
        printable,
        _WIDTH,
        initial_indent=first,
        subsequent_indent=later,
        break_long_words=False,
        break_on_hyphens=False,
    )


class _Helpers:
    """The source of `standalone.py` and of its `Lists`, by the names that they define."""

    def __init__(self) -> None:
        self.imports: list[tuple[ast.Import | ast.ImportFrom, bool]] = []
        """Each with whether a blank line precedes it."""
        self.definitions: dict[str, tuple[ast.stmt, str]] = {}
        for package, file in (("houdini.common", "ragged.py"), (__package__, "standalone.py")):
            text = files(package).joinpath(file).read_text(encoding="utf-8")
            lines = text.split("\n")
            for statement in ast.parse(text).body:
                source = "\n".join(lines[statement.lineno - 1 : statement.end_lineno])
                match statement:
                    case ast.Import() | ast.ImportFrom() if package == __package__:
                        if "houdini" not in source:
                            self.imports.append((statement, not lines[statement.lineno - 2]))
                    case ast.FunctionDef(name) | ast.ClassDef(name) | ast.Assign([ast.Name(name)]):
                        self.definitions[name] = statement, source

    @property
    def names(self) -> list[str]:
        aliases = (alias for statement, _ in self.imports for alias in statement.names)
        return [*self.definitions, *(alias.asname or alias.name for alias in aliases), "float"]

    def needed_by(self, code: str) -> tuple[str, list[str]]:
        """The imports and the definitions that the code uses, directly or not."""
        used, pending = set[str](), [ast.parse(code).body[0]]
        while pending:
            names = {n.id for n in ast.walk(pending.pop()) if isinstance(n, ast.Name)} - used
            pending += [self.definitions[name][0] for name in names & self.definitions.keys()]
            used |= names
        definitions = [source for name, (_, source) in self.definitions.items() if name in used]
        imports = []
        for statement, is_apart in self.imports:
            if aliases := [a for a in statement.names if (a.asname or a.name) in used]:
                start = f"from {statement.module} " if isinstance(statement, ast.ImportFrom) else ""
                gap = "\n" if is_apart else ""
                imports.append(f"{gap}{start}import {', '.join(map(ast.unparse, aliases))}")
        return "\n".join(imports).strip(), definitions
