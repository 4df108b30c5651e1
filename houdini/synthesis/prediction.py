"""Applying a stored program to new rows."""

from dataclasses import replace
from os import PathLike
from pathlib import Path

import numpy as np
import pandas as pd
from torch import Tensor

from houdini.common.columns import Column
from houdini.common.encoding import Encoding
from houdini.common.files import read_record
from houdini.errors import HoudiniError, counted, listing
from houdini.language import types
from houdini.language.checker import check
from houdini.language.terms import LanguageError
from houdini.library.compiler import Population
from houdini.library.values import Inputs
from houdini.synthesis.folder import REMEDY, RunFolder
from houdini.synthesis.model import Model
from houdini.synthesis.outcomes import class_probabilities
from houdini.synthesis.problem import predict
from houdini.synthesis.progress import Progress
from houdini.synthesis.records import RankedProgram
from houdini.synthesis.storage import load_weights
from houdini.tasks.columns import read_levels, read_reals
from houdini.tasks.images import read_images
from houdini.tasks.table import Table, read_table, table_of_frame


def apply_program(
    folder: RunFolder,
    ranked: RankedProgram,
    source: pd.DataFrame | str | PathLike[str],
    progress: Progress,
) -> pd.DataFrame:
    model = read_record(folder.model, Model, REMEDY)
    try:
        program = check(ranked.program, model.scope)
    except LanguageError as error:
        raise HoudiniError(f"{folder.result}: the program does not fit its task, {error}") from None
    seeds = model.task.training.seeds
    population = Population([program] * seeds, range(seeds), model.layout)
    load_weights(population, folder.program_weights(ranked.rank))

    columns = [name for name in model.scope.columns if name in program.reads]
    images = [name for name, seen in model.scope.visible.items() if program.reads & set(seen)]
    if isinstance(source, pd.DataFrame):
        table, index = table_of_frame(source, columns + images), source.index
    else:
        table = read_table(Path(source), columns + images)
        if len(table.proven_marks) != 1:  # this table need not be saved as the task's was
            table = replace(table, decimal=model.task.data.decimal)
        index = pd.Index(table.lines, name="line")
    variables = model.encode(len(table), {name: _read(table, model, name) for name in columns})
    for name in images:
        reader = model.new_reader(name)
        load_weights(reader, folder.reader_weights(list(model.task.images).index(name)))
        shape = types.dimensions(model.scope.inputs[name])
        read = read_images(table, name, shape, [table.folder, Path()])
        model.read_into(variables, name, reader, read)
        _note_gaps(table, name, int((~read.present).sum()))
    for note in table.notes:
        progress.note(note)
    predictions = predict(population, Inputs(variables, {})).mean(dim=0)
    if not (finite := predictions.isfinite().all(dim=1)).all():
        row = int(finite.int().argmin())
        owner = int(model.layout.owners[variables[0, row].abs().argmax()])
        problem = "the value is too far outside the training range to predict from. Correct it."
        raise table.error(list(model.layout.widths)[owner], row, problem)
    return pd.DataFrame(_decode(predictions.double(), model.outcome), index=index)


def _read(table: Table, model: Model, name: str) -> Column:
    encoding, unknown = model.encodings[name], list[int]()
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
            f"'{name}' has {counted(gaps, 'empty cell')}; the training mean is used."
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
