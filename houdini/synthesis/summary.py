"""Building the contents of `result.json` from what the stages found."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from importlib.metadata import version
from itertools import count
from typing import get_args

import numpy as np

from houdini.causal.analysis import Analysis
from houdini.common.output.staging import final_place
from houdini.errors import counted
from houdini.language.queries import has_formula
from houdini.language.terms import modules_in, size
from houdini.runs.model import Model
from houdini.runs.result import (
    CandidateRecord,
    DataSummary,
    Fate,
    LibrarySummary,
    ProgramKind,
    ProgramRole,
    RankedProgram,
    Reading,
    Result,
    Scores,
    SearchSummary,
    Stop,
)
from houdini.synthesis.answer.conclusion import Answer
from houdini.synthesis.causes.guidance import CausalGuidance
from houdini.synthesis.causes.verdict import Verdict
from houdini.synthesis.evaluation import scoring
from houdini.synthesis.evaluation.ranking import Kind, Score, best_for_roles, on_frontier
from houdini.synthesis.scheduling.candidates import Candidate, Finalist, SearchResult
from houdini.synthesis.training.data import TrainingData
from houdini.synthesis.transfer.reuse import LibrarySelection
from houdini.tasks.data.dataset import Dataset

_KINDS = dict(zip(Kind, get_args(ProgramKind), strict=True))


def _ranked_programs(
    finalists: Sequence[Finalist], data: TrainingData, analysis: Analysis
) -> list[RankedProgram]:
    """The records of the finalists, which are given best first."""

    def record(position: int, finalist: Finalist, is_on_frontier: bool) -> RankedProgram:
        candidate, reads = finalist.candidate, finalist.candidate.program.reads
        return RankedProgram(
            rank=position,
            program=candidate.text,
            formula=str(finalist.formula) if finalist.formula else None,
            abbreviation=candidate.abbreviation,
            imputed=_imputed(reads, data) if has_formula(finalist.predictor.program) else {},
            kind=_KINDS[finalist.score.kind],
            is_shrunk=finalist.is_shrunk,
            fits_as_well=finalist.score.fits_as_well_as(finalists[0].score),
            size=size(candidate.program.term),
            complexity=finalist.score.complexity,
            reads=[name for name in data.scope.variables if name in reads],
            invariant=analysis.passes(reads),
            roles=roles[position - 1],
            frontier=is_on_frontier,
            steps=candidate.steps,
            seeds=candidate.seeds,
            best_seed=scoring.best_member(data, finalist.predictions),
            curve=list(candidate.curve),
            **dict(scoring.reported_scores(data, finalist.predictions)),
        )

    scores = [finalist.score for finalist in finalists]
    frontier, roles = on_frontier(scores), _roles(scores)
    return list(map(record, count(1), finalists, frontier))


def _roles(scores: Sequence[Score]) -> list[list[ProgramRole]]:
    """For each score, the roles for which it is the best."""
    best = best_for_roles(scores)
    return [[role for role in best if best[role] == index] for index in range(len(scores))]


def _imputed(reads: frozenset[str], data: TrainingData) -> dict[str, float | str]:
    encodings = (data.layout.encodings[n] for n in data.scope.scalars if n in reads)
    return {e.name: e.levels[int(e.fill)] if e.levels else e.fill for e in encodings}


def summarise(
    dataset: Dataset,
    model: Model,
    data: TrainingData,
    search: SearchResult,
    finalists: Sequence[Finalist],
    verdict: Verdict,
    library: LibrarySummary | None,
    seed: int,
    timings: Mapping[str, float],
) -> Result:
    """Assemble a run's `Result` from the outputs of its stages."""
    return Result(
        version=version("houdini-icp"),
        task=str(dataset.cohort.task.path),
        seed=seed,
        programs=_ranked_programs(finalists, data, verdict.analysis),
        baseline=scoring.reported_scores(data, data.constant[None]),
        causes=verdict.causes,
        neighbourhood=verdict.neighbourhood,
        search=_search_summary(search),
        data=_data_summary(dataset, model, data, finalists),
        library=library,
        classes={model.scope.visible[image][0]: image for image in model.shared_reader},
        timings=dict(timings),
    )


def with_answer(
    result: Result,
    answer: Answer,
    rivals: Sequence[Finalist],
    data: TrainingData,
    guidance: CausalGuidance,
) -> Result:
    """The result with the answer as its top program. The losses stay as they were measured."""
    top = result.programs[0]
    programs = [top.model_copy(update={"constants": list(answer.constants)}), *result.programs[1:]]
    if answer.is_refitted:
        measured = {*Scores.model_fields, "frontier", "fits_as_well", "best_seed", "constants"}
        final = _ranked_programs([answer.best], data, guidance.analysis)[0]
        changes = {name: value for name, value in final if name not in measured}
        programs[0] = programs[0].model_copy(update=changes)
        programs = _with_final_roles(programs, [answer.best, *rivals], guidance)
    update = {
        "programs": programs,
        "refitted": answer.is_refitted,
        "scored": _as_its_formula(top) if result.library and answer.is_refitted else None,
        "recurrence": answer.recurrence,
        "warnings": list(answer.warnings),
        "performance": answer.performance or result.performance,
    }
    return result.model_copy(update=update)


def _with_final_roles(
    programs: Sequence[RankedProgram], finalists: Sequence[Finalist], guidance: CausalGuidance
) -> list[RankedProgram]:
    """On all rows, the top formula may read other inputs, and the verdict may name other causes."""
    scores = []
    for finalist in finalists:
        allowed = guidance.eligibility(finalist.candidate.program).roles
        scores.append(replace(finalist.score, roles=finalist.score.roles & allowed))
    return [
        program.model_copy(update={"roles": roles})
        for program, roles in zip(programs, _roles(scores), strict=True)
    ]


def _as_its_formula(ranked: RankedProgram) -> RankedProgram | None:
    return ranked.model_copy(update={"program": ranked.formula}) if ranked.formula else None


def library_summary(
    selection: LibrarySelection, model: Model, candidate: Candidate, leaks: Sequence[str]
) -> LibrarySummary | None:
    """Which modules fit the task, and which the top program uses. None without a library."""
    matches, best = selection.matches, candidate.program
    known = {*candidate.abbreviation.modules} if candidate.abbreviation else set()
    if matches.path is None:
        return None
    encoders = {
        origin.module
        for image, origin in model.readers.items()
        if best.reads & set(model.scope.visible[image])
    }
    return LibrarySummary(
        path=str(final_place(matches.path)),
        offered=dict(selection.scores),
        passed_over={name: why for name, why in matches.passed_over.items() if name not in known},
        used=sorted(encoders | known | modules_in(best.term)),
        added=[],
        warnings=[*matches.problems, *leaks],
    )


def _search_summary(search: SearchResult) -> SearchSummary:
    records = [
        CandidateRecord(
            program=candidate.text,
            fate=_status(candidate, search.finalists),
            steps=candidate.steps,
            validation_loss=candidate.score.loss if candidate.score else None,
            kind=_KINDS[candidate.score.kind] if candidate.score else None,
            complexity=candidate.score.complexity if candidate.score else None,
            failure=candidate.failure,
        )
        for candidate in search.candidates
    ]
    finished: Stop = "exhausted" if search.stats.exhausted else "budget"
    return SearchSummary(
        stopped="time_limit" if search.timed_out else finished,
        enumerated=search.stats.enumerated,
        pruned=search.stats.pruned.total(),
        trained=sum(record.fate in ("kept", "halved") for record in records),
        failed=sum(record.fate == "failed" for record in records),
        pruned_by_rule=dict(sorted(search.stats.pruned.items())),
        candidates=records,
    )


def _status(candidate: Candidate, finalists: Sequence[Candidate]) -> Fate:
    if candidate.failure:
        return "failed"
    if candidate in finalists:
        return "kept"
    return "halved" if candidate.score else "untrained"


def _data_summary(
    dataset: Dataset, model: Model, data: TrainingData, finalists: Sequence[Finalist]
) -> DataSummary:
    undefined = [
        f"Program {position} is undefined for {counted(finalist.undefined, 'row')}, as a logarithm "
        "is for zero. Its scores count the constant predictor's error there."
        for position, finalist in enumerate(finalists, start=1)
        if finalist.undefined
    ]
    target = model.task.target
    return DataSummary(
        outcome=model.task.outcome_name,
        outcome_type=target.kind if data.known is None else target.type,
        loss=data.outcome.loss_name,
        rows={name: len(rows) for name, rows in dataset.split.items()},
        environments=list(dataset.environments.names),
        readings=_readings(dataset, model, data),
        notes=[*dataset.notes, *undefined],
        unused_columns=list(dataset.cohort.table.unused),
        predictor=data.outcome.predictor_name(model.task.outcome_name, model.outcome),
        incomplete=[name for name, encoding in model.encodings.items() if encoding.flags_gaps],
    )


def _readings(dataset: Dataset, model: Model, data: TrainingData) -> dict[str, Reading]:
    """How well each visible variable is read on the validation rows."""
    readings = {}
    for image, declared in model.declared.images.items():
        for name in declared.visible:
            encoding = model.encodings[name]
            labels = encoding.numbers(dataset.cohort.variables[name])
            rows = dataset.split.validation
            rows = rows[dataset.images[image].present[rows] & ~np.isnan(labels[rows])]
            if not len(rows):
                continue
            features = data.inputs.variables[0, rows, data.layout.slices[name]]
            errors = np.abs(encoding.decode(features.double().numpy()) - labels[rows])
            measure, value = "accuracy", (errors == 0).mean()
            if encoding.kind == "Real":
                measure, value = "mean absolute error", encoding.scale * errors.mean()
            readings[name] = Reading(image=image, measure=measure, value=value)
    return readings
