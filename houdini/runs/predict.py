"""Applying a stored program to new rows."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from houdini.common.columns import Column, Floats, Indices
from houdini.common.encoding import Encoding
from houdini.common.files import read_record
from houdini.common.progress import OUT_OF_RANGE, Progress
from houdini.errors import HoudiniError, counted, listing
from houdini.language import types
from houdini.language.queries import has_formula
from houdini.library.forward import predict
from houdini.library.image_bank import TransformedImages
from houdini.library.values import Layout, Rows
from houdini.outcomes.censoring import chances
from houdini.outcomes.protocol import Forecast, or_constant
from houdini.runs.bags import with_coded_bags
from houdini.runs.encoder import encode_rows, plain_features, with_features
from houdini.runs.folder import REMEDY
from houdini.runs.model import Model
from houdini.runs.new_rows import open_for_run
from houdini.runs.program import StoredProgram
from houdini.runs.validation.comparators import Comparators, with_competing
from houdini.tasks.data.sources import Source, index_of
from houdini.tasks.inputs.columns import read_column, read_levels, with_missing
from houdini.tasks.inputs.images import Images, read_images
from houdini.tasks.inputs.structures import Structure, component_types, note_missing, read_structure
from houdini.tasks.spec.declaration import Declaration
from houdini.tasks.tables.formats import ReadOptions
from houdini.tasks.tables.table import Table

_SKIPPED = object()  # in place of the value that stands in for a missing one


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
        table = with_missing(table, model.task.scalars)
        layout, inputs, _ = encode_table(table, _structures(table, model, names), stored, names)
        reads = model.plain_columns if comparators.reads is None else comparators.reads
        features = plain_features(model, layout, inputs, reads)
    return comparators.forecasts(model, features)


def program_outputs(
    stored: StoredProgram, table: Table
) -> tuple[Floats, dict[str, Sequence[object]], Indices]:
    """`[cases, width]`, not finite where a formula is undefined, and the cases' labels and rows."""
    model, scope, names = stored.model, stored.model.scope, stored.inputs_read
    table = with_missing(table, model.task.scalars)
    structures = _structures(table, model, names)
    layout, inputs, images = encode_table(table, structures, stored)
    predictions = predict(stored.population(layout), inputs).mean(dim=0)
    labels, rows = dict[str, Sequence[object]](), np.arange(len(table))
    if types.has_items(scope.outcome):
        (items,) = structures.values()
        labels["item" if items.graphs is None else "node"] = items.labels
        rows = rows.repeat(items.lengths)
    labels.update(_unexplained(stored, table, images))
    finite = predictions.isfinite().all(dim=1)
    if not finite.all() and has_formula(stored.node):
        undefined = np.unique(rows[~finite.numpy()]).tolist()
        table.notes.append(
            f"The formula is undefined or too large in {counted(len(undefined), 'row')}, as a "
            f"logarithm is for zero, so the prediction is empty, and is scored as the constant "
            f"predictor's: {table.where(undefined)}."
        )
    elif not finite.all():
        row = int(rows[finite.int().argmin()])
        largest = inputs.variables[0, row].abs()
        variable = list(layout.widths)[int(layout.variable_indices[largest.argmax()])]
        problem = "the value is too far outside the training range to predict from. Correct it."
        raise table.error(variable if largest.any() else names[0], row, problem)
    outputs = predictions.double().numpy()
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


def _structures(table: Table, model: Model, names: Sequence[str]) -> dict[str, Structure]:
    declared = model.task.structures
    return {name: read_structure(table, name, declared[name]) for name in names if name in declared}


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


def _unexplained(
    stored: StoredProgram, table: Table, images: Mapping[str, Images]
) -> Iterator[tuple[str, Sequence[object]]]:
    """For each image that is read by synthesis, a column that says where no class explains it."""
    for name in (name for name in images if stored.model.task.inputs[name].reader):
        flags, present = np.zeros(len(table), bool), images[name].present
        flags[present] = stored.image_encoder(name).unexplained(
            images[name].pixels, np.flatnonzero(present)
        )
        if rows := np.flatnonzero(flags).tolist():
            table.notes.append(
                f"No class explains '{name}' in {counted(len(rows), 'row')}, so the prediction "
                f"there is not to be trusted: {table.where(rows)}."
            )
        yield f"unexplained_{name}", flags.tolist()


def encode_table(
    table: Table,
    structures: Mapping[str, Structure],
    stored: StoredProgram,
    names: Sequence[str] | None = None,
) -> tuple[Layout, Rows, dict[str, Images]]:
    """The inputs that a stored program reads, or else `names`, encoded, and the images."""
    model, names = stored.model, stored.inputs_read if names is None else names
    columns, components, images = {}, {}, {}
    for name in names:
        cells, declared = table, model.task.inputs[name]
        if name in structures:
            cells = structures[name].items
            note_missing(structures[name], name, declared, ())
        if declared.item.name == "Image":
            shape = types.dimensions(declared.item)
            images[name] = read_images(cells, name, shape, declared.path, declared.bits)
            if stored.harmoniser and stored.harmoniser.parameters == (declared.item,):
                pixels, network = images[name].pixels, stored.harmoniser.harmoniser
                harmonised = TransformedImages(pixels.shape, pixels.__getitem__, network)
                images[name] = replace(images[name], pixels=harmonised)
            if absent := int((~images[name].present).sum()):
                table.notes.append(f"'{name}' lacks {counted(absent, 'image')}.")
        elif name in structures:
            kinds = component_types(structures[name], name, declared).items()
            parts = zip(kinds, model.item_encodings[name], strict=True)
            fill = _SKIPPED if declared.fields else None
            components[name] = [_read(cells, *part, encoding, fill) for part, encoding in parts]
        else:
            imputed = stored.ranked.imputed.get(name)
            columns[name] = _read(table, name, declared, model.encodings[name], imputed)
        own = components.get(name) or filter(None, [columns.get(name)])
        for column in () if name in model.bags else own:
            _note_out_of_range(cells, column, model.ranges.get(column.name))
    layout, inputs = encode_rows(model, len(table), columns, structures, components, images)
    for name in images.keys() - model.scope.structured:
        present = images[name].present
        features = stored.image_encoder(name).read(images[name].pixels, np.flatnonzero(present))
        inputs = with_features(model, inputs, name, present, features)
    return layout, inputs, images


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
