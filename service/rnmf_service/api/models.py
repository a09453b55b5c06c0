"""Routes for stored models: their settings, factors and history."""

from apiflask import APIBlueprint
from flask import Response

from rnmf.answers.exports import MEDIA_TYPES, FactorFormat, FactorsDocument, write_factors
from rnmf.core.schema import Schema
from rnmf.views import (
    Iteration,
    ModelView,
    Output,
)
from rnmf_service.api.collection import ListQuery, Text, add_collection
from rnmf_service.api.context import found, store
from rnmf_service.api.outputs import attachment, downloads
from rnmf_service.store.models import load_factors, load_model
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
@routes.doc(responses=downloads(*MEDIA_TYPES.values()))
def factors(id: str, query: FactorsQuery) -> Response:
    """Download a model's labelled factors"""
    model = load_model(store(), found(StoredModel, id))
    return attachment(
        lambda file: write_factors(model, query.format, file, query.region),
        MEDIA_TYPES[query.format],
        f"{id}.{query.format}",
    )


@routes.get("/<id>/history")
@routes.output(History)
def history(id: str) -> Document:
    """Get the metrics of each iteration"""
    trace = load_factors(store(), found(StoredModel, id).id).trace
    steps = zip(*trace.values(), strict=True)
    return {"items": [dict(zip(trace, values, strict=True)) for values in steps]}
