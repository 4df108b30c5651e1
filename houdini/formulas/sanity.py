"""How a formula behaves where its inputs could be, and not only where the rows happen to lie."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from houdini.common.columns import Floats, Indices
from houdini.common.seeds import seed_for
from houdini.common.thinning import thinned
from houdini.formulas.fitting.tape import Atoms, Tape
from houdini.language.arithmetic import is_call
from houdini.language.lists.terms import summaries_in
from houdini.language.terms import Term, leaf_names, subterms
from houdini.language.types import Type

_PROBES, _STEPS, _PROBES_A_STEP = 4000, 24, 100
_MOST_SWING = 2  # in ranges of the formula's values on the rows


@dataclass(frozen=True)
class Probe:
    """Tries formulas on the table's own values of each input, in new combinations."""

    table: Atoms
    rising: Mapping[Term, Floats] = field(default_factory=dict)
    """For each variable that must be monotone, values in whose order the formula must not fall."""

    def is_wild(self, term: Term) -> bool:
        """Whether it is undefined there, passes through a pole, or goes far beyond its range."""
        own, mixed = self.table.values(term), Tape(term, self._mixed)
        swing = np.abs(mixed.output - np.median(own)).max()
        return not swing <= _MOST_SWING * np.ptp(own) + 1e-9 * np.abs(own).max() or mixed.has_pole()

    def offenders(self, term: Term) -> list[Term]:
        """The variables in which it moves the wrong way somewhere."""
        offenders = []
        for variable, sweep in self._sweeps.items():
            values = sweep.values(term).reshape(-1, _PROBES_A_STEP)
            if not (np.diff(values, axis=0) >= -1e-9 * np.abs(values).max()).all():
                offenders.append(variable)
        return offenders

    @cached_property
    def _mixed(self) -> Atoms:
        def compute(term: Term, type_: Type) -> Floats:
            values: Floats = self.table.atom(term, type_)[self._drawn(term, _PROBES)]
            return values

        return Atoms(_PROBES, self.table.registry, compute)

    @cached_property
    def _sweeps(self) -> dict[Term, Atoms]:
        return {variable: self._sweep(variable, order) for variable, order in self.rising.items()}

    def _sweep(self, variable: Term, order: Floats) -> Atoms:
        """Blocks of the same probes, with the variable one step higher in each."""
        rows = np.unique(order, return_index=True)[1]
        rows = rows[np.isfinite(order[rows])]
        steps = np.r_[thinned(rows, _STEPS), rows[-1]]

        def compute(term: Term, type_: Type) -> Floats:
            chosen = np.tile(self._drawn(term, _PROBES_A_STEP), len(steps))
            if variable in subterms(term) and not is_call(term, "missing"):
                chosen = steps.repeat(_PROBES_A_STEP)
            values: Floats = self.table.atom(term, type_)[chosen]
            return values

        return Atoms(len(steps) * _PROBES_A_STEP, self.table.registry, compute)

    def _drawn(self, atom: Term, count: int) -> Indices:
        """Atoms of the same variables draw the same rows, so that a row has one level of each.

        So do all summaries, since those of one list constrain each other.
        """
        seed = seed_for(0, *([] if summaries_in(atom) else sorted(leaf_names(atom))))
        return np.random.default_rng(seed).integers(self.table.rows, size=count)
