"""Tasks run one after another, each building on the library that the earlier ones left."""

import shutil
from collections.abc import Sequence
from itertools import count
from os import PathLike
from pathlib import Path

from houdini.common.files import sha256, writing
from houdini.common.output.locks import LOCK, locked
from houdini.common.output.staging import commit, discard, open_stage, settle, stage_of
from houdini.common.output.writer import OVERWRITE, Writer
from houdini.common.progress import SILENT, Progress
from houdini.common.seeds import seed_for
from houdini.errors import HoudiniError
from houdini.library.store.folder import Store, slugify
from houdini.runs.folder import RunFolder
from houdini.synthesis.scheduling.options import RunOptions
from houdini.tasks.data.cohort import read_cohort
from houdini.tasks.spec.task import Task, as_task
from houdini.workflows.running import files_of, kept_run, run_with
from houdini.workflows.runs import Run, load_run

_LIBRARY = "library"


def run_sequence(
    tasks: Sequence[Task | str | PathLike[str]],
    out: str | PathLike[str],
    *,
    library: str | PathLike[str] | None = None,
    seed: int = 0,
    overwrite: bool = False,
    progress: Progress = SILENT,
) -> list[Run]:
    """Run each task into `out/N-OUTCOME`. The library is `out/library` unless one is given.

    An interrupted sequence resumes, and keeps the runs that it finished.
    """
    if isinstance(tasks, str | PathLike | Task) or not tasks:
        raise HoudiniError("A sequence needs a list of tasks. Give at least one, in a list.")
    loaded, out = [as_task(task) for task in tasks], Path(out)
    for task in loaded:  # so that a mistake in the last task does not show after hours
        read_cohort(task)
    writer = Writer([path for task in loaded for path in files_of(task)], overwrite)
    names = [_folder_name(n, task.spec.outcome_name) for n, task in enumerate(loaded, start=1)]
    busy = "another sequence is writing here. Let it end, or choose another folder."
    with writing(out):
        out.mkdir(parents=True, exist_ok=True)
    with locked(out, 0, busy, ".sequence.lock"):
        settle(out)
        # What is to be replaced stays whole until all tasks are done.
        place = stage_of(out, "sequence") if overwrite else out
        store = Store(place / _LIBRARY if library is None else Path(library))
        folders = [RunFolder(place / name) for name in names]
        runs = _kept_runs(loaded, folders, store, seed, overwrite)
        for name in names[len(runs) :]:
            RunFolder(out / name).claim(writer)
        if runs:
            progress.note(f"Resuming the interrupted sequence in {out}, after task {len(runs)}.")
        if overwrite:
            _prepare_stage(place, runs, folders, has_own_library=library is None)
        for index in range(len(runs), len(loaded)):
            task, path = loaded[index], folders[index].path
            progress.start(f"Task {index + 1} of {len(loaded)}: {task.spec.outcome_name}", 1)
            progress.advance()
            runs.append(run_with(task, path, seed, RunOptions(progress), overwrite, store))
        if overwrite:
            commit(place, _earlier_files(out, names, has_own_library=library is None), writer)
    return [Run(out / name, run.result) for name, run in zip(names, runs, strict=True)]


def _folder_name(number: int, outcome: str) -> str:
    return f"{number}-{slugify(outcome)}"


def _kept_runs(
    tasks: list[Task], folders: list[RunFolder], store: Store, seed: int, overwrite: bool
) -> list[Run]:
    """The runs that an interrupted sequence finished, if they are still what it would give."""
    if all(folder.is_finished for folder in folders) and not overwrite:
        return []
    runs, modules = [], set(store.names() if store.path.exists() else ())
    for task, folder in zip(tasks, folders, strict=True):
        if (kept := kept_run(folder, task, seed, overwrite)) is None:
            break
        if kept.result.library is None or not set(kept.result.library.added) <= modules:
            if overwrite:
                break
            raise HoudiniError(
                f"{folder.path} holds a finished run, and the library changed since. Choose "
                f"another folder, or to start afresh {OVERWRITE}."
            )
        runs.append(kept)
    return runs


def _prepare_stage(
    stage: Path, kept: list[Run], folders: list[RunFolder], has_own_library: bool
) -> None:
    """Clear what an attempt at other tasks left, and copy the modules that the user added."""
    open_stage(stage)
    store, earlier = Store(stage / _LIBRARY), Store(stage.parent / _LIBRARY)
    for name in set(store.names() if store.path.exists() else ()) - _modules_from(kept, store):
        store.remove(name)
    for folder in folders[len(kept) :]:
        if folder.is_finished:
            discard(folder.path)
    for path in set(stage.iterdir()) - {store.path, *(folder.path for folder in folders)}:
        discard(path)
    if has_own_library and earlier.path.exists():
        for name in set(earlier.names()) - _modules_from(_runs_in(stage.parent), earlier):
            with writing(stage):
                (store.path / name).mkdir(parents=True, exist_ok=True)
                for path in earlier.files_of(name):
                    shutil.copy2(path, store.path / name)


def _earlier_files(out: Path, names: list[str], has_own_library: bool) -> dict[Path, str]:
    """What a sequence of runs with these names replaces."""
    runs, store, files = _runs_in(out), Store(out / _LIBRARY), dict[Path, str]()
    for path in {*(run.folder for run in runs), *(out / name for name in names)}:
        files |= RunFolder(path).contents()
        RunFolder(path).drop_checkpoints()
        if path.name not in names:
            files[path / LOCK] = sha256(b"")
    for name in _modules_from(runs, store) if has_own_library else ():
        files |= store.files_of(name)
    return files


def _runs_in(folder: Path) -> list[Run]:
    """The finished runs of the sequence that the folder holds."""
    runs: list[Run] = []
    for number in count(1):
        finished = [load_run(p) for p in folder.glob(f"{number}-*") if RunFolder(p).has_result]
        members = [
            run
            for run in finished
            if run.result.library
            and run.folder.name == _folder_name(number, run.result.data.outcome)
        ]
        if not members:
            break
        runs += members
    return runs


def _modules_from(runs: list[Run], store: Store) -> set[str]:
    """The library's modules that these runs added, and that still have the names they gave."""
    entries = store.contents().entries if store.path.exists() else {}
    return {
        name
        for run in runs
        for name in (run.result.library.added if run.result.library else ())
        if name in entries and Path(entries[name].origin.run or "").name == run.folder.name
    }


def demo_sequence(
    name: str,
    out: str | PathLike[str],
    *,
    mnist: str | PathLike[str] | None = None,
    fashion: str | PathLike[str] | None = None,
    library: str | PathLike[str] | None = None,
    seed: int = 0,
    overwrite: bool = False,
    progress: Progress = SILENT,
) -> list[Run]:
    """Write one of HOUDINI's sequences into `out/tasks` as ordinary tasks, and run it.

    `mnist` and `fashion` are folders of IDX files. Without the first, the demo's digits are used.
    """
    from houdini.tasks.builtin import lifelong

    steps, folder = lifelong.sequence_named(name), Path(out, "tasks")
    progress.start("Drawing the tasks", 1)
    domains = lifelong.load_domains(steps, mnist, fashion)
    tasks = lifelong.write_tasks(steps, folder, domains, seed_for(seed, "demo"), overwrite)
    progress.advance()
    return run_sequence(
        tasks, out, library=library, seed=seed, overwrite=overwrite, progress=progress
    )
