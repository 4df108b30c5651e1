"""One stretch of training for one population. Its outcome does not depend on where it runs."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import torch
from pydantic import ConfigDict, Field

from houdini.common.files import Record
from houdini.common.progress import SILENT, Progress
from houdini.common.seeds import seed_for
from houdini.language.checker import check
from houdini.language.registry import Registry
from houdini.library.compiler import (
    Population,
    Weights,
    select_members,
    stack_members,
    with_prefix,
    without_prefix,
)
from houdini.runs.checkpoints import digest
from houdini.runs.result import CurvePoint
from houdini.synthesis.evaluation.ranking import Score
from houdini.synthesis.evaluation.scoring import Evaluator
from houdini.synthesis.training.data import TrainingData
from houdini.synthesis.training.objectives import Hyperparameters
from houdini.synthesis.training.trainer import Check, threads_for, train

_RECORDS = "records"


@dataclass(frozen=True)
class JobContext:
    """What all jobs of a run share. Each worker gets it once."""

    data: TrainingData
    evaluator: Evaluator
    hyperparameters: Hyperparameters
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


class ProgramResult(Record):
    """How one program fared. With neither a standing nor a failure, it had nothing to learn."""

    model_config = ConfigDict(validate_by_name=True, serialize_by_alias=True)

    steps: int = 0
    score: Score | None = Field(
        default=None, validation_alias="standing", serialization_alias="standing"
    )
    failure: str | None = None
    curve: tuple[CurvePoint, ...] = ()


class _AllPlayed(Record):
    programs: list[ProgramResult]


@dataclass(frozen=True)
class JobResult:
    played: Sequence[ProgramResult]
    weights: Sequence[Weights]

    @staticmethod
    def failed(job: Job, reason: str) -> "JobResult":
        return JobResult(
            [ProgramResult(failure=reason)] * len(job.programs), [{}] * len(job.programs)
        )

    def as_tensors(self) -> Weights:
        text = _AllPlayed(programs=list(self.played)).model_dump_json().encode()
        tensors = {_RECORDS: torch.frombuffer(bytearray(text), dtype=torch.uint8)}
        for place, own in enumerate(self.weights):
            tensors |= with_prefix(f"{place}.", own)
        return tensors

    @staticmethod
    def of_tensors(tensors: Weights) -> "JobResult":
        played = _AllPlayed.model_validate_json(tensors[_RECORDS].numpy().tobytes()).programs
        return JobResult(
            played, [without_prefix(f"{place}.", tensors) for place in range(len(played))]
        )


def perform(context: JobContext, job: Job, progress: Progress = SILENT) -> JobResult:
    try:
        return _perform(context, job, progress)
    except (RuntimeError, MemoryError) as error:
        return JobResult.failed(job, f"{type(error).__name__}: {error}")


def _perform(context: JobContext, job: Job, progress: Progress) -> JobResult:
    data, seeds, checks = context.data, job.seeds, list[Check]()
    programs = [check(text, data.scope, context.registry) for text in job.programs]
    population = Population(
        [program for program in programs for _ in range(seeds)],
        [seed_for(context.seed, text, n) for text in job.programs for n in range(seeds)],
        data.layout,
    )
    learnt = sum(p[0].numel() for p in population.parameters() if p.requires_grad)
    if job.weights and not learnt:
        progress.advance(job.steps)
        return JobResult([ProgramResult()] * len(programs), job.weights)
    if job.weights:
        population.load_state_dict(stack_members(job.weights))
    with threads_for(population):
        batches = seed_for(context.seed, "batches", job.round)
        losses = train(
            population, data, context.hyperparameters, job.steps, batches, progress, checks
        )
        predictions = data.predict(population, context.evaluator.rows_needed)
        played, owners = [], [slice(n * seeds, (n + 1) * seeds) for n in range(len(programs))]
        for program, own in zip(programs, owners, strict=True):
            steps = job.steps * bool(learnt)
            if not (losses[own].isfinite().all() and predictions[own].isfinite().all()):
                played.append(ProgramResult(steps=steps, failure="the loss diverged"))
                continue
            score = context.evaluator.score(program, predictions[own], learnt)
            curve = _curve(checks, own, job.steps_done, data.outcome.unit)
            played.append(ProgramResult(steps=steps, score=score, curve=curve))
    weights = population.state_dict()
    return JobResult(played, [select_members(weights, own) for own in owners])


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
