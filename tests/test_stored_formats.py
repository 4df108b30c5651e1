"""What a release stored must open whole in every later one."""

import shutil
from pathlib import Path

import pandas as pd
import pytest

import houdini
from houdini.vision.harmonising.records import Harmonisation

WITH_REPORTS = True


@pytest.fixture
def stored(tmp_path):
    return shutil.copytree(Path(__file__).parent / "format-1", tmp_path / "stored")


@pytest.mark.parametrize(("name", "times"), [("first", []), ("second", [100])])
def test_a_run_folder_predicts_as_it_did_and_can_be_reported(stored, name, times):
    run = houdini.load_run(stored / name)
    expected = pd.read_csv(stored / f"{name}-predictions.csv", index_col="line")
    pd.testing.assert_frame_equal(
        run.predict(stored / "data.csv", times=times), expected, atol=1e-4
    )
    assert run.program().program in run.write_report().read_text(encoding="utf-8")
    assert list(houdini.enumerate_programs(stored / f"{name}.toml")) == [run.program().program]


def test_the_library_lends_its_modules_and_takes_the_runs(stored):
    library = houdini.Library(stored / "library")
    assert sorted(library.modules()) == ["scan_reader", "y"]
    assert sorted(library.add_run(stored / "first")) == ["scan_reader", "y"]
    task = houdini.load_task(stored / "first.toml")
    reusing = task.with_settings(search={"program": "@y(concat(cnn(scan), columns))"})
    result = houdini.run(reusing, stored / "new", library=library, report=False).result
    assert result.library.used == ["scan_reader", "y"]
    assert result.programs[0].loss.test < result.baseline.loss.test / 2


@pytest.fixture
def added(tmp_path):
    """The files and keys that later releases added to format 1."""
    return shutil.copytree(Path(__file__).parent / "format-1-additions", tmp_path / "added")


@pytest.mark.parametrize("name", ["count", "competing", "shortcut", "synthesis"])
def test_a_run_of_each_later_kind_predicts_as_it_did_and_can_be_scored(added, name):
    run, table = houdini.load_run(added / name), added / f"{name}.csv"
    options = {"competing": {"times": [1]}, "synthesis": {"harmonise": added / "library/site"}}
    expected = pd.read_csv(added / f"{name}-predictions.csv", index_col="line")
    predicted = run.predict(table, **options.get(name, {}))
    pd.testing.assert_frame_equal(predicted, expected, atol=1e-3, check_dtype=False)
    assert {"program", "constant"} <= run.score(table).overall.scores.keys()
    assert houdini.load_task(added / f"{name}.toml").spec.outcome_name == run.result.data.outcome


def test_a_validation_and_a_shortcut_are_still_reported(added):
    pages = (houdini.load_run(added / name).write_report() for name in ("count", "shortcut"))
    validated, with_shortcut = (page.read_text(encoding="utf-8") for page in pages)
    assert "houdini validate count.toml" in validated
    assert "image_shortcut" in with_shortcut


def test_the_later_modules_and_records_open(added):
    assert sorted(houdini.Library(added / "library").modules()) == ["image_reader", "site"]
    stored = (added / "harmonised/harmonisation.json").read_bytes()
    assert len(Harmonisation.model_validate_json(stored).winners) == 300


@pytest.fixture
def released(tmp_path):
    """Two runs and their library, as version 0.1.0 last wrote them."""
    return shutil.copytree(Path(__file__).parent / "release-0.1.0", tmp_path / "released")


@pytest.mark.parametrize(("name", "times"), [("formula", []), ("survival", [1])])
def test_a_run_of_0_1_0_predicts_as_it_did_and_can_be_scored_and_reported(released, name, times):
    run, table = houdini.load_run(released / name), released / "data.csv"
    expected = pd.read_csv(released / f"{name}-predictions.csv", index_col="line")
    pd.testing.assert_frame_equal(run.predict(table, times=times), expected)
    assert {"program", "boosting", "constant"} <= run.score(table).overall.scores.keys()
    assert "Houdini 0.1.0" in run.write_report().read_text(encoding="utf-8")


def test_a_library_of_0_1_0_lends_its_formula(released):
    task = houdini.load_task(released / "formula.toml")
    reusing = task.with_settings(search={"program": "@y(columns)"})
    run = houdini.run(reusing, released / "new", library=released / "library", report=False)
    expected = pd.read_csv(released / "formula-predictions.csv", index_col="line")
    pd.testing.assert_frame_equal(run.predict(released / "data.csv"), expected, atol=1e-4)


def test_another_versions_run_is_not_continued_as_a_validation_or_a_sequence(released):
    task = released / "formula.toml"
    with pytest.raises(houdini.HoudiniError, match="the version changed"):
        houdini.validate(task, released / "formula")
    shutil.copytree(released / "formula", released / "1-y")
    with pytest.raises(houdini.HoudiniError, match="the version changed"):
        houdini.run_sequence([task, released / "survival.toml"], released)


@pytest.fixture
def second(tmp_path):
    """A run of each kind that version 0.2.0 added, and their library."""
    return shutil.copytree(Path(__file__).parent / "release-0.2.0", tmp_path / "second")


@pytest.mark.parametrize("name", ["errors", "abstracted", "visits", "bag", "pairs"])
def test_a_run_of_0_2_0_predicts_as_it_did_and_can_be_scored_and_reported(second, name):
    run, table = houdini.load_run(second / name), second / "data.csv"
    expected = pd.read_csv(second / f"{name}-predictions.csv", index_col="line")
    predicted = run.predict(table, times=[1] if name == "visits" else [])
    pd.testing.assert_frame_equal(predicted, expected, atol=1e-4)
    assert {"program", "constant"} <= run.score(table).overall.scores.keys()
    assert "Houdini 0.2.0" in run.write_report().read_text(encoding="utf-8")
    assert houdini.load_task(second / f"{name}.toml").spec.outcome_name == run.result.data.outcome
    assert (run.validation is not None) == (name == "bag")


@pytest.mark.parametrize(
    ("name", "program"),
    [
        ("abstracted", "3 * sqrt(@index(columns))"),
        ("pairs", "@total_reader(left) + @total_reader(right)"),
    ],
)
def test_a_library_of_0_2_0_lends_its_abstraction_and_its_reader(second, name, program):
    task = houdini.load_task(second / f"{name}.toml").with_settings(search={"program": program})
    run = houdini.run(task, second / "new", library=second / "library", report=False)
    expected = pd.read_csv(second / f"{name}-predictions.csv", index_col="line")
    pd.testing.assert_frame_equal(run.predict(second / "data.csv"), expected, atol=1e-3)
