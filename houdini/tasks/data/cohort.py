"""A task's rows, read and checked, before they are split or encoded."""

import math
from dataclasses import dataclass, field, replace
from itertools import compress

import numpy as np

from houdini.common.columns import Column, Flags, Indices
from houdini.common.progress import SILENT, Progress, tracked
from houdini.errors import Doubt, HoudiniError, counted, listing
from houdini.language.types import dimensions
from houdini.outcomes.protocol import EVENT, OutcomeType
from houdini.tasks.data.events import (
    check_times_known,
    doubt_censoring,
    from_landmark,
    with_dates_as_days,
)
from houdini.tasks.data.outcome_levels import read_events, read_yes_or_no
from houdini.tasks.data.sites import check_across_sites
from houdini.tasks.inputs.bags import Bags, find_bags
from houdini.tasks.inputs.columns import (
    MAX_LEVELS,
    read_column,
    read_labels,
    with_missing,
)
from houdini.tasks.inputs.images import Images, read_images
from houdini.tasks.inputs.reals import read_reals
from houdini.tasks.inputs.records import latest_visit
from houdini.tasks.inputs.structures import (
    Structure,
    component_types,
    note_missing,
    read_per_item_outcome,
    read_structure,
)
from houdini.tasks.inputs.type_inference import are_measurements, check_filled_down
from houdini.tasks.spec.declaration import COLLECTIONS, SCALARS, Declaration
from houdini.tasks.spec.schema import TaskFile
from houdini.tasks.spec.task import Task
from houdini.tasks.tables.numbers import valid_decimal_marks
from houdini.tasks.tables.routes import Route
from houdini.tasks.tables.table import Table, check_rows

MOST_INPUTS, MOST_IN_A_TENSOR = 30_000, 100_000

_MAX_CONTROL_LEVELS = 10


@dataclass(frozen=True)
class Cohort:
    """A task's usable rows as typed columns, not yet split or encoded. `groups` is `[rows]`."""

    task: Task
    table: Table
    variables: dict[str, Column]
    """The labels of the visible variables, and then the plain columns."""
    outcome: OutcomeType
    """For a list or a graph, this holds the values of all rows' items, concatenated."""
    environment: Column | None
    controls: tuple[Column, ...]
    groups: Indices
    structures: dict[str, Structure]
    components: dict[str, list[Column]]
    """For each structure that holds no images, one column for each component of its items."""
    left_out: dict[str, int] = field(default_factory=dict)
    """How many of the table's rows were left out for lack of each column."""
    discovered: tuple[str, ...] = ()
    """The visible variables that a run found, and no label defined."""
    shortcuts: tuple[str, ...] = ()
    """Those of them whose relation to the outcome differs between environments."""
    bags: dict[str, Bags] = field(default_factory=dict)
    """The bags of images or tensors. They are among the structures only once they are coded."""
    of_bags: dict[str, tuple[str, ...]] = field(default_factory=dict)
    """For each coded bag, the variables that it gave."""
    wholes: tuple[tuple[str, ...], ...] = ()
    """For each bag, its shares if they add up to 1."""
    pooled: tuple[str, ...] = ()
    """The variables that are a pooling network's score."""
    untested: tuple[str, ...] = ()
    """The variables that the outcome shaped, and which the verdict therefore leaves out."""

    def __len__(self) -> int:
        return len(self.table)

    @property
    def doubts(self) -> list[str]:
        """The notes on readings of the table that could change the verdict."""
        return [str(note) for note in self.table.notes if isinstance(note, Doubt)]

    @property
    def labelled_structure(self) -> Structure | None:
        """For a list or graph outcome, the input whose items it labels. Otherwise None."""
        by_item = self.task.spec.target.kind in COLLECTIONS
        return next(iter(self.structures.values())) if by_item else None

    def outcome_in(self, rows: Indices) -> OutcomeType:
        """The known values of the outcome in these rows."""
        indices = (
            rows if self.labelled_structure is None else self.labelled_structure.item_indices(rows)
        )
        return self.outcome.take(indices[self.outcome.column.known[indices]])

    def read_images(self, progress: Progress = SILENT) -> dict[str, Images]:
        """Read each image input. A list's or a graph's images are concatenated over the rows."""
        return {
            name: read_images(
                self.structures[name].items if name in self.structures else self.table,
                name,
                dimensions(declared.item),
                declared.path,
                declared.bits,
                progress,
            )
            for name, declared in self.task.spec.inputs.items()
            if declared.item.name == "Image" and not declared.has_kinds
        }


def columns_needed(spec: TaskFile) -> list[str]:
    """The names of all table columns that the task reads."""
    data = spec.data
    split = data.split if isinstance(data.split, str) else None
    roles = [*spec.outcome_columns, data.environment, *data.controls, data.group, split]
    return list(dict.fromkeys([*spec.inputs, *spec.scalars, *filter(None, roles)]))


def read_cohort(
    task: Task,
    table: Table | None = None,
    progress: Progress = SILENT,
    landmark: float | None = None,
) -> Cohort:
    """Read and check the task's rows, from its own table unless `table` is given.

    `landmark` is for a task that holds only some of a run's inputs.
    """
    spec, data = task.spec, task.spec.data
    landmark = spec.landmark if landmark is None else landmark
    if len(spec.inputs) > MOST_INPUTS:
        raise HoudiniError(
            f"{task.path}: there are {len(spec.inputs):,} inputs, and {MOST_INPUTS:,} is the most. "
            "Keep those that could be causes, chosen without looking at the outcome."
        )
    for name, declared in spec.structures.items():
        if (
            declared.item.name == "Tensor"
            and math.prod(dimensions(declared.item)) > MOST_IN_A_TENSOR
        ):
            raise HoudiniError(
                f"{task.path}: [inputs] {name}: {MOST_IN_A_TENSOR:,} numbers are the most. "
                "Reduce it, or give it as an image."
            )
    table = task.read_table(columns_needed(spec)) if table is None else table
    check_rows(table.source, len(table), table.route)
    table = with_missing(
        table, {**spec.scalars, **dict.fromkeys(spec.outcome_columns, spec.target)}
    )
    table = replace(table, as_is=[*table.as_is, *data.as_is])
    if spec.target.event:
        table = with_dates_as_days(table, spec.outcome_columns[0], spec.target.entry)
    if hidden := task.declared.data.hide:
        table.notes.append(f"Hidden from this analysis: {listing(hidden)}.")
    structures = _read_structures(table, task)
    bags = {name: find_bags(table, name, declared) for name, declared in spec.bags.items()}
    usable, left_out = _usable_rows(table, task, structures, bags, landmark)
    if left_out:
        table = table.take(np.flatnonzero(usable).tolist())
        structures = _read_structures(table, task)
        bags = {
            n: replace(b, table=table, contents=[*compress(b.contents, usable)])
            for n, b in bags.items()
        }
    components = {
        name: _read_components(structure, name, spec.inputs[name])
        for name, structure in structures.items()
    }
    scalars = tracked(spec.scalars.items(), "Reading the columns", progress)
    variables = {name: read_column(table, name, declared) for name, declared in scalars}
    for column in variables.values():
        _check_missing(table, column)
    observed = _read_outcome(table, task, structures)
    if landmark is not None:
        observed = from_landmark(observed, landmark)
    outcome = spec.outcome_type.observed(observed, spec.target)
    _check_outcome(table, outcome)
    _check_visit_times(table, spec)
    is_whole = task.rows is None and table.route is not Route.NEW_ROWS
    if is_whole and (competing := spec.target.competing) and outcome.others[0].values.max() < 2:
        problem = f"no row has the competing event {listing(competing)}. Correct it, or remove it."
        raise table.error(outcome.others[0].name, None, problem)
    doubt_censoring(table, outcome, variables.values())
    environment = _read_environment(table, data.environment) if data.environment else None
    if environment and is_whole:
        assigned = {*spec.causes.randomised, *spec.causes.interventions.values()}
        for column in (column for column in variables.values() if column.name not in assigned):
            check_across_sites(table, column, environment)
        if outcome.is_continuous and spec.target.kind not in COLLECTIONS:
            check_across_sites(table, outcome.column, environment)
    return Cohort(
        task,
        table,
        variables,
        outcome,
        environment,
        tuple(variables.get(name) or _read_control(table, name) for name in data.controls),
        read_groups(table, data.group),
        structures,
        {name: columns for name, columns in components.items() if columns},
        left_out,
        bags=bags,
    )


def _read_structures(table: Table, task: Task) -> dict[str, Structure]:
    return {
        name: read_structure(table, name, declared)
        for name, declared in task.spec.structures.items()
        if not declared.has_kinds
    }


def _read_components(structure: Structure, name: str, declared: Declaration) -> list[Column]:
    items = structure.items
    if not any(cell for column in items.cells.values() for cell in column):
        if declared.until is not None:
            problem = f"no visit is at or before {declared.until:g}. Give a later until."
            raise items.error(declared.order or name, None, problem)
        raise items.error(name, None, "every cell is empty. Leave it out.")
    is_image = declared.item.name == "Image"
    parts = {} if is_image else component_types(structure, name, declared)
    columns = [read_column(items, *part) for part in parts.items()]
    for column in columns if declared.fields and items.route is not Route.NEW_ROWS else ():
        if column.missing.all():
            raise items.error(column.name, None, "every cell is empty. Leave it out.")
    note_missing(structure, name, declared, columns)
    return columns


def _read_outcome(table: Table, task: Task, structures: dict[str, Structure]) -> list[Column]:
    spec = task.spec
    if spec.target.kind in COLLECTIONS:
        ((input_name, source),) = structures.items()
        table = read_per_item_outcome(
            source, table, input_name, spec.outcome_name, spec.target
        ).items

    def read(name: str, kind: str) -> Column:
        if kind == EVENT:
            return read_events(table, name, spec.target)
        if kind == "Bool":
            return read_yes_or_no(table, name, spec.target)
        if kind in SCALARS:
            return read_column(table, name, spec.target)
        return Column(name, kind, read_reals(table, name))

    return [read(*column) for column in spec.outcome_type.columns(spec.outcome_name, spec.target)]


def _usable_rows(
    table: Table,
    task: Task,
    structures: dict[str, Structure],
    bags: dict[str, Bags],
    landmark: float | None,
) -> tuple[Flags, dict[str, int]]:
    environment = task.spec.data.environment
    needed = _read_outcome(replace(table, notes=[]), task, structures)
    if task.spec.target.kind in COLLECTIONS:
        (items,), (source,) = needed, structures.values()
        has_any = np.full(len(table), np.nan)
        has_any[np.repeat(np.arange(len(table)), source.lengths)[items.known]] = 0
        needed = [replace(items, values=has_any)]
    if task.spec.target.event:
        check_times_known(table, *needed[:2])
    absent = {n: s.absent for n, s in structures.items()} | {n: b.absent for n, b in bags.items()}
    needed += [Column(name, "Real", np.where(rows, np.nan, 0)) for name, rows in absent.items()]
    usable, left_out = np.ones(len(table), dtype=bool), {}
    for column in [*needed, *([read_labels(table, environment)] if environment else [])]:
        if rows := np.flatnonzero(column.missing & usable).tolist():
            lost, left_out[column.name] = counted(len(rows), "row"), len(rows)
            table.notes.append(f"Left out {lost} without '{column.name}' ({table.where(rows)}).")
        usable &= ~column.missing
        if not usable.any():
            if column.missing.all():
                raise table.error(
                    column.name, None, "no row has a value. Fill it, or name another."
                )
            raise table.error(
                column.name,
                None,
                f"it has values, but none in a row that has '{needed[0].name}'. Fill it in "
                "on those rows too. An export with several rows for each patient often has it on "
                "only one.",
            )
    if landmark is not None:
        times = needed[0]
        ended = usable & (times.values <= landmark)
        if ended.sum() == usable.sum():
            problem = (
                f"no time is past the landmark, {landmark:g}. Give until in this column's unit."
            )
            raise table.error(times.name, None, problem)
        if ended.any():
            left_out["follow-up past the landmark"] = int(ended.sum())
        table.notes.append(
            f"Time counts from the landmark, {landmark:g}. Left out: "
            f"{counted(int(ended.sum()), 'patient')} whose follow-up had ended by then."
        )
        usable &= ~ended
    return usable, left_out


def _check_outcome(table: Table, outcome: OutcomeType) -> None:
    if missing := int(outcome.column.missing.sum()):
        items = counted(missing, "item")
        table.notes.append(f"{items} without '{outcome.column.name}' count in no loss.")
    for invalid in outcome.invalid_values():
        # Rows that are too alike to learn from, such as those without events, can still be scored.
        if invalid.row is not None or table.route is not Route.NEW_ROWS:
            raise table.error(*invalid)


def _check_visit_times(table: Table, spec: TaskFile) -> None:
    """Refuse a landmark that cuts nothing because the visits' times are in another unit."""
    for name, declared in spec.visits.items() if spec.landmark else ():
        assert declared.order
        assert declared.until is not None
        latest = latest_visit(table, name, declared)
        is_vouched = {name, declared.order} & {*table.as_is} or table.route is Route.NEW_ROWS
        if latest < declared.until / 2 and not is_vouched:
            raise table.error(
                spec.outcome_columns[0],
                None,
                f"the landmark is {declared.until:g}, and '{declared.order}' ends at {latest:g}. "
                "In another unit, later visits would give the outcome away. Give both times in one "
                f"unit. If they are, {table.route.to_accept(name)}.",
            )


def _check_missing(table: Table, column: Column) -> None:
    missing = int(column.missing.sum())
    if missing == len(table):
        raise table.error(column.name, None, "every cell is empty. Leave it out.")
    if missing:
        words = sorted(set(compress(table.cells[column.name], column.missing)) - {""})
        written = f", some or all written as {listing(words)}" if words else ""
        table.notes.append(f"'{column.name}' has {counted(missing, 'empty cell')}{written}.")


def _read_environment(table: Table, name: str) -> Column:
    labels = read_labels(table, name)
    if len(labels.levels) > MAX_LEVELS:
        problem = f"it names {len(labels.levels):,} environments, and {MAX_LEVELS:,} is the most."
        raise table.error(name, None, f"{problem} Name a column of sites or experiments.")
    return labels


def _read_control(table: Table, name: str) -> Column:
    cells = set(table.cells[name])
    is_continuous = len(cells) > _MAX_CONTROL_LEVELS and valid_decimal_marks(cells)
    return read_column(table, name, Declaration(type="Real" if is_continuous else "Category"))


def read_groups(table: Table, name: str | None) -> Indices:
    """Each row's group index. A row without a group label is a group of its own."""
    if name is None:
        return np.arange(len(table))
    labels = read_labels(table, name)
    if are_measurements(table.columns[name]):
        table.doubt(
            f"The group '{name}' holds fractions. If it is a measurement, make it an input."
        )
    check_filled_down(table, labels)
    if ungrouped := int(labels.missing.sum()):
        table.notes.append(
            f"'{name}' has {counted(ungrouped, 'empty cell')}; each is its own group."
        )
    singleton_ids = len(labels.levels) + np.cumsum(labels.missing) - 1
    return np.where(labels.missing, singleton_ids, labels.values).astype(np.intp)
