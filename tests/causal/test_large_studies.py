"""What keeps many inputs or rows cheap must not change the verdict."""

import re
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import houdini
from helpers import chain
from houdini.causal.evidence import data_checks
from houdini.report.causes import describe_causes
from houdini.report.text import console
from houdini.synthesis.causes.analysis import analyse, study_of
from houdini.synthesis.causes.guidance import CausalGuidance
from houdini.tasks.builtin.intervened_mnist import draw_table
from houdini.tasks.data.cohort import read_cohort
from houdini.tasks.spec.settings import SearchSettings


def study(table):
    return study_of(read_cohort(houdini.init_task(table, "y", "site")))


def with_idle_columns(table, count):
    noise = np.random.default_rng(0).normal(size=(len(table), count))
    return table.join(pd.DataFrame(noise).add_prefix("idle"))


def test_thinning_keeps_small_environments_and_every_large_group():
    whole, notes = study(chain()), []
    environments = np.repeat([0, 1, 2], [1000, 400, 100])
    whole = replace(whole, environments=environments, groups=np.arange(1500) // 100)
    thinned = data_checks.balanced_sample(whole, 500, 0, notes)
    assert np.bincount(thinned.environments).tolist() == [200, 200, 100]
    assert len(np.unique(thinned.groups)) == 15
    assert "500 of the 1,500 rows" in notes[0]


def test_thinning_keeps_every_event_of_a_rare_outcome():
    table = chain(6000).assign(y=lambda t: t.y > t.y.quantile(0.99))
    thinned = data_checks.balanced_sample(study(table), 500, 0, notes := [])
    assert (len(thinned), thinned.outcome.values.sum()) == (500, 60)
    assert "all 60 with the rarer outcome" in notes[0]


def test_more_inputs_than_rows():
    table = with_idle_columns(chain(240, seed=2, shift=0).drop(columns="effect"), 300)
    table["varying"] = table.y * np.where(table.site == "a", 1, -1) + table.pop("noise") / 2
    found = houdini.find_causes(table, "y", "site")
    assert (found.basis, found.gradients) == ("joint_model", None)
    assert (found.plausible, found.unstable) == (["moved", "unmoved"], ["varying"])
    with (output := console()).capture() as printed:
        output.print(*describe_causes(found), sep="\n")
    assert printed.get().count("no evidence") < 60
    assert re.search(r"varying +likely effect, unstable[^…]*… +and 2\d\d more", printed.get())


@pytest.mark.parametrize(("outcome", "more"), [("y1", ()), ("y2", ("shift_x", "shift_y"))])
@pytest.mark.verify
def test_causes_that_the_fit_cannot_follow_are_still_what_the_top_program_reads(outcome, more):
    """With many rows and no noise, a misfit rejects the true set, and a noisier subset passes."""
    rng = np.random.default_rng(0)
    table = pd.DataFrame(draw_table(rng.integers(10, size=30_000), rng))
    inputs = table.loc[:, "experiment":"income"].astype({"digit": "category"})
    task = houdini.init_task(inputs.assign(y=table[outcome]), "y", "experiment")
    guidance = CausalGuidance(analyse(read_cohort(task)), None, frozenset(), SearchSettings())
    assert guidance.plausible == {"digit", "occupation", "gender", "age", *more}
    assert guidance.plausible <= guidance.preferred
    analysis = guidance.analysis
    assert analysis.test.p_value(analysis.study.subset(guidance.plausible)) > analysis.alpha
    if outcome == "y1":  # whose steps a finer basis can follow
        assert analysis.passes(guidance.plausible)


def test_a_cause_whose_slope_depends_on_another_is_not_unstable_among_many():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(3000, 10))).add_prefix("x")
    site = rng.integers(3, size=len(table))
    table["x1"] += site
    y = table.sum(axis=1) + table.x0 * table.x1 + rng.normal(size=len(table))
    for outcome, expected in ((y, []), (y + table.x2 * site, ["x2"])):
        found = houdini.find_causes(table.assign(y=outcome, site=site.astype(str)), "y", "site")
        assert found.unstable == expected


def test_effects_beyond_the_pool_are_not_adjusted_for():
    table, rng = chain(3000), np.random.default_rng(0)
    copies = {f"copy{i}": table.effect + rng.normal(size=3000) for i in range(12)}
    found = houdini.find_causes(table.assign(**copies), "y", "site")
    assert found.likely_effects == ["effect", *copies]
    assert found.effects[0].adjusted_for == ["unmoved", "site"]
