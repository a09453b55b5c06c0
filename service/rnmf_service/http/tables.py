"""A table as the answer: pages of JSON, or one CSV or Parquet file."""

from collections.abc import Iterable
from typing import Annotated, Literal

import polars as pl
from flask import Response
from pydantic import Field

from rnmf.answers.documents import MAX_JSON_LINES
from rnmf.answers.exports import MEDIA_TYPES
from rnmf.core.schema import Schema
from rnmf.core.writing import write_table
from rnmf_service.http.responses import describe_downloads, send_attachment

TABLES = describe_downloads(MEDIA_TYPES["csv"], MEDIA_TYPES["parquet"])
Format = Literal["json", "csv", "parquet"]
PageSize = Annotated[int, Field(ge=1, le=MAX_JSON_LINES, description="The most lines in one page.")]
PageToken = Annotated[
    str, Field(pattern=r"^[0-9]{0,12}$", description="The `next_page_token` of the page before.")
]


class TableQuery(Schema):
    format: Format = "json"
    """JSON comes in pages; a file holds the whole answer."""
    page_size: PageSize = MAX_JSON_LINES
    page_token: PageToken = ""


def send_table(parts: Iterable[pl.DataFrame], query: TableQuery, name: str) -> Response:
    """Send frames of one schema as one table. `name` is a file's, without its ending."""
    if (format := query.format) != "json":
        return send_attachment(
            lambda file: write_table(iter(parts), format, file),
            MEDIA_TYPES[format],
            f"{name}.{format}",
        )
    start = int(query.page_token or 0)
    page = _take_lines(parts, start, query.page_size + 1)
    token = f'"{start + query.page_size}"' if len(page) > query.page_size else "null"
    # Polars writes the lines without the interpreter's lock, so other requests do not pause.
    items = page.head(query.page_size).write_json()
    return Response(f'{{"items":{items},"next_page_token":{token}}}', mimetype="application/json")


def _take_lines(parts: Iterable[pl.DataFrame], skip: int, count: int) -> pl.DataFrame:
    taken = []
    for part in parts:
        taken.append(part.slice(skip, count))
        skip, count = max(0, skip - len(part)), count - len(taken[-1])
        if not count:
            break
    return pl.concat(taken)
