"""Every error as an RFC 9457 problem document."""

import logging
from itertools import islice

import sqlalchemy.exc
from flask import Response, g, jsonify, request
from werkzeug.exceptions import HTTPException, RequestEntityTooLarge
from werkzeug.http import HTTP_STATUS_CODES

from rnmf.core.errors import InputError, LimitError
from rnmf.views import FieldProblem, Problem
from rnmf_service.store.errors import (
    DISK_FULL,
    AnswerFailedError,
    ConflictError,
    NotFoundError,
    NotReadyError,
    QueueFullError,
    is_disk_full,
)

log = logging.getLogger(__name__)

MEDIA_TYPE = "application/problem+json"
RETRY_SECONDS = 5
MOST_FIELDS = 100
MOST_CHARACTERS = 10_000
KINDS = {
    400: "malformed-request",
    401: "unauthorized",
    403: "forbidden",
    404: "not-found",
    405: "method-not-allowed",
    409: "conflict",
    413: "too-large",
    415: "unsupported-media-type",
    422: "invalid-input",
    429: "queue-full",
    500: "internal-error",
    503: "unavailable",
    507: "disk-full",
}
_STATUSES = {
    NotFoundError: 404,
    ConflictError: 409,
    QueueFullError: 429,
    AnswerFailedError: 500,
    NotReadyError: 503,
}
_DATABASE_AWAY = (
    sqlalchemy.exc.OperationalError,
    sqlalchemy.exc.InterfaceError,
    sqlalchemy.exc.TimeoutError,
)


def explain_error(error: Exception) -> Response:
    if isinstance(error, InputError):
        kind = "limit-exceeded" if isinstance(error, LimitError) else None
        return _problem(422, str(error), kind, error.fields)
    for refusal, status in _STATUSES.items():
        if isinstance(error, refusal):
            return _problem(status, str(error))
    if isinstance(error, RequestEntityTooLarge):
        return _problem(413, _size_limits())
    if isinstance(error, HTTPException):
        response = _problem(error.code or 500, error.description or error.name)
        response.headers.extend(pair for pair in error.get_headers() if pair[0] != "Content-Type")
        return response
    if is_disk_full(error):
        log.warning("the disk is full: %s", getattr(error, "orig", error))
        return _problem(507, DISK_FULL)
    if isinstance(error, _DATABASE_AWAY) or getattr(error, "connection_invalidated", False):
        log.warning("the database did not answer", exc_info=error)
        return _problem(503, "the database is unavailable; try again shortly")
    log.error("the request failed", exc_info=error)
    return _problem(500, "the service failed; its log has the cause under this request's id")


def _size_limits() -> str:
    limits = f"a request of this kind is limited to {request.max_content_length:,} bytes"
    if request.mimetype != "multipart/form-data":
        return f"{limits}; upload large data as a file"
    return (
        f"{limits} and {request.max_form_parts:,} parts, and a text field to "
        f"{request.max_form_memory_size:,} bytes; compress the files, or send some and `extend`"
    )


def _problem(
    status: int, detail: str, kind: str | None = None, fields: dict[str, str] | None = None
) -> Response:
    title = HTTP_STATUS_CODES[status]
    problem = Problem(
        type=f"urn:rnmf:problem:{kind or KINDS.get(status, title.lower().replace(' ', '-'))}",
        title=title,
        status=status,
        detail=detail[:MOST_CHARACTERS],
        errors=[
            FieldProblem(pointer=_pointer(field), field=field, detail=why)
            for field, why in islice((fields or {}).items(), MOST_FIELDS)
        ],
        request_id=g.request_id,
    )
    response = jsonify(problem)
    response.status_code, response.content_type = status, MEDIA_TYPE
    if status == 401:
        response.headers["WWW-Authenticate"] = "Bearer"
    if status in (429, 503):
        response.headers["Retry-After"] = str(RETRY_SECONDS)
    return response


def _pointer(field: str) -> str:
    escaped = field.replace("~", "~0").replace("/", "~1").replace(".", "/")
    return f"#/{escaped}" if field else "#"
