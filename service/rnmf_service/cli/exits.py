"""The exit status that tells a script what kind of error ended a command."""

from rnmf.client import errors
from rnmf.core.errors import InputError

STATUSES: dict[type[Exception], int] = {
    InputError: 2,
    FileNotFoundError: 2,
    errors.NotFoundError: 3,
    errors.AccessError: 4,
    errors.UnavailableError: 5,
    errors.QueueFullError: 5,
    errors.CancelledError: 6,
    errors.WaitTimeoutError: 7,
}


def exit_status(error: Exception) -> int:
    return next((status for kind, status in STATUSES.items() if isinstance(error, kind)), 1)
