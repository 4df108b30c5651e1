"""A sketch as starting points for the search, with a regression standing in for each network."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from houdini.formulas.algebra import FILLED, among, call, free
from houdini.formulas.fitting.rounding import significant
from houdini.formulas.fitting.tape import Atoms, Path
from houdini.formulas.structure.features import Feature, Input
from houdini.language import types
from houdini.language.arithmetic import CONSTANT, ONE, PRODUCT, SUM, product_of, sum_of
from houdini.language.checker import check, primitive_of
from houdini.language.operators import is_condition
from houdini.language.queries import is_trained
from houdini.language.registry import Registry
from houdini.language.scope import Scope
from houdini.language.terms import (
    Call,
    Hole,
    Number,
    Term,
    has_holes,
    replace_at,
)

_STARTS = 48
_MAGNITUDES = (-4, 2)  # the powers of ten between which constants start
_MOST_STARTING_INPUTS = 5
_KNOTS = 12


@dataclass
class Sketch:
    """A sketch that gives a number, and where its open parts are."""

    term: Term
    holes: list[Path] = field(default_factory=list)
    choices: list[Path] = field(default_factory=list)
    """The holes for conditions."""
    constants: list[Path] = field(default_factory=list)
    networks: dict[Path, tuple[Term, frozenset[str]]] = field(default_factory=dict)
    """Each part that has weights to train, with the variables that it reads."""

    @staticmethod
    def of(term: Term, scope: Scope, registry: Registry) -> "Sketch | None":
        """None if it has a hole that only enumeration can fill."""
        sketch = Sketch(term)
        return sketch if sketch._explore(term, (), False, scope, registry) else None

    def _explore(
        self, term: Term, path: Path, is_test: bool, scope: Scope, registry: Registry
    ) -> bool:
        if isinstance(term, Hole):
            if is_test:
                self.choices.append(path)
            else:
                self.holes.append(path)
            return term.type in (None, types.CONDITION if is_test else types.NUMBER)
        if not isinstance(term, Call) or not (primitive := primitive_of(term, scope, registry)):
            return True
        if term.name == CONSTANT:
            self.constants.append(path)
            return True
        if primitive.operation:
            pairs = enumerate(zip(term.args, primitive.parameters_for(len(term.args)), strict=True))
            return all(
                self._explore(part, (*path, n), type_ == types.CONDITION, scope, registry)
                for n, (part, type_) in pairs
            )
        if has_holes(term):
            return False
        node = check(term, replace(scope, outcome=types.NUMBER), registry)
        if any(map(is_trained, node)):
            self.networks[path] = term, node.reads
            return node.reads <= scope.scalars.keys()
        self.constants += _constants_in(term, path)
        return True

    def starts(
        self, inputs: Sequence[Input], features: Sequence[Feature], table: Atoms, seed: int
    ) -> Iterator[Term]:
        """The sketch with its open parts filled: plainly at first, and then at random."""
        term, rng = self.term, np.random.default_rng(seed)
        for path, (_, reads) in self.networks.items():
            term = replace_at(term, path, additive_model(inputs, reads, table, _KNOTS))
        options = {
            path: [f.term for f in features if is_condition(f.term)] for path in self.choices
        }
        if not all(options.values()):
            return
        variables = [given.term for given in inputs if given.is_number][:_MOST_STARTING_INPUTS]
        is_open = bool(self.constants or any(self.holes))
        for attempt in range(max([1, _STARTS * is_open, *map(len, options.values())])):
            start = term
            for number, path in enumerate(self.holes):
                fillings = [free(1 + number), *variables]
                filling = fillings[rng.integers(len(fillings)) * bool(attempt)]
                start = replace_at(start, path, call(FILLED, filling))
            for number, (path, terms) in enumerate(options.items()):
                chosen = rng.integers(len(terms)) if number else attempt % len(terms)
                start = replace_at(start, path, terms[chosen])
            for path in self.constants:
                drawn = rng.choice([1, -1]) * 10 ** rng.uniform(*_MAGNITUDES)
                start = replace_at(start, path, free(drawn if attempt else 1))
            yield start

    def with_networks(self, fitted: Term, table: Atoms) -> Term:
        """Put the networks back, each shifted and scaled to the size of what stood in for it."""
        for path, (network, _) in self.networks.items():
            stand_in = fitted
            for index in path:
                assert isinstance(stand_in, Call)
                stand_in = stand_in.args[index]
            values = table.values(stand_in)
            scale = Number(significant(values.std(), 1) or 1)
            shift = Number(significant(round(values.mean() / scale.value, 1) * scale.value, 6))
            scaled = product_of([*[scale] * (scale != ONE), network])
            fitted = replace_at(fitted, path, sum_of([scaled, *[shift] * bool(shift.value)]))
        return fitted


def _constants_in(term: Term, path: Path) -> Iterator[Path]:
    if term == Call(CONSTANT):
        yield path
    for index, part in enumerate(term.args if isinstance(term, Call) else ()):
        yield from _constants_in(part, (*path, index))


def regressors(inputs: Iterable[Input]) -> Iterator[Term]:
    """The terms of a plain regression: each number, and each level but a variable's first."""
    for given in inputs:
        yield from (among(given.term, level) for level in given.levels[1:])
        yield from [given.term] * (given.is_number and not given.levels)


def additive_model(
    inputs: Sequence[Input], reads: frozenset[str], table: Atoms, knots: int = 0
) -> Term:
    """A regression on the inputs that read only these variables, with knots in each number."""
    chosen = [given for given in inputs if given.reads <= reads]
    terms = list(regressors(chosen))
    for given in (g for g in chosen if knots and g.is_combined and g.term in terms):
        cuts = Feature(given.term, table.values(given.term)).quantiles(knots)
        terms += [call("hinge", call(SUM, given.term, Number(-cut))) for cut in cuts]
    return sum_of([*(call(PRODUCT, free(0), term) for term in terms), free(1)])
