"""Progress on standard error: bars on a terminal, and plain lines elsewhere."""

import math
import time
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta

import rich.progress
from rich.console import Console

from houdini.common.progress import Progress
from houdini.report.text import console, plain

_FIRST_ESTIMATE, _BETWEEN_ESTIMATES = 2.0, 30.0  # seconds


class _Notes(Progress):
    def __init__(self, output: Console) -> None:
        self.output = output

    def note(self, text: str) -> None:
        self.output.print(f"Note: {plain(text)}", style="yellow", soft_wrap=True)


class _Lines(_Notes):
    def start(self, stage: str, steps: int) -> None:
        self.output.print(plain(stage), soft_wrap=True)
        self.steps, self.done, self.started = steps, 0, time.monotonic()
        self.next_estimate = _FIRST_ESTIMATE

    def advance(self, steps: int = 1) -> None:
        self.done += steps
        elapsed = time.monotonic() - self.started
        if elapsed > self.next_estimate and 0 < self.done < self.steps:
            left = timedelta(seconds=math.ceil(elapsed * (self.steps / self.done - 1)))
            self.output.print(f"  {self.done / self.steps:.0%}, about {left} left", highlight=False)
            self.next_estimate = elapsed + _BETWEEN_ESTIMATES


class _Bars(_Notes):
    def __init__(self, bars: rich.progress.Progress) -> None:
        super().__init__(bars.console)
        self.bars = bars

    def start(self, stage: str, steps: int) -> None:
        for earlier in self.bars.task_ids:
            self.bars.remove_task(earlier)
        self.current = self.bars.add_task(plain(stage), total=steps if steps > 1 else None)

    def advance(self, steps: int = 1) -> None:
        self.bars.advance(self.current, steps)


@contextmanager
def showing_progress() -> Iterator[Progress]:
    """Show progress on standard error, and after Ctrl-C, the search's ranking so far."""
    try:
        with _progress() as progress:
            yield progress
    except KeyboardInterrupt as interruption:
        from houdini.report.terminal import describe_interruption

        console().print(describe_interruption(interruption))
        raise


@contextmanager
def _progress() -> Iterator[Progress]:
    output = console(stderr=True)
    if not output.is_terminal:
        yield _Lines(output)
        return
    with rich.progress.Progress(
        rich.progress.TextColumn("{task.description}", markup=False),
        rich.progress.BarColumn(),
        rich.progress.TaskProgressColumn(),
        rich.progress.TimeElapsedColumn(),
        rich.progress.TimeRemainingColumn(),
        console=output,
        transient=True,
        refresh_per_second=4,
        redirect_stdout=False,
    ) as bars:
        yield _Bars(bars)
