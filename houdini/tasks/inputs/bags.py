"""Where each row's bag of images or tensors is. Nothing is opened here."""

import glob
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image

from houdini.common.columns import Flags
from houdini.tasks.inputs.lists import read_lists
from houdini.tasks.spec.declaration import Declaration
from houdini.tasks.tables.table import Table, resolve_path

TENSOR_FILES = (".npy", ".npz", ".h5", ".hdf5", ".safetensors", ".pt", ".pth")


@dataclass(frozen=True)
class Bags:
    """One input's bags. Each row has files, or the items that its cell holds."""

    table: Table
    name: str
    declared: Declaration
    contents: Sequence[Sequence[object]]

    @property
    def absent(self) -> Flags:
        return np.array([not len(parts) for parts in self.contents], dtype=bool)

    def identity(self) -> tuple[object, ...]:
        """What changes if the items do. A file counts by its name, size and time."""
        return tuple(
            (part.name, part.stat().st_size, part.stat().st_mtime_ns)
            if isinstance(part, Path)
            else np.asarray(part)
            for parts in self.contents
            for part in parts
        )


def find_bags(table: Table, name: str, declared: Declaration) -> Bags:
    contents, owners = list[list[object]](), dict[Path, str]()
    for row, parts in enumerate(read_lists(table, name, numeric=False)):
        contents.append([])
        for part in parts or ():
            if declared.path is None and not isinstance(part, str | Path):
                contents[-1].append(part)
                continue
            files = _files(table, name, row, declared, str(part))
            for file in files if declared.path else ():
                if owners.setdefault(file, str(part)) != str(part):
                    problem = f"the path fits {file} for both '{owners[file]}' and '{part}'."
                    remedy = "Put a separator after {}, or give each patient a folder."
                    raise table.error(name, row, f"{problem} {remedy}")
            contents[-1] += files
    return Bags(table, name, declared, contents)


def item_files(path: Path, declared: Declaration) -> list[Path]:
    """The file itself, or those in the folder and below it that can hold such items."""
    if not path.is_dir():
        return [path]
    images = (*Image.registered_extensions().keys() - {".pdf", ".h5"}, ".npy")
    suffixes = images if declared.item.name == "Image" else TENSOR_FILES
    return sorted(
        file
        for file in path.rglob("*")
        if file.suffix.casefold() in suffixes and not file.name.startswith(".") and file.is_file()
    )


def _files(table: Table, name: str, row: int, declared: Declaration, cell: str) -> list[Path]:
    pattern, cell = (declared.path or "{}").replace("\\", "/"), cell.replace("\\", "/")
    folders = [*(path.parent for path in table.files[row : row + 1]), *table.folders] or [Path()]
    for folder in folders:
        # Only the pattern has wildcards, and not the cell or the folder.
        escaped = pattern.replace("{}", glob.escape(cell))
        wanted = resolve_path(escaped, Path(glob.escape(str(folder))))
        matches = sorted(glob.glob(str(wanted), recursive=True))  # noqa: PTH207
        if files := [file for match in matches for file in item_files(Path(match), declared)]:
            return list(dict.fromkeys(files))
    place = resolve_path(pattern.replace("{}", cell), folders[0])
    problem = f"'{cell}' has no file at {place}."
    raise table.error(name, row, f"{problem} Correct the cell or the path, or empty the cell.")
