"""The scikit-learn estimators."""

import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import check_estimator

from helpers import trial
from houdini import HoudiniClassifier, HoudiniRegressor, InvariantSelector


@pytest.mark.parametrize(
    "estimator",
    [
        HoudiniRegressor(sketch="linear(columns)", steps=60, seeds=1, validation_fraction=0.4),
        HoudiniClassifier(sketch="linear(columns)", steps=60, seeds=1, validation_fraction=0.4),
        InvariantSelector(steps=5),
    ],
    ids=lambda estimator: type(estimator).__name__,
)
@pytest.mark.filterwarnings("ignore:No features were selected")
@pytest.mark.verify
def test_estimators_pass_scikit_learns_checks(estimator):
    results = check_estimator(estimator, on_fail=None, on_skip=None)
    assert len(results) > 40
    assert {r["check_name"]: r["exception"] for r in results if r["status"] == "failed"} == {}


def test_estimators_take_frames_and_environments_in_a_pipeline(tmp_path):
    table = trial()
    X = table.drop(columns="y").assign(effect=table.y + table.noise).drop(columns="noise")
    selector = InvariantSelector().set_output(transform="pandas")
    pipeline = make_pipeline(selector, HoudiniRegressor(programs=2, steps=200, seeds=1))
    pipeline.fit(X, table.y, invariantselector__environment="site")
    assert list(selector.get_feature_names_out()) == ["dose", "arm"]
    assert pickle.loads(pickle.dumps(pipeline)).score(X, table.y) > 0.95
    assert pipeline[-1].save(tmp_path).program().program == pipeline[-1].program_

    plain, both = make_pipeline(InvariantSelector(), LinearRegression()), X[["dose", "effect"]]
    given = {"invariantselector__environment": table.site}
    assert cross_val_score(plain, both, table.y, params=given, cv=2) == pytest.approx(
        cross_val_score(LinearRegression(), X[["dose"]], table.y, cv=2)
    )
    labels = np.where(table.y > 13, "high", "low")
    classifier = HoudiniClassifier(programs=2, steps=200, seeds=1).fit(
        X, labels, environment="site"
    )
    assert classifier.score(X, labels) > 0.85


def test_estimators_keep_text_and_numbers_and_tell_what_they_leave_out():
    table = trial().assign(dose=lambda t: np.where(t.dose > 60, 20, 10))
    X, y = table[["site", "dose", "arm"]], table.dose + 4 * (table.arm == "b") + table.noise
    pipeline = make_pipeline(InvariantSelector(), HoudiniRegressor(sketch="linear(columns)"))
    with pytest.warns(Warning, match="Left out 5 rows without 'site'"):
        pipeline.fit(X.assign(site=X.site[5:]), y, invariantselector__environment="site")
    found = pipeline.predict(pd.DataFrame({"dose": [15, 15], "arm": ["a", "b"]}))
    assert found == pytest.approx([15, 19], abs=0.4)


def test_a_row_outside_a_formulas_domain_gets_the_commonest_class():
    x = np.random.default_rng(0).uniform(1, 3, (200, 1))
    model = HoudiniClassifier(sketch="const * log(x0) + const").fit(x, x[:, 0] > 1.4)
    with pytest.warns(Warning, match="undefined|constant predictor"):
        assert model.predict([[-1.0], [1.1]]).tolist() == [True, False]
