"""What every collection has alike: list, get, delete and download."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, ClassVar, Generic, Literal, TypeVar
from urllib.parse import quote

from rnmf.client.connection import Connection
from rnmf.client.payloads import Files, id_of
from rnmf.core.errors import InputError
from rnmf.fitting.model import Model
from rnmf.views import View

Item = TypeVar("Item", bound=View)
Reference = str | View | Model
"""A stored resource, or its id."""


def is_reference(given: object) -> bool:
    looks_like_id = isinstance(given, str) and re.fullmatch(r"[a-z]+_[0-9a-f]{26}", given)
    return isinstance(given, View) or bool(looks_like_id)


class Collection(Generic[Item]):
    path: ClassVar[str]
    view: type[Item]

    def __init__(self, connection: Connection) -> None:
        self._connection = connection

    def list(
        self, *, name: str | None = None, tags: Sequence[str] = (), **filters: Any
    ) -> Iterator[Item]:
        """Give those with this name and all these tags, newest first, a page at a time.

        `filters` are `page_size`, `status` for jobs and studies, `study` for its trial jobs, and
        `dataset` for models.
        """
        return self._connection.items(self.view, self.path, name=name, tags=tags, **filters)

    def get(self, id: Reference) -> Item:
        return self._connection.ask(self.view, "GET", self._path(id))

    def delete(self, id: Reference) -> None:
        """Delete it, or raise `ConflictError` while it is in use."""
        self._connection.request("DELETE", self._path(id))

    def _path(self, id: Reference, *parts: str) -> str:
        return "/".join([self.path, quote(id_of(id), safe=""), *parts])

    def _download(
        self,
        id: Reference,
        part: str,
        target: str | Path,
        *,
        method: str = "GET",
        files: Files = (),
        **fields: Any,
    ) -> Path:
        from rnmf.core.writing import replacing  # It loads Polars, which listing does not need.

        with replacing(Path(target)) as file:
            self._connection.request(method, self._path(id, part), fields, files=files, into=file)
        return Path(target)


def format_of(target: str | Path) -> str:
    return Path(target).suffix.lower().removeprefix(".")


def table_format_of(target: str | Path) -> Literal["csv", "parquet"]:
    if format_of(target) not in ("csv", "parquet"):
        raise InputError(f"give a file that ends in .csv or .parquet, not {target}", "path")
    return "csv" if format_of(target) == "csv" else "parquet"
