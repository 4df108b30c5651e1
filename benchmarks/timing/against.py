"""CPU time beside that of another commit, which is run from git in the same environment."""

import io
import subprocess
import sys
import tarfile
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from statistics import median

from driver import ROOT, children_seconds, houdini, measured, write_task
from prediction.real_studies import STUDIES, inputs_of
from structured import lists
from timing.tables import Finding, study, written

_REPEATS = 3


@dataclass(frozen=True)
class Comparison:
    """Each part meets its target if the working tree is `target` times as fast as the commit."""

    commit: str
    target: float
    data: Path

    def table(self, folder: Path) -> Iterator[Finding]:
        yield self._faster(
            "a run on 3,000 rows", *self._both(folder, "run", written(study(), folder))
        )

    def crashes(self, folder: Path) -> Iterator[Finding]:
        rows = STUDIES["crashes"].table()
        numbers = rows.select_dtypes("number")
        inputs = {name: "Real" if name in numbers else "Category" for name in inputs_of(rows)}
        task = write_task(folder, rows, inputs, "Bool")
        yield self._faster("a run on 6,000 car crashes", *self._both(folder, "run", task))

    def lists(self, folder: Path) -> Iterator[Finding]:
        rows = lists.problem(lists.FAMILIES["paired"][1], 1)[0]
        task = write_task(folder, rows, lists.INPUTS, "Real")
        yield self._faster("a run on three lists", *self._both(folder, "run", task))

    def predict(self, folder: Path) -> Iterator[Finding]:
        """The other commit makes the run, which both can open."""
        task = written(study(), folder)
        measured("run", task, "--out", folder / "run", checkout=self._checkout(folder))
        line = "predict", folder / "run", folder / "table.csv"
        yield self._faster("predicting with a formula", *self._both(folder, *line))

    def indomethacin(self, folder: Path) -> Iterator[Finding]:
        task = _task(folder, self.data / "studies/indomethacin.csv", "outcome", "site")
        yield self._faster("a run on the indomethacin trial", *self._both(folder, "run", task))

    def demo(self, folder: Path) -> Iterator[Finding]:
        yield self._faster("the demo", *self._both(folder, "demo"))

    def causes(self, folder: Path) -> Iterator[Finding]:
        for what, rows in (("12", study(inputs=12)), ("2,000", study(300, 2000))):
            times = self._both(folder, "causes", written(rows, folder))
            yield self._faster(f"the causes among {what} inputs", *times)
        task = _task(folder, self.data / "studies/stroke.csv", "ID14", "COUNTRY")
        times = self._both(folder, "causes", task)
        yield self._faster("the causes of death after a stroke", *times)

    def tests(self, folder: Path) -> Iterator[Finding]:
        def seconds(checkout: Path) -> float:
            start = children_seconds()
            line = ["pytest", "--numprocesses", "2", "--dist", "loadfile", "-m", "not verify"]
            done = subprocess.run([sys.executable, "-m", *line], cwd=checkout, capture_output=True)
            print(done.stdout.decode().splitlines()[-1])
            return children_seconds() - start

        yield self._faster("the tests", seconds(ROOT), seconds(self._checkout(folder)))

    def _checkout(self, folder: Path) -> Path:
        checkout = folder / "checkout"
        if not checkout.exists():
            archive = subprocess.check_output(["git", "archive", self.commit], cwd=ROOT)
            with tarfile.open(fileobj=io.BytesIO(archive)) as files:
                files.extractall(checkout, filter="tar")
            # Neither side should pay for compiling, even where Python is told to keep no bytecode.
            line = [sys.executable, "-m", "compileall", checkout, ROOT / "houdini"]
            subprocess.run(line, check=True, capture_output=True)
        return checkout

    def _both(self, folder: Path, *arguments: object) -> tuple[float, float]:
        """The median CPU seconds of a command now and at the commit, which take turns."""

        def seconds(checkout: Path) -> float:
            with tempfile.TemporaryDirectory(dir=folder) as scratch:
                flag, name = ("-o", "rows.csv") if arguments[0] == "predict" else ("--out", "run")
                place = Path(scratch) / name
                out = () if arguments[0] == "causes" else (flag, place)
                return measured(*arguments, *out, checkout=checkout).cpu_seconds

        other = self._checkout(folder)
        now, then = zip(*((seconds(ROOT), seconds(other)) for _ in range(_REPEATS)), strict=True)
        return median(now), median(then)

    def _faster(self, what: str, now: float, then: float) -> Finding:
        text = f"{what}: {now:.1f} s against {then:.1f} s, {then / now:.1f} times"
        return text, then / now >= self.target


def _task(folder: Path, table: Path, outcome: str, environment: str) -> Path:
    task = folder / f"{table.stem}.toml"
    houdini("init", table.resolve(), "--outcome", outcome, "--environment", environment, "-o", task)
    return task


def library(folder: Path) -> Iterator[Finding]:
    reusing, second = ("--library", folder / "library"), ("demo", "--outcome", "y1", "--seed", 1)
    houdini("demo", "--out", folder / "first", *reusing)
    reused, alone = (
        measured(*second, "--out", folder / name, *options).cpu_seconds
        for name, options in (("reused", reusing), ("alone", ()))
    )
    text = f"a second task: {reused:.0f} s with the library and {alone:.0f} s without"
    yield f"{text}, {reused / alone:.2f} of the time", reused <= 0.6 * alone
