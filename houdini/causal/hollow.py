"""Sets that pass for lack of evidence. They count in the intersection, and vouch for nothing."""

from dataclasses import replace

import numpy as np

from houdini.causal.findings import Findings
from houdini.causal.invariance import Tester
from houdini.errors import counted, listing

_IMPROVES = 0.01


def mark_hollow_sets(tester: Tester, findings: Findings, notes: list[str]) -> Findings:
    study, passing = tester.study, findings.passing
    hollow = np.zeros(len(findings.p_values), dtype=bool)
    hollow[passing] = [not tester.is_testable(findings.subset(row)) for row in passing]
    blinding = frozenset(p for p in study.everything if not tester.is_testable(frozenset([p])))
    if blinding and hollow.any():
        notes.append(
            f"No set that holds any of these can be tested: {listing(study.names(blinding))}. Each "
            "gives the environment away, or has too many levels or too few rows. Such sets pass, "
            "which keeps other variables from being certified. Drop those that cannot be causes."
        )
    elif hollow.any():
        notes.append(
            f"{counted(int(hollow.sum()), 'set')} passed untested, for too few rows or because "
            "their variables together give the environment away."
        )
    for place in sorted(study.everything - blinding):
        if _passes_by_losing_rows(tester, findings, place):
            hollow |= findings.members[:, place]
            notes.append(
                f"Some sets pass only because '{study.variables[place].name}' has gaps, which "
                "leave fewer rows to test. It does not improve their fit. Consider dropping it."
            )
    return replace(findings, hollow=hollow)


def _passes_by_losing_rows(tester: Tester, findings: Findings, place: int) -> bool:
    if tester.study.variables[place].known.all():
        return False
    for row in findings.passing[findings.members[findings.passing, place]]:
        rest = findings.subset(row) - {place}
        if tester.p_value(rest) <= findings.alpha:
            return tester.relevance(place, rest).p_value > _IMPROVES
    return False
