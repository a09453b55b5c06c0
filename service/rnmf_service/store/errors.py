"""Why the store refuses a well-formed request."""

import errno
import sqlite3

from rnmf.core.errors import RnmfError


class NotFoundError(RnmfError):
    """There is no such thing in the caller's project."""


class ConflictError(RnmfError):
    """The thing is in use, or its state does not allow the request."""


class NotReadyError(RnmfError):
    """An answer is still being prepared. Asking again goes on waiting for the same one."""


class AnswerFailedError(RnmfError):
    """The workers could not prepare an answer. Asking again starts afresh."""


class QueueFullError(RnmfError):
    """The project has as many jobs waiting as it may."""


DISK_FULL = (
    "the service's disk is full; delete datasets, models or jobs that are no longer needed, "
    "or have its operator run `rnmf prune` or add space"
)
_SQLITE_FULL = (sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR_SHMSIZE)
_POSTGRES_FULL = "53100"


class DiskFullError(OSError):
    """A write was refused before it could fill the disk. It is no fault of the job or request."""

    def __init__(self) -> None:
        super().__init__(DISK_FULL)
        self.errno = errno.ENOSPC


def is_disk_full(error: BaseException) -> bool:
    """Whether an error of either database, or of a file, says that there is no room."""
    cause = getattr(error, "orig", error)
    return (
        getattr(cause, "errno", None) in (errno.ENOSPC, errno.EDQUOT)
        or getattr(cause, "sqlite_errorcode", None) in _SQLITE_FULL
        or getattr(cause, "sqlstate", None) == _POSTGRES_FULL
    )
