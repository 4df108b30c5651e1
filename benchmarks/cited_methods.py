"""Competing experts, analysis by synthesis, concepts and hybrids, each against its targets.

python benchmarks/cited_methods.py MNIST_FOLDER [--seeds N] [--first-seed S] [--methods NAME ...]

It exits with an error on any miss. Fashion-MNIST comes from Debian's package, or is downloaded.
"""

import argparse
import sys
import tempfile
import time
from pathlib import Path

from cited import concepts, experts, hybrids, synthesis
from houdini.tasks.builtin.mnist import load_digits

METHODS = {"experts": experts, "synthesis": synthesis, "concepts": concepts, "hybrids": hybrids}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("mnist", type=Path)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--methods", nargs="+", choices=METHODS, default=list(METHODS))
    parser.add_argument("--keep", type=Path, help="A folder for the runs and their pages.")
    args, misses = parser.parse_args(), []
    digits = load_digits(args.mnist)
    for name in args.methods:
        results = []
        for seed in range(args.first_seed, args.first_seed + args.seeds):
            with tempfile.TemporaryDirectory() as temporary:
                (folder := Path(args.keep or temporary) / f"{name}-{seed}").mkdir(parents=True)
                start = time.perf_counter()
                results.append(METHODS[name].measure(digits, seed, folder))
            figures = ", ".join(f"{key} {value:.3g}" for key, value in results[-1].items())
            print(
                f"{name}, seed {seed}, {time.perf_counter() - start:.0f} s: {figures}", flush=True
            )
        misses += [
            f"{name}: {target}" for target, holds in METHODS[name].targets(results) if not holds
        ]
    if misses:
        sys.exit("missed:\n" + "\n".join(misses))


if __name__ == "__main__":
    main()
