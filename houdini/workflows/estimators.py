"""Houdini as scikit-learn estimators."""

from __future__ import annotations

import warnings
from dataclasses import replace
from os import PathLike
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Literal, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.feature_selection import SelectorMixin
from sklearn.utils import Tags, check_consistent_length, check_random_state, column_or_1d
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_array, check_is_fitted, validate_data

from houdini.common.output.folders import MANIFEST
from houdini.common.output.staging import discard, open_stage
from houdini.common.output.writer import Writer
from houdini.common.progress import OUT_OF_RANGE, Progress
from houdini.errors import HoudiniError, suggestion
from houdini.runs.folder import RunFolder
from houdini.synthesis.scheduling.options import RunOptions
from houdini.tasks.drafting.frames import make_task
from houdini.tasks.inputs.type_inference import infer_type, inferred
from houdini.tasks.spec.task import Task
from houdini.tasks.tables.formats import ReadOptions
from houdini.tasks.tables.routes import Route
from houdini.tasks.tables.typed import as_pandas, table_of_frame
from houdini.workflows.causes import find_causes
from houdini.workflows.running import run_with
from houdini.workflows.runs import Run, load_run

_OUTCOME, _ENVIRONMENT, _GROUP = "(outcome)", "(environment)", "(group)"


class HoudiniWarning(Warning):
    """Something in the data was left out, filled in or read loosely."""


class _BadInput(HoudiniError, ValueError):
    """An error that is also a ValueError, which scikit-learn's callers expect."""


class _Warnings(Progress):
    """Turns notes into warnings, except out-of-range ones: a test set always strays a little."""

    def note(self, text: str) -> None:
        if OUT_OF_RANGE not in text:
            warnings.warn(text, HoudiniWarning, stacklevel=2)


class _Estimator(BaseEstimator):  # type: ignore[misc]
    random_state: Any

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.target_tags.required = True
        return tags

    def _frame(self, X: Any, reset: bool) -> pd.DataFrame:
        """Validate X, and return a DataFrame. Text and categorical columns keep their dtypes."""
        is_frame = isinstance(X := _pandas_if_table(X), pd.DataFrame)
        checks = {"ensure_all_finite": "allow-nan", "ensure_min_samples": 2 if reset else 1}
        X = validate_data(self, X, reset=reset, skip_check_array=is_frame, **checks)
        names = getattr(self, "feature_names_in_", [f"x{n}" for n in range(self.n_features_in_)])
        return pd.DataFrame(X).set_axis(list(names), axis=1).reset_index(drop=True)

    def _with_roles(self, X: Any) -> Any:
        """Add empty environment and group columns, if `fit` had them in X and new rows do not."""
        X = _pandas_if_table(X)
        lacking = set(self._roles).difference(X.columns) if isinstance(X, pd.DataFrame) else set()
        names = list(getattr(self, "feature_names_in_", ()))
        return X.reindex(columns=names) if lacking and {*X.columns, *lacking} == set(names) else X

    def _task(
        self, X: Any, y: Any, environment: Any, groups: Any, **sections: dict[str, Any]
    ) -> Task:
        frame = self._frame(X, reset=True)
        if y is None:
            raise _BadInput(
                f"{type(self).__name__} requires y to be passed, but the target y is None."
            )
        y = check_array(column_or_1d(y, warn=True), ensure_2d=False, dtype=None, input_name="y")
        check_consistent_length(frame, y)
        data, names = sections.pop("data", {}), list(frame.columns)
        for key, column, given in (
            ("environment", _ENVIRONMENT, environment),
            ("group", _GROUP, groups),
        ):
            if isinstance(given, str):
                if given not in names:
                    raise _BadInput(f"X has no column '{given}'. {suggestion(given, names)}")
                data[key] = given
            elif given is not None:
                check_consistent_length(frame, given)
                frame[column], data[key] = np.asarray(given), column
        self._roles = [name for name in names if name in data.values()]
        features = [name for name in names if name not in self._roles]
        table = replace(table_of_frame(frame, features), route=Route.FRAME)
        inputs = {
            name: "Real" if frame[name].dtype.kind in "iuf" else inferred(table, name)
            for name in features
        }
        frame[_OUTCOME], outcome = self._outcome(y)
        task = make_task(frame, inputs, {_OUTCOME: outcome}, data=data, **sections)
        return replace(task, route=Route.FRAME, notes=tuple(table.notes))

    def _outcome(self, y: NDArray[Any]) -> tuple[NDArray[Any], dict[str, object]]:
        raise NotImplementedError

    def _seed(self) -> int:
        if isinstance(self.random_state, int | np.integer):
            return int(self.random_state)
        return int(check_random_state(self.random_state).randint(2**31 - 1))


class _Predictor(_Estimator):
    def __init__(
        self,
        *,
        programs: int = 30,
        steps: int = 630,
        seeds: int = 3,
        sketch: str | None = None,
        alpha: float = 0.05,
        validation_fraction: float = 0.25,
        random_state: Any = 0,
    ) -> None:
        self.programs, self.steps, self.seeds, self.sketch = programs, steps, seeds, sketch
        self.alpha, self.validation_fraction = alpha, validation_fraction
        self.random_state = random_state

    def fit(
        self,
        X: Any,
        y: ArrayLike,
        environment: ArrayLike | str | None = None,
        groups: ArrayLike | str | None = None,
    ) -> Self:
        """Search for programs, train them, and keep the top one.

        `environment` and `groups` have a value for each row, or name a column of X.
        """
        share = float(self.validation_fraction)
        try:
            task = self._task(
                X,
                y,
                environment,
                groups,
                data={"split": [1 - share, share, 0]},
                search={"programs": int(self.programs), "sketch": self.sketch},
                training={"steps": int(self.steps), "seeds": int(self.seeds), "refit": True},
                causes={"alpha": float(self.alpha)},
            )
            with TemporaryDirectory() as folder:
                self.result_ = run_with(
                    task, folder, self._seed(), RunOptions(_Warnings()), report=False
                ).result
                # As bytes, so that the estimator can be cloned, pickled and sent like any other.
                files = (path for path in RunFolder(Path(folder)).files() if path.name != MANIFEST)
                self._files = {p.relative_to(folder).as_posix(): p.read_bytes() for p in files}
        except HoudiniError as error:
            raise _BadInput(str(error)) from None
        self.program_, self.causes_ = self.result_.programs[0].program, self.result_.causes
        return self

    def save(self, out: str | PathLike[str], *, overwrite: bool = False) -> Run:
        """Write the fit as a run folder, with its report."""
        check_is_fitted(self)
        folder, writer = RunFolder(Path(out)), Writer(overwrite=overwrite)
        folder.claim(writer)
        with folder.in_use():
            discard(folder.staged.path)
            open_stage(folder.staged.path)
            self._unpacked(folder.staged).write_report()
            folder.replace_with(folder.staged, writer)
        return load_run(folder.path)

    def _unpacked(self, folder: RunFolder) -> Run:
        folder.update({folder.path / name: file for name, file in self._files.items()}, Writer())
        return load_run(folder.path)

    def _predictions(self, X: Any) -> NDArray[np.float64]:
        """`[rows, 1]` for a number, and `[rows, classes]` for probabilities."""
        from houdini.runs.predicting.outputs import apply_program, open_program

        check_is_fitted(self)
        frame = self._frame(self._with_roles(X), reset=False)
        try:
            with TemporaryDirectory() as folder:
                run = self._unpacked(RunFolder(Path(folder)))
                stored = open_program(RunFolder(run.folder), run.program())
                predictions = apply_program(
                    stored, frame, ReadOptions(), (), _Warnings(), fills_undefined=True
                )
        except HoudiniError as error:
            raise _BadInput(str(error)) from None
        width = len(stored.model.outcome.levels) or 1
        return predictions.iloc[:, -width:].to_numpy(float)


class HoudiniRegressor(RegressorMixin, _Predictor):  # type: ignore[misc]
    """A scikit-learn regressor that predicts with the top program of a run.

    The search tries up to `programs` programs, which complete the `sketch` if there is one. They
    train for up to `steps` steps, from `seeds` initialisations, and are ranked on a
    `validation_fraction` of the rows. `alpha` is the error rate of the certified causes, and
    `random_state` seeds the run. After `fit`, it has `program_`, `causes_` and `result_`.
    """

    def predict(self, X: Any) -> NDArray[np.float64]:
        return self._predictions(X)[:, 0]

    def _outcome(self, y: NDArray[Any]) -> tuple[NDArray[Any], dict[str, object]]:
        return y.astype(float), {"type": "Real"}


class HoudiniClassifier(ClassifierMixin, _Predictor):  # type: ignore[misc]
    """A scikit-learn classifier that predicts with the top program of a run.

    It takes the arguments of `HoudiniRegressor`. After `fit`, it has `classes_`, `program_`,
    `causes_` and `result_`.
    """

    def predict_proba(self, X: Any) -> NDArray[np.float64]:
        probabilities = self._predictions(X)
        normalised: NDArray[np.float64] = probabilities / probabilities.sum(axis=1, keepdims=True)
        return normalised

    def predict(self, X: Any) -> NDArray[Any]:
        likeliest: NDArray[np.intp] = self.predict_proba(X).argmax(axis=1)
        return self.classes_[likeliest]

    def _outcome(self, y: NDArray[Any]) -> tuple[NDArray[Any], dict[str, object]]:
        check_classification_targets(y)
        self.classes_: NDArray[Any]
        self.classes_, codes = np.unique(y, return_inverse=True)
        if (count := len(self.classes_)) < 2:
            raise _BadInput("y has only one class. Give rows of at least two.")
        return codes, {"type": "Bool" if count == 2 else "Category", "levels": list(range(count))}


class InvariantSelector(SelectorMixin, _Estimator):  # type: ignore[misc]
    """A scikit-learn feature selector that keeps the causes of y.

    `keep` chooses the "plausible" causes, or only the "certified" ones, whose error rate is
    `alpha`. `method` is the ICP method, as in `find_causes`. `random_state` is the seed. After
    `fit`, it has `causes_`. No method trains a network, so `steps` changes nothing.
    """

    def __init__(
        self,
        *,
        keep: Literal["plausible", "certified"] = "plausible",
        method: str = "auto",
        alpha: float = 0.05,
        steps: int = 630,
        random_state: Any = 0,
    ) -> None:
        self.keep, self.method, self.alpha = keep, method, alpha
        self.steps, self.random_state = steps, random_state

    def fit(
        self,
        X: Any,
        y: ArrayLike | None = None,
        environment: ArrayLike | str | None = None,
        groups: ArrayLike | str | None = None,
    ) -> Self:
        """Find the causes of y.

        `environment` and `groups` have a value for each row, or name a column of X.
        """
        if self.keep not in ("plausible", "certified"):
            raise _BadInput(f"keep is {self.keep!r}. Give 'plausible' or 'certified'.")
        try:
            causes = {"method": self.method, "alpha": float(self.alpha)}
            task = self._task(X, y, environment, groups, causes=causes)
            self.causes_ = find_causes(task, seed=self._seed(), progress=_Warnings())
        except HoudiniError as error:
            raise _BadInput(str(error)) from None
        assert task.frame is not None
        self._support = task.frame.columns[: self.n_features_in_].isin(
            getattr(self.causes_, self.keep)
        )
        return self

    def transform(self, X: Any) -> Any:
        """Keep the selected columns. A DataFrame stays one, so that its dtypes are preserved."""
        check_is_fitted(self)
        if not isinstance(X := self._with_roles(X), pd.DataFrame):
            return super().transform(X)
        validate_data(self, X, reset=False, skip_check_array=True)
        return X.loc[:, self._support]

    def _get_support_mask(self) -> NDArray[np.bool_]:
        check_is_fitted(self)
        return self._support

    def _outcome(self, y: NDArray[Any]) -> tuple[NDArray[Any], dict[str, object]]:
        table = table_of_frame(pd.DataFrame({_OUTCOME: y}), [_OUTCOME])
        return y, infer_type(table.columns[_OUTCOME]).declaration


def _pandas_if_table(X: Any) -> Any:
    return X if (frame := as_pandas(X)) is None else frame
