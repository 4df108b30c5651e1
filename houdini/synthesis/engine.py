"""The main job, from a dataset to ranked programs in a run folder."""

import math
import time
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.metadata import version

from houdini.causal.analysis import Analysis
from houdini.errors import HoudiniError
from houdini.library.compiler import Population
from houdini.synthesis import scoring
from houdini.synthesis.causes import analyse
from houdini.synthesis.folder import RunFolder
from houdini.synthesis.gradients import measure_gradients
from houdini.synthesis.halving import Candidate, Tournament
from houdini.synthesis.objective import recipe_for
from houdini.synthesis.perception import readings, train_readers
from houdini.synthesis.problem import Problem, predict, prepare
from houdini.synthesis.progress import Progress
from houdini.synthesis.proposals import Proposals, propose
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
from houdini.synthesis.seeds import seed_for
from houdini.synthesis.steering import Steering
from houdini.synthesis.storage import save_run
from houdini.tasks.dataset import Dataset


def synthesise(dataset: Dataset, folder: RunFolder, seed: int, progress: Progress) -> Result:
    task, timings = dataset.cohort.task, dict[str, float]()
    search, training = task.spec.search, task.spec.training
    deadline = time.monotonic() + (search.time_limit or math.inf)
    model, problem = prepare(dataset)
    recipe = recipe_for(dataset)
    with _timed(timings, "invariance"):
        early = analyse(dataset.cohort, dataset.split.seen, progress, seed)
    with _timed(timings, "images"):
        readers = train_readers(dataset, model, problem, recipe, seed, progress)
    with _timed(timings, "gradients"):
        gradients = measure_gradients(problem, recipe, task.spec, seed, progress)
    with _timed(timings, "search"):
        steering = Steering(early, gradients)
        proposals = propose(task, problem.scope, steering.input_sets())
        candidates = [Candidate(program) for program in proposals.programs]
        judge = scoring.Judge(
            problem, dataset.cohort.groups, steering.tier, seed_for(seed, "resamples")
        )
        tournament = Tournament(
            problem,
            judge,
            recipe,
            training.steps,
            training.seeds,
            search.keep,
            seed,
            progress,
            deadline,
        )
        finalists = tournament.play(candidates)
    if not finalists:
        raise HoudiniError(
            f"{task.path}: every program failed, the first because {candidates[0].failure}. "
            "Lower learning_rate or batch_size under [training]."
        )
    with _timed(timings, "verdict"):
        # All rows take part only now, when the order of the programs can no longer change.
        final = analyse(dataset.cohort, None, progress, seed) if len(dataset.split.test) else early
        ranked = _ranked(finalists, problem, training.seeds, final)
        final.notes += steering.disagreement(final)
        causes = final.verdict(gradients)
    constant = problem.outcome.constant.expand(1, len(problem.inputs), -1)
    result = Result(
        version=version("houdini-icp"),
        seed=seed,
        programs=list(ranked.values()),
        baseline=scoring.scores(problem, constant),
        causes=causes,
        search=_summary(proposals, candidates, finalists, tournament),
        data=DataSummary(
            outcome=task.spec.outcome_name,
            outcome_type=task.spec.target.kind,
            loss=problem.outcome.loss_name,
            rows={name: len(rows) for name, rows in dataset.split.items()},
            environments=list(dataset.environments.names),
            readings=readings(dataset, model, problem.inputs.variables),
            notes=list(dataset.notes),
        ),
        timings=timings,
    )
    save_run(folder, result, model, dataset, readers, [c.weights or {} for c in ranked])
    return result


def _ranked(
    finalists: list[Candidate], problem: Problem, seeds: int, analysis: Analysis
) -> dict[Candidate, RankedProgram]:
    standings = [candidate.standing for candidate in finalists if candidate.standing]
    scores = []
    for candidate in finalists:
        population = Population([candidate.program] * seeds, range(seeds), problem.layout)
        population.load_state_dict(candidate.weights or {})
        scores.append(scoring.scores(problem, predict(population, problem.inputs)))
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
            **dict(scores[place]),
        )
        for position, place in enumerate(rank(standings), start=1)
    }


def _summary(
    proposals: Proposals,
    candidates: list[Candidate],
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
        for c in candidates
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
    return "halved" if candidate.steps else "untrained"


@contextmanager
def _timed(timings: dict[str, float], stage: str) -> Iterator[None]:
    start = time.perf_counter()
    yield
    timings[stage] = round(time.perf_counter() - start, 2)
