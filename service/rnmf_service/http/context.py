"""What a route may reach for: the process's store and the caller."""

from contextlib import suppress
from typing import cast

from flask import current_app, g
from sqlalchemy.exc import SQLAlchemyError

from rnmf_service.jobs.broker import Wakeups
from rnmf_service.store import presence
from rnmf_service.store.database import Store
from rnmf_service.store.keys import Caller
from rnmf_service.store.resources import Stored, find


def store() -> Store:
    return cast(Store, current_app.extensions["store"])


def wakeups() -> Wakeups:
    return cast(Wakeups, current_app.extensions["wakeups"])


def wake_workers(most: int) -> None:
    """Wake idle workers. Busy ones look for work by themselves, and would let wake-ups pile up."""
    with suppress(SQLAlchemyError):  # The work has been accepted, and the reaper will see it.
        with store().read() as session:
            idle = presence.count_idle(session)
        wakeups().send(min(idle, most))


def caller() -> Caller:
    return cast(Caller, g.caller)


def find_row(table: type[Stored], id: str, field: str | None = None) -> Stored:
    """Give the caller's row. Another project's is as absent as one that never existed."""
    with store().read() as session:
        return find(session, table, caller().project, id, field=field)
