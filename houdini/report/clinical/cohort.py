"""The flow of rows, and the table of the cohort by environment."""

import math
from collections.abc import Iterator

from rich.table import Table

from houdini.report.text import add_row, new_table
from houdini.runs.diagnostics import Diagnostics, Summary
from houdini.runs.result import Result

_MOST_LEVELS = 12
_SPLITS = {"train": "To fit programs", "validation": "To choose among them", "test": "To test them"}


def flow_table(result: Result, diagnostics: Diagnostics) -> Table:
    rows, table = result.data.rows, new_table("Step", "Rows", right=("Rows",), name="flow")
    used = sum(rows.values())
    if diagnostics.left_out:
        add_row(table, "In the table", f"{used + sum(diagnostics.left_out.values()):,}")
    for name, count in diagnostics.left_out.items():
        add_row(table, f"Left out, without {name}", f"{count:,}")
    add_row(table, "Analysed for causes and effects", f"{used:,}", style="bold")
    for split, count in rows.items():
        add_row(table, _SPLITS[split], f"{count:,}")
    return table


def cohort_table(diagnostics: Diagnostics) -> Iterator[Table]:
    """Older runs have no such table."""
    if not (strata := diagnostics.cohort):
        return
    headers = [stratum.environment or "(all rows)" for stratum in strata]
    table = new_table("Variable", *headers, right=headers, name="cohort")
    add_row(table, "Rows", *(f"{stratum.rows:,}" for stratum in strata), style="bold")
    if strata[0].events is not None:
        add_row(table, "Events", *(f"{stratum.events:,}" for stratum in strata), style="bold")
    for name, overall in strata[0].variables.items():
        parts = [stratum.variables[name] for stratum in strata]
        if not overall.counts:
            add_row(table, f"{name}, mean (SD)", *map(_mean, parts))
        commonest = sorted(overall.counts, key=lambda level: -overall.counts[level])[:_MOST_LEVELS]
        levels = [level for level in overall.counts if level in commonest]
        for level in levels[len(levels) == 2 :]:
            add_row(table, f"{name} = {level}", *(_share(p.counts[level], p.known) for p in parts))
        if overall.known < strata[0].rows:
            gaps = (_share(s.rows - p.known, s.rows) for s, p in zip(strata, parts, strict=True))
            add_row(table, f"{name} missing", *gaps, style="dim")
    yield table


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
