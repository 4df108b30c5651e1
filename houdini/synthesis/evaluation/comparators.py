"""Fitting the comparators to a run's training rows, and judging the top program beside them."""

import numpy as np
from threadpoolctl import threadpool_limits

from houdini.common.columns import Floats, Indices
from houdini.outcomes.protocol import Forecast
from houdini.regression.likelihoods import Response
from houdini.regression.solver import maximise
from houdini.runs.model import Model
from houdini.runs.validation.assessment import Assessment
from houdini.runs.validation.comparators import (
    BOOSTING,
    CONSTANT,
    REGRESSION,
    Comparator,
    Comparators,
    Predictor,
    Tree,
    encoded,
    with_competing,
)
from houdini.runs.validation.records import PROGRAM, Performance
from houdini.synthesis.evaluation.trees import TreeGrower
from houdini.tasks.data.dataset import Dataset

_MOST_ROWS, _MOST_ROWS_A_TREE = 50_000, 3000
_MOST_TREES, _MOST_TREES_IN_ALL, _PATIENCE = 200, 600, 10
_LEARNING_RATE = 0.15
_JACKKNIFE_BLOCKS = 20


def fit_comparators(dataset: Dataset, model: Model, on_all_rows: bool = False) -> Comparators:
    """The validation rows say when boosting stops, also if all rows then fit it."""
    cohort, split = dataset.cohort, dataset.split
    if cohort.labelled_structure is not None:
        return Comparators(comparators={})
    outcome, features = cohort.outcome, encoded(model, cohort.variables, len(cohort))
    train, validation = _thinned(split.train), _thinned(split.validation)
    rows = _thinned(np.arange(len(cohort))) if on_all_rows else train
    responses = outcome.forecast_regressions()
    most = min(_MOST_TREES, _MOST_TREES_IN_ALL // len(responses))

    def boosted(response: Response) -> Predictor:
        stopped = _boosted(response, features, train, most, validation)
        return _boosted(response, features, rows, len(stopped.trees)) if on_all_rows else stopped

    def comparator(predictors: list[Predictor]) -> Comparator:
        values = np.column_stack([predictor.predict(features[rows]) for predictor in predictors])
        return Comparator(
            predictors=predictors, hazards=outcome.take(rows).baseline_hazards(values)
        )

    with threadpool_limits(1):
        fits = {CONSTANT: [_linear(response, features[:, :0], rows) for response in responses]}
        if features.shape[1]:
            fits[REGRESSION] = [_linear(response, features, rows) for response in responses]
            fits[BOOSTING] = list(map(boosted, responses))
        return Comparators(comparators={name: comparator(fit) for name, fit in fits.items()})


def performance_on_test_rows(
    dataset: Dataset, model: Model, comparators: Comparators, outputs: Floats
) -> Performance | None:
    """`outputs` are the top program's, for all rows."""
    cohort, rows = dataset.cohort, _thinned(dataset.split.test)
    if not len(rows) or not comparators.comparators:
        return None
    features = encoded(model, cohort.variables, len(cohort))[rows]
    outcome, others = cohort.outcome.take(rows), comparators.forecasts(model, features)
    own = Forecast(outcome.forecast(model.outcome, outputs[rows]), model.hazards[:1])
    forecasts = {PROGRAM: with_competing(own, others) if own.hazards else own, **others}
    time = outcome.follow_up_horizon(None)
    judged = {name: outcome.judged(forecast, time) for name, forecast in forecasts.items()}
    with threadpool_limits(1):
        return Assessment(
            outcome, judged, cohort.groups[rows], time, _JACKKNIFE_BLOCKS
        ).performance()


def _thinned(rows: Indices) -> Indices:
    return rows[:: 1 + len(rows) // _MOST_ROWS]


def _linear(response: Response, features: Floats, rows: Indices) -> Predictor:
    rows = response.rows(rows)
    design, likelihood = (
        np.vstack([np.ones(len(rows)), features[rows].T]),
        response.likelihood(rows),
    )
    beta = np.zeros(len(design))
    if likelihood.information or likelihood.needs_intercept:
        beta = response.scale * maximise(likelihood, design, converged=1e-4)[0]
    return Predictor(intercept=response.centre + beta[0], slopes=beta[1:].tolist())


def _boosted(
    response: Response,
    features: Floats,
    rows: Indices,
    most: int,
    validation: Indices | None = None,
) -> Predictor:
    """Newton boosting. scikit-learn's own has no Cox loss, and can be stored only as a pickle."""
    constant, rng = _linear(response, features[:, :0], rows), np.random.default_rng(0)
    parts = [response.rows(rows), response.rows(rows if validation is None else validation)]
    likelihoods, inputs = [response.likelihood(p) for p in parts], [features[p] for p in parts]
    if not all(likelihood.information for likelihood in likelihoods):
        return constant
    start = (constant.intercept - response.centre) / response.scale
    predictors = [np.full(len(part), start) for part in parts]
    grower = TreeGrower(inputs[0], rng)
    trees, fits = list[Tree](), [likelihoods[1].at(predictors[1]).log_likelihood]
    while len(trees) < most and (validation is None or len(trees) - np.argmax(fits) < _PATIENCE):
        state = likelihoods[0].at(predictors[0])
        sample = rng.permutation(len(parts[0]))[:_MOST_ROWS_A_TREE]
        # Damping keeps the step finite where an event has almost no weight.
        weights = state.weights[sample] + state.weights.mean() / 10
        steps = _LEARNING_RATE * state.residuals[sample] / weights
        trees.append(grower.grow(sample, response.scale * steps, weights))
        for predictor, values in zip(predictors, inputs, strict=True):
            predictor += trees[-1].predict(values) / response.scale
        fits.append(likelihoods[1].at(predictors[1]).log_likelihood)
    kept = trees if validation is None else trees[: np.argmax(fits)]
    return Predictor(intercept=constant.intercept, trees=kept)
