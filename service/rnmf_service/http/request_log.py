"""An id, a log line and a timing for every request."""

import logging
import re
import secrets
import time
from contextlib import ExitStack

from flask import Flask, Response, g, request
from prometheus_client import CollectorRegistry, Histogram

from rnmf_service.logs import log_context

log = logging.getLogger(__name__)


def log_requests(app: Flask, registry: CollectorRegistry) -> None:
    durations = Histogram(
        "rnmf_http_request_seconds",
        "Time to answer a request, including any wait that the caller preferred.",
        ["method", "route", "status"],
        registry=registry,
    )

    @app.before_request
    def begin() -> None:
        given = request.headers.get("X-Request-Id", "")
        g.request_id = given if re.fullmatch(r"[\w.-]{1,64}", given, re.A) else secrets.token_hex(8)
        g.started = time.perf_counter()
        g.logging = ExitStack()
        g.logging.enter_context(log_context(request_id=g.request_id))

    @app.after_request
    def record(response: Response) -> Response:
        seconds, status = time.perf_counter() - g.started, response.status_code
        # The rule, never the path or query: callers put anything in those, their keys too.
        method, route = (request.method, request.url_rule.rule) if request.url_rule else ("", "")
        durations.labels(method, route, status).observe(seconds)
        facts = {
            "status": status,
            "milliseconds": round(1000 * seconds, 1),
            "id": (request.view_args or {}).get("id") if status < 400 else None,
            **(g.caller._asdict() if g.get("caller") else {}),
        }
        polled = route in ("/healthz", "/readyz", "/metrics") or (g.get("polled") and status < 400)
        level = logging.DEBUG if polled else logging.INFO
        log.log(level, "%s %s", method, route, extra=facts)
        response.headers["X-Request-Id"] = g.request_id
        response.headers["X-Content-Type-Options"] = "nosniff"
        return response

    @app.teardown_request
    def end(_: BaseException | None) -> None:
        g.pop("logging", ExitStack()).close()
