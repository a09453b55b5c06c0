"""The lists, a page for each thing in them, cancelling, and the reports."""

from datetime import UTC, datetime

from apiflask import APIBlueprint
from flask import render_template, request, url_for
from werkzeug.wrappers import Response

from rnmf.report.page import STYLESHEET
from rnmf.views import Status
from rnmf_service.api import jobs, reports, studies
from rnmf_service.http.collection import ListQuery, read_page
from rnmf_service.http.context import find_row
from rnmf_service.store.job_tables import Job, StoredStudy
from rnmf_service.store.tables import Resource, StoredDataset, StoredGraph, StoredModel
from rnmf_service.web.sessions import back

TABLES: dict[str, type[Resource]] = {
    "jobs": Job,
    "models": StoredModel,
    "studies": StoredStudy,
    "datasets": StoredDataset,
    "graphs": StoredGraph,
}
ANY = f"<any({', '.join(TABLES)}):collection>"

routes = APIBlueprint("pages", __name__, enable_openapi=False)


@routes.get(f"/{ANY}")
def listing(collection: str) -> str:
    """A study's trials are not among the jobs: its progress stands for them."""
    table = TABLES[collection]
    given = {name: value for name in ListQuery.model_fields if (value := request.args.get(name))}
    submitted = [Job.listed()] if table is Job else []
    page = read_page(table, ListQuery.parse(given), *submitted)
    kept = {name: value for name, value in given.items() if name != "page_token"}
    return render_template(
        f"{collection}.html",
        collection=collection,
        rows=page["items"],
        older=page["next_page_token"],
        filters=kept,
    )


@routes.get(f"/{ANY}/<id>")
def single(collection: str, id: str) -> str:
    """Show a report where there is one, and otherwise the list's line in full."""
    row = find_row(TABLES[collection], id)
    if isinstance(row, StoredModel) or (
        isinstance(row, StoredStudy) and row.status == Status.SUCCEEDED
    ):
        report = reports.await_report(row)
        return render_template("report.html", collection=collection, row=row, report=report)
    return render_template(f"{collection}.html", collection=collection, rows=[row], single=row)


@routes.get("/<any(models, studies):collection>/<id>/report")
def download(collection: str, id: str) -> Response:
    return reports.model(id) if collection == "models" else reports.study(id)


@routes.post("/<any(jobs, studies):collection>/<id>/cancel")
def cancel(collection: str, id: str) -> Response:
    (jobs.cancel if collection == "jobs" else studies.cancel)(id)
    return back(url_for(".listing", collection=collection))


@routes.get("/report.css")
def report_style() -> Response:
    return Response(STYLESHEET, mimetype="text/css")


def moment(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).isoformat(timespec="seconds")
