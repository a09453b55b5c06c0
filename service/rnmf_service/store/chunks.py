"""Arrays in the database: lossless, compressed, in rows of bounded size.

An owner (a dataset, graph, model or checkpoint) has named parts, each read on its own. A part is
a JSON header and some arrays, laid end to end and cut into separately compressed chunks.
"""

import io
import json
import struct
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np
import pydantic_core
import zstandard
from sqlalchemy import bindparam, delete, insert, select
from sqlalchemy.orm import Session

from rnmf.core.arrays import Arrays
from rnmf.core.errors import RnmfError
from rnmf_service.store import space
from rnmf_service.store.cache import get_or_load
from rnmf_service.store.database import DatabaseNow, Store
from rnmf_service.store.errors import NotFoundError, is_disk_full
from rnmf_service.store.tables import Chunk, Draft

FORMAT = 1
CHUNK_BYTES = 2 * 2**20
BATCH_BYTES = 8 * 2**20
DRAFT_SECONDS = 6 * 3600
_PREAMBLE = struct.Struct("<IQ")  # The format, then the length of the JSON.
_PART = (
    select(Chunk.content)
    .where(Chunk.owner == bindparam("owner"), Chunk.part == bindparam("part"))
    .order_by(Chunk.position)
)

Row = dict[str, Any]


class Part(NamedTuple):
    header: Mapping[str, Any]
    arrays: Arrays

    def memory_bytes(self) -> int:
        """A rough size for the cache. Python objects take several times their JSON's bytes."""
        header_bytes = 6 * len(pydantic_core.to_json(self.header))
        return header_bytes + sum(array.nbytes for array in self.arrays.values())


def encode(owner: str, parts: Iterable[tuple[str, Part]]) -> Iterator[Row]:
    """Give the rows that hold some parts. This is the slow step: do it outside a transaction."""
    compressor = zstandard.ZstdCompressor(level=1, write_checksum=True)
    for name, part in parts:
        for position, piece in enumerate(_cut(_buffers(part))):
            content = compressor.compress(piece)
            yield {"owner": owner, "part": name, "position": position, "content": content}


def put(session: Session, rows: Iterable[Row]) -> None:
    """Add encoded rows in the caller's transaction."""
    for batch in batches(rows):
        space.require_room(session, sum(len(row["content"]) for row in batch))
        session.connection().execute(insert(Chunk), batch)


def get(session: Session, owner: str, part: str) -> Part:
    contents = session.connection().scalars(_PART, {"owner": owner, "part": part}).all()
    if not contents:
        raise NotFoundError(f"{owner} has been deleted")
    frames = zstandard.ZstdDecompressor().stream_reader(b"".join(contents), read_across_frames=True)
    stream = io.BufferedReader(frames)
    version, length = _PREAMBLE.unpack(stream.read(_PREAMBLE.size))
    if version > FORMAT:
        raise RnmfError(f"{owner} was stored by a later release of rnmf; upgrade this one")
    header, layout = json.loads(stream.read(length))
    arrays = {name: np.empty(shape, dtype) for name, dtype, shape in layout}
    for array in arrays.values():
        if stream.readinto(_bytes_of(array)) != array.nbytes:
            raise OSError(f"the stored arrays of {owner} are cut short")
    return Part(header, arrays)


def get_cached(store: Store, owner: str, part: str) -> Part:
    """Give a part that never changes. It is shared: change nothing in it."""

    def load() -> tuple[Part, int]:
        with store.read() as session:
            found = get(session, owner, part)
        return found, found.memory_bytes()

    return get_or_load(owner, part, load)


def drop(session: Session, *owners: str) -> None:
    session.execute(delete(Chunk).where(Chunk.owner.in_(owners)))


@contextmanager
def write_chunks(store: Store, rows: Iterable[Row]) -> Iterator[Session]:
    """Store encoded rows, and give the transaction in which to add their owners.

    All but the last batch go in short transactions of their own, so that a large upload never
    keeps SQLite's other writers waiting. They are removed unless the last one commits.
    """
    drafts: set[str] = set()
    pending = batches(rows)
    try:
        batch = next(pending, [])
        for following in pending:
            new = {row["owner"] for row in batch} - drafts
            drafts |= new
            with store.write() as session:
                session.add_all(Draft(owner=owner) for owner in new)
                put(session, batch)
            batch = following
        with store.write() as session:
            put(session, batch)
            yield session
            if drafts and len(_take_drafts(session, Draft.owner.in_(drafts))) < len(drafts):
                raise OSError("the upload took so long that its first rows were cleared away")
    except BaseException as error:
        if drafts or is_disk_full(error):
            with space.write_to_free(store, is_asked_for=False) as session:
                drop(session, *_take_drafts(session, Draft.owner.in_(drafts)))
        raise


def put_draft(session: Session, batch: list[Row], hold_job: Callable[[Session], str]) -> None:
    """Add one of `batches` to a draft that a job's crew writes. A repeat does nothing.

    `hold_job` keeps the members' commits apart, and raises once the draft is no longer wanted.
    """
    owner, part, position = (batch[0][name] for name in ("owner", "part", "position"))
    first = Chunk.owner == owner, Chunk.part == part, Chunk.position == position
    if session.scalar(select(Chunk.position).where(*first)) is None:
        put(session, batch)
    session.merge(Draft(owner=owner, job=hold_job(session)))


def keep_draft(session: Session, owner: str) -> bool:
    """Make a draft last, and say whether there was one."""
    return bool(_take_drafts(session, Draft.owner == owner))


def drop_drafts(session: Session, job_id: str) -> None:
    """Remove the shares of a job that never became a checkpoint or a model."""
    if owners := _take_drafts(session, Draft.job == job_id):
        drop(session, *owners)


def sweep_drafts(store: Store) -> None:
    """Remove what a process that died in the middle of an upload left behind."""
    is_old = Draft.created_at < DatabaseNow() - DRAFT_SECONDS
    with store.write() as session:
        drop(session, *_take_drafts(session, is_old & Draft.job.is_(None)))


def _take_drafts(session: Session, which: Any) -> list[str]:
    return list(session.scalars(delete(Draft).where(which).returning(Draft.owner)))


def _bytes_of(array: np.ndarray[Any, Any]) -> memoryview:
    return np.ascontiguousarray(array).reshape(-1).view(np.uint8).data


def _buffers(part: Part) -> Iterator[memoryview]:
    layout = [(name, array.dtype.str, array.shape) for name, array in part.arrays.items()]
    text = pydantic_core.to_json([part.header, layout])
    yield memoryview(_PREAMBLE.pack(FORMAT, len(text)) + text)
    yield from map(_bytes_of, part.arrays.values())


def _cut(buffers: Iterable[memoryview]) -> Iterator[bytearray]:
    piece = bytearray()
    for buffer in buffers:
        while buffer:
            room = CHUNK_BYTES - len(piece)
            piece += buffer[:room]
            buffer = buffer[room:]
            if len(piece) == CHUNK_BYTES:
                yield piece
                piece = bytearray()
    if piece:
        yield piece


def batches(rows: Iterable[Row]) -> Iterator[list[Row]]:
    batch: list[Row] = []
    size = 0
    for row in rows:
        batch.append(row)
        size += len(row["content"])
        if size >= BATCH_BYTES:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch
