"""Applying a stored program to new rows."""

from dataclasses import replace
from os import PathLike
from pathlib import Path

import numpy as np
import pandas as pd
from torch import Tensor

from houdini.common.columns import Column
from houdini.common.encoding import Encoding
from houdini.errors import HoudiniError, counted, listing
from houdini.language import types
from houdini.synthesis.folder import RunFolder
from houdini.synthesis.outcomes import class_probabilities
from houdini.synthesis.problem import predict
from houdini.synthesis.progress import Progress
from houdini.synthesis.records import RankedProgram
from houdini.synthesis.storage import StoredProgram
from houdini.tasks.columns import read_levels, read_reals
from houdini.tasks.images import read_images
from houdini.tasks.structures import note_gaps, read_structure
from houdini.tasks.table import Table, read_table, table_of_frame


def apply_program(
    folder: RunFolder,
    ranked: RankedProgram,
    source: pd.DataFrame | str | PathLike[str],
    progress: Progress,
) -> pd.DataFrame:
    stored = StoredProgram(folder, ranked)
    model, reads = stored.model, set(ranked.reads)
    scope, spec = model.scope, model.task
    columns = [name for name in scope.columns if name in reads]
    others = [name for name in scope.inputs if reads & set(scope.visible.get(name, [name]))]
    if isinstance(source, pd.DataFrame):
        table, index = table_of_frame(source, columns + others), source.index
    else:
        table = read_table(Path(source), columns + others)
        if len(table.proven_marks) != 1:  # this table need not be saved as the task's was
            table = replace(table, decimal=spec.data.decimal)
        table, index = (
            replace(table, folders=[*table.folders, Path()]),
            pd.Index(table.lines, name="line"),
        )
    if not len(table):
        raise HoudiniError(f"{table.source}: there are no rows to predict for. Give at least one.")
    structures = {
        n: read_structure(table, n, spec.inputs[n]) for n in others if n in spec.structures
    }
    images, components = {}, {}
    for name in others:
        cells, item = (
            structures[name].items if name in structures else table,
            spec.inputs[name].item,
        )
        if item.name == "Image":
            images[name] = read_images(cells, name, types.dimensions(item))
            if absent := int((~images[name].present).sum()):
                table.notes.append(f"'{name}' lacks {counted(absent, 'image')}.")
        else:
            parts = zip(cells.cells, model.item_encodings[name], strict=True)
            components[name] = [_read(cells, part, encoding) for part, encoding in parts]
        if name in structures:
            note_gaps(structures[name], name, ())
    plain = {name: _read(table, name, model.encodings[name]) for name in columns}
    inputs = model.encode(len(table), plain, structures, components, images)
    for name in images.keys() - scope.opaque:
        model.read_into(inputs.variables, name, stored.reader(name), images[name])
    for note in table.notes:
        progress.note(note)
    predictions = predict(stored.population(), inputs).mean(dim=0)
    labels, rows = {}, np.arange(len(table))
    if types.is_list_or_graph(scope.outcome):
        (items,) = structures.values()
        labels, rows = (
            {"item" if items.graphs is None else "node": items.labels},
            rows.repeat(items.lengths),
        )
    if not (finite := predictions.isfinite().all(dim=1)).all():
        row = int(rows[finite.int().argmin()])
        owner = int(model.layout.owners[inputs.variables[0, row].abs().argmax()])
        problem = "the value is too far outside the training range to predict from. Correct it."
        raise table.error(list(model.layout.widths)[owner], row, problem)
    return pd.DataFrame(labels | _decode(predictions.double(), model.outcome), index=index[rows])


def _read(table: Table, name: str, encoding: Encoding) -> Column:
    unknown = list[int]()
    if encoding.kind == "Real":
        column = Column(name, encoding.kind, read_reals(table, name))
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
