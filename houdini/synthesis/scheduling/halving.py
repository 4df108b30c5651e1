"""Successive halving: train every candidate a little, and only the promising ones to the end."""

import math
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from contextlib import closing
from dataclasses import replace

from houdini.errors import counted
from houdini.language import types
from houdini.language.queries import is_trained, shape, trains_images
from houdini.language.registry import Node
from houdini.language.terms import Term
from houdini.synthesis.context import RunContext
from houdini.synthesis.evaluation.ranking import Eligibility, Score, rank, survivors
from houdini.synthesis.evaluation.scoring import kind_of
from houdini.synthesis.scheduling.candidates import Candidate, SearchResult
from houdini.synthesis.scheduling.executors import Executor
from houdini.synthesis.scheduling.jobs import Job, JobContext, JobResult
from houdini.synthesis.search.strategies import ScoredProgram, Strategy, with_tuned_modules
from houdini.synthesis.training.data import TrainingData
from houdini.synthesis.training.trainer import image_steps

# The share of all steps at which each round ends.
_ROUND_ENDS = (1 / 27, 1 / 9, 1 / 3, 1)
_FIRST_IMAGE_ROUND_END = 1 / 3  # an image network's loss says nothing before this
# With more candidates than this, a round keeps a third, not half, and the shortest round runs too.
_MANY_CANDIDATES = 45
# Nats. The validation rows stop a network's training and choose it among many, which flatters it.
_TRAINED_HANDICAP = 8.0
_LOW_LOSS = 0.1  # as a share of the constant predictor's loss


class SuccessiveHalving:
    """Schedules the training of one search.

    `eligibility` gives a program's tier and roles.
    No job starts after `deadline`, by `time.monotonic`, once some candidate has a score.
    Candidates are referred to by their index in `candidates`.
    """

    def __init__(
        self,
        data: TrainingData,
        eligibility: Callable[[Node], Eligibility],
        executor: Executor,
        context: RunContext,
        deadline: float = math.inf,
    ) -> None:
        self.data, self.executor, self.context = data, executor, context
        self.eligibility = eligibility
        self.spec, self.deadline = context.task.spec, deadline
        self.rounds = len(_ROUND_ENDS) - (self.spec.search.programs <= _MANY_CANDIDATES)
        if not context.hyperparameters.successive_halving:
            self.rounds = 1
        self.candidates: list[Candidate] = []
        self.timed_out = False

    def run(self, strategy: Strategy, formulas: Sequence[Candidate] = ()) -> SearchResult:
        """Train what the strategy proposes, and score the formulas.

        Programs that learn to read images train slowly, and improve slowly at first. So they
        compete among themselves, after the others.
        """
        context = self.context
        job_context = JobContext(
            self.data, context.hyperparameters, strategy.space.registry, context.seed
        )
        self.executor.start(job_context)
        self.candidates = [replace(each, seeds=self._seeds(each.program)) for each in formulas]
        self._first_round(strategy)
        indices = range(len(self.candidates))
        slow = [index for index in indices if self._is_slow(index)]
        finalists = self._later_rounds([index for index in indices if not self._is_slow(index)])
        best = self.candidates[finalists[0]] if finalists else None
        if not (best and self._needs_no_new_encoder(best, job_context.evaluator.constant_loss)):
            tuned = with_tuned_modules(best.program, strategy.space) if best else None
            slow = self._image_rounds(self._with_added(tuned, slow))
            finalists = self._survivors([*finalists, *slow], self.spec.search.keep)
        kept = [self.candidates[index] for index in finalists]
        return SearchResult(
            tuple(self.candidates), kept, strategy.stats(), self.timed_out, job_context.evaluator
        )

    def ranked(self) -> list[tuple[Candidate, Score]]:
        """The candidates that have a score so far, even from little training, best first."""
        scores = self._scores(range(len(self.candidates)))
        entries = [(self.candidates[index], score) for index, score in scores.items()]
        return [entries[position] for position in rank(list(scores.values()))]

    def _first_round(self, strategy: Strategy) -> None:
        first, proposed = len(self.candidates), set[Term]()
        formulas = list(range(first))
        while not self.timed_out and ((programs := strategy.ask()) or formulas):
            proposed |= {program.term for program in programs}
            new = range(len(self.candidates), len(self.candidates) + len(programs))
            self.candidates += [Candidate(program, self._seeds(program)) for program in programs]
            all_slow = all(map(self._is_slow, range(first, len(self.candidates))))
            self._train([*formulas, *(i for i in new if self._is_slow(i) == all_slow)], 0)
            formulas = []
            strategy.tell(
                [
                    ScoredProgram(c.program, s.loss, s.fid, s.size)
                    for c, s in self.ranked()
                    if c.program.term in proposed
                ]
            )

    def _later_rounds(self, indices: list[int]) -> list[int]:
        fitted = [index for index in self._scores(indices) if not self.candidates[index].steps]
        indices = [index for index in indices if index not in fitted]
        keep = self.spec.search.keep
        if not self.data.scope.structured:
            keep -= min(len(fitted), keep // 2)
        elif fitted and len(indices) < keep:  # a few networks that are only to be beaten
            keep = 1
        for round_ in range(1, self.rounds):
            share = len(indices) // (3 if len(indices) > _MANY_CANDIDATES else 2)
            indices = self._survivors(
                indices, keep if round_ == self.rounds - 1 else max(keep, share)
            )
            self._train(indices, round_)
        return self._survivors([*fitted, *indices], self.spec.search.keep)

    def _image_rounds(self, indices: list[int]) -> list[int]:
        untried = (
            i for i in indices if not (self.candidates[i].score or self.candidates[i].failure)
        )
        self._train(list(untried), 0)
        if self.rounds > 1:
            indices = self._survivors(indices, max(1, len(indices) // 3))
            self._train(indices, self.rounds - 1)
        return indices

    def _needs_no_new_encoder(self, best: Candidate, constant_loss: float) -> bool:
        """Whether frozen modules read every image, and already leave little loss."""
        assert best.score is not None
        scope = self.data.scope
        images = {
            n for n in scope.structured if types.is_a(types.item_of(scope.inputs[n]), "Image")
        }
        return best.score.loss < _LOW_LOSS * constant_loss and images <= best.program.reads

    def _with_added(self, program: Node | None, slow: list[int]) -> list[int]:
        if program is None or any(program.term == self.candidates[i].program.term for i in slow):
            return slow
        self.candidates.append(Candidate(program, seeds=1))
        return [len(self.candidates) - 1, *slow][: self.spec.search.image_programs]

    def _is_slow(self, index: int) -> bool:
        return trains_images(self.candidates[index].program)

    def _seeds(self, program: Node) -> int:
        is_fixed = not any(map(is_trained, program))
        return 1 if is_fixed or trains_images(program) else self.spec.training.seeds

    def _train(self, indices: Sequence[int], round_: int) -> None:
        """Bring the candidates to the end of a round, from checkpoints where there are any."""
        if self.timed_out or not indices:
            return
        progress, checkpoints = self.context.progress, self.context.checkpoints
        groups = self._by_shape(indices)
        due = [(group, job) for group in groups if (job := self._job(group, round_)).steps]
        stage = f"Round {round_ + 1} of {self.rounds}: {counted(len(indices), 'program')}"
        if self._is_slow(indices[-1]):
            stage += " with a CNN to train"
        progress.start(stage, sum(job.steps for _, job in due))
        pending = []
        for group, job in due:
            if (stored := checkpoints.load(job.key)) is None:
                pending.append((group, job))
            else:
                self._record(group, JobResult.of_tensors(stored))
                progress.advance(job.steps)
        with closing(self.executor.map([job for _, job in pending])) as completions:
            for _ in pending:
                is_late = time.monotonic() > self.deadline
                if is_late and self._scores(range(len(self.candidates))):
                    self.timed_out = True
                    return
                position, result = next(completions)
                group, job = pending[position]
                if not result.was_aborted:
                    checkpoints.save(job.key, result.as_tensors())
                self._record(group, result)

    def _by_shape(self, indices: Sequence[int]) -> list[list[int]]:
        """The groups that can each train as one population."""
        groups = defaultdict(list)
        for index in indices:
            groups[shape(self.candidates[index].program)].append(index)
        return list(groups.values())

    def _job(self, group: Sequence[int], round_: int) -> Job:
        candidates = [self.candidates[index] for index in group]
        first = candidates[0]
        total = self.context.hyperparameters.steps
        end = _ROUND_ENDS[round_ - self.rounds]
        if trains_images(first.program):
            total, end = image_steps(self.data, self.spec), max(end, _FIRST_IMAGE_ROUND_END)
        steps = math.ceil(total * end) - first.steps
        return Job(
            tuple(candidate.text for candidate in candidates),
            first.seeds,
            round_,
            first.steps,
            steps,
            [candidate.weights for candidate in candidates if candidate.weights is not None],
            cost=steps * sum(node.is_network for node in first.program),
        )

    def _record(self, group: Sequence[int], job_result: JobResult) -> None:
        for index, result, weights in zip(
            group, job_result.programs, job_result.weights, strict=True
        ):
            before = self.candidates[index]
            tier, roles = self.eligibility(before.program)
            is_fixed = before.handicap is not None and not any(map(is_trained, before.program))
            score = result.score and replace(
                result.score,
                tier=int(tier),
                roles=roles,
                kind=kind_of(before.program, self.data.scope),
                handicap=(before.handicap or 0.0) + (0.0 if is_fixed else _TRAINED_HANDICAP),
            )
            self.candidates[index] = replace(
                before,
                weights=weights,
                steps=before.steps + result.steps,
                score=score or before.score,
                failure=result.failure,
                curve=before.curve + result.curve,
            )

    def _scores(self, indices: Iterable[int]) -> dict[int, Score]:
        """The scores of the candidates that have not failed, sorted by text for stable ties."""
        in_order = sorted(indices, key=lambda index: self.candidates[index].text)
        candidates = {index: self.candidates[index] for index in in_order}
        return {i: c.score for i, c in candidates.items() if c.score and c.failure is None}

    def _survivors(self, indices: Sequence[int], count: int) -> list[int]:
        scores = self._scores(indices)
        usable = list(scores)
        return [usable[position] for position in survivors(list(scores.values()), count)]
