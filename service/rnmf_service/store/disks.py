"""The disk under each kind of database: what room it has, its reserve, and giving space back."""

import os
import shutil
import time
import zlib
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, ClassVar
from weakref import WeakSet

from sqlalchemy import Connection, Engine, Pool
from sqlalchemy.exc import DBAPIError

from rnmf_service.store.errors import is_disk_full

MIB = 2**20
MARGIN_BYTES = 20 * MIB
"""More than a segment of PostgreSQL's log, which stops the server if it cannot be written."""
PIECES = (0, 1)
"""The reserve is in two pieces of one margin each, which only take up room until it is needed."""


class Disk(ABC):
    margin = MARGIN_BYTES
    """What a large write must leave free."""
    copies: int
    """How many times a write is on the disk until it has settled."""

    def __init__(self, connection: Connection) -> None:
        self._connection = connection

    def takes(self, size: int) -> bool:
        """Whether so much more may be stored, at the file's end or where something was deleted."""
        if self.has_free(self.margin + self.copies * size):
            return True
        if (reusable := self.reusable_bytes()) >= max(size, MIB):
            return self.has_free(self.margin // 2 + (self.copies - 1) * size)
        return reusable >= MIB and self.has_free(self.margin + self.copies * size - reusable)

    def is_worth_asking(self, size: int = 0) -> bool:
        """Whether to find out if the disk `takes` so much, where that has a cost."""
        return True

    def is_pressed(self) -> bool:
        """Whether the files can hardly grow."""
        return not self.has_free(self.margin + self.copies * self.margin // 2)

    def is_short(self) -> bool:
        """Whether there is no room in them either."""
        return self.is_pressed() and not self.takes(self.margin // 2)

    @abstractmethod
    def has_free(self, size: int) -> bool: ...

    @abstractmethod
    def reusable_bytes(self) -> int: ...

    @abstractmethod
    def has_piece(self, piece: int) -> bool: ...

    @abstractmethod
    def make_piece(self, piece: int) -> None: ...

    @abstractmethod
    def spend_piece(self, piece: int) -> None: ...

    @abstractmethod
    def give_back(self, deadline: float) -> None:
        """Shrink the files, as far as that goes without holding anybody up."""

    @abstractmethod
    def rewrite(self) -> None:
        """Shrink them the rest of the way by copying, which makes others wait, if there is room."""

    def _ask(self, statement: str) -> Any:
        return self._connection.exec_driver_sql(statement).scalar()


class SqliteDisk(Disk):
    copies = 2

    def __init__(self, connection: Connection) -> None:
        super().__init__(connection)
        self._path = Path(str(connection.engine.url.database))
        self.margin = margin_of(self._path)

    def has_free(self, size: int) -> bool:
        return shutil.disk_usage(self._path.parent).free >= size

    def reusable_bytes(self) -> int:
        return self._bytes_of("freelist_count")

    def has_piece(self, piece: int) -> bool:
        return reserve_of(self._path, piece).exists()

    def make_piece(self, piece: int) -> None:
        # Zeros would take no room on a disk that compresses.
        reserve_of(self._path, piece).write_bytes(os.urandom(self.margin))

    def spend_piece(self, piece: int) -> None:
        reserve_of(self._path, piece).unlink(missing_ok=True)

    def give_back(self, deadline: float) -> None:
        driver: Any = self._connection.connection.driver_connection
        pages = max(1, self.margin // 16 // self._ask("PRAGMA page_size"))
        while self._can_shrink() and self.reusable_bytes() and time.monotonic() < deadline:
            # Only a script runs this pragma to its end.
            driver.executescript(f"PRAGMA incremental_vacuum({pages}); PRAGMA wal_checkpoint")
            time.sleep(0.002)  # Another process's writer gets in only between two steps.
        self._ask("PRAGMA wal_checkpoint")

    def rewrite(self) -> None:
        """A file of the first release cannot shrink until it has been rewritten once."""
        live = self._bytes_of("page_count") - self.reusable_bytes()
        if not self._can_shrink() and self.has_free(2 * live + self.margin // 2):
            self._connection.exec_driver_sql("PRAGMA auto_vacuum = INCREMENTAL")
            self._connection.exec_driver_sql("VACUUM")
            self._ask("PRAGMA wal_checkpoint")

    def _can_shrink(self) -> bool:
        return bool(self._ask("PRAGMA auto_vacuum"))

    def _bytes_of(self, pages: str) -> int:
        return int(self._ask(f"PRAGMA {pages}") * self._ask("PRAGMA page_size"))


def margin_of(database: Path) -> int:
    return min(MARGIN_BYTES, shutil.disk_usage(database.parent).total // 16)


def reserve_of(database: Path, piece: int) -> Path:
    return Path(f"{database}.reserve-{piece}")


class PostgresDisk(Disk):
    """The server does not tell its free space, so it is asked to write a temporary file."""

    copies = 1
    LARGEST_REWRITE = 1024 * MIB
    """Copying this much takes seconds."""
    _found_short: ClassVar[WeakSet[Pool]] = WeakSet()

    def is_worth_asking(self, size: int = 0) -> bool:
        spent = "SELECT pg_relation_size(to_regclass('reserve_0')) = 0"
        return size >= MIB or self._connection.engine.pool in self._found_short or self._ask(spent)

    def takes(self, size: int) -> bool:
        if not (fits := super().takes(size)):
            self._found_short.add(self._connection.engine.pool)
        return fits

    def is_pressed(self) -> bool:
        pressed = (self.is_worth_asking() or not self.has_free(MIB)) and super().is_pressed()
        note = self._found_short.add if pressed else self._found_short.discard
        note(self._connection.engine.pool)
        return pressed

    def has_free(self, size: int) -> bool:
        filler = f"SELECT repeat('x', {MIB // 4}) FROM generate_series(1, {4 * size // MIB + 1})"
        try:
            with self._connection.begin_nested() as trial:
                self._connection.exec_driver_sql("SET LOCAL work_mem = '64kB'")
                self._ask(f"WITH filler AS MATERIALIZED ({filler}) SELECT count(*) FROM filler")
                trial.rollback()
        except DBAPIError as error:
            if getattr(error.orig, "sqlstate", None) == "53400":  # Past `temp_file_limit`.
                return True
            if is_disk_full(error):
                return False
            raise
        return True

    def reusable_bytes(self) -> int:
        return max(0, int(self._ask("SELECT pg_table_size('chunks')")) - self._live_bytes())

    def has_piece(self, piece: int) -> bool:
        return bool(self._ask(f"SELECT pg_relation_size(to_regclass('reserve_{piece}'))"))

    def make_piece(self, piece: int) -> None:
        table, run = f"reserve_{piece}", self._connection.exec_driver_sql
        rows = 22 * self.margin // 8192  # So many integers fill a tenth of a page.
        run(f"SELECT pg_advisory_xact_lock({zlib.crc32(table.encode())})")
        if not self.has_piece(piece):
            # Recovery empties an unlogged table, so a server that ran out of room can start again.
            run(f"CREATE UNLOGGED TABLE IF NOT EXISTS {table} (n int) WITH (fillfactor = 10)")
            run(f"INSERT INTO {table} SELECT generate_series(1, {rows})")
        self._connection.commit()

    def spend_piece(self, piece: int) -> None:
        self._connection.exec_driver_sql("SET LOCAL lock_timeout = '1s'")  # A backup may hold it.
        self._connection.exec_driver_sql(f"TRUNCATE reserve_{piece}")
        self._connection.commit()

    def give_back(self, deadline: float) -> None:
        self._vacuum("SKIP_LOCKED")

    def rewrite(self) -> None:
        live = self._live_bytes()
        is_worthwhile = self.reusable_bytes() > live / 4 + MIB and live <= self.LARGEST_REWRITE
        if is_worthwhile and self.has_free(2 * live + self.margin // 2):
            self._vacuum("FULL, SKIP_LOCKED")

    def _live_bytes(self) -> int:
        """With what pages and rows add. It reads no content."""
        return int(self._ask("SELECT sum(1.04 * octet_length(content) + 100) FROM chunks") or 0)

    def _vacuum(self, options: str) -> None:
        self._connection.rollback()
        with self._connection.engine.connect() as outside:
            outside.execution_options(isolation_level="AUTOCOMMIT")
            outside.exec_driver_sql(f"VACUUM ({options}) chunks")


def disk_under(connection: Connection) -> Disk:
    return (SqliteDisk if connection.dialect.name == "sqlite" else PostgresDisk)(connection)


@contextmanager
def open_disk(engine: Engine) -> Iterator[Disk]:
    with engine.connect() as connection:
        yield disk_under(connection)
