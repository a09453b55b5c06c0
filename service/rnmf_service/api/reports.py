"""Routes that download reports."""

from apiflask import APIBlueprint
from flask import Response

from rnmf.report import Report
from rnmf_service.http.context import find_row, store
from rnmf_service.http.problems import MEDIA_TYPE
from rnmf_service.http.responses import describe_downloads, send_attachment
from rnmf_service.jobs.reports import report_on_model, report_on_study
from rnmf_service.store.job_tables import StoredStudy
from rnmf_service.store.tables import Document, StoredModel

routes = APIBlueprint("reports", __name__, url_prefix="/v1")

NO_RESULT: Document = {
    "description": "The study has not succeeded",
    "content": {MEDIA_TYPE: {"schema": {"$ref": "#/components/schemas/Problem"}}},
}


@routes.get("/models/<id>/report")
@routes.doc(responses=describe_downloads("text/html"))
def model(id: str) -> Response:
    """Download a model's report, as one HTML file"""
    return _file(report_on_model(store(), find_row(StoredModel, id)), id)


@routes.get("/studies/<id>/report")
@routes.doc(responses={**describe_downloads("text/html"), 409: NO_RESULT})
def study(id: str) -> Response:
    """Download a study's report, as one HTML file

    A study has none until it has succeeded.
    """
    return _file(report_on_study(store(), find_row(StoredStudy, id)), id)


def _file(report: Report, id: str) -> Response:
    return send_attachment(report.html().encode(), "text/html", f"{id}.html")
