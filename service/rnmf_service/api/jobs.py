"""Routes for jobs."""

import functools
import logging
import operator
from typing import Annotated, Any, Literal

from apiflask import APIBlueprint
from flask import Response, jsonify
from pydantic import BeforeValidator, Field

from rnmf.core.errors import InputError
from rnmf.core.schema import Schema
from rnmf.params import METHODS
from rnmf.views import Fit, JobEstimate, JobView, Status
from rnmf_service.http.collection import ListQuery, add_collection, create_once
from rnmf_service.http.context import caller, find_row, store, wake_workers
from rnmf_service.http.fields import Naming, Text
from rnmf_service.http.responses import also_answers
from rnmf_service.http.waiting import await_row
from rnmf_service.jobs.submission import plan_job, submit_job
from rnmf_service.store import queue, space
from rnmf_service.store.job_tables import Job
from rnmf_service.store.resources import Filing
from rnmf_service.store.tables import Document

log = logging.getLogger(__name__)
routes = APIBlueprint("jobs", __name__, url_prefix="/v1/jobs")

# The document lists every method's parameters; the method's own model then checks them.
AnyParams = Annotated[
    Document,
    BeforeValidator(
        lambda params: {} if params is None else params,
        json_schema_input_type=functools.reduce(operator.or_, (m.params for m in METHODS.values())),
    ),
]


class Inputs(Schema):
    dataset: Text
    """The id of the dataset to fit. For `mixed` and `nmmf`, members x items."""
    graph: Text | None = None
    """The id of a graph over its regions or, for `gnmf`, its columns."""
    totals: Text | None = None
    """The id of a dataset of groups x items."""
    membership: Text | None = None
    """The id of a dataset of members x groups."""
    validation: Text | None = None
    """The id of a dataset to score the fit against, such as later purchases."""


class ValidateOnly(Schema):
    validate_only: bool = False
    """Give the resolved settings and the memory estimate, with status 200, and queue nothing."""


class JobRequest(Naming, ValidateOnly, Inputs):
    method: str = Field("regional", json_schema_extra={"enum": list(METHODS)})
    params: AnyParams = Field(
        default_factory=dict,
        description="The keyword arguments of `rnmf.fit`. "
        + "; ".join(f"`{name}` takes {each.params.__name__}" for name, each in METHODS.items()),
    )
    init: Text | None = None
    """The id of a model to start from."""
    unmatched: Literal["refuse", "allow"] | None = None
    """The same as `params.unmatched`."""
    workers: int | None = Field(None, ge=1, le=1024)
    """The crew size wanted. Left out, the service chooses."""

    def columns(self) -> Document:
        """Give the job's columns. `init` and `unmatched` may stand beside `params` or in it."""
        params = dict(self.params)
        init = params.pop("init", self.init)
        if not isinstance(init, str | None) or self.init not in (None, init):
            raise InputError("give init once, as the id of a model", "params.init")
        if self.unmatched and params.setdefault("unmatched", self.unmatched) != self.unmatched:
            raise InputError("unmatched differs from params.unmatched; give one", "unmatched")
        same = self.model_dump(include={"method", "workers", *Inputs.model_fields})
        return {**same, "params": params, "init": init}


class JobQuery(ListQuery):
    status: Status | None = None
    """Only jobs in this state."""
    study: Text | None = None
    """The trials of this study. Without it, no trial is listed."""


add_collection(routes, Job, JobView, JobQuery, where=lambda query: [Job.listed(query.study)])


@routes.post("")
@routes.input(JobRequest, arg_name="body")
@routes.input(ValidateOnly, location="query", arg_name="query")
@routes.output(JobView, 202)
@also_answers(200, JobEstimate, "What `validate_only` found")
def create(body: JobRequest, query: ValidateOnly) -> Job | Response:
    """Submit a job"""
    if body.validate_only or query.validate_only:
        job, memory, crew = plan_job(store(), Filing(caller().project), **body.columns())
        fit = dict(Fit.model_validate(job))
        return jsonify(JobEstimate(**fit, memory_bytes=memory, fewest_workers=crew))
    job = create_once(Job, body, lambda filing: submit(filing, **body.columns()))
    return await_row(Job, job)


@routes.post("/<id>/cancel")
@routes.output(JobView)
def cancel(id: str) -> Job:
    """Cancel a job

    A job that has already ended stays as it is.
    """
    job = find_row(Job, id)
    with space.write_to_free(store()) as session:
        queue.cancel_job(session, job.id)
    return find_row(Job, id)


def submit(filing: Filing, **columns: Any) -> Job:
    """Queue a job, given as its method, params and the ids of its inputs, and wake a worker."""
    job = submit_job(store(), filing, **columns)
    log.info("job queued", extra={"job_id": job.id})
    wake_workers(1)
    return job
