"""What every collection does alike: add, find, list and delete, within one project."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

from sqlalchemy import (
    ColumnElement,
    CompoundSelect,
    delete,
    exists,
    func,
    or_,
    select,
    true,
    union_all,
)
from sqlalchemy.orm import Session, aliased

from rnmf.core.errors import InputError
from rnmf_service.store import cache, chunks, statistics
from rnmf_service.store.database import Store
from rnmf_service.store.errors import ConflictError, NotFoundError
from rnmf_service.store.job_tables import Job, PreparedAnswer
from rnmf_service.store.tables import Base, FitRequest, Resource, Tag

Stored = TypeVar("Stored", bound=Resource)
Lock = dict[str, bool] | None

FEW = 1000
"""So many rows can be sorted in no time."""
KEEP: Lock = {"read": True, "key_share": True}
"""Nobody can delete the row until this transaction ends."""
ALONE: Lock = {"read": False}
"""Nobody can change, delete or keep the row until this transaction ends."""


@dataclass(frozen=True)
class Filing:
    """Whose a new resource is and what it is called."""

    project: str
    name: str | None = None
    tags: Sequence[str] = ()
    idempotency_key: str | None = None
    request_digest: str | None = None

    def new(self, table: type[Stored], **columns: Any) -> Stored:
        """Make a row with a fresh id, to be passed to `add`."""
        filed = {**vars(self), "tags": list(dict.fromkeys(self.tags))}
        return table(id=table.new_id(), **filed, **columns)


def add(session: Session, row: Stored) -> Stored:
    session.add(row)
    session.add_all(
        Tag(project=row.project, noun=row.noun, tag=tag, resource=row.id) for tag in row.tags
    )
    session.flush()
    return row


def add_with_chunks(store: Store, rows: Sequence[Stored], encoded: Iterable[chunks.Row]) -> Stored:
    """Store some rows and what they hold, all or none, and give the first."""
    with chunks.write_chunks(store, encoded) as session:
        for row in rows:
            add(session, row)
    return rows[0]


def find(
    session: Session,
    table: type[Stored],
    project: str,
    id: str,
    lock: Lock = None,
    *,
    field: str | None = None,
) -> Stored:
    """Give a project's row. An id that came in a request's `field` is that field's fault."""
    row = session.get(table, id, with_for_update=lock) if id.isprintable() else None
    if row is None or row.project != project:
        message = f"this project has no {table.noun} {id!r}"
        raise InputError(message, field) if field else NotFoundError(message)
    return row


def find_by_key(session: Session, table: type[Stored], project: str, key: str) -> Stored | None:
    query = select(table).where(table.project == project, table.idempotency_key == key)
    return session.scalar(query)


def newest(
    session: Session,
    table: type[Stored],
    project: str,
    *conditions: ColumnElement[bool],
    tags: Sequence[str] = (),
    before: str | None = None,
    after: str | None = None,
    limit: int,
) -> Sequence[Stored]:
    """List rows that have all the tags, newest first, by walking the narrowest index.

    With `after`, give the rows next after that id instead, oldest first.
    """

    def has(tagged: type[Tag], tag: str) -> ColumnElement[bool]:
        return (tagged.project == project) & (tagged.noun == table.noun) & (tagged.tag == tag)

    def matches(*where: ColumnElement[bool]) -> int:
        some = select(true()).where(*where).limit(FEW).subquery()
        return session.scalar(select(func.count()).select_from(some)) or 0

    # SQLite keeps no statistics to choose by. It walks the table's index if the project is named
    # there, and else that of the tag that gives the order. Tags name the project too.
    query, order = select(table).where(*conditions), table.id
    if not tags or matches(table.project == project, *conditions) < FEW:
        query = query.where(table.project == project)
    for tag in sorted(tags, key=lambda tag: -matches(has(Tag, tag))):
        tagged = aliased(Tag)
        query = query.join(tagged, tagged.resource == table.id).where(has(tagged, tag))
        order = tagged.resource
    if before is not None:
        query = query.where(order < before)
    query = query.where(order > after).order_by(order) if after else query.order_by(order.desc())
    return session.scalars(query.limit(limit)).all()


def uses() -> CompoundSelect[Any]:
    """Every pair of a `user` and the `used` input that it still needs, in one snapshot."""
    tables = [mapper.class_ for mapper in Base.registry.mappers]
    return union_all(
        *(
            select(table.id.label("user"), getattr(table, column).label("used")).where(which)
            for table in sorted(tables, key=lambda table: table.__name__)
            if issubclass(table, FitRequest)
            for which, columns in [table.needs()]
            for column in columns
        )
    )


def remove(session: Session, table: type[Resource], project: str, id: str) -> None:
    """Delete one row with all that it stores, unless it is unfinished or in use."""
    find(session, table, project, id, ALONE)
    if issubclass(table, FitRequest) and session.scalar(
        select(exists().where(table.id == id, table.unfinished()))
    ):
        raise ConflictError(f"{id} has not finished; cancel it first")
    pairs = uses().subquery()
    if users := session.scalars(select(pairs.c.user).where(pairs.c.used == id).limit(5)).all():
        raise ConflictError(f"{id} is in use by {', '.join(users)}; delete or cancel those first")
    erase(session, table, [id])


def erase(session: Session, table: type[Resource], ids: Collection[str]) -> None:
    """Delete rows that are known to be free, with their trials and the answers about them."""
    if table is Job:
        statistics.carry_over(session, ids)
        answers = delete(PreparedAnswer).where(PreparedAnswer.job.in_(ids))
        results = list(filter(None, session.scalars(answers.returning(PreparedAnswer.result))))
        chunks.drop(session, *results)
        cache.forget(*results)
    else:
        about = (PreparedAnswer.model, PreparedAnswer.study, PreparedAnswer.dataset)
        answering = select(PreparedAnswer.job).where(or_(*(column.in_(ids) for column in about)))
        trials = select(Job.id).where(Job.study.in_(ids))
        # Locked before the totals are, as a job that is deleted alone is, or the two deadlock.
        own = select(Job.id).where(Job.id.in_(union_all(answering, trials))).order_by(Job.id)
        if jobs := session.scalars(own.with_for_update()).all():
            erase(session, Job, jobs)
    session.execute(delete(table).where(table.id.in_(ids)))
    session.execute(delete(Tag).where(Tag.resource.in_(ids)))
    chunks.drop(session, *ids)
    cache.forget(*ids)
