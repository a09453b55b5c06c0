"""The lists: filtering, paging both ways, and the polls that keep them live."""

from collections.abc import Sequence
from typing import Any

from apiflask import APIBlueprint
from flask import g, render_template, request
from sqlalchemy import select

from rnmf.views import Status
from rnmf_service.http.collection import ListQuery, read_page
from rnmf_service.http.context import caller, store
from rnmf_service.store import presence, resources
from rnmf_service.store.job_tables import Job, StoredStudy
from rnmf_service.store.tables import Resource, StoredDataset, StoredGraph, StoredModel

TABLES: dict[str, type[Resource]] = {
    "models": StoredModel,
    "jobs": Job,
    "studies": StoredStudy,
    "datasets": StoredDataset,
    "graphs": StoredGraph,
}
ANY = f"<any({', '.join(TABLES)}):collection>"
LIVE = ("jobs", "studies")
MOST_WATCHED = 100

routes = APIBlueprint("listings", __name__, enable_openapi=False)


class PageQuery(ListQuery):
    status: Status | None = None


@routes.get(f"/{ANY}")
def listing(collection: str) -> str:
    table = TABLES[collection]
    fields = (PageQuery if collection in LIVE else ListQuery).model_fields
    given = {name: value for name in fields if (value := request.args.get(name, "").strip())}
    query = PageQuery.parse(given)
    # A study's trials are not among the jobs: its progress stands for them.
    conditions: list[Any] = [Job.listed()] if table is Job else []
    if query.name:
        conditions += [
            table.name.icontains(word, autoescape=True) | (table.id == word)
            for word in query.name.split()
        ]
    page = read_page(table, query.model_copy(update={"name": None}), *conditions)
    rows = [*page["items"]]
    if note_poll(collection):
        rows += _still_watched(table, rows)
    return render_template(
        f"{collection}.html",
        collection=collection,
        rows=rows,
        older=page["next_page_token"],
        newer=_newer_token(table, query, conditions),
        filters={name: value for name, value in given.items() if name != "page_token"},
        statuses=list(Status) if collection in LIVE else (),
        **facts_about(rows),
    )


def note_poll(collection: str) -> bool:
    """Keep a live page's own refreshes out of the log, and say whether this is one."""
    g.polled = collection in LIVE and "X-Poll" in request.headers
    return bool(g.polled)


def facts_about(rows: Sequence[Resource]) -> dict[str, Any]:
    """Give the `linked` rows that still exist, by id, and whether work waits `unstaffed`."""
    roles = ("dataset", "graph", "totals", "membership", "validation", "init", "model", "extends")
    ids = {id for row in rows for role in roles if (id := getattr(row, role, None))}
    waiting = any(getattr(row, "status", None) == Status.QUEUED for row in rows)
    with store().read() as session:
        unstaffed = waiting and not presence.live_workers(session)
    return {"linked": rows_by_id(ids), "unstaffed": unstaffed}


def rows_by_id(ids: set[str]) -> dict[str, Resource]:
    found: dict[str, Resource] = {}
    with store().read() as session:
        for table in TABLES.values():
            if own := [id for id in ids if id.startswith(table.noun)]:
                query = select(table).where(table.id.in_(own), table.project == caller().project)
                found |= {row.id: row for row in session.scalars(query)}
    return found


def _still_watched(table: type[Resource], rows: Sequence[Resource]) -> list[Resource]:
    """Give the rows that the page shows, though they have since left its filter or its end."""
    shown = filter(str.isprintable, request.headers["X-Poll"].split(",")[:MOST_WATCHED])
    left = {id for id in shown if id.startswith(table.noun)} - {row.id for row in rows}
    return list(rows_by_id(left).values())


def _newer_token(table: type[Resource], query: PageQuery, conditions: list[Any]) -> str | None:
    """Give the token of the page before this one, which is empty for the first page."""
    if not query.page_token:
        return None
    if query.status:
        conditions = [*conditions, getattr(table, "status") == query.status]  # noqa: B009
    with store().read() as session:
        later = resources.newest(
            session,
            table,
            caller().project,
            *conditions,
            tags=query.tags,
            after=query.page_token,
            limit=query.page_size,
        )
    return later[-1].id if len(later) == query.page_size else ""
