"""Files to take away. Each is the answer of one of the API's routes, given the same query."""

from collections.abc import Callable
from typing import Any, NamedTuple, cast

from apiflask import APIBlueprint
from flask import current_app, url_for
from flask.typing import ResponseReturnValue
from werkzeug.exceptions import NotFound

from rnmf.answers.history import check_pace
from rnmf.answers.region_table import has_map
from rnmf.core.errors import InputError
from rnmf.core.kind import Kind
from rnmf.fitting.model import Model
from rnmf_service.http.context import store
from rnmf_service.http.prepared import with_map
from rnmf_service.store.models import load_model
from rnmf_service.store.tables import Resource, StoredModel
from rnmf_service.web.lookups import searchable_in

routes = APIBlueprint("downloads", __name__, enable_openapi=False)


class Download(NamedTuple):
    title: str
    endpoint: str
    query: dict[str, Any]
    offered: Callable[[Model], bool] = lambda _: True
    """Whether a model has it."""


def _is_dated(model: Model) -> bool:
    return model.kind is Kind.CALENDAR


def _has_outlook(model: Model) -> bool:
    try:
        check_pace(model, "a download")
    except InputError:
        return False
    return True


def _has_members(model: Model) -> bool:
    return searchable_in(model) == "members"


def _has_regions(model: Model) -> bool:
    return searchable_in(model) == "regions"


CSV, GEOJSON = {"format": "csv"}, {"format": "geojson"}
DOWNLOADS = {
    "models": {
        "report": Download("Report (HTML)", "reports.model", {}),
        "regions": Download(
            "Regions' types and shares (CSV)", "answers.regions", CSV, _has_regions
        ),
        "map": Download("Regions, for a GIS (GeoJSON)", "answers.regions", GEOJSON, has_map),
        "forecast": Download("Forecast (CSV)", "expectations.forecast", CSV, _has_outlook),
        "alerts": Download("Alerts (CSV)", "expectations.alerts", CSV, _has_outlook),
        "cells": Download("Counts and expected values (CSV)", "expectations.cells", CSV, _is_dated),
        "offers": Download(
            "Ten offers for each member (CSV)",
            "answers.recommendations",
            CSV,
            _has_members,
        ),
        "segments": Download(
            "Each member's segment (CSV)", "answers.segment_members", CSV, _has_members
        ),
        "factors": Download("Factors (CSV)", "models.factors", CSV),
        "file": Download("Model file, for Python", "models.file", {}),
    },
    "studies": {"report": Download("Report (HTML)", "reports.study", {})},
    "datasets": {
        "csv": Download("Cells (CSV)", "datasets.download", CSV),
        "parquet": Download("Cells (Parquet)", "datasets.download", {"format": "parquet"}),
    },
}


@routes.get("/<any(models, studies, datasets):collection>/<id>/download/<what>")
def download(collection: str, id: str, what: str) -> ResponseReturnValue:
    if what not in DOWNLOADS[collection]:
        raise NotFound("there is no such download")
    route = current_app.view_functions[DOWNLOADS[collection][what].endpoint]
    return cast(ResponseReturnValue, route(id=id))


def offered_for(row: Resource) -> dict[str, str]:
    """Give the address of each of a row's downloads, by its title."""
    collection = row.__tablename__
    model = with_map(row, load_model(store(), row)) if isinstance(row, StoredModel) else None
    return {
        each.title: url_for(
            "web.downloads.download", collection=collection, id=row.id, what=what, **each.query
        )
        for what, each in DOWNLOADS.get(collection, {}).items()
        if model is None or each.offered(model)
    }
