"""Numbers as people write them: with either decimal mark, and with or without grouping."""

from collections.abc import Sequence

import polars as pl

from rnmf.reading.values.lines import Column

BLANKS = ("na", "n/a", "#n/a", "nan", "nat", "null", "none", "<na>", "\\n")

_TRUTH = {"true": "1", "false": "0"}


def marked_missing(text: pl.Series, markers: Sequence[str] = ()) -> pl.Series:
    return text.str.to_lowercase().is_in([*BLANKS, *(one.strip().lower() for one in markers)])


def read_numbers(
    column: Column, decimal: str | None, markers: Sequence[str] = (), field: str = "value"
) -> pl.Series:
    """Give a column's numbers, with null for those that are missing."""
    cells = column.cells
    if cells.dtype.is_temporal():
        column.refuse(cells.is_not_null(), "these are times, not numbers", "Check the field", field)
    numbers = _from_text(column, decimal, markers, field) if cells.dtype == pl.String else cells
    numbers = numbers.cast(pl.Float64)
    if not cells.dtype.is_integer():
        numbers = numbers.fill_nan(None)
    if markers:
        marked = pl.Series(markers).str.replace(",", ".").cast(pl.Float64, strict=False)
        if cells.dtype == pl.Float32:
            marked = marked.cast(pl.Float32).cast(pl.Float64)
        numbers = numbers.set(numbers.is_in(marked.drop_nulls().to_list()), None)
    column.refuse(numbers.abs() > 1e300, "numbers are too large", "Correct them", field)
    return numbers


def _from_text(
    column: Column, decimal: str | None, markers: Sequence[str], field: str
) -> pl.Series:
    text = column.cells
    plain = text.cast(pl.Float64, strict=False)
    point_is_decimal = decimal == "." or (decimal is None and column.lines.table.separator == ",")
    if plain.null_count() == text.null_count() and (
        point_is_decimal or not text.str.contains(".", literal=True).any()
    ):
        return plain
    distinct = text.drop_nulls().unique()
    distinct = distinct.filter(~marked_missing(distinct, markers))
    readings = {mark: _with_mark(distinct, mark) for mark in decimal or ".,"}
    fewest = min(reading.null_count() for reading in readings.values())
    mark, *others = (mark for mark in readings if readings[mark].null_count() == fewest)
    column.refuse(
        text.is_in(distinct.filter(readings[mark].is_null()).implode()),
        f"these are not numbers with the decimal mark {mark!r}",
        "Correct them, list them as missing_values, or in a wide file ignore their column",
        field,
    )
    if others and distinct.str.contains("[.,]").any():
        unclear = distinct.filter(readings["."] != readings[","])
        if not point_is_decimal or unclear.str.contains(",").any():
            column.refuse(
                text.is_in(unclear.implode()),
                "the mark in these numbers may be a decimal mark or group thousands",
                'Give decimal as "." or ","',
                "decimal",
            )
        if mark != "." or not point_is_decimal:
            column.lines.notes.inferred["decimal"] = mark
    elif mark == ",":
        column.lines.notes.inferred["decimal"] = mark
    return text.replace_strict(distinct, readings[mark], default=None, return_dtype=pl.Float64)


def _with_mark(text: pl.Series, mark: str) -> pl.Series:
    """Read numbers with the given decimal mark, giving null where that is impossible."""
    group = "[" + ("," if mark == "." else ".") + r"\s'\u{2019}]"
    grouped = rf"[1-9][0-9]{{0,2}}(?:{group}[0-9]{{2,3}})*{group}[0-9]{{3}}"
    pattern = rf"^[+-]?(?:{grouped}|[0-9]*)(?:[{mark}][0-9]*)?(?:e[+-]?[0-9]+)?$"
    cell = pl.first().str.to_lowercase().replace(_TRUTH).str.replace("\u2212", "-")
    digits = cell.str.replace_all(group, "").str.replace(",", ".")
    number = pl.when(cell.str.contains(pattern)).then(digits.cast(pl.Float64, strict=False))
    return text.to_frame().select(number).to_series()
