"""Effect sizes, against statsmodels and lifelines."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from lifelines import CoxPHFitter
from scipy import linalg, stats
from statsmodels.miscmodels.ordinal_model import OrderedModel

import houdini
from causes.effects import effects
from helpers import chain
from houdini.causal.effects.coefficients import Coefficient, pooled
from simulations import designs, outcome_problems


def design(table):
    return pd.get_dummies(table[["dose", "arm", "site"]], columns=["site"], drop_first=True) * 1.0


def hc3_interval(y, x):
    """statsmodels' error, with the degrees of freedom of a sum of these unequal squares."""
    fit, place = sm.OLS(y, x).fit(cov_type="HC3"), x.columns.get_loc("dose")
    squares = (
        np.linalg.pinv(x)[place] * fit.resid / (1 - fit.get_influence().hat_matrix_diag)
    ) ** 2
    dof = 2 * len(y) * squares.mean() ** 2 / squares.var(ddof=0)
    return pd.Series(stats.t.interval(0.95, dof, fit.params.dose, fit.bse.dose))


def cr2_interval(table, x):
    """Bell and McCaffrey's, with the full matrices."""
    fit, weights = sm.OLS(table.y, x).fit(), np.linalg.pinv(x)[x.columns.get_loc("dose")]
    leaves = np.eye(len(x)) - x.to_numpy() @ np.linalg.pinv(x)
    columns = np.array(
        [
            leaves[:, rows]
            @ linalg.fractional_matrix_power(leaves[np.ix_(rows, rows)], -0.5)
            @ weights[rows]
            for rows in table.groupby("patient").indices.values()
        ]
    )
    values = np.linalg.eigvalsh(columns @ columns.T)
    dof, error = values.sum() ** 2 / (values @ values), np.linalg.norm(columns @ table.y)
    return pd.Series(stats.t.interval(0.95, dof, fit.params.dose, error))


def poisson_hc3(table, x):
    """statsmodels has HC3 only for least squares, which a Poisson fit's last step is."""
    fit = sm.Poisson(table.y, x, exposure=table.years).fit(disp=0)
    means = fit.predict()
    working = x @ fit.params + (table.y - means) / means
    root = np.sqrt(means)
    return hc3_interval(root * working, x.mul(root, axis=0))


def reference_interval(kind, table):
    x = design(table)
    if kind in ("survival", "tied", "competing", "delayed"):
        x = x.assign(y=table.y, event=table.event == 1)
        x, entry = (x.assign(entry=table.entry), "entry") if kind == "delayed" else (x, None)
        return CoxPHFitter().fit(x, "y", "event", entry_col=entry).confidence_intervals_.loc["dose"]
    if kind == "ordinal":
        return (
            OrderedModel(table.y, x, distr="logit")
            .fit(method="bfgs", disp=0)
            .conf_int()
            .loc["dose"]
        )
    x = sm.add_constant(x)
    return {
        "real": lambda: hc3_interval(table.y, x),
        "grouped": lambda: cr2_interval(table, x),
        "bool": lambda: sm.Logit(table.y, x).fit(disp=0).conf_int().loc["dose"],
        "count": lambda: poisson_hc3(table, x),
    }[kind]()


@pytest.mark.parametrize("kind", [k for k in outcome_problems.DECLARATIONS if k != "category"])
def test_an_interval_matches_a_reference(kind):
    problem = outcome_problems.make(kind, 0, rows=600)
    dose = effects(problem.task(("dose", "arm")))[0]
    ours = dose.interval if dose.measure == "difference" else np.log(dose.interval)
    theirs = reference_interval(kind, problem.table).to_numpy()
    np.testing.assert_allclose(
        ours, theirs, atol=(0.03 if kind == "ordinal" else 0.005) * np.ptp(theirs)
    )
    assert (dose.variable, dose.level, dose.adjusted_for) == ("dose", None, ["arm", "site"])


def test_each_class_is_compared_with_the_commonest():
    found = effects(outcome_problems.make("category", 0, rows=600).task(("dose",)))
    assert [effect.classes for effect in found] == ["1 against 0", "2 against 0"]


def test_effects_are_in_the_datas_units():
    table = chain().drop(columns="effect")
    plain, scaled = (
        houdini.find_causes(t, "y", "site").effects[0]
        for t in (table, table.assign(moved=table.moved * 50, y=table.y * 10))
    )
    assert plain.interval[0] < 1 < plain.interval[1]
    assert scaled.interval == pytest.approx(np.array(plain.interval) / 5)
    assert scaled.e_value == pytest.approx(plain.e_value)


def test_an_arm_is_never_adjusted_for_what_may_have_come_after_it():
    table = chain().drop(columns="effect").assign(arm=lambda t: t.index % 2 == 1)
    table[["unmoved", "y"]] += np.outer(table.arm, [2, 1.4])
    found = houdini.find_causes(table, "y", "site", randomised=["arm"], precede=["moved"])
    by_name = {effect.variable: effect for effect in found.effects}
    assert (by_name["arm"].adjusted_for, by_name["arm"].e_value) == (["moved", "site"], None)
    assert by_name["arm"].estimate == pytest.approx(1.4, abs=0.15)
    assert "arm" in by_name["unmoved"].adjusted_for


def test_the_reference_level_is_the_control_or_the_commonest():
    table = outcome_problems.make("real", 0, rows=300).table[["y"]]
    table["drug"] = np.resize(["drug", "placebo"], 300)
    table["ward"] = np.resize(list("abccc"), 300)
    found = effects(houdini.init_task(table, "y"))
    assert [(e.level, e.reference) for e in found] == [("drug", "placebo"), ("a", "c"), ("b", "c")]


def test_sites_have_their_own_estimates_and_their_heterogeneity_is_measured():
    problem = outcome_problems.make("real", 0)
    problem.table["y"] += 2.0 * problem.table.arm * (problem.table.site == 3)
    dose, arm = effects(problem.task(("dose", "arm")))
    last = problem.table[problem.table.site == 3]
    reference = sm.OLS(last.y, sm.add_constant(last[["dose", "arm"]] * 1.0)).fit()
    assert arm.by_environment[3].estimate == pytest.approx(reference.params.arm)
    assert arm.heterogeneity.i_squared > 0.9 > dose.heterogeneity.i_squared


def test_the_e_value_of_a_rate_ratio_follows_its_formula():
    arm = effects(outcome_problems.make("count", 0).task(("dose", "arm")))[1]
    ratios = 1 / np.array([arm.estimate, arm.interval[1]])
    assert arm.e_value == pytest.approx(ratios + np.sqrt(ratios * (ratios - 1)))


def test_a_separated_level_gets_no_number_and_a_curve_is_pointed_out():
    table = outcome_problems.make("bool", 0).table[["dose", "y"]]
    table["y"] = np.random.default_rng(0).logistic(size=len(table)) < table.dose**2 - 1
    table["sure"] = table.y & (table.index < 100)
    task = houdini.make_task(table, {"dose": "Real", "sure": "Bool"}, {"y": "Bool"})
    assert [(effect.variable, effect.is_curved) for effect in effects(task)] == [("dose", True)]


@pytest.mark.parametrize("kind", ["count", "competing", "delayed"])
def test_routine_outcomes_get_a_verdict(kind):
    found = houdini.find_causes(outcome_problems.make(kind, 1).task())
    assert (found.certified, found.plausible) == (["dose"], ["dose", "arm"])


def effect_of(found, name):
    return next(effect for effect in found.effects if effect.variable == name)


def test_an_effect_is_adjusted_for_earlier_predictors_and_for_no_effect_of_the_outcome():
    problem = designs.shifted(np.random.default_rng(0), shift=0.3)
    found = houdini.find_causes(problem.frame, "y", "site")
    assert {"x2", "upstream"} <= {*effect_of(found, "x1").adjusted_for}
    assert "marker" not in effect_of(found, "x1").adjusted_for
    assert found.standing("upstream") == "predictor"
    told = houdini.find_causes(problem.frame, "y", "site", adjust=["marker", "x1"])
    assert effect_of(told, "x1").adjusted_for == ["marker", "site"]
    assert (
        effect_of(
            houdini.find_causes(problem.frame, "y", adjust=[], inputs=["x1", "x2"]), "x1"
        ).adjusted_for
        == []
    )


def test_where_the_order_is_unknown_the_interval_spans_both_analyses():
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"other": rng.normal(size=2000), "site": np.arange(2000) % 2})
    table["dose"] = rng.normal(table.other)
    table["y"] = rng.normal(table.dose + table.other)
    found = houdini.find_causes(table, "y", "site", precede=["dose"])
    dose = effect_of(found, "dose")
    assert (found.unordered, dose.either_way) == (["other"], ["other"])
    assert dose.interval[0] < 1 < 1.5 < dose.interval[1]
    declared = houdini.find_causes(table, "y", "site", precede=["dose", "other"])
    assert (declared.unordered, effect_of(declared, "dose").interval[1] < 1.1) == ([], True)


def test_an_effect_that_depends_on_a_subgroup_is_given_for_each():
    rng, site = np.random.default_rng(0), np.arange(3000) % 3
    student, digit = rng.random(3000) < 0.1 + 0.4 * site, rng.normal(size=3000)
    y = np.where(student, 1, 0.45) * digit + 0.3 * rng.normal(size=3000)
    table = pd.DataFrame({"site": site, "student": student, "digit": digit, "y": y})
    effect = effect_of(houdini.find_causes(table, "y", "site"), "digit")
    assert [part.estimate for part in effect.by_subgroup] == pytest.approx([0.45, 1], abs=0.03)
    assert effect.heterogeneity.p_value > 0.01


def test_imputing_mends_the_bias_of_complete_rows():
    rng = np.random.default_rng(0)
    weight = rng.normal(size=4000)
    quits = rng.normal(weight) > 0
    table = pd.DataFrame({"weight": weight, "quits": quits, "y": rng.normal(quits - weight)})
    table.loc[(quits & (table.y > 0.5)) & (rng.random(4000) < 0.7), "weight"] = np.nan
    known = table.dropna().astype(float)
    assert sm.OLS(known.y, sm.add_constant(known[["quits", "weight"]])).fit().params.quits < 0.8
    effect = effect_of(houdini.find_causes(table, "y", precede=["weight", "quits"]), "quits")
    assert effect.estimate == pytest.approx(1, abs=0.1)
    assert (effect.rows, effect.imputed_rows) == (4000, 4000 - len(known))


def test_imputations_are_pooled_by_rubins_rules():
    found = pooled([Coefficient(value, 0.5, np.inf) for value in (1, 2, 3)])
    between = 4 / 3
    assert found == pytest.approx((2, (0.25 + between) ** 0.5, 2 * (1 + 0.25 / between) ** 2))


def test_a_cluster_trial_gets_welchs_interval_on_the_clusters_means():
    """With equal clusters, CR2 is the unpooled variance, with Welch's freedom at equal spreads."""
    rng, ward = np.random.default_rng(0), np.arange(400) // 20
    table = pd.DataFrame(
        {"ward": ward, "arm": ward < 3, "y": rng.normal(rng.normal(size=20)[ward])}
    )
    (effect,) = houdini.find_causes(table, "y", group="ward", randomised=["arm"]).effects
    means = table.groupby("ward").y.mean()
    error = (means[:3].var() / 3 + means[3:].var() / 17) ** 0.5
    dof = (1 / 3 + 1 / 17) ** 2 / (1 / 3**2 / 2 + 1 / 17**2 / 16)
    assert np.ptp(effect.interval) == pytest.approx(2 * stats.t.isf(0.025, dof) * error, rel=1e-3)


def test_two_rows_that_agree_give_no_narrow_interval():
    table = pd.DataFrame(
        {"rare": np.arange(200) < 2, "y": np.random.default_rng(0).normal(size=200)}
    )
    table.loc[:1, "y"] = [1.0, 1.01]
    reference = sm.OLS(table.y, sm.add_constant(1.0 * table.rare)).fit().conf_int().loc["rare"]
    (effect,) = effects(houdini.make_task(table, {"rare": "Bool"}, {"y": "Real"}))
    assert effect.interval == pytest.approx(reference.to_numpy(), abs=1e-3)


def test_small_sites_get_no_invented_heterogeneity():
    problems = (outcome_problems.make("real", seed, rows=360, sites=30) for seed in range(30))
    p_values = [effects(p.task(("dose", "arm")))[0].heterogeneity.p_value for p in problems]
    assert sum(p_value < 0.05 for p_value in p_values) <= 3
