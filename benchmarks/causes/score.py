"""Score the `houdini` command on problems whose causes are known.

python benchmarks score                          # every family, `houdini causes`, 40 problems each
python benchmarks score linear --command run -n 10
"""

from __future__ import annotations

import argparse
import json
import math
import statistics
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

from driver import houdini
from simulations.problems import FAMILIES, Problem, make

ALPHA = 0.05

# The least mean recall of the certified causes, and mean Jaccard index of the plausible ones.
TARGETS = {
    "linear": (0.88, 0.93),
    "nonlinear": (0.75, 0.85),
    "binary": (0.85, 0.90),
    "survival": (0.80, 0.88),
    "wide": (0.85, 0.88),
    "hidden": (0.35, 0.65),
    "broken": (0.0, 0.0),
    "curved-binary": (0.75, 0.88),
    "curved-survival": (0.75, 0.85),
    "unmoved": (0.0, 0.0),
}
# The status that at least 90% of a family's problems must end in.
STATUSES = {"broken": "no_invariant_set", "unmoved": "undetermined"}


@dataclass(frozen=True)
class Score:
    false_cause: bool
    recall: float
    jaccard: float
    status: str
    seconds: float


def ask(command: str, problem: Problem) -> dict:
    """Run the product on one problem and return its `causes` object."""
    with tempfile.TemporaryDirectory() as folder:
        task, out = problem.write(Path(folder)), Path(folder) / "run"
        if command == "causes":
            return json.loads(houdini("causes", task, "--json"))
        houdini("run", task, "--out", out)
        return json.loads((out / "result.json").read_text(encoding="utf-8"))["causes"]


def score(command: str, family: str, seed: int) -> Score:
    problem = make(family, seed)
    start = time.perf_counter()
    causes = ask(command, problem)
    certified, plausible = set(causes["certified"]), set(causes["plausible"])
    if not certified <= plausible:
        sys.exit(f"{family} {seed}: a certified cause is missing from the plausible ones")
    # With an unrecorded confounder, invariance can vouch for ancestors only.
    allowed = problem.ancestors if FAMILIES[family].hidden else problem.parents
    return Score(
        false_cause=bool(certified - allowed),
        recall=len(certified & problem.parents) / len(problem.parents),
        jaccard=len(plausible & problem.parents) / len(plausible | problem.parents),
        status=causes["status"],
        seconds=time.perf_counter() - start,
    )


def tolerated(problems: int) -> int:
    """How many runs with a false cause a test at level ALPHA stays within, 97.5% of the time."""
    mass = 0.0
    for count in range(problems + 1):
        mass += math.comb(problems, count) * ALPHA**count * (1 - ALPHA) ** (problems - count)
        if mass >= 0.975:
            return count
    return problems


def report(family: str, scores: list[Score]) -> bool:
    """Print one family's line and say whether it meets its targets."""
    false = sum(s.false_cause for s in scores)
    recall = statistics.fmean(s.recall for s in scores)
    jaccard = statistics.fmean(s.jaccard for s in scores)
    refused = statistics.fmean(s.status == "no_invariant_set" for s in scores)
    least_recall, least_jaccard = TARGETS[family]
    holds = false <= tolerated(len(scores)) and recall >= least_recall and jaccard >= least_jaccard
    if family in STATUSES:
        holds = holds and statistics.fmean(s.status == STATUSES[family] for s in scores) >= 0.9
    print(
        f"{family:15} false cause {false}/{len(scores)}  recall {recall:.2f}  "
        f"jaccard {jaccard:.2f}  no invariant set {refused:.0%}  "
        f"{statistics.median(s.seconds for s in scores):.1f} s  {'ok' if holds else 'SHORT'}",
        flush=True,
    )
    return holds


def shortfalls(command: str, families: list[str], seeds: range) -> list[str]:
    """Score the families, and name what misses its target."""
    short, promised = [], []
    for family in families:
        scores = [score(command, family, seed) for seed in seeds]
        if not report(family, scores):
            short.append(family)
        if not (FAMILIES[family].hidden or FAMILIES[family].broken):
            promised += scores
    false = sum(s.false_cause for s in promised)
    print(f"where the assumptions hold: false cause {false}/{len(promised)}")
    if false > tolerated(len(promised)):
        short.append("the pooled error rate")
    return short


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("families", nargs="*", default=list(FAMILIES))
    parser.add_argument("--command", choices=["causes", "run"], default="causes")
    parser.add_argument("-n", "--problems", type=int, default=40)
    parser.add_argument("--first-seed", type=int, default=0)
    args = parser.parse_args()
    seeds = range(args.first_seed, args.first_seed + args.problems)
    if short := shortfalls(args.command, args.families, seeds):
        sys.exit(f"short of target: {', '.join(short)}")


if __name__ == "__main__":
    main()
