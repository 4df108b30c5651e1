"""Local and Dask workers that are replaced or die."""

import os
import signal
import sys
import threading
import time
from contextlib import closing
from dataclasses import replace

import psutil
import pytest
from distributed import LocalCluster

from helpers import dataset_of, trial
from houdini.language.primitives import PRIMITIVES
from houdini.synthesis.scheduling.executors import DaskExecutor, ProcessExecutor
from houdini.synthesis.scheduling.jobs import Job, JobContext, run_job
from houdini.synthesis.scheduling.options import RunOptions
from houdini.synthesis.training.data import encode
from houdini.synthesis.training.hyperparameters import hyperparameters_for

JOB = Job(("linear(columns)",), seeds=1, round=0, steps_done=0, steps=3, weights=(), cost=1)


@pytest.fixture(scope="module")
def context(tmp_path_factory):
    dataset = dataset_of(tmp_path_factory.mktemp("task"), trial(60))
    return JobContext(encode(dataset)[1], hyperparameters_for(dataset), dict(PRIMITIVES), 0)


class Calls:
    """Makes a call in the process that unpickles it."""

    def __init__(self, function, *arguments):
        self.call = function, arguments

    def __reduce__(self):
        return self.call


@pytest.mark.filterwarnings("ignore:A worker was restarted")
@pytest.mark.verify
def test_a_worker_that_loky_replaces_gets_the_data_and_is_prepared(context, monkeypatch):
    monkeypatch.setenv("LOKY_MAX_MEMORY_LEAK_SIZE", "2e8")

    def grow():
        sys.ballast = b"x" * 250_000_000
        time.sleep(1.1)  # loky looks once a second

    def state():
        return os.getpid(), signal.getsignal(signal.SIGINT), [t.name for t in threading.enumerate()]

    expected = run_job(context, JOB).programs
    with closing(ProcessExecutor(RunOptions())) as executor:
        executor.start(context)
        (pool,) = executor.pools
        assert [result.programs for _, result in executor.map([JOB])] == [expected]
        first = pool.submit(os.getpid).result()
        pool.submit(grow).result()
        assert [result.programs for _, result in executor.map([JOB])] == [expected]
        second, on_ctrl_c, threads = pool.submit(state).result()
    assert second != first
    assert on_ctrl_c == signal.SIG_IGN
    assert any("exit_with_parent" in name for name in threads)


def test_growth_alone_replaces_no_worker(monkeypatch):
    monkeypatch.delenv("LOKY_MAX_MEMORY_LEAK_SIZE", raising=False)
    monkeypatch.setattr("houdini.synthesis.scheduling.executors.prepare_worker", abs)  # no torch

    def limit():
        from loky import process_executor

        return process_executor._MAX_MEMORY_LEAK_SIZE

    with closing(ProcessExecutor(RunOptions())) as executor:
        assert executor.pools[0].submit(limit).result() > psutil.virtual_memory().total


@pytest.mark.verify
def test_on_a_cluster_a_job_that_kills_its_worker_fails_alone(context, tmp_path, monkeypatch):
    monkeypatch.setattr("houdini.synthesis.scheduling.executors._ATTEMPTS", 1)
    fatal = replace(JOB, round=1, weights=[Calls(os._exit, 1)], cost=2)
    cluster = LocalCluster(
        n_workers=1,  # so the only copy of the data dies, and the other job is in the same queue
        threads_per_worker=1,
        host="127.0.0.1",
        dashboard_address=None,
        scheduler_kwargs={
            "dashboard_address": "127.0.0.1:0",
            "dashboard": False,
            "allowed_failures": 0,
        },
        local_directory=tmp_path,
    )
    with cluster, closing(DaskExecutor(RunOptions(cluster=cluster.scheduler_address))) as executor:
        executor.start(context)
        results = dict(executor.map([fatal, JOB]))
        events = [event["action"] for _, event in executor.client.get_events("all")]
    assert events.count("remove-worker") == 1
    assert "worker died" in results[0].programs[0].failure
    assert results[1].programs == run_job(context, JOB).programs
