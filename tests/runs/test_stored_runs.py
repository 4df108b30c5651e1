"""A run on disk: what predicting from it imports, and its checkpoints."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import torch

from houdini.runs.checkpoints import Checkpoints, digest

STORED = Path(__file__).parents[1] / "format-1"
PREDICT = """
import sys, houdini
houdini.load_run(sys.argv[1]).predict(sys.argv[2])
print(*sys.modules)
"""


def test_predicting_from_a_stored_run_imports_nothing_of_the_search():
    line = [sys.executable, "-c", PREDICT, STORED / "first", STORED / "data.csv"]
    imported = subprocess.check_output(line, text=True).split()
    assert "houdini.runs.predicting.outputs" in imported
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
