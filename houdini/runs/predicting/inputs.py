"""Reading a program's inputs from a new table, with a note on all that is filled in."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from houdini.common.columns import Column
from houdini.common.encoding import Encoding
from houdini.common.progress import OUT_OF_RANGE
from houdini.errors import counted, listing
from houdini.language import types
from houdini.runs.model import Model
from houdini.tasks.inputs.columns import read_column, read_levels, with_missing
from houdini.tasks.inputs.images import Images, read_images
from houdini.tasks.inputs.structures import Structure, component_types, note_missing, read_structure
from houdini.tasks.spec.declaration import Declaration
from houdini.tasks.tables.table import Table

_SKIPPED = object()  # in place of the value that stands in for a missing one


@dataclass(frozen=True)
class Inputs:
    """Some inputs of `count` rows. `components` are the columns of each structure's items."""

    count: int
    structures: dict[str, Structure]
    columns: dict[str, Column] = field(default_factory=dict)
    components: dict[str, list[Column]] = field(default_factory=dict)
    images: dict[str, Images] = field(default_factory=dict)


def read_inputs(
    table: Table, model: Model, names: Sequence[str], imputed: Mapping[str, object]
) -> Inputs:
    """`imputed` has the level that the program reads for each variable's missing values."""
    table, lists = with_missing(table, model.task.scalars), model.task.structures
    structures = {name: read_structure(table, name, lists[name]) for name in names if name in lists}
    inputs = Inputs(len(table), structures)
    for name in names:
        cells, declared, read = table, model.task.inputs[name], list[Column]()
        if name in structures:
            cells = structures[name].items
            note_missing(structures[name], name, declared, ())
        if declared.item.name == "Image":
            shape = types.dimensions(declared.item)
            inputs.images[name] = read_images(cells, name, shape, declared.path, declared.bits)
            if absent := int((~inputs.images[name].present).sum()):
                table.notes.append(f"'{name}' lacks {counted(absent, 'image')}.")
        elif name in structures:
            kinds = component_types(structures[name], name, declared).items()
            parts = zip(kinds, model.item_encodings[name], strict=True)
            fill = _SKIPPED if declared.fields else None
            read = [_read(cells, *part, encoding, fill) for part, encoding in parts]
            inputs.components[name] = read
        else:
            read = [_read(table, name, declared, model.encodings[name], imputed.get(name))]
            inputs.columns[name] = read[0]
        for column in () if name in model.bags else read:
            _note_out_of_range(cells, column, model.ranges.get(column.name))
    return inputs


def _read(
    table: Table, name: str, declared: Declaration, encoding: Encoding, fill: object = None
) -> Column:
    unknown = list[int]()
    if encoding.kind == "Real" or declared.cuts:
        column = read_column(table, name, declared)
        unknown = np.flatnonzero(np.isnan(encoding.numbers(column)) & column.known).tolist()
    else:
        column, unknown = read_levels(table, name, encoding.kind, encoding.levels)
        if unknown and encoding.kind == "Ordinal":
            unseen = dict.fromkeys(
                [*encoding.stand_ins, *(table.cells[name][row] for row in unknown)]
            )
            further = [level for level in unseen if encoding.stand_in(level) != level]
            column, unknown = read_levels(table, name, "Ordinal", [*encoding.levels, *further])
    for code in np.unique(column.values[column.known]) if encoding.kind == "Ordinal" else ():
        if (nearest := encoding.stand_in(level := column.levels[int(code)])) != level:
            table.notes.append(
                f"Too few training rows had '{name}' at {level}, so it counts as {nearest}."
            )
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
    remedy = "formulas skip those records" if fill is _SKIPPED else f"{used} is used"
    if missing:
        table.notes.append(f"'{name}' has {counted(missing, 'empty value')}; {remedy}.")
