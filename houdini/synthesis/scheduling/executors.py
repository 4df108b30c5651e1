"""Who does the jobs: this process, local workers, or a Dask cluster."""

from __future__ import annotations

import os
import pickle
import threading
import time
from collections import Counter, deque
from collections.abc import Generator, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, Future, wait
from contextlib import contextmanager
from dataclasses import replace
from typing import TYPE_CHECKING, Any, TypeAlias
from uuid import uuid4

from houdini.common.cores import usable_cores
from houdini.errors import HoudiniError
from houdini.synthesis.scheduling.options import RunOptions

if TYPE_CHECKING:
    from houdini.synthesis.scheduling.jobs import Job, JobContext, JobResult

Completions: TypeAlias = "Generator[tuple[int, JobResult], None, None]"
"""The jobs' places and outcomes, as they finish. Closing it abandons the rest."""

_TRIES = 3
_DIED = "its worker died each time, perhaps for lack of memory"
_CONNECTING = 30  # seconds


class Executor:
    """Does each job in this process."""

    def __init__(self, options: RunOptions) -> None:
        self.options = options

    def brief(self, context: JobContext) -> None:
        self.context = context

    def do(self, jobs: Sequence[Job]) -> Completions:
        from houdini.synthesis.scheduling.jobs import perform

        for place, job in enumerate(jobs):
            yield place, perform(self.context, job, self.options.progress)

    def dismiss(self) -> None:
        pass


@contextmanager
def open_executor(options: RunOptions) -> Iterator[Executor]:
    """Workers start at once, and load torch while this process prepares the search."""
    if options.workers < 1 or (options.cluster and options.workers > 1):
        raise HoudiniError("Give 1 or more workers, or a cluster, which has its own.")
    executor = (_Cluster if options.cluster else _Workers if options.workers > 1 else Executor)(
        options
    )
    try:
        yield executor
    finally:
        executor.dismiss()


class _Remote(Executor):
    """Messages are pickled in memory, between processes that run the same code."""

    def brief(self, context: JobContext) -> None:
        import cloudpickle
        import torch

        try:
            portable = replace(context, data=replace(context.data, device=torch.device("cpu")))
            self.briefing = uuid4().hex, self.options.device, cloudpickle.dumps(portable)
        except (pickle.PicklingError, TypeError) as error:
            raise HoudiniError(
                f"A primitive cannot be sent to the workers ({error}). Run without them."
            ) from None

    def _delivered(self, job: Job, message: bytes | None) -> JobResult:
        from houdini.synthesis.scheduling.jobs import JobResult

        self.options.progress.advance(job.steps)
        done: JobResult = JobResult.failed(job, _DIED) if message is None else pickle.loads(message)
        return done


class _Workers(_Remote):
    """Each has an executor of its own, so that the death of one costs only its job."""

    def __init__(self, options: RunOptions) -> None:
        super().__init__(options)
        self.threads = max(1, usable_cores() // options.workers)
        self.executors = [self._hired() for _ in range(options.workers)]
        self.briefed: set[int] = set()

    def do(self, jobs: Sequence[Job]) -> Completions:
        waiting, deaths = deque(_longest_first(jobs)), Counter[int]()
        running: dict[Future[bytes], tuple[int, int]] = {}
        while waiting or running:
            idle = set(range(len(self.executors))) - {worker for worker, _ in running.values()}
            for worker in sorted(idle)[: len(waiting)]:
                place = waiting.popleft()
                running[self._submit(worker, jobs[place])] = worker, place
            for future in wait(running, return_when=FIRST_COMPLETED).done:
                worker, place = running.pop(future)
                if not isinstance(future.exception(), BrokenExecutor):
                    yield place, self._delivered(jobs[place], future.result())
                    continue
                self.options.progress.note("A worker died, and another takes its place.")
                self.executors[worker] = self._hired()
                self.briefed.discard(worker)
                deaths[place] += 1
                if deaths[place] < _TRIES:
                    waiting.appendleft(place)
                else:
                    yield place, self._delivered(jobs[place], None)

    def dismiss(self) -> None:
        for executor in self.executors:
            executor.shutdown(kill_workers=True)

    def _submit(self, worker: int, job: Job) -> Future[bytes]:
        briefing = (*self.briefing[:2], b"") if worker in self.briefed else self.briefing
        self.briefed.add(worker)
        future: Future[bytes] = Future()
        try:
            future = self.executors[worker].submit(_work, briefing, pickle.dumps(job))
        except BrokenExecutor as error:  # it died while idle
            future.set_exception(error)
        return future

    def _hired(self) -> Any:
        from loky import ProcessPoolExecutor

        names = ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS")
        executor = ProcessPoolExecutor(1, env=dict.fromkeys(names, str(self.threads)))
        executor.submit(_settle_in, os.getpid())
        return executor


class _Cluster(_Remote):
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
                options.cluster, timeout=_CONNECTING, set_as_default=False
            )
        except (OSError, ValueError) as error:
            raise HoudiniError(
                f"There is no Dask scheduler at {options.cluster} ({error}). Start one, or correct "
                "the address."
            ) from None

    def brief(self, context: JobContext) -> None:
        super().brief(context)
        if not self.client.nthreads():
            self.options.progress.note("Waiting for the cluster's first worker.")
            self.client.wait_for_workers(1)
        self._send()

    def do(self, jobs: Sequence[Job]) -> Completions:
        from distributed import KilledWorker, as_completed

        waiting = _longest_first(jobs)
        for _ in range(_TRIES):
            if self.sent.status != "finished":  # every worker that had it is gone
                self.client.wait_for_workers(1)
                self._send()
            running = {self._submit(jobs[place]): place for place in waiting}
            for future in as_completed(running, loop=self.client.loop):
                if future.cancelled():
                    continue
                waiting.remove(place := running[future])
                has_died = isinstance(future.exception(), KilledWorker)
                yield place, self._delivered(jobs[place], None if has_died else future.result())
            if not waiting:
                return
        raise HoudiniError(
            f"The cluster at {self.options.cluster} keeps losing its workers. Mend it, and run the "
            "same command to resume."
        )

    def dismiss(self) -> None:
        self.client.close()

    def _send(self) -> None:
        (self.sent,) = self.client.scatter([self.briefing], broadcast=True, hash=False)

    def _submit(self, job: Job) -> Any:
        return self.client.submit(
            _work, self.sent, pickle.dumps(job), pure=False, priority=job.cost
        )


def _longest_first(jobs: Sequence[Job]) -> list[int]:
    return sorted(range(len(jobs)), key=lambda place: -jobs[place].cost)


# What follows runs in a worker.
_arenas: dict[str, JobContext] = {}
_one_job_at_a_time = threading.Lock()  # torch has one random generator for all threads


def _settle_in(parent: int) -> None:
    import signal

    def leave_with_parent() -> None:
        while os.getppid() == parent:
            time.sleep(0.5)
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent hears Ctrl-C too, and ends us
    threading.Thread(target=leave_with_parent, daemon=True).start()
    import houdini.synthesis.scheduling.jobs  # noqa: F401


def _work(briefing: tuple[str, str, bytes], job: bytes) -> bytes:
    from houdini.language.primitives import PRIMITIVES
    from houdini.language.terms import MODULE
    from houdini.library.devices import device_named
    from houdini.synthesis.scheduling.jobs import perform

    name, device, message = briefing
    with _one_job_at_a_time:
        if name not in _arenas:
            _arenas.clear()
            context = pickle.loads(message)
            # A library's modules may call the user's own primitives.
            PRIMITIVES.update(
                {n: p for n, p in context.registry.items() if not n.startswith(MODULE)}
            )
            _arenas[name] = replace(
                context, data=replace(context.data, device=device_named(device))
            )
        return pickle.dumps(perform(_arenas[name], pickle.loads(job)))
