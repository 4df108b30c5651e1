"""Linear ICP beside the `causalicp` package: 14 inputs, and 1,000 rows in each of 3 environments.

python benchmarks linear_icp
"""

import statistics
import sys
import time

import causalicp
import numpy as np
import pandas as pd

import houdini

LEAST_RATIO = 300


def make(inputs: int, rows: int, seed: int) -> pd.DataFrame:
    """x0 and x1 cause y, which causes x2. The environments shift all three."""
    rng = np.random.default_rng(seed)
    site = np.repeat(np.arange(3), rows)
    x = rng.normal(size=(len(site), inputs))
    x[:, :3] += np.array([[0, 0, 0], [1, 0, 1], [0, 1, -1]])[site]
    y = x[:, 0] - 0.7 * x[:, 1] + rng.normal(size=len(site))
    x[:, 2] += y
    x[:, 3:] += 0.5 * x[:, :2] @ rng.normal(size=(2, inputs - 3))
    return pd.DataFrame(x).add_prefix("x").assign(y=y, site=site)


def reference(table: pd.DataFrame) -> causalicp.Result:
    parts = [part.drop(columns="site").to_numpy() for _, part in table.groupby("site")]
    return causalicp.fit(parts, parts[0].shape[1] - 1)


def main() -> None:
    table, seconds = make(14, 1000, seed=0), []
    for _ in range(5):
        start = time.perf_counter()
        ours = houdini.linear_icp(table, "y", "site")
        seconds.append(time.perf_counter() - start)
    start = time.perf_counter()
    theirs = reference(table)
    their_seconds, our_seconds = time.perf_counter() - start, statistics.median(seconds)
    p_gap = max(abs(p - theirs.pvalues[place]) for place, p in enumerate(ours.p_values.values()))
    interval_gap = np.abs(
        np.array([*ours.intervals.values()]).T - theirs.conf_intervals[:, :-1]
    ).max()
    print(
        f"Houdini {our_seconds:.3f} s, causalicp {their_seconds:.1f} s: "
        f"{their_seconds / our_seconds:.0f} times faster. {ours.sets_passed} sets pass. "
        f"p-values differ by {p_gap:.0e}, and intervals by {interval_gap:.0e}."
    )
    if their_seconds < LEAST_RATIO * our_seconds or max(p_gap, interval_gap) > 1e-6:
        sys.exit("short of target")


if __name__ == "__main__":
    main()
