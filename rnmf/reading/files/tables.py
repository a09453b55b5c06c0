"""Any source as named columns of unparsed cells, or as a JSON document or another kind of file."""

import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import chain, repeat
from typing import Any

import polars as pl

from rnmf.core.errors import InputError, RnmfError
from rnmf.core.labels import as_label, examples
from rnmf.reading.files.headers import find_header, folded, split_head, squeezed
from rnmf.reading.files.json_text import check_depth, parse_json
from rnmf.reading.files.parquet import scan_parquet, spell_with_offset
from rnmf.reading.files.quoting import has_loose_quotes, requoted
from rnmf.reading.files.sources import CHUNK, File, is_file, opened
from rnmf.reading.files.workbooks import read_sheet
from rnmf.reading.limits import (
    MAX_COLUMNS,
    MAX_JSON_BYTES,
    UNLIMITED,
    check_limit,
    most_sheet_cells,
)
from rnmf.reading.recipe import FileFields

OVERFLOW = "overflow"
"""The column that catches a text line's fields past the end of the header."""
_MARK_LENGTH = 30


@dataclass(frozen=True)
class Table:
    """The frame's columns are keyed by position, so that no header is read as a pattern."""

    name: str
    titles: dict[str, str]
    """Each column's header, by key."""
    frame: pl.LazyFrame
    lines_above: int = 0
    separator: str | None = None
    swallowing: Sequence[int] = ()
    """The lines on which a stray quote mark may have joined the next lines into one field."""
    allowance: int = UNLIMITED
    """The memory that reading its lines may take."""
    doubts: Mapping[str, str] = field(default_factory=dict)
    """A warning, by header, for whoever uses that column."""
    from_1904: bool = False
    """Whether a spreadsheet's day numbers count from 1904."""

    @cached_property
    def _keys(self) -> dict[str, list[str]]:
        keys: dict[str, list[str]] = {}
        for key, title in self.titles.items():
            keys.setdefault(squeezed(title), []).append(key)
        return keys

    def first_of(self, *titles: str) -> str | None:
        """Give the key of the first of these columns that the table has."""
        return next((self.find(title, "file") for title in titles if self.has(title)), None)

    def has(self, title: str) -> bool:
        return squeezed(title) in self._keys

    def find(self, title: str, field: str) -> str:
        """Give a column's key, whatever the case of its header."""
        keys = self._keys.get(squeezed(title), [])
        if len(keys) > 1:
            keys = [key for key in keys if folded(self.titles[key]) == folded(title)] or keys
            keys = [key for key in keys if self.titles[key] == title] or keys
        if len(keys) == 1:
            return keys[0]
        if keys:
            raise InputError(f"{self.name} has {len(keys)} columns named {title!r}", field)
        raise InputError(self.describe_lack(title), field)

    def marks(self, key: str) -> pl.LazyFrame:
        """Give the start of each of a column's cells, without copying a long text into each."""
        if self.frame.collect_schema()[key] in (pl.Categorical, pl.Enum):
            text = pl.col(key).cat.slice(0, _MARK_LENGTH)
        else:
            text = pl.col(key).cast(pl.String).str.head(_MARK_LENGTH)
        return self.frame.select(text.str.strip_chars())

    def describe_lack(self, title: str) -> str:
        found = examples([title[:60] for title in self.titles.values()], 30)
        return f"{self.name} has no column {title!r}; its columns are {found}"


@contextmanager
def parsing(name: str) -> Iterator[None]:
    """Report a parser's failure as the file's fault. Native parsers may also panic."""
    try:
        yield
    except (RnmfError, KeyboardInterrupt, SystemExit):
        raise
    except BaseException as error:
        cause = str(error).split("\n")[0][:200]
        if "CSV malformed" in cause or "as dtype `str`" in cause:
            cause = f'a quote mark (") is unpaired or inside an unquoted field ({cause})'
        raise InputError(f"{name} cannot be read: {cause}", "file") from error


@contextmanager
def loaded(
    source: Any, wanted: Collection[str], fields: FileFields
) -> Iterator[Table | Mapping[str, Any] | File]:
    """Open a source. `wanted` are names that mark the header's line."""
    if not is_file(source):
        with parsing("the data"):
            found = _from_object("the data", source)
        yield found
        return
    with opened(source, fields.encoding) as file:
        with parsing(file.name):
            content = _from_file(file, wanted, fields)
        yield replace(content, allowance=file.allowance) if isinstance(content, Table) else content


def as_table(content: object, field: str) -> Table:
    if not isinstance(content, Table):
        raise InputError(f"{field} must be a table, such as a CSV file", field)
    return content


def _from_file(
    file: File, wanted: Collection[str], fields: FileFields
) -> Table | Mapping[str, Any] | File:
    if file.kind in ("npz", "zip", "gpkg"):
        return file
    if file.kind == "json":
        return _from_json(file)
    if file.kind in ("xlsx", "xls"):
        header, lines_above, body, from_1904 = read_sheet(file, wanted, fields)
        table = _from_frame(file.name, body.lazy())
        return replace(table, titles=_keyed(header), lines_above=lines_above, from_1904=from_1904)
    if file.kind == "text":
        return _from_text(file, wanted, fields)
    frame, doubts = scan_parquet(file)
    return replace(_from_frame(file.name, frame), doubts=doubts)


def _keyed(titles: Sequence[str]) -> dict[str, str]:
    if not titles:
        raise InputError("the table has no columns", "file")
    check_limit(len(titles), MAX_COLUMNS, "columns in a table")
    return {f"c{at}": title.strip() for at, title in enumerate(titles)}


def _from_frame(name: str, frame: pl.LazyFrame) -> Table:
    titles = _keyed(frame.collect_schema().names())
    return Table(name, titles, frame.select(pl.nth(at).alias(key) for at, key in enumerate(titles)))


def _from_object(name: str, source: Any, allowed: int = UNLIMITED) -> Table | Mapping[str, Any]:
    if isinstance(source, Mapping):
        return _from_object(name, source["lines"], allowed) if set(source) == {"lines"} else source
    if isinstance(source, pl.DataFrame | pl.LazyFrame):
        return _from_frame(name, source.lazy())
    if hasattr(source, "reset_index"):
        return _from_pandas(name, source)
    if isinstance(source, list) and source and all(isinstance(one, dict) for one in source):
        titles = dict.fromkeys(chain.from_iterable(source))
        check_limit(len(titles) * len(source), most_sheet_cells(allowed), "cells in JSON lines")
        cells = {title: _as_text([line.get(title) for line in source]) for title in titles}
        table = _from_frame(name, pl.LazyFrame(cells))
        return replace(table, separator=",")
    if isinstance(source, list):
        return {"matrices": source}
    message = f"give a path, a data frame or JSON, not a {type(source).__name__}"
    raise InputError(f"{message}; arrays go to Dataset.of", "file")


def _from_pandas(name: str, frame: Any) -> Table:
    """Convert column by column, since Polars refuses mixed objects and some time zones."""
    if any(frame.index.names) or frame.index.dtype.kind == "M":
        frame = frame.reset_index()
    titles = _keyed([as_label(title) for title in frame.columns])
    columns = {}
    for key, (_, cells) in zip(titles, frame.items(), strict=True):
        kind = cells.dtype.kind
        if zone := getattr(cells.dtype, "tz", None):
            instants = pl.Series(cells.dt.tz_convert(None).to_numpy("datetime64[us]"))
            zone = re.sub("^UTC(?=.)", "", str(zone))
            if zone[0] in "+-":
                columns[key] = spell_with_offset(instants, zone)
            else:
                columns[key] = instants.dt.convert_time_zone(zone)
        elif kind == "M":
            columns[key] = pl.Series(cells.to_numpy("datetime64[us]"))
        elif kind == "f":
            columns[key] = pl.Series(cells.to_numpy(float, na_value=float("nan")), nan_to_null=True)
        elif kind in "iub" and not cells.hasnans:
            columns[key] = pl.Series(cells.to_numpy())
        else:
            columns[key] = _as_text(cells.to_numpy(object, na_value=None).tolist())
    return Table(name, titles, pl.LazyFrame(columns))


def _as_text(cells: list[Any]) -> pl.Series:
    kinds = set(map(type, cells)) - {type(None)}
    if kinds != {str}:
        spell = str if kinds <= {str, int} else as_label
        cells = [None if cell is None else spell(cell) for cell in cells]
    return pl.Series(cells, dtype=pl.String)


def _from_json(file: File) -> Table | Mapping[str, Any]:
    with file.open() as stream:
        head = stream.read(CHUNK)
        # JSON Lines: a whole object on one line, and another object after it.
        if not re.match(rb"\s*\{[^\n]*\}[ \t]*\n\s*\{", head):
            check_limit(file.size, MAX_JSON_BYTES, "bytes of JSON")
            document = parse_json(head + stream.read(), file.allowance)
            flat = (
                isinstance(document, dict)
                and bool(document)
                and not any(isinstance(member, list | dict) for member in document.values())
            )
            return _from_object(file.name, [document] if flat else document, file.allowance)
        stream.seek(0)
        while lines := stream.readlines(CHUNK):
            check_depth(b"".join(lines))
    schema = pl.scan_ndjson(file.content, infer_schema_length=None).collect_schema()
    # As text, an id is not rounded because another line holds a fraction.
    frame = pl.scan_ndjson(file.content, schema=dict.fromkeys(schema, pl.String))
    return replace(_from_frame(file.name, frame), separator=",")


def _from_text(file: File, wanted: Collection[str], fields: FileFields) -> Table:
    with file.open() as stream:
        head = stream.read(4 * CHUNK).decode(errors="ignore")
    separator, records = split_head(head, wanted, fields)
    header, lines_above = find_header(records, wanted, fields)
    if fields.ragged:  # No header tells how long the longest line is.
        with file.open() as stream:
            width = 1 + max(map(bytes.count, stream, repeat(separator.encode())))
        header += [str(number + 1) for number in range(len(header), min(width, MAX_COLUMNS + 1))]
    titles = _keyed(header)
    content, skipped = file.content, lines_above
    swallowing: list[int] = []
    if has_loose_quotes(file, separator):
        content, skipped = file.rewritten(requoted(file, separator, lines_above, swallowing)), 0
    frame = pl.scan_csv(
        content,
        has_header=False,
        separator=separator,
        skip_lines=skipped,
        schema=dict.fromkeys([*titles, OVERFLOW], pl.String),
        missing_columns="insert",
        extra_columns="ignore",
        truncate_ragged_lines=True,
        raise_if_empty=False,
        glob=False,
    )
    return Table(file.name, titles, frame, lines_above, separator, swallowing)
