"""Jobs and studies: submitting them, waiting for them and cancelling them."""

import math
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar

from rnmf.client.collection import Collection, Reference
from rnmf.client.connection import Answer
from rnmf.client.errors import ApiError, CancelledError, FailedError, WaitTimeoutError
from rnmf.client.inputs import Datasets
from rnmf.client.progress import ProgressBar
from rnmf.params import FURTHER_INPUTS, sides_taken_by
from rnmf.views import UNFINISHED, JobEstimate, JobView, Status, StudyView

Run = TypeVar("Run", bound=JobView | StudyView)

LONGEST_WAIT = 20
"""The seconds that one request asks to be held, well within the patience of proxies."""
SHORTEST_POLL = 0.2


class Runs(Collection[Run]):
    def wait(
        self, id: Reference, *, timeout: float | None = None, progress: bool | None = None
    ) -> Run:
        """Give it once it has succeeded. By default a terminal or notebook shows its progress.

        Raises `FailedError`, `CancelledError` or, after `timeout` seconds, `WaitTimeoutError`.
        """
        deadline = time.monotonic() + (math.inf if timeout is None else timeout)
        run = self.get(id)
        with ProgressBar(progress) as bar:
            while run.status in UNFINISHED:
                bar.show(*_progress_of(run))
                asked = time.monotonic()
                if asked >= deadline:
                    raise WaitTimeoutError(f"{run.id} is still {run.status}", run)
                hold = int(min(1 if bar.visible else LONGEST_WAIT, deadline - asked))
                run = self._connection.ask(self.view, "GET", self._path(id), wait=hold)
                if run.status in UNFINISHED:  # A crowded server does not hold it.
                    time.sleep(max(0, asked + SHORTEST_POLL - time.monotonic()))
            if run.status == Status.SUCCEEDED and run.progress:
                bar.show(*_progress_of(run), last=True)
        if run.status == Status.FAILED:
            raise FailedError(f"{run.id} failed: {run.error}", run)
        if run.status == Status.CANCELLED:
            raise CancelledError(f"{run.id} was cancelled", run)
        return run

    def finish(self, id: Reference, *, progress: bool | None = None) -> Run:
        """Wait for it, and cancel it on Ctrl-C."""
        try:
            return self.wait(id, progress=progress)
        except KeyboardInterrupt:
            with suppress(ApiError):
                self._connection.request("POST", self._path(id, "cancel"), repeatable=False)
            raise

    def cancel(self, id: Reference) -> Run:
        """Cancel it. One that has already ended stays as it is."""
        return self._connection.ask(self.view, "POST", self._path(id, "cancel"))

    def _with_sides(self, body: dict[str, Any], methods: Sequence[Any]) -> dict[str, Any]:
        """Add the totals and membership that came with a till export, if a method lacks them."""
        taken = sides_taken_by(getattr(one, "method", one) for one in methods)
        if not (lacking := [role for role in taken if not body.get(role)]):
            return body
        dataset = Datasets(self._connection).get(body["dataset"])
        return body | {role: getattr(dataset, role) for role in lacking}


class Jobs(Runs[JobView]):
    path = "/v1/jobs"
    view = JobView

    def submit(
        self,
        dataset: Reference,
        graph: Reference | None = None,
        method: str = "regional",
        **settings: Any,
    ) -> JobView:
        """Queue a fit, and return at once.

        `settings` are the method's parameters; the stored `totals`, `membership`, `validation`
        and `init`; and `workers`, `name`, `tags` and `idempotency_key`. A till export brings
        its own totals and membership.
        """
        return self._send(JobView, dataset, graph, method, settings)

    def estimate(
        self,
        dataset: Reference,
        graph: Reference | None = None,
        method: str = "regional",
        **settings: Any,
    ) -> JobEstimate:
        """Check what `submit` would queue, and give its resolved settings and memory."""
        return self._send(JobEstimate, dataset, graph, method, {**settings, "validate_only": True})

    def _send(
        self,
        answer: type[Answer],
        dataset: Reference,
        graph: Reference | None,
        method: str,
        settings: dict[str, Any],
    ) -> Answer:
        body = {"dataset": dataset, "graph": graph, "method": method, **job_fields(settings)}
        return self._connection.ask(answer, "POST", self.path, self._with_sides(body, [method]))


class Studies(Runs[StudyView]):
    path = "/v1/studies"
    view = StudyView

    def submit(
        self, dataset: Reference, graph: Reference | None = None, **request: Any
    ) -> StudyView:
        """Queue a study, given the keyword arguments of `rnmf.study`, `name` and `tags`."""
        body = {"dataset": dataset, "graph": graph, **request}
        methods = [
            one["method"] if isinstance(one, dict) else one for one in body.get("methods", ())
        ]
        return self._connection.ask(StudyView, "POST", self.path, self._with_sides(body, methods))

    def download_report(self, id: Reference, path: str | Path) -> Path:
        """Write the comparison and the recommended model's report as one HTML file."""
        return self._download(id, "report", path)


def job_fields(settings: dict[str, Any]) -> dict[str, Any]:
    """Move the method's parameters into `params`."""
    beside = [*FURTHER_INPUTS, "init", "workers", "validate_only"]
    beside += ["name", "tags", "idempotency_key"]
    params = dict(settings)
    fields = {name: params.pop(name) for name in beside if name in params}
    return {**fields, "params": {**params.pop("params", {}), **params}}


def _progress_of(run: JobView | StudyView) -> tuple[str, int, int | None]:
    if isinstance(run, StudyView):
        return "trials", run.progress.done, run.progress.total
    if run.step:
        return run.step.name, run.step.done, run.step.total or None
    if run.status == Status.QUEUED or not run.progress:
        return run.status, 0, None
    return run.progress.stage, run.progress.iteration, run.progress.max_iter
