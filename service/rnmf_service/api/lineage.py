"""Routes that carry a model forward: its names, its file, a refit and the latest of a name."""

from apiflask import APIBlueprint
from flask import Response
from pydantic import Field

from rnmf.core.schema import Schema
from rnmf.fitting.model_file import write_complete
from rnmf.views import (
    JobView,
    ModelView,
    Names,
)
from rnmf_service.api.answers import stored_model
from rnmf_service.api.collection import Naming, Tags, Text, create_once
from rnmf_service.api.context import caller, found, store
from rnmf_service.api.jobs import AnyParams, Inputs, submit
from rnmf_service.api.outputs import attachment, downloads
from rnmf_service.api.waiting import awaited
from rnmf_service.store.lineage import latest_model, refit_job, rename_components
from rnmf_service.store.queue_tables import Job
from rnmf_service.store.resources import Filing
from rnmf_service.store.tables import Document, StoredModel

routes = APIBlueprint("lineage", __name__, url_prefix="/v1/models")

MODEL_FILE = "application/octet-stream"


class LatestQuery(Schema):
    name: Text
    tags: Tags = ()
    """Only among those with all of these tags."""


class Renaming(Schema):
    names: list[str] | dict[str, str]
    """A name for every component, or new names by position or present name."""


class RefitRequest(Naming, Inputs):
    """The name, tags, graph and membership are the model's own unless they are given."""

    params: AnyParams = Field(default_factory=dict)
    """Settings to change."""
    workers: int | None = Field(None, ge=1, le=1024)
    """The crew size wanted. Left out, the service chooses."""


@routes.get("/latest")
@routes.input(LatestQuery, location="query", arg_name="query")
@routes.output(ModelView)
def latest(query: LatestQuery) -> StoredModel:
    """Get the newest model with a name"""
    return latest_model(store(), caller().project, query.name, query.tags)


@routes.get("/<id>/file")
@routes.doc(responses=downloads(MODEL_FILE))
def file(id: str) -> Response:
    """Download a model as a file for `rnmf.Model.load`"""
    model = stored_model(id)
    return attachment(lambda target: write_complete(model, target), MODEL_FILE, f"{id}.rnmf")


@routes.put("/<id>/names")
@routes.input(Renaming, arg_name="body")
@routes.output(Names)
def rename(id: str, body: Renaming) -> Document:
    """Name a model's components"""
    return {"names": rename_components(store(), caller().project, id, body.names)}


@routes.post("/<id>/refit")
@routes.input(RefitRequest, arg_name="body")
@routes.output(JobView, 202)
def refit(id: str, body: RefitRequest) -> Job:
    """Submit a job that fits newer data, starting from this model

    The new model keeps this one's settings, component order and names. Its `metrics.drift` says
    what moved.
    """

    def create(filing: Filing) -> Job:
        changes = body.model_dump(exclude={"name", "tags"}, exclude_unset=True)
        filing, columns = refit_job(store(), filing, found(StoredModel, id), changes)
        return submit(filing, **columns)

    return awaited(Job, create_once(Job, body, create))
