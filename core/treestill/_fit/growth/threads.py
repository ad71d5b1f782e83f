"""Keeps BLAS on one thread while any tree grows, and gives a second core whole tasks. So no tree depends on cores."""

import os
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from functools import cache
from typing import TypeVar

import scipy.linalg  # noqa: F401 - loads SciPy's BLAS, which must be there for the controller to find
from threadpoolctl import ThreadpoolController

_lock = threading.Lock()
_limit = ExitStack()
_fits_running = 0
_controller = cache(ThreadpoolController)

Task = TypeVar("Task")
Result = TypeVar("Result")


def both(work: Callable[[Task], Result], one: Task, other: Task) -> tuple[Result, Result]:
    """Do two tasks, at once if this process may use two cores."""
    if _cores() < 2:
        return work(one), work(other)
    with meanwhile(lambda _: work(other)) as second:
        return work(one), second.result()


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@contextmanager
def meanwhile(work: Callable[[Callable[[float], None]], Result]) -> Iterator[Future[Result]]:
    """Do `work` in another thread. The progress callback that it gets ends it once the block has been left."""
    is_over = threading.Event()

    def go_on(share: float) -> None:
        if is_over.is_set():
            raise CancelledError

    with ThreadPoolExecutor(1, thread_name_prefix="treestill-fit") as pool:
        try:
            yield pool.submit(work, go_on)
        finally:
            is_over.set()


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """The limit is process-wide, so the first fit sets it and the last one lifts it."""
    global _fits_running
    with _lock:
        if not _fits_running:
            _limit.enter_context(_controller().limit(limits=1, user_api="blas"))
        _fits_running += 1
    try:
        yield
    finally:
        with _lock:
            _fits_running -= 1
            if not _fits_running:
                _limit.close()
