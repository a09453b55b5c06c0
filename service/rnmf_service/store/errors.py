"""Why the store refuses a well-formed request."""

from rnmf.core.errors import RnmfError


class NotFoundError(RnmfError):
    """There is no such thing in the caller's project."""


class ConflictError(RnmfError):
    """The thing is in use, or its state does not allow the request."""


class QueueFullError(RnmfError):
    """The project has as many jobs waiting as it may."""
