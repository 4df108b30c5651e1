"""Scoring and validating runs, refitting, and the routine outcomes through a whole run."""

import json
import runpy

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from lifelines import AalenJohansenFitter
from sklearn import metrics

import houdini
from helpers import command
from simulations import outcome_problems

WITH_BOOSTING = True
QUICK = {
    "search": {"programs": 3, "keep": 2},
    "training": {"steps": 27, "seeds": 1, "refit": False},
}
DESIGN = {"precede": ["dose"], "randomised": ["arm"]}


def run_of(problem, out, **training):
    sections = QUICK | {"training": QUICK["training"] | training}
    return houdini.run(problem.task(("dose", "arm"), causes=DESIGN, **sections), out)


@pytest.fixture(scope="module")
def binary(tmp_path_factory):
    return run_of(outcome_problems.make("bool", 0), tmp_path_factory.mktemp("binary"))


def test_the_scores_of_a_new_table_match_references(binary):
    table = outcome_problems.make("bool", 1, rows=800).table
    found, risk = binary.score(table, threshold=0.3), binary.predict(table).probability_1
    ours = {name: metric.value for name, metric in found.overall.scores["program"].items()}
    slope = sm.Logit(table.y, sm.add_constant(np.log(risk / (1 - risk)))).fit(disp=0)
    acted = table.y[risk >= 0.3]
    assert ours == pytest.approx(
        {
            "auc": metrics.roc_auc_score(table.y, risk),
            "error_rate": ((risk > 0.5) != table.y).mean(),
            "brier": metrics.brier_score_loss(table.y, risk),
            "calibration_slope": slope.params.iloc[1],
            "observed_over_expected": table.y.sum() / risk.sum(),
            "net_benefit": (acted.sum() - (1 - acted).sum() * 3 / 7) / 800,
        },
        rel=1e-4,
    )
    interval = found.overall.scores["program"]["calibration_slope"].interval
    assert np.ptp(interval) == pytest.approx(np.ptp(slope.conf_int().iloc[1]), rel=0.3)
    first = table.site == 0
    by_site = found.by_environment["0"].scores["program"]["auc"].value
    assert by_site == pytest.approx(metrics.roc_auc_score(table.y[first], risk[first]))
    large = binary.score(outcome_problems.make("bool", 2, rows=12_000).table)  # to tell them apart
    briers = {name: each["brier"].value for name, each in large.overall.scores.items()}
    assert briers["regression"] < briers["boosting"] < briers["constant"]


def test_a_table_may_lack_its_sites_but_not_its_outcome(binary):
    table = outcome_problems.make("bool", 1, rows=100).table
    assert binary.score(table.drop(columns="site")).by_environment == {}
    with pytest.raises(houdini.HoudiniError, match="'y'"):
        binary.score(table.drop(columns="y"))
    with pytest.raises(houdini.HoudiniError, match="A threshold is a risk"):
        binary.score(table, threshold=2)


def test_whatif_gives_the_verdicts_effect_and_takes_an_adjustment_set(binary):
    table = outcome_problems.make("bool", 0).table
    found = binary.whatif(table, {"arm": True}, {"arm": False})
    assert found.effects[0].interval == pytest.approx(binary.result.causes.effects[1].interval)
    assert (found.kind, found.held_fixed) == ("total", ["dose", "site"])
    assert binary.whatif(table[:300], {"arm": True}, adjust=[]).held_fixed == ["site"]


def test_whatif_keeps_to_the_rows_that_have_a_counterpart(tmp_path):
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"severe": np.arange(600) % 2 == 1})
    table["drug"] = table.severe & (rng.random(600) < 0.5)
    table["y"] = 3 * table.severe - 2 * table.drug + rng.normal(size=600)
    task = houdini.init_task(table, "y").with_settings(**QUICK)
    found = houdini.run(task, tmp_path).whatif(table, {"drug": 1}, {"drug": 0}, adjust=["severe"])
    assert found.contrasts[0].effect == pytest.approx(-2, abs=0.3)
    assert any(w.startswith("50% of the rows have no counterpart") for w in found.warnings)


def test_nothing_of_a_held_out_site_reaches_its_fold(tmp_path):
    problem = outcome_problems.make("grouped", 0, rows=480, sites=2)
    table = problem.table
    table.loc[4, "patient"] = 0  # a patient of the first site, seen once at the second too
    changed = table.copy()
    changed.loc[(table.site == 0) | (table.index == 4), ["dose", "y"]] *= -3
    runs = [
        houdini.validate(
            outcome_problems.Problem("grouped", rows).task(("dose", "arm"), **QUICK),
            tmp_path / name,
        )
        for name, rows in (("plain", table), ("changed", changed))
    ]

    def stored(run, fold):
        folder = run.folder / run.validation.folds[fold].folder
        result = houdini.load_run(folder).result.model_dump(exclude={"timings"})
        return result, *((folder / name).read_text() for name in ("model.json", "comparators.json"))

    assert runs[0].validation.folds[0].held_out == ["0"]
    assert stored(runs[0], 0) == stored(runs[1], 0)
    assert stored(runs[0], 1) != stored(runs[1], 1)
    fold = houdini.load_run(runs[0].folder / "folds/1").score(table[table.site == 0])
    assert fold.overall == runs[0].validation.by_environment["0"]


def test_validate_groups_sites_resumes_and_reports(tmp_path):
    outcome_problems.make("survival", 0, rows=600, sites=5).table.to_csv(tmp_path / "data.csv")
    task, out = tmp_path / "task.toml", tmp_path / "out"
    task.write_text(
        '[data]\ntable = "data.csv"\nenvironment = "site"\n[inputs]\ndose = "Real"\n'
        '[outcome]\ny = { type = "Survival", event = "event" }\n'
        "[search]\nprograms = 3\nkeep = 1\n[training]\nsteps = 27\nseeds = 1"
    )
    first = houdini.validate(task, out, folds=2).validation
    assert [fold.held_out for fold in first.folds] == [["0", "2", "4"], ["1", "3"]]
    with pytest.raises(houdini.HoudiniError, match="from a finished validation"):
        houdini.validate(task, out, folds=2)
    (out / "validation.json").unlink()
    done = command("validate", task, "--out", out, "--folds", 2, "--json")
    assert json.loads(done.stdout) == first.model_dump(mode="json")
    assert "Round" not in done.stderr
    assert "internal–external" in (out / "report.html").read_text(encoding="utf-8")
    by_site = pd.read_csv(out / "report-tables/performance-by-site.csv")
    assert set(by_site.Environment) == set(range(5))


def test_sites_may_spell_classes_differently_and_record_an_input_alone(tmp_path):
    problem = outcome_problems.make("category", 0, rows=600, sites=2)
    table, is_first = problem.table, problem.table.site == 0
    names = table.y.map({0: "mild", 1: "moderate", 2: "severe"})
    table["y"], table["idle"] = names.where(is_first, names.str.title()), table.idle.where(is_first)
    found = houdini.validate(problem.task(("dose", "idle"), **QUICK), tmp_path).validation
    for site in found.by_environment.values():
        assert site.scores["regression"]["brier"].value < 0.75
    areas = [site.scores["regression"]["auc"].value for site in found.by_environment.values()]
    assert found.overall.scores["regression"]["auc"].value == pytest.approx(np.mean(areas))


def test_a_site_may_lack_the_competing_event_and_a_long_follow_up(tmp_path):
    problem = outcome_problems.make("competing", 0, rows=400, sites=2)
    table, is_first = problem.table, problem.table.site == 0
    table.loc[is_first & ((table.event == 2) | (table.y > 5)), "event"] = 0
    table.loc[is_first, "y"] = table.y.clip(upper=5)
    found = houdini.validate(problem.task(("dose",), **QUICK), tmp_path, time=8).validation
    short, long = (site.scores["program"] for site in found.by_environment.values())
    assert (short["net_benefit"], short["brier"]) == (None, None)
    assert long["brier"].value < 0.4


def test_one_environment_cannot_be_validated(tmp_path):
    with pytest.raises(houdini.HoudiniError, match="at least two environments"):
        houdini.validate(outcome_problems.make("real", 0, sites=1).task(), tmp_path)


@pytest.mark.parametrize(
    ("kind", "program"),
    [("ordinal", "linear(columns)"), ("survival", "const * dose"), ("real", "mlp(columns)")],
)
def test_a_refit_changes_the_predictions_and_no_figure_on_test_rows(kind, program, tmp_path):
    problem = outcome_problems.make(kind, 0, rows=300)
    task = problem.task(("dose", "arm"), search={"program": program}, training=QUICK["training"])
    plain = houdini.run(task, tmp_path / "plain")
    refit = houdini.run(task.with_settings(training={"refit": True}), tmp_path / "refit")
    assert (plain.result.refitted, refit.result.refitted) == (False, True)
    assert refit.program().loss == plain.program().loss
    if not refit.result.performance.random_folds:
        assert refit.result.performance == plain.result.performance
    assert not refit.predict(problem.table).equals(plain.predict(problem.table))
    assert "Before it was fitted to all rows" in refit._repr_html_()
    if kind == "survival":
        cox = sm.PHReg(problem.table.y, problem.table.dose, problem.table.event).fit()
        assert float(refit.program().formula.split()[0]) == pytest.approx(cox.params[0], abs=0.04)


def test_a_count_predicts_a_rate_and_exports_it(tmp_path):
    problem = outcome_problems.make("count", 0)
    run, table = run_of(problem, tmp_path / "run"), problem.table
    truth = np.exp(outcome_problems.DOSE * table.dose + outcome_problems.ARM * table.arm)
    rates = run.predict(table).prediction
    assert np.abs(np.log(rates / truth)).mean() < 0.1
    run.export(tmp_path / "model.py")
    exported = runpy.run_path(str(tmp_path / "model.py"))["predict"](table)
    np.testing.assert_allclose(exported.prediction, rates, rtol=1e-4)
    contrast = run.whatif(table[:500], {"arm": True}, {"arm": False}).contrasts[0]
    assert contrast.measure == "y per unit of years"
    assert contrast.with_set / contrast.with_versus == pytest.approx(np.exp(-0.4), abs=0.2)


def test_competing_events_give_a_cumulative_incidence(tmp_path):
    problem = outcome_problems.make("competing", 0, rows=1000)
    run, table = run_of(problem, tmp_path), problem.table
    reference = (
        AalenJohansenFitter(calculate_variance=False).fit(table.y, table.event, 1).predict(12)
    )
    predicted = run.predict(table, times=12).mean()
    assert predicted.incidence_12 == pytest.approx(reference, abs=0.03)
    assert predicted.survival_12 < 1 - predicted.incidence_12 - 0.3
    ratio = run.score(table, time=12).overall.scores["program"]["observed_over_expected"]
    assert ratio.value * predicted.incidence_12 == pytest.approx(reference, abs=0.002)


def test_yearly_times_give_the_plain_shares(tmp_path):
    rng, drug = np.random.default_rng(0), np.arange(4000) % 2
    years = np.ceil(rng.exponential(size=4000) / np.where(drug, 0.3, 0.85))
    table = pd.DataFrame({"drug": drug, "years": years.clip(max=3), "died": years <= 3})
    task = houdini.init_task(table, "years", event="died").with_settings(**QUICK)
    run = houdini.run(task.with_settings(training={"refit": True}), tmp_path)
    predicted = run.predict(table, times=2).survival_2.groupby(drug).mean()
    np.testing.assert_allclose(predicted, (table.years > 2).groupby(drug).mean(), atol=0.02)


def test_init_finds_an_entry_and_names_the_remedy_for_a_third_event():
    table = outcome_problems.make("delayed", 0, rows=200).table.drop(columns="patient")
    assert houdini.init_task(table, "y", "site", event="event").spec.target.entry == "entry"
    table.loc[:20, "event"] = 2
    with pytest.raises(houdini.HoudiniError, match="competing"):
        houdini.find_causes(table, "y", "site", event="event")
    with pytest.raises(houdini.HoudiniError, match="no row has the competing event 3"):
        houdini.find_causes(table[21:], "y", "site", event="event", competing=3)
    with pytest.raises(houdini.HoudiniError, match="the entry is after 'y'"):
        houdini.find_causes(
            table.assign(entry=table.y + 1), "y", event="event", competing=2, entry="entry"
        )
    with pytest.raises(houdini.HoudiniError, match="a count is a whole number"):
        houdini.find_causes(table, "y", "site", exposure="entry")


@pytest.mark.parametrize("levels", [["low", "mid", "high", "top"], [1, 2, 3, 4]])
def test_an_ordinal_level_that_training_never_saw_counts_as_the_nearest(levels, tmp_path):
    rng = np.random.default_rng(0)
    codes = rng.integers(1, 4, 300)
    table = pd.DataFrame({"grade": np.array(levels)[codes], "y": codes + rng.normal(0, 0.1, 300)})
    declared = {"type": "Ordinal", "levels": levels if "low" in levels else None}
    run = houdini.run(
        houdini.make_task(table, {"grade": declared}, {"y": "Real"}, **QUICK), tmp_path
    )
    new = pd.DataFrame({"grade": levels[:2]})
    predicted = run.predict(new)
    assert predicted.prediction.tolist() == pytest.approx([1, 1], abs=0.1)
    assert f"counts as {levels[1]}" in predicted.attrs["notes"][0]
    run.export(tmp_path / "model.py")
    exported = runpy.run_path(str(tmp_path / "model.py"))["predict"]
    if declared["levels"]:
        np.testing.assert_allclose(exported(new).prediction, predicted.prediction, rtol=1e-4)
    else:
        with pytest.raises(ValueError, match="'grade' has 1"):
            exported(new)
