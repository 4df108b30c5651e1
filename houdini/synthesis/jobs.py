"""One stretch of training for one population. Its outcome does not depend on where it runs."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import torch

from houdini.common.files import Record
from houdini.language.checker import check
from houdini.language.registry import Registry
from houdini.library.compiler import Population, Weights, joined, members_of, prefixed, under
from houdini.synthesis.checkpoints import digest
from houdini.synthesis.objective import Recipe
from houdini.synthesis.problem import Problem
from houdini.synthesis.progress import SILENT, Progress
from houdini.synthesis.ranking import Standing
from houdini.synthesis.records import CurvePoint
from houdini.synthesis.scoring import Judge
from houdini.synthesis.seeds import seed_for
from houdini.synthesis.training import Check, threads_for, train

_RECORDS = "records"


@dataclass(frozen=True)
class Arena:
    """What all jobs of a run share. Each worker gets it once."""

    problem: Problem
    judge: Judge
    recipe: Recipe
    registry: Registry
    seed: int


@dataclass(frozen=True)
class Job:
    programs: tuple[str, ...]
    seeds: int
    round: int
    steps_done: int
    steps: int
    weights: Sequence[Weights] = field(repr=False)
    """Each program's, or none for a first round."""
    cost: float
    """A guess at its time, beside other jobs'."""

    @property
    def key(self) -> str:
        """A run is repeatable, so the weights follow from the rest."""
        return digest(self.programs, self.seeds, self.round, self.steps_done, self.steps)


class Played(Record):
    """How one program fared. With neither a standing nor a failure, it had nothing to learn."""

    steps: int = 0
    standing: Standing | None = None
    failure: str | None = None
    curve: tuple[CurvePoint, ...] = ()


class _AllPlayed(Record):
    programs: list[Played]


@dataclass(frozen=True)
class Done:
    played: Sequence[Played]
    weights: Sequence[Weights]

    @staticmethod
    def failed(job: Job, reason: str) -> "Done":
        return Done([Played(failure=reason)] * len(job.programs), [{}] * len(job.programs))

    def as_tensors(self) -> Weights:
        text = _AllPlayed(programs=list(self.played)).model_dump_json().encode()
        tensors = {_RECORDS: torch.frombuffer(bytearray(text), dtype=torch.uint8)}
        for place, own in enumerate(self.weights):
            tensors |= prefixed(f"{place}.", own)
        return tensors

    @staticmethod
    def of_tensors(tensors: Weights) -> "Done":
        played = _AllPlayed.model_validate_json(tensors[_RECORDS].numpy().tobytes()).programs
        return Done(played, [under(f"{place}.", tensors) for place in range(len(played))])


def perform(arena: Arena, job: Job, progress: Progress = SILENT) -> Done:
    try:
        return _perform(arena, job, progress)
    except (RuntimeError, MemoryError) as error:
        return Done.failed(job, f"{type(error).__name__}: {error}")


def _perform(arena: Arena, job: Job, progress: Progress) -> Done:
    problem, seeds, checks = arena.problem, job.seeds, list[Check]()
    programs = [check(text, problem.scope, arena.registry) for text in job.programs]
    population = Population(
        [program for program in programs for _ in range(seeds)],
        [seed_for(arena.seed, text, n) for text in job.programs for n in range(seeds)],
        problem.layout,
    )
    learnt = sum(p[0].numel() for p in population.parameters() if p.requires_grad)
    if job.weights and not learnt:
        progress.advance(job.steps)
        return Done([Played()] * len(programs), job.weights)
    if job.weights:
        population.load_state_dict(joined(job.weights))
    with threads_for(population):
        batches = seed_for(arena.seed, "batches", job.round)
        losses = train(population, problem, arena.recipe, job.steps, batches, progress, checks)
        predictions = problem.predict(population, arena.judge.rows_needed)
        played, owners = [], [slice(n * seeds, (n + 1) * seeds) for n in range(len(programs))]
        for program, own in zip(programs, owners, strict=True):
            steps = job.steps * bool(learnt)
            if not (losses[own].isfinite().all() and predictions[own].isfinite().all()):
                played.append(Played(steps=steps, failure="the loss diverged"))
                continue
            standing = arena.judge.standing(program, predictions[own], learnt)
            curve = _curve(checks, own, job.steps_done, problem.outcome.unit)
            played.append(Played(steps=steps, standing=standing, curve=curve))
    weights = population.state_dict()
    return Done(played, [members_of(weights, own) for own in owners])


def _curve(checks: Sequence[Check], own: slice, start: int, unit: float) -> tuple[CurvePoint, ...]:
    if not checks:
        return ()
    losses = torch.stack([torch.stack([c.training, c.validation]) for c in checks])
    means = unit * losses[..., own].mean(dim=-1)
    return tuple(
        CurvePoint(step=start + check.step, train=pair[0], validation=pair[1])
        for check, pair, is_finite in zip(
            checks, means.tolist(), means.isfinite().all(dim=1), strict=True
        )
        if is_finite
    )
