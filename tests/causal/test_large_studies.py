"""What keeps many inputs or rows cheap must not change the verdict."""

import re
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import houdini
from helpers import chain
from houdini.causal.icp import data_checks, idle
from houdini.causal.icp.subsets import subsets
from houdini.causal.invariance.score import ScoreInvarianceTest
from houdini.causal.records import Gradients
from houdini.causal.selection.screening import Screen
from houdini.causal.selection.stability import varying_slopes
from houdini.report.causes import describe_causes
from houdini.report.text import console
from houdini.synthesis.causes.analysis import analyse, study_of
from houdini.synthesis.causes.guidance import CausalGuidance
from houdini.tasks.builtin.intervened_mnist import draw_table
from houdini.tasks.data.cohort import read_cohort
from simulations import problems


def study(table):
    return study_of(read_cohort(houdini.init_task(table, "y", "site")))


def with_idle_columns(table, count):
    noise = np.random.default_rng(0).normal(size=(len(table), count))
    return table.join(pd.DataFrame(noise).add_prefix("idle"))


@pytest.mark.parametrize("family", ["linear", "binary", "survival"])
@pytest.mark.verify
def test_leaving_out_idle_inputs_adds_no_certificate_and_loses_few(family, tmp_path, monkeypatch):
    monkeypatch.setitem(
        problems.FAMILIES, family, replace(problems.FAMILIES[family], inputs=7, rows=300)
    )
    kept = certified = skipped = 0
    for seed in range(3):
        task = problems.make(family, seed).write(tmp_path)
        monkeypatch.setattr(idle, "_FEW_VARIABLES", 12)
        every = houdini.find_causes(task)
        monkeypatch.setattr(idle, "_FEW_VARIABLES", 0)
        few = houdini.find_causes(task)
        assert set(few.certified) <= set(every.certified)
        kept, certified = kept + len(few.certified), certified + len(every.certified)
        skipped += every.sets_tested - few.sets_tested
    assert kept >= max(1, certified - 1)
    assert skipped > 100


@pytest.mark.parametrize("is_binary", [False, True])
def test_rough_p_values_are_near_the_fitted_ones(is_binary):
    table = with_idle_columns(chain(3000, shift=0.3), 3)
    found = study(table.assign(y=table.y > 0) if is_binary else table)
    test, given = ScoreInvarianceTest(found), found.subset(["unmoved"])
    extras = list(subsets(found.subset(["idle0", "idle1", "idle2"])))[1:]
    fitted = np.log([test.p_value(given | extra) for extra in extras])
    assert fitted.max() < -5
    assert np.log(test.rough_p_values(given, extras)) == pytest.approx(fitted, rel=0.2)


def test_a_cause_that_was_taken_for_idle_stops_a_false_certificate(monkeypatch):
    """Without the cause, its copy would be in every passing set."""
    table = with_idle_columns(chain(), 4)
    table["copy"] = table.moved + 0.01 * table.pop("noise")
    monkeypatch.setattr(idle, "_FEW_VARIABLES", 0)
    monkeypatch.setattr(
        "houdini.causal.icp.margin.idle_variables", lambda test, *_: test.study.subset(["moved"])
    )
    found = houdini.find_causes(table, "y", "site")
    assert (found.certified, found.sets_tested) == ([], 256)


def test_an_incomplete_variable_is_never_idle():
    table = with_idle_columns(chain(), 6)
    table.loc[:20, "idle0"] = np.nan
    found = study(table)
    names = found.names(
        idle.idle_variables(ScoreInvarianceTest(found), Screen(found), 0.05, frozenset())
    )
    assert names == ["noise", "idle1", "idle2", "idle3", "idle4", "idle5"]


def test_thinning_keeps_small_environments_and_every_large_group(monkeypatch):
    monkeypatch.setattr(data_checks, "MOST_ROWS_TESTED", 500)
    whole, notes = study(chain()), []
    environments = np.repeat([0, 1, 2], [1000, 400, 100])
    whole = replace(whole, environments=environments, groups=np.arange(1500) // 100)
    thinned = data_checks.balanced_sample(whole, 0, notes)
    assert np.bincount(thinned.environments).tolist() == [200, 200, 100]
    assert len(np.unique(thinned.groups)) == 15
    assert "500 of the 1,500 rows" in notes[0]


def test_with_more_inputs_than_rows_regressions_replace_the_network():
    table = with_idle_columns(chain(240, seed=2, shift=0).drop(columns="effect"), 300)
    table["varying"] = table.y * np.where(table.site == "a", 1, -1) + table.pop("noise") / 2
    found = houdini.find_causes(table, "y", "site")
    assert (found.basis, found.gradients) == ("within_environments", None)
    assert (found.plausible, found.unstable) == (["moved", "unmoved"], ["varying"])
    with (output := console()).capture() as printed:
        output.print(*describe_causes(found), sep="\n")
    assert printed.get().count("no evidence") < 60
    assert re.search(r"varying +unstable[^…]*… +and 2\d\d more", printed.get())


def test_idle_inputs_count_against_a_certificate_and_stay_open_to_experiment(monkeypatch):
    task = houdini.init_task(with_idle_columns(chain(), 3), "y", "site")
    task = task.with_settings(causes={"method": "active", "policies": ["ratio"]})
    every = houdini.find_causes(task)
    monkeypatch.setattr(idle, "_FEW_VARIABLES", 0)
    few = houdini.find_causes(task)
    assert few.sets_tested < every.sets_tested
    assert "idle0" in few.next_experiment.variables
    shifts = [found.certificates["moved"].lost_at_shift for found in (few, every)]
    assert shifts[0] == pytest.approx(shifts[1], rel=0.03)


@pytest.mark.parametrize(("outcome", "more"), [("y1", ()), ("y2", ("shift_x", "shift_y"))])
@pytest.mark.verify
def test_causes_that_the_fit_cannot_follow_are_still_what_the_top_program_reads(outcome, more):
    """With many rows and no noise, a misfit rejects the true set, and a noisier subset passes."""
    rng = np.random.default_rng(0)
    table = pd.DataFrame(draw_table(rng.integers(10, size=30_000), rng))
    inputs = table.loc[:, "experiment":"income"].astype({"digit": "category"})
    task = houdini.init_task(inputs.assign(y=table[outcome]), "y", "experiment")
    no_gradients = Gradients(variables={}, epsilon=0, rule="")
    guidance = CausalGuidance(analyse(read_cohort(task)), no_gradients, frozenset())
    assert guidance.plausible == {"digit", "occupation", "gender", "age", *more}
    assert guidance.eligibility(guidance.plausible).tier == 0
    if outcome == "y1":  # whose steps a finer basis can follow
        assert guidance.analysis.passes(guidance.plausible)


def test_a_cause_whose_slope_depends_on_another_is_not_unstable_among_many():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(3000, 10))).add_prefix("x")
    site = rng.integers(3, size=len(table))
    table["x1"] += site
    y = table.sum(axis=1) + table.x0 * table.x1 + rng.normal(size=len(table))
    for outcome, expected in ((y, []), (y + table.x2 * site, ["x2"])):
        found = study(table.assign(y=outcome, site=site.astype(str)))
        everything = found.all_variables
        unstable = varying_slopes(Screen(found), everything, everything.difference, 0.05)
        assert found.names(unstable) == expected
