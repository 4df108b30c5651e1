import errno
import os
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from unittest.mock import Mock

import pytest
import torch
from distributed import LocalCluster
from filelock import FileLock
from loky.backend.context import get_context

import houdini
from helpers import trial, write_task
from houdini import HoudiniError, Progress
from houdini.language.primitives import PRIMITIVES
from houdini.synthesis.scheduling import jobs

WITH_BOOSTING = True
SEARCH = "[search]\nprograms = 12\nkeep = 3\n[training]\nsteps = 135\nseeds = 2\n"


@pytest.fixture(scope="module")
def task(tmp_path_factory):
    return write_task(tmp_path_factory.mktemp("task"), trial(), rest=SEARCH)


@pytest.fixture(scope="module")
def alone(task):
    return essence(houdini.run(task, task.parent / "alone"))


def essence(run):
    return run.result.model_dump(exclude={"timings", "task"})


class During(Progress):
    """Acts once, when a stage has made its first steps."""

    def __init__(self, stage, act):
        self.stage, self.act, self.is_due, self.notes = stage, act, False, []

    def start(self, stage, steps):
        self.is_due = stage.startswith(self.stage)

    def advance(self, steps=1):
        if self.is_due:
            self.is_due = False
            self.act()

    def note(self, text):
        self.notes.append(text)


def interrupt():
    raise KeyboardInterrupt


def test_an_interrupted_run_resumes_without_doing_a_job_twice(task, alone, tmp_path, monkeypatch):
    with pytest.raises(KeyboardInterrupt) as stop:
        houdini.run(task, tmp_path, progress=During("Round 3", interrupt))
    assert len(stop.value.ranking) == 12
    changed = write_task(tmp_path / "other", trial(seed=1), rest=SEARCH)
    harder = houdini.load_task(task).with_settings(training={"steps": 99})
    for own, seed, word in ((changed, 0, "data"), (task, 1, "seed"), (harder, 0, "task")):
        with pytest.raises(HoudiniError, match=f"interrupted run, and the {word} changed"):
            houdini.run(own, tmp_path, seed=seed)
    next(tmp_path.glob("unfinished/*.safetensors")).write_bytes(b"damaged")
    rounds, run_job = [], jobs.run_job
    monkeypatch.setattr(
        jobs, "run_job", lambda a, job, p: rounds.append(job.round) or run_job(a, job, p)
    )
    assert essence(houdini.run(task, tmp_path)) == alone
    assert sum(number < 2 for number in rounds) == 1
    assert not (tmp_path / "unfinished").exists()
    with pytest.raises(HoudiniError, match="exists already"):
        houdini.run(task, tmp_path)


@pytest.mark.verify
def test_ctrl_c_prints_the_ranking_and_sigkill_loses_nothing(task, alone, tmp_path):
    line = [sys.executable, "-m", "houdini", "run", task, "--out", tmp_path]
    for stage, sent in (("Round 2", signal.SIGINT), ("Round 3", signal.SIGKILL)):
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        listen = lambda: signal.signal(signal.SIGINT, signal.default_int_handler)  # noqa: E731
        with subprocess.Popen(line, **pipes, encoding="utf-8", preexec_fn=listen) as process:
            next(text for text in process.stderr if text.startswith(stage))
            process.send_signal(sent)
            printed, errors = process.communicate()
        if sent == signal.SIGINT:
            assert (process.returncode, "Traceback" in errors) == (130, False)
            assert "Rank so far" in printed
            assert f"--out {tmp_path}" in printed
    assert essence(houdini.run(task, tmp_path)) == alone


def test_a_full_disk_gives_a_clear_error_and_spoils_nothing(task, alone, tmp_path, monkeypatch):
    def no_space(descriptor):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    fill = During("Round 2", lambda: monkeypatch.setattr(os, "fsync", no_space))
    with pytest.raises(HoudiniError, match=r"No space left on device.*free some space"):
        houdini.run(task, tmp_path, progress=fill)
    monkeypatch.undo()
    assert not list(tmp_path.rglob("*.partial"))
    assert essence(houdini.run(task, tmp_path)) == alone


def test_a_second_run_is_kept_out_of_a_folder_in_use(task, alone, tmp_path):
    refused = []

    def intrude():
        for options in ({}, {"overwrite": True, "seed": 1}):
            with pytest.raises(HoudiniError, match="another run is writing here"):
                houdini.run(task, tmp_path, **options)
            refused.append(options)

    with ThreadPoolExecutor(1) as other:
        visit = During("Round 2", lambda: other.submit(intrude).result())
        assert essence(houdini.run(task, tmp_path, progress=visit)) == alone
    assert len(refused) == 2


@pytest.mark.parametrize("fault", [NotImplementedError(), OSError(errno.ENOLCK, "No locks")])
def test_a_file_system_without_locks_stops_no_run(task, tmp_path, monkeypatch, fault):
    monkeypatch.setattr(FileLock, "acquire", Mock(side_effect=fault))
    brief = houdini.load_task(task).with_settings(search={"programs": 1})
    assert houdini.run(brief, tmp_path, report=False) == houdini.load_run(tmp_path)


def test_a_folder_of_the_users_own_is_not_taken_for_checkpoints(task, tmp_path):
    (tmp_path / "unfinished").mkdir()
    (tmp_path / "unfinished/thesis.txt").write_text("mine")
    houdini.run(houdini.load_task(task).with_settings(search={"programs": 1}), tmp_path)
    assert [path.name for path in (tmp_path / "unfinished").iterdir()] == ["thesis.txt"]


@pytest.mark.verify
def test_local_workers_rank_as_one_process_does_though_one_is_killed(task, alone, tmp_path):
    children = get_context().active_children
    before = set(children())
    killer = During(
        "Round 1", lambda: os.kill((set(children()) - before).pop().pid, signal.SIGKILL)
    )
    assert essence(houdini.run(task, tmp_path, workers=2, progress=killer)) == alone
    assert killer.notes == ["A worker died, and another takes its place."]
    assert set(children()) <= before


@pytest.mark.verify
def test_a_cluster_ranks_as_one_process_does_though_a_worker_is_killed(task, alone, tmp_path):
    local = {
        "host": "127.0.0.1",
        "dashboard_address": None,
        "scheduler_kwargs": {"dashboard_address": "127.0.0.1:0", "dashboard": False},
    }
    with LocalCluster(
        n_workers=2, threads_per_worker=1, local_directory=tmp_path, **local
    ) as cluster:
        victim = cluster.workers[0].pid
        killer = During("Round 1", lambda: os.kill(victim, signal.SIGKILL))
        run = houdini.run(
            task, tmp_path / "run", cluster=cluster.scheduler_address, progress=killer
        )
        assert cluster.workers[0].pid != victim
    assert essence(run) == alone


@pytest.mark.verify
def test_a_primitive_that_kills_its_worker_fails_alone(task, tmp_path, monkeypatch):
    parent = os.getpid()

    def fatal():
        return torch.nn.Linear(32, 1) if os.getpid() == parent else os._exit(1)

    monkeypatch.setattr("houdini.synthesis.scheduling.executors._ATTEMPTS", 1)
    houdini.register_primitive("fatal", "Tensor[32] -> Real", fatal)
    try:
        search = {"sketch": "?", "primitives": ["fatal", "linear"], "programs": 2}
        found = houdini.run(
            houdini.load_task(task).with_settings(search=search), tmp_path, workers=2
        )
    finally:
        del PRIMITIVES["fatal"]
    failures = {c.program: c.failure for c in found.result.search.candidates}
    assert "worker died" in failures["fatal(linear(columns))"]
    assert found.program().program == "linear(columns)"
