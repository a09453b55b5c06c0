"""Callers who wait for a job or an answer. One thread asks the database for all of them."""

import logging
import re
import selectors
import socket
import threading
import time
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import cast

from flask import current_app, request
from sqlalchemy import select
from sqlalchemy.exc import SQLAlchemyError

from rnmf.views import UNFINISHED, Status
from rnmf_service.http.context import caller, find_row, store, wake_workers
from rnmf_service.jobs.answers import raise_refusal, stand_in_for_worker
from rnmf_service.store import answers, presence
from rnmf_service.store.answers import AnswerState, Question
from rnmf_service.store.chunks import Part
from rnmf_service.store.database import Store
from rnmf_service.store.errors import DISK_FULL, AnswerFailedError, DiskFullError, NotReadyError
from rnmf_service.store.job_tables import Job
from rnmf_service.store.resources import Stored
from rnmf_service.store.tables import FitRequest

log = logging.getLogger(__name__)

# Polling adds at most this share to a wait, within these bounds in seconds.
POLL_SHARE, SHORTEST_POLL, LONGEST_POLL = 0.04, 0.008, 0.1
LEAST_ANSWER_SECONDS = 60
"""A caller waits at least this long for an answer, however short `Prefer: wait` is kept."""
WORKER_CHECK_SECONDS = 0.5


@dataclass(eq=False)
class _Waiter:
    table: type[FitRequest]
    id: str
    project: str
    connection: socket.socket | None
    is_dismissed: bool = False
    since: float = field(default_factory=time.monotonic)
    released: threading.Event = field(default_factory=threading.Event)

    def dismiss(self) -> None:
        self.is_dismissed = True
        self.released.set()


class Watcher:
    def __init__(self, store: Store) -> None:
        self.serving: Callable[[], bool] = lambda: True
        """Once this is false all waiters are answered, so that the server can stop."""
        self._store = store
        self._waiters: set[_Waiter] = set()
        self._changed = threading.Condition()
        self._watching = False

    @property
    def waiting(self) -> int:
        return len(self._waiters)

    def wait(self, table: type[FitRequest], id: str, seconds: float) -> bool:
        """Hold this request until the row is finished or gone, with no database connection.

        Gives False if the API is stopping, has no place for the caller, or finds it gone.
        """
        waiter = _Waiter(table, id, caller().project, request.environ.get("gunicorn.socket"))
        with self._changed:
            if not (self.serving() and self._make_place(waiter.project)):
                return False
            self._waiters.add(waiter)
            self._changed.notify()
            if not self._watching:
                threading.Thread(target=self._watch, name="watcher", daemon=True).start()
                self._watching = True
        waiter.released.wait(seconds)
        with self._changed:
            self._waiters.discard(waiter)
        return not waiter.is_dismissed

    def _make_place(self, project: str) -> bool:
        """When all are taken, the project with the most gives one to a project with far fewer."""
        if self.waiting < self._store.settings.max_waiting_callers:
            return True
        places = Counter(waiter.project for waiter in self._waiters)
        richest = max(self._waiters, key=lambda each: places[each.project], default=None)
        if richest is None or places[richest.project] <= places[project] + 1:
            return False
        self._waiters.remove(richest)
        richest.dismiss()
        return True

    def _dismiss_hung_up(self) -> None:
        """Call it under the lock, which keeps the waiters' own threads off their connections."""
        with selectors.PollSelector() as selector:
            for waiter in self._waiters:
                if waiter.connection is not None:
                    selector.register(waiter.connection, selectors.EVENT_READ, waiter)
            for readable, _ in selector.select(0):
                if _has_hung_up(readable.data.connection):
                    readable.data.dismiss()

    def _watch(self) -> None:
        while True:
            with self._changed:
                self._dismiss_hung_up()
                waiters = [waiter for waiter in self._waiters if not waiter.released.is_set()]
                if not waiters:
                    self._watching = False
                    return
            try:
                self._release_finished(waiters)
            except Exception:
                log.debug("the database did not answer, so callers wait on", exc_info=True)
            youngest = time.monotonic() - max(waiter.since for waiter in waiters)
            with self._changed:
                self._changed.wait(min(max(POLL_SHARE * youngest, SHORTEST_POLL), LONGEST_POLL))

    def _release_finished(self, waiters: list[_Waiter]) -> None:
        unfinished: set[str] = set()
        for table in {waiter.table for waiter in waiters if self.serving()}:
            ids = {waiter.id for waiter in waiters if waiter.table is table}
            query = select(table.id).where(table.id.in_(ids), table.unfinished())
            with self._store.read() as session:
                unfinished.update(session.connection().scalars(query))
        for waiter in waiters:
            if waiter.id not in unfinished:
                waiter.released.set()


def _has_hung_up(readable: socket.socket) -> bool:
    try:
        return not readable.recv(1, socket.MSG_PEEK)
    except OSError:
        return True


def watcher() -> Watcher:
    return cast(Watcher, current_app.extensions["watcher"])


def await_row(table: type[Stored], row: Stored) -> Stored:
    """Give the row as it is when it ends, or when the wait that the caller prefers is over."""
    preference = re.search(r'\bwait\s*=\s*"?([0-9]+)', request.headers.get("Prefer", ""), re.I)
    if not preference or not issubclass(table, FitRequest):
        return row
    watcher().wait(table, row.id, min(float(preference[1]), store().settings.max_wait_seconds))
    try:
        return find_row(table, row.id)
    except SQLAlchemyError:  # A 503 would tell the caller that an accepted job was not.
        return row


def await_answer(question: Question) -> Part:
    """Give a question's kept result, waiting for a worker to prepare it if this is its first time.

    While no worker is alive this process prepares it, so that the call still succeeds.
    """
    deadline = time.monotonic() + max(store().settings.max_wait_seconds, LEAST_ANSWER_SECONDS)
    while True:
        state = answers.request_answer(store(), question)
        if state.status == Status.QUEUED:
            wake_workers(1)
        # Only a delete takes an answer away, and asking again then says what is missing.
        if (owner := _await_result(state, deadline)) and (
            result := answers.load_result(store(), owner)
        ):
            raise_refusal(result)
            return result


def _await_result(state: AnswerState | None, deadline: float) -> str | None:
    while state and state.status in UNFINISHED:
        with store().read() as session:
            staffed = presence.any_of_this_release(session)
        if staffed or not stand_in_for_worker(store(), state.job):
            in_time = time.monotonic() < deadline
            if not (in_time and watcher().wait(Job, state.job, WORKER_CHECK_SECONDS)):
                raise NotReadyError("the answer is still being prepared; ask again shortly")
        state = answers.read_state(store(), state.job)
    if state and state.error == DISK_FULL:
        raise DiskFullError
    if state and state.status != Status.SUCCEEDED:
        reason = state.error or "its job was cancelled"
        raise AnswerFailedError(f"the answer could not be prepared: {reason}")
    return state and state.result
