"""How many CPU cores this process may use."""

import os
import sys
from contextlib import AbstractContextManager
from functools import lru_cache

from threadpoolctl import ThreadpoolController


def usable_cores() -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return cores or 1


def one_thread() -> AbstractContextManager[object]:
    """Limit BLAS and OpenMP to one thread, which is faster for small matrices."""
    limit: AbstractContextManager[object] = _thread_pools(len(sys.modules)).limit(limits=1)
    return limit


@lru_cache(maxsize=1)
def _thread_pools(modules_imported: int) -> ThreadpoolController:
    """Finding the libraries is slow, so it is repeated only after an import may have added one."""
    return ThreadpoolController()
