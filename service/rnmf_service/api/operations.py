"""Routes for those who run the service."""

from typing import Literal

from apiflask import APIBlueprint
from flask import Response, current_app
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from sqlalchemy import select
from werkzeug.exceptions import Forbidden, ServiceUnavailable

from rnmf.views import (
    Output,
    WorkerView,
)
from rnmf_service.api.context import caller, store, wakeups
from rnmf_service.api.outputs import downloads
from rnmf_service.store import presence
from rnmf_service.store.keys import FIRST_PROJECT
from rnmf_service.store.tables import ApiKey, Document

routes = APIBlueprint("operations", __name__)


class Health(Output):
    status: Literal["ok"]


class Workers(Output):
    items: list[WorkerView]


@routes.get("/healthz")
@routes.output(Health)
def health() -> Document:
    """Check that the process answers"""
    return {"status": "ok"}


@routes.get("/readyz")
@routes.output(Health)
def readiness() -> Document:
    """Check that the database and the broker answer"""
    with store().read() as session:
        session.execute(select(ApiKey.id).limit(1))
    if not wakeups().broker_is_up():
        raise ServiceUnavailable("the broker is unavailable; jobs are accepted, and wait for it")
    return {"status": "ok"}


@routes.get("/v1/workers")
@routes.output(Workers)
def workers() -> Document:
    """List the live workers"""
    with store().read() as session:
        return {"items": list(map(_describe, presence.live_workers(session)))}


@routes.get("/metrics")
@routes.doc(responses=downloads("text/plain"))
def metrics() -> Response:
    """Get Prometheus metrics

    They cover the whole deployment, so only a key of the first project may read them.
    """
    if caller().project != FIRST_PROJECT:
        raise Forbidden(f"metrics need a key of the project {FIRST_PROJECT!r}")
    text = generate_latest(current_app.extensions["metrics"])
    return Response(text, content_type=CONTENT_TYPE_LATEST)


def _describe(live: presence.LiveWorker) -> Document:
    job = {"job": live.job, "member": live.worker.member}
    shown = job if live.project == caller().project else dict.fromkeys(job)
    return {**vars(live.worker), "busy": live.job is not None, **shown}
