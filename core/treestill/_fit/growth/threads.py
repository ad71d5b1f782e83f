"""Keeps BLAS on one thread while any tree grows, so that a tree does not depend on the thread count."""

import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache

import scipy.linalg  # noqa: F401 - loads SciPy's BLAS, which must be there for the controller to find
from threadpoolctl import ThreadpoolController

_lock = threading.Lock()
_limit = ExitStack()
_fits_running = 0
_controller = cache(ThreadpoolController)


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
