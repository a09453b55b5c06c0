"""Connections and transactions, alike on SQLite and PostgreSQL."""

import sqlite3
import threading
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import pydantic_core
from sqlalchemy import URL, Double, Engine, create_engine, event, func, select
from sqlalchemy.exc import TimeoutError as BusyError
from sqlalchemy.ext.compiler import compiles
from sqlalchemy.orm import Session
from sqlalchemy.sql.functions import FunctionElement

from rnmf_service.settings import Settings

BUSY_SECONDS = 30
# A process that is paused or cut off inside a transaction must not keep its row locks.
ABANDONED_SECONDS = 10
# Set for each transaction, since a pooler such as PgBouncer keeps no setting of a session.
_END_IF_ABANDONED = f"SET LOCAL idle_in_transaction_session_timeout = '{ABANDONED_SECONDS}s'"


class Store:
    """One process's way into the database. Make it after any fork; threads may share it."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.is_sqlite = settings.database.get_backend_name() == "sqlite"
        if self.is_sqlite:
            settings.folder()
        self.engine = (_sqlite if self.is_sqlite else _postgres)(settings.database)
        self._reader = (
            self.engine
            if self.is_sqlite
            else self.engine.execution_options(isolation_level="AUTOCOMMIT")
        )
        self._turn_to_write = threading.Lock()

    def read(self) -> Session:
        """Open a session for reading. Each statement sees what is committed, and locks nothing."""
        return Session(self._reader, autoflush=False)

    @contextmanager
    def write(self) -> Iterator[Session]:
        """Run one transaction. Keep it short and never nest two: SQLite has a single writer."""
        with (
            self._turn(),
            Session(self.engine, expire_on_commit=False) as session,
            session.begin(),
        ):
            if self.is_sqlite:
                # A deferred transaction that reads before it writes fails at once when busy.
                session.connection().exec_driver_sql("BEGIN IMMEDIATE")
            else:
                session.connection().exec_driver_sql(_END_IF_ABANDONED)
            yield session

    def close(self) -> None:
        self.engine.dispose()

    @contextmanager
    def _turn(self) -> Iterator[None]:
        """Queue SQLite's writers here, since its own busy handler sleeps and can starve one."""
        if not self.is_sqlite:
            yield
            return
        if not self._turn_to_write.acquire(timeout=BUSY_SECONDS):
            raise BusyError("the database is busy")
        try:
            yield
        finally:
            self._turn_to_write.release()


def take_turns(session: Session, topic: str) -> None:
    """Hold back other transactions on this topic until this one ends. SQLite always does."""
    if session.get_bind().dialect.name == "postgresql":
        session.execute(select(func.pg_advisory_xact_lock(zlib.crc32(topic.encode()))))


class DatabaseNow(FunctionElement[float]):
    """Seconds since 1970 by the database's clock, which every host shares."""

    type = Double()
    inherit_cache = True


@compiles(DatabaseNow, "sqlite")
def _sqlite_now(*_: Any, **__: Any) -> str:
    return "((julianday('now') - 2440587.5) * 86400.0)"


@compiles(DatabaseNow)
def _postgres_now(*_: Any, **__: Any) -> str:
    return "CAST(EXTRACT(EPOCH FROM clock_timestamp()) AS DOUBLE PRECISION)"


def _engine(url: URL, **options: Any) -> Engine:
    return create_engine(
        url,
        pool_size=10,
        max_overflow=10,
        pool_timeout=BUSY_SECONDS,
        hide_parameters=True,
        json_serializer=lambda value: pydantic_core.to_json(value, inf_nan_mode="null").decode(),
        json_deserializer=pydantic_core.from_json,
        **options,
    )


def _postgres(url: URL) -> Engine:
    defaults = {
        "connect_timeout": "5",
        "client_encoding": "utf8",
        # A host that vanishes closes no connection, and TCP alone would wait for it for hours.
        "keepalives_idle": "10",
        "keepalives_interval": "5",
        "tcp_user_timeout": str(1000 * BUSY_SECONDS),
    }
    return _engine(
        url.set(query={**defaults, **url.query}),
        pool_pre_ping=True,
        isolation_level="READ COMMITTED",
        connect_args={"prepare_threshold": None},  # Nor does a pooler keep prepared statements.
    )


def _sqlite(url: URL) -> Engine:
    engine = _engine(url, connect_args={"timeout": BUSY_SECONDS, "isolation_level": None})

    @event.listens_for(engine, "connect")
    def configure(connection: sqlite3.Connection, _: object) -> None:
        connection.execute("PRAGMA foreign_keys = ON")
        # In WAL mode anything less may lose the last commits in a power cut.
        connection.execute("PRAGMA synchronous = FULL")
        # Some builds overwrite all that is deleted, which needs as much room again in the log.
        connection.execute("PRAGMA secure_delete = FAST")
        # The log keeps this much room, in which small writes go on when the disk is full.
        connection.execute(f"PRAGMA journal_size_limit = {5 * 2**20}")

    return engine
