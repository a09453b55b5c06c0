"""JSON bodies. A large one is parsed by a reader, since that takes many times its size."""

import hashlib
import shutil
from pathlib import Path
from typing import TypeVar, cast

import pydantic_core
from flask import request
from werkzeug.exceptions import BadRequest

from rnmf.core.errors import InputError, LimitError
from rnmf.core.schema import Schema
from rnmf.reading.files.json_text import parse_json
from rnmf_service.http.apart import read_apart
from rnmf_service.http.uploads import this_request

SMALL_BYTES = 256 * 2**10
MOST_PLAIN_BYTES = 16 * 2**20
"""For a body that brings no data, and is held by the API as a whole."""

Body = TypeVar("Body", bound=Schema)


class Stowed(str):
    """Stands for a large field, which is left in the body's file. The text is its digest."""

    path: Path


def parse_body(schema: type[Body], *, brings_data: bool = False) -> Body:
    """Parse the request's body. If it `brings_data`, pass it to a reader, which calls `whole`."""
    most = request.max_content_length or MOST_PLAIN_BYTES
    request.max_content_length = most = most if brings_data else min(most, MOST_PLAIN_BYTES)
    head = b""
    while len(head) <= SMALL_BYTES and (more := request.stream.read(SMALL_BYTES)):
        head += more
    if len(head) <= SMALL_BYTES:
        return _parse(schema, head)
    with (path := this_request().upload_folder / "body.json").open("wb") as file:
        file.write(head)
        shutil.copyfileobj(request.stream, file)
    return cast(Body, read_apart(_parse_file, schema, path, brings_data))


def whole(body: Body) -> Body:
    """Give a body with all its fields. Only a reader may call this."""
    for value in vars(body).values():
        if isinstance(value, Stowed):
            return _parse(type(body), value.path.read_bytes())
    return body


def _parse(schema: type[Body], raw: bytes) -> Body:
    try:
        document = parse_json(raw or b"{}")
    except LimitError:
        raise
    except InputError as error:
        raise BadRequest(str(error)) from None
    if not isinstance(document, dict):
        raise InputError("the body must be a JSON object")
    return schema.parse(document)


def _parse_file(schema: type[Body], path: Path, stow: bool) -> Body:
    body = _parse(schema, path.read_bytes())
    stowed = {}
    for name in body.model_fields_set if stow else ():
        if len(text := pydantic_core.to_json(getattr(body, name))) > SMALL_BYTES // 4:
            stowed[name] = Stowed(hashlib.sha256(text).hexdigest())
            stowed[name].path = path
    return body.model_copy(update=stowed)
