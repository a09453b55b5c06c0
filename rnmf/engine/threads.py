"""The threads of one fit, each with its own scratch space."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache
from itertools import count
from typing import Any, TypeVar

from rnmf.core.arrays import Floats
from rnmf.core.blas import serial_blas
from rnmf.core.steps import report_step
from rnmf.kernels.scratch import allocate_scratch
from rnmf.kernels.tasks import new_tickets

Item = TypeVar("Item")
Result = TypeVar("Result")

WORK_PER_THREAD = 6_000_000
"""Multiply-adds below which waking another thread costs more than it saves."""


class Threads:
    """Runs serial kernels side by side. The calling thread is one of them."""

    def __init__(self, count: int) -> None:
        self.count = count
        self._pool = ThreadPoolExecutor(max(count - 1, 1), thread_name_prefix="rnmf")
        self._scratch: list[Floats] = []
        self._fits = (0, 0)

    def close(self) -> None:
        self._pool.shutdown()

    def reserve(self, rank: int, longest_side: int) -> Floats:
        """Make scratch space large enough for a shape, and give the calling thread's."""
        if rank > self._fits[0] or longest_side > self._fits[1]:
            self._fits = max(rank, self._fits[0]), max(longest_side, self._fits[1])
            self._scratch = [allocate_scratch(*self._fits) for _ in range(self.count)]
        return self._scratch[0]

    def run(self, kernel: Callable[..., None], work: float, *args: Any) -> None:
        """Call `kernel(scratch, tickets, thread, *args)` on as many threads as `work` is worth."""
        tickets = new_tickets(self._worth(work))
        self._spread(lambda thread: kernel(self._scratch[thread], tickets, thread, *args), work)

    def map(
        self,
        function: Callable[[Item], Result],
        items: Sequence[Item],
        work: float,
        step: str | None = None,
    ) -> list[Result]:
        """Call a function on each item. A pass with a `step` can be watched under that name."""
        results: dict[int, Result] = {}
        tickets, failed = count(), False

        def drain(_: int) -> None:
            nonlocal failed
            try:
                while not failed and (at := next(tickets)) < len(items):
                    if step:
                        report_step(step, at, len(items))
                    results[at] = function(items[at])
            except BaseException:
                failed = True
                raise

        self._spread(drain, work)
        return [results[at] for at in range(len(items))]

    def begin(self, function: Callable[[], Result]) -> Callable[[], Result]:
        """Start work beside the fit, and give the wait for it. A lone thread works when asked."""
        return self._pool.submit(function).result if self.count > 1 else cache(function)

    def _worth(self, work: float) -> int:
        return max(int(min(self.count, work / WORK_PER_THREAD)), 1)

    def _spread(self, drain: Callable[[int], None], work: float) -> None:
        others = [self._pool.submit(drain, thread) for thread in range(1, self._worth(work))]
        try:
            drain(0)
        finally:
            for other in others:
                if not other.cancel():
                    other.result()


@contextmanager
def running_threads(count: int) -> Iterator[Threads]:
    threads = Threads(count)
    try:
        with serial_blas:
            yield threads
    finally:
        threads.close()
