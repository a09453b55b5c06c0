"""Routes for stored models: their settings, factors, history, names, file and refits."""

from apiflask import APIBlueprint
from flask import Response
from pydantic import Field

from rnmf.answers.exports import MEDIA_TYPES, FactorFormat, FactorsDocument, write_factors
from rnmf.core.schema import Schema
from rnmf.fitting.model_file import write_complete
from rnmf.views import Iteration, JobView, ModelView, Names, Output
from rnmf_service.api.jobs import AnyParams, Inputs, submit
from rnmf_service.http.collection import ListQuery, add_collection, create_once
from rnmf_service.http.context import caller, find_row, store
from rnmf_service.http.fields import Naming, Tags, Text
from rnmf_service.http.prepared import await_scoring_model
from rnmf_service.http.responses import describe_downloads, send_attachment
from rnmf_service.http.waiting import await_row
from rnmf_service.jobs.submission import refit_job
from rnmf_service.store.job_tables import Job
from rnmf_service.store.models import latest_model, load_factors, load_model, rename_components
from rnmf_service.store.resources import Filing
from rnmf_service.store.tables import Document, StoredModel

routes = APIBlueprint("models", __name__, url_prefix="/v1/models")


class ModelQuery(ListQuery):
    dataset: Text | None = None
    """Only models of this dataset."""


class FactorsQuery(Schema):
    format: FactorFormat = "json"
    """In NPZ the members are `basis/<region>` and `weights/<region>`."""
    region: str | None = None
    """Only this region's factors."""


class History(Output):
    items: list[Iteration]


add_collection(routes, StoredModel, ModelView, ModelQuery)


@routes.get("/<id>/factors")
@routes.input(FactorsQuery, location="query", arg_name="query")
@routes.output(FactorsDocument)
@routes.doc(responses=describe_downloads(*MEDIA_TYPES.values()))
def factors(id: str, query: FactorsQuery) -> Response:
    """Download a model's labelled factors"""
    model = load_model(store(), find_row(StoredModel, id))
    return send_attachment(
        lambda file: write_factors(model, query.format, file, query.region),
        MEDIA_TYPES[query.format],
        f"{id}.{query.format}",
    )


@routes.get("/<id>/history")
@routes.output(History)
def history(id: str) -> Document:
    """Get the metrics of each iteration"""
    trace = load_factors(store(), find_row(StoredModel, id).id).trace
    steps = zip(*trace.values(), strict=True)
    return {"items": [dict(zip(trace, values, strict=True)) for values in steps]}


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
@routes.doc(responses=describe_downloads(MODEL_FILE))
def file(id: str) -> Response:
    """Download a model as a file for `rnmf.Model.load`"""
    model = await_scoring_model(id)
    return send_attachment(lambda target: write_complete(model, target), MODEL_FILE, f"{id}.rnmf")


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
        filing, columns = refit_job(store(), filing, find_row(StoredModel, id), changes)
        return submit(filing, **columns)

    return await_row(Job, create_once(Job, body, create))
