"""Where a result goes without --out. Only the same study's earlier result is ever replaced."""

from collections.abc import Callable
from itertools import count
from pathlib import Path

import houdini


def default_folder(name: str, task: "houdini.Task", overwrite: bool) -> Path:
    """A new folder, or with `overwrite` one that holds a run on the same tables and outcome."""
    study = _study(task.path, task.spec.data.tables, task.spec.outcome_name)
    return _first_free(name, lambda folder: overwrite and _study_in(folder) == study)


def demo_folder(outcome: str | None, overwrite: bool) -> Path:
    """A new folder, or with `overwrite` one that holds the demo of this outcome."""

    def is_demo(folder: Path) -> bool:
        return _study_in(folder) == _study(folder / "task.toml", ("data.csv",), outcome)

    return _first_free("houdini-demo", lambda folder: overwrite and is_demo(folder))


def _first_free(name: str, may_replace: Callable[[Path], bool]) -> Path:
    folders = (Path(f"{name}-{number}" if number > 1 else name) for number in count(1))
    return next(folder for folder in folders if not folder.exists() or may_replace(folder))


def _study_in(path: Path) -> object:
    from houdini.runs.folder import RunFolder

    try:
        result, spec = RunFolder(path).read_result(), RunFolder(path).read_model().task
    except houdini.HoudiniError:
        return None
    return _study(Path(result.task), spec.data.tables, spec.outcome_name)


def _study(task: Path, tables: tuple[str, ...], outcome: str | None) -> object:
    from houdini.tasks.tables.table import resolve_path

    return [resolve_path(table, task.parent).resolve() for table in tables], outcome
