"""Routes for those who run the service: health, workers and Prometheus metrics."""

from collections.abc import Iterator
from itertools import accumulate
from typing import Literal

from apiflask import APIBlueprint
from flask import Response, current_app
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from prometheus_client.core import (
    CounterMetricFamily,
    GaugeMetricFamily,
    HistogramMetricFamily,
    Metric,
)
from prometheus_client.registry import Collector
from sqlalchemy import select
from werkzeug.exceptions import Forbidden, ServiceUnavailable

from rnmf.views import Output, Status, WorkerView
from rnmf_service.http.context import caller, store, wakeups
from rnmf_service.http.responses import describe_downloads
from rnmf_service.http.waiting import watcher
from rnmf_service.store import presence, space
from rnmf_service.store.errors import DISK_FULL
from rnmf_service.store.keys import FIRST_PROJECT
from rnmf_service.store.statistics import BOUNDS, job_totals, longest_wait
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
    """Check that the database and the broker answer, and that the disk has room"""
    with store().read() as session:
        session.execute(select(ApiKey.id).limit(1))
    if space.is_short(store()):
        raise ServiceUnavailable(DISK_FULL)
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
@routes.doc(responses=describe_downloads("text/plain"))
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


class QueueCollector(Collector):
    """Reads the queue from the database, so any API speaks for all hosts."""

    def collect(self) -> Iterator[Metric]:
        with store().read() as session:
            totals, waited = job_totals(session), longest_wait(session)
            workers = presence.live_workers(session)

        def total(name: str, **which: object) -> float:
            rows = [row for row in totals if which.items() <= row._asdict().items()]
            return float(sum(getattr(row, name) for row in rows))

        for name, meaning, value in (
            ("queue_depth", "Jobs that are waiting.", total("jobs", status=Status.QUEUED)),
            ("queue_wait_seconds", "The longest wait of a job that is waiting.", waited),
            ("jobs_running", "Jobs that are running.", total("jobs", status=Status.RUNNING)),
            ("workers", "Live workers.", len(workers)),
            ("workers_busy", "Live workers in a job.", sum(bool(live.job) for live in workers)),
            ("disk_full", "1 while the disk has no room for new work.", space.is_short(store())),
            ("waiting_callers", "Requests held by this API process.", watcher().waiting),
        ):
            yield GaugeMetricFamily(f"rnmf_{name}", meaning, value)
        for name, meaning, column in (
            ("barrier_wait_seconds", "Time that leaders waited for crews.", "barrier_seconds"),
            ("job_retries", "Attempts that lost a worker or met a fault.", "failures"),
        ):
            yield CounterMetricFamily(f"rnmf_{name}", meaning, total(column))
        times = HistogramMetricFamily("rnmf_job_seconds", "Finished jobs.", labels=["status"])
        for status in (Status.SUCCEEDED, Status.FAILED, Status.CANCELLED):
            counts = (total("jobs", status=status, bucket=at) for at in range(len(BOUNDS) + 1))
            buckets = zip([*map(str, BOUNDS), "+Inf"], accumulate(counts), strict=True)
            times.add_metric([status], list(buckets), total("run_seconds", status=status))
        yield times
