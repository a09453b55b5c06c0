"""Bodies that come as a form with files or as JSON, and queries that no route asked for."""

import functools
import threading
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from typing import Any, cast

from flask import current_app, request
from werkzeug.exceptions import UnsupportedMediaType

from rnmf.core.errors import InputError
from rnmf.core.schema import Schema
from rnmf_service.api.access import Route, is_guarded
from rnmf_service.api.context import store
from rnmf_service.api.parsing import parse_body, parse_fields
from rnmf_service.api.uploads import Upload, received, sweep_uploads

__all__ = ["Upload", "refuse_unknown_query", "takes"]

FORM = "multipart/form-data"
JSON = "application/json"
LARGE_BYTES = 32 * 2**20
_large_upload = threading.Lock()


def takes(
    *, form: type[Schema] | None = None, json: type[Schema] | None = None
) -> Callable[[Route], Route]:
    """Pass a route its `body`, which may come as a form with files or as JSON."""
    bodies = {media_type: schema for media_type, schema in ((FORM, form), (JSON, json)) if schema}

    def decorate(route: Route) -> Route:
        @functools.wraps(route)
        def parsing(**arguments: Any) -> Any:
            if form and request.mimetype == FORM:
                request.max_content_length = store().settings.max_upload_bytes
                sweep_uploads(store().settings.folder("uploads"))
                files = [(name, received(file)) for name, file in request.files.items(multi=True)]
                body = parse_fields(form, [*request.form.items(multi=True), *files])
                with _turn(sum(file.path.stat().st_size for _, file in files)):
                    return route(body=body, **arguments)
            if json and request.is_json:
                with _turn(len(request.get_data())):
                    return route(body=parse_body(json), **arguments)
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


def _turn(size: int) -> AbstractContextManager[object]:
    """Reading a large body takes much of the memory, so large ones wait for each other."""
    return _large_upload if size > LARGE_BYTES else nullcontext()
