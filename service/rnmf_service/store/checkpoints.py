"""The one checkpoint that an unfinished job may have."""

import secrets
from collections.abc import Iterator
from contextlib import contextmanager

from sqlalchemy import delete
from sqlalchemy.orm import Session

import rnmf
from rnmf.core.arrays import Arrays
from rnmf_service.store import chunks
from rnmf_service.store.database import Store
from rnmf_service.store.job_tables import Checkpoint

PART = "state"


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
