"""Tasks run one after another, each building on the library that the earlier ones left."""

from collections.abc import Sequence
from dataclasses import replace
from os import PathLike
from pathlib import Path

from houdini.common.files import Record, as_json, read_record, record_of
from houdini.common.output.writer import OVERWRITE, Writer, recognises
from houdini.common.progress import SILENT, Progress
from houdini.common.seeds import seed_for
from houdini.errors import HoudiniError
from houdini.library.store.folder import Store, slugify
from houdini.runs.folder import RunFolder
from houdini.synthesis.scheduling.options import RunOptions
from houdini.tasks.data.cohort import read_cohort
from houdini.tasks.spec.task import Task, as_task
from houdini.workflows.running import changes_since, files_of, run_with
from houdini.workflows.runs import Run, load_run

_REPEAT = "unfinished-sequence.json"


class _Repeat(Record):
    """How far a sequence has got in replacing an earlier one, whose runs look as finished."""

    format: int = 1
    runs_replaced: int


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
    loaded = [as_task(task) for task in tasks]
    folders = [
        RunFolder(Path(out, f"{number}-{slugify(task.spec.outcome_name)}"))
        for number, task in enumerate(loaded, start=1)
    ]
    for task in loaded:  # so that a mistake in the last task does not show after hours
        read_cohort(task)
    store = Store(Path(out, "library") if library is None else Path(library))
    writer = Writer([path for task in loaded for path in files_of(task)], overwrite)
    marker, is_marker = Path(out, _REPEAT), record_of(_Repeat)
    runs = _kept_runs(loaded, folders, store, seed, marker, overwrite)
    for folder in folders[len(runs) :]:
        folder.claim(writer)
    if runs:
        progress.note(f"Resuming the interrupted sequence in {out}, after task {len(runs)}.")
    is_repeat = overwrite or recognises(is_marker, marker)
    for index in range(len(runs), len(loaded)):
        task, remaining = loaded[index], [folder.path for folder in folders[index:]]
        if is_repeat:
            writer.write(marker, as_json(_Repeat(runs_replaced=index)), is_marker)
        if is_repeat and library is None:
            # The replaced runs' modules are hidden from the search, and kept until new ones exist.
            hidden, outdated = store.added_by(remaining), store.added_by(remaining[:1])
            store = replace(store, hidden=hidden, outdated=outdated)
        progress.start(f"Task {index + 1} of {len(loaded)}: {task.spec.outcome_name}", 1)
        progress.advance()
        runs.append(run_with(task, remaining[0], seed, RunOptions(progress), overwrite, store))
    writer.remove(marker, is_marker)
    return runs


def _kept_runs(
    tasks: list[Task],
    folders: list[RunFolder],
    store: Store,
    seed: int,
    marker: Path,
    overwrite: bool,
) -> list[Run]:
    """The runs that an interrupted sequence finished, if they are still what it would give."""
    count = next((n for n, folder in enumerate(folders) if not folder.is_finished), len(folders))
    if recognises(record_of(_Repeat), marker):
        count = min(count, read_record(marker, _Repeat, "Delete it.").runs_replaced)
    elif overwrite or count == len(folders):
        return []
    runs = []
    for task, folder in zip(tasks[:count], folders, strict=False):
        finished = load_run(folder.path)
        if changed := _changes_since(finished, task, store, seed):
            if overwrite:
                break
            raise HoudiniError(
                f"{folder.path} holds a finished run, and the {changed} changed since. Choose "
                f"another folder, or to start afresh {OVERWRITE}."
            )
        runs.append(finished)
    return runs


def _changes_since(finished: Run, task: Task, store: Store, seed: int) -> str:
    library = finished.result.library
    names = store.names() if store.path.exists() else []
    if library is None or not set(library.added) <= set(names):
        return "library"
    return changes_since(finished, task, seed)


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
