"""A job: some steps of training for one population. Its result does not depend on where it runs."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import torch

from houdini.common.files import Record
from houdini.common.progress import SILENT, Progress
from houdini.common.seeds import seed_for
from houdini.language.checker import check
from houdini.language.queries import has_formula
from houdini.language.registry import Registry
from houdini.library.compiler import Population
from houdini.library.devices import resolve_device
from houdini.library.weights import (
    Weights,
    select_members,
    stack_members,
    with_prefix,
    without_prefix,
)
from houdini.runs.checkpoints import digest
from houdini.runs.result import UNDEFINED, CurvePoint
from houdini.synthesis.evaluation.ranking import Score
from houdini.synthesis.evaluation.scoring import Evaluator
from houdini.synthesis.training.data import TrainingData
from houdini.synthesis.training.hyperparameters import Hyperparameters
from houdini.synthesis.training.trainer import Evaluation, threads_for, train

_RECORDS = "records"


@dataclass(frozen=True)
class JobContext:
    """What all jobs of a run share. Each worker gets it once."""

    data: TrainingData
    hyperparameters: Hyperparameters
    registry: Registry
    seed: int

    @cached_property
    def evaluator(self) -> Evaluator:
        return Evaluator(self.data)

    def on(self, device: str) -> "JobContext":
        return replace(self, data=replace(self.data, device=resolve_device(device)))

    def run(self, job: "Job", progress: Progress) -> "JobResult":
        return run_job(self, job, progress)


@dataclass(frozen=True)
class Job:
    """Train the `seeds` of each program, which all have one shape, for `steps` more steps."""

    programs: tuple[str, ...]
    seeds: int
    round: int
    steps_done: int
    steps: int
    weights: Sequence[Weights] = field(repr=False)
    """Each program's weights so far. Empty in the first round."""
    cost: float
    """An estimate of its time, relative to other jobs."""

    @property
    def key(self) -> str:
        """Its checkpoint's key. It omits the weights, which the other fields determine."""
        return digest(self.programs, self.seeds, self.round, self.steps_done, self.steps)

    def failed(self, reason: str) -> "JobResult":
        count = len(self.programs)
        return JobResult([ProgramResult(failure=reason)] * count, [{}] * count, was_aborted=True)


class ProgramResult(Record):
    """One program's result in a job. No score and no failure means it had nothing to train."""

    steps: int = 0
    score: Score | None = None
    failure: str | None = None
    curve: tuple[CurvePoint, ...] = ()


class _StoredResults(Record):
    programs: list[ProgramResult]


@dataclass(frozen=True)
class JobResult:
    """For each program of a job, its result and its seeds' weights."""

    programs: Sequence[ProgramResult]
    weights: Sequence[Weights]
    was_aborted: bool = False
    """Whether the machine failed it, as by a lack of memory, so that another try may succeed."""

    def as_tensors(self) -> Weights:
        """The result as a checkpoint, with the records as JSON in a byte tensor."""
        text = _StoredResults(programs=list(self.programs)).model_dump_json().encode()
        tensors = {_RECORDS: torch.frombuffer(bytearray(text), dtype=torch.uint8)}
        for index, weights in enumerate(self.weights):
            tensors |= with_prefix(f"{index}.", weights)
        return tensors

    @staticmethod
    def of_tensors(tensors: Weights) -> "JobResult":
        programs = _StoredResults.model_validate_json(tensors[_RECORDS].numpy().tobytes()).programs
        return JobResult(
            programs, [without_prefix(f"{index}.", tensors) for index in range(len(programs))]
        )


def run_job(context: JobContext, job: Job, progress: Progress = SILENT) -> JobResult:
    """Run the job. An error in torch, such as a lack of memory, fails only its programs."""
    try:
        return _train_and_score(context, job, progress)
    except (RuntimeError, MemoryError) as error:
        return job.failed(f"{type(error).__name__}: {error}")


def _train_and_score(context: JobContext, job: Job, progress: Progress) -> JobResult:
    data, seeds = context.data, job.seeds
    programs = [check(text, data.scope, context.registry) for text in job.programs]
    population = Population(
        [program for program in programs for _ in range(seeds)],
        [seed_for(context.seed, text, n) for text in job.programs for n in range(seeds)],
        data.layout,
    )
    n_parameters = sum(p[0].numel() for p in population.parameters() if p.requires_grad)
    if job.weights and not n_parameters:
        progress.advance(job.steps)
        return JobResult([ProgramResult()] * len(programs), job.weights)
    if job.weights:
        population.load_state_dict(stack_members(job.weights))
    members = [slice(n * seeds, (n + 1) * seeds) for n in range(len(programs))]
    steps, results = job.steps if n_parameters else 0, []
    with threads_for(population):
        batch_seed = seed_for(context.seed, "batches", job.round)
        trained = train(population, data, context.hyperparameters, job.steps, batch_seed, progress)
        predictions = data.predict(population, context.evaluator.rows_needed)
        for program, seed_slice in zip(programs, members, strict=True):
            if not (
                trained.losses[seed_slice].isfinite().all()
                and predictions[seed_slice].isfinite().all()
            ):
                failure = UNDEFINED if has_formula(program) else "the loss diverged"
                results.append(ProgramResult(steps=steps, failure=failure))
                continue
            score = context.evaluator.score(program, predictions[seed_slice], n_parameters)
            curve = _curve(trained.evaluations, seed_slice, job.steps_done, data.targets.loss_scale)
            results.append(ProgramResult(steps=steps, score=score, curve=curve))
    weights = population.state_dict()
    return JobResult(results, [select_members(weights, seed_slice) for seed_slice in members])


def _curve(
    evaluations: Sequence[Evaluation], members: slice, start: int, scale: float
) -> tuple[CurvePoint, ...]:
    if not evaluations:
        return ()
    losses = torch.stack([torch.stack([e.training, e.validation]) for e in evaluations])
    means = scale * losses[..., members].mean(dim=-1)
    return tuple(
        CurvePoint(step=start + evaluation.step, train=pair[0], validation=pair[1])
        for evaluation, pair, is_finite in zip(
            evaluations, means.tolist(), means.isfinite().all(dim=1), strict=True
        )
        if is_finite
    )
