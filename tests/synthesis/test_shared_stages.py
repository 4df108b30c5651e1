"""Folds and the embedding of tiles give the same on workers as in one process."""

import os
from contextlib import closing

import numpy as np
import pandas as pd
import pytest
from distributed import LocalCluster

import houdini
from helpers import trial, write_task
from houdini.synthesis.scheduling.executors import EXECUTORS
from houdini.synthesis.scheduling.options import RunOptions

pytestmark = pytest.mark.verify
WITH_BOOSTING = True


@pytest.fixture(scope="module")
def cluster():
    with LocalCluster(
        n_workers=2,
        threads_per_worker=1,
        host="127.0.0.1",
        dashboard_address=None,
        scheduler_kwargs={"dashboard_address": "127.0.0.1:0", "dashboard": False},
    ) as own:
        yield own.scheduler_address


@pytest.fixture(params=["workers", "cluster"])
def shared(request):
    return (
        {"workers": 2}
        if request.param == "workers"
        else {"cluster": request.getfixturevalue("cluster")}
    )


def test_values_come_from_other_processes_in_the_items_order(shared):
    options = RunOptions(**shared)
    with closing(EXECUTORS[options.executor](options)) as executor:
        squares, processes = zip(
            *executor.each(lambda n: (n * n, os.getpid()), range(9)), strict=True
        )
    assert squares == (0, 1, 4, 9, 16, 25, 36, 49, 64)
    assert os.getpid() not in processes


def assert_same_run(task, folder, shared):
    alone, apart = (
        houdini.run(task, folder / name, **options).result
        for name, options in (("alone", {}), ("apart", shared))
    )
    assert alone.model_dump(exclude={"timings"}) == apart.model_dump(exclude={"timings"})
    return alone


def test_folds(tmp_path, shared):
    task = write_task(tmp_path, trial(), rest="[search]\nprograms = 6\n")
    assert assert_same_run(task, tmp_path, shared).recurrence.afresh


def test_tiles(tmp_path, shared):
    rng = np.random.default_rng(0)
    is_rough = rng.random((60, 12)) < rng.random((60, 1))
    for patient, own in enumerate(is_rough):
        tiles = 128 + rng.normal(size=(12, 1, 16, 16)) * np.where(own, 30, 4)[:, None, None, None]
        np.save(tmp_path / f"{patient}.npy", tiles.clip(0, 255).astype(np.uint8))
    table = pd.DataFrame({"tiles": [f"{n}.npy" for n in range(60)], "y": is_rough.mean(axis=1)})
    task = write_task(tmp_path, table, data="", inputs='tiles = "Bag[Image[1, 16, 16]]"')
    assert len(assert_same_run(task, tmp_path, shared).kinds["tiles"].kinds) >= 2
