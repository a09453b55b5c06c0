"""JSON that never holds NaN, and downloads."""

import io
import tempfile
from collections.abc import Callable
from typing import IO, Any

import pydantic_core
from flask import Response, send_file
from flask.json.provider import JSONProvider
from pydantic import BaseModel

from rnmf_service.http.access import Route
from rnmf_service.http.context import store


class FiniteJson(JSONProvider):
    def dumps(self, obj: Any, **_: Any) -> str:
        return pydantic_core.to_json(obj, inf_nan_mode="null").decode()

    def loads(self, s: str | bytes, **_: Any) -> Any:
        return pydantic_core.from_json(s)


def describe_downloads(*media_types: str) -> dict[Any, Any]:
    """Describe the files that a route can give, for `routes.doc(responses=...)`."""
    file = {"schema": {"type": "string", "format": "binary"}}
    content = {each.split(";")[0]: file for each in media_types if each != "application/json"}
    return {200: {"description": "The result, in the format asked for", "content": content}}


def send_attachment(
    content: bytes | Callable[[IO[bytes]], object], media_type: str, filename: str
) -> Response:
    """Send bytes as a file, or else what a function writes, which goes by way of the disk."""
    file: IO[bytes]
    if isinstance(content, bytes):
        file = io.BytesIO(content)
    else:
        folder = store().settings.folder("uploads")
        file = tempfile.TemporaryFile(dir=folder)  # noqa: SIM115 (the response closes it)
        try:
            content(file)
        except BaseException:
            file.close()
            raise
    size = file.seek(0, io.SEEK_END)
    file.seek(0)
    response = send_file(
        file, media_type.split(";")[0], True, filename, conditional=False, etag=False
    )
    response.content_length = size
    return response


def also_answers(status: int, model: type[BaseModel], when: str) -> Callable[[Route], Route]:
    """Describe a route's second kind of success, which it returns as a finished response."""

    def decorate(route: Route) -> Route:
        vars(route)["also_answers"] = [(status, model, when)]
        return route

    return decorate
