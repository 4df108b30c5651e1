"""How a run tells its caller what it is doing, and how it times its stages."""

import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path


class Progress:
    """Hears of a run's progress, and does nothing. Override what you want to show."""

    def start(self, stage: str, steps: int) -> None:
        """A stage of that many steps begins, and the one before it is over."""

    def advance(self, steps: int = 1) -> None:
        """The current stage has made steps."""

    def note(self, text: str) -> None:
        """Something in the data was left out, filled in or read loosely."""


SILENT = Progress()
OUT_OF_RANGE = "outside the training range"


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
