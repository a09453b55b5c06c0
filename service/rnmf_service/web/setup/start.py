"""The first page, and the ways into a set-up: files, a sample, a stored dataset or a model."""

from collections.abc import Sequence
from contextlib import suppress

from apiflask import APIBlueprint
from flask import make_response, redirect, render_template, request, url_for
from werkzeug.wrappers import Response

from rnmf.reading.files.sources import Upload
from rnmf.samples import AUCKLAND, AUCKLAND_TITLE
from rnmf.simulation import simulate_till
from rnmf_service.http.collection import ListQuery, read_page
from rnmf_service.http.context import caller, find_row, store
from rnmf_service.http.uploads import this_request
from rnmf_service.store import resources
from rnmf_service.store.datasets import load_dataset
from rnmf_service.store.errors import NotFoundError
from rnmf_service.store.job_tables import Job
from rnmf_service.store.tables import StoredDataset, StoredModel
from rnmf_service.web.sessions import for_writers, takes_large_form
from rnmf_service.web.setup import columns
from rnmf_service.web.setup.files import sent_files, take_in
from rnmf_service.web.setup.state import Setup

LATEST = 6
NO_FILE = "Choose at least one file."

routes = APIBlueprint("start", __name__, enable_openapi=False)


@routes.get("/")
def show(refusal: str | None = None) -> Response:
    few = ListQuery(page_size=LATEST)
    page = render_template(
        "setup/start.html",
        models=read_page(StoredModel, few)["items"],
        jobs=read_page(Job, few, Job.listed(), Job.unfinished())["items"],
        setups=[] if caller().read_only else Setup.unfinished(),
        refusal=refusal,
    )
    return make_response(page, 422 if refusal else 200)


@routes.post("/setups")
@takes_large_form
def from_files() -> Response:
    uploads = sent_files()
    return _begin(Setup.begin(), uploads) if uploads else show(NO_FILE)


@routes.post("/samples/pedestrians")
def from_pedestrians() -> Response:
    uploads = [Upload(AUCKLAND / name, name) for name in ("counts.parquet", "sensors.csv")]
    return _begin(Setup.begin(name=AUCKLAND_TITLE), uploads, holidays="NZ-AUK")


@routes.post("/samples/shop")
def from_shop() -> Response:
    simulate_till(seed=0).write_parquet(path := this_request().upload_folder / "sample")
    return _begin(Setup.begin(name="A simulated shop"), [Upload(path, "simulated-till.parquet")])


@routes.post("/datasets/<id>/fit")
def from_dataset(id: str) -> Response:
    row = find_row(StoredDataset, id)
    return Setup.begin(name=row.name or "", dataset=row.id, files_gave_dataset=False).show("fit")


@routes.route("/models/<id>/more", methods=["GET", "POST"])
@for_writers
@takes_large_form
def from_model(id: str) -> Response:
    row = find_row(StoredModel, id)
    if uploads := sent_files():
        return _begin(Setup.begin(name=row.name or "", model=row.id), uploads)
    with store().read() as session:
        same_name = StoredModel.name == row.name, StoredModel.init.is_not(None)
        latest = resources.newest(session, StoredModel, row.project, *same_name, limit=1)
    refusal = NO_FILE if request.method == "POST" else None
    page = render_template(
        "setup/more.html",
        collection="models",
        row=row,
        calendar=load_dataset(store(), row.dataset).calendar,
        newer=next((each for each in latest if row.name and each.id > row.id), None),
        refusal=refusal,
    )
    return make_response(page, 422 if refusal else 200)


@routes.post("/setups/<id>/discard")
def discard(id: str) -> Response:
    with suppress(NotFoundError):
        setup = Setup.load(id)
        setup.forget_stored()
        setup.discard()
    return redirect(url_for(".show"), 303)


def _begin(setup: Setup, uploads: Sequence[Upload], **fields: str) -> Response:
    with setup.columns.trying():
        take_in(setup, uploads)
        setup.columns.fields |= fields
        columns.try_new_files(setup)
    return setup.show("columns")
