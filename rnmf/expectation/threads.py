"""Independent pieces of array work on several cores. NumPy lets go of the GIL for them."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from functools import partial
from threading import Condition, Thread
from typing import Any, TypeVar

from rnmf.core.machine import usable_cores
from rnmf.core.steps import watch_steps

Item = TypeVar("Item")
Result = TypeVar("Result")
Task = Callable[[], Any]

_MOST_THREADS = 4
"""Each has arrays of its own, so this also bounds the memory."""
_limit = ContextVar("limit", default=_MOST_THREADS)
_team: ContextVar["_Team | None"] = ContextVar("team", default=None)


@contextmanager
def limit_threads(count: int) -> Iterator[None]:
    """Give the work that this thread begins in the block at most so many threads."""
    with _holding(_limit, min(count, _limit.get())):
        yield


def side_by_side(*tasks: Task) -> list[Any]:
    """Give each task's result. Tasks may call this again, and then share the threads.

    The calling thread does the first, and works for as long as any task waits, so its steps can be
    watched. When it is stopped or a task fails, the other threads stop at their next step.
    """
    if team := _team.get():
        return team.run(tasks)
    if len(tasks) < 2 or (threads := min(usable_cores(), _limit.get())) < 2:
        return [task() for task in tasks]
    team = _Team()
    helpers = [Thread(target=team.help, name="rnmf") for _ in range(threads - 1)]
    try:
        for helper in helpers:
            helper.start()
        with _holding(_team, team):
            return team.run(tasks)
    finally:
        team.stop(CancelledError())
        for helper in filter(Thread.is_alive, helpers):
            helper.join()


def map_threads(function: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
    return side_by_side(*(partial(function, item) for item in items))


class _Team:
    """Threads that take each other's tasks. In a pool, one that waits for a result would idle."""

    def __init__(self) -> None:
        self._changed = Condition()
        self._waiting: dict[Task, None] = {}
        """A set, with the oldest first."""
        self._failure: BaseException | None = None

    def run(self, tasks: Sequence[Task]) -> list[Any]:
        results: dict[int, Any] = {}

        def work(at: int) -> None:
            results[at] = tasks[at]()
            with self._changed:
                self._changed.notify_all()

        own = [partial(work, at) for at in range(len(tasks))]
        with self._changed:
            self._waiting |= dict.fromkeys(own[1:])
            self._changed.notify_all()
        for task in own:
            self._check()
            if task is own[0] or self._take(task):
                task()
        self._work_until(lambda: len(results) == len(tasks))
        return [results[at] for at in range(len(tasks))]

    def help(self) -> None:
        try:
            with _holding(_team, self), watch_steps(self._check):
                self._work_until(lambda: False)
        except BaseException as failure:  # The calling thread raises it.
            self.stop(failure)

    def stop(self, failure: BaseException) -> None:
        with self._changed:
            self._failure = self._failure or failure
            self._changed.notify_all()

    def _check(self, *_: object) -> None:
        if self._failure:
            raise self._failure

    def _take(self, task: Task) -> bool:
        with self._changed, suppress(KeyError):
            del self._waiting[task]
            return True
        return False

    def _work_until(self, is_done: Callable[[], bool]) -> None:
        while True:
            with self._changed:
                self._changed.wait_for(lambda: is_done() or self._waiting or self._failure)
                self._check()
                if is_done():
                    return
                self._take(task := next(iter(self._waiting)))
            task()
            del task  # It holds on to arrays.


@contextmanager
def _holding(variable: ContextVar[Any], value: object) -> Iterator[None]:
    token = variable.set(value)
    try:
        yield
    finally:
        variable.reset(token)
