"""The one checkpoint that an unfinished job may have.

A crew's members each store a share as a draft. One transaction of the leader's then makes them the
checkpoint, so a crash leaves either all of the old one or all of the new.
"""

import secrets
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import NamedTuple

from sqlalchemy import delete, select
from sqlalchemy.orm import Session

import rnmf
from rnmf.core.arrays import Arrays
from rnmf_service.store import chunks
from rnmf_service.store.database import Store
from rnmf_service.store.job_tables import Checkpoint

PART = "state"


class Draft(NamedTuple):
    """Names a checkpoint in the making, alike on every member."""

    job: str
    attempt: int
    number: int

    @property
    def owner(self) -> str:
        return f"checkpoint_{self.job}_{self.attempt}_{self.number}"


@contextmanager
def replace_checkpoint(store: Store, job_id: str, state: Arrays) -> Iterator[Session]:
    """Store a state, and give the transaction that makes it the job's checkpoint.

    The caller holds the job in that transaction. If it cannot, the old checkpoint stands.
    """
    owner = f"checkpoint_{secrets.token_hex(12)}"
    with chunks.write_chunks(
        store, chunks.encode(owner, [(PART, chunks.Part({}, state))])
    ) as session:
        yield session
        drop_checkpoint(session, job_id)
        session.add(Checkpoint(job=job_id, owner=owner, version=rnmf.__version__))


def save_share(
    store: Store, draft: Draft, member: int, share: Arrays, hold_job: Callable[[Session], str]
) -> None:
    rows = chunks.encode(draft.owner, [(_share_part(member), chunks.Part({}, share))])
    for batch in chunks.batches(rows):
        with store.write() as session:
            chunks.put_draft(session, batch, hold_job)


def commit_shares(session: Session, draft: Draft, state: Arrays) -> None:
    """Make a draft the checkpoint of its job, which the caller holds. A repeat does nothing."""
    if chunks.keep_draft(session, draft.owner):
        drop_checkpoint(session, draft.job)
        chunks.put(session, chunks.encode(draft.owner, [(PART, chunks.Part({}, state))]))
        session.add(Checkpoint(job=draft.job, owner=draft.owner, version=rnmf.__version__))


def load_share(session: Session, job_id: str, member: int) -> Arrays:
    owner = session.scalar(select(Checkpoint.owner).where(Checkpoint.job == job_id))
    return chunks.get(session, owner or job_id, _share_part(member)).arrays


def load_checkpoint(store: Store, job_id: str) -> Arrays | None:
    """Give it whichever release wrote it. The fit tells by its format what it can take from it."""
    with store.read() as session:
        checkpoint = session.get(Checkpoint, job_id)
        if checkpoint is None:
            return None
        return chunks.get(session, checkpoint.owner, PART).arrays


def drop_checkpoint(session: Session, job_id: str) -> None:
    removal = delete(Checkpoint).where(Checkpoint.job == job_id).returning(Checkpoint.owner)
    if owner := session.scalar(removal):
        chunks.drop(session, owner)
    chunks.drop_drafts(session, job_id)


def _share_part(member: int) -> str:
    return f"share.{member}"
