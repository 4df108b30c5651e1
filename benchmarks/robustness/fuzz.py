"""Fuzz the language or the task loader: anything but a HoudiniError is a find.

pip install atheris
python benchmarks fuzz language|task [libFuzzer's options, such as -max_total_time=300]
"""

import re
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

import atheris

with atheris.instrument_imports(include=["houdini"]):
    from houdini.errors import HoudiniError
    from houdini.language.checker import check, check_sketch
    from houdini.language.primitives import BUILT_IN
    from houdini.language.scope import Scope
    from houdini.language.syntax.parser import parse, parse_type
    from houdini.language.syntax.printer import show
    from houdini.tasks.spec import declaration, schema, settings
    from houdini.tasks.spec.task import load_task

ROOT = Path(__file__).parents[2]
SCOPE = Scope(
    parse_type("Real"),
    ("a", "b"),
    {
        "xs": parse_type("List[Real]"),
        "g": parse_type("Graph[Bool]"),
        "i": parse_type("Image[1,8,8]"),
    },
    {"i": ("v",)},
)
PROGRAMS = [
    'mlp(filter({a, "b"}, concat(cnn(i), columns)))',
    "fold(add(compose(linear, mlp[Tensor[3, 2]])), zeros, filter(hard(mlp), xs))",
    "pool(map(?, repeat(3, conv(pool), xs)))",
    "branch(soft(linear), columns, spline(columns), ?[Real])",
    "fold(mlp, zeros, map(@digit.tuned, g))",
    "(List[Category[3]], c[a]) -> Pred[Variable]",
]
GRAMMAR = {
    "term": [
        *(
            "columns",
            "?",
            "?[<type>]",
            "<name>",
            "<name>[<type>]",
            "<number>",
            "{a}",
            "{<name>, b}",
        ),
        *("<name>(<term>)", "<name>(<term>, <term>)", "<name>[<type>](<term>)", "<name>()"),
        *("<name>(<term>, <term>, <term>)", "<name>(<term>, <term>, <term>, <term>)"),
        *("<name>(<term>, <term>)(<term>)", '"<name>"', '"\\u<number>d80"'),
    ],
    "name": [*BUILT_IN, "a", "b", "xs", "g", "i", "v", "y", "columns", "@m", "@m.tuned"],
    "number": ["2", "0", "1", "3", "1000", "999999999"],
    "type": [
        *("Real", "Bool", "Survival", "Category", "Ordinal[<number>]", "Variables", "Count", "a"),
        *(
            "List[<type>]",
            "Graph[<type>]",
            "c[<type>]",
            "Tensor[<number>]",
            "Tensor[n]",
            "Variable",
        ),
        *("Image[<number>, 8, <number>]", "Pred[<type>]", "Visible[<type>]", "Initial[<type>]"),
        *("(<type>, <type>)", "<type> -> <type>", "Ordinal", "Category[<number>]"),
    ],
    "task": [
        '[data]\ntable = "t"\n<data>\n[inputs]\na = <declared>\nb = "Real"\n[outcome]\n'
        "y = <declared>\n[search]\n<search>\n[training]\n<training>\n[causes]\n<causes>"
    ],
    "declared": [
        '"Real"',
        '"<type>"',
        '{ type = "<type>", <key> }',
        '{ type = "<type>", <key>, <key> }',
    ],
    "value": [
        *('"a"', "<number>", "-1", "0.5", "nan", "inf", "true", '""', '"<name>"', '"<term>"', "[]"),
        *("[<value>]", "[<value>, <value>]", "[<value>, <value>, <value>]", "{ v = <declared> }"),
        *("{ v = <value> }", "1979-05-27", "9" * 400, '"{}"'),
    ],
    "key": [f"{key} = <value>" for key in declaration.Declaration.model_fields],
    **{
        name: ["", "", *(f"{key} = <value>" for key in section.model_fields)]
        for name, section in {
            "data": schema.DataSection,
            "search": settings.SearchSettings,
            "training": settings.TrainingSettings,
            "causes": settings.CauseSettings,
        }.items()
    },
}


def drawn(source: atheris.FuzzedDataProvider, symbol: str, depth: int = 0) -> str:
    """Text from a rough grammar, which gets past the lexer far more often than bytes do."""
    options = GRAMMAR[symbol] if depth < 6 else GRAMMAR[symbol][:1]
    return re.sub(
        r"<(\w+)>", lambda part: drawn(source, part[1], depth + 1), source.PickValueInList(options)
    )


def text_of(data: bytes, symbol: str) -> str:
    is_drawn = data[:1].isupper() or not data[:1].isascii()
    return (
        drawn(atheris.FuzzedDataProvider(data), symbol)
        if is_drawn
        else data.decode(errors="replace")
    )


def language(data: bytes) -> None:
    text = text_of(data, "term")
    for read in (
        parse_type,
        lambda text: check(text, SCOPE),
        lambda text: check_sketch(text, SCOPE),
    ):
        with suppress(HoudiniError):
            read(text)
    try:
        term = parse(text)
    except HoudiniError:
        return
    assert show(parse(show(term))) == show(term)


def task(data: bytes) -> None:
    (path := Path(scratch.name, "task.toml")).write_text(text_of(data, "task"), encoding="utf-8")
    with suppress(HoudiniError):
        load_task(path).with_settings(causes={"alpha": 0.1})


if __name__ == "__main__":
    scratch, which = tempfile.TemporaryDirectory(), sys.argv[1]
    (corpus := Path(scratch.name, "corpus")).mkdir()
    tasks = [path.read_text(encoding="utf-8") for path in ROOT.glob("examples/*/*.toml")]
    tasks += [f"{tasks[0]}\n[search]\nsketch = '{program}'\n" for program in PROGRAMS]
    for number, text in enumerate(PROGRAMS if which == "language" else tasks):
        (corpus / str(number)).write_text(text, encoding="utf-8")
    atheris.Setup(
        [sys.argv[0], str(corpus), *sys.argv[2:]], {"language": language, "task": task}[which]
    )
    atheris.Fuzz()
