"""The causal verdict for a task or a DataFrame, without a search for programs."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import astuple
from os import PathLike
from typing import TYPE_CHECKING

from houdini.bags.learning import with_kinds
from houdini.causal.records import Causes
from houdini.common.progress import SILENT, Progress
from houdini.common.seeds import seed_for
from houdini.errors import HoudiniError
from houdini.synthesis.causes.analysis import analyse, verdict_on
from houdini.synthesis.causes.unused_columns import check_unused_columns
from houdini.tasks.data.cohort import read_cohort
from houdini.tasks.data.events import OutcomeColumns
from houdini.tasks.data.splits import split_rows
from houdini.tasks.drafting.frames import task_of_frame
from houdini.tasks.spec.settings import design_of
from houdini.tasks.spec.task import Task, as_task

if TYPE_CHECKING:
    import pandas as pd
    from narwhals.typing import IntoFrame


def find_causes(
    source: Task | str | PathLike[str] | IntoFrame | pd.DataFrame,
    outcome: str | None = None,
    environment: str | None = None,
    *,
    inputs: Sequence[str] | None = None,
    event: str | None = None,
    entry: str | None = None,
    competing: Sequence[object] | None = None,
    exposure: str | None = None,
    positive: object = None,
    group: str | None = None,
    randomised: Sequence[str] | None = None,
    precede: Sequence[str] | None = None,
    follow: Sequence[str] | None = None,
    adjust: Sequence[str] | None = None,
    method: str | None = None,
    alpha: float | None = None,
    seed: int = 0,
    progress: Progress = SILENT,
) -> Causes:
    """Say which inputs cause the outcome, for a task or for a DataFrame.

    A DataFrame needs `outcome`, and `environment` unless an input was `randomised`. Its `inputs`
    are by default all other columns, typed by their dtypes. With `event`, the outcome is a censored
    time, which may have an `entry` column and `competing` values of the event. With `exposure`, it
    is a count. `positive` is the level of the outcome, or of `event`, that counts as the event.
    `precede` and `follow` name inputs that come before and after the outcome, and `adjust` those
    that effects are adjusted for. They and `randomised` add to a task's own lists, and `method` and
    `alpha` override its settings.
    """
    columns = OutcomeColumns.of(event, entry, competing, exposure, positive)
    if not isinstance(source, Task | str | PathLike):
        source = task_of_frame(source, outcome, environment, inputs, columns, group)
    elif any(astuple(columns)) or any(n is not None for n in (outcome, environment, inputs, group)):
        raise HoudiniError("A task names its own columns. Name them only with a DataFrame.")
    task = as_task(source).with_design(design_of(randomised, precede, follow, adjust))
    task = task.with_settings(causes={"method": method, "alpha": alpha})
    cohort = read_cohort(task, progress=progress)
    if cohort.bags:  # with a run's split, so that the kinds are those of a run with this seed
        cohort, _ = with_kinds(cohort, split_rows(cohort, seed_for(seed, "split")), seed, progress)
    if not cohort.variables and not (task.spec.plain_lists and not cohort.labelled_structure):
        raise HoudiniError(
            f"{cohort.task.path}: there is no variable to test. Add columns, or give the images "
            "visible variables. `houdini run` discovers some itself, if there are environments."
        )
    check_unused_columns(cohort)
    for note in cohort.table.notes:
        progress.note(note)
    analysis = analyse(cohort, progress=progress, seed=seed)
    progress.start("Estimating effects", 1)
    return verdict_on(cohort, analysis)


def linear_icp(
    frame: IntoFrame | pd.DataFrame,
    outcome: str,
    environment: str,
    *,
    inputs: Sequence[str] | None = None,
    alpha: float = 0.05,
) -> Causes:
    """ICP for a linear Gaussian model, with confidence intervals (Peters et al., 2016)."""
    return find_causes(frame, outcome, environment, inputs=inputs, method="linear", alpha=alpha)


def nonlinear_icp(
    frame: IntoFrame | pd.DataFrame,
    outcome: str,
    environment: str,
    *,
    inputs: Sequence[str] | None = None,
    alpha: float = 0.05,
) -> Causes:
    """ICP for an additive model, by Wilcoxon's and Levene's tests (Heinze-Deml et al., 2018)."""
    return find_causes(frame, outcome, environment, inputs=inputs, method="nonlinear", alpha=alpha)
