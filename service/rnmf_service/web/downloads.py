"""Files to take away. Each is the answer of one of the API's routes, given the same query."""

from typing import Any, NamedTuple, cast

from apiflask import APIBlueprint
from flask import current_app, url_for
from flask.typing import ResponseReturnValue
from werkzeug.exceptions import NotFound

from rnmf.core.kind import Kind
from rnmf_service.http.context import store
from rnmf_service.store.datasets import load_dataset
from rnmf_service.store.tables import Resource, StoredModel

routes = APIBlueprint("downloads", __name__, enable_openapi=False)


class Download(NamedTuple):
    title: str
    endpoint: str
    query: dict[str, Any]
    kind: Kind | None = None
    """The only kind of data that has it."""


CSV = {"format": "csv"}
DOWNLOADS = {
    "models": {
        "report": Download("Report (HTML)", "reports.model", {}),
        "forecast": Download("Forecast (CSV)", "expectations.forecast", CSV, Kind.CALENDAR),
        "alerts": Download("Alerts (CSV)", "expectations.alerts", CSV, Kind.CALENDAR),
        "cells": Download(
            "Counts and expected values (CSV)", "expectations.cells", CSV, Kind.CALENDAR
        ),
        "offers": Download(
            "Ten offers for each member (CSV)",
            "answers.recommendations",
            CSV,
            Kind.MEMBERS_BY_ITEMS,
        ),
        "segments": Download(
            "Each member's segment (CSV)", "answers.segment_members", CSV, Kind.MEMBERS_BY_ITEMS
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
    kind = load_dataset(store(), row.dataset).kind if isinstance(row, StoredModel) else None
    return {
        each.title: url_for(
            "web.downloads.download", collection=collection, id=row.id, what=what, **each.query
        )
        for what, each in DOWNLOADS.get(collection, {}).items()
        if each.kind in (None, kind)
    }
