"""Warm processes that run one call at a time for the API, and can be killed without harming it."""

import atexit
import os
import pickle
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from multiprocessing import Pipe
from typing import Any

import psutil

from rnmf_service.processes import Child

SWOLLEN_BYTES = 512 * 2**20
"""A reader that holds more after a call is ended, which alone gives the memory back."""


class Reader:
    def __init__(self) -> None:
        self.pipe, theirs = Pipe()
        with theirs:
            number = theirs.fileno()
            self._child = Child("rnmf_service.server.reader", os.environ, [str(number)], [number])
            self._child.start()
        self._process = psutil.Process(self._child.process.pid)
        self.has_started = False

    def await_start(self) -> None:
        with suppress(EOFError, OSError):
            self.has_started = self.pipe.recv()

    def send(self, message: Any) -> None:
        self.pipe.send_bytes(pickle.dumps(message, pickle.HIGHEST_PROTOCOL))

    @property
    def is_alive(self) -> bool:
        return self._child.process.poll() is None

    def used_bytes(self) -> int:
        """Leave out mapped files, which the system takes back when it needs to."""
        with suppress(psutil.NoSuchProcess):
            held = self._process.memory_info()
            return int(held.rss - getattr(held, "shared", 0))
        return 0

    def end(self) -> int:
        """Kill it, and give its exit status, which is its own if it was ending already."""
        self._child.process.kill()
        self._child.reap()
        self.pipe.close()
        return self._child.process.returncode


class Readers:
    """Starts readers as they are needed, and keeps `most_idle` of them. Threads may share it."""

    def __init__(self, most_idle: int) -> None:
        self._most_idle = most_idle
        self._idle: list[Reader] = []
        self._starting: set[Reader] = set()
        self._waiting = 0
        self._changed = threading.Condition()
        atexit.register(self._end_all)

    def keep_one_ready(self) -> None:
        with self._changed:
            if not self._idle and not self._starting:
                self._start()

    @contextmanager
    def lend(self) -> Iterator[Reader]:
        """Give a reader. If the block raises, it may be in the middle of a call, and is ended."""
        reader = self._take()
        try:
            yield reader
        except BaseException:
            reader.end()
            self.keep_one_ready()
            raise
        if reader.used_bytes() > SWOLLEN_BYTES:
            reader.end()
            self.keep_one_ready()
        else:
            self._put(reader)

    def _take(self) -> Reader:
        """Take whichever comes first: a reader that ends its call, or a new one."""
        with self._changed:
            for lost in [each for each in self._idle if each.has_started and not each.is_alive]:
                self._idle.remove(lost)
                lost.end()
            self._waiting += 1
            try:
                while not self._idle:
                    if len(self._starting) < self._waiting:
                        self._start()
                    self._changed.wait()
            finally:
                self._waiting -= 1
            return self._idle.pop()

    def _start(self) -> None:
        def await_start() -> None:
            reader.await_start()
            self._put(reader)

        self._starting.add(reader := Reader())
        threading.Thread(target=await_start, name="reader", daemon=True).start()

    def _put(self, reader: Reader) -> None:
        with self._changed:
            self._starting.discard(reader)
            self._idle.append(reader)
            if len(self._idle) > self._most_idle:
                self._idle.pop(0).end()
            self._changed.notify_all()

    def _end_all(self) -> None:
        for reader in [*self._idle, *self._starting]:
            reader.end()
