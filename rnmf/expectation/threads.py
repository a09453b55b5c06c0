"""Independent pieces of array work on several cores. NumPy lets go of the GIL for them."""

from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any, TypeVar

from rnmf.core.machine import usable_cores

Item = TypeVar("Item")
Result = TypeVar("Result")

_MOST_THREADS = 3
"""Each has arrays of its own, so this also bounds the memory."""


def side_by_side(*tasks: Callable[[], Any]) -> list[Any]:
    """Give each task's result. The calling thread does the first, and any that no other began.

    So its steps can still be watched, and stopping it drops the tasks that wait.
    """
    others = min(usable_cores(), _MOST_THREADS, len(tasks)) - 1
    if others < 1:
        return [task() for task in tasks]
    pool = ThreadPoolExecutor(others, thread_name_prefix="rnmf")
    try:
        futures = {at: pool.submit(tasks[at]) for at in range(1, len(tasks))}
        mine = (at for at in range(len(tasks)) if not at or futures[at].cancel())
        done = {at: tasks[at]() for at in mine}
        return [done[at] if at in done else futures[at].result() for at in range(len(tasks))]
    finally:
        pool.shutdown(cancel_futures=True)


def map_threads(function: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
    return side_by_side(*(partial(function, item) for item in items))
