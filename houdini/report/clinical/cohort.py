"""The flow of rows, and the table of the cohort by environment."""

import math
from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import ArrayLike
from rich.table import Table

from houdini.common.columns import Flags
from houdini.common.privacy import FEWEST_SHOWN
from houdini.report.text import add_row, new_table
from houdini.runs.diagnostics import Diagnostics, Stratum, Summary
from houdini.runs.result import Result

HIDDEN = "*"
_MOST_LEVELS = 12
_SPLITS = {"train": "To fit programs", "validation": "To choose among them", "test": "To test them"}


def flow_table(result: Result, diagnostics: Diagnostics) -> Table:
    rows, table = result.data.rows, new_table("Step", "Rows", right=("Rows",), name="flow")
    used = sum(rows.values())
    if diagnostics.left_out:
        add_row(table, "In the table", f"{used + sum(diagnostics.left_out.values()):,}")
    for name, count in diagnostics.left_out.items():
        add_row(table, f"Left out, without {name}", f"{count:,}")
    add_row(table, "Analysed", f"{used:,}", style="bold")
    causes = result.causes
    if causes.rows_tested:
        add_row(
            table,
            "To test invariance",
            " to ".join(f"{n:,}" for n in sorted({*causes.rows_tested})),
        )
    if counts := [effect.rows for effect in causes.effects]:
        ends = sorted({min(counts), max(counts)})
        add_row(table, "To estimate effects", " to ".join(f"{count:,}" for count in ends))
    if imputed := max((effect.imputed_rows for effect in causes.effects), default=0):
        add_row(table, "Of those, with an imputed value", f"{imputed:,}")
    for split, count in rows.items():
        add_row(table, _SPLITS[split], f"{count:,}")
    if result.refitted:
        add_row(table, "To fit the final program", f"{used:,}", style="bold")
    return table


def cohort_table(strata: Sequence[Stratum], fewest: int = FEWEST_SHOWN) -> Iterator[Table]:
    """All rows and then each environment, without the cells of fewer than `fewest` patients."""
    if not strata:  # older runs have no such table
        return
    headers = [stratum.environment or "(all rows)" for stratum in strata]
    table = new_table("Variable", *headers, right=headers, name="cohort")
    rows = np.array([stratum.rows for stratum in strata])

    def add(label: str, cells: Sequence[str], hidden: Flags, style: str = "") -> None:
        shown = (HIDDEN if hides else cell for cell, hides in zip(cells, hidden, strict=True))
        add_row(table, label, *shown, style=style)

    add_row(table, "Rows", *(f"{count:,}" for count in rows), style="bold")
    if strata[0].events is not None:
        events = np.array([stratum.events for stratum in strata])
        hidden = suppressed([np.abs(rows - events), events], fewest)
        add("Events", [f"{count:,}" for count in events], hidden[1], "bold")
    for name, overall in strata[0].variables.items():
        parts = [stratum.variables[name] for stratum in strata]
        known = np.array([part.known for part in parts])
        patients = [[part.patients or part.known for part in parts], rows - known]
        if not overall.counts:
            hidden = suppressed([known], fewest, patients[:1])
            add(f"{name}, mean (SD)", list(map(_mean, parts)), hidden[0])
        counts = [[part.counts[level] for part in parts] for level in overall.counts]
        sizes = [
            [(p.patients_by_level or p.counts)[level] for p in parts] for level in overall.counts
        ]
        commonest = sorted(overall.counts, key=lambda level: -overall.counts[level])[:_MOST_LEVELS]
        hidden = suppressed(counts, fewest, sizes)
        for index, level in enumerate(overall.counts):
            is_implied = len(counts) == 2 and index == 0
            if level in commonest and not is_implied and not 0 < sizes[index][0] < fewest:
                add(f"{name} = {level}", list(map(_share, counts[index], known)), hidden[index])
        if overall.known < rows[0]:
            hidden = suppressed([known, rows - known], fewest, patients)
            add(f"{name} missing", list(map(_share, rows - known, rows)), hidden[1], "dim")
    yield table


def suppressed(counts: ArrayLike, fewest: int, patients: ArrayLike | None = None) -> Flags:
    """The cells to hide in `[levels, strata]`, whose first column holds each row's total.

    They are the small ones, and as many more as it takes that none follows from a total.
    """
    cells = np.array(counts, ndmin=2)
    sizes = cells if patients is None else np.array(patients, ndmin=2)
    if not cells.size:
        return np.zeros(cells.shape, bool)
    rest = cells[:, :1] - cells[:, 1:].sum(axis=1, keepdims=True)  # of the strata not listed
    cells = np.hstack([cells, rest])
    hidden = (cells > 0) & (np.hstack([sizes, rest]) < fewest)
    lines = [*zip(cells, hidden, strict=True), *zip(cells.T, hidden.T, strict=True)]
    is_safe = False
    while not is_safe:
        is_safe = True
        for values, hides in lines:
            others = np.flatnonzero(~hides & (values > 0))
            if hides.sum() == 1 and len(others):
                hides[others[values[others].argmin()]], is_safe = True, False
    return hidden[:, :-1]


def _mean(summary: Summary) -> str:
    mean, deviation = summary.mean, summary.deviation
    if mean is None:
        return "–"
    if not deviation or not 1e-4 < deviation < 1e9:
        return f"{mean:.4g}" + ("" if deviation is None else f" ({deviation:.3g})")
    decimals = max(0, 2 - math.floor(math.log10(deviation)))
    return f"{mean:,.{decimals}f} ({deviation:,.{decimals}f})"


def _share(count: int, total: int) -> str:
    return f"{count:,} ({count / total:.0%})" if total else "–"
