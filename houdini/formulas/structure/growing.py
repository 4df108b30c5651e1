"""The edits that are likeliest to improve a formula, found by score tests and without refitting.

Near a fit, the loss is about quadratic in any new coefficient. So one matrix product tells what
each feature would gain at one place in the formula.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from copy import copy
from dataclasses import dataclass
from itertools import islice
from typing import NamedTuple

import numpy as np

from houdini.common.columns import Floats, Indices
from houdini.formulas.algebra import FILLED, call, form, free
from houdini.formulas.fitting.problem import Problem
from houdini.formulas.fitting.tape import Tape, Values, finite
from houdini.formulas.structure.features import Feature, curves
from houdini.language.arithmetic import POWER, PRODUCT, SUM, is_call, product_of, sum_of
from houdini.language.operators import is_condition
from houdini.language.terms import Number, Term, replace_at
from houdini.regression.likelihoods import LikelihoodState

_MOST_VALUES = 2_500_000  # features times the rows that they are screened on
_FEWEST_ROWS = 600
_EDITS_AT_A_PLACE, _EDITS_IN_ALL = 3, 16
_MOST_ARGUMENTS = 3  # parts of the formula that new curves are applied to
_COLLINEAR = 1e-5


class Edit(NamedTuple):
    """An edited formula, with the change in score that it is expected to bring."""

    change: float
    term: Term


class Dictionary:
    """Features on the rows that edits are screened on, each scaled to unit mean square."""

    def __init__(
        self,
        features: Iterable[Feature],
        problem: Problem,
        admits: Callable[[Term], bool],
        rows: Indices | None = None,
    ) -> None:
        self.admits = admits
        """Which features, and which formulas made of them, are allowed."""
        usable = [
            f
            for f in features
            if admits(f.term) and 0 < np.square(f.values, dtype=float).sum() < np.inf
        ]
        total = problem.table.rows
        count = min(total, max(_FEWEST_ROWS, _MOST_VALUES // max(len(usable), 1)))
        self.rows = np.arange(count) * total // count if rows is None else rows
        self.terms = [feature.term for feature in usable]
        self.forms = np.unique([form(term) for term in self.terms], return_inverse=True)[1]
        self.lengths = np.array([problem.length(term) for term in self.terms])
        self.conditions = np.flatnonzero([is_condition(term) for term in self.terms])
        values = np.array([f.values[self.rows] for f in usable], float).reshape(-1, len(self.rows))
        self.scales = np.sqrt(np.square(values).mean(axis=1)).clip(min=1e-150)
        self.values = (values / self.scales[:, None]).astype(np.float32)
        self.squares = np.square(self.values)

    def within(self, grammar: Callable[[Term], bool]) -> "Dictionary":
        """The features, and the formulas, that a narrower grammar allows."""
        narrow, kept = copy(self), np.flatnonzero([grammar(term) for term in self.terms])
        narrow.admits = lambda term: self.admits(term) and grammar(term)
        narrow.terms = [self.terms[index] for index in kept]
        for name in ("forms", "lengths", "scales", "values", "squares"):
            setattr(narrow, name, getattr(self, name)[kept])
        narrow.conditions = np.flatnonzero(np.isin(kept, self.conditions))
        return narrow

    def products(self, tests: Sequence["_Test"]) -> Iterator[tuple[Floats, Floats]]:
        """For each test, the features' products with its directions, and their squared norms.

        All are taken at once, since reading the features takes longer than multiplying them.
        """
        ends = np.cumsum([len(test.directions) for test in tests])
        products = self.values @ np.vstack([test.directions for test in tests]).T
        norms = np.array([test.weights for test in tests]) @ self.squares.T + 1e-30
        return zip(np.split(products.astype(float), ends[:-1], axis=1), norms, strict=True)


@dataclass(frozen=True)
class _Place:
    """Where a feature could go. The output would change by `multiplier` times that feature."""

    multiplier: Values
    build: Callable[[Term, Number], Term]
    """From a feature and its coefficient to the formula that holds them here."""
    removed: Values = 0.0
    """The part of the output that the feature would replace."""
    dropped: frozenset[int] = frozenset()
    """The steps of the free constants that would go with that part."""
    saved: float = 0.0


class _Test(NamedTuple):
    """What scores every feature at one place. Its multiplier has been divided by `size`."""

    place: _Place
    directions: Floats
    """`[2 + constants, rows]`: the residuals, the removed part and the basis, each multiplied."""
    weights: Floats
    size: float
    lost: float
    """What the removed part had explained."""


class Screening:
    """The score tests around one fitted formula."""

    def __init__(self, tape: Tape, state: LikelihoodState, problem: Problem, fixed: Dictionary):
        self.tape, self.problem, self.term, self.rows = tape, problem, tape.term(), fixed.rows
        self.sensitivities = tape.sensitivities(everywhere=True)
        self.roots = np.sqrt(state.weights[self.rows].clip(min=1e-300))
        self.design = problem.design(tape)[:, self.rows] * self.roots
        self.residuals = state.residuals[self.rows] / self.roots
        self.basis = orthonormal(self.design)
        self.unexplained = _projected_out(self.residuals, self.basis)
        self.inflation = problem.table.rows / len(self.rows)
        self.parents = {a: step for step in tape.steps for a in step.arguments}
        self.editable = [
            index
            for index in self.sensitivities
            if tape.is_in_hole(tape.steps[index])
            and not self._is_exponent(index)
            and not self.parents[index].inner
        ]
        nested = self._curves_of_parts() if problem.uses("nest") else ()
        self.dictionaries = [fixed, Dictionary(nested, problem, fixed.admits, self.rows)]

    def edits(self) -> list[Edit]:
        """The best few edits at each place, the most promising first."""
        moves = {"insert": self._insertions, "replace": self._replacements}
        places = [
            place for name, move in moves.items() if self.problem.uses(name) for place in move()
        ]
        each = max(_EDITS_AT_A_PLACE, _EDITS_IN_ALL // max(len(places), 1))
        tests = list(filter(None, map(self._test_at, places)))
        products = (
            zip(*(d.products(tests) for d in self.dictionaries), strict=True) if tests else ()
        )
        pairs = zip(tests, products, strict=True)
        edits = [edit for test, found in pairs for edit in self._best_at(test, found, each)]
        edits += self._splits() if self.problem.uses("split") else []
        return sorted(edits, key=lambda edit: edit.change)

    def best_addition(self) -> float:
        """The change in score that the best further summand is expected to bring."""
        test = self._test_at(_Place(1.0, lambda feature, _: feature))
        assert test
        products = [next(dictionary.products([test])) for dictionary in self.dictionaries]
        return min((edit.change for edit in self._best_at(test, products, 1)), default=0)

    def _is_exponent(self, index: int) -> bool:
        return self.parents[index].name == POWER and self.parents[index].arguments[1] == index

    def _constants_in(self, indices: Iterable[int]) -> frozenset[int]:
        steps = self.tape.steps
        paths = [steps[index].path for index in indices]
        inside = (i for i in self.tape.free for p in paths if steps[i].path[: len(p)] == p)
        return frozenset(inside)

    def _operands(self, index: int, name: str) -> Sequence[int]:
        step = self.tape.steps[index]
        return step.arguments if step.name == name else (index,)

    def _varying(self, indices: Iterable[int]) -> list[int]:
        return [index for index in indices if not isinstance(self.tape.steps[index].term, Number)]

    def _curves_of_parts(self) -> Iterator[Feature]:
        """Curves of the formula's own sums and products, by which functions come to be nested."""
        tape, parts = self.tape, []
        for index in self.editable:
            name = tape.steps[index].name
            if (
                name in (SUM, PRODUCT)
                and len(kept := self._varying(tape.steps[index].arguments)) > 1
            ):
                first, *rest = (Feature(tape.term(i), tape.values[i]) for i in kept)
                for other in rest:
                    first = first + other if name == SUM else first * other
                parts.append(first if np.median(first.values) >= 0 else -first)
        usable = (x for x in parts if np.ndim(x.values) and 0 < x.spread < np.inf)
        for part in islice(usable, _MOST_ARGUMENTS):
            yield from curves(part, fine=False)
            yield (part + (part.spread - part.least)).apply("log")
            yield (part + (part.spread - part.least)) ** -1
            yield (part * (1.5 / part.spread) + -1.5 * part.values.mean() / part.spread).apply(
                "logistic"
            )

    def _insertions(self) -> Iterator[_Place]:
        for index in self.editable:
            if self.parents[index].name != SUM:
                yield _Place(self.sensitivities[index], self._inserter(index))

    def _inserter(self, index: int) -> Callable[[Term, Number], Term]:
        old, parent = self.tape.term(index), self.parents[index].name

        is_constant = isinstance(old, Number) and old.is_free and parent != FILLED

        def build(feature: Term, coefficient: Number) -> Term:
            new = call(SUM, old, call(PRODUCT, coefficient, feature))
            if is_constant and is_condition(feature):
                new = call("if", feature, old, old)
            return replace_at(self.term, self.tape.steps[index].path, new)

        return build

    def _replacements(self) -> Iterator[_Place]:
        """For each summand, a further factor, another factor, or another term altogether."""
        for index in self.editable:
            if self.parents[index].name in (SUM, PRODUCT):
                continue
            summands = self._varying(self._operands(index, SUM))
            if len(summands) > 1:
                yield self._replacing(index, summands, [])
            for summand in summands:
                factors = self._varying(self._operands(summand, PRODUCT))
                options = [factors, [], *([f for f in factors if f != out] for out in factors)]
                options += [[factor] for factor in factors]
                if summand == index and self.parents[index].name == POWER:
                    continue
                for kept in dict.fromkeys(map(tuple, options)):
                    yield self._replacing(index, [summand], kept)

    def _replacing(self, total: int, summands: Sequence[int], kept: Sequence[int]) -> _Place:
        tape, sensitivity = self.tape, self.sensitivities[total]
        others = [tape.term(i) for i in self._operands(total, SUM) if i not in summands]
        factors, multiplier = [tape.term(index) for index in kept], sensitivity
        for index in kept:
            multiplier = multiplier * tape.values[index]

        def build(feature: Term, coefficient: Number) -> Term:
            new = sum_of([*others, product_of([coefficient, feature, *factors])])
            return replace_at(self.term, tape.steps[total].path, new)

        length = self.problem.length
        return _Place(
            multiplier,
            build,
            sensitivity * sum(tape.values[index] for index in summands),
            self._constants_in(summands) - self._constants_in(kept),
            sum(length(tape.term(index)) for index in summands) - sum(map(length, factors)),
        )

    def _whitened(self, values: Values) -> Floats:
        return finite(self.roots * (values[self.rows] if np.ndim(values) else values))

    def _test_at(self, place: _Place) -> _Test | None:
        multiplier, removed = self._whitened(place.multiplier), self._whitened(place.removed)
        if not 0 < (size := np.abs(multiplier).max()) < np.inf:
            return None
        basis, multiplier = self.basis, multiplier / size
        if place.dropped:
            kept = np.ones(len(self.design), dtype=bool)
            kept[: len(self.tape.free)] = [index not in place.dropped for index in self.tape.free]
            basis = orthonormal(self.design[kept])
        residuals = _projected_out(self.residuals + removed, basis)
        lost = float(residuals @ residuals - self.unexplained @ self.unexplained)
        directions = (np.vstack([residuals, removed, basis]) * multiplier).astype(np.float32)
        return _Test(place, directions, np.square(multiplier).astype(np.float32), size, lost)

    def _best_at(
        self, test: _Test, by_dictionary: Sequence[tuple[Floats, Floats]], count: int
    ) -> Iterator[Edit]:
        place, _, _, size, lost = test
        found = []
        for dictionary, (products, norms) in zip(self.dictionaries, by_dictionary, strict=True):
            if not dictionary.terms:
                continue
            novelty = (norms - np.square(products[:, 2:]).sum(axis=1)).clip(min=_COLLINEAR * norms)
            gains = np.square(products[:, 0]) / novelty
            changes = self.inflation * (lost - gains) / 2 + dictionary.lengths
            best = np.argsort(changes, kind="stable")[: 30 * count]
            firsts = np.sort(np.unique(dictionary.forms[best], return_index=True)[1])
            starts = products[:, 1] / norms / dictionary.scales / size
            found += [(changes[i], dictionary.terms[i], starts[i]) for i in best[firsts]]
        overhead = self.problem.constant_cost - place.saved
        for change, feature, start in sorted(found, key=lambda f: f[0])[:count]:
            yield Edit(change + overhead, place.build(feature, free(start)))

    def _splits(self) -> Iterator[Edit]:
        """Sums whose constants would all gain from differing on the two sides of a condition."""
        dictionary = self.dictionaries[0]
        sides = (dictionary.values[dictionary.conditions] > 0).astype(np.float32)
        for index in self.editable if len(sides) else ():
            is_whole = self.parents[index].name in (FILLED, "if")
            if not is_whole or len(inside := self._constants_in([index])) < 2:
                continue
            own = orthonormal(self.design[[self.tape.free.index(i) for i in sorted(inside)]])
            others = np.vstack([self.unexplained, own, self.basis]).astype(np.float32)
            sums = np.stack([sides @ (others * row.astype(np.float32)).T for row in own], axis=1)
            scores, within, across = np.split(sums.astype(float), [1, 1 + len(own)], axis=2)
            information = within - across @ across.mT + 10 * _COLLINEAR * np.eye(len(own))
            gains = (scores.mT @ np.linalg.solve(information, scores))[:, 0, 0]
            old, seen = self.tape.term(index), set()
            for best in np.argsort(-gains, kind="stable"):
                test = dictionary.terms[dictionary.conditions[best]]
                assert is_call(test, *{getattr(test, "name", "")})
                if test.args[0] not in seen:
                    seen.add(test.args[0])
                    # Pruning usually removes about half of the copy.
                    cost = self.problem.length(test) + self.problem.length(old) / 2
                    term = replace_at(
                        self.term, self.tape.steps[index].path, call("if", test, old, old)
                    )
                    yield Edit(cost - self.inflation * gains[best] / 2, term)
                if len(seen) == 2:
                    break


def orthonormal(rows: Floats) -> Floats:
    """An orthonormal basis of the rows' span."""
    rows = finite(rows / np.sqrt(np.square(rows).sum(axis=1, keepdims=True)))
    values, vectors = np.linalg.eigh(rows @ rows.T)
    kept = values > 1e-11
    basis: Floats = (vectors[:, kept] / np.sqrt(values[kept])).T @ rows
    return basis


def _projected_out(values: Floats, basis: Floats) -> Floats:
    return values - (basis @ values) @ basis
