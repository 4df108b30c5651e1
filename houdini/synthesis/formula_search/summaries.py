"""The summaries of a task's lists that one regression's formulas may read."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from houdini.formulas.algebra import FILLED, call, form, normalised
from houdini.formulas.fitting.problem import Problem
from houdini.formulas.fitting.solver import fit
from houdini.formulas.lists.frame import Frame
from houdini.formulas.lists.pursuit import Pursuit
from houdini.formulas.lists.sources import plain_summaries, sources_of
from houdini.formulas.sketches import additive_model
from houdini.formulas.structure.features import Input
from houdini.language.lists.terms import summaries_in
from houdini.language.scope import Scope
from houdini.language.terms import Term, leaf_names

_MOST_COLUMNS = 10


@dataclass
class Summaries:
    """`plain` ones are taken without looking at the outcome, and `chosen` ones are not."""

    plain: list[list[Input]] = field(default_factory=list)
    """The last value of each field, and then the mean of each."""
    chosen: list[Input] = field(default_factory=list)
    guesses: list[Term] = field(default_factory=list)
    """Regressions on the chosen ones."""

    def inputs(self, names: frozenset[str]) -> list[Input]:
        """Each once, the chosen ones first, if they read only these variables."""
        every = (*self.chosen, *(given for plain in self.plain[:1] for given in plain))
        by_form = {form(given.term): given for given in reversed(every)}
        in_order = dict.fromkeys(form(given.term) for given in every)
        return [by_form[key] for key in in_order if by_form[key].reads <= names]


def summaries_for(
    problem: Problem,
    frame: Frame,
    scope: Scope,
    names: frozenset[str],
    columns: Sequence[Input],
    admits: Callable[[Term], bool],
    deadline: float | None,
) -> Summaries:
    """With a `deadline` it searches, among the lists in `names`."""
    columns = [
        c for c in columns if c.is_combined and frame.can_compute(c.term, problem.table.registry)
    ]
    columns = columns[:_MOST_COLUMNS]
    if not (sources := sources_of(frame, names, scope.inputs, columns)):
        return Summaries()
    plain = [
        [
            given
            for source in sources
            for given in plain_summaries(source, name)
            if admits(given.term)
        ]
        for name in ("last", "mean")
    ]
    if deadline is None:
        return Summaries(plain)
    start = fit(normalised(call(FILLED, additive_model(columns, names, problem.table))), problem)
    if start is None:
        return Summaries(plain)
    fits = Pursuit(problem, frame, sources, columns, start).run(start, admits, deadline)[1:]
    known = {given.term: given for own in plain for given in own}
    chosen = [
        known.get(summary) or Input(summary, frozenset(leaf_names(summary) & {*scope.variables}))
        for found in reversed(fits)
        for summary in summaries_in(found.term)
    ]
    return Summaries(plain, chosen, [found.term for found in fits[-1:]])
