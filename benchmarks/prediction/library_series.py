"""Series of four tasks with one library: the last task's error with it, and without.

python benchmarks library_series [-n SERIES] [--first-seed S]

The first three have 1,500 rows and the last has 40. In every second series all share an index, and
in the others each has its own. Errors are on a wider range, as a share of the truth's spread.
"""

import argparse
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

import houdini

MOST_HARM = 1.25
INDICES = [
    "(8 - a) * b / c",
    "a * b / (c + 0.6 * d)",
    "a * exp(-0.8 * b / c)",
    "(a + 1.4 * b) / d**2",
    "a**1.4 * c**0.6 / b",
    "sqrt(a**2 + 2 * b**2) / (c + d)",
    "b * d / (1 + a * c)",
]
USES = ["index + e", "index * f", "2 * index - log(e)", "2 * sqrt(index) + 0.5 * f"]


def errors(seed: int) -> tuple[float, float, str]:
    rng = np.random.default_rng(seed)
    indices = rng.choice(INDICES, 4, replace=False)

    def draw(rows: int, task: int, low: float = 1, high: float = 3) -> pd.DataFrame:
        table = pd.DataFrame(rng.uniform(low, high, (rows, 6)), columns=list("abcdef"))
        index = table.eval(indices[task if seed % 2 else 0])
        return table.assign(y=table.assign(index=index).eval(USES[task]))

    with tempfile.TemporaryDirectory() as name:
        folder, runs = Path(name), []
        for number, rows in enumerate((1500, 1500, 1500, 40)):
            table = draw(rows, number)
            table["y"] += rng.normal(0, 0.1 * table.y.std(), rows)
            task = houdini.make_task(table, dict.fromkeys("abcdef", "Real"), {"y": "Real"})
            runs.append(
                houdini.run(task, folder / str(number), library=folder / "library", report=False)
            )
        wider, alone = draw(1000, 3, 0.7, 4.5), houdini.run(task, folder / "alone", report=False)
        misses = (
            run.predict(wider).prediction.fillna(np.inf) - wider.y for run in (runs[-1], alone)
        )
        helped, unhelped = (np.sqrt((miss**2).mean()) / wider.y.std() for miss in misses)
    return helped, unhelped, runs[-1].program().program


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("-n", "--series", type=int, default=20)
    parser.add_argument("--first-seed", type=int, default=0)
    args, harmed = parser.parse_args(), 0
    for seed in range(args.first_seed, args.first_seed + args.series):
        helped, alone, program = errors(seed)
        harmed += helped > MOST_HARM * alone
        kind = "unrelated" if seed % 2 else "related"
        print(f"{kind:10} {helped:.3f} against {alone:.3f}  {program}", flush=True)
    print(f"harmed in {harmed} of {args.series}")
    sys.exit(int(harmed > 0))


if __name__ == "__main__":
    main()
