"""Derivatives, normal forms and fitted constants, against independent references."""

import random
import re

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy.special import expit
from statsmodels.miscmodels.ordinal_model import OrderedModel

from formula_problems import constants_of, problem_of, table_of, with_free_constants
from houdini.formulas.algebra import FILLED, call, normalised
from houdini.formulas.fitting.rounding import rounded
from houdini.formulas.fitting.solver import fit, inverse
from houdini.formulas.fitting.tape import Tape
from houdini.formulas.presentation import presented
from houdini.formulas.structure.pruning import pruned
from houdini.formulas.structure.trees import with_tree
from houdini.language.syntax.parser import parse
from houdini.language.terms import called_names, size
from houdini.outcomes.censoring import FollowUp
from houdini.regression.cox import Cox
from houdini.regression.likelihoods import CumulativeLogit, Hyperbolic, Logistic

pytestmark = pytest.mark.usefixtures("quiet_arithmetic")


@pytest.fixture
def quiet_arithmetic():
    with np.errstate(all="ignore"):
        yield


def rows(count=600, seed=0):
    rng = np.random.default_rng(seed)
    return pd.DataFrame(rng.uniform(1, 3, (count, 2)), columns=["x", "z"]), rng


def positive_formula(rng, depth):
    """A formula whose every part is positive, so that all rewriting rules apply."""
    if depth == 0:
        return rng.choice(["x", "z", "1.5", "0.7"])
    a, b = (positive_formula(rng, rng.randrange(depth)) for _ in range(2))
    forms = ["({} + {})", "({}) * ({})", "({}) / ({})", "({})^1.3", "exp(0.1 * {})", "logistic({})"]
    forms += ["log(1.1 + {})", "(if x > 2 then {} else {})", "(0.5 * (z > 2) + 0.7) * ({})"]
    return rng.choice(forms).format(a, b)


def random_terms(count):
    rng = random.Random(0)
    return [with_free_constants(parse(positive_formula(rng, 4))) for _ in range(count)]


def test_derivatives_match_finite_differences():
    table = table_of(rows(40)[0])
    for term in random_terms(150):
        tape = Tape(term, table)
        constants, jacobian = tape.constants, tape.jacobian()
        for step, slopes in zip(1e-6 * np.eye(len(constants)), jacobian, strict=True):
            tape.constants = constants + step
            above = tape.output
            tape.constants = constants - step
            np.testing.assert_allclose(slopes, (above - tape.output) / 2e-6, rtol=1e-4, atol=1e-5)


def test_rewriting_keeps_a_formulas_values():
    table = table_of(rows(40)[0])
    for term in random_terms(400):
        for rewrite in (normalised, lambda filled: presented(filled, {"sqrt"})):
            rewritten = rewrite(call(FILLED, term))
            np.testing.assert_allclose(table.values(rewritten), table.values(term), rtol=1e-9)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("x * 2 + z + 3 * x", "5 * x + z"),
        ("x * x / z / x^3", "1 / x / z"),
        ("2 * exp(0.5 * log(x))", "2 * sqrt(x)"),
        ("3 * z / (2 / x + 1)", "3 * z * x / (x + 2)"),
        ("x * (if z > 2 then 1 else 0.45)", "if z > 2 then x else 0.45 * x"),
        ("-2 * x + 5", "5 - 2 * x"),
    ],
)
def test_a_formula_is_written_as_a_person_would(text, expected):
    assert str(presented(call(FILLED, parse(text)), {"sqrt"})) == expected


def fitted_constants(text, frame, likelihood):
    return constants_of(fit(with_free_constants(parse(text)), problem_of(frame, likelihood)).term)


def test_logistic_constants_are_those_of_statsmodels():
    frame, rng = rows()
    y = 1.0 * (rng.random(len(frame)) < expit(2 * np.log(frame.x) - frame.z + 1))
    design = np.column_stack([np.log(frame.x), frame.z, np.ones(len(y))])
    found = fitted_constants("0.1 * log(x) + 0.1 * z + 0.1", frame, Logistic(y.to_numpy()))
    np.testing.assert_allclose(found, sm.Logit(y, design).fit(disp=0).params, atol=0.05)


def test_cox_constants_are_those_of_statsmodels():
    frame, rng = rows()
    times = rng.exponential(np.exp(-frame.x * frame.z / 2))
    frame, times = frame.iloc[np.argsort(-times)], np.sort(times)[::-1]
    events = 1.0 * (rng.random(len(times)) < 0.8)
    expected = sm.PHReg(times, np.column_stack([frame.x * frame.z, frame.z]), events).fit().params
    found = fitted_constants(
        "0.1 * x * z + 0.1 * z", frame, Cox(*FollowUp.from_the_start(times, events))
    )
    np.testing.assert_allclose(found, expected, atol=0.02)


def test_proportional_odds_are_those_of_statsmodels():
    frame, rng = rows()
    y = np.digitize(2 * frame.x - frame.z + rng.logistic(size=len(frame)), [1, 2, 3.5])
    model = OrderedModel(y, frame, distr="logit")
    expected = model.fit(method="bfgs", disp=0).params.to_numpy()
    likelihood = CumulativeLogit(np.eye(4)[y])
    found = fitted_constants("0.1 * x + 0.1 * z", frame, likelihood)
    np.testing.assert_allclose(found, expected[:2], atol=0.04)
    thresholds = likelihood.intercepts(frame.to_numpy() @ expected[:2])
    np.testing.assert_allclose(
        thresholds, model.transform_threshold_params(expected)[1:-1], atol=0.03
    )


def test_outliers_hardly_move_a_nonlinear_fit():
    frame, rng = rows()
    y = 40 * frame.x**1.7 + rng.normal(size=len(frame)) + 300 * (rng.random(len(frame)) < 0.03)
    found = fitted_constants("1.1 * x^1.1", frame, Hyperbolic(y.to_numpy()))
    np.testing.assert_allclose(found, [40, 1.7], rtol=0.02)


def test_a_threshold_is_found_from_a_poor_start():
    frame, rng = rows()
    y = np.where(frame.x > 2.4, frame.z, -frame.z) + rng.normal(0, 0.1, len(frame))
    found = fitted_constants("if x > 1.5 then 0.1 * z else 0.2 * z", frame, Hyperbolic(y))
    np.testing.assert_allclose(found, [2.4, 1, -1], atol=0.02)


def test_a_formula_with_a_pole_among_the_rows_is_refused():
    frame, _ = rows()
    problem = problem_of(frame, Hyperbolic(frame.z.to_numpy()))
    assert fit(parse("1 / (x - 2)"), problem) is None
    assert fit(parse("1 / (x + 2)"), problem)


@pytest.mark.parametrize(("noise", "expected"), [(0, "2.34567 * x + z"), (1, "2.35 * x + z")])
def test_constants_keep_as_many_digits_as_the_data_determine(noise, expected):
    frame, rng = rows(200)
    errors = rng.normal(0, noise, len(frame))
    # Each row comes twice, with opposite errors, so that the best constants are the true ones.
    frame, errors = pd.concat([frame, frame]), np.r_[errors, -errors]
    problem = problem_of(frame, Hyperbolic((2.34567 * frame.x + frame.z + errors).to_numpy()))
    term = fit(call(FILLED, with_free_constants(parse("2 * x + 2 * z"))), problem).term
    short = presented(rounded(term, problem), ())
    assert str(short) == expected
    assert size(short) == 5


def test_terms_that_the_data_do_not_need_are_pruned():
    frame, rng = rows()
    y = 4 * frame.x / (frame.x + 2 * frame.z) + rng.normal(0, 0.01, len(frame))
    problem = problem_of(frame, Hyperbolic(y.to_numpy()))
    start = parse("4.1 * x / (x + 2.1 * z) + 0.1 * log(z) + 0.1 * x * z + 0.2")
    *_, shortest = pruned(fit(call(FILLED, with_free_constants(start)), problem), problem)
    written = presented(shortest.term, ())
    assert re.sub(r"\d[\d.]*", "#", str(written)) == "# * x / (x + # * z)"
    np.testing.assert_allclose(constants_of(shortest.term), [4, 2], rtol=0.02)


def test_information_that_rounding_made_singular_is_still_inverted():
    correlation = 1 + 1e-14  # which cancels the ridge exactly
    found = inverse(np.array([[1, correlation], [correlation, 1]]))
    assert found == pytest.approx(np.full((2, 2), 0.25))


def test_any_function_of_steps_becomes_a_tree_with_the_same_values():
    table = table_of(rows()[0])
    folded = "0.1 * abs(6 * (x > 2.5) - 2 * (x > 1.5)) + 3"
    steps = f"1.6 * (x > 2.5) + (if z > 2 then 4 * (x > 1.5) else {folded})"
    term = with_free_constants(parse(f"0.3 * x + {steps}"))
    tree = with_tree(term, table)
    assert "abs" not in called_names(tree)
    np.testing.assert_allclose(table.values(tree), table.values(term))


@pytest.mark.parametrize(
    "text", ["2 * (-1.5 * x * (z - 4))^0.5", "2 * log((z - 4)^2)", "2 * ((x - 2)^2)^0.5"]
)
def test_a_fit_has_the_loss_of_its_own_term_where_a_factor_is_negative(text):
    table, rng = rows()
    written = parse(text)
    y = rng.normal(table_of(table).values(written), 0.1)
    problem = problem_of(table, Hyperbolic(y))
    found = fit(call(FILLED, with_free_constants(written)), problem, iterations=0)
    assert found is None or found.loss == pytest.approx(problem.loss(found.term))
