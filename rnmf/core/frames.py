"""pandas and Polars frames as labelled matrices, without importing either library."""

import re
from collections.abc import Iterable
from datetime import datetime, time
from typing import Any

from rnmf.core.errors import InputError
from rnmf.core.labels import JOINT, Labels, as_label, as_labels, examples, numbered
from rnmf.core.positions import locate

_ID_TITLE = re.compile(r".*[a-z]I[dD]|(?i:(.*[ _])?id|member|customer|user|household)")


def is_frame(source: Any) -> bool:
    # Asking a lazy frame itself for its columns would resolve its schema.
    return "columns" in dir(type(source))


def split_frames(
    parts: list[Any], own_rows: bool, own_columns: bool
) -> tuple[list[Any], Labels | None, tuple[Labels, ...] | None]:
    """Give regions' values, and their row and column labels if they are frames that keep those.

    Frames with the same labels in another order are put in the first one's order.
    """
    if not (parts and all(map(is_frame, parts))):
        return parts, None, None
    values, row_sets, column_sets = zip(*map(_split, parts), strict=True)
    matrices, rows, columns = list(values), None, None
    if own_rows:
        rows = as_labels(row_sets[0], "rows")
        for at, labels in enumerate(row_sets):
            if labels != rows and len(labels) == len(rows):
                if lacking := sorted(set(rows) - set(labels)):
                    message = f"every region needs the same rows, but one lacks {examples(lacking)}"
                    raise InputError(message, "data")
                matrices[at] = matrices[at].take(locate(rows, labels), axis=0)
    if own_columns:
        first: dict[frozenset[str], Labels] = {}
        columns = tuple(
            first.setdefault(frozenset(labels), as_labels(labels, "columns"))
            for labels in column_sets
        )
        for at, (shared, labels) in enumerate(zip(columns, column_sets, strict=True)):
            if labels != shared:
                matrices[at] = matrices[at].take(locate(shared, labels), axis=1)
    return matrices, rows, columns


def _split(frame: Any) -> tuple[Any, Labels, Labels]:
    if hasattr(frame, "index"):
        if frame.shape[1] > 1 and frame.index.names == [None] and frame.index.dtype.kind == "i":
            first = frame.iloc[:, 0]
            if _ID_TITLE.fullmatch(str(first.name)) and first.is_unique:
                frame = frame.set_index(first.name)
        return frame, _labels(frame.index), _labels(frame.columns)
    frame = frame.lazy().collect()
    rows = numbered(frame.height)
    # A Polars frame has no index, so a pivot leaves its labels in the first column.
    if frame.width > 1 and (
        frame.dtypes[0].is_temporal()
        or frame.dtypes[0].to_python() is str
        or (_ID_TITLE.fullmatch(frame.columns[0]) and frame[:, 0].is_unique().all())
    ):
        rows, frame = _labels(frame[:, 0]), frame[:, 1:]
    return frame.to_numpy(), rows, tuple(frame.columns)


def _labels(axis: Iterable[Any]) -> Labels:
    """Spell an axis as the readers would: stamps at midnight as dates, and times as `07:30`."""
    values = list(axis)
    if all(isinstance(each, datetime) and each.time() == time() for each in values):
        return tuple(str(each.date()) for each in values)
    if all(isinstance(each, time) and not each.second for each in values):
        return tuple(f"{each:%H:%M}" for each in values)
    if all(isinstance(each, tuple) for each in values):
        return tuple(map(JOINT.join, zip(*map(_labels, zip(*values, strict=True)), strict=True)))
    return tuple(map(as_label, values))
