"""Successive halving: train every candidate a little, and only the promising ones to the end."""

import math
import time
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from houdini.errors import counted
from houdini.language import terms, types
from houdini.language.printer import show
from houdini.language.registry import Node
from houdini.library.compiler import Population, Weights, joined, members_of
from houdini.library.values import Layout
from houdini.synthesis.objective import Recipe
from houdini.synthesis.problem import Problem
from houdini.synthesis.progress import Progress
from houdini.synthesis.ranking import Standing, rank, survivors
from houdini.synthesis.records import CurvePoint
from houdini.synthesis.scoring import Judge
from houdini.synthesis.seeds import seed_for
from houdini.synthesis.stems import is_frozen, trains_images
from houdini.synthesis.strategies import Strategy
from houdini.synthesis.training import Check, image_steps, train
from houdini.tasks.schema import TaskFile

# As shares of all steps. A network on pixels shows nothing after a ninth of its few.
_ROUND_ENDS = (1 / 9, 1 / 3, 1)
_IMAGE_ROUND_ENDS = (1 / 3, 1 / 3, 1)
_LITTLE_LEFT = 0.1  # of the constant predictor's loss


@dataclass(eq=False)
class Candidate:
    program: Node
    seeds: int
    weights: Weights | None = None
    steps: int = 0
    standing: Standing | None = None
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
class Tournament:
    problem: Problem
    judge: Judge
    recipe: Recipe
    spec: TaskFile
    seed: int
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
        while not self.timed_out and (programs := strategy.generation(self._ranked())):
            entrants = [Candidate(program, self._seeds(program)) for program in programs]
            self.candidates += entrants
            has_quick = not all(trains_images(c.program) for c in self.candidates)
            self._play_round([c for c in entrants if trains_images(c.program) != has_quick], 0)
        slow = [c for c in self.candidates if trains_images(c.program)]
        quick = [c for c in self.candidates if c not in slow]
        for number in range(1, self._rounds):
            is_last = number == self._rounds - 1
            quick = self._best(quick, keep if is_last else max(keep, len(quick) // 2))
            self._play_round(quick, number)
        if quick := self._best(quick, keep):
            if self._reads_well(quick[0]):
                return quick
            slow = self._with_tuned(strategy.tuned(quick[0].program), slow)
        self._play_round([c for c in slow if c.standing is None and c.failure is None], 0)
        if self._rounds > 1:
            slow = self._best(slow, max(1, len(slow) // 3))
            self._play_round(slow, self._rounds - 1)
        return self._best([*quick, *slow], keep)

    @property
    def _rounds(self) -> int:
        return 1 if self.recipe.as_published else len(_ROUND_ENDS)

    def _reads_well(self, best: Candidate) -> bool:
        """Whether a library's modules see so much in every image that no CNN need learn to."""
        assert best.standing is not None
        scope = self.problem.scope
        images = {n for n in scope.opaque if types.is_a(types.item_of(scope.inputs[n]), "Image")}
        is_close = best.standing.loss.value < _LITTLE_LEFT * self.judge.constant_loss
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
        steps, ends = self.spec.training.steps, _ROUND_ENDS
        if trains_images(candidate.program):
            steps, ends = image_steps(self.problem, self.spec), _IMAGE_ROUND_ENDS
        return math.ceil(steps * (ends[number] if self._rounds > 1 else 1)) - candidate.steps

    def _play_round(self, field: Sequence[Candidate], number: int) -> None:
        if self.timed_out or not field:
            return
        due = [(own, self._steps_due(own[0], number)) for own in _by_shape(field)]
        stage = f"Round {number + 1} of {self._rounds}: {counted(len(field), 'program')}"
        stage += " with a CNN to train" * trains_images(field[0].program)
        self.progress.start(stage, sum(steps for _, steps in due))
        for population, steps in due:
            if time.monotonic() > self.deadline and any(map(_is_usable, self.candidates)):
                self.timed_out = True
                return
            if steps:
                self._train(population, steps, seed_for(self.seed, "batches", number))

    def _ranked(self) -> list[Node]:
        usable = _usable(self.candidates)
        return [usable[place].program for place in rank([c.standing for c in usable if c.standing])]

    def _best(self, field: Sequence[Candidate], count: int) -> list[Candidate]:
        usable = _usable(field)
        standings = [candidate.standing for candidate in usable if candidate.standing]
        return [usable[place] for place in survivors(standings, count)]

    def _train(self, candidates: Sequence[Candidate], steps: int, batch_seed: int) -> None:
        seeds, first = candidates[0].seeds, candidates[0]
        members = [(c, replicate) for c in candidates for replicate in range(seeds)]
        checks, unit = list[Check](), self.problem.outcome.unit
        try:
            population = Population(
                [candidate.program for candidate, _ in members],
                [seed_for(self.seed, c.text, replicate) for c, replicate in members],
                self.problem.layout,
            )
            learnt = sum(p[0].numel() for p in population.parameters() if p.requires_grad)
            if first.standing and not learnt:
                self.progress.advance(steps)
                return
            if earlier := [c.weights for c in candidates if c.weights is not None]:
                population.load_state_dict(joined(earlier))
            losses = train(
                population, self.problem, self.recipe, steps, batch_seed, self.progress, checks
            )
            predictions = self.problem.predict(population, self.judge.rows_needed)
        except (RuntimeError, MemoryError) as error:
            for candidate in candidates:
                candidate.failure = f"{type(error).__name__}: {error}"
            return
        weights = population.state_dict()
        for place, candidate in enumerate(candidates):
            own = slice(place * seeds, (place + 1) * seeds)
            candidate.weights = members_of(weights, own)
            candidate.curve += [
                CurvePoint(
                    step=candidate.steps + check.step,
                    train=unit * float(check.training[own].mean()),
                    validation=unit * float(check.validation[own].mean()),
                )
                for check in checks
                if (check.training[own] + check.validation[own]).isfinite().all()
            ]
            candidate.steps += steps * bool(learnt)
            if losses[own].isfinite().all() and predictions[own].isfinite().all():
                candidate.standing = self.judge.standing(
                    candidate.program, predictions[own], learnt
                )
            else:
                candidate.failure = "the loss diverged"


def _is_usable(candidate: Candidate) -> bool:
    return candidate.standing is not None and candidate.failure is None


def _usable(candidates: Sequence[Candidate]) -> list[Candidate]:
    return sorted(filter(_is_usable, candidates), key=lambda candidate: candidate.text)


def _by_shape(candidates: Sequence[Candidate]) -> list[list[Candidate]]:
    shapes = defaultdict(list)
    for candidate in candidates:
        shapes[terms.shape(candidate.program.term)].append(candidate)
    return list(shapes.values())
