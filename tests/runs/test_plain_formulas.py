"""NumPy gives for a stored formula what torch gives."""

import random

import numpy as np
import pytest

import houdini
import list_programs
from houdini.runs.folder import RunFolder
from houdini.runs.predicting.formula import PlainFormula
from houdini.runs.predicting.inputs import read_inputs
from houdini.runs.predicting.networks import CompiledProgram
from houdini.runs.predicting.new_rows import open_for_run
from houdini.runs.predicting.outputs import open_program
from houdini.tasks.tables.formats import ReadOptions
from mixed_cohort import INPUTS, OUTCOMES, cohort, random_formula, run_of, with_gaps


def assert_alike(run, frame, formulas):
    folder = RunFolder(run.folder)
    for formula in formulas:
        ranked = run.program().model_copy(update={"formula": formula})
        plain, compiled = open_program(folder, ranked), CompiledProgram(folder, ranked)
        assert isinstance(plain, PlainFormula)
        names = list(plain.model.task.inputs)
        table = open_for_run(frame, names, ReadOptions(), plain.model)
        inputs = read_inputs(table, plain.model, names, {})
        ours, theirs = (np.nan_to_num(p.outputs(inputs), nan=np.inf) for p in (plain, compiled))
        np.testing.assert_allclose(ours, theirs, rtol=1e-5, atol=1e-6, err_msg=formula)
    np.testing.assert_array_equal(*(p.plain_features(inputs, names) for p in (plain, compiled)))


@pytest.mark.parametrize("kind", OUTCOMES)
def test_random_formulas_of_each_outcome(tmp_path, kind):
    (outcome, program), rng = OUTCOMES[kind], random.Random(kind)
    run = run_of(tmp_path, cohort(), INPUTS, outcome, program)
    formulas = [program.replace("x", random_formula(rng, 3)) for _ in range(25)]
    assert_alike(run, with_gaps(cohort()), formulas)


def test_random_programs_over_visits(tmp_path):
    table, search = list_programs.cohort(), {"program": "a"}
    task = houdini.make_task(table, list_programs.INPUTS, {"y": "Real"}, search=search)
    programs = list_programs.Programs(
        random.Random(0),
        dict.fromkeys(["xs", "ws"], 0) | {f"visits.{name}": 0 for name in list_programs.FIELDS},
    )
    formulas = [programs.summary().text for _ in range(60)]
    assert_alike(houdini.run(task, tmp_path), list_programs.cohort(seed=1), formulas)
