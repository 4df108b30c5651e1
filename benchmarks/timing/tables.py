"""The simulated table that is timed, and how a part reports."""

from pathlib import Path

import numpy as np
import pandas as pd
import tomlkit

Finding = tuple[str, bool]
"""What was measured, and whether it meets its target."""


def study(rows: int = 3000, inputs: int = 6, environments: int = 3) -> pd.DataFrame:
    """y depends on x0, x1 and x2, not linearly, and x3 is its effect."""
    rng = np.random.default_rng(0)
    site, x = rng.integers(environments, size=rows), rng.normal(size=(rows, inputs))
    x[:, :4] += rng.normal(size=(environments, 4))[site]
    y = x[:, 0] + 2 * np.tanh(x[:, 1]) + 0.5 * x[:, 0] * x[:, 2] + rng.normal(0, 0.5, rows)
    x[:, 3] += y
    return pd.DataFrame(x.round(4)).add_prefix("x").assign(site=site, y=y.round(4))


def written(table: pd.DataFrame, folder: Path, rest: str = "", outcome: object = "Real") -> Path:
    """A task on the table, whose inputs are the columns that start with x."""
    table.to_csv(folder / "table.csv", index=False)
    document = {
        "data": {"table": "table.csv", "environment": "site"},
        "inputs": {name: "Real" for name in table.columns if name.startswith("x")},
        "outcome": {"y": outcome},
    }
    (task := folder / "task.toml").write_text(f"{tomlkit.dumps(document)}\n{rest}")
    return task
