"""What the first release stored must open whole in every later one."""

import shutil
from pathlib import Path

import pandas as pd
import pytest

import houdini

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
