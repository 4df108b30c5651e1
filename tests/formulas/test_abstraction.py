"""A library finds what its formulas share, and later tasks use it only where it helps."""

import re
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import houdini
from helpers import command
from houdini.common.encoding import Encoding
from houdini.formulas.abstraction.compression import Stored, shared_parts
from houdini.language.syntax.parser import parse

NAMES = [*"abcdef", "xs"]
ENCODINGS = {name: Encoding(name=name, kind="Real", mean=2, scale=0.5) for name in NAMES}


def shared(*texts, known=()):
    library = [Stored(t, parse(t), ENCODINGS, {"xs": []}, t in known) for t in (*texts, *known)]
    with np.errstate(all="ignore"):
        return [str(uses[0].positive) for uses in shared_parts(library)]


@pytest.mark.parametrize(
    ("texts", "expected"),
    [
        (["3 * (7 - a) * b / c + e", "f * (14.1 * b / c - 2 * a * b / c)"], [{*"abc"}]),
        (
            ["a * b / (c + 0.5 * d) - log(e)", "2 * sqrt(a) * sqrt(b) / sqrt(2 * c + d)"],
            [{*"abcd"}],
        ),
        (["a * exp(-0.5 * b / c) + f", "d * exp(-2 * e / f) + a^2"], [{*"abc"}]),
        (["a + 2 * mean(map(item^2, xs))", "b * mean(map(item^2, xs))"], [{"xs"}]),
        (["a * b + c", "log(d) + e^2"], []),
    ],
)
def test_parts_are_shared_up_to_algebra_a_factor_constants_and_inputs(texts, expected):
    names = [{*re.findall(r"\w+", part)} & {*NAMES} for part in shared(*texts)]
    assert names == expected


def test_what_the_library_holds_is_not_found_again():
    texts = "a * b / (c + 0.5 * d) + e", "f * a * b / (c + 0.5 * d)"
    assert shared(*texts, known=["a * b / (d + 2 * c)"]) == []


def table(rows, formula, seed, noise=0.02):
    rng = np.random.default_rng([seed, rows])
    frame = pd.DataFrame(rng.uniform(1, 3, (rows, 6)), columns=list("abcdef"))
    return frame.assign(y=rng.normal(frame.eval(formula), noise))


def run_on(folder, frame, library=None, program=None):
    inputs, sections = (
        dict.fromkeys(frame.columns.drop("y"), "Real"),
        {"search": {"program": program}},
    )
    task = houdini.make_task(frame, inputs, {"y": "Real"}, training={"steps": 10}, **sections)
    return houdini.run(task, folder, library=library)


@pytest.fixture(scope="module")
def stocked(tmp_path_factory):
    folder = tmp_path_factory.mktemp("library")
    for seed, use in enumerate(["a * b / (c + 0.7 * d) + e", "f * a * b / (2 * c + 1.4 * d)"]):
        run_on(folder / str(seed), table(100, use, seed), folder / "library", use)
    return folder / "library"


@pytest.fixture
def library(stocked, tmp_path):
    return houdini.Library(shutil.copytree(stocked, tmp_path / "library"))


def test_a_small_task_is_written_in_terms_of_a_renamed_abstraction(library, tmp_path):
    library.rename("index", "clearance")
    frame = table(30, "2 * sqrt(a * b / (c + 0.7 * d)) - 0.5 * e", 2)
    run = run_on(tmp_path / "run", frame, library)
    short = run.program().abbreviation
    assert re.fullmatch(r"[\d.]+ \* sqrt\(clearance\) - 0.5 \* e", short.formula)
    assert run.result.library.used == ["clearance"]
    assert (
        f"clearance = {short.definitions['clearance']}".replace("*", "×")
        in command("show", run.folder).stdout
    )
    shown = " ".join(command("library", "show", library.folder, "clearance").stdout.split())
    assert "Abstracted from y, y_2 Used by y, y_2, y_3" in shown


def test_an_abstraction_takes_other_inputs_and_on_evidence_other_constants(library, tmp_path):
    frame = (
        table(18, "5 * f * c / (a + 2 * e)", 2, 0.005)
        .add_prefix("new_")
        .rename(columns={"new_y": "y"})
    )
    (definition,) = (
        run_on(tmp_path / "run", frame, library).program().abbreviation.definitions.values()
    )
    assert definition in (
        "new_c * new_f / (new_a + 2 * new_e)",
        "new_f * new_c / (new_a + 2 * new_e)",
    )


def test_a_sketch_can_call_an_abstraction(library, tmp_path):
    frame = table(40, "3 * a * b / (c + 0.7 * d)", 2)
    run = run_on(tmp_path / "run", frame, library, "const * @index(columns)")
    assert run.predict(frame).prediction.to_numpy() == pytest.approx(frame.y, abs=0.1)


def test_an_unrelated_task_gets_the_formula_that_it_gets_alone(library, tmp_path):
    frame = table(40, "2 * log(a) + 0.5 * f", 3, 0.1)
    alone, helped = run_on(tmp_path / "a", frame), run_on(tmp_path / "b", frame, library)
    assert helped.program().formula == alone.program().formula
    # The library has the formula that the held-out rows did not shape.
    assert library.module("y_3").architecture.program == helped.result.scored.formula


def test_a_released_library_gains_abstractions_from_its_formulas(tmp_path):
    released = shutil.copytree(Path(__file__).parents[1] / "release-0.1.0", tmp_path / "old")
    library = houdini.Library(released / "library")
    before = library.modules()
    program = f"2 * ({before['y'].architecture.program})"
    task = houdini.load_task(released / "formula.toml").with_settings(search={"program": program})
    assert "index" in houdini.run(task, tmp_path / "run", library=library).result.library.added
    assert before.items() <= library.modules().items()
