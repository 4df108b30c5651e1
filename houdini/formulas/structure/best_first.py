"""Best-first search for the formulas with the shortest description of the data."""

import math
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import cycle, islice

from houdini.common.progress import SILENT, Progress
from houdini.formulas.algebra import FILLED, call, form, free, in_holes, normalised
from houdini.formulas.fitting.problem import Fit, Problem
from houdini.formulas.fitting.solver import fit
from houdini.formulas.fitting.tape import Tape
from houdini.formulas.structure.features import Feature
from houdini.formulas.structure.grammars import is_additive, is_algebraic, is_piecewise_linear
from houdini.formulas.structure.growing import Dictionary, Edit, Screening
from houdini.formulas.structure.pruning import pruned
from houdini.language.arithmetic import ONE, PRODUCT, SUM, is_call, operands, sum_of
from houdini.language.operators import is_condition
from houdini.language.terms import Number, Term, size, substitute, subterms

MOST_NODES = 64
SEARCHES = 4  # the steps of progress in one call
_EDITS_FITTED = 14
_PATIENCE = 6
_NODES_A_STEP = 20  # a larger formula takes longer to expand, and counts as more steps
_RIVALS = 2
_SHORTER = (0.85, 0.7, 0.55, 0.4)  # as shares of the best formula's length
_EDITS_PRUNED = 4
_QUICK_ITERATIONS = 8
_SLACK = 8.0  # nats by which an edit may be expected to worsen its formula
_SAME_LOSS = 0.05
# The search goes back to short formulas in turn, by charging for length these shares of what the
# best formula gains for each nat of its own.
_GREEDY = (0.25,)
_PARSIMONY = (0.0, 0.6, 0.0, 0.2)


def best_formulas(
    problem: Problem,
    features: Sequence[Feature],
    starts: Sequence[Term],
    guesses: Sequence[Term],
    is_allowed: Callable[[Term], bool],
    steps: int,
    deadline: float = math.inf,
    progress: Progress = SILENT,
) -> list[Fit]:
    """The formulas that a search of about so many steps finds from `starts`, best first.

    A greedy search patches a wrong start for ever. So short searches go first, each by itself:
    among additive, algebraic and piecewise-linear formulas. A longer one goes on from the best
    that they found, or from a better one among the `guesses`.
    """

    def dictionary(grammar: Callable[[Term], bool]) -> Dictionary:
        return Dictionary(features, problem, lambda term: is_allowed(term) and grammar(term))

    whole = dictionary(lambda term: True)
    fits = sorted(filter(None, (fit(term, problem) for term in starts)), key=lambda f: f.score)
    first, second, third = (_Search(problem, fits[:_EDITS_PRUNED], deadline) for _ in range(3))
    first.run(dictionary(is_additive), _GREEDY, steps // 6, patience=1)
    first.run(whole, _GREEDY, steps // 6, patience=1)
    progress.advance()
    second.run(dictionary(is_algebraic), _GREEDY, steps // 6, patience=1)
    progress.advance()
    rival = min((f.score for s in (first, second) for f in s.best(1)), default=math.inf)
    third.run(dictionary(is_piecewise_linear), (0.0,), 2 * steps // 3, 1, rival)
    progress.advance()
    guessed = filter(None, (fit(term, problem) for term in guesses))
    for other in (second, third, _Search(problem, guessed, deadline)):
        first.add(other.found.values())
    first.run(whole, _PARSIMONY, steps // 2, _PATIENCE)
    progress.advance()
    return first.best()


def alternatives(ranked: Sequence[Fit], is_usable: Callable[[Fit], bool]) -> Iterator[Fit]:
    """The best formula, others as short that fit about as well, and then ever shorter ones."""
    chosen: list[Fit] = []

    def choose(options: Iterable[Fit], count: int = 1) -> Iterator[Fit]:
        new = (f for f in options if all(abs(f.loss - c.loss) > _SAME_LOSS for c in chosen))
        for found in islice(filter(is_usable, new), count):
            chosen.append(found)
            yield found

    yield from choose(ranked)
    for best in chosen[:1]:
        near = (f for f in ranked if f.score < best.score + _SLACK and f.length < best.length + 3)
        yield from choose(near, _RIVALS)
        for share in _SHORTER:
            yield from choose([f for f in ranked if f.length < share * best.length][:1])


class _Search:
    """Grows and prunes formulas. `found` has the best fit of each form."""

    def __init__(self, problem: Problem, starts: Iterable[Fit], deadline: float) -> None:
        self.problem, self.deadline = problem, deadline
        self.found: dict[str, Fit] = {}
        self._fitted = Counter[str]()
        self._expanded = defaultdict[Dictionary, list[Fit]](list)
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
        self,
        dictionary: Dictionary,
        parsimonies: Sequence[float],
        steps: int,
        patience: int,
        rival: float = math.inf,
    ) -> None:
        """Expand formulas for so many steps, or until `patience` in a row give no better one.

        It also gives up if, at its recent pace, the steps that are left cannot reach the `rival`.
        """
        scores, idle, spent = [found.score for found in self.best(1)], 0, 0.0
        for parsimony in cycle(parsimonies):
            if spent >= steps or not (parent := self._next(parsimony, self._expanded[dictionary])):
                return
            self._expand(parent, dictionary)
            spent += max(1, _size(parent.term) / _NODES_A_STEP) ** 1.5
            (best,) = self.best(1)
            idle = 0 if best.score < scores[-1] - 1 else idle + 1
            scores.append(best.score)
            pace = (scores[-3:][0] - best.score) / max(len(scores[-3:]) - 1, 1)
            is_hopeless = best.score - pace * (steps - spent) > rival
            if idle >= patience or is_hopeless or time.monotonic() > self.deadline:
                return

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
        self._expanded[dictionary].append(parent)
        if parent.form not in self._pruned and (shorter := self._prune(parent)) is not parent:
            self._expanded[dictionary].append(parent := shorter)
        term = in_holes(parent.term, _with_intercept) if self._has_intercept else parent.term
        tape = Tape(term, self.problem.table)
        if (state := self.problem.state(tape.output)) is None:
            return
        for choice in islice(_as_choices(parent.term), _EDITS_PRUNED // 2):
            if dictionary.admits(choice) and (fitted := fit(choice, self.problem)):
                self._prune(fitted)
        edits = Screening(tape, state, self.problem, dictionary).edits()
        children = self._children(parent, edits, dictionary.admits)
        children.sort(key=lambda child: child.loss + child.length / 2)
        for child in children[:_EDITS_PRUNED]:
            if child.loss < parent.loss + _SLACK:
                self._prune(child)

    @property
    def _has_intercept(self) -> bool:
        return self.problem.likelihood.needs_intercept

    def _children(
        self, parent: Fit, edits: Sequence[Edit], admits: Callable[[Term], bool]
    ) -> list[Fit]:
        children, tried = list[Fit](), set[str]()
        most = max(MOST_NODES, _size(parent.term))
        for change, _, edited in edits:
            if len(tried) == _EDITS_FITTED:
                break
            if change > _SLACK:
                continue
            key = form(term := normalised(edited))
            known = self.found.get(key)
            # A form may have several optima, so it gets a second start if that promises more.
            is_new = not self._fitted[key] or (
                self._fitted[key] < 2 and known and parent.score + change < known.score - _SLACK
            )
            if key in tried or not is_new or _size(term) > most or not admits(term):
                continue
            tried.add(key)
            self._fitted[key] += 1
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
    return sum(size(part) - 1 for part in subterms(term) if is_call(part, FILLED))


def _as_choices(term: Term) -> Iterator[Term]:
    """`u * (x > t) + v` as `if x > t then u + v else v`, whose two sides can be pruned apart."""
    for hole in (part for part in subterms(term) if is_call(part, FILLED)):
        summands = operands(hole.args[0], SUM)
        for summand in summands:
            rest = [other for other in summands if other is not summand]
            factors = operands(summand, PRODUCT)
            for test in filter(is_condition, factors if rest and len(factors) > 2 else ()):
                both = sum_of([substitute(summand, {test: ONE}), *rest])
                choice = call(FILLED, call("if", test, both, sum_of(rest)))
                yield normalised(substitute(term, {hole: choice}))


def _with_intercept(filling: Term) -> Term:
    """A new term often needs an intercept beside it, though the old ones needed none."""
    has_one = any(isinstance(part, Number) and part.is_free for part in operands(filling, SUM))
    return filling if has_one else call(SUM, *operands(filling, SUM), free(0))
