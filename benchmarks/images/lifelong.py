"""What a library gains: HOUDINI's task sequences, and Intervened MNIST's Y1 after Y0.

python benchmarks lifelong MNIST_FOLDER [long] [across] [path] [y1] [--seeds 3] [--workers 2]

Each worker has one thread, and times are its CPU seconds.
"""

import argparse
import shutil
import sys
import tempfile
import time
from collections import defaultdict
from concurrent.futures import ProcessPoolExecutor, as_completed
from functools import partial
from multiprocessing import get_context
from pathlib import Path

import numpy as np
import torch
from safetensors.torch import load
from threadpoolctl import threadpool_limits

import houdini
from houdini.library.modules.backbones import Backbone
from houdini.library.store.folder import Store
from houdini.library.trained import TrainedModule
from houdini.tasks.builtin import intervened_mnist, lifelong
from houdini.tasks.builtin.mnist import load_digits
from images.recurrent import baseline_rmse

IRRELEVANT = 50
IRRELEVANT_UPDATES = 40
TARGETS = {
    "long": {
        "counting halves the LSTM's RMSE": lambda m: m["count"] <= m["count, scratch"] / 2,
        "counting beats fine-tuning": lambda m: m["count"] < m["count, fine-tuned"],
        "summing halves the LSTM's RMSE": lambda m: m["sum"] <= m["sum, scratch"] / 2,
        "summing beats fine-tuning": lambda m: m["sum"] < m["sum, fine-tuned"],
        "the digits' counter counts garments": lambda m: m["counter reused"] == 1,
        "the first task is not forgotten": lambda m: m["first task unchanged"] == 1,
        "the right module is found in a crowd": lambda m: m["found in a crowd"] == 1,
        "a crowd at most triples the time": lambda m: m["crowd seconds"] <= 3 * m["alone seconds"],
    },
    "across": {"the digits' counter teaches a CNN on garments": lambda m: m["counter taught"] == 1},
    "path": {"shortest path beats the LSTM": lambda m: m["path"] < m["path, scratch"]},
    "y1": {
        "Y1 reuses the CNN": lambda m: m["CNN reused"] == 1,
        "it takes half the time": lambda m: m["with seconds"] <= m["without seconds"] / 2,
        "its error is no worse": lambda m: m["with error"] <= m["without error"],
    },
}


def timed_run(task, out, seed, library=None):
    start = time.process_time()
    run = houdini.run(task, out, seed=seed, library=library)
    seconds, pick = time.process_time() - start, run.result.programs[0]
    print(
        f"seed {seed}, {run.result.data.outcome}: {pick.program}, test loss {pick.loss.test:.4f}, "
        f"{seconds:.0f} s {run.result.timings}",
        flush=True,
    )
    return run, seconds


def rmse(run):
    return run.result.programs[0].metrics["rmse"].test


def written(sequence, mnist, folder, seed):
    steps = lifelong.SEQUENCES[sequence]
    return lifelong.write_tasks(steps, folder, lifelong.load_domains(steps, mnist, None), seed)


def cnn_of(library, name):
    entry, weights = Store(library).read(name)
    return TrainedModule(entry.architecture, load(weights)).network_state()


def long(mnist, folder, seed):
    tasks, library = written("long", mnist, folder, seed), folder / "library"
    first, _ = timed_run(tasks[0], folder / "1", seed, library)
    lines = tasks[0].with_suffix(".csv").read_text(encoding="utf-8").splitlines()
    (folder / "some.csv").write_text("\n".join(lines[:1] + lines[-10_000:]), encoding="utf-8")
    before = first.predict(folder / "some.csv")
    shutil.copytree(library, folder / "crowd")
    runs = {}
    for number, task in enumerate(tasks[1:], start=2):
        run, seconds = timed_run(task, folder / str(number), seed, library)
        runs[run.result.data.outcome] = task, run, seconds
    after = houdini.load_run(first.folder).predict(folder / "some.csv")
    found = {"first task unchanged": before.equals(after)}
    for name, outcome, earlier in (("count", "count_3", "is_3"), ("sum", "total", "digit")):
        task, run, _ = runs[outcome]
        found[name] = rmse(run)
        found[f"{name}, scratch"] = baseline_rmse(houdini.load_task(task), seed)
        start = cnn_of(library, earlier)
        found[f"{name}, fine-tuned"] = baseline_rmse(houdini.load_task(task), seed, start)
    found["counter reused"] = "count_3" in runs["count_bag"][1].result.library.used
    found["count bags"] = rmse(runs["count_bag"][1])
    add_irrelevant(houdini.Library(folder / "crowd"), load_digits(mnist), seed)
    crowded, seconds = timed_run(tasks[1], folder / "crowded", seed, folder / "crowd")
    assert len(crowded.result.library.offered) == IRRELEVANT + 1
    found["found in a crowd"] = crowded.result.library.used == ["is_3"]
    return found | {"crowd seconds": seconds, "alone seconds": runs["count_3"][2]}


def add_irrelevant(library, digits, seed):
    """Recognisers of random sets of other digits, with the type and the meaning of `is_3`."""
    build = partial(Backbone, "small", (1, 28, 28), 1, False)
    houdini.register_primitive("recogniser", "Image[1, 28, 28] -> Bool", build, search=False)
    rng, train = np.random.default_rng(seed), np.flatnonzero(digits.parts == 0)
    for number in range(IRRELEVANT):
        wanted = rng.choice([0, 1, 2, 4, 5, 6, 7, 8, 9], rng.integers(1, 5), replace=False)
        network = build()
        optimiser = torch.optim.Adam(network.parameters(), 0.003)
        for _ in range(IRRELEVANT_UPDATES):
            rows = rng.choice(train, 32)
            scores = network(torch.from_numpy(digits.pixels[rows, None]) / 255)[:, 0]
            labels = torch.from_numpy(np.isin(digits.labels[rows], wanted)).float()
            optimiser.zero_grad()
            torch.nn.functional.binary_cross_entropy_with_logits(scores, labels).backward()
            optimiser.step()
        library.add_network(f"other_{number}", network, "recogniser", reads="handwritten digit")


def across(mnist, folder, seed):
    """HOUDINI's own test of the counter: garments are counted with no recogniser for them."""
    for number, task in enumerate(written("counting-across", mnist, folder, seed)[:3], start=1):
        run, _ = timed_run(task, folder / str(number), seed, folder / "library")
    return {"counter taught": "count_3" in run.result.library.used, "across": rmse(run)}


def path(mnist, folder, seed):
    cost, grids = written("shortest-path", mnist, folder, seed)
    timed_run(cost, folder / "1", seed, folder / "library")
    run, _ = timed_run(grids, folder / "2", seed, folder / "library")
    return {
        "path": rmse(run),
        "path, scratch": baseline_rmse(houdini.load_task(grids), seed),
        "path, constant": run.result.baseline.metrics["rmse"].test,
    }


def y1(mnist, folder, seed):
    digits, library = load_digits(mnist), folder / "library"
    earlier = intervened_mnist.write_task(folder / "y0", 2 * seed, digits, "y0")
    task = intervened_mnist.write_task(folder / "y1", 2 * seed + 1, digits, "y1")
    timed_run(earlier, folder / "y0", seed, library)
    found = {}
    for name, given in (("without", None), ("with", library)):
        run, found[f"{name} seconds"] = timed_run(task, folder / name, seed, given)
        found[f"{name} error"] = run.result.programs[0].loss.test
    assert not run.result.library.warnings
    return found | {"CNN reused": "image_reader" in run.result.library.used}


def measure(part, mnist, seed):
    torch.set_num_threads(1)
    with tempfile.TemporaryDirectory() as folder, threadpool_limits(1):
        parts = {"long": long, "across": across, "path": path, "y1": y1}
        return part, seed, parts[part](mnist, Path(folder), seed)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("mnist", type=Path)
    parser.add_argument("parts", nargs="*", help=f"of {', '.join(TARGETS)}; all by default")
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--workers", type=int, default=2)
    options = parser.parse_args()
    parts, figures = options.parts or list(TARGETS), defaultdict(list)
    with ProcessPoolExecutor(options.workers, get_context("spawn")) as pool:
        jobs = [
            pool.submit(measure, part, options.mnist, seed)
            for part in parts
            for seed in range(options.seeds)
        ]
        for job in as_completed(jobs):
            part, seed, found = job.result()
            print(f"{part}, seed {seed}: {found}", flush=True)
            for name, value in found.items():
                figures[name].append(float(value))
    means = {name: float(np.mean(values)) for name, values in figures.items()}
    for name, mean in means.items():
        print(f"{name}: {mean:.4g}")
    missed = [name for part in parts for name, met in TARGETS[part].items() if not met(means)]
    sys.exit(f"short of target: {'; '.join(missed)}" if missed else None)


if __name__ == "__main__":
    main()
