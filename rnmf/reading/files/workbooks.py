"""The sheet of an xlsx workbook that holds the table."""

import logging
import re
import zipfile
from collections.abc import Collection

import fastexcel
import polars as pl

from rnmf.core.errors import InputError
from rnmf.core.labels import examples
from rnmf.reading.files.headers import SEARCHED_LINES, Record, find_header, folded
from rnmf.reading.files.sources import CHUNK, File
from rnmf.reading.limits import MAX_CELLS, check_limit
from rnmf.reading.recipe import FileFields

# It warns of every empty column.
logging.getLogger("fastexcel.types.dtype").setLevel(logging.ERROR)


def read_sheet(
    file: File, wanted: Collection[str], fields: FileFields
) -> tuple[list[str], int, pl.DataFrame]:
    """Give the header, the number of lines before the data, and the data."""
    _check_extent(file)
    book = fastexcel.read_excel(file.content)
    if fields.sheet is not None and fields.sheet not in book.sheet_names:
        message = f"{file.name} has no sheet {fields.sheet!r}, only {examples(book.sheet_names)}"
        raise InputError(message, "sheet")
    headers = {}
    for sheet in book.sheet_names if fields.sheet is None else [fields.sheet]:
        head = book.load_sheet(
            sheet, header_row=None, skip_rows=0, n_rows=SEARCHED_LINES, dtypes="string"
        )
        rows = head.to_polars().fill_null("").rows()
        if rows:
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
    body = book.load_sheet(best[0], header_row=None, skip_rows=lines_above, schema_sample_rows=None)
    return header, lines_above, _to_whole_seconds(body.to_polars())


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


def _check_extent(file: File) -> None:
    """Refuse a sheet with a far-off cell: the parser allocates the whole rectangle."""
    with file.open() as stream, zipfile.ZipFile(stream) as archive:
        for name in archive.namelist():
            if not name.startswith("xl/worksheets/"):
                continue
            height, width = 0, 1
            with archive.open(name) as sheet:
                while chunk := sheet.read(CHUNK):
                    rows = re.findall(rb'row r="([0-9]{1,9})"', chunk)
                    height = max([height, *map(int, rows)])
                    for letters in set(re.findall(rb' r="([A-Z]{1,4})[0-9]', chunk)):
                        digits = enumerate(reversed(letters))
                        width = max(width, sum((code - 64) * 26**at for at, code in digits))
            check_limit(height * width, MAX_CELLS // 10, "cells in a sheet")
