"""Cancelling, deleting and renaming. Each asks on a page of its own, which names the thing."""

from apiflask import APIBlueprint
from flask import make_response, redirect, render_template, request, url_for
from sqlalchemy import select
from werkzeug.wrappers import Response

from rnmf.core.errors import InputError
from rnmf_service.api import jobs, studies
from rnmf_service.http.context import caller, find_row, store
from rnmf_service.store import resources, space
from rnmf_service.store.models import load_model, rename_components
from rnmf_service.store.tables import StoredModel
from rnmf_service.web.listings import ANY, TABLES, rows_by_id
from rnmf_service.web.sessions import back, for_writers, takes_large_form

MOST_USERS = 20

routes = APIBlueprint("actions", __name__, enable_openapi=False)


@routes.route("/<any(jobs, studies):collection>/<id>/cancel", methods=["GET", "POST"])
@for_writers
def cancel(collection: str, id: str) -> Response | str:
    row = find_row(TABLES[collection], id)
    if request.method != "POST":
        return render_template("cancel.html", collection=collection, row=row)
    (jobs.cancel if collection == "jobs" else studies.cancel)(id)
    return back(url_for("web.pages.single", collection=collection, id=id))


@routes.route(f"/{ANY}/<id>/delete", methods=["GET", "POST"])
@for_writers
def delete(collection: str, id: str) -> Response | str:
    table = TABLES[collection]
    if request.method == "POST":
        with space.write_to_free(store()) as session:
            resources.remove(session, table, caller().project, id)
        return redirect(url_for("web.listings.listing", collection=collection), 303)
    row, pairs = find_row(table, id), resources.uses().subquery()
    with store().read() as session:
        ids = set(session.scalars(select(pairs.c.user).where(pairs.c.used == id).limit(MOST_USERS)))
    users = rows_by_id(ids).values()
    return render_template("delete.html", collection=collection, row=row, users=users)


@routes.route("/models/<id>/names", methods=["GET", "POST"])
@for_writers
@takes_large_form
def rename(id: str) -> Response:
    row = find_row(StoredModel, id)
    names, refusal = row.component_names, None
    if request.method == "POST":
        names = [name.strip() for name in request.form.getlist("name")]
        try:
            rename_components(store(), caller().project, id, names)
        except InputError as error:
            refusal = str(error)
        else:
            return redirect(url_for("web.pages.single", collection="models", id=id), 303)
    model = load_model(store(), row)
    page = render_template(
        "rename.html",
        collection="models",
        row=row,
        names=names,
        components=model.components(3),
        of_members=model.fits_members,
        refusal=refusal,
    )
    return make_response(page, 422 if refusal else 200)
