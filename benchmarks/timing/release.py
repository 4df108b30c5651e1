"""CPU time beside that of the first release, which is run from git in the same environment."""

import io
import subprocess
import sys
import tarfile
import tempfile
from collections.abc import Iterator
from importlib.util import find_spec
from pathlib import Path
from statistics import median

from command import children_seconds, houdini, measured
from formulas import fit_operon
from timing.tables import Finding, study, written

FIRST_RELEASE = "bdf140e"
ROOT = Path(__file__).parents[2]
_REPEATS = 3


def _first_release(folder: Path) -> Path:
    """A checkout of it, with the one package that only it needs."""
    if not (checkout := folder / FIRST_RELEASE).exists():
        archive = subprocess.check_output(["git", "archive", FIRST_RELEASE], cwd=ROOT)
        with tarfile.open(fileobj=io.BytesIO(archive)) as files:
            files.extractall(checkout, filter="tar")
        install = ["pip", "install", "--target", checkout, "charset-normalizer"]
        # Neither side should pay for compiling, even where Python is told to keep no bytecode.
        for line in (install, ["compileall", checkout, ROOT / "houdini"]):
            subprocess.run([sys.executable, "-m", *line], check=True, capture_output=True)
    return checkout


def _both(folder: Path, *arguments: object) -> tuple[float, float]:
    """The median CPU seconds of a command now and in the first release, which take turns."""

    def seconds(checkout: Path) -> float:
        with tempfile.TemporaryDirectory(dir=folder) as scratch:
            out = ("--out", Path(scratch) / "run") * (arguments[0] != "causes")
            return measured(*arguments, *out, checkout=checkout).cpu_seconds

    first = _first_release(folder)
    now, then = zip(*((seconds(ROOT), seconds(first)) for _ in range(_REPEATS)), strict=True)
    return median(now), median(then)


def _faster(what: str, now: float, then: float, target: float) -> Finding:
    return f"{what}: {now:.1f} s against {then:.1f} s, {then / now:.1f} times", then / now >= target


def _task(folder: Path, table: Path, outcome: str, environment: str) -> Path:
    task = folder / f"{table.stem}.toml"
    houdini("init", table.resolve(), "--outcome", outcome, "--environment", environment, "-o", task)
    return task


def table(folder: Path) -> Iterator[Finding]:
    now, then = _both(folder, "run", written(rows := study(), folder))
    yield _faster("a run on 3,000 rows", now, then, 4)
    if not find_spec("pyoperon"):
        yield "Operon was not timed: install pyoperon", False
        return
    _, operon = fit_operon(rows.filter(like="x").to_numpy(), rows.y)
    yield (
        f"Operon takes {operon:.1f} s, and the run {now / operon:.1f} times that",
        now <= 3 * operon,
    )


def indomethacin(folder: Path, data: Path) -> Iterator[Finding]:
    task = _task(folder, data / "studies/indomethacin.csv", "outcome", "site")
    yield _faster("a run on the indomethacin trial", *_both(folder, "run", task), 5)


def demo(folder: Path) -> Iterator[Finding]:
    yield _faster("the demo", *_both(folder, "demo"), 2.5)


def library(folder: Path) -> Iterator[Finding]:
    reusing, second = ("--library", folder / "library"), ("demo", "--outcome", "y1", "--seed", 1)
    houdini("demo", "--out", folder / "first", *reusing)
    reused, alone = (
        measured(*second, "--out", folder / name, *options).cpu_seconds
        for name, options in (("reused", reusing), ("alone", ()))
    )
    yield (
        f"a second task: {reused:.0f} s with the library and {alone:.0f} s without, "
        f"{reused / alone:.2f} of the time",
        reused <= 0.6 * alone,
    )


def causes(folder: Path, data: Path) -> Iterator[Finding]:
    for what, rows, target in (("12", study(inputs=12), 4), ("2,000", study(300, 2000), 5)):
        times = _both(folder, "causes", written(rows, folder))
        yield _faster(f"the causes among {what} inputs", *times, target)
    task = _task(folder, data / "studies/stroke.csv", "ID14", "COUNTRY")
    yield _faster("the causes of death after a stroke", *_both(folder, "causes", task), 4)


def tests(folder: Path) -> Iterator[Finding]:
    def seconds(checkout: Path) -> float:
        start, line = children_seconds(), ["pytest", "--numprocesses", "2", "--dist", "loadfile"]
        done = subprocess.run([sys.executable, "-m", *line], cwd=checkout, capture_output=True)
        print(done.stdout.decode().splitlines()[-1])
        return children_seconds() - start

    yield _faster("the tests", seconds(ROOT), seconds(_first_release(folder)), 1)
