"""Prometheus metrics of the queue. They come from the database, so any API speaks for all hosts."""

from collections.abc import Iterator
from itertools import accumulate

from prometheus_client.core import (
    CounterMetricFamily,
    GaugeMetricFamily,
    HistogramMetricFamily,
    Metric,
)
from prometheus_client.registry import Collector

from rnmf_service.api.context import store
from rnmf_service.api.waiting import watcher
from rnmf_service.store import presence
from rnmf_service.store.statistics import BOUNDS, job_totals, longest_wait


class QueueCollector(Collector):
    def collect(self) -> Iterator[Metric]:
        with store().read() as session:
            totals, waited = job_totals(session), longest_wait(session)
            workers = presence.live_workers(session)

        def total(name: str, **which: object) -> float:
            rows = [row for row in totals if which.items() <= row._asdict().items()]
            return float(sum(getattr(row, name) for row in rows))

        for name, meaning, value in (
            ("queue_depth", "Jobs that are waiting.", total("jobs", status="queued")),
            ("queue_wait_seconds", "The longest wait of a job that is waiting.", waited),
            ("jobs_running", "Jobs that are running.", total("jobs", status="running")),
            ("workers", "Live workers.", len(workers)),
            ("workers_busy", "Live workers in a job.", sum(bool(live.job) for live in workers)),
            ("waiting_callers", "Requests held by this API process.", watcher().waiting),
        ):
            yield GaugeMetricFamily(f"rnmf_{name}", meaning, value)
        for name, meaning, column in (
            ("barrier_wait_seconds", "Time that leaders waited for crews.", "barrier_seconds"),
            ("job_retries", "Attempts that lost a worker or met a fault.", "failures"),
        ):
            yield CounterMetricFamily(f"rnmf_{name}", meaning, total(column))
        times = HistogramMetricFamily("rnmf_job_seconds", "Finished jobs.", labels=["status"])
        for status in ("succeeded", "failed", "cancelled"):
            counts = (total("jobs", status=status, bucket=at) for at in range(len(BOUNDS) + 1))
            buckets = zip([*map(str, BOUNDS), "+Inf"], accumulate(counts), strict=True)
            times.add_metric([status], list(buckets), total("run_seconds", status=status))
        yield times
