"""Keeping BLAS to one thread.

Its sums depend on its thread count. NumPy and SciPy also have a pool each, and on small matrices
the idle threads of one spin on the cores that the other needs.
"""

import threading
from contextlib import ContextDecorator, ExitStack
from functools import cache

import scipy.linalg  # noqa: F401 (its BLAS is found only once it is loaded)
from threadpoolctl import ThreadpoolController

_libraries = cache(ThreadpoolController)


class _SerialBlas(ContextDecorator):
    """Holds for as long as any thread is inside it."""

    def __init__(self) -> None:
        self._lock, self._users, self._limits = threading.Lock(), 0, ExitStack()

    def __enter__(self) -> None:
        with self._lock:
            if not self._users:
                self._limits.enter_context(_libraries().limit(limits=1, user_api="blas"))
            self._users += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._users -= 1
            if not self._users:
                self._limits.close()


serial_blas = _SerialBlas()
