"""Going on with a run that was interrupted."""

from importlib.metadata import version

from houdini.common.files import Record, read_record, write_record
from houdini.common.progress import Progress
from houdini.errors import HoudiniError
from houdini.runs.checkpoints import Checkpoints, digest
from houdini.runs.folder import RunFolder
from houdini.runs.result import FORMAT
from houdini.tasks.spec.schema import TaskFile

_REMEDY = "Choose another folder, or pass --overwrite to start afresh."


class RunKey(Record):
    """All that a run's result depends on."""

    format: int = FORMAT
    task: str
    data: str
    seed: int
    library: str
    version: str

    @staticmethod
    def of(spec: TaskFile, data_hash: str, seed: int, modules: object) -> "RunKey":
        # The table may move, and the time limit grow, without changing what has been done.
        settings = spec.model_dump_json(exclude={"data": {"table"}, "search": {"time_limit"}})
        return RunKey(
            task=digest(settings),
            data=data_hash,
            seed=seed,
            library=digest(modules),
            version=version("houdini-icp"),
        )


def begin(folder: RunFolder, start: RunKey, overwrite: bool, progress: Progress) -> Checkpoints:
    """The run's checkpoints, with what an interrupted run from the same start has left."""
    if folder.start.exists():
        try:
            _refuse_changes(folder, start)
            progress.note(f"Resuming the interrupted run in {folder.path}.")
            return Checkpoints(folder.checkpoints)
        except HoudiniError:
            if not overwrite:
                raise
    folder.drop_checkpoints()
    write_record(folder.start, start)
    return Checkpoints(folder.checkpoints)


def _refuse_changes(folder: RunFolder, start: RunKey) -> None:
    earlier = read_record(folder.start, RunKey, _REMEDY)
    if changed := [name for name, value in start if getattr(earlier, name) != value]:
        # Another seed makes another split, which says nothing of the table.
        names = ["seed"] if "seed" in changed else changed
        raise HoudiniError(
            f"{folder.path} holds an interrupted run, and the {' and '.join(names)} changed since. "
            f"{_REMEDY}"
        )
