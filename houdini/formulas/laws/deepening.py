"""A further search, for a number that a formula already explains nearly all of."""

from collections.abc import Sequence
from dataclasses import replace

from houdini.formulas.fitting.problem import Fit, Problem
from houdini.formulas.laws.links import starts
from houdini.formulas.structure.best_first import (
    alternatives,
    best_formulas,
    best_laws,
    has_structure_left,
)
from houdini.formulas.structure.growing import Dictionary
from houdini.language.terms import Number, Term, subterms

_CARRIED = 3
_FEWEST_ROWS = 50  # for the starts, which try so many forms that fewer rows would fit one by chance


def deepened(
    problem: Problem,
    dictionary: Dictionary,
    inputs: Sequence[Term],
    fits: Sequence[Fit],
    steps: int,
    deadline: float,
) -> list[Fit]:
    """The fits, with a law's prices and any better ones. `inputs` are the numeric ones."""
    law = replace(problem, is_law=True)
    if not (law.leaves_little_noise(fits[0].loss) or law.with_relative_noise(fits[0].term)):
        return list(fits)
    found = [replace(each, length=law.length(each.term)) for each in fits]
    # A wrong form also has errors that grow with the outcome, so the best form must come first.
    found += _from_starts(law, dictionary, inputs, fits, steps, deadline)
    if relative := law.with_relative_noise(min(found, key=lambda each: each.score).term):
        guesses = [each.term for each in alternatives(sorted(found, key=lambda each: each.score))]
        weighted = best_formulas(relative, dictionary, guesses[-1:], guesses, steps, deadline)
        found += (
            _from_starts(relative, dictionary, inputs, weighted, steps, deadline)
            if weighted
            else []
        )
    return sorted(found, key=lambda each: each.score)


def _from_starts(
    problem: Problem,
    dictionary: Dictionary,
    inputs: Sequence[Term],
    fits: Sequence[Fit],
    steps: int,
    deadline: float,
) -> list[Fit]:
    best, terms = fits[0], [found.term for found in fits[:_CARRIED]]
    constants = sum(isinstance(part, Number) and part.is_free for part in subterms(best.term))
    if not steps or (constants <= 1 and not has_structure_left(best, dictionary, problem)):
        return best_laws(problem, dictionary, terms, 0, deadline)
    if problem.table.rows >= _FEWEST_ROWS:
        terms += filter(dictionary.admits, starts(problem, inputs, problem.table.values(best.term)))
    return best_laws(problem, dictionary, terms, steps // 3, deadline)
