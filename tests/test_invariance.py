"""The default test of invariance, against references and by its error rate."""

import numpy as np
import pytest
import statsmodels.api as sm
from statsmodels.duration.hazard_regression import PHReg

import hard_problems
from houdini.causal.invariance import score
from houdini.causal.study import Study
from houdini.common.columns import Column
from houdini.outcomes.likelihoods import Cox
from houdini.synthesis.causes.analysis import study_of
from houdini.tasks.data.cohort import read_cohort
from houdini.tasks.drafting.frames import task_of_frame
from score import tolerated


def hard_study(family, seed, fill=False, **overrides):
    problem = hard_problems.make(family, seed)
    table = problem.table.fillna(problem.table.mean()) if fill else problem.table
    columns = {"event": None, "group": None} | problem.columns | overrides
    return study_of(
        read_cohort(task_of_frame(table, "y", "site", sorted(problem.causes), **columns))
    )


def rejections(family, seeds, **options):
    studies = (hard_study(family, seed, **options) for seed in range(seeds))
    return sum(
        score.ScoreInvarianceTest(study).p_value(study.everything) <= 0.05 for study in studies
    )


@pytest.mark.parametrize("family", hard_problems.FAMILIES)
def test_the_true_causes_are_rejected_at_most_at_the_level(family):
    assert rejections(family, 100) <= tolerated(100)


def test_ignoring_groups_or_filling_gaps_would_break_the_level():
    assert rejections("repeated", 30, group=None) > 2 * tolerated(30)
    assert rejections("gaps", 30, fill=True) > 2 * tolerated(30)


def test_cox_curvature_and_scores_match_a_reference():
    rng = np.random.default_rng(0)
    time = np.sort(rng.integers(1, 300, 400))[::-1] * 1.0
    event, x, beta = (
        (rng.random(400) < 0.7) * 1.0,
        rng.normal(size=(3, 400)),
        np.array([0.5, 0, -1]),
    )
    cox, reference = Cox(time, event), PHReg(time, x.T, status=event, ties="breslow")
    state = cox.at(beta @ x)
    assert state.log_likelihood == pytest.approx(reference.loglike(beta))
    np.testing.assert_allclose(cox.curvature(x, x, state), -reference.hessian(beta))
    np.testing.assert_allclose(cox.scores(x, state).sum(axis=1), reference.score(beta))
    np.testing.assert_allclose(cox.rough_curvature(x, x, state), -reference.hessian(beta), atol=4)


def test_cox_scores_are_each_rows_influence():
    rng = np.random.default_rng(1)
    time, event = np.sort(rng.exponential(size=50))[::-1], (rng.random(50) < 0.7) * 1.0
    x, cox = rng.normal(size=(1, 50)), Cox(time, event)

    def weighted_score(weights):
        at_risk = (time[:, None] <= time) * weights * np.exp(0.4 * x[0])
        return (weights * event) @ (x[0] - at_risk @ x[0] / at_risk.sum(axis=1))

    slopes = [
        (weighted_score(1 + step) - weighted_score(1 - step)) / 2e-6 for step in 1e-6 * np.eye(50)
    ]
    np.testing.assert_allclose(cox.scores(x, cox.at(0.4 * x[0]))[0], slopes, atol=1e-6)


def test_for_a_bool_outcome_it_is_close_to_raos_score_test():
    rng = np.random.default_rng(2)
    site, x = rng.integers(3, size=6000), rng.integers(2, size=6000) * 1.0
    y = (x + 0.2 * (site == 1) + rng.logistic(size=6000) > 0.5) * 1.0
    variables, outcome = (Column("x", "Bool", x),), Column("y", "Bool", y)
    study = Study(variables, outcome, None, site, ("a", "b", "c"), np.arange(6000))
    fit = sm.GLM(y, sm.add_constant(x), family=sm.families.Binomial()).fit()
    reference = fit.score_test(exog_extra=np.eye(3)[site, 1:])
    ours = score.ScoreInvarianceTest(study).invariance(frozenset([0])).strongest
    assert ours.freedom == 2
    assert ours.statistic == pytest.approx(reference[0].item(), rel=0.03)
