"""Inputs that once made a user wait: many rows, classes, levels, items and nodes."""

import json
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd

from driver import Usage, measured, write_task
from timing.growth import MOST_GROWTH, observed_as
from timing.tables import Finding, study


def _run(folder: Path, table: pd.DataFrame, outcome: str = "Real", **inputs: str) -> Usage:
    reals = dict.fromkeys(table.filter(regex=r"^x\d"), "Real")
    task = write_task(folder, table, reals | inputs, outcome)
    return measured("run", task, "--out", folder / "run", "--overwrite")


def cohort(folder: Path) -> Iterator[Finding]:
    small = _run(folder, study()).cpu_seconds
    large = _run(folder, observed_as("bool", study(40_000, 17, 16)), "Bool").cpu_seconds
    text = f"40,000 rows, 17 inputs, 16 sites: {large:.0f} s, {large / small:.1f} times 3,000 rows"
    yield text, large <= 4 * small


def scoring(folder: Path) -> Iterator[Finding]:
    rows = study(30_000)
    classes = rows.assign(y=pd.qcut(rows.y, 20, labels=False).map("class {}".format))
    for kind, table in (("Survival", observed_as("survival", rows)), ("Category", classes)):
        run = _run(folder, table, kind).cpu_seconds
        score = measured("score", folder / "run", folder / "data.csv").cpu_seconds
        yield f"score on 30,000 rows of {kind}: {score:.0f} s, and the run {run:.0f} s", score < run


def levels(folder: Path) -> Iterator[Finding]:
    rng, table, found = np.random.default_rng(0), study(10_000), []
    for count in (90, 900):
        level = rng.integers(count, size=len(table))
        shifted = table.assign(y=table.y + rng.normal(0, 0.5, count)[level])
        found.append(_run(folder, shifted.assign(ward=[f"w{n}" for n in level]), ward="Category"))
    few, many = found
    ratio = many.cpu_seconds / few.cpu_seconds
    text = f"900 levels: {many.cpu_seconds:.0f} s, {ratio:.1f} times 90, in {many.megabytes:.0f} MB"
    yield text, ratio <= 10 and many.megabytes <= 1024


def structures(folder: Path) -> Iterator[Finding]:
    for kind, largest in (("List", 10_000), ("Graph", 5000)):
        small, large = (
            _run(folder, _structured(kind, size), xs=f"{kind}[Real]")
            for size in (largest // 10, largest)
        )
        time, memory = large.cpu_seconds / small.cpu_seconds, large.megabytes / small.megabytes
        yield (
            f"a {kind} of {largest:,}: {large.cpu_seconds:.0f} s and {large.megabytes:,.0f} MB, "
            f"{time:.1f} and {memory:.1f} times a tenth of that",
            max(time, memory) <= MOST_GROWTH,
        )


def _structured(kind: str, size: int, rows: int = 200) -> pd.DataFrame:
    """The outcome is the items' mean. A graph is a ring."""
    rng = np.random.default_rng(0)
    items = (rng.normal(size=(rows, 1)) + rng.normal(size=(rows, size))).round(2)
    cells = items.tolist()
    if kind == "Graph":
        ring = [{"source": node, "target": (node + 1) % size} for node in range(size)]
        nodes = ([{"id": node, "xs": x} for node, x in enumerate(own)] for own in cells)
        cells = [{"directed": False, "nodes": own, "edges": ring} for own in nodes]
    y = rng.normal(2 * items.mean(axis=1), 0.3)
    return pd.DataFrame({"xs": list(map(json.dumps, cells)), "y": y})
