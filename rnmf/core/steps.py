"""Long loops that whoever runs them can watch, and stop by raising an exception."""

from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import NamedTuple, TypeVar

Item = TypeVar("Item")


class Step(NamedTuple):
    name: str
    """What the loop does, such as "reading the data"."""
    done: int
    total: int


_watcher: ContextVar[Callable[[Step], None] | None] = ContextVar("watcher", default=None)


@contextmanager
def watch_steps(watcher: Callable[[Step], None]) -> Iterator[None]:
    """Pass it every step that this thread takes in the block. It must do no I/O."""
    token = _watcher.set(watcher)
    try:
        yield
    finally:
        _watcher.reset(token)


def report_step(name: str, done: int, total: int) -> None:
    if watcher := _watcher.get():
        watcher(Step(name, done, total))


def steps(items: Collection[Item], name: str) -> Iterator[Item]:
    """Give the items, and report a step before each."""
    for done, item in enumerate(items):
        report_step(name, done, len(items))
        yield item
