"""Progress reporting, and the timing of a run's stages."""

import time
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TypeVar

_Item = TypeVar("_Item")
_NOTICEABLE_SECONDS = 1.0


class Progress:
    """Callbacks for a run's progress. They do nothing: override those that you want to show."""

    def start(self, stage: str, steps: int) -> None:
        """Called when a stage of that many steps begins. The previous stage is then over."""

    def advance(self, steps: int = 1) -> None:
        """Called when the current stage has completed that many more steps."""

    def note(self, text: str) -> None:
        """Called when something in the data was left out, filled in or read loosely."""


SILENT = Progress()
OUT_OF_RANGE = "outside the training range"


def tracked(items: Collection[_Item], stage: str, progress: Progress) -> Iterator[_Item]:
    """The items. If working through them takes long, the rest become a stage of their own."""
    start, is_shown = time.monotonic(), False
    for done, item in enumerate(items):
        if not is_shown and time.monotonic() - start > _NOTICEABLE_SECONDS:
            progress.start(stage, len(items) - done)
            is_shown = True
        yield item
        if is_shown:
            progress.advance()


class Interrupted(KeyboardInterrupt):
    """Ctrl-C, with the ranking so far: each program's text, steps and validation loss."""

    def __init__(self, folder: Path, ranking: Sequence[tuple[str, int, float]]) -> None:
        super().__init__(f"Run it again into {folder} to resume.")
        self.folder, self.ranking = folder, ranking


class Stopwatch:
    """Records in `seconds` how long each `with stopwatch(stage)` block takes."""

    def __init__(self) -> None:
        self.seconds: dict[str, float] = {}

    @contextmanager
    def __call__(self, stage: str) -> Iterator[None]:
        start = time.perf_counter()
        yield
        self.seconds[stage] = round(time.perf_counter() - start, 2)
