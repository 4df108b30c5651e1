"""How often the default method certifies a false cause on the problems of `hard_problems.py`.

python benchmarks error_rate [-n 100]
"""

import argparse
import statistics
import sys

import houdini
from causes.score import tolerated
from simulations import hard_problems


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("-n", "--problems", type=int, default=100)
    count, falses = parser.parse_args().problems, []
    for family in hard_problems.FAMILIES:
        false, recalls, jaccards = 0, [], []
        for problem in (hard_problems.make(family, seed) for seed in range(count)):
            found = houdini.find_causes(problem.table, "y", "site", **problem.columns)
            certified, plausible, causes = (
                set(found.certified),
                set(found.plausible),
                problem.causes,
            )
            false += bool(certified - causes)
            recalls.append(len(certified & causes) / len(causes))
            jaccards.append(len(plausible & causes) / len(plausible | causes))
        falses.append(false)
        print(
            f"{family:12} false cause {false}/{count}  recall {statistics.fmean(recalls):.2f}  "
            f"jaccard {statistics.fmean(jaccards):.2f}",
            flush=True,
        )
    print(f"in all: false cause {sum(falses)}/{count * len(falses)}")
    if max(falses) > tolerated(count) or sum(falses) > tolerated(count * len(falses)):
        sys.exit("short of target")


if __name__ == "__main__":
    main()
