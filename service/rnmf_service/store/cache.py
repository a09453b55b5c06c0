"""A bounded cache of what has been read from chunks. Ids are never reused, so none goes stale."""

import threading
from collections.abc import Callable
from typing import Any, TypeVar

from cachetools import LRUCache

from rnmf.problem.memory import CACHE_BYTES

Value = TypeVar("Value")
_entries: LRUCache[tuple[str, str], tuple[Any, int]] = LRUCache(CACHE_BYTES, lambda entry: entry[1])
_lock = threading.Lock()


def get_or_load(owner: str, part: str, load: Callable[[], tuple[Value, int]]) -> Value:
    """Give a cached value, or `load` it along with its size in bytes. Callers only read it."""
    with _lock:
        entry: tuple[Value, int] | None = _entries.get((owner, part))
    if entry is None:
        entry = load()
        if entry[1] <= CACHE_BYTES:
            with _lock:
                _entries[owner, part] = entry
    return entry[0]


def forget(*owners: str) -> None:
    with _lock:
        for key in [key for key in _entries if key[0] in owners]:
            del _entries[key]
