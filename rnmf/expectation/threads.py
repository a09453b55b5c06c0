"""Independent pieces of array work on several cores. NumPy lets go of the GIL for them."""

from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextvars import ContextVar
from functools import partial
from typing import Any, TypeVar

from rnmf.core.machine import usable_cores

Item = TypeVar("Item")
Result = TypeVar("Result")

_MOST_THREADS = 4
"""Each has arrays of its own, so this also bounds the memory."""
_pool: ContextVar[ThreadPoolExecutor | None] = ContextVar("pool", default=None)


def side_by_side(*tasks: Callable[[], Any]) -> list[Any]:
    """Give each task's result. The calling thread does the first, and any that no other began.

    So its steps can still be watched, and stopping it drops the tasks that wait. Tasks may call
    this again, and then share the threads.
    """
    if len(tasks) > 1 and (pool := _pool.get()):
        futures = {at: pool.submit(_run, pool, tasks[at]) for at in range(1, len(tasks))}
        mine = (at for at in range(len(tasks)) if not at or futures[at].cancel())
        done = {at: tasks[at]() for at in mine}
        return [done[at] if at in done else futures[at].result() for at in range(len(tasks))]
    if len(tasks) < 2 or (threads := min(usable_cores(), _MOST_THREADS)) < 2:
        return [task() for task in tasks]
    pool = ThreadPoolExecutor(threads - 1, thread_name_prefix="rnmf")
    try:
        return _run(pool, partial(side_by_side, *tasks))
    finally:
        pool.shutdown(cancel_futures=True)


def _run(pool: ThreadPoolExecutor, task: Callable[[], Result]) -> Result:
    token = _pool.set(pool)
    try:
        return task()
    finally:
        _pool.reset(token)


def map_threads(function: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
    return side_by_side(*(partial(function, item) for item in items))
