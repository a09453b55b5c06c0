"""Who may call what. One guard covers every route, so a new one cannot forget to ask."""

from collections.abc import Callable
from typing import Any, TypeVar

from flask import current_app, g, request
from werkzeug.exceptions import Forbidden, Unauthorized

from rnmf_service.http.context import caller, store
from rnmf_service.store.keys import authenticate

Route = TypeVar("Route", bound=Callable[..., Any])


def harmless(route: Route) -> Route:
    """Mark a POST that only asks, so that read-only keys may call it."""
    vars(route)["harmless"] = True
    return route


def is_guarded(path: str) -> bool:
    return path.split("/")[1] in ("v1", "metrics")


def writes(method: str, route: Callable[..., Any]) -> bool:
    return method not in ("GET", "HEAD", "OPTIONS") and not getattr(route, "harmless", False)


def guard() -> None:
    """Runs before any of the body is read."""
    if not is_guarded(request.path):
        return
    scheme, _, key = request.headers.get("Authorization", "").partition(" ")
    if scheme.lower() != "bearer" or not key.strip():
        raise Unauthorized("send your API key in the header `Authorization: Bearer KEY`")
    g.caller = authenticate(store(), key.strip())
    if g.caller is None:
        raise Unauthorized("this API key is unknown or revoked; `rnmf keys create` makes one")
    refuse_read_only()


def refuse_read_only() -> None:
    route = current_app.view_functions.get(request.endpoint or "")
    if route and caller().read_only and writes(request.method, route):
        raise Forbidden("this key is read-only; use a read-write key")
