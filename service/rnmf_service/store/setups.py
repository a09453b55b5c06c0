"""What a person has chosen in the pages and not yet fitted: some files, and a document.

They are drafts in the database, so that any API host can go on with them, and so that those
which nobody finishes are swept away.
"""

import hashlib
import secrets
from collections.abc import Iterable
from itertools import count
from pathlib import Path

import numpy as np
from sqlalchemy import delete, select, update

from rnmf_service.store import chunks, space
from rnmf_service.store.chunks import BATCH_BYTES, DRAFT_SECONDS, Part
from rnmf_service.store.database import DatabaseNow, Store
from rnmf_service.store.errors import NotFoundError, QueueFullError
from rnmf_service.store.tables import Chunk, Document, Draft

MOST_UNFINISHED = 50
GONE = (
    "these files are no longer here. They are kept until they are fitted or discarded, or for "
    f"{DRAFT_SECONDS // 3600} hours after the last change"
)


def begin(store: Store, project: str) -> str:
    if len(unfinished(store, project)) >= MOST_UNFINISHED:
        raise QueueFullError(f"this project has {MOST_UNFINISHED} unfinished set-ups; discard some")
    id = secrets.token_hex(12)
    with store.write() as session:
        session.add(Draft(owner=_owner(project, id)))
    return id


def unfinished(store: Store, project: str) -> list[str]:
    """Give the ids of a project's set-ups, the last changed first."""
    prefix = _owner(project, "")
    query = select(Draft.owner).where(Draft.owner.startswith(prefix, autoescape=True))
    with store.read() as session:
        owners = session.scalars(query.order_by(Draft.created_at.desc()))
        return [owner.removeprefix(prefix) for owner in owners]


def save_document(store: Store, project: str, id: str, name: str, document: Document) -> None:
    _replace(store, _owner(project, id), name, Part(document, {}))


def load_document(store: Store, project: str, id: str, name: str) -> Document:
    return dict(_load(store, _owner(project, id), name).header)


def save_file(store: Store, project: str, id: str, pieces: Iterable[bytes]) -> str:
    """Store a file piece by piece, and give its key."""
    key, owner = secrets.token_hex(6), _owner(project, id)
    for number, piece in enumerate(pieces):
        _replace(store, owner, f"{key} {number}", Part({}, {"bytes": np.frombuffer(piece, "u1")}))
    return key


def read_pieces(path: Path) -> Iterable[bytes]:
    with path.open("rb") as file:
        yield from iter(lambda: file.read(BATCH_BYTES), b"")


def copy_file(store: Store, project: str, id: str, key: str, size: int, target: Path) -> None:
    with target.open("wb") as file:
        for number in count():
            if file.tell() >= size:
                return
            file.write(_load(store, _owner(project, id), f"{key} {number}").arrays["bytes"].data)


def drop_file(store: Store, project: str, id: str, key: str) -> None:
    pieces = Chunk.owner == _owner(project, id), Chunk.part.startswith(f"{key} ")
    with space.write_to_free(store) as session:
        session.execute(delete(Chunk).where(*pieces))


def discard(store: Store, project: str, id: str) -> None:
    owner = _owner(project, id)
    with space.write_to_free(store) as session:
        session.execute(delete(Draft).where(Draft.owner == owner))
        chunks.drop(session, owner)


def _owner(project: str, id: str) -> str:
    """The project is part of the name, so no id reaches another project's files."""
    if not (id.isalnum() and id.isascii()) and id:
        raise NotFoundError(GONE)
    return f"setup_{hashlib.sha256(project.encode()).hexdigest()[:32]}_{id}"


def _replace(store: Store, owner: str, name: str, part: Part) -> None:
    rows = list(chunks.encode(owner, [(name, part)]))
    renewal = update(Draft).where(Draft.owner == owner).values(created_at=DatabaseNow())
    with store.write() as session:
        if not session.scalar(renewal.returning(Draft.owner)):
            raise NotFoundError(GONE)
        session.execute(delete(Chunk).where(Chunk.owner == owner, Chunk.part == name))
        chunks.put(session, rows)


def _load(store: Store, owner: str, name: str) -> Part:
    try:
        with store.read() as session:
            return chunks.get(session, owner, name)
    except NotFoundError:
        raise NotFoundError(GONE) from None
