"""The main job, from a dataset to ranked programs in a run folder."""

import math
import time
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.metadata import version

from houdini.errors import HoudiniError
from houdini.library.compiler import Population
from houdini.library.values import Inputs
from houdini.synthesis import scoring
from houdini.synthesis.folder import RunFolder
from houdini.synthesis.gradients import EPSILON_RULE, Gradients, measure_gradients
from houdini.synthesis.halving import Candidate, Tournament
from houdini.synthesis.model import Model
from houdini.synthesis.objective import recipe_for
from houdini.synthesis.outcomes import outcome_of
from houdini.synthesis.perception import readings, train_readers
from houdini.synthesis.problem import Problem, predict
from houdini.synthesis.progress import Progress
from houdini.synthesis.proposals import Proposals, propose
from houdini.synthesis.ranking import on_frontier, rank
from houdini.synthesis.records import (
    Attempt,
    Causes,
    DataSummary,
    RankedProgram,
    Result,
    SearchSummary,
)
from houdini.synthesis.seeds import seed_for
from houdini.synthesis.storage import save_run
from houdini.tasks.dataset import Dataset


def synthesise(dataset: Dataset, folder: RunFolder, seed: int, progress: Progress) -> Result:
    task, timings = dataset.cohort.task, dict[str, float]()
    search, training = task.spec.search, task.spec.training
    deadline = time.monotonic() + (search.time_limit or math.inf)
    model, problem = prepare(dataset)
    recipe = recipe_for(training, task.spec.target.kind, len(dataset.split.train))
    with _timed(timings, "images"):
        readers = train_readers(dataset, model, problem, recipe, seed, progress)
    with _timed(timings, "gradients"):
        gradients = measure_gradients(problem, recipe, training.steps, seed, progress)
        if (epsilon := task.spec.causes.epsilon) is not None:
            gradients = Gradients(gradients.variables, epsilon)
    with _timed(timings, "search"):
        proposals = propose(task, problem.scope, _input_sets(gradients))
        candidates = [Candidate(program) for program in proposals.programs]
        judge = scoring.Judge(problem, dataset.cohort.groups, seed_for(seed, "resamples"))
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
    with _timed(timings, "ranking"):
        ranked = _ranked(finalists, problem, training.seeds)
    result = Result(
        version=version("houdini-icp"),
        seed=seed,
        programs=list(ranked.values()),
        baseline=scoring.scores(
            problem, problem.outcome.constant.expand(1, len(problem.inputs), -1)
        ),
        causes=Causes(
            plausible=gradients.above_epsilon,
            epsilon=gradients.epsilon,
            epsilon_rule=EPSILON_RULE if epsilon is None else "set in the task file",
            gradients=gradients.variables,
        ),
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


def prepare(dataset: Dataset) -> tuple[Model, Problem]:
    """Encode the dataset. The variables that are read from images are still zero."""
    cohort = dataset.cohort
    outcome, encoding = outcome_of(cohort, dataset.split.train)
    model = Model(task=cohort.task.spec, encodings=dataset.encodings, outcome=encoding)
    return model, Problem(
        model.scope,
        model.layout,
        Inputs(model.encode(len(cohort), cohort.variables), {}),
        outcome,
        dataset.split,
        dataset.environments,
        units={name: e.scale for name, e in dataset.encodings.items() if e.kind == "Real"},
    )


def _input_sets(gradients: Gradients) -> list[frozenset[str]]:
    """All variables, those above ε, and the next smaller and larger sets by gradient norm."""
    names, above = list(gradients.variables), len(gradients.above_epsilon)
    sizes = [len(names), above, above + 2, (above + len(names) + 1) // 2, above - 1]
    return list(dict.fromkeys(frozenset(names[:size]) for size in sizes if size > 0))


def _ranked(
    finalists: list[Candidate], problem: Problem, seeds: int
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
            fate="failed"
            if c.failure
            else "kept"
            if c in finalists
            else "halved"
            if c.steps
            else "untrained",
            steps=c.steps,
            validation_loss=c.standing.loss.value if c.standing else None,
            failure=c.failure,
        )
        for c in candidates
    ]
    return SearchSummary(
        stopped="time_limit"
        if tournament.timed_out
        else "exhausted"
        if proposals.exhausted
        else "budget",
        enumerated=proposals.enumerated,
        pruned=proposals.pruned.total(),
        trained=sum(attempt.fate in ("kept", "halved") for attempt in attempts),
        failed=sum(attempt.fate == "failed" for attempt in attempts),
        pruned_by_rule=dict(sorted(proposals.pruned.items())),
        candidates=attempts,
    )


@contextmanager
def _timed(timings: dict[str, float], stage: str) -> Iterator[None]:
    start = time.perf_counter()
    yield
    timings[stage] = round(time.perf_counter() - start, 2)
