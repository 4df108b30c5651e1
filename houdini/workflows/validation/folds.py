"""Internal–external cross-validation: the whole run, without each environment in turn."""

from __future__ import annotations

import operator
from dataclasses import replace
from itertools import compress
from os import PathLike
from pathlib import Path
from typing import NamedTuple

import numpy as np

from houdini.common.columns import Floats, Indices
from houdini.common.files import as_json
from houdini.common.output.staging import final_place, open_stage, settle, stage_of
from houdini.common.output.writer import OVERWRITE, Writer
from houdini.common.progress import SILENT, Interrupted, Progress
from houdini.errors import HoudiniError, listing
from houdini.language.syntax.parser import parse
from houdini.runs.folder import RunFolder
from houdini.runs.result import RankedProgram
from houdini.runs.validation.records import Fold, Validation
from houdini.synthesis.scheduling.options import RunOptions
from houdini.tasks.data.cohort import Cohort, columns_needed, read_cohort
from houdini.tasks.inputs.columns import level_key
from houdini.tasks.spec.task import Task, as_task
from houdini.workflows.running import checked_dataset, claim, files_of, housed, kept_run, run_into
from houdini.workflows.runs import Run


class _Part(NamedTuple):
    """Some environments, and their rows in the cohort."""

    names: list[str]
    rows: Indices


class _Stages(Progress):
    """Shows a fold's stages, but not its notes, which repeat those of the run on all rows."""

    def __init__(self, progress: Progress, label: str) -> None:
        self.progress, self.label = progress, label

    def start(self, stage: str, steps: int) -> None:
        self.progress.start(f"{self.label}: {stage}", steps)

    def advance(self, steps: int = 1) -> None:
        self.progress.advance(steps)


def validate(
    task: Task | str | PathLike[str],
    out: str | PathLike[str],
    *,
    folds: int = 10,
    time: float | None = None,
    threshold: float | None = None,
    seed: int = 0,
    overwrite: bool = False,
    progress: Progress = SILENT,
    device: str = "auto",
    workers: int = 1,
    cluster: str | None = None,
) -> Run:
    """Run the task into `out`, and again without each environment, to score it there.

    With more environments than `folds`, they are left out in groups. Returns the run on all rows,
    whose `validation` and report hold the figures. Runs that are already finished are kept. `time`
    and `threshold` are those of `Run.score`.
    """
    from houdini.report.page import report_files
    from houdini.workflows.validation import scoring

    seed, folder = operator.index(seed), RunFolder(Path(out))
    task = housed(as_task(task), folder)
    options = RunOptions(progress, device, operator.index(workers), cluster)
    scoring.check_scorable(task.spec, threshold)
    cohort = read_cohort(task)
    parts, time = _parts(cohort, folds), cohort.outcome.follow_up_horizon(time)
    settle(folder.path)
    if folder.validation.exists() and not overwrite:
        raise HoudiniError(
            f"{folder.validation} exists already, from a finished validation. Choose another "
            f"folder, or to replace it {OVERWRITE}."
        )
    writer = Writer(files_of(task), overwrite)
    if overwrite or not folder.is_finished:
        claim(folder, task, writer)
    written = folder.written()
    for path in folder.report_files():
        writer.check(path, [written.get(path)])
    with folder.in_use():
        # What is to be replaced stays whole until all folds are done.
        place = RunFolder(stage_of(folder.path, "validation")) if overwrite else folder
        if overwrite:
            open_stage(place.path)
        whole = _finished(task, place, seed, options, writer)
        records, judged, notes = _run_folds(whole, cohort, parts, time, options, writer)
        fold_of_row = np.zeros(len(cohort), np.intp)
        for number, part in enumerate(parts):
            fold_of_row[part.rows] = number
        performance = scoring.performance_of(cohort, judged, time, threshold, progress, fold_of_row)
        validation = Validation(**{**dict(performance), "notes": notes}, folds=records)
        files = report_files(place, whole.result, validation, progress)
        place.update(files | {place.validation: as_json(validation)}, writer, place.report_files())
        if overwrite:
            folder.replace_with(place, writer)
    return Run(folder.path, whole.result)


def _run_folds(
    whole: Run,
    cohort: Cohort,
    parts: list[_Part],
    time: float | None,
    options: RunOptions,
    writer: Writer,
) -> tuple[list[Fold], dict[str, Floats], list[str]]:
    """Each fold's record, each predictor's judged forecasts for all rows, and the notes."""
    records, judged, notes = [], dict[str, Floats](), []
    for number, part in enumerate(parts, start=1):
        label, path = f"Without {listing(part.names, 3)}", Path("folds", str(number))
        stages = _Stages(options.progress, f"Fold {number} of {len(parts)}")
        task, folder = _without(cohort, part), RunFolder(whole.folder / path)
        try:
            fold = _finished(
                task, folder, whole.result.seed, replace(options, progress=stages), writer
            )
            forecasts, remarks = _judged(fold, cohort, part.rows, time)
        except HoudiniError as error:
            raise HoudiniError(f"{label}: {error}") from None
        except Interrupted as interruption:
            raise Interrupted(final_place(whole.folder), interruption.ranking) from None
        for name, values in forecasts.items():
            judged.setdefault(name, np.zeros((len(cohort), values.shape[1])))[part.rows] = values
        records.append(_record(fold, whole, part.names, path))
        notes += [f"{label}: {remark}" for remark in remarks]
    return records, judged, notes


def _parts(cohort: Cohort, folds: int) -> list[_Part]:
    """The environments, dealt into folds of about equal size."""
    environment = cohort.environment
    if environment is None or not environment.varies or folds < 2:
        raise HoudiniError(
            f"{cohort.task.path}: validation needs at least two environments and two folds. Name a "
            "column of sites as the environment, or score a run on another table."
        )
    sizes = np.bincount(environment.values.astype(np.intp))
    members: list[list[int]] = [[] for _ in range(min(folds, len(sizes)))]
    for code in np.argsort(-sizes, kind="stable").tolist():
        min(members, key=lambda codes: sizes[codes].sum()).append(code)
    return [
        _Part(
            [environment.levels[c] for c in codes],
            np.flatnonzero(np.isin(environment.values, codes)),
        )
        for codes in sorted(map(sorted, members))
    ]


def _without(cohort: Cohort, part: _Part) -> Task:
    """The cohort's task without the part's rows, nor any other row of their groups."""
    task, used = cohort.task, cohort.table
    whole = task.read_table(columns_needed(task.spec))
    places, kept = (
        list(zip(table.files or [Path()] * len(table), table.lines, strict=True))
        for table in (whole, used)
    )
    is_apart = ~np.isin(cohort.groups, cohort.groups[part.rows])
    allowed = set(compress(kept, is_apart))
    declared, rows = task.declared, np.flatnonzero(is_apart)
    experiments = {e: v for e, v in declared.causes.interventions.items() if e not in part.names}
    if experiments != declared.causes.interventions:
        task = task.with_settings(causes={"interventions": experiments})
    if unrecorded := [n for n, column in cohort.variables.items() if column.missing[rows].all()]:
        task = task.with_settings(data={"hide": [*declared.data.hide, *unrecorded]})
    own_rows = [row for row, place in enumerate(places) if place in allowed]
    return replace(task, rows=own_rows, draft=None)


def _finished(task: Task, folder: RunFolder, seed: int, options: RunOptions, writer: Writer) -> Run:
    """The run that the folder holds if it is this task's, and otherwise a new one."""
    if kept := kept_run(folder, task, seed, writer.overwrite):
        return kept
    dataset = checked_dataset(task, seed, options.progress)
    claim(folder, task, writer)
    return run_into(folder, dataset, seed, options, writer)


def _judged(
    fold: Run, cohort: Cohort, rows: Indices, time: float | None
) -> tuple[dict[str, Floats], list[str]]:
    from houdini.runs.predicting.outputs import open_program
    from houdini.workflows.validation.scoring import forecasts_of

    stored = open_program(RunFolder(fold.folder), fold.program())
    outcome = cohort.outcome.take(rows)
    table = replace(cohort.table.take(rows.tolist()), notes=[])
    forecasts = forecasts_of(stored, table)
    if outcome.column.kind in ("Category", "Ordinal"):
        # A class that only these rows have gets no chance.
        known, classes = stored.model.outcome.levels, outcome.column.levels
        places = np.array([[level_key(a) == level_key(b) for b in classes] for a in known])
        forecasts = {n: f._replace(values=f.values @ places) for n, f in forecasts.items()}
    return {n: outcome.judged(f, time) for n, f in forecasts.items()}, [*dict.fromkeys(table.notes)]


def _record(fold: Run, whole: Run, held_out: list[str], path: Path) -> Fold:
    from houdini.formulas.presentation import printed_form

    def form(program: RankedProgram) -> str:
        return printed_form(parse(program.program))

    causes, top = fold.result.causes, fold.program()
    return Fold(
        held_out=held_out,
        folder=path.as_posix(),
        status=causes.status,
        certified=causes.certified,
        plausible=causes.plausible,
        program=top.formula or top.program,
        reads=top.reads,
        has_same_form=form(top) == form(whole.program()),
    )
