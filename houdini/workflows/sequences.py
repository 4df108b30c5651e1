"""Tasks run one after another, each building on the library that the earlier ones left."""

from collections.abc import Sequence
from os import PathLike
from pathlib import Path

from houdini.common.files import writing
from houdini.common.progress import SILENT, Progress
from houdini.common.seeds import seed_for
from houdini.errors import HoudiniError
from houdini.library.store.folder import Store, slugify
from houdini.runs.folder import RunFolder
from houdini.tasks.data.cohort import read_cohort
from houdini.tasks.spec.task import Task, as_task
from houdini.workflows.running import run
from houdini.workflows.runs import Run


def run_sequence(
    tasks: Sequence[Task | str | PathLike[str]],
    out: str | PathLike[str],
    *,
    library: str | PathLike[str] | None = None,
    seed: int = 0,
    overwrite: bool = False,
    progress: Progress = SILENT,
) -> list[Run]:
    """Run each task into `out/N-OUTCOME`. The library is `out/library` unless one is given."""
    if isinstance(tasks, str | PathLike | Task) or not tasks:
        raise HoudiniError("A sequence needs a list of tasks. Give at least one, in a list.")
    loaded = [as_task(task) for task in tasks]
    folders = [Path(out, f"{n}-{slugify(t.spec.outcome_name)}") for n, t in enumerate(loaded, 1)]
    for task in loaded:  # so that a mistake in the last task does not show after hours
        read_cohort(task)
    for folder in folders:
        RunFolder(folder).claim(overwrite)
    shared = Path(out, "library") if library is None else library
    if overwrite and library is None and Path(shared).is_dir():
        # Modules added by the runs being replaced would otherwise leak into the reruns.
        store, replaced = Store(Path(shared)), {str(folder.absolute()) for folder in folders}
        for name, entry in store.contents().entries.items():
            if entry.origin.run in replaced:
                store.remove(name)
    runs = []
    for number, (task, folder) in enumerate(zip(loaded, folders, strict=True), start=1):
        progress.start(f"Task {number} of {len(loaded)}: {task.spec.outcome_name}", 1)
        progress.advance()
        runs.append(
            run(task, folder, seed=seed, overwrite=overwrite, progress=progress, library=shared)
        )
    return runs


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
    if folder.exists() and not overwrite:
        raise HoudiniError(f"{folder} exists already. Choose another folder, or pass --overwrite.")
    progress.start("Drawing the tasks", 1)
    domains = lifelong.load_domains(steps, mnist, fashion)
    with writing(folder):
        tasks = lifelong.write_tasks(steps, folder, domains, seed_for(seed, "demo"))
    progress.advance()
    return run_sequence(
        tasks, out, library=library, seed=seed, overwrite=overwrite, progress=progress
    )
