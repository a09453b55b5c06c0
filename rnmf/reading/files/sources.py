"""Unpack and decode a file, and tell from its content what kind it is."""

import gzip
import io
import os
import re
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import IO, Any, Literal

from rnmf.core.errors import InputError
from rnmf.reading.limits import MAX_FILE_BYTES, check_limit, most_unpacked

CHUNK = 2**20

Content = Path | bytes
Kind = Literal["parquet", "xlsx", "npz", "json", "text"]

_JSON = re.compile(r'\s*(\{\s*["}]|\[\s*[\[{\]])')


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

    @property
    def size(self) -> int:
        return _size(self.content)

    def open(self) -> IO[bytes]:
        return _open(self.content)

    def rewritten(self, chunks: Iterator[bytes]) -> Content:
        """Keep another version of the content for as long as this one."""
        return _keep(chunks, 4 * self.size, self.scratch)


def is_file(source: Any) -> bool:
    return isinstance(source, str | os.PathLike | Upload | bytes)


@contextmanager
def opened(source: Any, encoding: str) -> Iterator[File]:
    """Give the file behind a path, an `Upload` or bytes. Scratch copies go with the context."""
    content: Content
    if isinstance(source, bytes):
        content, name = source, "the file"
    elif isinstance(source, Upload):
        content, name = Path(source.path), source.name or "the file"
    else:
        content, name = Path(source), Path(source).name
    if isinstance(content, Path) and not content.is_file():
        raise InputError(f"there is no file at {content}", "file")
    with ExitStack() as scratch:
        try:
            file = _unpack(name, content, encoding, scratch)
        except UnicodeError as error:
            message = (
                f"{name} is not {encoding} text ({error}). Give its encoding, such as cp1252 or "
                "utf-16, or send CSV, Parquet, xlsx, JSON or NPZ"
            )
            raise InputError(message, "encoding") from None
        except (
            gzip.BadGzipFile,
            zipfile.BadZipFile,
            zlib.error,
            EOFError,
            NotImplementedError,
        ) as error:
            raise InputError(f"{name} is damaged or cut short: {error}", "file") from None
        yield file


def _unpack(name: str, content: Content, encoding: str, scratch: ExitStack) -> File:
    check_limit(_size(content), MAX_FILE_BYTES, f"bytes in {name}")
    limit = most_unpacked(_size(content))
    if _magic(content).startswith(b"\x1f\x8b"):
        with _open(content) as packed, gzip.open(packed) as stream:
            content = _keep(iter(lambda: stream.read(CHUNK), b""), limit, scratch)
    magic = _magic(content)
    if magic == b"PAR1":
        return File(name, "parquet", content, scratch)
    if magic == b"PK\x03\x04":
        return File(name, _archive_kind(name, content, limit), content, scratch)
    with io.TextIOWrapper(_open(content), encoding) as text:
        head = text.read(CHUNK).lstrip("\ufeff")
        if "\0" in head:
            raise UnicodeError("it holds NUL characters")
        if not head.strip():
            raise InputError(f"{name} is empty", "file")
        chunks = chain([head], iter(lambda: text.read(CHUNK), ""))
        content = _keep(map(str.encode, chunks), 4 * _size(content), scratch)
    return File(name, "json" if _JSON.match(head) else "text", content, scratch)


def _archive_kind(name: str, content: Content, limit: int) -> Kind:
    with _open(content) as stream, zipfile.ZipFile(stream) as archive:
        members = archive.infolist()
    check_limit(sum(member.file_size for member in members), limit, "unpacked bytes")
    if all(member.filename.endswith(".npy") for member in members):
        return "npz"
    if any(member.filename.startswith("xl/") for member in members):
        return "xlsx"
    raise InputError(f"{name} is a zip archive; unpack it and send the files inside", "file")


def _keep(chunks: Iterator[bytes], limit: int, scratch: ExitStack) -> Content:
    """Hold one chunk in memory, and more on disk."""
    first, second = next(chunks, b""), next(chunks, b"")
    if not second:
        return first
    copy = scratch.enter_context(NamedTemporaryFile(prefix="rnmf-"))  # noqa: SIM115
    for chunk in chain([first, second], chunks):
        check_limit(copy.tell() + len(chunk), limit, "unpacked bytes")
        copy.write(chunk)
    copy.flush()
    return Path(copy.name)


def _size(content: Content) -> int:
    return len(content) if isinstance(content, bytes) else content.stat().st_size


def _open(content: Content) -> IO[bytes]:
    return io.BytesIO(content) if isinstance(content, bytes) else content.open("rb")


def _magic(content: Content) -> bytes:
    with _open(content) as stream:
        return stream.read(4)
