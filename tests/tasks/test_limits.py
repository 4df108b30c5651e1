import pytest

import houdini
from helpers import trial, write_task


@pytest.mark.parametrize(
    ("limit", "message"),
    [
        ("houdini.tasks.tables.table.MOST_ROWS", "has about 400 rows, and 1 is the most"),
        ("houdini.tasks.data.cohort.MOST_INPUTS", "inputs, and 1 is the most"),
        ("houdini.workflows.running.MOST_KEPT", "keep: 1 is the most"),
    ],
)
def test_input_past_a_limit_is_refused_before_anything_is_written(
    tmp_path, monkeypatch, limit, message
):
    monkeypatch.setattr(limit, 1)
    with pytest.raises(houdini.HoudiniError, match=message):
        houdini.run(write_task(tmp_path, trial()), tmp_path / "run")
    assert not (tmp_path / "run").exists()
