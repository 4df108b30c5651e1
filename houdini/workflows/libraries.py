"""Managing a library of trained modules. Torch is imported only to add one."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING

from houdini.common.progress import SILENT, Progress
from houdini.library.store.entries import Entry
from houdini.library.store.folder import Store
from houdini.runs.folder import RunFolder
from houdini.workflows.runs import Run, load_run

if TYPE_CHECKING:
    from torch import Tensor, nn


class Library:
    """A library of trained modules, kept in `folder`, which is created on the first addition."""

    def __init__(self, folder: str | PathLike[str]) -> None:
        self.folder = Path(folder)
        self._store = Store(self.folder)

    def __fspath__(self) -> str:
        return str(self.folder)

    def __repr__(self) -> str:
        return f"Library({str(self.folder)!r})"

    def modules(self, progress: Progress = SILENT) -> dict[str, Entry]:
        """The usable modules by name. Each of the others gets a note."""
        contents = self._store.contents()
        for problem in contents.problems:
            progress.note(problem)
        return contents.entries

    def module(self, name: str) -> Entry:
        """One module's record, with the fields of its `module.json` as attributes."""
        return self._store.read(name)[0]

    def add_run(
        self, run: Run | str | PathLike[str], *, rank: int = 1, name: str | None = None
    ) -> list[str]:
        """Add the modules that one of a run's programs trained, and return their names."""
        run = run if isinstance(run, Run) else load_run(run)
        rank = run.program(rank).rank
        if name is not None:
            self._store.check_name_available(name)
        from houdini.synthesis.transfer.abstractions import add_abstractions
        from houdini.synthesis.transfer.extraction import extract_modules, new_origin

        modules = extract_modules(RunFolder(run.folder), run.result, rank, name)
        if name is not None and len(modules) == 1:
            added = [self._store.add(name, modules[0].entry, modules[0].weights, exact=True)]
        else:
            added = self._store.add_all(modules)
        return added + add_abstractions(self._store, new_origin())

    def add_network(
        self,
        name: str,
        network: nn.Module | Mapping[str, Tensor] | str | PathLike[str],
        primitive: str,
        *,
        reads: str | None = None,
        gives: str | None = None,
        levels: Sequence[str] | None = None,
    ) -> None:
        """Add a trained network, its state dict, or a safetensors file of that.

        `primitive` is the name under which its signature and constructor are registered. `reads`
        and `gives` are the meanings of its input and output, and `levels` names its classes.
        """
        self._store.check_name_available(name)
        from houdini.synthesis.transfer.importing import import_network

        entry, weights = import_network(network, primitive, reads, gives or name, levels)
        self._store.add(name, entry, weights, exact=True)

    def rename(self, name: str, new_name: str) -> None:
        """Give a module another name."""
        self._store.rename(name, new_name)

    def remove(self, name: str) -> None:
        """Delete a module. Runs and modules that were built on it have their own copies."""
        self._store.remove(name)
