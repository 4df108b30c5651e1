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

from houdini.causal.analysis import Analysis
from houdini.causal.records import Gradients
from houdini.errors import HoudiniError
from houdini.library.devices import device_named
from houdini.library.store import Store
from houdini.synthesis import scoring
from houdini.synthesis.causes import analyse
from houdini.synthesis.checkpoints import digest
from houdini.synthesis.crews import Crew
from houdini.synthesis.folder import RunFolder
from houdini.synthesis.gradients import measure_gradients
from houdini.synthesis.halving import Candidate, Tournament
from houdini.synthesis.inspection import Inspection
from houdini.synthesis.jobs import Arena
from houdini.synthesis.labels import readings
from houdini.synthesis.loan import Loan
from houdini.synthesis.means import Means
from houdini.synthesis.model import Hazard, Model
from houdini.synthesis.neighbourhood import neighbourhood_of
from houdini.synthesis.objective import recipe_for
from houdini.synthesis.outcomes import SurvivalOutcome
from houdini.synthesis.perception import Perception
from houdini.synthesis.problem import Problem, prepare
from houdini.synthesis.progress import Interrupted
from houdini.synthesis.proposals import Proposals
from houdini.synthesis.provenance import provenance_of
from houdini.synthesis.ranking import on_frontier, rank
from houdini.synthesis.records import (
    Attempt,
    DataSummary,
    Fate,
    RankedProgram,
    Result,
    SearchSummary,
    Stop,
)
from houdini.synthesis.resuming import Start, begin
from houdini.synthesis.seeds import seed_for
from houdini.synthesis.steering import Steering, repeat_counts
from houdini.synthesis.stems import modules_in
from houdini.synthesis.storage import save_run
from houdini.synthesis.strategies import strategy_for
from houdini.tasks.dataset import Dataset


def synthesise(
    dataset: Dataset,
    folder: RunFolder,
    seed: int,
    store: Store | None,
    means: Means,
    crew: Crew,
    overwrite: bool,
) -> Result:
    task, progress, timings = dataset.cohort.task, means.progress, dict[str, float]()
    deadline = time.monotonic() + (task.spec.search.time_limit or math.inf)
    loan, device = Loan(store, dataset, progress), device_named(means.device)
    model, problem = prepare(dataset, loan.has_image_modules)
    problem, recipe = replace(problem, device=device), recipe_for(dataset)
    loan.offer(model)
    provenance = provenance_of(dataset, str(device))
    modules = sorted((fit.name, fit.entry.hash) for fit in loan.shelf.fits)
    own = begin(
        folder, Start.of(task.spec, provenance.data_hash, seed, modules), overwrite, progress
    )
    shared = means.shared or own

    with _timed(timings, "invariance"):
        early = analyse(dataset.cohort, dataset.split.seen, progress, seed, means.shared)
    with _timed(timings, "images"):
        perception = Perception(dataset, model, problem, recipe, progress, own, shared)
        readers, lent = perception.readers(loan, seed)
        loan.check_rows(loan.offers[origin.module].fit for origin in lent.values())
    with _timed(timings, "gradients"):
        measure = partial(measure_gradients, problem, recipe, task.spec, seed, progress)
        gradients = own.record(digest("gradients"), Gradients, measure)
    with _timed(timings, "probes"):
        ground = loan.ground(problem)
    with _timed(timings, "search"):
        steering = Steering(early, gradients, problem.scope.opaque)
        ground = replace(
            ground,
            input_sets=steering.input_sets(),
            counts=repeat_counts(dataset),
            rows=len(dataset.split.train),
        )
        strategy = strategy_for(ground, seed_for(seed, "strategy"))
        judge = scoring.Judge(problem, seed_for(seed, "resamples"))
        crew.brief(arena := Arena(problem, judge, recipe, ground.registry, seed))
        tournament = Tournament(arena, crew, own, steering.tier, task.spec, progress, deadline)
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
        early.tester.tidy()
        if len(dataset.split.test):
            final = analyse(dataset.cohort, None, progress, seed, means.shared)
        predictions = {
            c: problem.predict(c.population(problem.layout), np.arange(len(problem.inputs)))
            for c in finalists
        }
        ranked = _ranked(predictions, problem, final)
        causes = final.verdict(gradients if gradients.variables else None)
        causes.notes.extend(steering.disagreement(final))
        neighbourhood = None if final.has_contrast else neighbourhood_of(dataset.cohort, gradients)
    pick = (best := next(iter(ranked))).program
    used = {o.module for name, o in lent.items() if pick.reads & set(problem.scope.visible[name])}
    result = Result(
        version=version("houdini-icp"),
        task=str(task.path),
        seed=seed,
        programs=list(ranked.values()),
        baseline=scoring.scores(problem, problem.constant[None]),
        causes=causes,
        neighbourhood=neighbourhood,
        search=_summary(strategy.proposals, finalists, tournament),
        data=_data_summary(dataset, model, problem),
        library=loan.summary(used | modules_in(pick)),
        timings=timings,
    )
    means_by_rank = [predictions[candidate].mean(dim=0) for candidate in ranked]
    model = model.model_copy(update={"readers": lent, "hazards": _hazards(problem, means_by_rank)})
    inspection = Inspection(
        dataset, model, problem, best.population(problem.layout), means_by_rank[0]
    )
    diagnostics = inspection.diagnostics(
        [candidate.program for candidate in ranked],
        list(dict.fromkeys([*causes.certified, *causes.plausible, *gradients.variables])),
        provenance,
    )
    save_run(folder, result, model, diagnostics, loan, readers, list(ranked))
    return result


def _ranked(
    predictions: Mapping[Candidate, Tensor], problem: Problem, analysis: Analysis
) -> dict[Candidate, RankedProgram]:
    finalists = list(predictions)
    standings = [candidate.standing for candidate in finalists if candidate.standing]
    scores = [scoring.scores(problem, own) for own in predictions.values()]
    best_seeds = [scoring.best_member(problem, own) for own in predictions.values()]
    frontier = on_frontier(standings)
    return {
        finalists[place]: RankedProgram(
            rank=position,
            program=finalists[place].text,
            size=standings[place].size,
            reads=[
                name for name in problem.scope.variables if name in finalists[place].program.reads
            ],
            invariant=analysis.passes(finalists[place].program.reads),
            frontier=frontier[place],
            steps=finalists[place].steps,
            seeds=finalists[place].seeds,
            best_seed=best_seeds[place],
            curve=finalists[place].curve,
            **dict(scores[place]),
        )
        for position, place in enumerate(rank(standings), start=1)
    }


def _so_far(tournament: Tournament) -> list[tuple[str, int, float]]:
    return [(c.text, c.steps, c.standing.loss.value) for c in tournament.ranked() if c.standing]


def _hazards(problem: Problem, predictions: list[Tensor]) -> list[Hazard]:
    if not isinstance(outcome := problem.outcome, SurvivalOutcome):
        return []
    train = problem.split.train
    times, events = outcome.times[train], outcome.events[train]
    return [Hazard.fit(own[train, 0].double().numpy(), times, events) for own in predictions]


def _data_summary(dataset: Dataset, model: Model, problem: Problem) -> DataSummary:
    target = model.task.target
    return DataSummary(
        outcome=model.task.outcome_name,
        outcome_type=target.kind if problem.known is None else target.type,
        loss=problem.outcome.loss_name,
        rows={name: len(rows) for name, rows in dataset.split.items()},
        environments=list(dataset.environments.names),
        readings=readings(dataset, model, problem.inputs.variables),
        notes=list(dataset.notes),
        unused_columns=list(dataset.cohort.table.unused),
    )


def _summary(
    proposals: Proposals,
    finalists: list[Candidate],
    tournament: Tournament,
) -> SearchSummary:
    attempts = [
        Attempt(
            program=c.text,
            fate=_fate(c, finalists),
            steps=c.steps,
            validation_loss=c.standing.loss.value if c.standing else None,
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


def _fate(candidate: Candidate, finalists: list[Candidate]) -> Fate:
    if candidate.failure:
        return "failed"
    if candidate in finalists:
        return "kept"
    return "halved" if candidate.standing else "untrained"


@contextmanager
def _timed(timings: dict[str, float], stage: str) -> Iterator[None]:
    start = time.perf_counter()
    yield
    timings[stage] = round(time.perf_counter() - start, 2)
