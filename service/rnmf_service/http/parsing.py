"""Reading queries, JSON bodies and forms into schemas, with repeated fields and clear errors."""

import functools
from collections.abc import Callable, Iterable
from typing import Any, cast, get_args, get_origin

from apiflask.schema_adapters.pydantic import PydanticAdapter
from flask import Request, current_app, request
from werkzeug.exceptions import UnsupportedMediaType

from rnmf.core.errors import InputError
from rnmf.core.schema import Schema
from rnmf_service.http.access import Route, is_guarded
from rnmf_service.http.context import store
from rnmf_service.http.json_bodies import parse_body
from rnmf_service.http.uploads import receive_file, sweep_uploads

FORM = "multipart/form-data"
JSON = "application/json"


class SchemaAdapter(PydanticAdapter):
    """APIFlask's own adapter keeps only the first of a repeated field, and lets NaN in."""

    def validate_input(self, request: Request, location: str, **_: Any) -> Schema:
        schema = cast(type[Schema], self.model_class)
        if location == "query":
            return parse_fields(schema, request.args.items(multi=True))
        return parse_body(schema)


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


def takes(
    *, form: type[Schema] | None = None, json: type[Schema] | None = None
) -> Callable[[Route], Route]:
    """Pass a route its `body`, which may come as a form with files or as JSON.

    Only a reader may look into its data: see `read_apart`.
    """
    bodies = {media_type: schema for media_type, schema in ((FORM, form), (JSON, json)) if schema}

    def decorate(route: Route) -> Route:
        @functools.wraps(route)
        def parsing(**arguments: Any) -> Any:
            if form and request.mimetype == FORM:
                request.max_content_length = store().settings.max_upload_bytes
                sweep_uploads(store().settings.folder("uploads"))
                files = [
                    (name, receive_file(file)) for name, file in request.files.items(multi=True)
                ]
                body = parse_fields(form, [*request.form.items(multi=True), *files])
                return route(body=body, **arguments)
            if json and request.is_json:
                return route(body=parse_body(json, brings_data=True), **arguments)
            raise UnsupportedMediaType(f"set Content-Type to {' or '.join(bodies)}")

        vars(parsing)["bodies"] = bodies
        return cast(Route, parsing)

    return decorate


def refuse_unknown_query() -> None:
    """A route with a query schema checks for itself."""
    route = current_app.view_functions.get(request.endpoint or "")
    if request.args and route and is_guarded(request.path):
        inputs = getattr(route, "_spec", {}).get("args", ())
        if not any(location == "query" for _, location in inputs):
            why = "this call takes no query parameters"
            fields = dict.fromkeys(request.args, why)
            raise InputError(f"{', '.join(fields)}: {why}", fields=fields)
