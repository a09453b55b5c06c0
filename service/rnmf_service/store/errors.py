"""Why the store refuses a well-formed request."""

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
