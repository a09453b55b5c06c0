"""Uploaded files stream to the data folder, and last as long as their request."""

import fcntl
import hashlib
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cached_property
from pathlib import Path
from typing import IO, Annotated, Any, cast

from flask import Request, request
from pydantic import PlainSerializer, PlainValidator, WithJsonSchema
from werkzeug.datastructures import FileStorage
from werkzeug.exceptions import RequestEntityTooLarge

from rnmf.reading.files import sources
from rnmf_service.http.context import store

MOST_TEXT_BYTES = 8 * 2**20
"""Of all the fields of a form that are not files, which are held in memory."""


class UploadingRequest(Request):
    @cached_property
    def _uploads(self) -> ExitStack:
        return ExitStack()

    @cached_property
    def _files(self) -> list[IO[bytes]]:
        return []

    @cached_property
    def upload_folder(self) -> Path:
        """A folder that goes with this request, and takes every copy of what it sent."""
        return self._uploads.enter_context(_held_folder(store().settings.folder("uploads")))

    def files_so_far(self) -> tuple[Path | None, int]:
        """Give the request's folder, if it has needed one, and the bytes in it."""
        if "upload_folder" not in vars(self):
            return None, 0
        return self.upload_folder, sum(path.stat().st_size for path in self.upload_folder.iterdir())

    def _get_file_stream(self, *_: Any, **__: Any) -> IO[bytes]:
        path = self.upload_folder / f"file-{len(self._files)}"
        self._files.append(self._uploads.enter_context(path.open("w+b")))
        return self._files[-1]

    def _get_stream_for_parsing(self) -> IO[bytes]:
        return cast(IO[bytes], _FormStream(self.stream, self._files))

    def close(self) -> None:
        """Also remove the files of a form that was cut off or refused half-way."""
        with suppress(OSError), self._uploads:  # On a full disk a file cannot be flushed.
            super().close()


class _FormStream:
    """Werkzeug limits each text field of a form, but not their sum."""

    def __init__(self, stream: IO[bytes], files: list[IO[bytes]]) -> None:
        self._stream, self._files = stream, files
        self._read_bytes, self._review_at = 0, MOST_TEXT_BYTES

    def read(self, size: int = -1) -> bytes:
        if self._read_bytes > self._review_at:
            stored = sum(os.fstat(file.fileno()).st_size for file in self._files)
            if self._read_bytes > (review_at := stored + MOST_TEXT_BYTES):
                raise RequestEntityTooLarge
            self._review_at = review_at
        piece = self._stream.read(size)
        self._read_bytes += len(piece)
        return piece


def this_request() -> UploadingRequest:
    return cast(UploadingRequest, request)


def receive_file(file: FileStorage) -> sources.Upload:
    file.stream.flush()
    return sources.Upload(Path(file.stream.name), file.filename or "file")


def sweep_uploads(folder: Path) -> None:
    """Remove what no living request holds: the files of a process that was killed."""
    with _locked(folder, fcntl.LOCK_EX):
        for path in folder.iterdir():
            with suppress(OSError), _locked(path, fcntl.LOCK_EX | fcntl.LOCK_NB):
                shutil.rmtree(path) if path.is_dir() else path.unlink()


@contextmanager
def _held_folder(parent: Path) -> Iterator[Path]:
    with ExitStack() as scope:
        with _locked(parent, fcntl.LOCK_SH):  # No sweep may find the folder before it is held.
            folder = Path(tempfile.mkdtemp(dir=parent))
            scope.enter_context(_locked(folder, fcntl.LOCK_SH))
        scope.callback(shutil.rmtree, folder, ignore_errors=True)
        yield folder


@contextmanager
def _locked(path: Path, how: int) -> Iterator[None]:
    """The system frees such a lock when its process dies."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, how)
        yield
    finally:
        os.close(descriptor)


def _require_file(value: object) -> sources.Upload:
    if not isinstance(value, sources.Upload):
        raise ValueError("send a file, not text: with curl, put @ before its path")
    return value


def _content_digest(upload: sources.Upload) -> str:
    with upload.path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


Upload = Annotated[
    sources.Upload,
    PlainValidator(_require_file),
    PlainSerializer(_content_digest, when_used="json"),
    WithJsonSchema({"type": "string", "format": "binary"}),
]
"""A form's file. As JSON it is its content's digest, which tells a retry from a new request."""
