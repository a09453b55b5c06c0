"""The page on which a person adds a map and starts the fit."""

from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

from apiflask import APIBlueprint
from flask import redirect, render_template, request, url_for
from sqlalchemy.exc import IntegrityError
from werkzeug.wrappers import Response

from rnmf.core.errors import InputError
from rnmf.inputs import Dataset
from rnmf.reading.graphs.recipe import GraphRecipe
from rnmf.reading.suggesting.side_files import suggest_map
from rnmf_service.api.jobs import JobRequest, submit
from rnmf_service.http.apart import read_apart
from rnmf_service.http.collection import ListQuery, read_page
from rnmf_service.http.context import caller, find_row, store
from rnmf_service.http.intake import GraphForm, add_graph, preview_graph
from rnmf_service.jobs.submission import refit_job
from rnmf_service.store import resources, space
from rnmf_service.store.datasets import load_dataset
from rnmf_service.store.graphs import load_graph
from rnmf_service.store.job_tables import Job
from rnmf_service.store.resources import Filing
from rnmf_service.store.tables import StoredDataset, StoredGraph, StoredModel
from rnmf_service.web.listings import rows_by_id
from rnmf_service.web.sessions import for_writers, takes_large_form
from rnmf_service.web.setup import files, wording
from rnmf_service.web.setup.fields import Field, describe, lay_out, read_form
from rnmf_service.web.setup.previews import describe_graph, holds_members
from rnmf_service.web.setup.state import OWN_MAP, Setup

routes = APIBlueprint("fit", __name__, enable_openapi=False)

OWN_FIELDS = ("name", "rank", "unmatched", "file")
_AS_FILE = dict.fromkeys(("graph", "geometry", "extra_edges"), "file")


@routes.get("/setups/<id>/fit")
@for_writers
def show(id: str) -> Response | str:
    setup = Setup.load(id)
    if setup.model or not _has_dataset(setup):
        return setup.show("columns")
    data = _data(setup)
    usual = ("id_property", "name_property") if setup.properties else ()
    return render_template(
        "setup/fit.html",
        setup=setup,
        data=data,
        of_members=holds_members(data),
        stored_maps=read_page(StoredGraph, ListQuery())["items"],
        form=lay_out(_map_fields(setup), usual, setup.fit, OWN_FIELDS),
    )


@routes.post("/setups/<id>/fit")
@takes_large_form
def change(id: str) -> Response:
    if job := job_of(id):
        return follow(job)
    setup = Setup.load(id)
    if setup.model or not _has_dataset(setup):
        return setup.show("columns")
    step, before = setup.fit, (setup.map, _map_settings(setup))
    own = {name: value for name in OWN_FIELDS if (value := request.form.get(name, "").strip())}
    setup.name = own.pop("name", "")
    step.fields, step.refusals = read_form(_map_fields(setup), step.fields) | own, {}
    setup.map = request.form.get("map", "")
    with step.trying(**_AS_FILE):
        if uploads := files.sent_files():
            files.take_in_map(setup, uploads)
            step.fields, setup.properties = own, []
        if step.fields.get("layer") != before[1].get("layer"):
            setup.properties = []
        if uploads or not step.preview or before != (setup.map, _map_settings(setup)):
            _try_map(setup)
        if "fit" in request.form and not uploads:
            return _start(setup)
    return setup.show("fit")


def enter(setup: Setup) -> Response:
    setup.fit.refusals, setup.properties = {}, []
    for name in ("id_property", "name_property"):  # The places or the map may be others now.
        setup.fit.fields.pop(name, None)
    if len(_data(setup).regions) == 1:
        setup.map = ""
    with setup.fit.trying(**_AS_FILE):
        _try_map(setup)
    return setup.show("fit")


def refit(setup: Setup) -> Response:
    earlier = find_row(StoredModel, setup.model or "", "file")
    filing, columns = refit_job(store(), _filing(setup), earlier, {"dataset": setup.dataset})
    return _submit(setup, filing, columns)


def _has_dataset(setup: Setup) -> bool:
    """Somebody may have deleted it. If its files are here, it can be read again."""
    return not setup.files_gave_dataset or bool(setup.dataset and rows_by_id({setup.dataset}))


def _data(setup: Setup) -> Dataset:
    return load_dataset(store(), find_row(StoredDataset, setup.dataset or "").id)


def _map_fields(setup: Setup) -> list[Field]:
    if setup.map != OWN_MAP:
        return []
    return [
        describe(
            GraphRecipe,
            name,
            wording.MAPS.get(name),
            setup.properties if name.endswith("_property") else None,
        )
        for name in dict.fromkeys([*wording.MAPS, *GraphRecipe.model_fields])
    ]


def _map_settings(setup: Setup) -> dict[str, Any]:
    return {name: one for name, one in setup.fit.fields.items() if name in GraphRecipe.model_fields}


def _graph_form(setup: Setup) -> GraphForm:
    """Listed neighbours are the graph, and a map that comes with them is only drawn."""
    chosen = [*setup.used_as("neighbours")[:1], *setup.used_as("map")[:1]]
    if not chosen:
        raise InputError("choose a file, or go on with no map", "file")
    sources = dict(zip(("file", "geometry"), map(setup.fetch, chosen), strict=False))
    return GraphForm.parse(_map_settings(setup) | sources)


def _try_map(setup: Setup) -> None:
    step, regions = setup.fit, _data(setup).regions
    step.preview = None
    if setup.map == OWN_MAP:
        for file in [] if setup.properties else setup.used_as("map")[:1]:
            found = read_apart(
                partial(suggest_map, **_map_settings(setup)), setup.fetch(file), regions
            )
            setup.properties, step.fields = found.properties, found.fields | step.fields
        step.preview = preview_graph(_graph_form(setup), partial(describe_graph, regions))
    elif setup.map:
        graph = load_graph(store(), find_row(StoredGraph, setup.map, "file").id, geometry=True)
        step.preview = describe_graph(regions, graph)


def _start(setup: Setup) -> Response:
    row, given = find_row(StoredDataset, setup.dataset or ""), setup.fit.fields
    body = {
        "name": setup.name or None,
        "dataset": row.id,
        "params": {"rank": given.get("rank", "auto")},
    }
    if holds_members(_data(setup)):
        body |= {
            "method": "mixed",
            "totals": row.totals,
            "membership": setup.membership or row.membership,
        }
    elif setup.map and "unmatched" in given:
        body["unmatched"] = "allow"
    columns = JobRequest.parse(body).columns()
    filing = replace(_filing(setup), name=setup.name or None)
    if setup.map != OWN_MAP:
        return _submit(setup, filing, columns | {"graph": setup.map or None})
    name = setup.used_as("map", "neighbours")[0].name[:200]
    graph = add_graph(_graph_form(setup), Filing(filing.project, name))
    try:
        return _submit(setup, filing, columns | {"graph": graph.id})
    except Exception:
        with space.write_to_free(store(), is_asked_for=False) as session:
            resources.remove(session, StoredGraph, filing.project, graph.id)
        raise


def _filing(setup: Setup) -> Filing:
    """However often its button is pressed, a set-up starts one job."""
    return Filing(caller().project, idempotency_key=f"setup {setup.id}")


def job_of(id: str) -> Job | None:
    """Give the job that a set-up has already started."""
    if not id.isalnum():
        return None
    with store().read() as session:
        return resources.find_by_key(session, Job, caller().project, f"setup {id}")


def _submit(setup: Setup, filing: Filing, columns: dict[str, Any]) -> Response:
    with suppress(IntegrityError):
        submit(filing, **columns)
    job = job_of(setup.id)
    assert job
    setup.discard()
    return follow(job)


def follow(job: Job) -> Response:
    return redirect(
        url_for("web.pages.single", collection="jobs", id=job.id, _anchor="follow"), 303
    )
