"""Long tables that are made and written a part at a time, so that their size costs no memory."""

from collections.abc import Iterable, Iterator
from itertools import chain
from typing import IO, Any, Literal

import polars as pl
from polars.io.plugins import register_io_source

from rnmf.writing import write_csv

TableFormat = Literal["csv", "parquet"]
PART_LINES = 2**18


def text(labels: Iterable[str]) -> pl.Series:
    return pl.Series(list(labels), dtype=pl.String)


def write_table(parts: Iterator[pl.DataFrame], format: TableFormat, file: IO[bytes]) -> None:
    """Write one or more frames of the same schema as one table."""
    if format == "csv":
        for at, part in enumerate(parts):
            write_csv(part, file, header=at == 0)
        return
    first = next(parts)

    def source(*_: Any) -> Iterator[pl.DataFrame]:
        return chain([first], parts)

    register_io_source(source, schema=first.schema).sink_parquet(file)
