"""Every short form, for a table with too few rows to guide a search."""

from collections.abc import Iterator, Sequence
from itertools import combinations, product

import numpy as np

from houdini.formulas.algebra import FILLED, call, free
from houdini.formulas.fitting.problem import EXPONENT_COSTS
from houdini.formulas.fitting.tape import Atoms
from houdini.formulas.structure.features import Feature
from houdini.language.arithmetic import POWER, PRODUCT, SUM
from houdini.language.terms import Term

_MOST_INPUTS, _MOST_PAIRED = 8, 4


def short_forms(inputs: Sequence[Term], table: Atoms) -> Iterator[Term]:
    """One curve of an input, or one product of a few, with a coefficient and with any intercept."""
    xs = [Feature(term, table.values(term)) for term in inputs[:_MOST_INPUTS]]
    xs = [x for x in xs if x.spread > 0]
    cores = [core for x in xs for core in _curves(x)]
    for count, exponents in ((2, (1, -1, 2, -2)), (3, (1, -1))):
        for group in combinations(xs[:_MOST_PAIRED], count):
            powers = product(*([(x**e).term for e in exponents] for x in group))
            cores += [call(PRODUCT, *factors) for factors in powers]
    for core in cores:
        yield call(FILLED, call(PRODUCT, free(0), core))
        yield call(FILLED, call(SUM, call(PRODUCT, free(0), core), free(0)))


def _curves(x: Feature) -> Iterator[Term]:
    yield from ((x**exponent).term for exponent in (1, *EXPONENT_COSTS))
    yield from (x.apply("log").term, call(POWER, x.term, free(0.5)))
    yield from ((x * (rate / x.spread)).apply("exp").term for rate in (-0.5, 0.5))
    yield (x * (x + float(np.median(x.values))) ** -1).term
