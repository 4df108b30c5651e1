"""Reading what happened to new rows, as a run's task declares it."""

from pathlib import Path

from houdini.runs.predicting.new_rows import open_for_run, outcome_as_trained
from houdini.runs.predicting.outputs import comparator_inputs
from houdini.runs.predicting.program import StoredProgram
from houdini.tasks.data.cohort import Cohort, read_cohort
from houdini.tasks.data.sources import Source, paths_of
from houdini.tasks.spec.schema import DataSection, TaskFile
from houdini.tasks.spec.task import Task
from houdini.tasks.tables.formats import FILE_COLUMN, ReadOptions
from houdini.tasks.tables.table import normalise_name


def cohort_of(stored: StoredProgram, source: Source, reading: ReadOptions) -> Cohort:
    """The outcome, with the environments and groups if the table has them, and no inputs yet."""
    model, spec = stored.model, stored.model.task
    needed = [*spec.outcome_columns, *model.columns_for(stored.inputs_read)]
    offered = {
        *map(normalise_name, [*needed, *open_for_run(source, needed, reading, model).unused])
    }
    offered |= {normalise_name(name) for name in spec.visits}
    offered |= {normalise_name(FILE_COLUMN)} if len(paths_of(source)) > 1 else set()
    environment, group, *columns = (
        name if name and normalise_name(name) in offered else None
        for name in (
            spec.data.environment,
            spec.data.group,
            *model.columns_for(comparator_inputs(stored)),
        )
    )
    names = dict.fromkeys(filter(None, [*needed, environment, group, *columns]))
    data = DataSection(table="", environment=environment, group=group)
    reduced = TaskFile.model_construct(data=data, inputs={}, outcome=outcome_as_trained(model))
    table = open_for_run(source, names, reading, model)
    return read_cohort(Task(Path(), reduced), table, landmark=spec.landmark)
