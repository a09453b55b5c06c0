"""Completes the OpenAPI document with what all routes have in common, and serves its page."""

import re
from importlib.resources import files
from typing import Any

from apiflask import APIBlueprint, APIFlask
from flask import Blueprint, Response
from pydantic import BaseModel
from werkzeug.exceptions import NotFound

from rnmf.views import Problem
from rnmf_service.api.examples import add_examples, example_files
from rnmf_service.api.schema_names import with_unique_schemas
from rnmf_service.http.access import is_guarded, writes
from rnmf_service.http.collection import MAX_KEY_LENGTH
from rnmf_service.http.problems import MEDIA_TYPE
from rnmf_service.http.responses import send_attachment
from rnmf_service.store.tables import Document

DESCRIPTION = (
    "Upload a dataset and a graph, submit a job, and read its model. "
    "Errors are RFC 9457 problem documents."
)
PAGE_POLICY = "default-src 'self'; img-src 'self' data: blob:; frame-ancestors 'none'"
ERRORS = {
    400: "The request cannot be parsed",
    401: "The key is absent, unknown or revoked",
    403: "The key may not do this",
    404: "The project has no such thing",
    409: "It is in use, or not finished",
    413: "The request is too large",
    415: "The body is of a type that this call does not take",
    422: "A field is wrong, or the input is past a limit",
    429: "The project has too many jobs waiting; see Retry-After",
    503: "The database or broker is away, or the answer is not ready; see Retry-After",
    507: "The service's disk is full",
}
IDEMPOTENCY_KEY = {
    "name": "Idempotency-Key",
    "in": "header",
    "description": "Repeating a request with the same key creates nothing new.",
    "schema": {"type": "string", "minLength": 1, "maxLength": MAX_KEY_LENGTH},
}
PREFER = {
    "name": "Prefer",
    "in": "header",
    "description": "`wait=N` holds the answer until the work ends, for up to N seconds.",
    "schema": {"type": "string"},
}


def describe(app: APIFlask) -> None:
    _serve_page(app)
    app.config.update(
        OPENAPI_VERSION="3.1.0",
        DESCRIPTION=DESCRIPTION,
        SECURITY_SCHEMES={"key": {"type": "http", "scheme": "bearer"}},
        AUTO_SERVERS=False,
        AUTO_OPERATION_ID=True,
        AUTO_404_RESPONSE=False,
        AUTO_VALIDATION_ERROR_RESPONSE=False,
    )
    app.spec_processor(lambda spec: with_unique_schemas(_complete(app, spec)))


def _serve_page(app: APIFlask) -> None:
    assets = str(files("flask_swagger_ui") / "dist")
    page = APIBlueprint("docs", __name__, None, False, "docs_page", "/docs/page")

    @page.get("/docs/examples/<name>")
    def example(name: str) -> Response:
        if (text := example_files().get(name)) is None:
            raise NotFound("there is no such example")
        return send_attachment(text.encode(), "text/csv", name)

    def index() -> Response:
        response = page.send_static_file("index.html")
        response.headers["Content-Security-Policy"] = PAGE_POLICY
        return response

    app.register_blueprint(Blueprint("swagger", __name__, assets, "/docs/assets"))
    app.register_blueprint(page)
    app.view_functions["openapi.docs"] = index


def _complete(app: APIFlask, spec: Any) -> Any:
    problem = {MEDIA_TYPE: {"schema": _reference(spec, Problem)}}
    for rule in app.url_map.iter_rules():
        path = re.sub(r"<(?:\w+:)?(\w+)>", r"{\1}", rule.rule)
        route = app.view_functions[rule.endpoint]
        for method, operation in spec["paths"].get(path, {}).items():
            if method.upper() not in (rule.methods or ()):
                continue
            if bodies := getattr(route, "bodies", {}):
                content = {name: {"schema": _reference(spec, bodies[name])} for name in bodies}
                operation["requestBody"] = {"content": content}
            for status, model, when in getattr(route, "also_answers", ()):
                content = {"application/json": {"schema": _reference(spec, model)}}
                operation["responses"][str(status)] = {"description": when, "content": content}
            statuses = [503] if path == "/readyz" else []
            if is_guarded(path):
                statuses = _add_conventions(path, method, operation, writes(method.upper(), route))
                add_examples(path, operation)
            for status in statuses:
                answer = {"description": ERRORS[status], "content": problem}
                operation["responses"][str(status)] = answer
    return spec


def _add_conventions(path: str, method: str, operation: Document, writes: bool) -> list[int]:
    """Add the key and the common headers to an operation, and give its possible errors."""
    queues = "202" in operation["responses"]
    operation["security"] = [{"key": []}]
    if "requestBody" in operation:
        operation["requestBody"]["required"] = True
    if method == "post":
        operation["parameters"].append(IDEMPOTENCY_KEY)
    if queues or (method == "get" and path in ("/v1/jobs/{id}", "/v1/studies/{id}")):
        operation["parameters"].append(PREFER)
    possible = {
        **dict.fromkeys((400, 413, 415), "requestBody" in operation),
        403: writes or path == "/metrics",
        404: "{" in path or method == "post" or path.endswith("/latest"),
        409: writes,
        429: queues,
        507: method != "delete",
    }
    return [status for status in ERRORS if possible.get(status, True)]


def _reference(spec: Document, model: type[BaseModel]) -> Document:
    name, home = model.__name__, "#/components/schemas"
    schema = model.model_json_schema(ref_template=f"{home}/{name}.{{model}}")
    parts = {f"{name}.{part}": each for part, each in schema.pop("$defs", {}).items()}
    spec["components"]["schemas"].update({name: schema, **parts})
    return {"$ref": f"{home}/{name}"}
