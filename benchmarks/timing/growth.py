"""How time and memory grow with the data."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd

from driver import Usage, measured, outcome_of
from simulations.outcome_problems import DECLARATIONS
from timing.tables import Finding, study, written

MOST_GROWTH = 12
SIZES = {"rows": 4000, "inputs": 6, "environments": 5}
OUTCOMES = {
    kind: DECLARATIONS[kind] for kind in ("real", "bool", "ordinal", "category", "survival")
} | {"count": "Count"}


def observed_as(kind: str, table: pd.DataFrame) -> pd.DataFrame:
    """The table with its number turned into an outcome of that type."""
    rng, y = np.random.default_rng(1), table.y - table.y.mean()
    quarter = pd.qcut(y, 4, labels=False)
    columns = {
        "real": {},
        "bool": {"y": y > 0},
        "ordinal": {"y": quarter},
        "category": {"y": quarter.map(dict(enumerate("abcd")))},
        "count": {"y": rng.poisson(np.exp(y.clip(-6, 6) / 2))},
        "survival": {"y": rng.exponential(np.exp(-y / 2)), "event": rng.random(len(y)) < 0.7},
    }
    return table.assign(**columns[kind])


def _run(table: pd.DataFrame, folder: Path, outcome: object = "Real") -> Usage:
    task = written(table, folder, outcome=outcome)
    return measured("run", task, "--out", folder / "run", "--overwrite")


def tenfold(folder: Path) -> Iterator[Finding]:
    for kind, outcome in OUTCOMES.items():
        small = _run(observed_as(kind, study(**SIZES)), folder, outcome)
        for key, size in SIZES.items():
            large = _run(observed_as(kind, study(**SIZES | {key: 10 * size})), folder, outcome)
            time, memory = large.cpu_seconds / small.cpu_seconds, large.megabytes / small.megabytes
            yield (
                f"{kind}, {10 * size:,} {key}: {large.cpu_seconds:.0f} s and "
                f"{large.megabytes:,.0f} MB, {time:.1f} and {memory:.1f} times",
                max(time, memory) <= MOST_GROWTH,
            )


def million(folder: Path) -> Iterator[Finding]:
    seconds, _, megabytes = _run(study(1_000_000, environments=10), folder)
    yield f"a million rows: {seconds:.0f} s and {megabytes:,.0f} MB", megabytes <= 3000


def graph(folder: Path) -> Iterator[Finding]:
    """Columns that share hidden factors. With only one, no few columns separate any two."""
    rng, path = np.random.default_rng(0), folder / "table.csv"
    for factors in (3, 1):
        found = []
        for columns in (40, 200):
            loadings = rng.normal(size=(factors, columns)) if factors > 1 else np.ones((1, columns))
            values = rng.normal(size=(300, factors)) @ loadings + rng.normal(size=(300, columns))
            pd.DataFrame(values.round(4)).add_prefix("x").to_csv(path, index=False)
            found.append(outcome_of("graph", path))
        (_, few), (done, many) = found
        is_refused = "--max-depth" in done.stderr
        yield (
            f"200 columns against 40, with {factors} hidden: {'refused' if is_refused else 'done'} "
            f"in {many:.1f} s against {few:.1f} s",
            many <= 3 * few if is_refused else done.returncode == 0 and many <= 100 * few,
        )
