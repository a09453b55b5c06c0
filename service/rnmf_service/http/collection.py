"""What every collection has alike: names and tags, paging, get, delete and safe retries."""

import hashlib
import json
from collections.abc import Callable, Sequence
from types import GenericAlias
from typing import Any

from apiflask import APIBlueprint, EmptySchema
from flask import Response, after_this_request, request, url_for
from pydantic import Field, create_model
from sqlalchemy.exc import IntegrityError

from rnmf.core.errors import InputError
from rnmf.core.schema import Schema
from rnmf.views import Output, View
from rnmf_service.http.context import caller, find_row, store
from rnmf_service.http.fields import Tags, Text
from rnmf_service.http.waiting import await_row
from rnmf_service.store import resources, space
from rnmf_service.store.resources import Filing, Stored
from rnmf_service.store.tables import Document, Resource

MAX_KEY_LENGTH = 255


class ListQuery(Schema):
    """A subclass's further fields are columns that must equal the value given."""

    name: Text | None = None
    """Only those with this name."""
    tags: Tags = ()
    """Only those with all of these tags."""
    page_size: int = Field(50, ge=1, le=1000)
    """The most items in one page."""
    page_token: str | None = Field(None, pattern=r"^([a-z]+_[0-9a-f]{26})?$")
    """The `next_page_token` of the page before."""


def add_collection(
    routes: APIBlueprint,
    table: type[Resource],
    view: type[View],
    filters: type[ListQuery] = ListQuery,
    *,
    where: Callable[[Any], Sequence[Any]] = lambda query: (),
) -> None:
    """Add list, get and delete. `where` gives further conditions for a list's query."""
    noun = table.noun
    fields: Document = {"items": GenericAlias(list, view), "next_page_token": str | None}
    page = create_model(f"{noun.title()}Page", __base__=Output, **fields)

    @routes.get("")
    @routes.doc(summary=f"List each {noun} of the project, newest first")
    @routes.input(filters, location="query", arg_name="query")
    @routes.output(page)
    def list_all(query: ListQuery) -> Document:
        return read_page(table, query, *where(query))

    @routes.get("/<id>")
    @routes.doc(summary=f"Get a {noun}")
    @routes.output(view)
    def get(id: str) -> Resource:
        return await_row(table, find_row(table, id))

    @routes.delete("/<id>")
    @routes.doc(summary=f"Delete a {noun}, unless it is in use")
    @routes.output(EmptySchema, 204)
    def delete(id: str) -> str:
        with space.write_to_free(store()) as session:
            resources.remove(session, table, caller().project, id)
        return ""


def read_page(table: type[Resource], query: ListQuery, *conditions: Any) -> Document:
    """Give the caller's `items` that match, and the `next_page_token`."""
    equal = query.model_dump(exclude={"tags", "page_size", "page_token"}, exclude_none=True)
    with store().read() as session:
        rows = resources.newest(
            session,
            table,
            caller().project,
            *(getattr(table, column) == value for column, value in equal.items()),
            *conditions,
            tags=query.tags,
            before=query.page_token or None,
            limit=query.page_size + 1,
        )
    items = rows[: query.page_size]
    return {"items": items, "next_page_token": items[-1].id if rows[len(items) :] else None}


def create_once(table: type[Stored], body: Schema, create: Callable[[Filing], Stored]) -> Stored:
    """Create a resource, or give the one that this request's `Idempotency-Key` already made."""
    row = _create_or_replay(table, body, create)

    @after_this_request
    def locate(response: Response) -> Response:
        response.location = url_for(f"{table.__tablename__}.get", id=row.id)
        return response

    return row


def _create_or_replay(
    table: type[Stored], body: Schema, create: Callable[[Filing], Stored]
) -> Stored:
    key = request.headers.get("Idempotency-Key")
    naming = getattr(body, "name", None), getattr(body, "tags", None) or ()
    if key is None:
        return create(Filing(caller().project, *naming))
    if not 0 < len(key) <= MAX_KEY_LENGTH or not key.isprintable():
        message = f"Idempotency-Key takes 1 to {MAX_KEY_LENGTH} printable characters"
        raise InputError(message, "Idempotency-Key")
    digest = _digest(body)

    def earlier() -> Stored | None:
        with store().read() as session:
            row = resources.find_by_key(session, table, caller().project, key)
        if row and row.request_digest != digest:
            message = f"this Idempotency-Key made {row.id} from another request; use a new key"
            raise InputError(message, "Idempotency-Key")
        return row

    try:
        return earlier() or create(Filing(caller().project, *naming, key, digest))
    except IntegrityError:  # A twin of this request committed first.
        if twin := earlier():
            return twin
        raise


def _digest(body: Schema) -> str:
    # Defaults are left out, so that a retry still matches after an upgrade adds a field.
    given = body.model_dump(mode="json", exclude_defaults=True, warnings=False)
    return hashlib.sha256(json.dumps([request.path, given], sort_keys=True).encode()).hexdigest()
