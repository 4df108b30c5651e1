"""What would happen to the outcome if variables were set from outside."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import cycle
from pathlib import Path

import numpy as np
import pandas as pd

from houdini.causal.design.arms import design_of
from houdini.causal.effects.coefficients import LEVEL
from houdini.causal.effects.records import Contrast, WhatIf
from houdini.causal.effects.sizes import effects_of
from houdini.causal.effects.standardisation import (
    Standardisation,
    has_counterpart,
    interval_half_widths,
)
from houdini.causal.imputation import IMPUTATIONS, imputations
from houdini.causal.records import Adjustment
from houdini.causal.study import Study
from houdini.common.columns import Floats, Indices
from houdini.common.cores import one_thread
from houdini.common.progress import Progress
from houdini.common.seeds import seed_for
from houdini.errors import HoudiniError, counted, listing, suggestion
from houdini.language.syntax.parser import parse
from houdini.language.terms import leaf_names
from houdini.regression.resampling import Resampler
from houdini.runs.folder import RunFolder
from houdini.runs.model import Model
from houdini.runs.predicting.bags import with_coded_bags
from houdini.runs.predicting.new_rows import open_for_run, outcome_as_trained
from houdini.runs.result import Result
from houdini.synthesis.causes.analysis import study_of
from houdini.synthesis.causes.summaries import frame_of, named_columns
from houdini.tasks.data.cohort import Cohort, columns_needed, read_cohort
from houdini.tasks.data.sources import Source, index_of
from houdini.tasks.inputs.columns import read_column, read_levels
from houdini.tasks.spec.declaration import COLLECTIONS
from houdini.tasks.spec.schema import DataSection, TaskFile
from houdini.tasks.spec.task import Task
from houdini.tasks.tables.cells import Cells
from houdini.tasks.tables.formats import ReadOptions
from houdini.tasks.tables.table import Table, normalise_name

_RESAMPLES = 300
_FEW_UNMATCHED = 0.05
_FEWEST_GROUPS, _LEAST_INFORMATION = 20, 10


def estimate(
    result: Result,
    folder: RunFolder,
    source: Source,
    reading: ReadOptions,
    settings: tuple[Mapping[str, object], Mapping[str, object]],
    adjust: Sequence[str] | None,
    time: float | None,
    seed: int,
    progress: Progress,
) -> WhatIf:
    """Estimate a what-if. `settings` holds the values to set, and those to compare them with."""
    model = folder.read_model()
    spec = model.measured
    chosen, versus = (
        {_variable(name, spec): v for name, v in setting.items()} for setting in settings
    )
    if not chosen or spec.target.kind in COLLECTIONS:
        raise HoudiniError("Nothing is set. Name a variable and its value, as in rx=Lev.")
    if extra := [name for name in versus if name not in chosen]:
        raise HoudiniError(f"{listing(extra)} is under versus and is not set. Set it too.")
    adjustment = _adjustment(result, spec, list(chosen), adjust)
    variables = [*spec.scalars, *result.causes.summaries]
    held, unsure = ([n for n in variables if n in names] for names in adjustment.of(chosen))
    is_randomised = all(name in spec.causes.randomised for name in chosen)
    needs_site = is_randomised or result.causes.nearest or result.causes.least_shift
    site, names = (
        spec.data.environment,
        list(dict.fromkeys([*chosen, *held, *unsure, *adjustment.design])),
    )
    cohort = _cohort(folder, model, names, site if needs_site else None, source, reading)
    # Where no environment shifts the outcome, a table may lack their column.
    if site in cohort.table.unused:
        cohort = _cohort(folder, model, names, site, source, reading)
    site = cohort.task.spec.data.environment
    study = study_of(cohort)
    if summaries := [name for name in names if name not in spec.scalars]:
        columns = named_columns(cohort, frame_of(cohort), summaries)
        study = replace(study, variables=(*study.variables, *columns))
    design = design_of(study, spec.causes.randomised, spec.causes.precede)
    whole, both = design.study, [*chosen, *held]
    jointly = Adjustment(earlier=both, baseline=both, unordered=unsure, doubtful=unsure)
    jointly = jointly.model_copy(update={"randomised": [*spec.causes.randomised]})
    effects, unestimated = effects_of(whole, chosen, jointly, site, seed)
    if site and all(map(whole.varies_within, whole.variables[: len(chosen)])):
        environment = replace(whole.environment, name=site)
        whole, held = replace(whole, variables=(*whole.variables, environment)), [*held, site]
    notes = [*cohort.table.notes, *design.notes, *unestimated]
    if incomplete := np.flatnonzero(~whole.complete(whole.subset([*chosen, *held]))).tolist():
        notes.append(
            f"Imputed missing values {IMPUTATIONS} times, in {counted(len(incomplete), 'row')} "
            f"({cohort.table.where(incomplete)})."
        )
    copies = imputations(whole, whole.all_variables, IMPUTATIONS, seed)
    members = whole.subset([*chosen, *held])
    study = copies[0].keeping(members)
    _check_size(study, cohort.table)
    time = study.outcome.horizon(time)
    values = [
        {list(chosen).index(n): _value(n, v, cohort, study) for n, v in setting.items()}
        for setting in (chosen, versus)
    ]
    if values[0] == values[1]:
        raise HoudiniError("Both sides set the same values. Change one of them.")

    with one_thread():
        rows, unmatched = _overlap(study, values)
        study, copies = study.take(rows), [copy.take(rows) for copy in copies]
        _check_size(study, cohort.table)
        # Only a number has a counterfactual, which needs each row's forecast with nothing set.
        compared = [*values, {}] if study.outcome.is_continuous else values
        estimators = [
            Standardisation(c.keeping(members), compared, time).estimator() for c in copies
        ]
        everyone = np.arange(len(study))
        with_set, with_versus, *as_observed = np.mean(
            [each(everyone) for each in estimators], axis=0
        )
        progress.start("Resampling", _RESAMPLES)
        draws, resampler = [], Resampler(study.groups, seed_for(seed, "whatif"))
        # The imputations take turns, so that the draws vary with them too.
        for sample, expected in zip(resampler.bootstrap(_RESAMPLES), cycle(estimators)):
            draws.append(_effect(expected(sample)))
            progress.advance()
        own, moves = _effect(estimators[0](everyone)), {}
        for name in unsure:
            other = copies[0].keeping(members ^ whole.subset([name]))
            moves[name] = _effect(Standardisation(other, values, time).estimator()(everyone)) - own

    measures = study.outcome.measures(spec.outcome_name, time)
    margins, cautions = interval_half_widths(np.array(draws), study, values, time, LEVEL)
    either_way = [
        name for name in unsure if (np.abs(moves[name]) > np.std(draws, axis=0) / 2).any()
    ]
    shifts = np.array([0 * margins, *(moves[name] for name in either_way)])
    reach = margins - shifts.min(axis=0), margins + shifts.max(axis=0)
    means = zip(measures, with_set.mean(axis=0), with_versus.mean(axis=0), *reach, strict=True)
    if either_way:
        cautions.append(
            f"The data cannot tell the time order of {listing(either_way)}, so the interval spans "
            "the analyses with and without each. Say what to hold fixed with `adjust`."
        )
    by_row = {
        f"{measure}, {side}": predictions[:, index]
        for side, predictions in (("set", with_set), ("versus", with_versus))
        for index, measure in enumerate(measures)
    }
    if study.outcome.is_continuous:  # each row keeps its own noise
        by_row["counterfactual"] = study.outcome.values + (with_set - as_observed[0])[:, 0]
    return WhatIf(
        set={name: str(value) for name, value in chosen.items()},
        versus={name: str(value) for name, value in versus.items()},
        held_fixed=held,
        time=time,
        level=LEVEL,
        contrasts=[Contrast.of(*figures) for figures in means],
        groups=len(np.unique(study.groups)),
        resamples=_RESAMPLES,
        warnings=[
            *_causal_warnings(result, spec, list(chosen)),
            *unmatched,
            *_extrapolation_warnings(study, values),
            *cautions,
        ],
        notes=notes,
        rows=pd.DataFrame(by_row, index_of(source, cohort.table)[rows]),
        effects=effects,
        kind="adjusted" if adjust is not None else "total" if is_randomised else "direct",
    )


def _effect(expected: Floats) -> Floats:
    effect: Floats = (expected[0] - expected[1]).mean(axis=0)
    return effect


def _adjustment(
    result: Result, spec: TaskFile, chosen: list[str], adjust: Sequence[str] | None
) -> Adjustment:
    """The verdict's own, or the user's."""
    design = spec.causes
    known = [*design.randomised, *design.precede]
    # A result from 0.1.0 was adjusted for the plausible causes.
    own = result.causes.adjustment or Adjustment(
        earlier=[*known, *result.causes.plausible], baseline=known, randomised=[*design.randomised]
    )
    if adjust is None:
        return own
    names = [_variable(name, spec) for name in ([adjust] if isinstance(adjust, str) else adjust)]
    if both := {*names}.intersection(chosen):
        raise HoudiniError(f"'{min(both)}' is both set and adjusted for. Keep it in one place.")
    later = sorted({*names}.difference(known, own.baseline))
    if later and set(chosen) <= set(design.randomised):
        raise HoudiniError(
            f"{listing(later)} may have come after the randomisation, and would bias its effect. "
            "Leave it out, or list it under `precede` and run the task again."
        )
    names += {*own.design}.intersection(own.baseline)
    return Adjustment(earlier=names, baseline=names, randomised=own.randomised, design=own.design)


def _overlap(study: Study, settings: list[dict[int, float]]) -> tuple[Indices, list[str]]:
    """The rows to average over, and a warning if many lack a counterpart in some setting."""
    is_matched = np.all([has_counterpart(study, setting) for setting in settings], axis=0)
    if is_matched.mean() > 1 - _FEW_UNMATCHED:
        return np.arange(len(study)), []
    lead = (
        f"{1 - is_matched.mean():.0%} of the rows have no counterpart: no row like them, in what "
        "is held fixed, has the level that they are compared at."
    )
    if len(np.unique(study.groups[is_matched])) < _FEWEST_GROUPS:
        raise HoudiniError(f"{lead} Adjust for fewer variables, or gather such rows.")
    warning = f"{lead} The effect is that among the other {counted(int(is_matched.sum()), 'row')}."
    return np.flatnonzero(is_matched), [warning]


def _variable(name: str, spec: TaskFile) -> str:
    matches = [scalar for scalar in spec.scalars if normalise_name(scalar) == normalise_name(name)]
    if not matches:
        hint = suggestion(name, spec.scalars) if spec.scalars else "Only columns can be set."
        raise HoudiniError(f"The run has no variable '{name}'. {hint}")
    return matches[0]


def _cohort(
    folder: RunFolder,
    model: Model,
    names: list[str],
    site: str | None,
    source: Source,
    reading: ReadOptions,
) -> Cohort:
    spec = model.measured
    data = DataSection(table="", group=spec.data.group, environment=site)
    inputs = {name: spec.scalars[name] for name in names if name in spec.scalars}
    for summary in (parse(name) for name in names if name not in spec.scalars):
        inputs |= {
            name: spec.inputs[name] for name in leaf_names(summary) & spec.plain_lists.keys()
        }
    reduced_spec = TaskFile(data=data, inputs=inputs, outcome=outcome_as_trained(model))
    table = open_for_run(source, columns_needed(reduced_spec), reading, model)
    table = with_coded_bags(table, folder, model)
    return read_cohort(Task(Path(), reduced_spec), table, landmark=spec.landmark)


def _check_size(study: Study, table: Table) -> None:
    needed = None
    if len(np.unique(study.groups)) < _FEWEST_GROUPS:
        needed = f"{_FEWEST_GROUPS} independent rows"
    elif study.outcome.information < _LEAST_INFORMATION:
        needed = counted(_LEAST_INFORMATION, study.outcome.information_unit)
    elif not study.outcome.column.varies:
        needed = "two different outcomes"
    if needed:
        raise HoudiniError(
            f"{table.source}: an interval needs at least {needed}. Give the whole study."
        )


def _value(name: str, given: object, cohort: Cohort, study: Study) -> float:
    column = next(variable for variable in study.variables if variable.name == name)
    declared, text = cohort.task.spec.scalars[name], str(given).strip()
    cell = Table("The value to set", [], {name: Cells([text])}, [1], ".", line_name="value")
    value = math.nan
    if column.levels:
        value = read_levels(cell, name, column.kind, column.levels)[0].values[0]
    if math.isnan(value) and (declared.cuts or not column.levels):
        try:
            value = read_column(cell, name, declared).values[0]
        except HoudiniError:
            value = math.nan
    if math.isnan(value):
        hint = suggestion(text, column.levels) if column.levels else "Give a number such as 2.5."
        raise HoudiniError(f"'{name}' cannot be set to '{text}'. {hint}")
    if np.ptp(column.values) == 0 or (column.levels and (column.values == value).sum() < 2):
        raise HoudiniError(
            f"{cohort.table.source}: too few rows have '{name}' at '{text}', or none has another, "
            "so its effect cannot be estimated. Give the whole study."
        )
    return float(value)


def _causal_warnings(result: Result, spec: TaskFile, names: list[str]) -> Iterator[str]:
    if uncertified := [
        name for name in names if name not in (*result.causes.certified, *spec.causes.randomised)
    ]:
        yield (
            f"Not a certified cause: {listing(uncertified)}. Unless it was randomised, or you know "
            "otherwise that it causes the outcome, this is an association."
        )
    if result.causes.nearest and not set(names) <= set(spec.causes.randomised):
        yield (
            "No set of inputs was invariant in this run, so a cause may be unrecorded, or the "
            "environment may act on the outcome itself."
        )
    if unseen := [
        n
        for n, v in spec.inputs.items()
        if n not in {*spec.scalars, *spec.plain_lists, *spec.bags} and not v.visible
    ]:
        yield f"These inputs cannot be held fixed: {listing(unseen)}."


def _extrapolation_warnings(study: Study, settings: list[dict[int, float]]) -> Iterator[str]:
    for index, value in (pair for setting in settings for pair in setting.items()):
        column = study.variables[index]
        if not (low := column.values.min()) <= value <= (high := column.values.max()):
            yield f"{column.name} = {value:g} lies outside the table's range, {low:g} to {high:g}."
