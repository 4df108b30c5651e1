"""The `Executor` interface, which runs training jobs: here, in local processes, or on Dask."""

from __future__ import annotations

import os
import pickle
from abc import ABC, abstractmethod
from collections import Counter, deque
from collections.abc import Generator, Sequence
from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, Future, wait
from dataclasses import replace
from typing import TYPE_CHECKING, Any, TypeAlias
from uuid import uuid4

from houdini.common.cores import usable_cores
from houdini.errors import HoudiniError
from houdini.synthesis.scheduling.options import RunOptions
from houdini.synthesis.scheduling.worker import prepare_worker, run_in_worker

if TYPE_CHECKING:
    from houdini.synthesis.scheduling.jobs import Job, JobContext, JobResult

Completions: TypeAlias = "Generator[tuple[int, JobResult], None, None]"
"""The jobs' indices and results, as they finish. Closing it abandons the rest."""

_ATTEMPTS = 3
_WORKER_DIED = "its worker died each time, perhaps for lack of memory"
_CONNECTION_TIMEOUT = 30  # seconds


class Executor(ABC):
    """Runs the jobs of one search. A job's result must not depend on the executor."""

    def __init__(self, options: RunOptions) -> None:
        self.options = options

    @abstractmethod
    def start(self, context: JobContext) -> None:
        """Receive the context that all jobs share. It is called once, before `map`."""

    @abstractmethod
    def map(self, jobs: Sequence[Job]) -> Completions:
        """Run the jobs, in any order."""

    @abstractmethod
    def close(self) -> None:
        """Release its workers."""


class SerialExecutor(Executor):
    """Runs each job in this process."""

    def start(self, context: JobContext) -> None:
        self.context = context

    def map(self, jobs: Sequence[Job]) -> Completions:
        from houdini.synthesis.scheduling.jobs import run_job

        for index, job in enumerate(jobs):
            yield index, run_job(self.context, job, self.options.progress)

    def close(self) -> None:
        """Do nothing, as there are no workers to release."""


class _RemoteExecutor(Executor):
    """Runs jobs in other processes, which run the same code. Messages are pickled in memory."""

    def start(self, context: JobContext) -> None:
        import cloudpickle
        import torch

        try:
            portable = replace(context, data=replace(context.data, device=torch.device("cpu")))
            self.message = uuid4().hex, self.options.device, cloudpickle.dumps(portable)
        except (pickle.PicklingError, TypeError) as error:
            raise HoudiniError(
                f"A primitive cannot be sent to the workers ({error}). Run without them."
            ) from None

    def _received(self, job: Job, reply: bytes | None) -> JobResult:
        from houdini.synthesis.scheduling.jobs import JobResult

        self.options.progress.advance(job.steps)
        result: JobResult = (
            JobResult.failed(job, _WORKER_DIED) if reply is None else pickle.loads(reply)
        )
        return result


class ProcessExecutor(_RemoteExecutor):
    """Runs jobs in local processes. Each has its own pool, so that a crash costs only one job."""

    def __init__(self, options: RunOptions) -> None:
        super().__init__(options)
        self.threads = max(1, usable_cores() // options.workers)
        self.pools = [self._new_pool() for _ in range(options.workers)]
        self.has_context: set[int] = set()

    def map(self, jobs: Sequence[Job]) -> Completions:
        waiting, deaths = deque(_longest_first(jobs)), Counter[int]()
        running: dict[Future[bytes], tuple[int, int]] = {}
        while waiting or running:
            idle = set(range(len(self.pools))) - {worker for worker, _ in running.values()}
            for worker in sorted(idle)[: len(waiting)]:
                index = waiting.popleft()
                running[self._submit(worker, jobs[index])] = worker, index
            for future in wait(running, return_when=FIRST_COMPLETED).done:
                worker, index = running.pop(future)
                if not isinstance(future.exception(), BrokenExecutor):
                    yield index, self._received(jobs[index], future.result())
                    continue
                self.options.progress.note("A worker died, and another takes its place.")
                self.pools[worker] = self._new_pool()
                self.has_context.discard(worker)
                deaths[index] += 1
                if deaths[index] < _ATTEMPTS:
                    waiting.appendleft(index)
                else:
                    yield index, self._received(jobs[index], None)

    def close(self) -> None:
        for pool in self.pools:
            pool.shutdown(kill_workers=True)

    def _submit(self, worker: int, job: Job) -> Future[bytes]:
        message = (*self.message[:2], b"") if worker in self.has_context else self.message
        self.has_context.add(worker)
        future: Future[bytes] = Future()
        try:
            future = self.pools[worker].submit(run_in_worker, message, pickle.dumps(job))
        except BrokenExecutor as error:  # it died while idle
            future.set_exception(error)
        return future

    def _new_pool(self) -> Any:
        from loky import ProcessPoolExecutor

        names = ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS")
        pool = ProcessPoolExecutor(1, env=dict.fromkeys(names, str(self.threads)))
        pool.submit(prepare_worker, os.getpid())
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

    def start(self, context: JobContext) -> None:
        super().start(context)
        if not self.client.nthreads():
            self.options.progress.note("Waiting for the cluster's first worker.")
            self.client.wait_for_workers(1)
        self._send()

    def map(self, jobs: Sequence[Job]) -> Completions:
        from distributed import KilledWorker, as_completed

        waiting = _longest_first(jobs)
        for _ in range(_ATTEMPTS):
            if self.sent.status != "finished":  # every worker that had the context is gone
                self.client.wait_for_workers(1)
                self._send()
            running = {self._submit(jobs[index]): index for index in waiting}
            for future in as_completed(running, loop=self.client.loop):
                if future.cancelled():
                    continue
                waiting.remove(index := running[future])
                has_died = isinstance(future.exception(), KilledWorker)
                yield index, self._received(jobs[index], None if has_died else future.result())
            if not waiting:
                return
        raise HoudiniError(
            f"The cluster at {self.options.cluster} keeps losing its workers. Repair it, and run "
            "the same command to resume."
        )

    def close(self) -> None:
        self.client.close()

    def _send(self) -> None:
        (self.sent,) = self.client.scatter([self.message], broadcast=True, hash=False)

    def _submit(self, job: Job) -> Any:
        return self.client.submit(
            run_in_worker, self.sent, pickle.dumps(job), pure=False, priority=job.cost
        )


def _longest_first(jobs: Sequence[Job]) -> list[int]:
    return sorted(range(len(jobs)), key=lambda index: -jobs[index].cost)


EXECUTORS: dict[str, type[Executor]] = {
    "serial": SerialExecutor,
    "processes": ProcessExecutor,
    "dask": DaskExecutor,
}
