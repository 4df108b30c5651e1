"""What runs inside a worker process, whether local or on a cluster."""

from __future__ import annotations

import os
import pickle
import signal
import threading
import time
from contextlib import suppress

from houdini.common.progress import SILENT
from houdini.language.primitives import PRIMITIVES
from houdini.synthesis.scheduling.work import Work

_contexts: dict[str, Work] = {}
_one_job_at_a_time = threading.RLock()  # torch has one random generator for all threads


class MissingContextError(Exception):
    """The worker is new, and needs the job again with the run's context."""


def prepare_worker(parent: int) -> None:
    """Load torch ahead of the first job, and exit when the parent process does."""

    import psutil

    def exit_with_parent() -> None:
        # On Windows, `os.getppid` still names a parent that has ended.
        with suppress(psutil.NoSuchProcess):
            process = psutil.Process(parent)
            while process.is_running() and process.status() != psutil.STATUS_ZOMBIE:
                time.sleep(0.5)
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent handles Ctrl-C and stops the workers
    threading.Thread(target=exit_with_parent, daemon=True).start()
    import houdini.synthesis.scheduling.jobs  # noqa: F401


def run_in_worker(message: tuple[str, str, bytes | None], job: bytes) -> bytes:
    """Run a pickled job. `message` is the run's id, the device's name and the pickled context.

    A worker keeps the context, so later messages may omit it.
    """
    run, device, pickled = message
    with _one_job_at_a_time:
        if run not in _contexts:
            if pickled is None:
                raise MissingContextError
            _contexts.clear()
            primitives, context = pickle.loads(pickled)
            PRIMITIVES.update(primitives)  # with the user's own
            _contexts[run] = context.on(device)
        return pickle.dumps(_contexts[run].run(pickle.loads(job), SILENT))


def run_on_cluster(
    message: tuple[str, str, bytes], job: bytes, key: str, attempts: int
) -> bytes | None:
    """Run a job on a Dask worker, or return None if it has killed `attempts` workers already.

    The scheduler keeps the count for us. Its own blames every job in a dead worker's queue.
    """
    from distributed import get_client

    client, counter = get_client(), ["houdini", message[0], key]
    with _one_job_at_a_time:
        unfinished = client.get_metadata(counter, 0)
        if unfinished >= attempts:
            return None
        client.set_metadata(counter, unfinished + 1)
        reply = run_in_worker(message, job)
        client.set_metadata(counter, 0)
        return reply
