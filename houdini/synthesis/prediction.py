"""Applying a stored program to new rows."""

from collections.abc import Mapping
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from torch import Tensor

from houdini.common.columns import Column
from houdini.common.encoding import Encoding
from houdini.errors import HoudiniError, counted, listing
from houdini.language import types
from houdini.library.values import Rows
from houdini.synthesis.folder import RunFolder
from houdini.synthesis.model import Model
from houdini.synthesis.outcomes import class_probabilities
from houdini.synthesis.problem import predict
from houdini.synthesis.progress import Progress
from houdini.synthesis.records import RankedProgram
from houdini.synthesis.storage import StoredProgram
from houdini.tasks.columns import read_column, read_levels, with_gaps
from houdini.tasks.images import read_images
from houdini.tasks.schema import Declaration
from houdini.tasks.structures import Structure, note_gaps, read_structure
from houdini.tasks.table import Table, read_table, table_of_frame


def apply_program(
    folder: RunFolder,
    ranked: RankedProgram,
    source: pd.DataFrame | str | PathLike[str],
    progress: Progress,
) -> pd.DataFrame:
    stored = StoredProgram(folder, ranked)
    model, scope = stored.model, stored.model.scope
    names = [name for name in scope.inputs if {*scope.visible.get(name, [name])} & {*ranked.reads}]
    names += [name for name in scope.columns if name in ranked.reads]
    table, index = _open(source, names, model)
    table, declared = with_gaps(table, model.task.scalars), model.task.structures
    structures = {n: read_structure(table, n, declared[n]) for n in names if n in declared}
    inputs = _encoded(table, names, structures, stored)
    for note in table.notes:
        progress.note(note)
    predictions = predict(stored.population(), inputs).mean(dim=0)
    labels, rows = {}, np.arange(len(table))
    if types.is_list_or_graph(scope.outcome):
        (items,) = structures.values()
        labels["item" if items.graphs is None else "node"] = items.labels
        rows = rows.repeat(items.lengths)
    if not (finite := predictions.isfinite().all(dim=1)).all():
        row = int(rows[finite.int().argmin()])
        largest = inputs.variables[0, row].abs()
        owner = list(model.layout.widths)[int(model.layout.owners[largest.argmax()])]
        problem = "the value is too far outside the training range to predict from. Correct it."
        raise table.error(owner if largest.any() else names[0], row, problem)
    return pd.DataFrame(labels | _decode(predictions.double(), model.outcome), index=index[rows])


def _open(
    source: pd.DataFrame | str | PathLike[str], names: list[str], model: Model
) -> tuple[Table, "pd.Index[Any]"]:
    if isinstance(source, pd.DataFrame):
        if source.empty:
            raise HoudiniError("The DataFrame has no rows to predict for. Give at least one.")
        return table_of_frame(source, names), source.index
    table = read_table(Path(source), names)
    if len(table.proven_marks) != 1:  # this table need not be saved as the task's was
        table = replace(table, decimal=model.task.data.decimal)
    return replace(table, folders=[*table.folders, Path()]), pd.Index(table.lines, name="line")


def _encoded(
    table: Table, names: list[str], structures: Mapping[str, Structure], stored: StoredProgram
) -> Rows:
    model = stored.model
    columns, components, images = {}, {}, {}
    for name in names:
        cells, declared = table, model.task.inputs[name]
        if name in structures:
            cells = structures[name].items
            note_gaps(structures[name], name, ())
        if declared.item.name == "Image":
            shape = types.dimensions(declared.item)
            images[name] = read_images(cells, name, shape, declared.path, declared.bits)
            if absent := int((~images[name].present).sum()):
                table.notes.append(f"'{name}' lacks {counted(absent, 'image')}.")
        elif name in structures:
            parts = zip(cells.cells, model.item_encodings[name], strict=True)
            components[name] = [_read(cells, part, declared, encoding) for part, encoding in parts]
        else:
            columns[name] = _read(table, name, declared, model.encodings[name])
    inputs = model.encode(len(table), columns, structures, components, images)
    for name in images.keys() - model.scope.opaque:
        model.read_into(inputs.variables, name, stored.reader(name), images[name])
    return inputs


def _read(table: Table, name: str, declared: Declaration, encoding: Encoding) -> Column:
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
            f"training never saw ({cells})."
        )
    _note_gaps(table, name, int(column.gaps.sum()) - len(unknown))
    return column


def _note_gaps(table: Table, name: str, gaps: int) -> None:
    if gaps:
        table.notes.append(
            f"'{name}' has {counted(gaps, 'empty value')}; the training mean is used."
        )


def _decode(predictions: Tensor, outcome: Encoding) -> dict[str, object]:
    if outcome.kind == "Real":
        return {"prediction": outcome.mean + outcome.scale * predictions[:, 0].numpy()}
    if outcome.kind == "Survival":
        return {"risk": predictions[:, 0].numpy()}
    probabilities = class_probabilities(predictions).numpy()
    by_level = zip(outcome.levels, probabilities.T, strict=True)
    return {
        "prediction": np.array(outcome.levels)[probabilities.argmax(axis=1)],
        **{f"probability_{level}": column for level, column in by_level},
    }
