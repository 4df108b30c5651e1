"""Pairs of digits with only a rule's value: how many new pairs the top program gets exactly.

python benchmarks digit_pairs MNIST_FOLDER [RULE...] [-n SEEDS] [--reuse]

With --reuse, a product from 200 pairs follows each run, with the library that it wrote.
"""

import argparse
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

import houdini
from houdini.tasks.builtin.mnist import load_digits

PAIRS, FEW_PAIRS, NEW_PAIRS, TARGET = 3000, 200, 2000, 0.93
RULES = {
    "sum": np.add,
    "product": np.multiply,
    "difference": np.subtract,
    "distance": lambda a, b: abs(a - b),
    "larger": np.maximum,
    "number": lambda a, b: 10 * a + b,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("mnist")
    parser.add_argument("rules", nargs="*", default=["sum"])
    parser.add_argument("-n", "--seeds", type=int, default=3)
    parser.add_argument("--reuse", action="store_true")
    args = parser.parse_args()
    digits, figures = load_digits(args.mnist), []

    def exact(rule: str, old: np.ndarray, new: np.ndarray, folder: Path, seed: int) -> float:
        known, unseen = (
            pd.DataFrame({"a": [*digits.pixels[a]], "b": [*digits.pixels[b]]}).assign(
                y=RULES[rule](*digits.labels[[a, b]].astype(int))
            )
            for a, b in (old.T, new.T)
        )
        task = houdini.make_task(known, dict.fromkeys("ab", "Image[1, 28, 28]"), {"y": "Real"})
        library = folder.parent / "library" if args.reuse else None
        run = houdini.run(task, folder, seed=seed, library=library, report=False)
        share = (abs(run.predict(unseen).prediction - unseen.y) < 0.01).mean()
        print(f"{rule}, {len(old)} pairs: {share:.1%}  {run.program().program}", flush=True)
        return share

    for rule in args.rules:
        for seed in range(args.seeds):
            pairs = np.random.default_rng(seed).permutation(len(digits.labels)).reshape(-1, 2)
            old, few, new, _ = np.split(pairs, np.cumsum([PAIRS, FEW_PAIRS, NEW_PAIRS]))
            with tempfile.TemporaryDirectory() as name:
                figures.append(exact(rule, old, new, Path(name, "first"), seed))
                if args.reuse:
                    figures.append(exact("product", few, new, Path(name, "second"), seed))
    sys.exit(int(min(figures) < TARGET))


if __name__ == "__main__":
    main()
