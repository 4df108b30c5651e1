"""Compiled formulas against the same arithmetic in pandas."""

import numpy as np
import pytest
from scipy.special import expit

from helpers import INPUTS, training_data_of, trial
from houdini.language.checker import check
from houdini.library.compiler import Population


def predictions(data, program):
    population = Population([check(program, data.scope)], [0], data.layout)
    return data.predict(population, np.arange(len(data.inputs)))[0].double().numpy()


@pytest.mark.parametrize(
    ("program", "expected"),
    [
        ("2 * dose^2 / (1 + abs(noise))", lambda t: 2 * t.dose**2 / (1 + t.noise.abs())),
        ("log(dose) - exp(noise)", lambda t: np.log(t.dose) - np.exp(t.noise)),
        ("hinge(dose - 55) + 3 * smoker", lambda t: (t.dose - 55).clip(lower=0) + 3 * t.smoker),
        (
            "if arm in {a, c} and not smoker then sin(noise) else 2",
            lambda t: np.sin(t.noise).where((t.arm != "b") & (t.smoker == 0), 2),
        ),
        ("7", lambda t: 7 + 0 * t.dose),
    ],
)
def test_a_formula_works_in_the_datas_units(tmp_path, program, expected):
    data = training_data_of(tmp_path, table := trial(100))
    found = data.outcome.to_units(data.targets.encoding, predictions(data, program)[:, 0])
    np.testing.assert_allclose(found, expected(table), rtol=1e-5, atol=1e-5)


def test_a_missing_value_is_read_as_the_training_mean(tmp_path):
    table = trial(100)
    table.loc[:9, "dose"] = np.nan
    data = training_data_of(tmp_path, table)
    found = predictions(data, "dose + 100 * missing(dose)")[:, 0]
    expected = table.dose.fillna(table.dose[data.split.train].mean() + 100)
    np.testing.assert_allclose(data.outcome.to_units(data.targets.encoding, found), expected, 1e-5)


def test_a_formula_gives_log_odds_for_classes(tmp_path):
    table, inputs = trial(100), 'dose = "Real"\nnoise = "Real"'
    data = training_data_of(tmp_path / "two", table, inputs=inputs, outcome='smoker = "Bool"')
    np.testing.assert_allclose(predictions(data, "noise - 1")[:, 0], expit(table.noise - 1), 1e-5)

    data = training_data_of(tmp_path / "three", table, inputs=inputs, outcome='arm = "Category"')
    chances = predictions(data, "{b: noise, c: 2}")
    np.testing.assert_allclose(np.log(chances[:, 1] / chances[:, 0]), table.noise, atol=1e-5)

    ordered = 'arm = { type = "Ordinal", levels = ["a", "b", "c"] }'
    data = training_data_of(tmp_path / "ordered", table, inputs=inputs, outcome=ordered)
    chances = predictions(data, "ordinal(noise, -1, 2)")
    np.testing.assert_allclose(chances[:, 2], expit(table.noise - 2), 1e-5)
    np.testing.assert_allclose(chances[:, 0], 1 - expit(table.noise + 1), 1e-5)


def test_a_condition_filters_a_list(tmp_path):
    rng = np.random.default_rng(0)
    lists = [rng.integers(7, size=rng.integers(1, 6)).tolist() for _ in range(100)]
    table = trial(100).assign(xs=list(map(str, lists)))
    data = training_data_of(tmp_path, table, inputs=INPUTS + '\nxs = "List[Real]"')
    found = predictions(data, "sum(filter(item > 3, xs)) + count(xs) * mean(xs)")[:, 0]
    expected = [sum(x for x in xs if x > 3) + sum(xs) for xs in lists]
    in_units = data.outcome.to_units(data.targets.encoding, found)
    np.testing.assert_allclose(in_units, expected, atol=1e-4)
