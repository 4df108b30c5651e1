"""Deep laws, noise that is not constant, and tables of a few rows."""

import re

import numpy as np
import pandas as pd
import pytest

import houdini
from houdini.report.answer import describe_answer

QUICK = {"training": {"steps": 10, "seeds": 1}, "data": {"split": [0.8, 0.2, 0.0]}}


def inputs(rows, names, low=1, high=3, seed=0):
    values = np.random.default_rng(seed).uniform(low, high, (rows, len(names)))
    return pd.DataFrame(values, columns=list(names))


def run_on(folder, table, outcome="Real", **sections):
    declared = dict.fromkeys(table.columns.drop(["y", "se"], errors="ignore"), "Real")
    return houdini.run(houdini.make_task(table, declared, {"y": outcome}, **sections), folder)


@pytest.mark.parametrize(
    "law",
    [
        "a * tanh(b * c / d / 2)",
        "a / sqrt(b**2 + c**2 + d**2)",
        "(a * b + c * d) / (a + c)",
        "a * b / sqrt(1 - c**2 / 16)",
    ],
)
def test_a_deep_law_holds_beyond_its_rows(tmp_path, law):
    table, wider = inputs(1000, "abcd"), inputs(300, "abcd", 0.5, 3.6, seed=1)
    truth = table.eval(law)
    table["y"] = np.random.default_rng(2).normal(truth, 0.005 * truth.std())
    predicted = run_on(tmp_path, table, **QUICK).predict(wider).prediction
    assert predicted.to_numpy() == pytest.approx(wider.eval(law), rel=0.01, abs=1e-3)


def test_relative_noise_lets_the_small_values_count(tmp_path):
    table = inputs(600, "a", 0, 10)
    truth = 100 * np.exp(-table.a) + 0.05
    table["y"] = truth * np.random.default_rng(1).normal(1, 0.05, len(table))
    predicted = run_on(tmp_path, table, **QUICK).predict(table).prediction
    assert predicted.to_numpy() == pytest.approx(truth, rel=0.02)


def test_standard_errors_weigh_the_rows(tmp_path):
    table = inputs(60, "a").assign(se=np.tile([0.001, 3], 30))
    table["y"] = np.random.default_rng(1).normal(2.345 * table.a**2, table.se)
    outcome = {"type": "Real", "error": "se"}
    assert run_on(tmp_path, table, outcome, **QUICK).program().formula == "2.345 * a^2"
    with pytest.raises(houdini.HoudiniError, match="column 'se': a standard error must be above 0"):
        run_on(tmp_path / "zero", table.assign(se=0.0), outcome)


@pytest.mark.parametrize("rows", [5, 9])
def test_a_few_rows_get_a_short_formula_and_a_warning(tmp_path, rows):
    table = inputs(rows, "a", 0.4, 10)
    run = run_on(tmp_path, table.assign(y=(365 * table.a**1.5).round(1)))
    assert run.program().formula == "365 * a^1.5"
    assert run.result.warnings[0].startswith(f"{rows} rows show little")


def test_a_tangle_is_not_presented_as_a_law(trial_run):
    result = trial_run.result
    tangle = "2 * sin(3 * dose + 1) + 4 * exp(0.2 * dose) - 5 * log(dose + 7)"
    loss = result.programs[0].loss.model_copy(update={"validation": 0.01})
    changes = {"program": tangle, "formula": tangle, "is_shrunk": False, "loss": loss}
    result = result.model_copy(update={"programs": [result.programs[0].model_copy(update=changes)]})
    first, short, *_ = describe_answer(result)
    assert (first.plain.startswith("No short formula fits"), "sin" in short.plain) == (True, False)


@pytest.mark.parametrize(
    ("name", "formula"),
    [
        ("kepler", r"365(\.\d)? \* distance\^1\.5"),
        ("hubble", r"\d+ \* distance"),
        ("tully_fisher", r"-[\d.]+ \* log\(line_width\) - [\d.]+"),
    ],
)
@pytest.mark.verify
def test_measured_tables_give_their_laws(tmp_path, public_data, name, formula):
    table = pd.read_csv(public_data / "laws" / f"{name}.csv")
    run = run_on(tmp_path, table.rename(columns={table.columns[1]: "y"}))
    assert re.fullmatch(formula, run.program().formula)


@pytest.mark.verify
def test_cockcroft_and_gaults_formula_comes_with_its_factor_for_sex(tmp_path):
    rng = np.random.default_rng(0)
    limits = {"age": (20, 90), "weight": (45, 120), "creatinine": (0.5, 3)}
    table = pd.DataFrame({name: rng.uniform(*ends, 1500) for name, ends in limits.items()})
    table["sex"] = rng.choice(["female", "male"], 1500)
    truth = table.eval("(140 - age) * weight / 72 / creatinine") * np.where(
        table.sex == "male", 1, 0.85
    )
    declared = dict.fromkeys(limits, "Real") | {"sex": "Bool"}
    task = houdini.make_task(
        table.assign(y=rng.normal(truth, 0.05 * truth)), declared, {"y": "Real"}
    )
    run = houdini.run(task, tmp_path)
    assert len(re.findall(r"[\d.]+", run.program().formula)) == 3, run.program().formula
    assert run.predict(table).prediction.to_numpy() == pytest.approx(truth, rel=0.02)
