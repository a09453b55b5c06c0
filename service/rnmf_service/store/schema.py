"""Bringing a database up to this release's schema."""

import fcntl
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path
from pkgutil import iter_modules

from alembic import command
from alembic.config import Config
from alembic.util import CommandError
from sqlalchemy import Connection, MetaData

from rnmf.errors import RnmfError
from rnmf_service.store.database import Store, take_turns
from rnmf_service.store.tables import Base


def all_tables() -> MetaData:
    """Load every module of tables in this package."""
    for module in iter_modules([str(Path(__file__).parent)]):
        if module.name.endswith("tables"):
            import_module(f"{__package__}.{module.name}")
    return Base.metadata


def alembic_config(connection: Connection) -> Config:
    config = Config(attributes={"connection": connection, "metadata": all_tables()})
    config.set_main_option("script_location", "rnmf_migrations:")
    return config


def migrate(store: Store) -> None:
    """Apply the missing revisions, all or none. Any number of processes may call it at once."""
    if store.is_sqlite:
        with _file_lock(store), store.engine.connect() as connection:
            connection.exec_driver_sql("PRAGMA journal_mode = WAL")
    with store.write() as session:
        take_turns(session, "migration")
        try:
            command.upgrade(alembic_config(session.connection()), "head")
        except CommandError as error:
            message = f"the database is from a later release of rnmf; upgrade this one ({error})"
            raise RnmfError(message) from error


@contextmanager
def _file_lock(store: Store) -> Iterator[None]:
    """Of two connections that change the journal mode at once, one fails without waiting."""
    with Path(f"{store.engine.url.database}.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield
