"""ε-ICP beside plain training, where environments fix the causes while a spurious input varies.

python benchmarks held_causes [-n SEEDS]

Two causes give the outcome, which gives the spurious input. In three experiments the causes are
fixed, and the spurious input is set at random. So it is at the new site, whose error is the figure.
"""

import argparse
import tempfile

import numpy as np
import pandas as pd

import houdini

OBSERVED, IN_AN_EXPERIMENT, NOISE = 3000, 100, 0.3
SETTINGS = {
    "plain training": {"objective": "erm"},
    "its batches, with no penalty": {"penalty": 0.0},
    "ε-ICP, default penalty": {},
    "ε-ICP, the paper's penalty": {"penalty": 5.0},
}


def draw(rng: np.random.Generator, rows: int, site: str) -> pd.DataFrame:
    causes = rng.normal(size=(2, 1 if site.startswith("experiment") else rows)) + np.zeros(rows)
    y = causes[0] + np.tanh(2 * causes[1]) + rng.normal(0, NOISE, rows)
    spurious = rng.normal(y, 0.1) if site == "observed" else rng.normal(0, 1.3, rows)
    return pd.DataFrame(
        {"a": causes[0], "b": causes[1], "spurious": spurious, "y": y, "site": site}
    )


def error(training: dict[str, object], seed: int) -> float:
    rng = np.random.default_rng(seed)
    experiments = [draw(rng, IN_AN_EXPERIMENT, f"experiment {n}") for n in range(3)]
    table, new = pd.concat([draw(rng, OBSERVED, "observed"), *experiments]), draw(rng, 3000, "new")
    task = houdini.make_task(
        table,
        dict.fromkeys(["a", "b", "spurious"], "Real"),
        {"y": "Real"},
        data={"environment": "site"},
        search={"program": "mlp(columns)"},
        training={**training, "refit": False},
    )
    with tempfile.TemporaryDirectory() as folder:
        predicted = houdini.run(task, folder, seed=seed, report=False).predict(new).prediction
    return float(abs(predicted - new.y).mean())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("-n", "--seeds", type=int, default=4)
    seeds = range(parser.parse_args().seeds)
    for name, training in SETTINGS.items():
        errors = [error(training, seed) for seed in seeds]
        print(f"{name:30} {np.mean(errors):.3f} ± {np.std(errors):.3f}", flush=True)
    print(f"{'the true function':30} {NOISE * np.sqrt(2 / np.pi):.3f}")


if __name__ == "__main__":
    main()
