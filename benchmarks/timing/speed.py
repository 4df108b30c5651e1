"""Houdini's speed beside another commit's and a plain PyTorch loop, and on larger data.

python benchmarks speed [PART...] [--data DATA_FOLDER] [--against COMMIT] [--at-least RATIO]

All parts but `workers` and `tests` run on one thread.
"""

import argparse
import io
import json
import statistics
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import redirect_stdout, suppress
from functools import partial
from itertools import islice
from pathlib import Path
from unittest.mock import patch

import numpy as np
import torch
from threadpoolctl import threadpool_limits

import houdini
from causes.linear_icp import make
from driver import measured
from houdini import cli
from houdini.common.seeds import seed_for
from houdini.formulas.structure import best_first
from houdini.language.checker import check
from houdini.language.primitives import NETWORK_PRIMITIVES
from houdini.library.compiler import Population
from houdini.library.modules.backbones import Backbone
from houdini.synthesis.training.data import encode
from houdini.synthesis.training.hyperparameters import hyperparameters_for
from houdini.synthesis.training.trainer import train
from houdini.tasks.builtin.mnist import load_digits
from houdini.tasks.data.dataset import load_dataset
from timing import against, growth, plain_loop, sizes
from timing.tables import Finding, study, written

IMAGE_UPDATES = 400
# The plain loop trains networks, so comparisons with it leave formulas out.
PRIMITIVES = [name for name in NETWORK_PRIMITIVES if name != "spline"]
NETWORKS = f"[search]\nprimitives = {PRIMITIVES}\n"


def timed(work: Callable[[], object]) -> float:
    start = time.process_time()
    work()
    return time.process_time() - start


def steps(folder: Path) -> Iterator[Finding]:
    task = written(study(), folder, "[training]\nlearning_rate = 0.01")  # so batches stay at 64
    dataset = load_dataset(houdini.load_task(task), 0)
    data, hyperparameters, members = encode(dataset)[1], hyperparameters_for(dataset), 64
    program = check("mlp(columns)", data.scope)
    plain_loop.train(program, data, hyperparameters, 5, 0)  # both import more on first use
    train(Population([program], [0], data.layout), data, hyperparameters, 5, 0)
    population = Population([program] * members, range(members), data.layout)
    ours = timed(partial(train, population, data, hyperparameters, 300, 0))
    plain = sum(
        timed(partial(plain_loop.train, program, data, hyperparameters, 300, n))
        for n in range(members)
    )
    rates = f"{300 * members / ours:,.0f} against {300 * members / plain:,.0f}"
    yield f"steps a CPU second: {rates}, {plain / ours:.1f} times", plain / ours >= 10


def search(folder: Path) -> Iterator[Finding]:
    task = houdini.load_task(written(study(), folder, NETWORKS + "programs = 100\n"))
    ours, result = whole_run(task, folder)
    dataset = load_dataset(task, seed_for(0, "split"))
    data, hyperparameters, settings = (
        encode(dataset)[1],
        hyperparameters_for(dataset),
        task.spec.training,
    )
    start, losses, rows = time.process_time(), {}, data.split.validation
    for attempt in result.search.candidates:
        program = check(attempt.program, data.scope)
        fits = [
            plain_loop.train(program, data, hyperparameters, hyperparameters.steps, n)
            for n in range(settings.seeds)
        ]
        errors = (torch.stack(fits).mean(dim=0) - torch.from_numpy(data.targets.values))[rows].abs()
        losses[program] = data.targets.loss_scale * float(errors.mean())
    plain, best = time.process_time() - start, result.programs[0]
    yield (
        f"{len(losses)} candidates: {ours:.1f} s against {plain:.0f} s, {plain / ours:.1f} times",
        plain / ours >= 20,
    )
    # A program that reads the outcome's effect has a lower loss, and is never the pick.
    alike = min(loss for program, loss in losses.items() if program.reads == set(best.reads))
    kept = min(program.loss.validation for program in result.programs)
    excess = best.loss.validation / alike - 1, kept / min(losses.values()) - 1
    yield (
        f"the pick's loss is {excess[0]:+.1%} from the best on its inputs, and the best kept "
        f"{excess[1]:+.1%} from the best of all",
        max(excess) <= 0.02,
    )


def whole_run(task: houdini.Task, folder: Path):
    """The CPU seconds of all that a run does but draw its report, once torch is loaded."""
    start = time.process_time()
    result = houdini.run(task, folder / "run", device="cpu", report=False).result
    return time.process_time() - start, result


def images(folder: Path) -> Iterator[Finding]:
    digits, table = load_digits(), study(5000)
    table = table.assign(
        image=list(digits.pixels), digit=digits.labels, y=table.y + digits.labels / 3
    )
    image = {"type": "Image[1, 28, 28]", "visible": {"digit": "Category"}}
    task = houdini.make_task(
        table,
        {"image": image} | {f"x{n}": "Real" for n in range(6)},
        {"y": "Real"},
        data={"environment": "site"},
        search={"primitives": PRIMITIVES},
        training={"image_steps": IMAGE_UPDATES},
    )
    ours, result = whole_run(task, folder)
    dataset = load_dataset(task, seed_for(0, "split"))
    data, hyperparameters, settings = (
        encode(dataset)[1],
        hyperparameters_for(dataset),
        task.spec.training,
    )
    pixels, labels = (
        torch.from_numpy(digits.pixels[:, None]),
        torch.from_numpy(digits.labels).long(),
    )
    reading, fitting = [], []
    for attempt in result.search.candidates:
        reader = Backbone("small", (1, 28, 28), 10, pretrained=False)
        reading.append(
            timed(partial(plain_loop.train_reader, reader, pixels, labels, IMAGE_UPDATES))
        )
        fit = partial(plain_loop.train, check(attempt.program, data.scope), data, hyperparameters)
        fitting += [timed(partial(fit, hyperparameters.steps, n)) for n in range(settings.seeds)]
    plain, shared = sum(reading) + sum(fitting), reading[0] + sum(fitting)
    yield (
        f"{len(reading)} candidates with images: {ours:.1f} s against {plain:.0f} s, "
        f"{plain / ours:.1f} times ({shared / ours:.1f} times if the loop trains one CNN for all)",
        plain / ours >= 10,
    )


def enumeration(folder: Path) -> Iterator[Finding]:
    signatures = {"a table": None, "a list of images": 'xs = "List[Image[1, 28, 28]]"'}
    for name, inputs in signatures.items():
        task, programs = written(study(10), folder, "[search]\nmax_size = 20\n"), set[str]()
        if inputs:
            text = task.read_text()
            task.write_text(text[: text.index("x0")] + inputs + text[text.index("\n[outcome]") :])
        seconds = timed(partial(programs.update, islice(houdini.enumerate_programs(task), 50_000)))
        rate = len(programs) / seconds
        yield f"{len(programs):,} distinct programs on {name}: {rate:,.0f} a second", rate >= 5000


def fits(folder: Path) -> Iterator[Finding]:
    """The constants of the edited formulas of a default `houdini run`, on 3,000 rows."""
    fit, seconds = best_first.fit, list[float]()

    def counted(*arguments: object) -> object:
        start, found = time.process_time(), fit(*arguments)
        seconds.append(time.process_time() - start)
        return found

    line = ["houdini", "run", str(written(study(), folder)), "--out", str(folder / "run")]
    with (
        patch.object(best_first, "fit", counted),
        patch.object(sys, "argv", line),
        redirect_stdout(io.StringIO()),
        suppress(SystemExit),
    ):
        cli.main()
    rate = len(seconds) / sum(seconds)
    yield f"{len(seconds):,} fits of constants: {rate:,.0f} a second", rate >= 1000


def icp(folder: Path) -> Iterator[Finding]:
    _, seconds, peak = measured("causes", written(make(20, 1000, 0), folder), "--method", "linear")
    yield f"all sets of 20 inputs: {seconds:.1f} s, {peak:.0f} MB", seconds <= 20 and peak <= 500


def help_(folder: Path) -> Iterator[Finding]:
    seconds = statistics.median(measured("--help").seconds for _ in range(9))
    yield f"--help: {seconds:.2f} s", seconds <= 0.3


def workers(folder: Path) -> Iterator[Finding]:
    task, found = written(study(), folder, NETWORKS + "programs = 100\n"), {1: [], 2: []}
    for count in (1, 2) * 3:
        usage = measured("run", task, "--out", folder / "run", "--overwrite", "--workers", count)
        found[count].append(
            (
                json.loads((folder / "run/result.json").read_text())["timings"]["search"],
                usage.seconds,
            )
        )
    one, two = (np.median(own, axis=0) for own in found.values())
    yield (
        f"two workers: the search in {two[0]:.1f} s against {one[0]:.1f} s, {one[0] / two[0]:.2f} "
        f"times; the whole command in {two[1]:.1f} s against {one[1]:.1f} s",
        one[0] / two[0] >= 1.5,
    )


COMPARED = ("table", "crashes", "lists", "predict", "indomethacin", "demo", "causes", "tests")
PARTS = {
    "library": against.library,
    "tenfold": growth.tenfold,
    "million": growth.million,
    "graph": growth.graph,
    "cohort": sizes.cohort,
    "scoring": sizes.scoring,
    "levels": sizes.levels,
    "structures": sizes.structures,
    "fits": fits,
    "steps": steps,
    "search": search,
    "images": images,
    "enumeration": enumeration,
    "icp": icp,
    "help": help_,
    "workers": workers,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=", ".join([*COMPARED, *PARTS]))
    parser.add_argument("--data", type=Path, help="The folder of public data.")
    parser.add_argument("--against", default="HEAD", help="The commit to compare with.")
    parser.add_argument("--at-least", type=float, default=0.9, help="How many times as fast.")
    args, all_met = parser.parse_args(), True
    comparison = against.Comparison(args.against, args.at_least, args.data)
    parts = {name: getattr(comparison, name) for name in COMPARED} | PARTS
    names = args.parts or list(parts)
    if unknown := set(names) - set(parts):
        parser.error(f"there is no part {min(unknown)}")
    if (on_real_data := {*names} & {"indomethacin", "causes"}) and not args.data:
        parser.error(f"the part {min(on_real_data)} needs --data")
    torch.set_num_threads(1)
    for name in names:
        with tempfile.TemporaryDirectory() as folder, threadpool_limits(1):
            for text, is_met in parts[name](Path(folder)):
                print(text + ("" if is_met else "  (short of target)"), flush=True)
                all_met &= is_met
    sys.exit(None if all_met else "short of target")


if __name__ == "__main__":
    main()
