"""Parquet's column types as the plain ones that the rest of the reader knows."""

import base64
import json
import re

import polars as pl

from rnmf.reading.files.sources import File
from rnmf.reading.limits import check_limit, most_lines

# Arrow stores a text after its length. Polars knows no zone such as +05:30, +0100 or Z.
_ODD_OFFSET = re.compile(rb"[\x01-\x06]\0\0\0([+-][0-9]{2}:[0-9]{2}(?<!00)|[+-][0-9]{4}|Z)\0")
_PERIOD_UNITS = {"D": "d", "h": "h", "H": "h", "min": "m", "T": "m", "s": "s", "S": "s"}
_PERIOD_UNITS |= {"M": "mo", "Q-DEC": "q", "Y-DEC": "y", "A-DEC": "y", "W-SUN": "w"}
_LAST_NANOSECOND = 2**63 - 1000


def scan_parquet(file: File) -> tuple[pl.LazyFrame, dict[str, str]]:
    """Give the columns, and a warning by name for each that may mislead whoever uses it."""
    footer = pl.read_parquet_metadata(file.content)
    if _ODD_OFFSET.search(base64.b64decode(footer.get("ARROW:schema", ""))):
        frame = _read_with_arrow(file)
    else:
        frame = pl.scan_parquet(file.content, glob=False, hive_partitioning=False)
        _check_height(frame.select(pl.len()).collect().item(), file)
    schema = frame.collect_schema()
    by_spark = "org.apache.spark.version" in footer
    columns = [_simplify(pl.nth(at), kind, by_spark) for at, kind in enumerate(schema.dtypes())]
    doubts = {}
    if not by_spark and pl.Datetime("ns") in schema.dtypes():
        doubts = {
            name: f"{name!r} of {file.name} holds INT96 stamps, which were read as local times. "
            "Hive and Spark write them in UTC: if so, convert the column before you send it."
            for name in _int96_columns(file)
        }
    frame = frame.select(map(pl.Expr.alias, columns, schema.names()))
    records = [name for name, kind in schema.items() if isinstance(kind, pl.Struct)]
    return frame.unnest(pl.selectors.by_name(records), separator=".") if records else frame, doubts


def spell_with_offset(instants: pl.Series, offset: str) -> pl.Series:
    """Write UTC stamps on a clock such as +05:30, which Polars has no time zone for."""
    sign, hours, minutes = offset[0], offset[1:3], offset[4:]
    wall = instants.dt.replace_time_zone(None).dt.offset_by(f"{sign}{hours}h{minutes}m")
    return wall.dt.to_string(f"%F %T{offset}")


def _check_height(lines: int, file: File) -> None:
    check_limit(lines, most_lines(file.allowance), f"lines in {file.name}")


def _simplify(column: pl.Expr, kind: pl.DataType, by_spark: bool) -> pl.Expr:
    if isinstance(kind, pl.BaseExtension):
        column = column.ext.storage()
        if kind.ext_name() != "pandas.period":
            return column
        frequency = json.loads(kind.ext_metadata() or "{}").get("freq", "")
        if not (unit := _PERIOD_UNITS.get(frequency.lstrip("0123456789"))):
            return column
        origin = pl.datetime(1969, 12, 22) if unit == "w" else pl.datetime(1970, 1, 1)
        return origin.dt.offset_by(column.cast(pl.String) + unit)
    if kind == pl.Datetime("ns"):
        # Nanoseconds reach only from 1677 to 2262, and a placeholder such as 9999 is clipped.
        column = pl.when(column.to_physical().is_between(-_LAST_NANOSECOND, _LAST_NANOSECOND)).then(
            column
        )
        return column.dt.replace_time_zone("UTC") if by_spark else column
    return column


def _int96_columns(file: File) -> list[str]:
    from pyarrow import parquet  # Few files need it, and it takes a tenth of a second to load.

    with file.open() as stream:
        schema = parquet.read_metadata(stream).schema
        return [column.name for column in schema if column.physical_type == "INT96"]


def _read_with_arrow(file: File) -> pl.LazyFrame:
    import pyarrow
    from pyarrow import parquet

    with file.open() as stream:
        footer = parquet.read_metadata(stream)
        _check_height(footer.num_rows * max(1, footer.num_columns // 10), file)
        # As dictionaries, texts that repeat are held once.
        paths = [column.path for column in footer.schema]
        table = parquet.ParquetFile(stream, read_dictionary=paths).read()
    columns = {}
    for name, cells in zip(table.column_names, table.columns, strict=True):
        zone = re.sub("^Z$", "+00:00", getattr(cells.type, "tz", None) or "")
        if re.fullmatch(r"[+-][0-9]{2}:?[0-9]{2}", zone):
            instants = pl.Series(cells.cast(pyarrow.timestamp(cells.type.unit)))
            columns[name] = spell_with_offset(instants, f"{zone[:3]}:{zone[-2:]}")
        else:
            columns[name] = pl.Series(cells)
    return pl.LazyFrame(columns)
