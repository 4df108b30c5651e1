"""Judging a finished run on rows that it has not seen."""

from collections.abc import Mapping

import numpy as np

from houdini.common.columns import Floats, Indices
from houdini.common.cores import one_thread
from houdini.common.progress import Progress
from houdini.errors import HoudiniError, listing
from houdini.outcomes.protocol import Forecast, or_constant
from houdini.runs.predicting.bags import with_coded_bags
from houdini.runs.predicting.outputs import comparator_forecasts, comparator_inputs, program_outputs
from houdini.runs.predicting.program import StoredProgram
from houdini.runs.validation.assessment import Assessment
from houdini.runs.validation.comparators import with_competing
from houdini.runs.validation.observed import cohort_of
from houdini.runs.validation.records import PROGRAM, Performance
from houdini.tasks.data.cohort import Cohort
from houdini.tasks.data.sources import Source
from houdini.tasks.spec.declaration import COLLECTIONS
from houdini.tasks.spec.schema import TaskFile
from houdini.tasks.tables.formats import ReadOptions
from houdini.tasks.tables.table import Table

_JACKKNIFE_BLOCKS = 50


def score(
    stored: StoredProgram,
    source: Source,
    reading: ReadOptions,
    time: float | None,
    threshold: float | None,
    progress: Progress,
) -> Performance:
    """The program's performance on the table, by environment if the table names them."""
    model = stored.model
    check_scorable(model.task, threshold)
    cohort = cohort_of(stored, source, reading)
    time = cohort.outcome.follow_up_horizon(time)
    forecasts = forecasts_of(stored, cohort.table)
    judged = {name: cohort.outcome.judged(forecast, time) for name, forecast in forecasts.items()}
    notes = [*dict.fromkeys(cohort.table.notes)]
    if stored.hazards and (time or 0) > stored.hazards[0].follow_up:
        last = stored.hazards[0].follow_up
        notes.append(f"The training rows were followed only to {last:g}, so risks are too low.")
    return performance_of(cohort, judged, time, threshold, progress).model_copy(
        update={"notes": notes}
    )


def check_scorable(spec: TaskFile, threshold: float | None) -> None:
    if spec.target.kind in COLLECTIONS:
        raise HoudiniError(
            f"A {spec.target.kind} outcome cannot be scored. Use predict on new rows."
        )
    if threshold is not None and not (spec.outcome_type.is_event and 0 < threshold < 1):
        raise HoudiniError(
            "A threshold is a risk between 0 and 1, of a Bool or a Survival outcome. Correct it, "
            "or leave it out."
        )


def forecasts_of(stored: StoredProgram, table: Table) -> dict[str, Forecast]:
    """Those of the program, and of the comparators whose columns the table has."""
    model, others = stored.model, {}
    table = with_coded_bags(table, stored.folder, model, stored.ranked.rank)
    if stored.folder.comparators.exists():
        if lacking := [name for name in comparator_inputs(stored) if name not in table.columns]:
            table.notes.append(f"Regression and boosting need more columns: {listing(lacking)}.")
            if model.task.target.competing:
                table.notes.append("Without them, all rows get one hazard of the competing event.")
        others = comparator_forecasts(stored, table)
    else:
        table.notes.append("This run has no comparators. To get them, run its task again.")
    outputs = program_outputs(stored, table)[0]
    if not np.isfinite(outputs).all(axis=1).any():
        raise HoudiniError(
            f"{table.source}: the formula is undefined in every row. Check the units."
        )
    outputs = or_constant(outputs, stored.constant)
    own = Forecast(model.task.outcome_type.forecast(model.outcome, outputs), stored.hazards)
    return {PROGRAM: with_competing(own, others) if own.hazards else own, **others}


def performance_of(
    cohort: Cohort,
    judged: Mapping[str, Floats],
    time: float | None,
    threshold: float | None,
    progress: Progress,
    folds: Indices | None = None,
) -> Performance:
    progress.start("Scoring", 1)
    assessment = Assessment(
        cohort.outcome, judged, cohort.groups, time, _JACKKNIFE_BLOCKS, threshold, folds
    )
    with one_thread():
        performance = assessment.performance(cohort.environment)
    progress.advance()
    return performance
