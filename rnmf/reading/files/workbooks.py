"""The sheet of an xlsx or xls workbook that holds the table."""

import io
import logging
import re
import zipfile
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from itertools import chain, zip_longest
from typing import Any, NamedTuple

import fastexcel
import polars as pl

from rnmf.core.errors import InputError
from rnmf.core.labels import as_label, examples
from rnmf.reading.files.headers import SEARCHED_LINES, Record, find_header, folded
from rnmf.reading.files.sources import CHUNK, Content, File
from rnmf.reading.limits import check_limit, most_sheet_cells, most_text
from rnmf.reading.recipe import FileFields

# It warns of every empty column.
logging.getLogger("fastexcel.types.dtype").setLevel(logging.ERROR)

UNREAD = "\ue000unread"
"""Stands for a long text that fills too many cells to be copied into each."""

_STRINGS = "xl/sharedStrings.xml"
_STRING = re.compile(rb"<((?:\w+:)?)si(?:\s*/>|[ >].*?</\1si>)", re.DOTALL)
_USE = re.compile(rb"""t=["']s["'][^<]*<(?:\w+:)?v>([0-9]{1,9})<""")


class Sheet(NamedTuple):
    header: list[str]
    lines_above: int
    body: pl.DataFrame
    from_1904: bool
    """Whether day numbers count from 1904, as old Macs had it, and not from 1900."""


class _Book(NamedTuple):
    sheets: Sequence[str]
    head: Callable[[str], Sequence[Sequence[str]]]
    body: Callable[[str, int], pl.DataFrame]
    """Gives a sheet's cells below so many lines."""
    from_1904: bool


def read_sheet(file: File, wanted: Collection[str], fields: FileFields) -> Sheet:
    book = _open_xls(file) if file.kind == "xls" else _open_xlsx(file)
    if fields.sheet is not None and fields.sheet not in book.sheets:
        message = f"{file.name} has no sheet {fields.sheet!r}, only {examples(book.sheets)}"
        raise InputError(message, "sheet")
    headers = {}
    for sheet in book.sheets if fields.sheet is None else [fields.sheet]:
        if rows := book.head(sheet):
            records = [Record(list(row), at + 1) for at, row in enumerate(rows)]
            headers[sheet] = find_header(records, wanted, fields)
    if not headers:
        raise InputError(f"{file.name} is empty", "file")
    names = set(map(folded, wanted))
    merit = {sheet: len(names & set(map(folded, found[0]))) for sheet, found in headers.items()}
    best = [sheet for sheet in merit if merit[sheet] == max(merit.values())]
    if len(best) > 1:
        raise InputError(f"{file.name} has the sheets {examples(best)}; name one as sheet", "sheet")
    header, lines_above = headers[best[0]]
    body = _to_whole_seconds(book.body(best[0], lines_above))
    return Sheet(header, lines_above, body, book.from_1904)


def _to_whole_seconds(body: pl.DataFrame) -> pl.DataFrame:
    """Times are fractions of a day, so one that is filled down drifts: 7:00 is 6:59:59.997."""
    text = pl.col(pl.String)
    among_text = text.str.to_datetime("%F %T%.f", strict=False).dt.round("1s")
    seconds = (pl.selectors.duration().dt.total_milliseconds() + 500) // 1000
    return body.with_columns(
        pl.selectors.datetime().dt.round("1s"),
        (seconds * 1000).cast(pl.Duration("ms")),
        among_text.dt.to_string("%F %T").fill_null(text),
    )


def _heaviest(sizes: Mapping[Any, int], file: File) -> set[Any]:
    """Give the texts to leave unread, so that the others fit. `sizes` count every copy."""
    excess, heaviest = sum(sizes.values()) - most_text(file.allowance) // 2, set()
    for text in sorted(sizes, key=sizes.__getitem__, reverse=True):
        if excess <= 0:
            break
        heaviest.add(text)
        excess -= sizes[text]
    return heaviest


def _open_xlsx(file: File) -> _Book:
    with file.open() as stream, zipfile.ZipFile(stream) as archive:
        names = archive.namelist()
        cells = max((_count_cells(archive, name) for name in _sheet_parts(archive)), default=0)
        check_limit(cells, most_sheet_cells(file.allowance), "cells in a sheet")
        settings = archive.read("xl/workbook.xml") if "xl/workbook.xml" in names else b""
        lighter = _without_heavy_texts(archive, cells, file) if _STRINGS in names else None
    book = fastexcel.read_excel(lighter or file.content)

    def head(sheet: str) -> Sequence[Sequence[str]]:
        rows = book.load_sheet(
            sheet, header_row=None, skip_rows=0, n_rows=SEARCHED_LINES, dtypes="string"
        )
        return rows.to_polars().fill_null("").rows()

    def body(sheet: str, above: int) -> pl.DataFrame:
        rows = book.load_sheet(sheet, header_row=None, skip_rows=above, schema_sample_rows=None)
        return rows.to_polars()

    return _Book(book.sheet_names, head, body, bool(re.search(rb"date1904=.(1|true)", settings)))


def _sheet_parts(archive: zipfile.ZipFile) -> list[str]:
    return [name for name in archive.namelist() if name.startswith("xl/worksheets/")]


def _chunks(archive: zipfile.ZipFile, name: str) -> Iterator[bytes]:
    with archive.open(name) as part:
        yield from iter(lambda: part.read(CHUNK), b"")


def _count_cells(archive: zipfile.ZipFile, name: str) -> int:
    """Count up to the farthest cell: the parser allocates the whole rectangle."""
    height, width, written = 0, 1, 0
    for chunk in _chunks(archive, name):
        height = max([height, *map(int, re.findall(rb'row r="([0-9]{1,9})"', chunk))])
        written += chunk.count(b"c>")
        for letters in set(re.findall(rb' r="([A-Z]{1,4})[0-9]', chunk)):
            digits = enumerate(reversed(letters))
            width = max(width, sum((code - 64) * 26**at for at, code in digits))
    return max(height * width, written)


def _without_heavy_texts(archive: zipfile.ZipFile, cells: int, file: File) -> Content | None:
    """A workbook stores a text once, but the parser copies it into every cell that shows it."""
    table = archive.read(_STRINGS)
    lengths = [found.end() - found.start() for found in _STRING.finditer(table)]
    if not _heaviest({"at worst": max(lengths, default=0) * cells}, file):
        return None
    uses: Counter[bytes] = Counter()
    for chunk in chain.from_iterable(_chunks(archive, name) for name in _sheet_parts(archive)):
        uses.update(_USE.findall(chunk))
    heavy = _heaviest({at: size * uses[b"%d" % at] for at, size in enumerate(lengths)}, file)
    if not heavy:
        return None
    places = iter(range(len(lengths)))
    unread = f"<si><t>{UNREAD}</t></si>".encode()
    table = _STRING.sub(lambda found: unread if next(places) in heavy else found[0], table)
    copy = io.BytesIO()
    with zipfile.ZipFile(copy, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as lighter:
        for name in archive.namelist():
            with lighter.open(name, "w") as part:
                part.writelines([table] if name == _STRINGS else _chunks(archive, name))
    return copy.getvalue()


def _open_xls(file: File) -> _Book:
    import xlrd  # Unlike the xlsx parser, it holds a repeated text once and skips empty cells.

    with file.open() as stream:
        book = xlrd.open_workbook(
            file_contents=stream.read(), logfile=io.StringIO(), ragged_rows=True, on_demand=True
        )

    def value(kind: int, held: Any) -> Any:
        if kind == xlrd.XL_CELL_DATE:
            return str(xlrd.xldate_as_datetime(held, book.datemode and held >= 1))
        return None if kind == xlrd.XL_CELL_ERROR or held == "" else held

    def rows(name: str, first: int, stop: int | None) -> list[list[Any]]:
        sheet = book.sheet_by_name(name)
        check_limit(sheet.nrows * sheet.ncols, most_sheet_cells(file.allowance), "cells in a sheet")
        found = [
            list(map(value, sheet.row_types(at), sheet.row_values(at)))
            + [None] * (sheet.ncols - sheet.row_len(at))
            for at in range(sheet.nrows)[first:stop]
        ]
        uses = Counter(cell for cell in chain.from_iterable(found) if isinstance(cell, str))
        heavy = _heaviest({text: len(text) * count for text, count in uses.items()}, file)
        return [[UNREAD if cell in heavy else cell for cell in row] for row in found]

    def head(name: str) -> Sequence[Sequence[str]]:
        found = rows(name, 0, SEARCHED_LINES)
        book.unload_sheet(name)
        return [["" if cell is None else as_label(cell) for cell in row] for row in found]

    def column(cells: Sequence[Any]) -> pl.Series:
        if str in set(map(type, cells)):
            return pl.Series([cell if cell is None else as_label(cell) for cell in cells])
        return pl.Series(cells, dtype=pl.Float64)

    def body(name: str, above: int) -> pl.DataFrame:
        columns = enumerate(zip_longest(*rows(name, above, None)))
        return pl.DataFrame({str(at): column(cells) for at, cells in columns})

    return _Book(book.sheet_names(), head, body, bool(book.datemode))
