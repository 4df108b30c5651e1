"""A result that is being replaced is always whole: the old one, or the new."""

import os
import shutil
from pathlib import Path

import pytest

import houdini
from helpers import command, trial, write_task
from houdini.synthesis.scheduling import jobs

WITH_REPORTS = True
FIXED = '[search]\nprogram = "const * dose + const"\n'
JOBS = {
    "run": lambda out, **options: houdini.run("task.toml", out, **options),
    "validate": lambda out, **options: houdini.validate("task.toml", out, folds=2, **options),
    "sequence": lambda out, **options: houdini.run_sequence(["task.toml"] * 2, out, **options),
}


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("houdini.report.figures.plots.plots_of", lambda *_: [])
    write_task(Path(), trial(120), rest=FIXED)


def visible(folder):
    paths = (path.relative_to(folder) for path in folder.rglob("*") if path.is_file())
    own = (p for p in paths if not any(part.startswith((".", "unfinished")) for part in p.parts))
    return {path: (folder / path).read_bytes() for path in own}


@pytest.mark.parametrize(
    "job", ["run", *(pytest.param(j, marks=pytest.mark.verify) for j in ("validate", "sequence"))]
)
def test_a_kill_at_any_write_leaves_the_old_result_or_the_new(job, monkeypatch):
    JOBS[job](out := Path("out"))
    (out / "notes.txt").write_text("mine")
    old, kills = visible(out), []

    def copying_first(operation):
        """What is on disk just before a write is all that a kill at that moment leaves."""

        def write(*arguments, **options):
            kills.append(shutil.copytree(out, Path(f"killed/{len(kills)}/out")))
            return operation(*arguments, **options)

        return write

    with monkeypatch.context() as patch:
        for name in ("replace", "rename", "unlink", "rmdir"):
            patch.setattr(os, name, copying_first(getattr(os, name)))
        JOBS[job](out, seed=1, overwrite=True)
    new, states = visible(out), []
    for killed in kills:
        houdini.load_run(killed / "1-y" if job == "sequence" else killed)
        states.append([old, new].index(visible(killed)))
    assert states == sorted(states)
    assert set(states) == {0, 1}

    for killed in kills[:: len(kills) // 4]:
        JOBS[job](killed, seed=1, overwrite=True)
        assert visible(killed).keys() == new.keys()
        assert not list(killed.rglob(".houdini-[si]*"))


def test_an_interrupted_validation_resumes_under_one_lock_and_leaves_no_stale_fold():
    class Watch(houdini.Progress):
        def __init__(self, stop=None):
            self.stop, self.stages = stop, set()

        def start(self, stage, steps):
            self.stages.add(stage.partition(":")[0])
            with pytest.raises(houdini.HoudiniError, match="another run is writing"):
                houdini.run("task.toml", "out", overwrite=True)
            if self.stop and stage.startswith(self.stop):
                raise KeyboardInterrupt

    houdini.validate("task.toml", "out")
    with pytest.raises(KeyboardInterrupt):
        JOBS["validate"]("out", overwrite=True, progress=Watch("Fold 2"))
    assert len(houdini.load_run("out").validation.folds) == 3
    JOBS["validate"]("out", overwrite=True, progress=(heard := Watch()))
    assert {stage for stage in heard.stages if "Fold" in stage} == {"Fold 2 of 2"}
    assert sorted(path.name for path in Path("out/folds").iterdir()) == ["1", "2"]
    houdini.run("task.toml", "out", overwrite=True)
    assert not {"folds", "validation.json"} & {path.name for path in Path("out").iterdir()}


def test_a_shorter_sequence_keeps_only_the_users_modules():
    runs = JOBS["sequence"]("out")
    houdini.Library("out/library").add_run(runs[0], name="mine")
    houdini.Library("out/library").rename("y", "renamed")
    houdini.run_sequence(["task.toml"], "out", seed=1, overwrite=True)
    assert sorted(p.name for p in Path("out").glob("[!.]*")) == ["1-y", "library"]
    assert {"renamed", "y"} <= houdini.Library("out/library").modules().keys()


def test_overwrite_without_a_folder_replaces_only_the_same_study():
    write_task(Path("other"), trial(120, seed=1), rest=FIXED)
    for task in ("task.toml", "other/task.toml", "task.toml", "other/task.toml"):
        assert command("run", task, "--overwrite").returncode == 0
    tasks = {path.name: houdini.load_run(path).result.task for path in Path().glob("houdini-run*")}
    assert tasks == {"houdini-run": "task.toml", "houdini-run-2": "other/task.toml"}


def test_only_a_commands_own_unedited_output_is_replaced():
    houdini.run("task.toml", "run", report=False)
    for line in (
        "predict run data.csv -o p.csv",
        "export run -o m.py",
        "score run data.csv --plot c.svg",
    ):
        assert [command(*line.split()).returncode for _ in range(2)] == [0, 0]
        path = Path(line.split()[-1])
        if "predict" in line:
            assert (
                "exists already"
                in command(*["whatif", "run", "data.csv", "--set", "arm=b", "-o", "p.csv"]).stderr
            )
        path.write_bytes(edited := path.read_bytes().replace(b"1", b"2"))
        assert "exists already" in command(*line.split()).stderr
        assert path.read_bytes() == edited
    shutil.copy("data.csv", "rows.svg")
    assert (
        "is an input"
        in command(*["score", "run", "rows.svg", "--plot", "rows.svg", "--overwrite"]).stderr
    )


def test_a_job_that_ran_out_of_memory_is_reported_and_tried_again(monkeypatch):
    write_task(Path(), trial(120))
    train = jobs._train_and_score

    def short_of_memory(context, job, progress):
        if "mlp" in job.programs[0]:
            raise MemoryError("no room")
        return train(context, job, progress)

    with monkeypatch.context() as patch:
        patch.setattr(jobs, "_train_and_score", short_of_memory)
        assert "could not be trained" in command("run", "task.toml", "--out", "failed").stdout
        patch.setattr("houdini.synthesis.pipeline.final_verdict", lambda *_: 1 / 0)
        with pytest.raises(ZeroDivisionError):
            houdini.run("task.toml", "run")
    assert houdini.run("task.toml", "run", report=False).result.search.failed == 0
