"""How many experiments each policy of active ICP needs to certify every cause, beside chance.

python benchmarks active_icp [-n 20]
"""

import argparse
import statistics
import sys

import numpy as np
import pandas as pd

import houdini

ROUNDS = 12
POLICIES = {
    "random": (),
    "empty-set": ("empty-set",),
    "ratio": ("ratio",),
    "markov": ("markov",),
    "all three": ("empty-set", "ratio", "markov"),
}


class Simulator:
    """A random linear system. An experiment shifts one variable."""

    def __init__(self, seed: int, inputs: int = 8, rows: int = 300) -> None:
        self.rng, self.rows, size = np.random.default_rng(seed), rows, inputs + 1
        edges, target = np.triu(self.rng.random((size, size)) < 0.25, 1), size // 2
        edges[:, target] = False
        edges[self.rng.choice(target, 2, replace=False), target] = edges[target, -1] = True
        weights = edges * self.rng.uniform(0.5, 1, edges.shape)
        self.effects = np.linalg.inv(np.eye(size) - weights)
        self.names = [f"x{number}" for number in self.rng.permutation(size)]
        self.names[target] = "y"
        self.causes = {self.names[parent] for parent in np.flatnonzero(edges[:, target])}

    def __call__(self, shifted: str | None = None) -> pd.DataFrame:
        noise = self.rng.normal(size=(self.rows, len(self.names)))
        noise += 3 * (np.array(self.names) == shifted)
        return pd.DataFrame(noise @ self.effects, columns=self.names)[sorted(self.names)]


def experiments_needed(seed: int, policies: tuple[str, ...], inputs: int = 8) -> int:
    """A campaign that never certifies exactly the causes counts as one more than the limit."""
    simulator = Simulator(seed, inputs)
    campaign = houdini.active_icp(
        simulator(), "y", simulator, rounds=ROUNDS, policies=policies, seed=seed
    )
    found = [set(names) == simulator.causes for names in campaign.certified]
    return [*found, *[False] * (ROUNDS - len(found)), True].index(True) + 1


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("-n", "--simulations", type=int, default=20)
    seeds, means = range(parser.parse_args().simulations), {}
    for name, policies in POLICIES.items():
        needed = [experiments_needed(seed, policies) for seed in seeds]
        means[name], error = statistics.fmean(needed), statistics.stdev(needed) / len(needed) ** 0.5
        print(f"{name:10} {means[name]:.1f} ± {error:.1f} experiments", flush=True)
    if means["all three"] >= means["random"]:
        sys.exit("short of target")


if __name__ == "__main__":
    main()
