"""Rewriting the steps of a formula as one decision tree, which reads like a table."""

import numpy as np

from houdini.common.columns import Flags, Floats
from houdini.formulas.algebra import call, free
from houdini.formulas.fitting.tape import Atoms, Tape
from houdini.language.arithmetic import COMPARISONS, SUM, is_call, operands, sum_of
from houdini.language.lists.terms import is_summary, outer_subterms
from houdini.language.operators import OPERATORS
from houdini.language.terms import Call, Number, Term

_FEWEST_TESTS = 4


def with_tree(filling: Term, table: Atoms) -> Term:
    """The sum with its steps as one tree, if that needs no more constants than they do."""
    summands = operands(filling, SUM)
    steps = sum_of(filter(_has_only_steps, summands))
    tests = [part for part in outer_subterms(steps) if is_call(part, "in", *COMPARISONS)]
    if len(tests) < _FEWEST_TESTS:
        return filling
    sides = {test: table.values(test) > 0 for test in tests}
    order = sorted(sides, key=lambda t: (not is_call(t, "in"), str(t.args[0]), sides[t].sum()))
    everywhere = np.ones(table.rows, dtype=bool)
    tree = _tree([(test, sides[test]) for test in order], table.values(steps), everywhere)
    if len(Tape(tree, table).free) > len(Tape(steps, table).free):
        return filling
    return sum_of([*(summand for summand in summands if not _has_only_steps(summand)), tree])


def _has_only_steps(term: Term) -> bool:
    if isinstance(term, Number) or is_call(term, "in", *COMPARISONS):
        return True
    return (
        is_call(term, *OPERATORS) and not is_summary(term) and all(map(_has_only_steps, term.args))
    )


def _tree(tests: list[tuple[Call, Flags]], values: Floats, rows: Flags) -> Term:
    here = values[rows]
    if not tests or np.ptp(here) <= 1e-9 * np.ptp(values):
        return free(here.mean())
    (test, holds), *rest = tests
    if holds[rows].all() or not holds[rows].any():
        return _tree(rest, values, rows)
    return call("if", test, _tree(rest, values, rows & holds), _tree(rest, values, rows & ~holds))
