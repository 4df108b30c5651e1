import gc
import os
from pathlib import Path
from unittest import mock

import pytest
from threadpoolctl import threadpool_limits

import houdini
from houdini.common.choices import OBJECTIVES, STRATEGIES
from houdini.language.primitives import PRIMITIVES

# So that the tests repeat on any machine. CUDA_VISIBLE_DEVICES=0 runs them on a GPU.
os.environ.setdefault("CUDA_VISIBLE_DEVICES", "")
os.environ["OMP_NUM_THREADS"] = "1"  # for the commands that tests start, as `one_thread` explains
gc.set_threshold(200_000)  # as the command does
MOST_TREES = "houdini.synthesis.evaluation.comparators._MOST_TREES"


@pytest.fixture(autouse=True, scope="module")
def one_thread():
    """The tests' matrices are small, and threads that wait on a busy machine slow them down."""
    with threadpool_limits(1):
        yield


@pytest.fixture(scope="session")
def public_data():
    if "HOUDINI_DATA" not in os.environ:
        pytest.skip(
            "set HOUDINI_DATA to the folder of public data sets (docs/evidence/benchmarks.md)"
        )
    return Path(os.environ["HOUDINI_DATA"])


@pytest.fixture(autouse=True, scope="session")
def temporary_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("HOUDINI_CACHE", str(tmp_path_factory.mktemp("cache")))
        patch.setenv("HOUDINI_KEY", str(tmp_path_factory.mktemp("settings") / "key"))
        yield


@pytest.fixture(autouse=True, scope="module")
def reports_where_wanted(request):
    """Drawing a report takes longer than most tests' runs. A module can set WITH_REPORTS."""
    with pytest.MonkeyPatch.context() as patch:
        if not getattr(request.module, "WITH_REPORTS", False):
            patch.setattr("houdini.Run.write_report", lambda run, **_: None)
        yield


@pytest.fixture(autouse=True, scope="module")
def boosting_where_wanted(request):
    """Most tests' runs need no good comparator. A module can set WITH_BOOSTING."""
    with pytest.MonkeyPatch.context() as patch:
        if not getattr(request.module, "WITH_BOOSTING", False):
            patch.setattr(MOST_TREES, 2)
        yield


@pytest.fixture(scope="session")
def trial_run(tmp_path_factory):
    """A finished run on `trial()`, beside its task and table. Copy it before changing it."""
    from helpers import trial, write_task

    folder = tmp_path_factory.mktemp("trial")
    with mock.patch(MOST_TREES, 2):
        return houdini.run(write_task(folder, trial()), folder, report=False)


@pytest.fixture(autouse=True)
def forget_registrations():
    tables = [(table, dict(table)) for table in (PRIMITIVES, OBJECTIVES, STRATEGIES)]
    yield
    for table, before in tables:
        table.clear()
        table.update(before)
