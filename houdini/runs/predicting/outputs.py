"""Applying a stored program to new rows."""

from collections.abc import Sequence
from os import PathLike

import numpy as np
import pandas as pd

from houdini.common.columns import Floats, Indices
from houdini.common.files import read_record
from houdini.common.progress import Progress
from houdini.errors import HoudiniError, counted
from houdini.language import types
from houdini.outcomes.censoring import chances
from houdini.outcomes.protocol import Forecast, or_constant
from houdini.runs.folder import REMEDY, RunFolder
from houdini.runs.model import Model
from houdini.runs.predicting.bags import with_coded_bags
from houdini.runs.predicting.formula import PlainFormula, is_plain
from houdini.runs.predicting.inputs import Inputs, read_inputs
from houdini.runs.predicting.new_rows import open_for_run
from houdini.runs.predicting.program import StoredProgram
from houdini.runs.result import RankedProgram
from houdini.runs.validation.comparators import Comparators, with_competing
from houdini.tasks.data.sources import Source, index_of
from houdini.tasks.tables.formats import ReadOptions
from houdini.tasks.tables.table import Table


def open_program(
    folder: RunFolder, ranked: RankedProgram, harmonise: str | PathLike[str] | None = None
) -> StoredProgram:
    """It imports torch only for a program that NumPy cannot compute."""
    model = folder.read_model()
    if harmonise is None and is_plain(ranked, model):
        return PlainFormula(folder, ranked, model)
    from houdini.runs.predicting.networks import CompiledProgram

    return CompiledProgram(folder, ranked, harmonise)


def apply_program(
    stored: StoredProgram,
    source: Source,
    reading: ReadOptions,
    times: Sequence[float],
    progress: Progress,
    fills_undefined: bool = False,
) -> pd.DataFrame:
    """Predict for each row of `source`, with survival at `times` for a Survival outcome.

    An undefined prediction is empty, or for callers that will score it, the constant predictor's.
    """
    model = stored.model
    _check_times(times, model, stored.ranked.rank)
    needs_competing = bool(len(times) and model.task.target.competing)
    names = dict.fromkeys(stored.inputs_read)
    if needs_competing:
        names |= dict.fromkeys(comparator_inputs(stored))
    table = with_coded_bags(
        open_for_run(source, names, reading, model), stored.folder, model, stored.ranked.rank
    )
    outputs, labels, rows = program_outputs(stored, table)
    is_shown = np.isfinite(outputs).all(axis=1) | fills_undefined
    outputs = or_constant(outputs, stored.constant)
    columns: dict[str, object] = {
        **labels,
        **model.task.outcome_type.decode(model.outcome, outputs),
    }
    if len(times):
        if (landmark := model.task.landmark) is not None:
            table.notes.append(
                f"Times count from the landmark, {landmark:g}, for those alive then."
            )
        forecast = Forecast(outputs, stored.hazards)
        if needs_competing:
            forecast = with_competing(forecast, comparator_forecasts(stored, table))
        found = {f"{t:.12g}": chances(forecast.hazards, forecast.values, -np.inf, t) for t in times}
        measures = ["survival", "incidence"] if needs_competing else ["survival"]
        for position, measure in enumerate(measures):
            columns |= {f"{measure}_{time}": pair[position] for time, pair in found.items()}
    for note in (notes := list(dict.fromkeys(table.notes))):
        progress.note(note)
    frame = pd.DataFrame(columns, index=index_of(source, table)[rows])
    if not is_shown.all():
        frame = frame.apply(lambda column: column.where(is_shown | (column.name in labels)))
    frame.attrs["notes"] = notes
    return frame


def comparator_inputs(stored: StoredProgram) -> list[str]:
    """The columns and images that the run's comparators need."""
    model, path = stored.model, stored.folder.comparators
    reads = read_record(path, Comparators, REMEDY).reads if path.exists() else None
    images = [name for name, shown in model.scope.visible.items() if set(shown) & set(reads or ())]
    return [*images, *model.plain_columns, *(n for n in model.plain_lists if n in (reads or ()))]


def comparator_forecasts(stored: StoredProgram, table: Table) -> dict[str, Forecast]:
    """Only the constant's, if the table lacks one of their inputs."""
    model, names = stored.model, comparator_inputs(stored)
    comparators = read_record(stored.folder.comparators, Comparators, REMEDY)
    features = np.zeros((len(table), 0))
    if names and set(names) <= table.columns.keys():
        reads = model.plain_columns if comparators.reads is None else comparators.reads
        inputs = read_inputs(table, model, names, stored.ranked.imputed)
        features = stored.plain_features(inputs, reads)
    return comparators.forecasts(model, features)


def program_outputs(
    stored: StoredProgram, table: Table
) -> tuple[Floats, dict[str, Sequence[object]], Indices]:
    """`[cases, width]`, not finite where a formula is undefined, and the cases' labels and rows."""
    model, scope, names = stored.model, stored.model.scope, stored.inputs_read
    inputs = read_inputs(table, model, names, stored.ranked.imputed)
    outputs, structures = stored.outputs(inputs), inputs.structures
    labels, rows = dict[str, Sequence[object]](), np.arange(len(table))
    if types.has_items(scope.outcome):
        (items,) = structures.values()
        labels["item" if items.graphs is None else "node"] = items.labels
        rows = rows.repeat(items.lengths)
    for name, flags in stored.unexplained(inputs).items():
        labels[f"unexplained_{name}"] = flags.tolist()
        if doubted := np.flatnonzero(flags).tolist():
            table.notes.append(
                f"No class explains '{name}' in {counted(len(doubted), 'row')}, so the prediction "
                f"there is not to be trusted: {table.where(doubted)}."
            )
    undefined = np.unique(rows[~np.isfinite(outputs).all(axis=1)]).tolist()
    if undefined and stored.may_be_undefined:
        table.notes.append(
            f"The formula is undefined or too large in {counted(len(undefined), 'row')}, as a "
            f"logarithm is for zero, so the prediction is empty, and is scored as the constant "
            f"predictor's: {table.where(undefined)}."
        )
    elif undefined:
        problem = "the value is too far outside the training range to predict from. Correct it."
        raise table.error(_farthest(inputs, model, undefined[0]) or names[0], undefined[0], problem)
    lacking = {name: structure.absent for name, structure in structures.items()}
    for bag in model.kinds.keys() & model.columns_for(names):
        lacking[bag] = np.array([not cell for cell in table.cells[bag]])
    for name, is_absent in lacking.items():
        if absent := np.flatnonzero(is_absent).tolist():
            outputs[is_absent[rows]] = np.nan
            table.notes.append(
                f"'{name}' is missing in {counted(len(absent), 'row')}, so the prediction is "
                f"empty: {table.where(absent)}."
            )
    return outputs, labels, rows


def _farthest(inputs: Inputs, model: Model, row: int) -> str | None:
    """The column whose value in this row is the most unusual, if any differs from its mean."""
    sizes = {
        name: float(np.abs(model.encodings[name].encode(column.take(np.array([row])))).max())
        for name, column in inputs.columns.items()
    }
    return max(sizes, key=sizes.__getitem__) if any(sizes.values()) else None


def _check_times(times: Sequence[float], model: Model, rank: int) -> None:
    if len(times) and not model.hazards:
        raise HoudiniError(
            "Only a Survival outcome can be predicted at a time. Leave the times out."
        )
    if len(times) and not all(0 <= time <= model.hazards[rank - 1].follow_up for time in times):
        raise HoudiniError(
            f"The training rows were followed from 0 to {model.hazards[rank - 1].follow_up:g}, and "
            "tell nothing of other times. Give times in that range."
        )
