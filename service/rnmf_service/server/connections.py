"""Callers who stall, in a request's head, its body or a download, must hold up nobody else."""

import errno
import socket
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from gunicorn.util import close_graceful
from gunicorn.workers.gthread import TConn, ThreadWorker

SILENCE_SECONDS = 300
"""A caller that vanishes in the middle of a transfer keeps its thread no longer than this."""
STALL_SECONDS = 0.5
"""A caller that has been waited for this long in one request may have to give up its thread."""
FIRST_BYTE_SECONDS = 0.05


class CallerSocket(socket.socket):
    """Knows how long its thread has waited for the caller."""

    earlier_waits = 0.0
    waiting_since: float | None = None
    is_cut = False

    @property
    def stalled_seconds(self) -> float:
        """All of this request's waits, so that a trickle counts too. 0 unless it waits now."""
        since = self.waiting_since
        return 0 if since is None else self.earlier_waits + time.monotonic() - since

    def cut(self) -> None:
        self.is_cut = True
        with suppress(OSError):
            self.shutdown(socket.SHUT_RDWR)

    def linger(self) -> None:
        """Let the caller read its last response, before the close that would reset it."""
        with suppress(OSError), self._waiting():
            close_graceful(self.dup())
            self.shutdown(socket.SHUT_RD)

    def setblocking(self, flag: bool) -> None:
        self.settimeout(SILENCE_SECONDS if flag else 0)

    def recv(self, *arguments: Any) -> bytes:
        with self._waiting():
            received = super().recv(*arguments)
        if self.is_cut:  # Or half a body could pass for a whole one.
            raise ConnectionResetError(errno.ECONNRESET, "the caller stalled")
        return received

    def sendall(self, *arguments: Any) -> None:
        with self._waiting():
            super().sendall(*arguments)

    def sendfile(self, *arguments: Any, **options: Any) -> int:
        with self._waiting():
            return super().sendfile(*arguments, **options)

    @contextmanager
    def _waiting(self) -> Iterator[None]:
        since = self.waiting_since = time.monotonic()
        try:
            yield
        finally:
            self.waiting_since = None
            self.earlier_waits += time.monotonic() - since


class UnstallableWorker(ThreadWorker):  # type: ignore[misc]
    """When a request finds no thread or connection free, the caller that stalled most loses its."""

    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self._in_hand: set[CallerSocket] = set()
        """Those with a thread, or queued for one. Only the main thread uses it."""

    def enqueue_req(self, conn: Any) -> None:
        if not isinstance(conn.sock, CallerSocket):
            conn.sock = CallerSocket(fileno=conn.sock.detach())
            conn.wait_for_data = lambda _: TConn.wait_for_data(conn, FIRST_BYTE_SECONDS)
        conn.sock.earlier_waits = 0
        self._in_hand.add(conn.sock)
        super().enqueue_req(conn)

    def handle(self, conn: Any) -> Any:
        if not (goes_on := super().handle(conn)):
            conn.sock.linger()  # Gunicorn would do this on the one thread that accepts callers.
        return goes_on

    def finish_request(self, conn: Any, fs: Any) -> None:
        self._in_hand.discard(conn.sock)
        super().finish_request(conn, fs)

    def murder_pending(self) -> None:
        """The main loop calls this after every event, and at least once a second."""
        if self.nr_conns >= self.worker_connections and (
            idle := self.pending_conns or self.keepalived_conns
        ):
            idle[0].timeout = 0
            self.murder_keepalived()
        super().murder_pending()
        if len(self._in_hand) > self.cfg.threads:
            self._cut_stalled()

    def _cut_stalled(self) -> None:
        whole = [each for each in self._in_hand if not each.is_cut]
        whole.sort(key=lambda each: -each.stalled_seconds)
        for each in whole[: max(0, len(whole) - self.cfg.threads)]:
            if each.stalled_seconds >= STALL_SECONDS:
                each.cut()
