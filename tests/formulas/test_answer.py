"""The answer of a default run: chosen on all rows, shrunk where causes are weak, and sane."""

import re

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy.special import expit
from sklearn.linear_model import RidgeCV

import houdini

TRAINING = {"steps": 27, "seeds": 1}


def run_on(folder, table, outcome="Real", search=(), training=(), **data):
    inputs = {name: "Real" for name in table if name not in ("y", "site", "part")}
    settings = {"search": {"programs": 9, **dict(search)}, "training": TRAINING | dict(training)}
    task = houdini.make_task(table, inputs, {"y": outcome}, data=data, **settings)
    return houdini.run(task, folder, report=False)


def drawn(rows, columns, seed=0):
    rng = np.random.default_rng(seed)
    names = [f"x{index}" for index in range(columns)]
    return pd.DataFrame(rng.normal(size=(rows, columns)).round(3), columns=names), rng


@pytest.fixture(scope="module")
def weak(tmp_path_factory):
    table, rng = drawn(5200, 10)
    table["y"] = table @ np.resize([0.18, -0.12, 0.15], 10) + rng.normal(size=len(table))
    return run_on(tmp_path_factory.mktemp("weak"), table[:200]), table[:200], table[200:]


def test_many_weak_causes_are_shrunk_as_ridge_shrinks_them(weak):
    run, known, fresh = weak
    ridge = RidgeCV(np.logspace(0, 3, 13)).fit(known.drop(columns="y"), known.y)
    errors = [
        np.mean((predicted - fresh.y.to_numpy()) ** 2)
        for predicted in (run.predict(fresh).prediction, ridge.predict(fresh.drop(columns="y")))
    ]
    assert run.program().is_shrunk
    assert errors[0] < 1.01 * errors[1] < fresh.y.var()


def test_a_small_table_is_judged_in_folds_that_repeat_the_choice(weak):
    run, known, _ = weak
    performance = run.result.performance
    assert (performance.random_folds, performance.overall.rows) == (10, 200)
    assert run.result.recurrence.afresh
    fitted = np.abs(run.predict(known).prediction - known.y).mean()
    assert performance.overall.scores["program"]["mean_absolute_error"].value > fitted


def test_constants_are_those_of_all_rows_with_their_intervals(tmp_path):
    table, rng = drawn(2400, 3)
    table["y"] = rng.random(len(table)) < expit(1.37 * table.x0 - 0.83 * table.x1 - 0.6)
    run = run_on(tmp_path, table, "Bool", {"program": "const * x0 + const * x1 + const"})
    reference = sm.Logit(table.y, sm.add_constant(table[["x0", "x1"]])).fit(disp=0)
    assert run.result.refitted
    for constant in run.program().constants:
        name = constant.term or "const"
        assert constant.value == pytest.approx(reference.params[name], abs=reference.bse[name])
        assert np.ptp(constant.interval) == pytest.approx(3.92 * reference.bse[name], rel=0.05)
    assert len(run.program().constants) == 3


def test_a_tasks_own_test_rows_stay_untouched(tmp_path):
    table, rng = drawn(300, 2)
    table["y"] = table.x0 + rng.normal(size=len(table))
    table["part"] = np.resize(["train", "train", "train", "validation", "test"], len(table))
    spoiled = table.assign(y=table.y.where(table.part != "test", -50 * table.x1))
    one, two = (run_on(tmp_path / n, t, split="part") for n, t in (("a", table), ("b", spoiled)))
    assert not one.result.refitted
    assert one.program().formula == two.program().formula


def test_a_term_can_be_forced_in(tmp_path):
    table, rng = drawn(2100, 3)
    table["y"] = 3 * np.exp(table.x0 / 2) + rng.normal(0, 0.1, len(table))
    assert run_on(tmp_path / "free", table).program().reads == ["x0"]
    forced = run_on(tmp_path / "forced", table, search={"include": ["x2"]})
    assert forced.program().reads == ["x0", "x2"]


def test_a_formula_can_be_made_monotone(tmp_path):
    table, rng = drawn(2100, 2)
    table["y"] = 2 * table.x0 - table.x0**2 + table.x1 + rng.normal(0, 0.5, len(table))
    sweep = pd.DataFrame({"x0": np.linspace(table.x0.min(), table.x0.max(), 50), "x1": 0.0})
    free = run_on(tmp_path / "free", table)
    rising = run_on(tmp_path / "rising", table, search={"increasing": ["x0"]})
    assert not free.predict(sweep).prediction.is_monotonic_increasing
    assert np.diff(rising.predict(sweep).prediction).min() > -1e-4
    assert "x0" in rising.program().reads


@pytest.mark.parametrize(("periods", "has_wave"), [(0.4, False), (3, True)])
def test_a_wave_needs_whole_periods_in_the_data(tmp_path, periods, has_wave):
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"x": rng.uniform(0, 2 * np.pi * periods, 600)})
    table["y"] = np.sin(table.x) + rng.normal(0, 0.3, len(table))
    run = run_on(tmp_path, table, search={"programs": 30}, training={"refit": False})
    assert bool(re.search(r"sin|cos", run.program().formula)) == has_wave


def test_a_site_without_events_does_not_make_its_inputs_predictors(tmp_path):
    table, rng = drawn(2400, 2)
    table["site"] = np.resize(list("abcd"), len(table))
    table["x1"] += 4 * (table.site == "d")
    table["y"] = (rng.random(len(table)) < expit(1.5 * table.x0 - 1)) & (table.site != "d")
    run = run_on(tmp_path, table, "Bool", environment="site")
    risks = run.predict(pd.DataFrame({"x0": 0.0, "x1": [0.0, 4.0]})).iloc[:, -1]
    assert risks.tolist() == pytest.approx([expit(-1)] * 2, abs=0.06)
    assert any("no events" in warning for warning in run.result.warnings)


def test_missingness_that_follows_the_outcome_is_not_read_in_silence(tmp_path):
    table, rng = drawn(2100, 2)
    table["y"] = rng.random(len(table)) < expit(table.x0 + table.x1)
    table.loc[table.y & (rng.random(len(table)) < 0.4), "x1"] = np.nan
    (warning,) = run_on(tmp_path, table, "Bool").result.warnings
    assert "Whether x1 is missing goes with the outcome" in warning
