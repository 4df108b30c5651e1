"""A library's terms in a search, where each costs about one symbol."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import islice, permutations

import numpy as np

from houdini.formulas.abstraction.compression import are_same
from houdini.formulas.abstraction.parts import opposite
from houdini.formulas.algebra import KNOWN, call, free, is_known
from houdini.formulas.fitting.problem import EXPONENT_COSTS, Fit, Problem
from houdini.formulas.fitting.solver import fit
from houdini.formulas.fitting.tape import Path, finite
from houdini.formulas.structure.features import Input
from houdini.formulas.structure.growing import orthonormal
from houdini.language.arithmetic import POWER, is_call
from houdini.language.operators import is_condition
from houdini.language.registry import Operation, Primitive, Role
from houdini.language.terms import Call, Number, Term, replace_at, substitute, subterms

_OFFERED, _MOST_BINDINGS = 3, 1700
_SYMBOL, _PART = 1.0, 2.0  # nats: for any of them, and more for one that no other formula shares
_IDENTITY = Operation(lambda _, x: x, lambda _, x, y: 1.0)


@dataclass(frozen=True)
class Known:
    """A term from the library's `module`, which may be an abstraction or a part of a formula."""

    module: str
    term: Term
    reads: frozenset[str]
    """The task's variables that it reads. Empty if its `parameters` are still to be bound."""
    is_abstraction: bool = False
    parameters: tuple[Term, ...] = ()
    nats: float = 0.0


def most_promising(
    library: Sequence[Known],
    inputs: Sequence[Input],
    problem: Problem,
    admits: Callable[[Known], bool],
) -> dict[str, Known]:
    """The few that add most to a linear regression, by the names of their wrappers."""
    table, numbers = problem.table, [given for given in inputs if given.is_number]
    state = problem.likelihood.at(np.zeros(table.rows))
    roots = np.sqrt(state.weights.clip(min=1e-12))
    lines = [
        np.ones(table.rows),
        *(table.values(given.term) for given in numbers[: table.rows // 4]),
    ]
    basis = orthonormal(np.array(lines) * roots)
    residuals = state.residuals / roots
    residuals = residuals - basis @ residuals @ basis

    def gain(known: Known) -> float:
        values = table.values(known.term)
        curves = finite(np.array([values, np.log(np.abs(values))]) * roots)
        curves -= curves @ basis.T @ basis
        shares = (curves @ residuals) ** 2 / (
            np.square(curves).sum(axis=1) * (residuals @ residuals)
        )
        return float(-table.rows / 2 * np.log1p(-finite(shares).max().clip(max=0.999)) - known.nats)

    chosen: list[Known] = []
    for known in sorted(_bound(library, numbers), key=gain, reverse=True):
        values = table.values(known.term)
        is_new = not any(are_same(values, table.values(other.term)) for other in chosen)
        if is_new and np.ptp(values) > 0 and admits(known):
            chosen.append(
                replace(known, term=opposite(known.term)) if np.median(values) < 0 else known
            )
        if len(chosen) == _OFFERED:
            break
    return {f"{KNOWN}{number}": known for number, known in enumerate(chosen)}


def _bound(library: Sequence[Known], numbers: Sequence[Input]) -> Iterator[Known]:
    """Each with the price of having been chosen among so many."""
    abstractions = len({known.module for known in library if known.is_abstraction})
    for known in library:
        nats = math.log(abstractions) if known.is_abstraction else _PART + math.log(len(library))
        if not known.parameters:
            yield replace(known, nats=_SYMBOL + nats)
            continue
        count = len(known.parameters)
        most = max(n for n in range(len(numbers) + 1) if math.perm(n, count) <= _MOST_BINDINGS)
        for chosen in islice(permutations(numbers[:most], count), _MOST_BINDINGS):
            term = substitute(
                known.term, {p: g.term for p, g in zip(known.parameters, chosen, strict=True)}
            )
            reads = frozenset[str]().union(*(given.reads for given in chosen))
            price = _SYMBOL + nats + math.log(math.perm(most, count))
            yield Known(known.module, term, reads, True, nats=price)


def wrappers(offered: Mapping[str, Known]) -> dict[str, Primitive]:
    """For the search's registry. A wrapper gives its argument."""
    signature, role = "Number -> Number", Role.OPERATOR
    return {
        name: Primitive(
            name, signature, "", nats=k.nats, searched=False, role=role, operation=_IDENTITY
        )
        for name, k in offered.items()
    }


def as_inputs(offered: Mapping[str, Known]) -> list[Input]:
    return [Input(call(name, known.term), known.reads) for name, known in offered.items()]


def with_own_constants(found: Fit, problem: Problem) -> Fit:
    """The formula with those of the library's constants fitted anew for which the data pay."""
    while True:
        fits = (
            fit(replace_at(found.term, path, free(c)), problem) for path, c in _kept(found.term)
        )
        best = min(filter(None, fits), key=lambda each: each.score, default=found)
        if best.score >= found.score:
            return found
        found = best


def _kept(term: Term, path: Path = (), is_inside: bool = False) -> Iterator[tuple[Path, float]]:
    if isinstance(term, Number) and is_inside and not term.is_free:
        yield path, term.value
    elif isinstance(term, Call) and not is_condition(term):
        for index, part in enumerate(term.args):
            is_form = is_call(term, POWER) and index and getattr(part, "value", 0) in EXPONENT_COSTS
            if not is_form:
                yield from _kept(part, (*path, index), is_inside or is_known(term))


def uses_in(term: Term) -> list[Call]:
    return [*dict.fromkeys(filter(is_known, subterms(term)))]
