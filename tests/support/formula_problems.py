"""Formula problems straight from a DataFrame, without a task."""

from dataclasses import replace

from houdini.formulas.algebra import free
from houdini.formulas.fitting.problem import Problem
from houdini.formulas.fitting.tape import Atoms
from houdini.language.primitives import PRIMITIVES
from houdini.language.terms import Call, Number, subterms


def table_of(frame):
    return Atoms(len(frame), PRIMITIVES, lambda term, _: frame[term.name].to_numpy())


def problem_of(frame, likelihood):
    return Problem(table_of(frame), likelihood, frame.shape[1])


def with_free_constants(term):
    if isinstance(term, Call):
        return replace(term, args=tuple(map(with_free_constants, term.args)))
    return free(term.value) if isinstance(term, Number) and term.value != -1 else term


def constants_of(term):
    return [part.value for part in subterms(term) if isinstance(part, Number) and part.is_free]
