"""Find the separator and the header among the first lines of a table."""

import csv
import io
import re
from collections import Counter
from collections.abc import Collection, Sequence
from itertools import islice
from statistics import multimode
from typing import NamedTuple

from rnmf.core.errors import InputError
from rnmf.reading.recipe import FileFields

SEARCHED_LINES = 200
SEPARATORS = {"tab": "\t", ";": ";", "|": "|", ",": ",", "space": " "}

_ITEM_TITLE = re.compile(
    r"(basket |list of |purchased )?(item|product|article|sku)s?( ?(name|list|bought|purchased))?"
)
_NUMBERED = re.compile(r"(\D+)([0-9]{1,6})")
_MOST_TITLES = 5


class Record(NamedTuple):
    cells: list[str]
    last_line: int
    """Counted from 1. A quoted cell may span several."""


def folded(name: str) -> str:
    """Give a column's name without the differences of case and spacing."""
    return " ".join(name.replace("_", " ").split()).casefold()


def squeezed(name: str) -> str:
    """Give what `Start Time`, `start_time` and `StartTime` share."""
    return folded(name).replace(" ", "")


def words(name: str) -> str:
    """Give a column's name as lower-case words, so that `isValid` is `is valid`."""
    return folded(re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name))


def _filled(record: Record) -> int:
    return sum(map(bool, map(str.strip, record.cells)))


def _matches(record: Record, wanted: Collection[str]) -> int:
    return len(set(map(squeezed, record.cells)) & set(map(squeezed, wanted)))


def _records(head: str, separator: str, count: int) -> list[Record]:
    reader = csv.reader(io.StringIO(head), delimiter=separator, skipinitialspace=True)
    records: list[Record] = []
    try:
        records.extend(Record(cells, reader.line_num) for cells in islice(reader, count))
    except csv.Error:  # A quote that never closes under this separator.
        return records
    return records


def split_head(head: str, wanted: Collection[str], fields: FileFields) -> tuple[str, list[Record]]:
    """Choose the separator that shows most wanted names, then the one that splits most evenly."""
    count = SEARCHED_LINES + (fields.header_line or 0)
    head = "\n".join(head.split("\n", count)[:count])
    names = [fields.separator] if fields.separator else SEPARATORS
    marks = [SEPARATORS[name] for name in names]
    marks = [mark for mark in marks if mark in head + ","] or marks
    for mark in marks:  # The usual case, which must be quick: the first line names them all.
        first = _records(head, mark, 1)
        if first and not fields.header_line and _matches(first[0], wanted) == len(set(wanted)) > 1:
            return mark, first
    splits = {mark: _records(head, mark, count) for mark in marks}

    def merit(mark: str) -> tuple[int, float]:
        widths = Counter(len(record.cells) for record in splits[mark] if _filled(record))
        width, lines = widths.most_common(1)[0] if widths else (0, 0)
        evenness = float(lines * (width > 1))
        if fields.ragged:
            evenness = float(widths.total() - widths[1])
        if mark == " ":  # Spaces also stand inside fields, so they must split every line alike.
            evenness = 0.5 * (len(widths) == 1 and width > 1)
        return _best_match(splits[mark], wanted)[0], evenness

    best = max(splits, key=merit) if len(splits) > 1 else next(iter(splits))
    return best, splits[best]


def _best_match(records: Sequence[Record], wanted: Collection[str]) -> tuple[int, int]:
    """Give the most wanted names on one record, and the first such record."""
    best = (0, 0)
    for at, record in enumerate(records if wanted else ()):
        if (found := _matches(record, wanted)) > best[0] and _filled(record) >= min(2, found):
            best = (found, at)
            if found == len(set(wanted)):
                break
    return best


def find_item_columns(titles: Sequence[str]) -> list[int]:
    """Give the positions of headers such as `Item 1` and `Item 2`, or else of one like `Items`."""
    names = list(map(folded, titles))
    numbered: dict[str, dict[int, int]] = {}
    for at, name in enumerate(names):
        if match := _NUMBERED.fullmatch(name):
            numbered.setdefault(match[1].strip(" .#"), {})[int(match[2])] = at
    for stem, places in numbered.items():
        if len(places) > 1 and ({1, 2} <= places.keys() or _ITEM_TITLE.fullmatch(stem)):
            return sorted(places.values())
    if names[:4] == ["", "0", "1", "2"] or names[:3] == ["0", "1", "2"]:  # As pandas saves lists.
        return [names.index("0")]
    return [at for at, name in enumerate(names) if _ITEM_TITLE.fullmatch(name)]


def _find_basket_header(records: Sequence[Record]) -> Record | None:
    """Give the first line of several fields, or one above it, if it names columns and no goods."""
    for at, record in enumerate(records[:_MOST_TITLES]):
        if items := find_item_columns(record.cells):
            shape = re.sub("[0-9]+", "", record.cells[items[0]])
            later = {
                re.sub("[0-9]+", "", cell)
                for one in records[at + 1 :]
                for cell in one.cells
                if cell
            }
            if later and shape not in later and (_filled(record) > 1 or " " not in shape):
                return record
        if _filled(record) > 1:
            break
    return None


def _find_matrix_header(records: Sequence[Record]) -> Record | None:
    """Give a first line that repeats the first or last column, and has no name for that."""
    top, *rest = (record for record in records if _filled(record))
    labels = [cell for cell in top.cells if cell.strip()]
    square = len(rest) == len(labels) > 1 or min(len(rest), len(labels)) > 2
    if square and all(len(record.cells) == len(labels) + 1 for record in rest[:2]):
        for side, cells in ((0, ["", *labels]), (-1, [*labels, ""])):
            if all(one.cells[side] == label for one, label in zip(rest, labels, strict=False)):
                return top._replace(cells=cells)
    return None


def find_header(
    records: Sequence[Record], wanted: Collection[str], fields: FileFields
) -> tuple[list[str], int]:
    """Give the columns' names, and the number of lines before the data."""
    named = any(not name.isdigit() for name in wanted)
    if not any(map(_filled, records)):
        raise InputError("the first lines of the file are empty or cannot be split", "file")
    unnamed = fields.ragged and fields.header_line is None and not named
    if unnamed and (header := _find_basket_header(records)):
        return header
    if fields.header_line == 0 or unnamed:
        width = max(len(record.cells) for record in records)
        return [str(number + 1) for number in range(width)], 0
    if fields.header_line:
        header = next((one for one in records if one.last_line >= fields.header_line), None)
        if header is None or not _filled(header):
            raise InputError(f"line {fields.header_line} names no columns", "header_line")
        return header
    found, at = _best_match(records, wanted)
    if found > 1:
        return records[at]
    if header := _find_matrix_header(records):
        return header
    # A title fills fewer cells than a data line. A header may leave its corner empty.
    usual = max(multimode(filter(None, map(_filled, records))))
    full = [
        one
        for one in records
        if _filled(one) + (_filled(one) > 1 and not one.cells[0].strip()) >= usual
    ]
    return next((one for one in full if _matches(one, wanted)), full[0])
