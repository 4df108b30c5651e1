"""Short programs over lists: how often they are recovered, and how long that takes.

python benchmarks lists [FAMILY...] [-n PROBLEMS] [--first-seed S]
python benchmarks lists --time

Each row has a column `a`, an `arm`, and three lists of one length: values `xs` and `ws`, and their
times `ts`. Training lists have 3 to 8 items, and the new ones 12 to 20. A program is recovered if
it is on top, is written out with few numbers, and matches the truth on the longer lists.
"""

import argparse
import json
import sys
import tempfile
from collections.abc import Callable
from functools import reduce
from pathlib import Path
from types import SimpleNamespace as Row

import numpy as np
import pandas as pd

import houdini
from driver import count_numbers, measured, write_task

ROWS, NEW_ROWS, NOISE, TOLERANCE, MOST_NUMBERS, TARGET = 1500, 500, 0.1, 0.04, 8, 0.8
MOST_TIME = 2
INPUTS = {"a": "Real", "arm": "Bool", "xs": "List[Real]", "ws": "List[Real]", "ts": "List[Real]"}

# Each form takes a row, and a constant between 0.3 and 0.7.
Form = Callable[[Row, float], float]
FAMILIES: dict[str, list[Form]] = {
    "summary": [
        lambda r, k: r.xs.max() + k * r.a,
        lambda r, k: r.xs[-1] - r.xs[0],
        lambda r, k: r.xs.min() * r.a,
    ],
    "mapped": [
        lambda r, k: np.mean(r.xs**2),
        lambda r, k: np.maximum(r.xs - 8 * k, 0).sum(),
        lambda r, k: np.log(r.xs).mean() - k * r.a / 5,
    ],
    "filtered": [
        lambda r, k: (r.xs > r.a).sum(),
        lambda r, k: r.ws[r.xs > 8 * k].sum(),
        lambda r, k: (r.xs < 8 * k).mean() + r.a / 10,
    ],
    "paired": [
        lambda r, k: r.xs @ r.ws,
        lambda r, k: r.xs @ r.ws / r.ws.sum(),
        lambda r, k: np.max(r.xs / r.ws),
    ],
    "ordered": [
        lambda r, k: (np.diff(r.xs) > 0).sum(),
        lambda r, k: np.abs(np.diff(r.xs)).sum(),
        lambda r, k: reduce(lambda total, x: k * total + x, r.xs, 0),
    ],
    "timed": [
        lambda r, k: np.polyfit(r.ts, r.xs, 1)[0],
        lambda r, k: r.xs @ np.exp(-k * (r.ts[-1] - r.ts)),
        lambda r, k: (r.xs[-1] - r.xs[0]) / (r.ts[-1] - r.ts[0]),
    ],
    "branching": [
        lambda r, k: r.xs.max() if r.arm else r.xs.mean(),
        lambda r, k: r.a if r.xs.max() > 4 + 3 * k else r.ws.mean(),
        lambda r, k: r.xs[-1] if r.a > 8 * k else k * r.xs[0],
    ],
}


def draw(rng: np.random.Generator, count: int, lengths: tuple[int, int]) -> list[Row]:
    def row(length: int) -> Row:
        """Each list has its own level and spread. `ws` goes with `xs`, against it, or neither."""
        shares = rng.random(length)
        others = [shares, 1 - shares, rng.random(length)][rng.integers(3)]
        xs, ws = ((rng.uniform(0.5, 4) + rng.uniform(1, 6) * s).round(2) for s in (shares, others))
        times = rng.uniform(0.5, 2, length).cumsum().round(2)
        return Row(a=round(rng.uniform(2, 7), 2), arm=int(rng.integers(2)), xs=xs, ws=ws, ts=times)

    return [row(length) for length in rng.integers(lengths[0], lengths[1] + 1, count)]


def as_table(rows: list[Row]) -> pd.DataFrame:
    table = pd.DataFrame(map(vars, rows))
    return table.assign(
        **{n: [json.dumps(items.tolist()) for items in table[n]] for n in ("xs", "ws", "ts")}
    )


def error_of(misses: np.ndarray, truth: np.ndarray) -> float:
    """In deviations of the truth, without the worst 1% of rows, which may lie at a threshold."""
    squares = np.sort(np.nan_to_num(misses**2, nan=np.inf))[: -len(misses) // 100]
    return float(np.sqrt(squares.mean()) / truth.std())


def problem(form: Form, seed: int) -> tuple[pd.DataFrame, pd.DataFrame, np.ndarray]:
    """The training table, the new rows, and their true values."""
    rng = np.random.default_rng(seed)
    k, old, new = rng.uniform(0.3, 0.7), draw(rng, ROWS, (3, 8)), draw(rng, NEW_ROWS, (12, 20))
    signal, truth = (np.array([form(row, k) for row in rows], float) for rows in (old, new))
    noisy = signal + rng.normal(0, NOISE * signal.std(), ROWS)
    return as_table(old).assign(y=noisy), as_table(new), truth


def is_recovered(family: str, seed: int) -> bool:
    table, new, truth = problem(FAMILIES[family][seed % len(FAMILIES[family])], seed)
    with tempfile.TemporaryDirectory() as name:
        run = houdini.run(
            write_task(Path(name), table, INPUTS, "Real"), Path(name) / "run", report=False
        )
        formula, misses = run.program().formula, run.predict(new).prediction.to_numpy() - truth
    error = error_of(misses, truth)
    holds = bool(formula) and count_numbers(formula) <= MOST_NUMBERS and error <= TOLERANCE
    print(f"{family:10} {'ok  ' if holds else 'MISS'} {error:6.2f}  {formula}", flush=True)
    return holds


def time_ratio(family: str, seed: int) -> float:
    """CPU time, over that for a table of as many rows with 8 columns and a short law."""
    table = problem(FAMILIES[family][seed % len(FAMILIES[family])], seed)[0]
    rng = np.random.default_rng(seed)
    plain = pd.DataFrame(rng.uniform(1, 5, (ROWS, 8)), columns=list("abcdefgh"))
    law = plain.a * plain.b + np.log(plain.c)
    plain["y"], seconds = law + rng.normal(0, NOISE * law.std(), ROWS), []
    for rows, inputs in ((table, INPUTS), (plain, dict.fromkeys("abcdefgh", "Real"))):
        with tempfile.TemporaryDirectory() as name:
            task = write_task(Path(name), rows, inputs, "Real")
            seconds.append(measured("run", task, "--out", Path(name) / "run").cpu_seconds)
    print(f"{family:10} {seconds[0]:5.1f} s, and {seconds[1]:5.1f} s for a table", flush=True)
    return seconds[0] / seconds[1]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("families", nargs="*", default=list(FAMILIES))
    parser.add_argument("-n", "--problems", type=int, default=6)
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--time", action="store_true")
    args = parser.parse_args()
    seeds = range(args.first_seed, args.first_seed + args.problems)
    if args.time:
        ratios = [time_ratio(family, seeds[0] + n) for n, family in enumerate(args.families)]
        print(f"median ratio {np.median(ratios):.2f}, largest {max(ratios):.2f}")
        sys.exit(int(max(ratios) > MOST_TIME))
    counts = {name: sum(is_recovered(name, seed) for seed in seeds) for name in args.families}
    print(counts)
    sys.exit(int(min(counts.values()) < TARGET * len(seeds)))


if __name__ == "__main__":
    main()
