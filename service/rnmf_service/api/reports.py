"""Routes that download reports."""

from apiflask import APIBlueprint
from flask import Response
from markupsafe import Markup

from rnmf.report import Report
from rnmf.views import Status
from rnmf_service.http.context import find_row, store
from rnmf_service.http.prepared import await_outlook
from rnmf_service.http.problems import MEDIA_TYPE
from rnmf_service.http.responses import describe_downloads, send_attachment
from rnmf_service.http.waiting import await_answer
from rnmf_service.store.answers import Question
from rnmf_service.store.errors import ConflictError
from rnmf_service.store.job_tables import StoredStudy
from rnmf_service.store.models import load_model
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
    return _file(await_report(find_row(StoredModel, id)), id)


@routes.get("/studies/<id>/report")
@routes.doc(responses={**describe_downloads("text/html"), 409: NO_RESULT})
def study(id: str) -> Response:
    """Download a study's report, as one HTML file

    A study has none until it has succeeded.
    """
    return _file(await_report(find_row(StoredStudy, id)), id)


def await_report(row: StoredModel | StoredStudy) -> Report:
    """Give the report that a worker drew. Of all that it shows, only the names can change."""
    model, study = (row, None) if isinstance(row, StoredModel) else (None, row)
    if study is not None:
        if study.status != Status.SUCCEEDED:
            raise ConflictError(f"{row.id} has no report, since its status is {study.status}")
        with store().read() as session:
            model = session.get(StoredModel, study.model)
    if model:
        await_outlook(model, load_model(store(), model))
    names = model.component_names if model else None
    drawn = await_answer(Question("report", model, {"names": names}, study)).header
    return Report(drawn["title"], Markup(drawn["body"]), Markup(drawn["lookup"]))


def _file(report: Report, id: str) -> Response:
    return send_attachment(report.html().encode(), "text/html", f"{id}.html")
