"""Unpack and decode a file, and tell from its content what kind it is."""

import errno
import gzip
import io
import os
import re
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from fnmatch import fnmatch
from itertools import chain
from pathlib import Path, PurePosixPath
from tempfile import TemporaryDirectory
from typing import IO, Any, Literal

from rnmf.core.errors import InputError
from rnmf.core.labels import examples
from rnmf.reading.limits import MAX_FILE_BYTES, allowance, check_limit, most_unpacked

CHUNK = 2**20

Content = Path | bytes
Kind = Literal["parquet", "xlsx", "xls", "npz", "json", "text", "gpkg", "zip"]

_JSON = re.compile(r'\s*(\{\s*["}]|\[\s*[\[{\]])')
_MAGIC: dict[bytes, Kind] = {b"PAR1": "parquet", b"\xd0\xcf\x11\xe0": "xls"}
_TABLE_NAME = re.compile(r"\.([ctp]sv|txt|tab|dat|parquet|xls[xm]?|(nd)?jsonl?|gz|zip)$", re.I)
_MAP_NAME = re.compile(r"\.(gpkg|(geo|topo)json|shp)$", re.I)
_NO_DATA = re.compile(r"(^|/)(__MACOSX/|\.[^/]|~\$|readme|licen[cs]e)|/$", re.I)
SHAPEFILE_MAGIC = b"\0\0\x27\x0a"
_DEEPEST_ARCHIVE = 3
_MOST_MEMBERS = 10_000


@dataclass(frozen=True)
class Upload:
    """A file that messages should call by another name than its path's."""

    path: Path
    name: str


@dataclass(frozen=True)
class File:
    """An unpacked file. Text is UTF-8 with line feeds and no byte-order mark."""

    name: str
    kind: Kind
    content: Content
    scratch: ExitStack
    allowance: int
    """The memory that reading it may take, which follows from its size as it was sent."""
    room: int
    """The size to which it may be unpacked."""
    depth: int = 0
    """The number of archives around it."""

    @property
    def size(self) -> int:
        return _size(self.content)

    def open(self) -> IO[bytes]:
        return _open(self.content)

    def rewritten(self, chunks: Iterator[bytes]) -> Content:
        """Keep another version of the content for as long as this one."""
        return _keep(chunks, 4 * self.size, self.scratch)


def is_file(source: Any) -> bool:
    return isinstance(source, str | os.PathLike | Upload | File | bytes)


@contextmanager
def opened(source: Any, encoding: str) -> Iterator[File]:
    """Give the file behind a path, an `Upload` or bytes. Scratch copies go with the context."""
    if isinstance(source, File):
        yield source
        return
    content: Content
    if isinstance(source, bytes):
        content, name = source, "the file"
    elif isinstance(source, Upload):
        content, name = Path(source.path), source.name or "the file"
    else:
        content, name = Path(source), Path(source).name
    if isinstance(content, Path) and not content.is_file():
        raise InputError(f"there is no file at {content}", "file")
    size = _size(content)
    check_limit(size, MAX_FILE_BYTES, f"bytes in {name}")
    with ExitStack() as scratch:
        sent = File(name, "text", content, scratch, allowance(size), most_unpacked(size))
        with _unpacking(name, encoding):
            file = _unpack(sent, encoding)
        yield file


def tables_in(archive: File, encoding: str, chosen: str | None = None) -> Iterator[File]:
    """Unpack a zip's tables one at a time, in the order of their names. `chosen` is a glob."""
    members = [one for one in _members(archive) if _TABLE_NAME.search(one.filename)]
    names = [one.filename for one in members]
    if chosen:
        members = [one for one in members if fnmatch(f"/{one.filename}", f"*/{chosen}")]
    if not members:
        found = f" named {chosen!r}, only {examples(names)}" if names else ", such as a .csv file"
        raise InputError(f"{archive.name} holds no table{found}", "inside" if names else "file")
    check_limit(len(members), _MOST_MEMBERS, f"tables in {archive.name}")
    total = sum(member.file_size for member in members) or 1
    for member in members:
        share = member.file_size / total  # The archive's limits hold for its tables together.
        with ExitStack() as scratch:
            holder = replace(
                archive,
                scratch=scratch,
                allowance=int(archive.allowance * share) + 16 * CHUNK,
                room=int(archive.room * share) + CHUNK,
            )
            with _unpacking(member.filename, encoding):
                file = _extract(holder, member, encoding)
            yield file


@contextmanager
def _unpacking(name: str, encoding: str) -> Iterator[None]:
    try:
        yield
    except UnicodeError as error:
        message = (
            f"{name} is not {encoding} text ({error}). Give its encoding, such as cp1252 or "
            "utf-16, or send CSV, Parquet, xlsx, JSON or NPZ"
        )
        raise InputError(message, "encoding") from None
    except (OSError, zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError) as error:
        if getattr(error, "errno", None) not in (None, errno.EINVAL):  # Such as a full disk.
            raise
        raise InputError(f"{name} is damaged or cut short: {error}", "file") from None


def _unpack(file: File, encoding: str) -> File:
    """Tell the kind of a file as it was sent, taking off gzip, or a zip around one file."""
    if _magic(file.content).startswith(b"\x1f\x8b"):
        with file.open() as packed, gzip.open(packed) as stream:
            file = replace(file, content=_copy(stream, file))
    magic = _magic(file.content)
    if magic[:4] in _MAGIC or magic == b"SQLite format 3\0":
        return replace(file, kind=_MAGIC.get(magic[:4], "gpkg"))
    if magic.startswith(SHAPEFILE_MAGIC):
        message = f"{file.name} is one part of a shapefile. Zip it together with its .shx and .dbf"
        raise InputError(message, "file")
    if magic.startswith(b"PK\x03\x04"):
        members = _members(file)
        names = [member.filename for member in members]
        if all(name.endswith(".npy") for name in names):
            return replace(file, kind="npz")
        if any(name.startswith("xl/") for name in names):
            return replace(file, kind="xlsx")
        # Its metadata and styles may come with a table or a map.
        main = [
            name for name in names if _TABLE_NAME.search(name) or _MAP_NAME.search(name)
        ] or names
        if len(main) == 1 and not main[0].lower().endswith(".shp"):
            return _extract(file, members[names.index(main[0])], encoding)
        return replace(file, kind="zip")
    with io.TextIOWrapper(file.open(), encoding) as text:
        head = text.read(CHUNK).lstrip("\ufeff")
        if "\0" in head:
            raise UnicodeError("it holds NUL characters")
        if not head.strip():
            raise InputError(f"{file.name} is empty", "file")
        chunks = chain([head], iter(lambda: text.read(CHUNK), ""))
        content = file.rewritten(map(str.encode, chunks))
    return replace(file, kind="json" if _JSON.match(head) else "text", content=content)


def _members(file: File) -> list[zipfile.ZipInfo]:
    with file.open() as stream, zipfile.ZipFile(stream) as archive:
        members = sorted(archive.infolist(), key=lambda member: member.filename)
    check_limit(sum(member.file_size for member in members), file.room, "unpacked bytes")
    data = [
        one for one in members if one.filename.endswith(".npy") or not _NO_DATA.search(one.filename)
    ]
    if not data:
        raise InputError(f"{file.name} is a zip archive with no data in it", "file")
    return data


def _extract(file: File, member: zipfile.ZipInfo, encoding: str) -> File:
    check_limit(file.depth + 1, _DEEPEST_ARCHIVE, "archives inside each other")
    if member.flag_bits & 1:
        raise InputError(f"{file.name} needs a password; unpack it first", "file")
    with file.open() as stream, zipfile.ZipFile(stream) as archive, archive.open(member) as packed:
        content = _copy(packed, file)
    name = PurePosixPath(member.filename).name
    return _unpack(replace(file, name=name, content=content, depth=file.depth + 1), encoding)


def _copy(stream: io.BufferedIOBase | IO[bytes], file: File) -> Content:
    return _keep(iter(lambda: stream.read(CHUNK), b""), file.room, file.scratch)


def _keep(chunks: Iterator[bytes], limit: int, scratch: ExitStack) -> Content:
    """Hold one chunk in memory, and more on disk."""
    first, second = next(chunks, b""), next(chunks, b"")
    if not second:
        return first
    # Windows cannot open a file by its path while it is being held open.
    path = Path(scratch.enter_context(TemporaryDirectory(prefix="rnmf-"))) / "copy"
    with path.open("wb") as copy:
        for chunk in chain([first, second], chunks):
            check_limit(copy.tell() + len(chunk), limit, "unpacked bytes")
            copy.write(chunk)
    return path


def _size(content: Content) -> int:
    return len(content) if isinstance(content, bytes) else content.stat().st_size


def _open(content: Content) -> IO[bytes]:
    return io.BytesIO(content) if isinstance(content, bytes) else content.open("rb")


def _magic(content: Content) -> bytes:
    with _open(content) as stream:
        return stream.read(16)
