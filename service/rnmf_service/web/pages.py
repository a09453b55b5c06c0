"""A page for each stored thing. That of a model or a finished study is its report."""

from typing import Any

from apiflask import APIBlueprint
from flask import Response, render_template

from rnmf.report.page import STYLESHEET
from rnmf.views import Status
from rnmf_service.api import reports
from rnmf_service.http.context import find_row, store
from rnmf_service.store.job_tables import StoredStudy
from rnmf_service.store.models import load_model
from rnmf_service.store.tables import StoredModel
from rnmf_service.web.downloads import offered_for
from rnmf_service.web.listings import ANY, TABLES, facts_about, note_poll
from rnmf_service.web.lookups import searchable_in

routes = APIBlueprint("pages", __name__, enable_openapi=False)


@routes.get(f"/{ANY}/<id>")
def single(collection: str, id: str) -> str:
    row = find_row(TABLES[collection], id)
    values: dict[str, Any] = {"collection": collection, "row": row, **facts_about([row])}
    polled = note_poll(collection)
    if isinstance(row, StoredModel) or (
        isinstance(row, StoredStudy) and row.status == Status.SUCCEEDED and not polled
    ):
        report = reports.await_report(row)
        model = row if isinstance(row, StoredModel) else values["linked"].get(row.model)
        if model:
            values |= {"model_id": model.id, "among": searchable_in(load_model(store(), model))}
        return render_template("report.html", report=report, downloads=offered_for(row), **values)
    return render_template(f"{row.noun}.html", downloads=offered_for(row), **values)


@routes.get("/report.css")
def report_style() -> Response:
    return Response(STYLESHEET, mimetype="text/css")
