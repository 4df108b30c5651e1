"""The verdict where sites shift the outcome, change slopes, or randomise a treatment."""

import json

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy import optimize, stats

import houdini
from causes import sites
from helpers import chain, command, write_task
from houdini.causal.invariance.score import ScoreInvarianceTest
from houdini.causal.records import Causes
from houdini.runs.migrations import migrate_result
from houdini.synthesis.answer import refitting
from houdini.synthesis.causes.analysis import study_of
from houdini.synthesis.formula_search.proposals import propose_formulas
from houdini.tasks.builtin.intervened_mnist import draw_table
from houdini.tasks.data.cohort import read_cohort
from houdini.tasks.drafting.frames import task_of_frame


def causes(table, **options):
    return houdini.find_causes(table, "y", "site", **options)


def with_settings(table, **settings):
    task = task_of_frame(table, "y", "site", None, None, None)
    return houdini.find_causes(task.with_settings(causes=settings))


def shifted(spread, seed=0, count=8, rows=300):
    """cause → y. The sites move the cause, and shift y by `spread` deviations of its noise."""
    rng, site = np.random.default_rng(seed), np.repeat(np.arange(count), rows)
    cause = rng.normal(np.linspace(-1.5, 1.5, count)[site])
    shifts = spread * stats.zscore(rng.normal(size=count), ddof=1)
    y = cause + shifts[site] + rng.normal(size=len(site))
    return pd.DataFrame({"site": site, "cause": cause, "idle": rng.normal(size=len(site)), "y": y})


def trial(effect, seed=0, count=4):
    """The sites differ in their risk, and in the share that they treat."""
    rng, site = np.random.default_rng(seed), np.arange(1200) % count
    arm, age = rng.random(1200) < 0.2 + 0.2 * site, rng.normal(size=1200)
    y = effect * arm + 2 * age + site + rng.normal(size=1200)
    return pd.DataFrame({"site": site, "arm": arm, "age": age, "y": y})


def test_the_least_shift_is_the_q_profile_bound_of_meta_analysis():
    table = shifted(0.3).assign(y=lambda t: t.y - t.cause)
    study = study_of(read_cohort(task_of_frame(table, "y", "site", None, None, None)))
    means = table.groupby("site").y.mean()
    noise = (table.y - means[table.site].to_numpy()).var()

    def excess(spread):
        q = np.square(means - means.mean()).sum() / (table.y.var() / 300 + noise * spread**2)
        return q - stats.chi2.isf(0.05, 7)

    ours = ScoreInvarianceTest(study).invariance(frozenset()).tests[0].least_tolerance(0.05)
    assert ours == pytest.approx(optimize.brentq(excess, 0, 1), rel=0.02)


def test_a_shift_is_measured_and_the_certificate_has_a_margin_over_it():
    found = causes(shifted(0.15))
    assert (found.certified, found.certified_by) == (["cause"], {"cause": "invariance"})
    assert 0 < found.least_shift < 0.15
    assert found.tolerance > 1.5 * found.least_shift
    assert f"at most {found.tolerance:.2g} residual standard deviations" in found.assumptions[0]


def test_a_certificate_is_lost_at_the_shift_that_it_states():
    lost_at = causes(shifted(0.15)).certificates["cause"].lost_at_shift
    assert with_settings(shifted(0.15), tolerance=0.99 * lost_at).certified == ["cause"]
    assert with_settings(shifted(0.15), tolerance=1.01 * lost_at).certified == []


def test_with_no_invariant_set_the_predictors_within_sites_are_plausible():
    found = causes(shifted(1.5))
    assert (found.status, found.basis) == ("no_invariant_set", "joint_model")
    assert found.plausible == ["cause"]


@pytest.mark.parametrize("censored", [False, True])
def test_a_second_measurement_of_the_outcome_is_never_certified(censored):
    table, rng = shifted(0.25), np.random.default_rng(1)
    table["echo"] = table.y + 0.25 * rng.normal(size=len(table))
    if censored:
        end = rng.normal(1, 1, len(table))
        table = table.assign(event=table.y <= end, y=np.exp(np.minimum(table.y, end)))
    found = causes(table, event="event" if censored else None)
    assert "echo" not in found.plausible
    assert found.standing("echo") == "likely_effect"


def test_independent_causes_of_a_noise_free_outcome_are_not_taken_for_its_effects():
    table = shifted(0).assign(idle=lambda t: t.idle + t.site % 2, y=lambda t: t.cause + t.idle)
    assert causes(table).certified == ["cause", "idle"]


def test_a_slope_that_differs_is_named_though_no_mean_does():
    found = causes(sites.make("shortcut", 0).table)
    assert (found.unstable, found.plausible) == (["x1"], ["x2", "x4"])
    assert found.stable_predictors == ["x2", "x4"]


def test_missing_values_alone_make_no_slope_unstable():
    table = shifted(0).assign(effect=lambda t: t.y + np.random.default_rng(1).normal(size=len(t)))
    table.loc[(table.site < 4) & (table.index % 3 > 0), "effect"] = np.nan
    assert causes(table).unstable == []


def test_a_variable_is_not_certified_by_leaving_out_a_site():
    found = causes(sites.make("unrecorded", 0).table)
    assert found.certified == []
    assert any("'x2' is never recorded in site0" in note for note in found.notes)


def test_a_certificate_names_the_one_site_that_it_needs():
    assert causes(chain(seed=2)).certificates["moved"].depends_on == ["b"]
    assert causes(shifted(0)).certificates["cause"].depends_on == []


def test_environments_that_were_cut_from_an_input_get_a_warning():
    table = chain().assign(site=lambda t: pd.qcut(t.effect, 3, labels=list("abc")))
    found = causes(table)
    assert found.certified == []
    assert any("cut from 'effect'" in note for note in found.notes)


def test_a_randomised_arm_is_tested_within_sites_as_a_regression_would():
    table = trial(0.15)
    found = causes(table, randomised=["arm"], precede=["age"])
    design = pd.get_dummies(table[["site", "age", "arm"]], columns=["site"]).astype(float)
    reference = sm.OLS(table.y, design).fit().pvalues["arm"]
    # It has half of α, and the larger of two variances.
    assert 2 * reference < found.p_values["arm"] < 4 * reference


def test_an_arm_is_certified_only_for_its_own_effect():
    assert causes(trial(1.0), randomised="arm").certified_by["arm"] == "randomisation"
    assert "arm" not in causes(trial(0), randomised="arm").certified


def test_a_trial_needs_no_environment_and_then_has_all_of_alpha():
    table = trial(0.6, count=1).drop(columns="site")
    found = houdini.find_causes(table, "y", randomised=["arm"], precede=["age"])
    assert (found.status, found.certified_by) == ("identified", {"arm": "randomisation"})


def test_an_arm_that_is_fixed_within_sites_cannot_be_tested():
    found = causes(trial(0).assign(arm=lambda t: t.site > 1), randomised=["arm"])
    assert "arm" not in found.certified
    assert any("'arm' could not be tested" in note for note in found.notes)


def test_what_follows_the_outcome_is_in_no_set():
    found = causes(chain(), follow=["effect"])
    assert (found.sets_tested, found.standing("effect")) == (8, "likely_effect")
    with pytest.raises(houdini.HoudiniError, match="'effect' is under both precede and follow"):
        causes(chain(), follow=["effect"], precede=["effect"])
    with pytest.raises(houdini.HoudiniError, match="randomised: there is no variable 'arn'"):
        causes(trial(0), randomised=["arn"])


def test_what_follows_the_outcome_hides_no_cause_from_the_gradients():
    table = chain(600).drop(columns="site").assign(effect=lambda t: t.y + 0.05 * t.noise)
    assert houdini.find_causes(table, "y", follow=["effect"]).plausible == ["moved", "unmoved"]
    with pytest.raises(houdini.HoudiniError, match="it lists every input"):
        houdini.find_causes(table[["effect", "y"]], "y", follow=["effect"])


def test_a_cause_that_cannot_be_told_from_an_echo_stays_plausible():
    table = shifted(0).drop(columns="idle").assign(y=lambda t: t.cause + (t.y - t.cause) / 100)
    found = causes(table)
    assert (found.certified, found.plausible, [*found.withheld]) == ([], ["cause"], ["cause"])
    assert (found.p_values["cause"], found.next_experiment.variables) == (1, ["cause"])


def test_causes_that_nearly_determine_the_outcome_stay_plausible():
    rng, site = np.random.default_rng(0), np.arange(900) % 3
    severe = rng.random(900) < np.array([0.5, 0.85, 0.15])[site]
    drug = severe & (rng.random(900) < np.array([0.35, 0.9, 0.5])[site])
    y = 3 * severe - 2 * drug + 0.6 * rng.normal(size=900)
    table = pd.DataFrame({"site": site, "severe": severe, "drug": drug, "y": y})
    assert causes(table).plausible == ["severe", "drug"]


def test_advice_skips_what_was_done_and_what_cannot_be():
    table = trial(1.0).assign(dosage=lambda t: np.sin(t.index), y=lambda t: t.y + t.dosage - t.site)
    settings = {"method": "active", "policies": ["markov"], "interventions": {"1": "arm"}}
    advice = with_settings(table, **settings).next_experiment
    assert (advice.variables, advice.traits) == (["dosage"], ["age"])


def test_a_verdict_that_was_stored_without_grounds_was_certified_by_invariance():
    stored = causes(chain()).model_dump(exclude={"certified_by"})
    migrate_result({"causes": stored})
    assert Causes.model_validate(stored).certified_by == {"moved": "invariance"}


def test_the_design_is_given_by_flags_and_explained(tmp_path):
    table = trial(0.6).assign(later=lambda t: t.y + np.sin(t.index))
    task = write_task(tmp_path, table, inputs='arm = "Bool"\nage = "Real"\nlater = "Real"')
    flags = ["--randomised", "arm", "--precede", "age", "--follow", "later"]
    text = " ".join(command("causes", task, *flags).stdout.split())
    for words in ("arm certified by randomisation", "later likely effect", "age plausible"):
        assert words in text
    columns = [tmp_path / "data.csv", "--outcome", "y", "--environment", "site"]
    command("init", *columns, *flags, "-o", tmp_path / "drafted.toml")
    found = json.loads(command("causes", tmp_path / "drafted.toml", "--json").stdout)
    assert (found["certified_by"], found["likely_effects"]) == ({"arm": "randomisation"}, ["later"])


def test_a_run_keeps_and_labels_the_causal_model_and_the_stable_predictor(tmp_path):
    table = chain().assign(effect=lambda t: t.y + 0.5 * t.noise).drop(columns="noise")
    inputs = 'moved = "Real"\nunmoved = "Real"\neffect = "Real"'
    rest = "[search]\nprograms = 9\nkeep = 3\n[training]\nsteps = 90"
    task = write_task(tmp_path, table, inputs=inputs, rest=rest)
    finished = houdini.run(task, tmp_path / "run")
    programs = finished.result.programs
    (stable,) = (program for program in programs if program.roles == ["stable"])
    assert (programs[0].roles, programs[0].reads) == (["causes"], ["moved", "unmoved"])
    assert "effect" in stable.reads
    assert stable.loss.validation < programs[0].loss.validation
    assert f"The best stable predictor is program {stable.rank}" in finished._repr_html_()


def test_a_top_formula_that_gains_a_non_cause_on_all_rows_is_not_the_causal_model(
    tmp_path, monkeypatch
):
    def with_noise(*arguments):
        (best,) = propose_formulas(*arguments)
        return [best.model_copy(update={"program": f"{best.program} + 0.01 * noise"})]

    monkeypatch.setattr(refitting, "propose_formulas", with_noise)
    inputs = 'moved = "Real"\nunmoved = "Real"\nnoise = "Real"'
    table = chain()[["moved", "unmoved", "noise", "y", "site"]]
    rest = "[search]\nprograms = 9\n[training]\nsteps = 90"
    task = write_task(tmp_path, table, inputs=inputs, rest=rest)
    result = houdini.run(task, tmp_path / "run").result
    assert result.programs[0].reads == ["moved", "unmoved", "noise"]
    assert result.programs[0].roles == ["stable"]
    (causal,) = (program for program in result.programs if "causes" in program.roles)
    assert causal.reads == result.causes.plausible == ["moved", "unmoved"]


def test_steps_that_no_spline_follows_at_a_held_value_make_no_cause_unstable():
    rng, causes = np.random.default_rng(0), ["digit", "occupation", "gender", "age"]
    table = pd.DataFrame(draw_table(rng.integers(10, size=16_000).astype(np.uint8), rng))
    found = houdini.find_causes(
        table.astype({"digit": "category"}), "y1", "experiment", inputs=causes
    )
    assert (found.plausible, found.unstable) == (causes, [])
