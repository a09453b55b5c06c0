"""What can go wrong between a client and a server."""

import httpx
from pydantic import ValidationError

from rnmf.core.errors import InputError, LimitError, RnmfError
from rnmf.views import JobView, Problem, StudyView


class ApiError(RnmfError):
    """The server refused a request. `problem` is its answer, unless a proxy gave another."""

    status: int | None = None
    problem: Problem | None = None


class ApiInputError(ApiError, InputError):
    """The `InputError` that the library would raise for the same request."""


class ApiLimitError(ApiInputError, LimitError):
    """The request is past one of the server's limits."""


class AccessError(ApiError):
    """The key is missing, unknown or revoked, or may not do this."""


class NotFoundError(ApiError):
    """The key's project has no such resource."""


class ConflictError(ApiError):
    """The resource is in use."""


class QueueFullError(ApiError):
    """The project has too many jobs waiting, even after the retries."""


class DiskFullError(ApiError):
    """The server has no room. Deleting still works."""


class UnavailableError(ApiError):
    """The server could not be reached, even after the retries."""


class RunError(RnmfError):
    """A job or study gave no result. `run` is its last known state."""

    def __init__(self, message: str, run: JobView | StudyView) -> None:
        super().__init__(message)
        self.run = run


class FailedError(RunError):
    """It failed, for the reason in `run.error`."""


class CancelledError(RunError):
    """Someone cancelled it."""


class WaitTimeoutError(RunError, TimeoutError):
    """The wait is over, and it is still queued or running."""


_BY_STATUS: dict[int, type[ApiError]] = {
    400: ApiInputError,
    401: AccessError,
    403: AccessError,
    404: NotFoundError,
    409: ConflictError,
    413: ApiLimitError,
    422: ApiInputError,
    429: QueueFullError,
    502: UnavailableError,
    503: UnavailableError,
    504: UnavailableError,
    507: DiskFullError,
}


def error_of(response: httpx.Response) -> ApiError:
    kind = _BY_STATUS.get(response.status_code, ApiError)
    try:
        problem = Problem.model_validate_json(response.read())
    except ValidationError:
        error = kind(f"{response.url} answered {response.status_code} {response.reason_phrase}")
    else:
        error = (ApiLimitError if problem.type.endswith(":limit-exceeded") else kind)(
            problem.detail
        )
        error.problem = problem
        if isinstance(error, InputError):
            error.fields = {fault.field: fault.detail for fault in problem.errors}
    error.status = response.status_code
    return error
