"""Keeping the database usable on a full disk.

Large writes stop short of the last bytes. If something else takes those, a reserve is given up:
one piece so that the queue can go on, and the other only so that something can be deleted.
"""

import logging
import math
import shutil
import sqlite3
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from sqlalchemy import exists, select
from sqlalchemy.exc import DBAPIError
from sqlalchemy.orm import Session

from rnmf_service.store.database import Store
from rnmf_service.store.disks import MIB, PIECES, Disk, disk_under, margin_of, open_disk, reserve_of
from rnmf_service.store.errors import DiskFullError
from rnmf_service.store.job_tables import Checkpoint

log = logging.getLogger(__name__)

SHRINK_SECONDS = 2
"""For one go at shrinking, while there is no hurry."""


def require_room(session: Session, size: int) -> None:
    """Refuse to store so many more bytes if that would leave the disk too little."""
    disk = disk_under(session.connection())
    if disk.is_worth_asking(size) and not disk.takes(size):
        raise DiskFullError


def require_room_for_work(session: Session) -> None:
    """Refuse a new job sooner than a result, so that those under way can finish."""
    if disk_under(session.connection()).is_short():
        raise DiskFullError


def is_short(store: Store) -> bool:
    """Whether the database's disk, or the one that uploads pass through, is nearly full."""
    with open_disk(store.engine) as disk:
        return disk.is_short() or shutil.disk_usage(store.settings.folder()).free < MIB


@contextmanager
def write_to_free(
    store: Store, *, shrink: bool = True, is_asked_for: bool = True
) -> Iterator[Session]:
    """Run a transaction that cancels or deletes, even on a full disk, and give the space back.

    The reserve's last piece is kept for one that a person asked for.
    """
    with _as_far_as_possible(), open_disk(store.engine) as disk:
        _spend_if_needed(disk, PIECES if is_asked_for else PIECES[:1])
    with store.write() as session:
        yield session
    if shrink:
        with _as_far_as_possible(), open_disk(store.engine) as disk:
            _shrink(disk, store.is_sqlite and disk.reusable_bytes() > disk.margin // 16)


def compact(store: Store) -> None:
    """Give back all that can be, even if others must wait for it."""
    with _as_far_as_possible(), open_disk(store.engine) as disk:
        disk.give_back(math.inf)
        disk.rewrite()


def make_sqlite_shrinkable(store: Store) -> None:
    """Without the room for that, the file is used as it is."""
    with _as_far_as_possible(), open_disk(store.engine) as disk:
        disk.rewrite()


def tend(store: Store) -> None:
    """Spend or restore the reserve, and give back what is left over. Call it every few seconds."""
    with store.read() as session:  # Each checkpoint reuses the space of the last but one.
        is_settled = not session.scalar(select(exists().select_from(Checkpoint)))
    with open_disk(store.engine) as disk:
        _spend_if_needed(disk, PIECES[:1])
        _shrink(disk, store.is_sqlite and is_settled and disk.reusable_bytes() > disk.margin)
        for piece in reversed(PIECES):
            if (
                not disk.has_piece(piece)
                and not disk.is_pressed()
                and disk.has_free(4 * disk.margin)
            ):
                disk.make_piece(piece)


def free_sqlite_reserve(database: Path) -> None:
    """SQLite needs some room even to open a file."""
    if shutil.disk_usage(database.parent).free < margin_of(database) // 2:
        for piece in PIECES:
            reserve_of(database, piece).unlink(missing_ok=True)


def _spend_if_needed(disk: Disk, pieces: tuple[int, ...]) -> None:
    for piece in pieces:
        if disk.has_piece(piece) and disk.is_pressed() and not disk.has_free(disk.margin // 2):
            log.warning("the database's disk is full, so a piece of its reserve is given up")
            disk.spend_piece(piece)


def _shrink(disk: Disk, has_spare: bool) -> None:
    if disk.is_pressed():
        disk.give_back(time.monotonic() + 5 * SHRINK_SECONDS)
        disk.rewrite()
    elif has_spare:
        disk.give_back(time.monotonic() + SHRINK_SECONDS)


@contextmanager
def _as_far_as_possible() -> Iterator[None]:
    """What was deleted stays deleted, whether or not the files could be shrunk."""
    try:
        yield
    except (DBAPIError, sqlite3.OperationalError):
        log.warning("no space could be given back", exc_info=True)
