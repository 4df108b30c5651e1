"""Successive halving: train every candidate a little, and only the promising ones to the end."""

import math
import time
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from houdini.errors import counted
from houdini.language import terms
from houdini.language.printer import show
from houdini.language.registry import Node
from houdini.library.compiler import Population, Weights, joined, members_of
from houdini.synthesis.objective import Recipe
from houdini.synthesis.problem import Problem, predict
from houdini.synthesis.progress import Progress
from houdini.synthesis.ranking import Standing, survivors
from houdini.synthesis.scoring import Judge
from houdini.synthesis.seeds import seed_for
from houdini.synthesis.training import train

_ROUND_ENDS = (1 / 9, 1 / 3, 1)  # as shares of all steps


@dataclass(eq=False)
class Candidate:
    program: Node
    weights: Weights | None = None
    steps: int = 0
    standing: Standing | None = None
    failure: str | None = None

    @property
    def text(self) -> str:
        return show(self.program.term)


@dataclass
class Tournament:
    problem: Problem
    judge: Judge
    recipe: Recipe
    steps: int
    seeds: int
    keep: int
    seed: int
    progress: Progress
    deadline: float = math.inf
    timed_out: bool = False

    def play(self, candidates: Sequence[Candidate]) -> list[Candidate]:
        """Train the candidates in place, and return the finalists."""
        shares = (1,) if self.recipe.as_published else _ROUND_ENDS
        ends = sorted({math.ceil(share * self.steps) for share in shares})
        field = list(candidates)
        for number, (start, end) in enumerate(zip([0, *ends], ends, strict=False)):
            populations = _by_shape(field)
            stage = f"Round {number + 1} of {len(ends)}: {counted(len(field), 'program')}"
            self.progress.start(stage, len(populations) * (end - start))
            for population in populations:
                if time.monotonic() > self.deadline and any(map(_is_usable, field)):
                    self.timed_out = True
                    return self._best(field, self.keep)
                self._train(population, end - start, seed_for(self.seed, "batches", number))
            halve = number < len(ends) - 2
            field = self._best(field, max(self.keep, len(field) // 2 if halve else 0))
        return field

    def _best(self, field: Sequence[Candidate], count: int) -> list[Candidate]:
        usable = sorted(filter(_is_usable, field), key=lambda candidate: candidate.text)
        standings = [candidate.standing for candidate in usable if candidate.standing]
        return [usable[place] for place in survivors(standings, count)]

    def _train(self, candidates: Sequence[Candidate], steps: int, batch_seed: int) -> None:
        members = [(c, replicate) for c in candidates for replicate in range(self.seeds)]
        try:
            population = Population(
                [candidate.program for candidate, _ in members],
                [
                    seed_for(self.seed, candidate.text, replicate)
                    for candidate, replicate in members
                ],
                self.problem.layout,
            )
            if earlier := [c.weights for c in candidates if c.weights is not None]:
                population.load_state_dict(joined(earlier))
            losses = train(population, self.problem, self.recipe, steps, batch_seed, self.progress)
            predictions = predict(population, self.problem.inputs)
        except (RuntimeError, MemoryError) as error:
            for candidate in candidates:
                candidate.failure = f"{type(error).__name__}: {error}"
            return
        weights = population.state_dict()
        for place, candidate in enumerate(candidates):
            own = slice(place * self.seeds, (place + 1) * self.seeds)
            candidate.weights = members_of(weights, own)
            candidate.steps += steps
            if losses[own].isfinite().all():
                candidate.standing = self.judge.standing(candidate.program, predictions[own])
            else:
                candidate.failure = "the loss diverged"


def _is_usable(candidate: Candidate) -> bool:
    return candidate.standing is not None and candidate.failure is None


def _by_shape(candidates: Sequence[Candidate]) -> list[list[Candidate]]:
    shapes = defaultdict(list)
    for candidate in candidates:
        shapes[terms.shape(candidate.program.term)].append(candidate)
    return list(shapes.values())
