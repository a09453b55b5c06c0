"""Lines that hold several items: in a field each, in one field as a list, or in a list column."""

import re
from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise, takewhile

import polars as pl

from rnmf.core.labels import Labels, examples
from rnmf.reading.files.headers import find_item_columns
from rnmf.reading.files.tables import OVERFLOW, Table
from rnmf.reading.limits import check_limit, most_lines
from rnmf.reading.notes import Notes
from rnmf.reading.values.lines import LINE, Lines

ITEMS, NUMBER = "items", "basket"
"""The keys of the columns that a table of baskets is given."""
BETWEEN_ITEMS = "\x1f"

_COMMENT = re.compile(r"# |sep=")
_MOST_TITLES = 5
_SAMPLE = 2000


def choose_items(table: Table, keys: list[str], notes: Notes) -> list[str]:
    """Pass over named columns beside `Item 1` and `Item 2`, such as the basket's id or size."""
    titles = [table.titles[key] for key in keys]
    if not (items := set(find_item_columns(titles))):
        return keys
    # Long baskets run on past the header, into columns that have a number or no name.
    later = range(min(items), len(keys))
    items.update(at for at in later if not titles[at] or titles[at].isdigit())
    if others := [title for at, title in enumerate(titles) if title and at not in items]:
        notes.warn(f"These columns hold no items and were not read: {examples(others)}.")
    return [keys[at] for at in sorted(items)]


def join_fields(table: Table, keys: Sequence[str]) -> Table:
    """Put the items of these columns into one, so that short baskets take little room."""
    schema = table.frame.collect_schema()
    text = [
        pl.col(key).cast(pl.String).str.strip_suffix(".0" if schema[key].is_float() else "")
        for key in keys
    ]
    items = pl.concat_str(text, separator=BETWEEN_ITEMS, ignore_nulls=True).alias(ITEMS)
    frame = table.frame.with_columns(items).drop(*keys, OVERFLOW, strict=False)
    return replace(table, titles=table.titles | {ITEMS: ITEMS, NUMBER: NUMBER}, frame=frame)


def join_list(table: Table, key: str) -> Table | None:
    """Give the table with this column's lists as text, if it holds lists."""
    if not isinstance(table.frame.collect_schema()[key], pl.List | pl.Array):
        return None
    items = pl.col(key).cast(pl.List(pl.String)).list.join(BETWEEN_ITEMS)
    return replace(table, frame=table.frame.with_columns(items))


def number_baskets(lines: Lines, known: Labels) -> None:
    """Number the baskets on from those of earlier files, leaving out what stands above them."""
    if not lines.table.lines_above:
        items = lines.frame[ITEMS].head(_SAMPLE).fill_null("").to_list()
        above = _count_titles(items, lines.frame[LINE].head(_SAMPLE).to_list())
        lines.leave_out(lines.frame[LINE] < lines.frame[LINE][above], "being a header", ITEMS)
    first = 1 + max((int(label) for label in known if label.isdecimal()), default=0)
    lines.add(NUMBER, pl.int_range(first, first + len(lines), eager=True))


def _count_titles(items: Sequence[str], numbers: Sequence[int]) -> int:
    """Count comments, and lone texts that the only empty line sets apart and no basket holds."""
    above = len(list(takewhile(_COMMENT.match, items[:-1])))
    gaps = [at for at, (one, other) in enumerate(pairwise(numbers), 1) if other > one + 1]
    if len(gaps) == 1 and above < gaps[0] <= _MOST_TITLES:
        bought = {item for line in items[gaps[0] :] for item in line.split(BETWEEN_ITEMS)}
        titles = (line.strip(BETWEEN_ITEMS) for line in items[above : gaps[0]])
        if all(" " in one and BETWEEN_ITEMS not in one and one not in bought for one in titles):
            return gaps[0]
    return above


def split_items(lines: Lines, key: str, mark: str) -> None:
    """Give each item a line of its own. A list may be written as in JSON or Python."""
    text = pl.col(key).cast(pl.String)
    count = lines.frame.select(text.str.count_matches(mark, literal=True).sum()).item()
    check_limit(len(lines) + count, most_lines(lines.table.allowance), "items")
    bracketed = text.str.contains(r"^(\[.*\]|\{.*\})$") & (mark != BETWEEN_ITEMS)
    bare = text.str.replace_all(r"""^.\s*["']?|["']?\s*.$""", "").str.replace_all(
        rf"""["']?\s*{pl.escape_regex(mark)}\s*["']?""", mark
    )
    items = pl.when(bracketed).then(bare).otherwise(text).str.split(mark)
    listed = items.list.eval(pl.element().str.strip_chars().replace("", None).drop_nulls())
    before, lines.frame = (
        len(lines),
        lines.frame.with_columns(listed).explode(key, empty_as_null=True),
    )
    lines.notes.lines_read += len(lines) - before


def warn_of_lists(labels: Labels, notes: Notes) -> None:
    """Point out labels that are made of each other's parts."""
    sample = labels[:_SAMPLE]
    for mark in ",;|":
        lists = [label for label in sample if mark in label]
        parts = [part.strip(" []\"'") for label in lists for part in label.split(mark)]
        firsts = {label.split(mark)[0].strip(" []\"'") for label in sample}
        lasts = {label.split(mark)[-1].strip(" []\"'") for label in lists}
        # In "Milk, whole" and "Smith, Ann", what comes first does not also come last.
        mixed = len(firsts & lasts) > 0 or len({label.count(mark) for label in sample}) > 2
        if 2 * len(lists) > len(sample) and len(set(parts)) < len(parts) and mixed:
            notes.warn(
                f"Columns such as {lists[0][:60]!r} look like lists of items, but each was read "
                f"as one item. To take them apart, give split as {mark!r}."
            )
