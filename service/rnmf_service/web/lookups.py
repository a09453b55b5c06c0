"""Finding one region or one member of a model, and the page on it."""

from collections.abc import Sequence
from contextlib import suppress
from datetime import date

from apiflask import APIBlueprint
from flask import redirect, render_template, request, url_for
from flask.typing import ResponseReturnValue
from werkzeug.exceptions import NotFound

from rnmf.answers.region_types import RegionType
from rnmf.fitting.model import Model
from rnmf.report.member_page import member_page
from rnmf.report.region_page import region_page
from rnmf.report.subject import Subject
from rnmf_service.http.context import find_row, store
from rnmf_service.http.prepared import await_estimates, await_located_model, await_outlook, with_map
from rnmf_service.store.cache import get_or_load
from rnmf_service.store.models import load_model
from rnmf_service.store.tables import StoredModel

routes = APIBlueprint("lookups", __name__, enable_openapi=False)

MOST_FOUND = 200
BYTES_PER_MEMBER = 600


@routes.get("/models/<id>/<any(regions, members):among>/")
def search(id: str, among: str) -> ResponseReturnValue:
    """List those whose name or label holds the text, or go to the only one."""
    row, model = _find_model(id, among)
    subject, asked = Subject(model), request.args.get("q", "").strip()
    labels = model.regions if among == "regions" else model.rows
    names = subject.region_names if among == "regions" else list(map(subject.member_name, labels))
    found = _match(asked, labels, names)
    if asked and len(found) == 1:
        return redirect(url_for(".one", id=id, among=among, at=found[0]))
    return render_template(
        "found.html",
        collection="models",
        row=row,
        among=among,
        asked=asked,
        count=len(found),
        found={at: names[at] for at in found[:MOST_FOUND]},
    )


@routes.get("/models/<id>/<any(regions, members):among>/<int:at>")
def one(id: str, among: str, at: int) -> str:
    row, model = _find_model(id, among)
    if at >= len(model.regions if among == "regions" else model.rows):
        raise NotFound(f"the model has no such {among.removesuffix('s')}")
    if among == "members":
        page = member_page(model, at)
    else:
        around = None
        with suppress(ValueError):
            around = date.fromisoformat(request.args.get("around", ""))
        subject = Subject(await_estimates(row, model), types=_kept_types(row, model))
        page = region_page(subject, at, await_outlook(row, model), around)
    return render_template("one.html", collection="models", row=row, among=among, page=page)


def searchable_in(model: Model) -> str | None:
    """Say whether a model has "regions" or "members" to look up."""
    if len(model.regions) > 1:
        return "regions"
    return "members" if model.rows_are_members else None


def _find_model(id: str, among: str) -> tuple[StoredModel, Model]:
    row = find_row(StoredModel, id)
    if searchable_in(load_model(store(), row)) != among:
        raise NotFound(f"this model has no {among} to look up")
    return row, with_map(row, await_located_model(row))


def _kept_types(row: StoredModel, model: Model) -> list[RegionType]:
    """Every region's page needs them, and they are named after the patterns."""
    size = BYTES_PER_MEMBER * len(model.regions)
    return get_or_load(row.id, f"types {model.names}", lambda: (model.region_types(), size))


def _match(asked: str, labels: Sequence[str], names: Sequence[str]) -> list[int]:
    """An exact label or name wins, so that member 12 is not lost among 120 and 512."""
    text = asked.casefold()
    spellings = [
        (label.casefold(), name.casefold()) for label, name in zip(labels, names, strict=True)
    ]
    exact = [at for at, both in enumerate(spellings) if text in both]
    words = text.split()
    return exact or [
        at for at, both in enumerate(spellings) if all(word in " ".join(both) for word in words)
    ]
