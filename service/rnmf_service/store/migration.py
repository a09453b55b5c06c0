"""Bringing a database up to this release's schema."""

import fcntl
from importlib import import_module
from pathlib import Path
from pkgutil import iter_modules

from alembic import command
from alembic.config import Config
from alembic.util import CommandError
from sqlalchemy import Connection, MetaData

from rnmf.core.errors import RnmfError
from rnmf_service.store import space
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
        _prepare_sqlite(store)
    with store.write() as session:
        take_turns(session, "migration")
        try:
            command.upgrade(alembic_config(session.connection()), "head")
        except CommandError as error:
            message = f"the database is from a later release of rnmf; upgrade this one ({error})"
            raise RnmfError(message) from error


def _prepare_sqlite(store: Store) -> None:
    """Make the file, for its owner only, able to shrink and in WAL mode, which then last."""
    path = Path(str(store.engine.url.database))
    try:
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        space.free_sqlite_reserve(path)
        # Of two connections that change the journal mode at once, one fails without waiting.
        with Path(f"{path}.lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            path.touch(mode=0o600)
            with store.engine.connect() as connection:
                connection.exec_driver_sql("PRAGMA journal_mode = WAL")
            space.make_sqlite_shrinkable(store)
    except OSError as error:
        raise RnmfError(f"cannot use the database {path}: {error.strerror}") from None
