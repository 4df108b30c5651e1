"""The `Executor` interface, which runs jobs: here, in local processes, or on Dask."""

from __future__ import annotations

import os
import pickle
import sys
import warnings
from abc import ABC, abstractmethod
from collections import Counter, deque
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, CancelledError, Future, wait
from contextlib import closing
from typing import Any, TypeAlias
from uuid import uuid4

from houdini.common.cores import usable_cores
from houdini.common.workers import Item, Value, Workers
from houdini.errors import HoudiniError
from houdini.language.primitives import PRIMITIVES
from houdini.synthesis.scheduling.options import RunOptions
from houdini.synthesis.scheduling.work import Argument, Calls, Piece, Work
from houdini.synthesis.scheduling.worker import (
    MissingContextError,
    prepare_worker,
    run_in_worker,
    run_on_cluster,
)

Completions: TypeAlias = Generator[tuple[int, Any], None, None]
"""The jobs' indices and results, as they finish. Closing it abandons the rest."""

_ATTEMPTS = 3
_WORKER_DIED = "its worker died each time, perhaps for lack of memory"
_CONNECTION_TIMEOUT = 30  # seconds
_LEAK_LIMIT = "LOKY_MAX_MEMORY_LEAK_SIZE"


class Executor(Workers, ABC):
    """Runs the jobs of one run. A job's result must not depend on the executor."""

    def __init__(self, options: RunOptions) -> None:
        self.options = options

    @abstractmethod
    def start(self, context: Work) -> None:
        """Receive the context that all jobs share. It holds until the next call."""

    @abstractmethod
    def map(self, jobs: Sequence[Piece]) -> Completions:
        """Run the jobs, in any order."""

    @abstractmethod
    def close(self) -> None:
        """Release its workers."""


class SerialExecutor(Executor):
    """Runs each job in this process."""

    def start(self, context: Work) -> None:
        self.context = context

    def map(self, jobs: Sequence[Piece]) -> Completions:
        for index, job in enumerate(jobs):
            yield index, self.context.run(job, self.options.progress)

    def close(self) -> None:
        """Do nothing, as there are no workers to release."""


class _RemoteExecutor(Executor):
    """Runs jobs in other processes, which run the same code. Messages are pickled in memory."""

    def start(self, context: Work) -> None:
        import cloudpickle

        try:
            shared = cloudpickle.dumps((PRIMITIVES, context.on("cpu")))
            self.message = uuid4().hex, self.options.device, shared
        except (pickle.PicklingError, TypeError) as error:
            raise HoudiniError(
                f"A primitive or the objective cannot be sent to the workers ({error}). Run "
                "without them."
            ) from None

    def each(self, function: Callable[[Item], Value], items: Sequence[Item]) -> Iterator[Value]:
        self.start(Calls(function))
        jobs, early = [Argument(item, str(n), cost=-n) for n, item in enumerate(items)], {}
        with closing(self.map(jobs)) as completions:
            for index in range(len(jobs)):
                while index not in early:
                    position, value = next(completions)
                    early[position] = value
                yield early.pop(index)

    def _received(self, job: Piece, reply: bytes | None) -> Any:
        self.options.progress.advance(job.steps)
        return job.failed(_WORKER_DIED) if reply is None else pickle.loads(reply)


class ProcessExecutor(_RemoteExecutor):
    """Runs jobs in local processes. Each has its own pool, so that a crash costs only one job."""

    def __init__(self, options: RunOptions) -> None:
        super().__init__(options)
        self.threads = max(1, usable_cores() // options.workers)
        self.pools = [self._new_pool() for _ in range(options.workers)]

    def map(self, jobs: Sequence[Piece]) -> Completions:
        waiting, deaths = deque(_longest_first(jobs)), Counter[int]()
        running: dict[Future[bytes], tuple[int, int]] = {}
        while waiting or running:
            idle = set(range(len(self.pools))) - {worker for worker, _ in running.values()}
            for worker in sorted(idle)[: len(waiting)]:
                index = waiting.popleft()
                running[self._submit(worker, jobs[index])] = worker, index
            for future in wait(running, return_when=FIRST_COMPLETED).done:
                worker, index = running.pop(future)
                # Only the worker knows whether it is new, since loky replaces workers unasked.
                if isinstance(future.exception(), MissingContextError):
                    running[self._submit(worker, jobs[index], with_context=True)] = worker, index
                    continue
                if not isinstance(future.exception(), BrokenExecutor):
                    yield index, self._received(jobs[index], future.result())
                    continue
                self.options.progress.note("A worker died, and another takes its place.")
                self.pools[worker] = self._new_pool()
                deaths[index] += 1
                if deaths[index] < _ATTEMPTS:
                    waiting.appendleft(index)
                else:
                    yield index, self._received(jobs[index], None)

    def close(self) -> None:
        for pool in self.pools:
            pool.shutdown(kill_workers=True)

    def _submit(self, worker: int, job: Piece, with_context: bool = False) -> Future[bytes]:
        message = self.message if with_context else (*self.message[:2], None)
        future: Future[bytes] = Future()
        try:
            future = self.pools[worker].submit(run_in_worker, message, pickle.dumps(job))
        except BrokenExecutor as error:  # it died while idle
            future.set_exception(error)
        return future

    def _new_pool(self) -> Any:
        from loky import ProcessPoolExecutor

        names = ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS")
        env = dict.fromkeys(names, str(self.threads))
        # loky takes growth by 300 MB for a leak, so large data would cost a restart for each job.
        env[_LEAK_LIMIT] = os.environ.get(_LEAK_LIMIT, str(sys.maxsize))
        pool = ProcessPoolExecutor(1, initializer=prepare_worker, initargs=(os.getpid(),), env=env)
        pool.submit(os.getpid)  # any call starts the worker, which then loads torch
        return pool


class DaskExecutor(_RemoteExecutor):
    """Runs jobs on the workers of a Dask scheduler."""

    def __init__(self, options: RunOptions) -> None:
        super().__init__(options)
        try:
            import distributed
        except ImportError:
            raise HoudiniError(
                "A cluster needs Dask. Install Houdini's cluster extra, or: pip install distributed"
            ) from None
        try:
            self.client: Any = distributed.Client(
                options.cluster, timeout=_CONNECTION_TIMEOUT, set_as_default=False
            )
        except (OSError, ValueError) as error:
            raise HoudiniError(
                f"There is no Dask scheduler at {options.cluster} ({error}). Start one, or correct "
                "the address."
            ) from None

    def start(self, context: Work) -> None:
        super().start(context)
        if not self.client.nthreads():
            self.options.progress.note("Waiting for the cluster's first worker.")
            self.client.wait_for_workers(1)
        self._send()

    def map(self, jobs: Sequence[Piece]) -> Completions:
        from distributed import KilledWorker, as_completed

        waiting, fruitless = _longest_first(jobs), 0
        while fruitless <= _ATTEMPTS:
            running = {self._submit(jobs[index]): index for index in waiting}
            fruitless += 1
            for future in as_completed(running, loop=self.client.loop):
                try:
                    reply = future.result()
                except (CancelledError, KilledWorker):  # neither shows that this job is at fault
                    continue
                waiting.remove(index := running.pop(future))
                future.release()  # or Dask would do the job again if its worker died later
                fruitless = 0
                yield index, self._received(jobs[index], reply)
            if not waiting:
                return
            self._send()
        raise HoudiniError(
            f"The cluster at {self.options.cluster} keeps losing its workers. Repair it, and run "
            "the same command to resume."
        )

    def close(self) -> None:
        self.client.close()

    def _send(self) -> None:
        # As a task, which the scheduler can repeat. Scattered data would be lost with one worker,
        # because Dask soon drops all copies but one.
        self.sent = self._task(tuple, self.message)

    def _submit(self, job: Piece) -> Any:
        arguments = self.sent, pickle.dumps(job), job.key, _ATTEMPTS
        return self._task(run_on_cluster, *arguments, priority=job.cost)

    def _task(self, function: Callable[..., object], *args: object, priority: float = 0) -> Any:
        with warnings.catch_warnings():
            # Its advice is to scatter the data and the weights.
            warnings.filterwarnings("ignore", "Sending large graph", UserWarning)
            return self.client.submit(function, *args, pure=False, priority=priority)


def _longest_first(jobs: Sequence[Piece]) -> list[int]:
    return sorted(range(len(jobs)), key=lambda index: -jobs[index].cost)


EXECUTORS: dict[str, type[Executor]] = {
    "serial": SerialExecutor,
    "processes": ProcessExecutor,
    "dask": DaskExecutor,
}
