"""Uploaded files stream to the data folder, and last as long as their request."""

import hashlib
import tempfile
import time
from contextlib import ExitStack, suppress
from functools import cached_property
from pathlib import Path
from typing import IO, Annotated, Any

from flask import Request
from pydantic import PlainSerializer, PlainValidator, WithJsonSchema
from werkzeug.datastructures import FileStorage

from rnmf.reading.files import sources
from rnmf_service.http.context import store

ABANDONED_SECONDS = 6 * 3600


class UploadingRequest(Request):
    @cached_property
    def _uploads(self) -> ExitStack:
        return ExitStack()

    def _get_file_stream(self, *_: Any, **__: Any) -> IO[bytes]:
        folder = store().settings.folder("uploads")
        return self._uploads.enter_context(tempfile.NamedTemporaryFile(dir=folder))

    def close(self) -> None:
        """Also remove the files of a form that was cut off or refused half-way."""
        super().close()
        self._uploads.close()


def receive_file(file: FileStorage) -> sources.Upload:
    file.stream.flush()
    return sources.Upload(Path(file.stream.name), file.filename or "file")


def sweep_uploads(folder: Path) -> None:
    """Remove the files of a process that was killed."""
    for path in folder.iterdir():
        with suppress(FileNotFoundError):
            if path.stat().st_mtime < time.time() - ABANDONED_SECONDS:
                path.unlink()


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
