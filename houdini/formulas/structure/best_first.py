"""Best-first search for the formulas with the shortest description of the data."""

import math
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import cycle, islice

from houdini.common.progress import SILENT, Progress
from houdini.formulas.algebra import FILLED, call, form, free, in_holes, normalised
from houdini.formulas.fitting.problem import Fit, Problem
from houdini.formulas.fitting.solver import fit
from houdini.formulas.fitting.tape import Tape
from houdini.formulas.presentation import is_short, presented
from houdini.formulas.structure.grammars import (
    is_additive,
    is_algebraic,
    is_anything,
    is_piecewise_linear,
)
from houdini.formulas.structure.growing import Dictionary, Edit, Screening
from houdini.formulas.structure.pruning import pruned
from houdini.language.arithmetic import COMPARISONS, SUM, is_call, operands
from houdini.language.lists.terms import is_summary, outer_subterms
from houdini.language.operators import OPERATORS
from houdini.language.terms import Number, Term, subterms

MOVES = (
    "insert",
    "replace",
    "nest",
    "split",
    "merge",
    "straighten",
    "additive",
    "algebraic",
    "steps",
    "backtrack",
    "sums",
    "quotients",
    "factors",
    "drift",
    "units",
    "relative",
)
"""What `Problem.off` can switch off. `benchmarks/prediction/moves.py` measures what each gains."""

# A greedy search patches a wrong start for ever, so short searches in narrow grammars go first.
_OPENINGS = {"additive": (is_additive, is_anything), "algebraic": (is_algebraic,)}
SEARCHES = len(_OPENINGS) + 1  # the steps of progress in one call
# A search goes back to short formulas by charging for length, in turn, these shares of what the
# best formula gains for each nat of its own.
_OPENING_PARSIMONY, _PARSIMONY = (0.25,), (0.0, 0.6, 0.0, 0.2)
_PATIENCE = 6  # steps without a better formula
_MOST_NODES = 64
_NODES_A_STEP = 20  # a larger formula takes longer to expand, and counts as more steps
_NODES_WITHIN = 15  # for a constant in a summary, which must be computed anew as it changes
_EDITS_FITTED, _EDITS_PRUNED, _QUICK_ITERATIONS = 14, 4, 8
_SLACK = 8.0  # nats by which an edit may be expected to worsen its formula
_SAME_LOSS = 0.05
_RIVALS, _STARTS = 2, 8
_SHORTER = (0.85, 0.7, 0.55, 0.4)  # as shares of the best formula's length
_TIGHT = 0.35  # nats a row, which is half of a number's variance


def best_formulas(
    problem: Problem,
    dictionary: Dictionary,
    starts: Sequence[Term],
    guesses: Sequence[Term],
    steps: int,
    deadline: float = math.inf,
    progress: Progress = SILENT,
) -> list[Fit]:
    """The formulas that about so many steps find from `starts`, best first.

    After the openings, the search goes on from the best that they found, or from a better guess.
    """
    fits = sorted(filter(None, (fit(term, problem) for term in starts)), key=lambda f: f.score)
    search = _Search(problem, fits[:_EDITS_PRUNED], deadline)
    plain = search.best()
    for name, grammars in _OPENINGS.items():
        opening = _Search(problem, (), deadline)
        opening.add(plain)
        for grammar in grammars if problem.uses(name) and steps // 6 else ():
            opening.run(dictionary.within(grammar), _OPENING_PARSIMONY, steps // 6, patience=1)
        search.add(opening.best())
        progress.advance()
    # Curves can imitate a table of steps, and gain faster at first.
    if problem.uses("steps") and any(
        is_call(part, *COMPARISONS) for best in search.best(1) for part in outer_subterms(best.term)
    ):
        opening = _Search(problem, (), deadline)
        opening.add(plain)
        opening.run(dictionary.within(is_piecewise_linear), (0.0,), 2 * steps // 3, patience=1)
        search.add(opening.best())
    search.add(_Search(problem, filter(None, (fit(t, problem) for t in guesses)), deadline).best())
    parsimony = _PARSIMONY if problem.uses("backtrack") else (0.0,)
    search.run(dictionary, parsimony, steps // 2, _PATIENCE)
    progress.advance()
    return search.best()


def best_laws(
    problem: Problem, dictionary: Dictionary, starts: Iterable[Term], steps: int, deadline: float
) -> list[Fit]:
    """The formulas that so many steps find from the most promising of many rough starts."""
    rough = filter(None, (fit(normalised(term), problem, _QUICK_ITERATIONS) for term in starts))
    distinct = {found.form: found for found in sorted(rough, key=lambda found: -found.score)}
    search = _Search(problem, sorted(distinct.values(), key=lambda f: f.score)[:_STARTS], deadline)
    search.run(dictionary, _PARSIMONY, steps, _PATIENCE // 2)
    return search.best()


def has_structure_left(found: Fit, dictionary: Dictionary, problem: Problem) -> bool:
    """Whether some further summand would shorten the description."""
    tape = Tape(found.term, problem.table)
    state = problem.state(tape.output)
    return state is not None and Screening(tape, state, problem, dictionary).best_addition() < 0


def is_curved(linear: Term, dictionary: Dictionary, problem: Problem) -> bool:
    """Whether a search could pay: a feature improves the regression, or it is almost a law."""
    fitted, constant = fit(linear, problem), fit(call(FILLED, free(0)), problem)
    if fitted is None or constant is None:
        return True

    is_tight = constant.loss - fitted.loss > _TIGHT * problem.table.rows / problem.design_effect
    return is_tight or has_structure_left(fitted, dictionary, problem)


def short_ones(fits: Iterable[Fit]) -> Iterator[Fit]:
    return (found for found in fits if is_short(presented(found.term, OPERATORS)))


def alternatives(ranked: Sequence[Fit]) -> Iterator[Fit]:
    """The best formula, the best short one, any that fit about as well, and ever shorter ones."""
    chosen: list[Fit] = []

    def choose(options: Iterable[Fit], count: int = 1) -> Iterator[Fit]:
        new = (f for f in options if all(abs(f.loss - c.loss) > _SAME_LOSS for c in chosen))
        for found in islice(new, count):
            chosen.append(found)
            yield found

    yield from choose(ranked)
    for best in chosen[:1]:
        yield from choose(islice(short_ones(ranked), 1))
        near = (f for f in ranked if f.score < best.score + _SLACK and f.length < best.length + 3)
        yield from choose(near, _RIVALS)
        for share in _SHORTER:
            yield from choose([f for f in ranked if f.length < share * best.length][:1])


class _Search:
    """Grows and prunes formulas. `found` has the best fit of each form."""

    def __init__(self, problem: Problem, starts: Iterable[Fit], deadline: float) -> None:
        self.problem, self.deadline = problem, deadline
        self.found: dict[str, Fit] = {}
        self._fitted: set[str] = set()
        self._pruned: set[str] = set()
        for start in starts:
            self._prune(start)

    def add(self, fits: Iterable[Fit]) -> None:
        for new in fits:
            if new.form not in self.found or new.score < self.found[new.form].score:
                self.found[new.form] = new

    def best(self, count: int | None = None) -> list[Fit]:
        return sorted(self.found.values(), key=lambda found: found.score)[:count]

    def run(
        self, dictionary: Dictionary, parsimonies: Sequence[float], steps: int, patience: int
    ) -> None:
        """Expand formulas for so many steps, or until `patience` in a row give no better one."""
        expanded, idle, spent = list[Fit](), 0, 0.0
        for parsimony in cycle(parsimonies):
            if spent >= steps or idle >= patience or (spent and time.monotonic() > self.deadline):
                return
            if (parent := self._next(parsimony, expanded)) is None:
                return
            before = self.best(1)[0].score
            shorter = parent if parent.form in self._pruned else self._prune(parent)
            expanded += [parent, shorter]
            self._expand(shorter, dictionary)
            spent += max(1, _size(parent.term) / _NODES_A_STEP) ** 1.5
            idle = 0 if self.best(1)[0].score < before - 1 else idle + 1

    def _next(self, parsimony: float, expanded: Sequence[Fit]) -> Fit | None:
        """The best formula that has not been expanded, with its length weighted by `parsimony`."""
        if not (fits := list(self.found.values())):
            return None
        best = min(fits, key=lambda found: found.score)
        shortest = min(fits, key=lambda found: found.length)
        rate = (shortest.loss - best.loss) / max(best.length, 1)
        weight = max(1, parsimony * rate)
        fits.sort(key=lambda found: found.loss + weight * found.length)
        # An equal loss means another way to write the same function.
        new = (f for f in fits if all(abs(f.loss - done.loss) > _SAME_LOSS for done in expanded))
        return next(new, None)

    def _expand(self, parent: Fit, dictionary: Dictionary) -> None:
        needs_intercept = self.problem.likelihood.needs_intercept
        term = in_holes(parent.term, _with_intercept) if needs_intercept else parent.term
        tape = Tape(term, self.problem.table)
        if (state := self.problem.state(tape.output)) is None:
            return
        edits = Screening(tape, state, self.problem, dictionary).edits()
        children = self._children(parent, edits, dictionary.admits)
        children.sort(key=lambda child: child.loss + child.length / 2)
        for child in children[:_EDITS_PRUNED]:
            if child.loss < parent.loss + _SLACK:
                self._prune(child)

    def _children(
        self, parent: Fit, edits: Sequence[Edit], admits: Callable[[Term], bool]
    ) -> list[Fit]:
        children, tried = list[Fit](), 0
        most = max(_MOST_NODES, _size(parent.term))
        for change, edited in edits:
            if tried == _EDITS_FITTED or change > _SLACK:
                break
            term = normalised(edited)
            if form(term) in self._fitted or _size(term) > most or not admits(term):
                continue
            tried += 1
            self._fitted.add(form(term))
            target = parent.score + _SLACK - self.problem.length(term)
            if child := fit(edited, self.problem, _QUICK_ITERATIONS, target):
                children.append(child)
                self.add([child])
        return children

    def _prune(self, start: Fit) -> Fit:
        """Add the formula, fully fitted, and its shorter versions. Return the best of them."""
        best = start
        if (
            refitted := fit(start.term, self.problem)
        ) and refitted.score < start.score - _SAME_LOSS:
            best = refitted
        self.add([best])
        self._pruned.add(best.form)
        for best in pruned(best, self.problem):  # noqa: B020
            self.add([best])
            if best.form in self._pruned:
                break
            self._pruned.add(best.form)
        return best


def _size(term: Term) -> int:
    holes = (part for part in subterms(term) if is_call(part, FILLED))
    parts = [part for hole in holes for part in outer_subterms(hole.args[0])]
    inner = (each for part in parts if is_summary(part) for each in subterms(part))
    return len(parts) + _NODES_WITHIN * sum(isinstance(n, Number) and n.is_free for n in inner)


def _with_intercept(filling: Term) -> Term:
    """A new term often needs an intercept beside it, though the old ones needed none."""
    has_one = any(isinstance(part, Number) and part.is_free for part in operands(filling, SUM))
    return filling if has_one else call(SUM, *operands(filling, SUM), free(0))
