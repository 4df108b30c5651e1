"""What a user registers reaches the command line and the workers, and a stored run outlives it."""

import re
from pathlib import Path

import numpy as np
import pytest

import houdini
from helpers import process, trial, write_task

PLUGIN = """
import os, pathlib, houdini, torch

class Scaled(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.factor = torch.nn.Parameter(torch.tensor(0.0))

    def forward(self, a, b):
        return self.factor * a + 0 * b

class Pooled(houdini.Objective):
    def updates(self, model, sampler):
        pathlib.Path(f"trained-in-{os.getpid()}").touch()
        loss = self.loss(model, sampler.pooled())
        yield houdini.Update(loss, loss)

class Listed(houdini.Strategy):
    def ask(self):
        texts = "scaled(dose, noise)", "fifth(dose, noise)", "linear(columns)"
        return list(map(self.check, texts))

houdini.register_primitive("scaled", "Real -> Real -> Real", Scaled)
houdini.register_primitive("fifth", "Real -> Real -> Real", lambda a, b: a / 5)
houdini.register_objective("pooled", Pooled)
houdini.register_strategy("listed", Listed)
"""
SETTINGS = """
[search]
strategy = "listed"
programs = 3
[training]
objective = "pooled"
steps = 90
seeds = 1
"""


@pytest.mark.verify
def test_a_plugin_runs_on_workers_and_only_its_primitives_are_needed_to_predict(tmp_path):
    (tmp_path / "mine.py").write_text(PLUGIN, encoding="utf-8")
    task = write_task(tmp_path, table := trial(), rest=SETTINGS)
    with pytest.raises(houdini.HoudiniError, match=r"there is no strategy 'listed'.*--plugin"):
        houdini.load_task(task)
    done = process("--plugin", "mine.py", "run", task, "--out", "run", "--workers", 2, cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    assert len(list(tmp_path.glob("trained-in-*"))) > 1

    run = houdini.load_run(tmp_path / "run")
    ranks = {program.program.partition("(")[0]: program.rank for program in run.result.programs}
    assert ranks.keys() == {"scaled", "fifth", "linear"}
    assert np.corrcoef(run.predict(table, rank=ranks["linear"]).prediction, table.y)[0, 1] > 0.9
    assert run.whatif(table, {"arm": "b"}, {"arm": "a"}).contrasts
    with pytest.raises(houdini.HoudiniError, match="'fifth', which is not registered"):
        run.predict(table, rank=ranks["fifth"])
    houdini.register_primitive("fifth", "(Real, Real) -> Real", lambda a, b: a / 5)
    assert np.allclose(run.predict(table, rank=ranks["fifth"]).prediction, table.dose / 5)


@pytest.mark.verify
def test_the_examples_in_the_docs_run(tmp_path, monkeypatch):
    page = (Path(__file__).parents[2] / "docs/reference/extending.md").read_text(encoding="utf-8")
    blocks = re.findall(r"```python\n(.*?)```", page, re.DOTALL)
    assert len(blocks) >= 5
    monkeypatch.chdir(tmp_path)
    exec("\n".join(blocks), {"__name__": "extending"})
