"""Successive halving: train every candidate a little, and only the promising ones to the end."""

import math
import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import dataclass, field, replace

from houdini.common.progress import Progress
from houdini.errors import counted
from houdini.language import terms, types
from houdini.language.printer import show
from houdini.language.registry import Node
from houdini.library.compiler import Population, Weights
from houdini.library.values import Layout
from houdini.runs.checkpoints import Checkpoints
from houdini.runs.result import CurvePoint
from houdini.synthesis.evaluation.ranking import Score, rank, survivors
from houdini.synthesis.scheduling.executors import Executor
from houdini.synthesis.scheduling.jobs import Job, JobContext, JobResult
from houdini.synthesis.search.prefixes import is_frozen, trains_images
from houdini.synthesis.search.strategies import Strategy
from houdini.synthesis.training.trainer import image_steps
from houdini.tasks.spec.schema import TaskFile

# As shares of all steps. A network on pixels shows nothing after a ninth of its few.
_ROUND_ENDS = (1 / 27, 1 / 9, 1 / 3, 1)
_FIRST_IMAGE_ROUND_END = 1 / 3
_LARGE_FIELD = 45  # it is cut to a third and not by half, and only it plays the shortest round
_LITTLE_LEFT = 0.1  # of the constant predictor's loss


@dataclass(eq=False)
class Candidate:
    program: Node
    seeds: int
    weights: Weights | None = None
    steps: int = 0
    score: Score | None = None
    failure: str | None = None
    curve: list[CurvePoint] = field(default_factory=list)

    @property
    def text(self) -> str:
        return show(self.program.term)

    def population(self, layout: Layout) -> Population:
        """Its seeds, as they are trained so far."""
        layout = replace(layout, pretrained=False)
        population = Population([self.program] * self.seeds, range(self.seeds), layout)
        population.load_state_dict(self.weights or {})
        return population


@dataclass
class SuccessiveHalving:
    context: JobContext
    executor: Executor
    checkpoints: Checkpoints
    tier: Callable[[frozenset[str]], int]
    spec: TaskFile
    progress: Progress
    deadline: float = math.inf
    timed_out: bool = False
    candidates: list[Candidate] = field(default_factory=list)

    def play(self, strategy: Strategy) -> list[Candidate]:
        """Train what the strategy proposes, and return the finalists.

        Programs that learn to read images are slow, and start slowly. They play among themselves,
        after the others.
        """
        keep = self.spec.search.keep
        while not self.timed_out and (
            programs := strategy.generation([c.program for c in self.ranked()])
        ):
            entrants = [Candidate(program, self._seeds(program)) for program in programs]
            self.candidates += entrants
            has_quick = not all(trains_images(c.program) for c in self.candidates)
            self._play_round([c for c in entrants if trains_images(c.program) != has_quick], 0)
        slow = [c for c in self.candidates if trains_images(c.program)]
        quick = [c for c in self.candidates if c not in slow]
        for number in range(1, self._rounds):
            is_last = number == self._rounds - 1
            share = len(quick) // (3 if len(quick) > _LARGE_FIELD else 2)
            quick = self._best(quick, keep if is_last else max(keep, share))
            self._play_round(quick, number)
        if quick := self._best(quick, keep):
            if self._reads_well(quick[0]):
                return quick
            slow = self._with_tuned(strategy.tuned(quick[0].program), slow)
        self._play_round([c for c in slow if c.score is None and c.failure is None], 0)
        if self._rounds > 1:
            slow = self._best(slow, max(1, len(slow) // 3))
            self._play_round(slow, self._rounds - 1)
        return self._best([*quick, *slow], keep)

    @property
    def _rounds(self) -> int:
        if self.context.hyperparameters.as_published:
            return 1
        return len(_ROUND_ENDS) - (self.spec.search.programs <= _LARGE_FIELD)

    def _reads_well(self, best: Candidate) -> bool:
        """Whether a library's modules see so much in every image that no CNN need learn to."""
        assert best.score is not None
        scope = self.context.data.scope
        images = {
            n for n in scope.structured if types.is_a(types.item_of(scope.inputs[n]), "Image")
        }
        is_close = best.score.loss.value < _LITTLE_LEFT * self.context.evaluator.constant_loss
        return is_close and images <= best.program.reads

    def _with_tuned(self, program: Node | None, slow: list[Candidate]) -> list[Candidate]:
        if program is None or any(program.term == c.program.term for c in slow):
            return slow
        self.candidates.append(Candidate(program, seeds=1))
        return [self.candidates[-1], *slow][: self.spec.search.image_programs]

    def _seeds(self, program: Node) -> int:
        is_fixed = all(is_frozen(node) for node in program if node.is_network)
        return 1 if is_fixed or trains_images(program) else self.spec.training.seeds

    def _steps_due(self, candidate: Candidate, number: int) -> int:
        steps, end = self.spec.training.steps, _ROUND_ENDS[number - self._rounds]
        if trains_images(candidate.program):
            steps, end = (
                image_steps(self.context.data, self.spec),
                max(end, _FIRST_IMAGE_ROUND_END),
            )
        return math.ceil(steps * end) - candidate.steps

    def _play_round(self, field: Sequence[Candidate], number: int) -> None:
        if self.timed_out or not field:
            return
        due = [(own, job) for own in _by_shape(field) if (job := self._job(own, number)).steps]
        stage = f"Round {number + 1} of {self._rounds}: {counted(len(field), 'program')}"
        stage += " with a CNN to train" * trains_images(field[0].program)
        self.progress.start(stage, sum(job.steps for _, job in due))
        left = []
        for own, job in due:
            if (kept := self.checkpoints.recall(job.key)) is None:
                left.append((own, job))
            else:
                self._take_in(own, JobResult.of_tensors(kept))
                self.progress.advance(job.steps)
        with closing(self.executor.do([job for _, job in left])) as deliveries:
            for _ in left:
                if time.monotonic() > self.deadline and any(map(_is_usable, self.candidates)):
                    self.timed_out = True
                    return
                place, done = next(deliveries)
                self.checkpoints.keep(left[place][1].key, done.as_tensors())
                self._take_in(left[place][0], done)

    def _job(self, candidates: Sequence[Candidate], number: int) -> Job:
        first = candidates[0]
        steps = self._steps_due(first, number)
        return Job(
            tuple(candidate.text for candidate in candidates),
            first.seeds,
            number,
            first.steps,
            steps,
            [candidate.weights for candidate in candidates if candidate.weights is not None],
            cost=steps * sum(node.is_network for node in first.program),
        )

    def _take_in(self, candidates: Sequence[Candidate], done: JobResult) -> None:
        for candidate, played, weights in zip(candidates, done.played, done.weights, strict=True):
            candidate.weights, candidate.failure = weights, played.failure
            candidate.steps += played.steps
            candidate.curve += played.curve
            if played.score:
                tier = self.tier(candidate.program.reads)
                candidate.score = replace(played.score, tier=tier)

    def ranked(self) -> list[Candidate]:
        """All that have been trained so far, however little."""
        usable = _usable(self.candidates)
        return [usable[place] for place in rank([c.score for c in usable if c.score])]

    def _best(self, field: Sequence[Candidate], count: int) -> list[Candidate]:
        usable = _usable(field)
        scores = [candidate.score for candidate in usable if candidate.score]
        return [usable[place] for place in survivors(scores, count)]


def _is_usable(candidate: Candidate) -> bool:
    return candidate.score is not None and candidate.failure is None


def _usable(candidates: Sequence[Candidate]) -> list[Candidate]:
    return sorted(filter(_is_usable, candidates), key=lambda candidate: candidate.text)


def _by_shape(candidates: Sequence[Candidate]) -> list[list[Candidate]]:
    shapes = defaultdict(list)
    for candidate in candidates:
        shapes[terms.shape(candidate.program.term)].append(candidate)
    return list(shapes.values())
