"""Files that are sent while they are made, and so take neither memory nor disk."""

import io
from collections.abc import Callable, Iterator
from itertools import chain
from typing import IO, Any, cast

import polars as pl
from flask import Response

from rnmf.core.writing import TableFormat, write_csv


class _Outlet(io.RawIOBase):
    """Holds what is written until it is taken."""

    def __init__(self) -> None:
        self._pieces: list[bytes] = []

    def writable(self) -> bool:
        return True

    def write(self, piece: Any) -> int:
        self._pieces.append(bytes(piece))
        return len(self._pieces[-1])

    def take(self) -> bytes:
        pieces, self._pieces = self._pieces, []
        return b"".join(pieces)


def stream_attachment(
    steps: Callable[[IO[bytes]], Iterator[None]], media_type: str, filename: str
) -> Response:
    """Send what `steps` has written each time it yields.

    The first step is taken at once, so that its error is answered as usual. After a later error
    the body lacks its last chunk, which tells clients that it is cut short.
    """
    outlet = _Outlet()
    writing = steps(cast(IO[bytes], outlet))
    next(writing)
    pieces = (piece for _ in chain([None], writing, [None]) if (piece := outlet.take()))
    response = Response(pieces, mimetype=media_type.split(";")[0])
    response.headers.set("Content-Disposition", "attachment", filename=filename)
    return response


def table_steps(
    parts: Iterator[pl.DataFrame], format: TableFormat, file: IO[bytes]
) -> Iterator[None]:
    """Write frames of one schema, yielding after each."""
    if format == "csv":
        for at, part in enumerate(parts):
            write_csv(part, file, header=at == 0)
            yield
        return
    # Polars would push the file from its shared threads, where one slow caller could hold all up.
    from pyarrow.parquet import ParquetWriter

    tables = (part.to_arrow() for part in parts)
    first = next(tables)
    with ParquetWriter(file, first.schema, compression="zstd") as writer:
        for table in chain([first], tables):
            writer.write_table(table)
            yield
