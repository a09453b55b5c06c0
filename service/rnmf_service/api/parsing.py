"""Reading queries, JSON bodies and forms into schemas, with repeated fields and clear errors."""

import functools
from collections.abc import Iterable
from typing import Any, cast, get_args, get_origin

from apiflask.schema_adapters.pydantic import PydanticAdapter
from flask import Request, request
from werkzeug.exceptions import BadRequest, RequestEntityTooLarge

from rnmf.core.errors import InputError, LimitError
from rnmf.core.schema import Schema
from rnmf.reading.files.json_text import parse_json


class SchemaAdapter(PydanticAdapter):
    """APIFlask's own adapter keeps only the first of a repeated field, and lets NaN in."""

    def validate_input(self, request: Request, location: str, **_: Any) -> Schema:
        schema = cast(type[Schema], self.model_class)
        if location == "query":
            return parse_fields(schema, request.args.items(multi=True))
        return parse_body(schema)


def parse_body(schema: type[Schema]) -> Schema:
    raw = request.get_data()
    if request.content_length is None and len(raw) == request.max_content_length:
        raise RequestEntityTooLarge  # Werkzeug cuts a chunked body off at the limit, silently.
    try:
        document = parse_json(raw or b"{}")
    except LimitError:
        raise
    except InputError as error:
        raise BadRequest(str(error)) from None
    if not isinstance(document, dict):
        raise InputError("the body must be a JSON object")
    return schema.parse(document)


def parse_fields(schema: type[Schema], pairs: Iterable[tuple[str, Any]]) -> Schema:
    given: dict[str, Any] = {}
    for name, value in pairs:
        if name in _repeatable(schema):
            given.setdefault(name, []).append(value)
        elif name in given and name in schema.model_fields:
            raise InputError(f"{name} is given more than once, but takes one value", name)
        else:
            given[name] = value
    return schema.parse(given)


@functools.cache
def _repeatable(schema: type[Schema]) -> set[str]:
    def is_list(annotation: Any) -> bool:
        return get_origin(annotation) in (list, tuple) or any(map(is_list, get_args(annotation)))

    return {name for name, field in schema.model_fields.items() if is_list(field.annotation)}
