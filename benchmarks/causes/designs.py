"""The verdict and its intervals in ordinary study designs.

python benchmarks designs                # every group, 20 problems of each design
python benchmarks designs trials -n 5

A refusal counts as a run that certifies nothing.
"""

import argparse
import sys
import zlib
from collections.abc import Callable, Mapping
from functools import partial
from statistics import fmean
from typing import NamedTuple

import numpy as np

import houdini
from causes.score import ALPHA, tolerated
from simulations.designs import (
    Problem,
    binary,
    case_control,
    cluster_trial,
    confounded,
    costs,
    daily,
    dichotomised,
    ecological,
    heavy_tails,
    indication,
    inputs_missing,
    many_weak,
    noisy_cause,
    offsetting_effect,
    outcome_missing,
    repeated,
    shifted,
    stepped_wedge,
    three_effects,
    unequal_costs,
    varying_slopes,
    waning_hazard,
)


class Group(NamedTuple):
    """Designs, with the least mean recall, Jaccard index and coverage of the causes' intervals."""

    designs: Mapping[str, Callable[..., Problem]]
    recall: float = 0.0
    jaccard: float = 0.0
    coverage: float = 0.0


GROUPS = {
    "benign": Group(
        {
            "control": shifted,
            "control-binary": binary,
            "heavy-tails": heavy_tails,
            "lognormal": costs,
            "zero-inflated": partial(costs, zeros=True),
            "waning-hazard": waning_hazard,
            "varying-slopes": varying_slopes,
        },
        recall=0.55, jaccard=0.92, coverage=0.88,
    ),
    "shifts": Group(
        {
            "6-sites": partial(shifted, shift=0.2),
            "mild-mix": partial(shifted, shift=0.2, mix=0.2),
            "2-sites": partial(shifted, shift=0.3, sites=2),
            "3-sites": partial(shifted, shift=0.3, sites=3),
            "ecological": ecological,
            "site-noise": partial(ecological, sites=12, within=0, correlation=0),
            "offsetting-effect": offsetting_effect,
            "three-effects": three_effects,
        },
        recall=0.05, jaccard=0.9, coverage=0.9,
    ),
    "gaps": Group(
        {
            "y-missing-by-cause": outcome_missing,
            "x-missing-by-input": inputs_missing,
            "x-missing-by-y": partial(inputs_missing, by="y"),
        },
        recall=0.6, jaccard=0.9, coverage=0.9,
    ),
    "dependent-rows": Group({"repeated": repeated, "daily": daily}, jaccard=0.7, coverage=0.85),
    "trials": Group(
        {
            "cluster": cluster_trial,
            "cluster-declared": partial(cluster_trial, ward="group"),
            "12-clusters": partial(cluster_trial, ward="group", wards=12, effect=0.4),
            "stepped-wedge": stepped_wedge,
            "unequal-costs": unequal_costs,
        },
        coverage=0.9,
    ),
    "unrecorded": Group(
        {
            "noisy-proxy": partial(noisy_cause, proxy=True),
            "dichotomised": dichotomised,
            "confounder-moved": confounded,
            "confounder-still": partial(confounded, moved=False),
            "indication": indication,
            "case-control": case_control,
        },
        recall=0.2,
    ),
    "many-inputs": Group({"weak-14": partial(many_weak, inputs=14)}, jaccard=0.5),
}  # fmt: skip


class Score(NamedTuple):
    false_cause: bool
    recall: float
    jaccard: float
    covered: list[bool]


def score(name: str, design: Callable[..., Problem], seed: int) -> Score:
    problem = design(np.random.default_rng([seed, zlib.crc32(name.encode())]))
    try:
        found = houdini.find_causes(problem.frame, "y", **problem.arguments)
    except houdini.HoudiniError:
        return Score(False, 0.0, 0.0, [])
    true, certified, plausible = set(problem.causes), set(found.certified), set(found.plausible)
    sizes = {"arm": 0.0} | problem.causes
    covered = [
        effect.interval[0] <= sizes[effect.variable] <= effect.interval[1]
        for effect in found.effects
        if sizes.get(effect.variable) is not None and effect.measure == "difference"
    ]
    jaccard = len(plausible & true) / len(plausible | true)
    return Score(bool(certified - true), len(certified & true) / len(true), jaccard, covered)


def shortfalls(groups: Mapping[str, Group], seeds: range) -> list[str]:
    short = []
    for label, group in groups.items():
        scores = []
        for name, design in group.designs.items():
            own = [score(name, design, seed) for seed in seeds]
            if (false := sum(s.false_cause for s in own)) > tolerated(len(own)):
                short.append(f"{name}: {false} false")
            scores += own
        covered = [is_covered for s in scores for is_covered in s.covered]
        false = sum(s.false_cause for s in scores)
        figures = {
            "recall": fmean(s.recall for s in scores),
            "jaccard": fmean(s.jaccard for s in scores),
            "coverage": fmean(covered or [0]),
        }
        print(
            f"{label:15} false {false}/{len(scores)}",
            *(f"{k} {v:.2f}" for k, v in figures.items()),
            sep="  ",
            flush=True,
        )
        short += [f"{label}: {k} {v:.2f}" for k, v in figures.items() if v < getattr(group, k)]
        if false > max(ALPHA * len(scores), tolerated(len(seeds))):
            short.append(f"{label}: {false} false")
    return short


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("groups", nargs="*", default=list(GROUPS))
    parser.add_argument("-n", "--problems", type=int, default=20)
    parser.add_argument("--first-seed", type=int, default=0)
    args = parser.parse_args()
    seeds = range(args.first_seed, args.first_seed + args.problems)
    if short := shortfalls({name: GROUPS[name] for name in args.groups}, seeds):
        sys.exit(f"short of target: {'; '.join(short)}")


if __name__ == "__main__":
    main()
