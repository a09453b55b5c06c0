"""Deleting what is old and no longer used, when an operator asks."""

from collections.abc import Collection

from sqlalchemy import func, select

from rnmf_service.store import resources, space
from rnmf_service.store.database import DatabaseNow, Store
from rnmf_service.store.job_tables import Job, StoredStudy
from rnmf_service.store.tables import FitRequest, Resource, StoredDataset, StoredGraph, StoredModel

USERS_FIRST: tuple[type[Resource], ...] = (
    Job,
    StoredStudy,
    StoredModel,
    StoredDataset,
    StoredGraph,
)
JOBS_AT_ONCE = 500


def prune(
    store: Store,
    seconds: float,
    *,
    project: str | None = None,
    only: Collection[str] = (),
    dry_run: bool = False,
) -> dict[str, list[str]]:
    """Delete what is older than `seconds`, finished and unused. Give the ids by collection."""
    pruned: dict[str, list[str]] = {}
    for table in USERS_FIRST:
        if only and table.__tablename__ not in only:
            continue
        gone = {id for ids in pruned.values() for id in ids}
        ids = _unneeded(store, table, seconds, project, gone)
        pruned[table.__tablename__] = ids if dry_run else _delete(store, table, ids)
    if not dry_run:
        space.compact(store)
    return pruned


def _unneeded(
    store: Store, table: type[Resource], seconds: float, project: str | None, gone: set[str]
) -> list[str]:
    age = DatabaseNow() - func.coalesce(getattr(table, "finished_at", None), table.created_at)
    query = select(table.id).where(age >= seconds).order_by(table.id)
    if project is not None:
        query = query.where(table.project == project)
    if table is Job:
        query = query.where(~Job.is_answer)
    if issubclass(table, FitRequest):
        query = query.where(~table.unfinished())
    with store.read() as session:
        needed = {use.used for use in session.execute(resources.uses()) if use.user not in gone}
        return [id for id in session.scalars(query) if id not in needed]


def _delete(store: Store, table: type[Resource], ids: list[str]) -> list[str]:
    """Delete in short transactions, sparing whatever has come into use meanwhile."""
    deleted: list[str] = []
    step = JOBS_AT_ONCE if table is Job else 1
    pairs = resources.uses().subquery()
    for start in range(0, len(ids), step):
        with space.write_to_free(store, shrink=store.is_sqlite) as session:
            batch = select(table.id).where(table.id.in_(ids[start : start + step]))
            free = set(session.scalars(batch.order_by(table.id).with_for_update()))
            if table is not Job:
                free -= set(session.scalars(select(pairs.c.used).where(pairs.c.used.in_(free))))
            resources.erase(session, table, free)
        deleted += sorted(free)
    return deleted
