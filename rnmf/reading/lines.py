"""The lines of a table that are still in play. None leaves without a note, and errors name them."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import polars as pl

from rnmf.errors import InputError
from rnmf.reading.limits import MAX_CELLS, MAX_LINES, check_limit
from rnmf.reading.notes import EXAMPLES, Notes
from rnmf.reading.tables import OVERFLOW, Table, parsing

LINE = "line"

_TOTAL = re.compile(r"(grand )?totals?:?", re.IGNORECASE)


@dataclass(frozen=True)
class Column:
    """Cells that know where they came from. Several columns may be stacked, one after another."""

    cells: pl.Series
    titles: Sequence[str]
    lines: "Lines"

    def describe(self, mask: pl.Series) -> list[str]:
        numbers = self.lines.frame[LINE]
        return [
            f"{self.lines.table.name} line {numbers[at % len(numbers)]}, "
            f"{self.titles[at // len(numbers)][:60]}: {_show(self.cells.slice(at, 1))}"
            for at in mask.arg_true().head(EXAMPLES)
        ]

    def refuse(self, mask: pl.Series, fault: str, remedy: str, field: str) -> None:
        """Raise if `mask` marks any cell."""
        if count := int(mask.sum()):
            found = "; ".join(self.describe(mask))
            more = f" and {count - EXAMPLES:,} more" if count > EXAMPLES else ""
            raise InputError(f"{fault} ({found}{more}). {remedy}", field)


def _show(cell: pl.Series) -> str:
    text = cell.cast(pl.String)[0]
    return "blank" if text is None else repr(text[:60])


class Lines:
    """Some columns of a table, with blank text as null and without empty lines."""

    def __init__(
        self, table: Table, keys: Iterable[str], notes: Notes, *, may_be_empty: bool = False
    ) -> None:
        self.table, self.notes = table, notes
        keys = list(dict.fromkeys(keys))
        most = min(MAX_LINES, MAX_CELLS // (2 * max(1, len(keys))))
        with parsing(table.name):
            schema = table.frame.collect_schema()
            for key in keys:
                kind = schema[key]
                if kind.is_nested() or kind in (pl.Binary, pl.Object):
                    message = f"the column {table.titles[key]!r} holds {kind}, not plain values"
                    raise InputError(message, "file")
            chosen = table.frame.select(*keys, *[OVERFLOW] * (OVERFLOW in schema)).head(most + 1)
            self.frame = _tidy(chosen).with_row_index(LINE, table.lines_above + 1).collect()
            check_limit(self.frame.height, most, f"lines in {table.name}")
            self._drop_empty_lines(keys)
        notes.lines_read += self.frame.height
        if OVERFLOW in schema:
            Column(self.frame[OVERFLOW], ["past the last column"], self).refuse(
                self.frame[OVERFLOW].is_not_null(),
                "lines have more fields than the header",
                "Quote fields that hold the separator, or give separator or header_line",
                "file",
            )
        if not (self.frame.height or may_be_empty):
            raise InputError(f"{table.name} has no lines below its header", "file")

    def _drop_empty_lines(self, keys: list[str]) -> None:
        if all(self.frame[key].has_nulls() for key in keys):
            text = self.table.frame.select(pl.selectors.exclude(pl.selectors.nested()))
            filled = _tidy(text).select(pl.any_horizontal(pl.all().is_not_null()))
            self.frame = self.frame.filter(filled.collect().to_series())

    def drop_non_data(self, keys: Sequence[str]) -> None:
        """Leave out a closing "Total" line, and the headers of files that were joined."""
        text = [key for key in keys if self.frame[key].dtype == pl.String]
        for key in text if len(self) > 1 else ():
            cells = self.frame[key]
            if _TOTAL.fullmatch(cells[-1] or "") and (closing := cells == cells[-1]).sum() == 1:
                self.leave_out(closing, "being a closing total", key)
                break
        titles = [self.table.titles[key] for key in keys]
        if len(text) == len(keys) and not "".join(titles).isdigit():
            same = (pl.col(key) == title for key, title in zip(keys, titles, strict=True))
            repeats = self.frame.select(pl.all_horizontal(same)).to_series()
            self.leave_out(repeats, "repeating the header", keys[0])

    def __len__(self) -> int:
        return self.frame.height

    def __getitem__(self, key: str) -> Column:
        return Column(self.frame[key], [self.table.titles[key]], self)

    def stacked(self, keys: Sequence[str]) -> Column:
        parts = self.frame.select(keys)
        numeric = all(kind.is_numeric() or kind == pl.Null for kind in parts.dtypes)
        cells = pl.concat(parts.cast(pl.Float64 if numeric else pl.String).get_columns())
        return Column(cells, [self.table.titles[key] for key in keys], self)

    def add(self, name: str, values: pl.Series) -> None:
        """Keep parsed values beside their lines."""
        self.frame = self.frame.with_columns(values.alias(name))

    def leave_out(self, mask: pl.Series, reason: str, key: str) -> None:
        """Drop the lines that `mask` marks, showing the column `key` in the examples."""
        if count := int(mask.sum()):
            found = self[key].describe(mask)
            if count == len(self):
                message = f"no line is left: the last {count:,} were left out for {reason}"
                raise InputError(f"{message} ({'; '.join(found)})", "file")
            self.notes.leave_out(reason, count, found)
            self.frame = self.frame.filter(~mask.fill_null(False))


def _tidy(frame: pl.LazyFrame) -> pl.LazyFrame:
    coded = pl.selectors.categorical() | pl.selectors.enum() | pl.selectors.by_dtype(pl.Null)
    text = pl.col(pl.String).str.strip_chars()
    return frame.with_columns(coded.cast(pl.String)).with_columns(pl.when(text != "").then(text))
