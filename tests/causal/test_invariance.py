"""The default test of invariance, against references and by its error rate."""

import numpy as np
import pytest
import statsmodels.api as sm

from causes.score import tolerated
from houdini.causal.invariance import score
from houdini.causal.study import Study
from houdini.common.columns import Column
from houdini.outcomes.classes import Bool
from houdini.synthesis.causes.analysis import study_of
from houdini.tasks.data.cohort import read_cohort
from houdini.tasks.data.events import OutcomeColumns
from houdini.tasks.drafting.frames import task_of_frame
from simulations import hard_problems


def hard_study(family, seed, fill=False, **overrides):
    problem = hard_problems.make(family, seed)
    table = problem.table.fillna(problem.table.mean()) if fill else problem.table
    named = problem.columns | overrides
    table = table if named.get("group") else table.drop(columns="patient", errors="ignore")
    columns = {"columns": OutcomeColumns(named.get("event")), "group": named.get("group")}
    return study_of(
        read_cohort(task_of_frame(table, "y", "site", sorted(problem.causes), **columns))
    )


def rejections(family, seeds, **options):
    studies = (hard_study(family, seed, **options) for seed in range(seeds))
    return sum(
        score.ScoreInvarianceTest(study).p_value(study.all_variables) <= 0.05 for study in studies
    )


@pytest.mark.parametrize("family", hard_problems.FAMILIES)
@pytest.mark.verify
def test_the_true_causes_are_rejected_at_most_at_the_level(family):
    assert rejections(family, 100) <= tolerated(100)


def test_ignoring_groups_or_filling_missing_values_would_break_the_level():
    assert rejections("repeated", 30, group=None) > 2 * tolerated(30)
    assert rejections("gaps", 30, fill=True) > 2 * tolerated(30)


def test_for_a_bool_outcome_it_is_close_to_raos_score_test():
    rng = np.random.default_rng(2)
    site, x = rng.integers(3, size=6000), rng.integers(2, size=6000) * 1.0
    y = (x + 0.2 * (site == 1) + rng.logistic(size=6000) > 0.5) * 1.0
    variables, outcome = (Column("x", "Bool", x),), Bool(Column("y", "Bool", y))
    study = Study(variables, outcome, site, ("a", "b", "c"), np.arange(6000))
    fit = sm.GLM(y, sm.add_constant(x), family=sm.families.Binomial()).fit()
    reference = fit.score_test(exog_extra=np.eye(3)[site, 1:])
    ours = score.ScoreInvarianceTest(study).invariance(frozenset([0])).tests[0]
    assert ours.dof == 2
    assert ours.statistic() == pytest.approx(reference[0].item(), rel=0.03)
