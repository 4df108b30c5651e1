"""Fuzz the language or the task loader: anything but a HoudiniError is a find.

pip install atheris
python benchmarks/fuzz.py language|task [libFuzzer's options, such as -max_total_time=300]
"""

import sys
import tempfile
from contextlib import suppress
from pathlib import Path

import atheris

with atheris.instrument_imports(include=["houdini"]):
    from houdini.errors import HoudiniError
    from houdini.language.checker import check, check_sketch
    from houdini.language.parser import parse, parse_type
    from houdini.language.printer import show
    from houdini.language.scope import Scope
    from houdini.tasks.task import load_task

ROOT = Path(__file__).parent.parent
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


def language(data: bytes) -> None:
    text = data.decode(errors="surrogateescape")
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
    (path := Path(scratch.name, "task.toml")).write_bytes(data)
    with suppress(HoudiniError):
        load_task(path).with_settings()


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
