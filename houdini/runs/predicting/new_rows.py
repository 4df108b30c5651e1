"""Opening a table for a finished run, and checking that it is coded as the training rows were."""

from collections.abc import Collection
from dataclasses import replace
from pathlib import Path

import numpy as np

from houdini.common.encoding import Encoding
from houdini.common.scales import positions
from houdini.errors import HoudiniError, listing, suggestion
from houdini.runs.model import Model
from houdini.tasks.data.sources import Source, open_source, paths_of
from houdini.tasks.inputs.columns import read_levels, with_missing
from houdini.tasks.inputs.reals import read_reals
from houdini.tasks.spec.declaration import Declaration
from houdini.tasks.spec.tables import with_visits
from houdini.tasks.tables.cells import Cells
from houdini.tasks.tables.formats import ReadOptions
from houdini.tasks.tables.numbers import read_numbers, valid_decimal_marks
from houdini.tasks.tables.routes import Route
from houdini.tasks.tables.table import Table, resolve_path
from houdini.tasks.tables.workbooks import sheet_names


def open_for_run(
    source: Source, columns: Collection[str], options: ReadOptions, model: Model
) -> Table:
    """The run's sheet, encoding and decimal mark serve as defaults."""
    spec, data = model.task, model.task.data
    has_sheet = data.sheet and any(data.sheet in sheet_names(path) for path in paths_of(source))
    sheet = options.sheet or (data.sheet if has_sheet else None)
    expected = [*spec.inputs, *spec.outcome_columns]
    reading = ReadOptions(
        sheet, options.decimal, options.encoding or data.encoding, Route.NEW_ROWS, expected
    )
    for name in options.visits.keys() - spec.visits.keys():
        hint = suggestion(name, spec.visits) if spec.visits else "Leave it out."
        raise HoudiniError(f"The run has no table of visits called '{name}'. {hint}")

    def read_visits(name: str, needed: list[str]) -> Table:
        own = options.visits[name] if name in options.visits else _visits_of(source, name, model)
        return open_source(own, needed, reading if own is source else replace(reading, sheet=None))

    columns = model.columns_for(columns)
    table = with_visits(spec, columns, lambda own: open_source(source, own, reading), read_visits)
    table = replace(
        table,
        columns={
            name: _labelled(cells, model.labels.get(name, {}))
            for name, cells in table.columns.items()
        },
        folders=[*table.folders, Path()],
        decimal=model.decimal if table.mark is None else table.decimal,
        as_is=data.as_is,
        ranges=model.ranges,
    )
    trial = replace(with_missing(table, spec.scalars), notes=[])
    for name in table.columns:
        _check_unit(trial, name, model)
        if name in model.encodings and not spec.scalars[name].cuts:
            _check_levels(trial, model.encodings[name])
    return table


def _visits_of(source: Source, name: str, model: Model) -> Source:
    """The rows' own table if the task's was long, or else the file of that name beside it."""
    written, paths = model.task.inputs[name].table, paths_of(source)
    if written is None or (written and written in model.task.data.tables):
        return source
    for folder in [path.parent for path in paths[:1]] if written else ():
        for path in (folder / resolve_path(written, Path()).name, resolve_path(written, folder)):
            if path.is_file() and path.parent.resolve().is_relative_to(folder.resolve()):
                return path
    raise HoudiniError(
        f"The program reads '{name}', a table of visits. Give it with --visits {name}=FILE (in "
        f'Python, visits={{"{name}": table}}).'
    )


def outcome_as_trained(model: Model) -> dict[str, Declaration]:
    """The outcome's declaration, with its levels in the order that the run gave them."""
    target = model.task.target
    levels = model.event_levels if target.event else () if target.cuts else model.outcome.levels
    if levels:
        target = target.model_copy(update={"levels": levels, "positive": None})
    return {model.task.outcome_name: target}


def _labelled(cells: Cells, labels: dict[str, float]) -> Cells:
    """A column of bare codes, with the labels that they had in the training file."""
    numbers = read_numbers(cells.text, ".") if labels and not cells.labels else None
    if numbers is None or labels.keys() & set(cells.text):
        return cells
    return Cells.of_numbers(np.array(numbers)).labelled({c: t for t, c in labels.items()}, False)


def _check_unit(table: Table, name: str, model: Model) -> None:
    if name not in model.units:
        return
    trained, unit = model.units[name], table.columns[name].unit
    if unit.casefold() == trained.casefold():
        return
    if not (unit and trained):  # bare numbers are in the same unit if they are of the same size
        values, (low, high) = read_reals(table, name), model.ranges.get(name, (-np.inf, np.inf))
        if ((values < low) | (values > high)).sum() <= np.isfinite(values).sum() / 2:
            return
    own, earlier = (f"in {each}" if each else "without a unit" for each in (unit, trained))
    problem = f"its numbers are {own}, and those in training were {earlier}."
    raise table.error(name, None, f"{problem} Convert them, and write them as in training.")


def _check_levels(table: Table, encoding: Encoding) -> None:
    """Refuse levels that look like another coding. A few new ones only get a note later."""
    name, levels = encoding.name, [*encoding.levels, *encoding.stand_ins]
    if len(encoding.levels) < 2:
        return
    column, rows = read_levels(table, name, encoding.kind, levels)
    unknown = list(dict.fromkeys(table.cells[name][row] for row in rows))
    if not unknown or (encoding.kind == "Ordinal" and positions([*levels, *unknown])):
        return
    are_codes, seen = (
        bool(valid_decimal_marks(unknown)),
        len(np.unique(column.values[column.known])),
    )
    is_renamed = not seen and (len(unknown) > 1 or are_codes != bool(valid_decimal_marks(levels)))
    is_shifted = are_codes and (encoding.kind == "Bool" or seen + len(unknown) == len(levels))
    if is_renamed or is_shifted:
        raise table.error(
            name,
            rows[0],
            f"it has {listing(unknown, 5)}, where training had {listing(encoding.levels, 8)}, so "
            "it seems to be coded in another way. Write its levels as in training.",
        )
