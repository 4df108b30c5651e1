"""The main job, from a dataset to ranked programs in a run folder."""

import math
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from importlib.metadata import version

import numpy as np
from torch import Tensor

from houdini.causal.icp.analysis import Analysis
from houdini.causal.records import Gradients
from houdini.common.progress import Interrupted
from houdini.common.seeds import seed_for
from houdini.errors import HoudiniError
from houdini.library.devices import device_named
from houdini.library.store.folder import Store
from houdini.outcomes.losses import SurvivalOutcome
from houdini.runs.checkpoints import digest
from houdini.runs.folder import RunFolder
from houdini.runs.model import Hazard, Model
from houdini.runs.provenance import provenance_of
from houdini.runs.result import (
    CandidateRecord,
    DataSummary,
    RankedProgram,
    Result,
    SearchSummary,
    Status,
    Stop,
)
from houdini.runs.resuming import RunKey, begin
from houdini.synthesis.causes.analysis import analyse
from houdini.synthesis.causes.gradient_norms import measure_gradients
from houdini.synthesis.causes.guidance import CausalGuidance, repeat_counts
from houdini.synthesis.causes.neighbourhood import neighbourhood_of
from houdini.synthesis.diagnostics import Inspection
from houdini.synthesis.evaluation import scoring
from houdini.synthesis.evaluation.ranking import on_frontier, rank
from houdini.synthesis.perception.pretraining import Perception
from houdini.synthesis.perception.supervised import readings
from houdini.synthesis.saving import save_run
from houdini.synthesis.scheduling.executors import Executor
from houdini.synthesis.scheduling.halving import Candidate, SuccessiveHalving
from houdini.synthesis.scheduling.jobs import JobContext
from houdini.synthesis.scheduling.options import RunOptions
from houdini.synthesis.search.prefixes import modules_in
from houdini.synthesis.search.proposals import Proposals
from houdini.synthesis.search.strategies import strategy_for
from houdini.synthesis.training.data import TrainingData, prepare
from houdini.synthesis.training.objectives import hyperparameters_for
from houdini.synthesis.transfer.reuse import Loan
from houdini.tasks.data.dataset import Dataset


def synthesise(
    dataset: Dataset,
    folder: RunFolder,
    seed: int,
    store: Store | None,
    options: RunOptions,
    executor: Executor,
    overwrite: bool,
) -> Result:
    task, progress, timings = dataset.cohort.task, options.progress, dict[str, float]()
    deadline = time.monotonic() + (task.spec.search.time_limit or math.inf)
    loan, device = Loan(store, dataset, progress), device_named(options.device)
    model, data = prepare(dataset, loan.has_image_modules)
    data, hyperparameters = replace(data, device=device), hyperparameters_for(dataset)
    loan.offer(model)
    provenance = provenance_of(dataset, str(device))
    modules = sorted((fit.name, fit.entry.hash) for fit in loan.shelf.fits)
    own = begin(
        folder, RunKey.of(task.spec, provenance.data_hash, seed, modules), overwrite, progress
    )
    shared = options.shared or own

    with _timed(timings, "invariance"):
        early = analyse(dataset.cohort, dataset.split.seen, progress, seed, options.shared)
    with _timed(timings, "images"):
        perception = Perception(dataset, model, data, hyperparameters, progress, own, shared)
        readers, lent = perception.readers(loan, seed)
        loan.check_rows(loan.offers[origin.module].fit for origin in lent.values())
    with _timed(timings, "gradients"):
        measure = partial(measure_gradients, data, hyperparameters, task.spec, seed, progress)
        gradients = own.record(digest("gradients"), Gradients, measure)
    with _timed(timings, "probes"):
        space = loan.space(data)
    with _timed(timings, "search"):
        steering = CausalGuidance(early, gradients, data.scope.structured)
        space = replace(
            space,
            input_sets=steering.input_sets(),
            counts=repeat_counts(dataset),
            rows=len(dataset.split.train),
        )
        strategy = strategy_for(space, seed_for(seed, "strategy"))
        evaluator = scoring.Evaluator(data, seed_for(seed, "resamples"))
        executor.brief(
            context := JobContext(data, evaluator, hyperparameters, space.registry, seed)
        )
        tournament = SuccessiveHalving(
            context, executor, own, steering.tier, task.spec, progress, deadline
        )
        try:
            finalists = tournament.play(strategy)
        except KeyboardInterrupt:
            raise Interrupted(folder.path, _so_far(tournament)) from None
    if not finalists:
        folder.drop_checkpoints()
        raise HoudiniError(
            f"{task.path}: every program failed, the first because "
            f"{tournament.candidates[0].failure}. Lower learning_rate or batch_size under "
            "[training]."
        )
    with _timed(timings, "verdict"):
        # All rows take part only now, when the order of the programs can no longer change.
        final = early
        early.tester.release_memory()
        if len(dataset.split.test):
            final = analyse(dataset.cohort, None, progress, seed, options.shared)
        predictions = {
            c: data.predict(c.population(data.layout), np.arange(len(data.inputs)))
            for c in finalists
        }
        ranked = _ranked(predictions, data, final)
        causes = final.verdict(gradients if gradients.variables else None)
        causes.notes.extend(steering.disagreement(final))
        neighbourhood = None if final.has_contrast else neighbourhood_of(dataset.cohort, gradients)
    pick = (best := next(iter(ranked))).program
    used = {o.module for name, o in lent.items() if pick.reads & set(data.scope.visible[name])}
    result = Result(
        version=version("houdini-icp"),
        task=str(task.path),
        seed=seed,
        programs=list(ranked.values()),
        baseline=scoring.scores(data, data.constant[None]),
        causes=causes,
        neighbourhood=neighbourhood,
        search=_summary(strategy.proposals, finalists, tournament),
        data=_data_summary(dataset, model, data),
        library=loan.summary(used | modules_in(pick)),
        timings=timings,
    )
    means_by_rank = [predictions[candidate].mean(dim=0) for candidate in ranked]
    model = model.model_copy(update={"readers": lent, "hazards": _hazards(data, means_by_rank)})
    inspection = Inspection(dataset, model, data, best.population(data.layout), means_by_rank[0])
    diagnostics = inspection.diagnostics(
        [candidate.program for candidate in ranked],
        list(dict.fromkeys([*causes.certified, *causes.plausible, *gradients.variables])),
        provenance,
    )
    save_run(folder, result, model, diagnostics, loan, readers, list(ranked))
    return result


def _ranked(
    predictions: Mapping[Candidate, Tensor], data: TrainingData, analysis: Analysis
) -> dict[Candidate, RankedProgram]:
    finalists = list(predictions)
    scores = [candidate.score for candidate in finalists if candidate.score]
    figures = [scoring.scores(data, own) for own in predictions.values()]
    best_seeds = [scoring.best_member(data, own) for own in predictions.values()]
    frontier = on_frontier(scores)
    return {
        finalists[place]: RankedProgram(
            rank=position,
            program=finalists[place].text,
            size=scores[place].size,
            reads=[name for name in data.scope.variables if name in finalists[place].program.reads],
            invariant=analysis.passes(finalists[place].program.reads),
            frontier=frontier[place],
            steps=finalists[place].steps,
            seeds=finalists[place].seeds,
            best_seed=best_seeds[place],
            curve=finalists[place].curve,
            **dict(figures[place]),
        )
        for position, place in enumerate(rank(scores), start=1)
    }


def _so_far(tournament: SuccessiveHalving) -> list[tuple[str, int, float]]:
    return [(c.text, c.steps, c.score.loss.value) for c in tournament.ranked() if c.score]


def _hazards(data: TrainingData, predictions: list[Tensor]) -> list[Hazard]:
    if not isinstance(outcome := data.outcome, SurvivalOutcome):
        return []
    train = data.split.train
    times, events = outcome.times[train], outcome.events[train]
    return [Hazard.fit(own[train, 0].double().numpy(), times, events) for own in predictions]


def _data_summary(dataset: Dataset, model: Model, data: TrainingData) -> DataSummary:
    target = model.task.target
    return DataSummary(
        outcome=model.task.outcome_name,
        outcome_type=target.kind if data.known is None else target.type,
        loss=data.outcome.loss_name,
        rows={name: len(rows) for name, rows in dataset.split.items()},
        environments=list(dataset.environments.names),
        readings=readings(dataset, model, data.inputs.variables),
        notes=list(dataset.notes),
        unused_columns=list(dataset.cohort.table.unused),
    )


def _summary(
    proposals: Proposals,
    finalists: list[Candidate],
    tournament: SuccessiveHalving,
) -> SearchSummary:
    attempts = [
        CandidateRecord(
            program=c.text,
            fate=_fate(c, finalists),
            steps=c.steps,
            validation_loss=c.score.loss.value if c.score else None,
            failure=c.failure,
        )
        for c in tournament.candidates
    ]
    finished: Stop = "exhausted" if proposals.exhausted else "budget"
    return SearchSummary(
        stopped="time_limit" if tournament.timed_out else finished,
        enumerated=proposals.enumerated,
        pruned=proposals.pruned.total(),
        trained=sum(attempt.fate in ("kept", "halved") for attempt in attempts),
        failed=sum(attempt.fate == "failed" for attempt in attempts),
        pruned_by_rule=dict(sorted(proposals.pruned.items())),
        candidates=attempts,
    )


def _fate(candidate: Candidate, finalists: list[Candidate]) -> Status:
    if candidate.failure:
        return "failed"
    if candidate in finalists:
        return "kept"
    return "halved" if candidate.score else "untrained"


@contextmanager
def _timed(timings: dict[str, float], stage: str) -> Iterator[None]:
    start = time.perf_counter()
    yield
    timings[stage] = round(time.perf_counter() - start, 2)
