"""Settings that belong to the whole process, changed for a while in ways that are safe among threads."""

import threading
import warnings
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager, suppress
from functools import cache
from typing import Any

import joblib
import numpy as np
import pytensor
from threadpoolctl import ThreadpoolController

_WIDE = 256
"""From this many columns, several BLAS threads are faster than one."""
_WORTH_THREADS, _MOST_THREADS = 4, 4
"""Fewer items than the first are soon done, and more threads than the second only wait for the interpreter."""
_controller = cache(ThreadpoolController)
_graph_lock, _blas_lock = threading.RLock(), threading.Lock()
_blas_limits: list[Any] = []


@contextmanager
def few_threads(columns: int = 0) -> Iterator[None]:
    """Keep BLAS on one thread.

    Its threads wait on each other, at great cost for small matrices if a core is busy, and they round
    differently in different numbers, so a seed would not give one result on every machine.
    """
    if columns >= _WIDE:
        yield
        return
    with _blas_lock:
        _blas_limits.append(_controller().limit(limits=1, user_api="blas"))
    try:
        yield
    finally:
        with _blas_lock:  # Whoever leaves last restores what the first one found.
            _blas_limits.pop().restore_original_limits()


def in_threads[T, R](function: Callable[[T], R], items: Sequence[T]) -> list[R]:
    """A map for array code, which lets go of the interpreter's lock. The first call builds any graphs alone."""
    if len(items) < _WORTH_THREADS:
        return [*map(function, items)]
    with few_threads(), ThreadPoolExecutor(min(joblib.cpu_count(), _MOST_THREADS)) as pool:
        errors = np.geterr()  # Each thread has its own.
        return [function(items[0]), *pool.map(np.errstate(**errors)(function), items[1:])]


def one_thread_at_a_time() -> AbstractContextManager:
    """For libraries that use ``catch_warnings``, which loses the user's filters if two threads overlap in it."""
    return _graph_lock


@contextmanager
def building_graphs() -> Iterator[None]:
    """Build PyTensor graphs in float64, whatever the user's setting, and in one thread at a time.

    Recording where each variable was made would take a quarter of the time, and compiling C to fold a constant more.
    """
    with _graph_lock, pytensor.config.change_flags(floatX="float64", traceback__limit=0, cxx=""):
        yield


class _ThisThread:
    """Takes the place of a warning filter's pattern, and matches whatever one thread issues."""

    def __init__(self) -> None:
        self.thread: int | None = threading.get_ident()

    def match(self, _: str) -> bool:
        return self.thread == threading.get_ident()


@contextmanager
def quietly() -> Iterator[None]:
    """Ignore this thread's warnings. ``catch_warnings`` ignores every thread's, for good if two overlap."""
    pattern = _ThisThread()
    filters: Any = warnings.filters
    filters.insert(0, entry := ("ignore", pattern, Warning, None, 0))
    try:
        yield
    finally:
        pattern.thread = None
        current: Any = warnings.filters  # Another thread may have swapped in a copy.
        for each in (filters, current):
            with suppress(ValueError):
                each.remove(entry)
