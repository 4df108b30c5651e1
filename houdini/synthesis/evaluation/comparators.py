"""Fitting the comparators to a run's training rows, and judging the top program beside them."""

from collections.abc import Mapping

import numpy as np
from sklearn import config_context
from sklearn.tree import DecisionTreeRegressor

from houdini.common.columns import Floats, Indices
from houdini.common.cores import one_thread
from houdini.common.thinning import thinned
from houdini.outcomes.protocol import Forecast, OutcomeType
from houdini.regression.likelihoods import Response
from houdini.regression.solver import maximise
from houdini.runs.encoder import plain_features
from houdini.runs.model import Model
from houdini.runs.validation.assessment import Assessment
from houdini.runs.validation.comparators import (
    BOOSTING,
    CONSTANT,
    REGRESSION,
    Comparator,
    Comparators,
    LinearPredictor,
    Tree,
    with_competing,
)
from houdini.runs.validation.records import PROGRAM, Performance
from houdini.synthesis.training.data import TrainingData
from houdini.tasks.data.dataset import Dataset

_MOST_ROWS, _ROWS_A_TREE = 50_000, (500, 3000)
_MOST_TREES, _MOST_TREES_IN_ALL, _PATIENCE = 200, 600, 10
_LEARNING_RATE = 0.15
_DEPTH, _FEWEST_IN_A_LEAF, _MOST_FEATURES_A_SPLIT = 3, 10, 30
_JACKKNIFE_BLOCKS = 20


def fit_comparators(
    dataset: Dataset,
    model: Model,
    data: TrainingData,
    rows: Indices,
    earlier: Comparators | None = None,
) -> Comparators:
    """Fit them to `rows`. The validation rows stop boosting, as they did in any `earlier` fit.

    They see what programs see: the columns, the lists, and what the CNNs read from the images.
    """
    cohort, split = dataset.cohort, dataset.split
    if cohort.labelled_structure is not None:
        return Comparators(comparators={})
    reads = [name for name in model.task.scalars if name not in model.task.causes.follow]
    reads += model.plain_lists
    outcome, features = cohort.outcome, plain_features(model, data.layout, data.inputs, reads)
    train, validation, rows = (
        thinned(part, _MOST_ROWS, outcome.cases()) for part in (split.train, split.validation, rows)
    )
    responses = outcome.forecast_regressions()
    most = min(_MOST_TREES, _MOST_TREES_IN_ALL // len(responses))

    def boosted(place: int, response: Response) -> LinearPredictor:
        if earlier:
            stopped = earlier.comparators[BOOSTING].predictors[place]
        else:
            stopped = _boosted(response, features, train, most, validation)
        is_done = len(rows) == len(train)
        return stopped if is_done else _boosted(response, features, rows, len(stopped.trees))

    def comparator(predictors: list[LinearPredictor]) -> Comparator:
        values = np.column_stack([predictor.predict(features[rows]) for predictor in predictors])
        return Comparator(
            predictors=predictors, hazards=outcome.take(rows).baseline_hazards(values)
        )

    with one_thread():
        fits = {CONSTANT: [_linear(response, features[:, :0], rows) for response in responses]}
        if features.shape[1]:
            fits[REGRESSION] = [_linear(response, features, rows) for response in responses]
            fits[BOOSTING] = [boosted(*each) for each in enumerate(responses)]
        fitted = {name: comparator(fit) for name, fit in fits.items()}
    return Comparators(comparators=fitted, reads=reads)


def performance_on_test_rows(
    data: TrainingData, model: Model, comparators: Comparators, outputs: Floats
) -> Performance | None:
    """`outputs` are the top program's, for all rows."""
    if not len(data.split.test) or not comparators.comparators:
        return None
    rows = thinned(data.split.test, _MOST_ROWS, data.outcome.cases())
    outcome = data.outcome.take(rows)
    time = outcome.follow_up_horizon(None)
    judged = judged_forecasts(data, model, comparators, outputs, rows, time)
    return assessed(outcome, judged, data.groups[rows], time)


def judged_forecasts(
    data: TrainingData,
    model: Model,
    comparators: Comparators,
    outputs: Floats,
    rows: Indices,
    time: float | None,
) -> dict[str, Floats]:
    outcome = data.outcome.take(rows)
    features = plain_features(model, data.layout, data.inputs, comparators.reads or [])
    others = comparators.forecasts(model, features[rows])
    own = Forecast(outcome.forecast(model.outcome, outputs[rows]), model.hazards[:1])
    forecasts = {PROGRAM: with_competing(own, others) if own.hazards else own, **others}
    return {name: outcome.judged(forecast, time) for name, forecast in forecasts.items()}


def assessed(
    outcome: OutcomeType,
    judged: Mapping[str, Floats],
    groups: Indices,
    time: float | None,
    folds: Indices | None = None,
) -> Performance:
    assessment = Assessment(outcome, judged, groups, time, _JACKKNIFE_BLOCKS, None, folds, True)
    with one_thread():
        performance = assessment.performance()
    return performance.model_copy(
        update={"random_folds": None if folds is None else int(folds.max()) + 1}
    )


def _linear(response: Response, features: Floats, rows: Indices) -> LinearPredictor:
    rows = response.rows(rows)
    design = np.vstack([np.ones(len(rows)), features[rows].T])
    likelihood = response.likelihood(rows)
    beta = np.zeros(len(design))
    if likelihood.information or likelihood.needs_intercept:
        beta = response.scale * maximise(likelihood, design, converged=1e-4)[0]
    return LinearPredictor(intercept=response.centre + beta[0], slopes=beta[1:].tolist())


def _boosted(
    response: Response,
    features: Floats,
    rows: Indices,
    most: int,
    validation: Indices | None = None,
) -> LinearPredictor:
    """Newton steps with scikit-learn's trees, since its own boosting has no Cox likelihood."""
    constant, rng = _linear(response, features[:, :0], rows), np.random.default_rng(0)
    parts = [response.rows(rows), response.rows(rows if validation is None else validation)]
    likelihoods, inputs = [response.likelihood(p) for p in parts], [features[p] for p in parts]
    if not all(likelihood.information for likelihood in likelihoods):
        return constant
    start = (constant.intercept - response.centre) / response.scale
    predictors = [np.full(len(part), start) for part in parts]
    rows_a_tree = np.clip(len(parts[0]) // 3, *_ROWS_A_TREE)
    trees, fits = list[Tree](), [likelihoods[1].at(predictors[1]).log_likelihood]
    while len(trees) < most and (validation is None or len(trees) - np.argmax(fits) < _PATIENCE):
        state = likelihoods[0].at(predictors[0])
        sample = rng.permutation(len(parts[0]))[:rows_a_tree]
        # Damping keeps the step finite where an event has almost no weight.
        weights = state.weights[sample] + state.weights.mean() / 10
        steps = _LEARNING_RATE * state.residuals[sample] / weights
        trees.append(_tree(inputs[0][sample], response.scale * steps, weights, len(trees)))
        for predictor, values in zip(predictors, inputs, strict=True):
            predictor += trees[-1].predict(values) / response.scale
        fits.append(likelihoods[1].at(predictors[1]).log_likelihood)
    kept = trees if validation is None else trees[: np.argmax(fits)]
    return LinearPredictor(intercept=constant.intercept, trees=kept)


def _tree(features: Floats, targets: Floats, weights: Floats, seed: int) -> Tree:
    grower = DecisionTreeRegressor(
        max_depth=_DEPTH,
        min_samples_leaf=_FEWEST_IN_A_LEAF,
        max_features=min(features.shape[1], _MOST_FEATURES_A_SPLIT),
        random_state=seed,
    )
    with config_context(skip_parameter_validation=True):
        tree = grower.fit(features.astype(np.float32), targets, weights, check_input=False).tree_
    return Tree(
        features=tree.feature.tolist(),
        thresholds=tree.threshold.tolist(),
        children=np.column_stack([tree.children_left, tree.children_right]).tolist(),
        values=tree.value.ravel().tolist(),
    )
