"""A run on disk: what predicting from it imports, and its checkpoints."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch

import houdini
from helpers import write_task
from houdini.runs.checkpoints import Checkpoints, RunKey, digest
from houdini.synthesis.scheduling.jobs import JobResult

STORED = Path(__file__).parents[1] / "format-1"
PREDICT = """
import sys, houdini
houdini.load_run(sys.argv[1]).predict(sys.argv[2])
print(*sys.modules)
"""


@pytest.mark.slow(4)
def test_predicting_from_a_stored_run_imports_nothing_of_the_search():
    line = [sys.executable, "-c", PREDICT, STORED / "first", STORED / "data.csv"]
    imported = subprocess.check_output(line, text=True).split()
    assert "houdini.runs.predict" in imported
    assert [name for name in imported if name.startswith("houdini.synthesis")] == []


def test_a_digest_follows_the_contents_and_their_boundaries():
    assert digest(np.arange(3), "a") == digest(np.arange(3), "a")
    assert len({digest("ab", "c"), digest("a", "bc"), digest(("a", "bc")), digest("a", "bd")}) == 4


def test_a_damaged_checkpoint_is_computed_again(tmp_path):
    def value(number):
        return Checkpoints(tmp_path).tensors("key", lambda: {"x": torch.tensor(number)})["x"]

    assert (value(1), value(2)) == (1, 1)
    (tmp_path / "key.safetensors").write_bytes(b"cut short")
    assert value(3) == 3


def test_an_interrupted_run_of_format_1_keeps_its_key_and_its_scores(tmp_path):
    task = houdini.load_task(write_task(tmp_path, ""))
    assert RunKey.of(task.spec, "", 0, []).task == "58f2a14734fcdb38c20f2ad200aec805"
    estimate = {"value": 0.5, "draws": [0.4], "tolerance": 0.0}
    score = {"loss": estimate, "fid": estimate, "size": 2, "tier": 0, "learnt": 7}
    stored = {"programs": [{"steps": 9, "standing": score, "failure": None, "curve": []}]}
    text = torch.frombuffer(bytearray(json.dumps(stored).encode()), dtype=torch.uint8)
    result = JobResult.of_tensors({"records": text})
    assert result.programs[0].score.n_parameters == 7
    assert json.loads(result.as_tensors()["records"].numpy().tobytes()) == stored
