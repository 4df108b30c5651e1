"""Applying a stored program to new rows."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from houdini.common.columns import Column
from houdini.common.encoding import Encoding
from houdini.common.progress import OUT_OF_RANGE, Progress
from houdini.errors import HoudiniError, counted, listing
from houdini.language import types
from houdini.language.queries import has_formula
from houdini.library.forward import predict
from houdini.library.values import Layout, Rows
from houdini.outcomes.censoring import Hazard
from houdini.runs.encoder import encode_rows, with_features
from houdini.runs.folder import RunFolder
from houdini.runs.model import Model
from houdini.runs.program import StoredProgram
from houdini.runs.result import RankedProgram
from houdini.tasks.data.sources import Source, index_of, open_for_run
from houdini.tasks.inputs.columns import read_column, read_levels, with_missing
from houdini.tasks.inputs.images import read_images
from houdini.tasks.inputs.structures import Structure, note_missing, read_structure
from houdini.tasks.spec.declaration import Declaration
from houdini.tasks.tables.formats import ReadOptions
from houdini.tasks.tables.table import Table


def apply_program(
    folder: RunFolder,
    ranked: RankedProgram,
    source: Source,
    reading: ReadOptions,
    times: Sequence[float],
    progress: Progress,
) -> pd.DataFrame:
    """Predict for each row of `source`, with survival at `times` for a Survival outcome."""
    stored = StoredProgram(folder, ranked)
    model, scope = stored.model, stored.model.scope
    names = stored.inputs_read
    hazard = _hazard_for(times, model, ranked.rank)
    table = open_for_run(source, names, reading, model.data)
    table, declared = with_missing(table, model.task.scalars), model.task.structures
    structures = {n: read_structure(table, n, declared[n]) for n in names if n in declared}
    layout, inputs = _encoded(table, names, structures, stored)
    predictions = predict(stored.population(layout), inputs).mean(dim=0)
    labels, rows = {}, np.arange(len(table))
    if types.is_list_or_graph(scope.outcome):
        (items,) = structures.values()
        labels["item" if items.graphs is None else "node"] = items.labels
        rows = rows.repeat(items.lengths)
    finite = predictions.isfinite().all(dim=1)
    if not finite.all() and has_formula(stored.node):
        undefined = np.unique(rows[~finite.numpy()]).tolist()
        table.notes.append(
            f"The formula is undefined or too large in {counted(len(undefined), 'row')}, as a "
            f"logarithm is for zero, so the prediction is empty: {table.where(undefined)}."
        )
    elif not finite.all():
        row = int(rows[finite.int().argmin()])
        largest = inputs.variables[0, row].abs()
        variable = list(layout.widths)[int(layout.variable_indices[largest.argmax()])]
        problem = "the value is too far outside the training range to predict from. Correct it."
        raise table.error(variable if largest.any() else names[0], row, problem)
    for note in table.notes:
        progress.note(note)
    predictions = predictions.nan_to_num(0, 0, 0)
    decoded = model.task.outcome_type.decode(model.outcome, predictions.double().numpy())
    columns: dict[str, object] = {**labels, **decoded}
    if hazard:
        survival = hazard.survival(predictions[:, 0].double().numpy(), np.array(times, dtype=float))
        columns |= {
            f"survival_{time:.12g}": chances
            for time, chances in zip(times, survival.T, strict=True)
        }
    frame = pd.DataFrame(columns, index=index_of(source, table)[rows])
    if not finite.all():
        frame = frame.apply(lambda column: column.where(finite.numpy() | (column.name in labels)))
    frame.attrs["notes"] = table.notes
    return frame


def _hazard_for(times: Sequence[float], model: Model, rank: int) -> Hazard | None:
    if not len(times):
        return None
    if not model.hazards:
        raise HoudiniError(
            "Only a Survival outcome can be predicted at a time. Leave the times out."
        )
    hazard = model.hazards[rank - 1]
    if not all(0 <= time <= hazard.follow_up for time in times):
        raise HoudiniError(
            f"The training rows were followed from 0 to {hazard.follow_up:g}, and tell nothing of "
            "other times. Give times in that range."
        )
    return hazard


def _encoded(
    table: Table, names: list[str], structures: Mapping[str, Structure], stored: StoredProgram
) -> tuple[Layout, Rows]:
    model = stored.model
    columns, components, images = {}, {}, {}
    for name in names:
        cells, declared = table, model.task.inputs[name]
        if name in structures:
            cells = structures[name].items
            note_missing(structures[name], name, ())
        if declared.item.name == "Image":
            shape = types.dimensions(declared.item)
            images[name] = read_images(cells, name, shape, declared.path, declared.bits)
            if absent := int((~images[name].present).sum()):
                table.notes.append(f"'{name}' lacks {counted(absent, 'image')}.")
        elif name in structures:
            parts = zip(cells.cells, model.item_encodings[name], strict=True)
            components[name] = [_read(cells, part, declared, encoding) for part, encoding in parts]
        else:
            fill = stored.ranked.imputed.get(name)
            columns[name] = _read(table, name, declared, model.encodings[name], fill)
        for column in components.get(name) or filter(None, [columns.get(name)]):
            _note_out_of_range(cells, column, model.ranges.get(column.name))
    layout, inputs = encode_rows(model, len(table), columns, structures, components, images)
    for name in images.keys() - model.scope.structured:
        present = images[name].present
        features = stored.image_encoder(name).read(images[name].pixels, np.flatnonzero(present))
        inputs = with_features(model, inputs, name, present, features)
    return layout, inputs


def _read(
    table: Table, name: str, declared: Declaration, encoding: Encoding, fill: object = None
) -> Column:
    unknown = list[int]()
    if encoding.kind == "Real" or declared.cuts:
        column = read_column(table, name, declared)
        unknown = np.flatnonzero(np.isnan(encoding.numbers(column)) & column.known).tolist()
    else:
        column, unknown = read_levels(table, name, encoding.kind, encoding.levels)
    if unknown:
        cells = listing(dict.fromkeys(table.cells[name][row] for row in unknown), 5)
        table.notes.append(
            f"'{name}' counts as empty in {counted(len(unknown), 'row')} with a level that "
            f"training never saw ({cells}): {table.where(unknown)}."
        )
    _note_missing(table, name, int(column.missing.sum()) - len(unknown), fill)
    return column


def _note_out_of_range(table: Table, column: Column, trained: tuple[float, float] | None) -> None:
    low, high = trained or (-np.inf, np.inf)
    if rows := np.flatnonzero((column.values < low) | (column.values > high)).tolist():
        table.notes.append(
            f"'{column.name}' has {counted(len(rows), 'value')} {OUT_OF_RANGE}, "
            f"{low:g} to {high:g}, where a prediction is an extrapolation: {table.where(rows)}."
        )


def _note_missing(table: Table, name: str, missing: int, fill: object) -> None:
    used = f"its typical level, {fill}," if isinstance(fill, str) else "the training mean"
    if missing:
        table.notes.append(f"'{name}' has {counted(missing, 'empty value')}; {used} is used.")
