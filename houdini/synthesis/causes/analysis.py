"""The causal verdict for a task or a DataFrame."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from os import PathLike
from typing import TYPE_CHECKING

import numpy as np

from houdini.causal.icp.analysis import Analysis, Options
from houdini.causal.records import Causes, Gradients, Method
from houdini.causal.study import Study
from houdini.common.columns import Column, Indices
from houdini.common.progress import SILENT, Progress
from houdini.common.seeds import seed_for
from houdini.errors import HoudiniError, listing, suggestion
from houdini.runs.checkpoints import Checkpoints, digest
from houdini.tasks.data.cohort import Cohort, read_cohort
from houdini.tasks.data.dataset import split_and_encode
from houdini.tasks.data.environments import withheld
from houdini.tasks.drafting.frames import task_of_frame
from houdini.tasks.spec.task import Task, as_task

if TYPE_CHECKING:
    import pandas as pd


def find_causes(
    source: Task | str | PathLike[str] | pd.DataFrame,
    outcome: str | None = None,
    environment: str | None = None,
    *,
    inputs: Sequence[str] | None = None,
    event: str | None = None,
    group: str | None = None,
    method: Method | None = None,
    alpha: float | None = None,
    seed: int = 0,
    progress: Progress = SILENT,
) -> Causes:
    """Say which inputs cause the outcome, for a task or for a DataFrame.

    A DataFrame needs `outcome` and `environment`. Its `inputs` are by default all other columns,
    typed by their dtypes. With `event`, the outcome is a censored time. `method` and `alpha`
    override a task's own.
    """
    if not isinstance(source, Task | str | PathLike):
        source = task_of_frame(source, outcome, environment, inputs, event, group)
    elif any(name is not None for name in (outcome, environment, inputs, event, group)):
        raise HoudiniError("A task names its own columns. Name them only with a DataFrame.")
    cohort = read_cohort(as_task(source).with_settings(causes={"method": method, "alpha": alpha}))
    if not cohort.variables:
        raise HoudiniError(
            f"{cohort.task.path}: there is no variable to test. Add columns, or give the images "
            "visible variables."
        )
    for note in cohort.table.notes:
        progress.note(note)
    return conclude(analyse(cohort, progress=progress, seed=seed), cohort, seed, progress)


def linear_icp(
    frame: pd.DataFrame,
    outcome: str,
    environment: str,
    *,
    inputs: Sequence[str] | None = None,
    alpha: float = 0.05,
) -> Causes:
    """ICP for a linear Gaussian model, with confidence intervals (Peters et al., 2016)."""
    return find_causes(frame, outcome, environment, inputs=inputs, method="linear", alpha=alpha)


def nonlinear_icp(
    frame: pd.DataFrame,
    outcome: str,
    environment: str,
    *,
    inputs: Sequence[str] | None = None,
    alpha: float = 0.05,
) -> Causes:
    """ICP for an additive model, by Wilcoxon's and Levene's tests (Heinze-Deml et al., 2018)."""
    return find_causes(frame, outcome, environment, inputs=inputs, method="nonlinear", alpha=alpha)


def analyse(
    cohort: Cohort,
    rows: Indices | None = None,
    progress: Progress = SILENT,
    seed: int = 0,
    checkpoints: Checkpoints | None = None,
) -> Analysis:
    """Test the sets of the cohort's variables, on the given rows or on all."""
    spec, study = cohort.task.spec, study_of(cohort)
    for name in spec.causes.interventions:
        if name not in study.environment_names:
            raise HoudiniError(
                f"{cohort.task.path}: [causes] interventions: there is no environment '{name}'. "
                f"{suggestion(name, study.environment_names)}"
            )
    unused = withheld(len(study.environment_names), spec.data, seed_for(seed, "split"))
    study = study.pooling(unused, "the withheld environments")
    options = Options(**spec.causes.model_dump(exclude={"epsilon"}, exclude_none=True), seed=seed)
    progress.start("Testing invariance" + ("" if rows is None else ", without the test rows"), 1)
    study, limits = study if rows is None else study.take(rows), _limits(cohort)
    analysis = (checkpoints or Checkpoints()).latest(
        ("analysis", rows is None),
        digest(study, options, limits),
        lambda: Analysis(study, options, limits),
    )
    progress.advance()
    return analysis


def conclude(analysis: Analysis, cohort: Cohort, seed: int, progress: Progress) -> Causes:
    """The verdict, with a network trained for its gradients only if no set can say anything."""
    if not analysis.needs_gradients:
        return analysis.verdict(None)
    try:
        gradients = _gradients(cohort, seed, progress)
    except HoudiniError as error:  # the test's own answer still stands
        analysis.notes.append(f"Nothing is plausible, as no network could be trained: {error}")
        gradients = None
    return analysis.verdict(gradients)


def _gradients(cohort: Cohort, seed: int, progress: Progress) -> Gradients:
    from houdini.synthesis.causes.gradient_norms import measure_gradients
    from houdini.synthesis.training.data import prepare
    from houdini.synthesis.training.objectives import hyperparameters_for

    # Visible variables enter by their labels, so that no CNN need be trained.
    spec = cohort.task.spec.model_copy(update={"inputs": cohort.task.spec.scalars})
    tabular = replace(
        cohort, task=replace(cohort.task, declared=spec), structures={}, components={}
    )
    dataset = split_and_encode(tabular, seed_for(seed, "split"))
    return measure_gradients(
        prepare(dataset)[1], hyperparameters_for(dataset), spec, seed, progress
    )


def study_of(cohort: Cohort) -> Study:
    environment, outcome = cohort.environment, cohort.outcome
    if (items := cohort.outcome_follows) is not None:
        # Such a task has no variable to test, and each row needs only some value.
        owners = np.repeat(np.arange(len(cohort)), items.lengths)[outcome.known]
        means = np.bincount(owners, outcome.values[outcome.known]) / np.bincount(owners)
        outcome = Column(outcome.name, "Real", means)
    return Study(
        tuple(cohort.variables.values()),
        outcome,
        cohort.events,
        environment.values.astype(np.intp) if environment else np.zeros(len(cohort), np.intp),
        environment.levels if environment else ("",),
        cohort.groups,
    )


def _limits(cohort: Cohort) -> list[str]:
    spec, notes = cohort.task.spec, []
    if spec.data.controls:
        notes.append(
            "Environments made by stratifying on controls certify nothing, since any set that "
            "holds the controls passes. Name a column of sites or experiments as the environment."
        )
    elif cohort.environment is None:
        notes.append("The task names no environment. Name a column of sites or experiments as one.")
    if unlabelled := [name for name, image in spec.images.items() if not image.visible]:
        notes.append(
            f"Images without visible variables cannot be tested: {listing(unlabelled)}. A cause "
            "that only they show acts like an unrecorded variable."
        )
    if spec.structures:
        notes.append(
            f"Lists, graphs and tensors cannot be tested: {listing(spec.structures)}. A cause "
            "that only they hold acts like an unrecorded variable."
        )
    return notes
