"""What the HTTP API says about each resource: the service writes these, the client reads them."""

from datetime import datetime
from enum import StrEnum
from typing import Any

from pydantic import BaseModel, ConfigDict

from rnmf.core.matrices import Absent
from rnmf.studies.request import StudyRequest
from rnmf.studies.results import StudyResult

Document = dict[str, Any]
WARNING_HEADER = "X-Rnmf-Warning"
"""Says what the library would warn of, with an answer in any format."""


class Status(StrEnum):
    """Where a job or study stands. A running one may go back to `queued`."""

    QUEUED = "queued"
    RUNNING = "running"
    SUCCEEDED = "succeeded"
    FAILED = "failed"
    CANCELLED = "cancelled"


UNFINISHED = (Status.QUEUED, Status.RUNNING)


class Output(BaseModel):
    model_config = ConfigDict(
        from_attributes=True, use_attribute_docstrings=True, use_enum_values=True
    )


class View(Output):
    id: str
    name: str | None
    tags: list[str]
    created_at: datetime


class Shape(Output):
    regions: int
    rows: int
    columns: int
    """Of the widest region."""


class DatasetSummary(Output):
    shape: Shape
    total: float
    missing_cells: int
    nonzero_cells: int
    absent: Absent
    report: Document
    """Lines read, kept and left out, with reasons and examples; what was inferred; warnings."""


class DatasetView(DatasetSummary, View):
    extends: str | None
    """The dataset that this one continues."""
    totals: str | None
    """After an upload with `group`: the id of the groups' totals."""
    membership: str | None
    """After an upload with `group`: the id of the members' groups."""


class GraphSummary(Output):
    node_count: int
    edge_count: int
    color_count: int
    isolated: list[str]
    """The nodes with no edge."""
    report: Document
    """Components, repeated edges, self-loops and warnings."""


class GraphView(GraphSummary, View):
    pass


class GraphContent(Output):
    nodes: list[str]
    edges: list[list[str | float]]
    """Each pair of labels once, followed by its weight."""
    geometry: Document | None
    """A FeatureCollection whose features' ids are node labels."""
    names: dict[str, str] = {}
    """The display names that came with the map, by label."""


class Fit(Output):
    method: str
    params: Document
    """Every setting, with the defaults filled in."""
    dataset: str
    graph: str | None
    totals: str | None
    membership: str | None
    validation: str | None
    init: str | None
    warnings: list[str]


class JobProgress(Output):
    stage: str
    """`search` while settings on "auto" are being chosen, then `fit`."""
    iteration: int
    max_iter: int
    objective: float | None


class JobStep(Output):
    name: str
    """Such as `reading the data` or `waiting for disk space`."""
    done: int
    total: int
    """0 if it has no parts to count."""


class JobView(Fit, View):
    status: Status
    progress: JobProgress | None
    step: JobStep | None = None
    """What it is doing before, between or after its iterations."""
    attempt: int
    """How many times a worker has taken it up, also after it stepped aside for another job."""
    failures: int
    """How many of those attempts lost a worker or met a fault."""
    workers: int | None
    workers_used: int | None
    model: str | None
    """The id of the result, once it has succeeded."""
    error: str | None
    study: str | None
    started_at: datetime | None
    finished_at: datetime | None
    run_seconds: float


class JobEstimate(Fit):
    memory_bytes: int
    """The peak memory of one worker that runs it alone."""
    fewest_workers: int
    """The smallest crew that has the memory for it."""


class ModelView(Fit, View):
    job: str
    shape: Shape
    metrics: Document
    converged: bool
    """False when the fit stopped at `max_iter`."""
    component_names: list[str]
    version: str
    """The release of rnmf that fitted it."""


class Iteration(Output):
    model_config = ConfigDict(extra="allow")

    iteration: int
    objective: float | None
    data_loss: float | None
    penalty: float | None
    accepted: bool
    """False when an accelerated step was taken back."""


class StudyProgress(Output):
    done: int
    """The number of trials that have ended."""
    total: int


class StudyView(View):
    status: Status
    progress: StudyProgress
    dataset: str
    graph: str | None
    totals: str | None
    membership: str | None
    validation: str | None
    request: StudyRequest
    warnings: list[str]
    result: StudyResult | None
    """The table and the recommendation, once it has succeeded."""
    model: str | None
    """The id of the recommended setting's fit to all the data."""
    error: str | None
    finished_at: datetime | None


class WorkerView(Output):
    id: str
    host: str
    pid: int
    version: str
    threads: int
    memory_bytes: int
    started_at: datetime
    seen_at: datetime
    busy: bool
    job: str | None
    """The job that it is running, if that is of the caller's project."""
    member: int | None
    """Its place in that job's crew. The leader is 0."""


class FieldProblem(Output):
    pointer: str
    """A JSON Pointer to the field, such as `#/params/rank`. Form and query fields get one too."""
    field: str
    """The same as a dotted path, such as `params.rank`."""
    detail: str


class Problem(Output):
    type: str
    """A stable name for the kind of problem, such as `urn:rnmf:problem:not-found`."""
    title: str
    status: int
    detail: str
    """What went wrong and what to do."""
    errors: list[FieldProblem]
    request_id: str
    """Finds the request in the service's log."""


class Names(Output):
    names: list[str]
