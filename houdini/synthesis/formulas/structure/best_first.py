"""Best-first search for the formulas with the shortest description of the data."""

import math
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain, cycle, islice

from houdini.language.arithmetic import ONE, PRODUCT, SUM, is_call, operands, sum_of
from houdini.language.operators import OPERATORS, is_condition
from houdini.language.terms import Call, Levels, Number, Term, size, substitute, subterms
from houdini.synthesis.formulas.algebra import FILLED, call, form, free, in_holes, normalised
from houdini.synthesis.formulas.fitting.problem import CURVES, Fit, Problem
from houdini.synthesis.formulas.fitting.solver import fit
from houdini.synthesis.formulas.fitting.tape import Tape
from houdini.synthesis.formulas.structure.features import Feature
from houdini.synthesis.formulas.structure.growing import Dictionary, Edit, Screening
from houdini.synthesis.formulas.structure.pruning import pruned

MOST_NODES = 64
_EDITS_FITTED = 14
_PATIENCE = 6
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
) -> list[Fit]:
    """The formulas that a search of about so many steps finds from `starts`, best first.

    A greedy search patches a wrong start for ever. So one short search starts among additive
    formulas and another among algebraic ones, and a third goes on from the best of both, or
    from a better one among the `guesses`.
    """
    additive = Dictionary(features, problem, lambda term: is_allowed(term) and _is_additive(term))
    algebraic = Dictionary(features, problem, lambda term: is_allowed(term) and _is_algebraic(term))
    whole = Dictionary(features, problem, is_allowed)
    fits = sorted(filter(None, (fit(term, problem) for term in starts)), key=lambda f: f.score)
    fits = fits[:_EDITS_PRUNED]
    first, second = _Search(problem, fits, deadline), _Search(problem, fits, deadline)
    first.run(additive, _GREEDY, steps // 6, patience=1)
    first.run(whole, _GREEDY, steps // 6, patience=1)
    second.run(algebraic, _GREEDY, steps // 6, patience=1)
    guessed = filter(None, (fit(term, problem) for term in guesses))
    first.add(chain(second.found.values(), _Search(problem, guessed, deadline).found.values()))
    first.run(whole, _PARSIMONY, steps // 2, _PATIENCE)
    return sorted(first.found.values(), key=lambda found: found.score)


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


def _is_additive(term: Term) -> bool:
    """Whether it is a sum of terms that each read one input once."""
    if is_call(term, SUM, FILLED):
        return all(map(_is_additive, term.args))
    return _inputs_read(term) <= 1


def _inputs_read(term: Term) -> int:
    if isinstance(term, Call) and term.name in OPERATORS and term.args:
        return sum(map(_inputs_read, term.args))
    return not isinstance(term, Number | Levels)


def _is_algebraic(term: Term) -> bool:
    return not any(is_call(part, *CURVES) for part in subterms(term))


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

    def run(
        self, dictionary: Dictionary, parsimonies: Sequence[float], steps: int, patience: int
    ) -> None:
        """Expand up to `steps` formulas, or until `patience` in a row have found no better one."""
        best, idle = min((found.score for found in self.found.values()), default=math.inf), 0
        for parsimony in islice(cycle(parsimonies), steps):
            if (parent := self._next(parsimony, self._expanded[dictionary])) is None:
                return
            self._expand(parent, dictionary)
            score = min(found.score for found in self.found.values())
            best, idle = min(best, score), 0 if score < best - 1 else idle + 1
            if idle >= patience or time.monotonic() > self.deadline:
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
