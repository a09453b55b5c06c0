"""The lines of a table that are still in play. None leaves without a note, and errors name them."""

import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass

import polars as pl

from rnmf.core.errors import InputError, LimitError
from rnmf.reading.files.tables import OVERFLOW, Table, parsing
from rnmf.reading.files.workbooks import UNREAD
from rnmf.reading.limits import check_limit, most_lines, most_text
from rnmf.reading.notes import EXAMPLES, Notes

LINE = "line"

TOTAL = r"(grand )?totals?:?"
_TOTAL = re.compile(TOTAL, re.IGNORECASE)
_PADDING = "".join(filter(str.isspace, map(chr, range(0x3001)))) + "\u200b\ufeff"
_UUID = r"^(.{8})(.{4})(.{4})(.{4})(.{12})$"
_MANY_COLUMNS = 500
_CLOSING_LINES = 20
_MOST_DAYS = 10**7
_CODED = pl.selectors.categorical() | pl.selectors.enum()


def is_total(label: str) -> bool:
    """Whether a label is just the word for a total. It may still be a brand's name."""
    return bool(_TOTAL.fullmatch(label))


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
        most = most_lines(table.allowance, max(1, len(keys)))
        with parsing(table.name):
            schema = table.frame.collect_schema()
            for key in keys:
                kind = schema[key]
                if kind.is_nested() or kind == pl.Object:
                    message = f"the column {table.titles[key]!r} holds {kind}, not plain values"
                    raise InputError(message, "file")
            if len(keys) > _MANY_COLUMNS:  # The parser fills every column of many lines at once.
                height = table.frame.select(pl.len()).collect().item()
                check_limit(height, most, f"lines in {table.name}")
            chosen = table.frame.select(*keys, *[OVERFLOW] * (OVERFLOW in schema)).head(most + 1)
            if not table.separator:
                _check_text_size(chosen, table)
            self.frame = (
                _tidy(_decode(chosen)).with_row_index(LINE, table.lines_above + 1).collect()
            )
            check_limit(self.frame.height, most, f"lines in {table.name}")
            self._drop_empty_lines(keys)
        notes.lines_read += self.frame.height
        for key in keys:
            if doubt := table.doubts.get(table.titles[key]):
                notes.warn(doubt)
        if table.swallowing:
            notes.warn(
                f"{len(table.swallowing):,} quoted fields of {table.name} seem to hold whole "
                f"lines, which were not read. Check the quote mark on line {table.swallowing[0]}."
            )
        if OVERFLOW in schema:
            Column(self.frame[OVERFLOW], ["past the last column"], self).refuse(
                self.frame[OVERFLOW].is_not_null(),
                "lines have more fields than the header",
                "Quote fields that hold the separator, or give separator or header_line",
                "file",
            )
            self.frame = self.frame.drop(OVERFLOW)
        if not (self.frame.height or may_be_empty):
            raise InputError(f"{table.name} has no lines below its header", "file")

    def _drop_empty_lines(self, keys: list[str]) -> None:
        if all(self.frame[key].has_nulls() for key in keys):
            text = pl.selectors.string()
            marks = text.str.contains(f"[^{_PADDING}]").fill_null(False), (~text).is_not_null()
            filled = self.table.frame.select(pl.any_horizontal(marks))
            self.frame = self.frame.filter(filled.collect().to_series())

    def drop_non_data(self, keys: Sequence[str]) -> None:
        """Leave out what closes a table, and the headers of files that were joined."""
        if len(self) > 1:
            self._drop_closing_lines(keys)
        keys = keys[:4]
        titles = {key: self.table.titles[key] for key in keys}
        if (
            all(self.frame[key].dtype == pl.String for key in keys)
            and not "".join(titles.values()).isdigit()
        ):
            same = (
                pl.col(key).is_in([title, title.lower(), title.upper(), title.title()])
                for key, title in titles.items()
            )
            repeats = self.frame.select(pl.all_horizontal(same)).to_series()
            self.leave_out(repeats, "repeating the header", keys[0])

    def _drop_closing_lines(self, keys: Sequence[str]) -> None:
        """Drop notes, which fill one cell and stand below an empty line, and a total above them."""
        rows = self.frame.tail(_CLOSING_LINES).select(LINE, pl.col(keys).cast(pl.String)).rows()
        filled = {
            line: [key for key, cell in zip(keys, cells, strict=True) if cell]
            for line, *cells in rows
        }
        last = max((line for line in filled if len(filled[line]) > 1), default=rows[-1][0])
        below = [line for line in filled if line > last and line - 1 not in filled]
        if below and (noted := filled[below[0]]):
            self.leave_out(self.frame[LINE] >= below[0], "being a closing note", noted[0])
        for key in filled[last][:4]:
            cells, closing = self.frame[key], self.frame[LINE] == last
            if is_total(word := str(cells.filter(closing)[0])) and (cells == word).sum() == 1:
                self.leave_out(closing, "being a closing total", key)
                break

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


def _check_text_size(frame: pl.LazyFrame, table: Table) -> None:
    """A packed file stores a repeated text once, so measure before each line gets its own copy."""
    lengths = (
        pl.selectors.string().str.len_bytes(),
        pl.selectors.binary().bin.size(),
        _CODED.cat.len_bytes(),
    )
    sizes = frame.select(
        *(length.cast(pl.Int64).sum() for length in lengths),
        (pl.selectors.string() == UNREAD).any().name.suffix(UNREAD),
    ).collect()
    for key in frame.collect_schema():
        if key + UNREAD in sizes and sizes[key + UNREAD].item():
            message = f"the column {table.titles[key]!r} of {table.name} repeats a long text"
            raise LimitError(f"{message} in too many cells to be read", "file")
    size = sum(column.item() for column in sizes)
    check_limit(size, most_text(table.allowance), f"unpacked bytes of text in {table.name}")


def _decode(frame: pl.LazyFrame) -> pl.LazyFrame:
    """Spell bytes as the text that they hold, or else as UUIDs or in hexadecimal."""

    def spell(cells: pl.Series) -> pl.Series:
        with suppress(pl.exceptions.PolarsError):
            if not (text := cells.cast(pl.String)).str.contains(r"[\x00-\x08]").any():
                return text
        return cells.bin.encode("hex").str.replace(_UUID, "$1-$2-$3-$4-$5")

    return frame.with_columns(pl.selectors.binary().map_batches(spell, pl.String))


def _tidy(frame: pl.LazyFrame) -> pl.LazyFrame:
    # A duration is a time of day here, which a spreadsheet lets run to 24:00.
    seconds = pl.selectors.duration().dt.total_seconds()
    hours, minutes, rest = (
        part.cast(pl.String).str.zfill(2)
        for part in (seconds // 3600, seconds // 60 % 60, seconds % 60)
    )
    text = pl.col(pl.String).str.strip_chars(_PADDING)
    others = _CODED | pl.selectors.by_dtype(pl.Null)
    frame = frame.with_columns(others.cast(pl.String), hours + ":" + minutes + ":" + rest)
    # Databases write "infinity" as the largest stamp, which cannot even be shown.
    stamps = pl.selectors.date() | pl.selectors.datetime()
    finite = pl.when(stamps.dt.epoch("d").is_between(-_MOST_DAYS, _MOST_DAYS)).then(stamps)
    return frame.with_columns(pl.when(text != "").then(text), finite)
