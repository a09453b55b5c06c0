"""Routes that download reports."""

from apiflask import APIBlueprint
from flask import Response

from rnmf.report import Report
from rnmf_service.api.context import found, store
from rnmf_service.api.outputs import attachment, downloads
from rnmf_service.api.problems import MEDIA_TYPE
from rnmf_service.store.reports import report_on_model, report_on_study
from rnmf_service.store.study_tables import StoredStudy
from rnmf_service.store.tables import Document, StoredModel

routes = APIBlueprint("reports", __name__, url_prefix="/v1")

NO_RESULT: Document = {
    "description": "The study has not succeeded",
    "content": {MEDIA_TYPE: {"schema": {"$ref": "#/components/schemas/Problem"}}},
}


@routes.get("/models/<id>/report")
@routes.doc(responses=downloads("text/html"))
def model(id: str) -> Response:
    """Download a model's report, as one HTML file"""
    return _file(report_on_model(store(), found(StoredModel, id)), id)


@routes.get("/studies/<id>/report")
@routes.doc(responses={**downloads("text/html"), 409: NO_RESULT})
def study(id: str) -> Response:
    """Download a study's report, as one HTML file

    A study has none until it has succeeded.
    """
    return _file(report_on_study(store(), found(StoredStudy, id)), id)


def _file(report: Report, id: str) -> Response:
    return attachment(report.html().encode(), "text/html", f"{id}.html")
