import runpy
from importlib import import_module
from pathlib import Path

import pytest

HERE = Path(__file__).parents[1] / "benchmarks"
COMMAND = runpy.run_path(str(HERE / "__main__.py"))


def test_names_choose_benchmarks_and_other_words_are_arguments():
    def chosen(*words):
        return {each.name: each.arguments for each in COMMAND["chosen"](words, Path("my data"))}

    assert chosen("score", "linear", "-n", "3") == {"score": ("linear", "-n", "3")}
    assert chosen("robustness", "pc") == {"killed": (), "pc": ("my data/sachs",)}
    with pytest.raises(SystemExit, match="no benchmark 'scores'"):
        chosen("scores")


def test_every_benchmark_can_be_imported():
    paths = [each.path for each in COMMAND["catalogue"]() if each.name != "fuzz"]
    assert len(paths) >= 20
    for path in paths:
        import_module(".".join(path.relative_to(HERE).with_suffix("").parts))
