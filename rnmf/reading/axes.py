"""Columns of labels as small integers, so that text is handled once for each label."""

import re
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

import numpy as np
import polars as pl

from rnmf.core.arrays import Integers
from rnmf.core.labels import Labels, as_label
from rnmf.reading.limits import MAX_LABELS, check_limit
from rnmf.reading.lines import Lines

BLANK = -1
JOINT = " | "

_WHOLE = re.compile(r"-?[0-9]{1,18}")


def distinct(keys: Integers, space: int) -> tuple[Integers, Integers]:
    """Give the sorted distinct keys, all below `space`, and each key's place among them."""
    if space > 8 * len(keys) + 1024:
        return np.unique(keys, return_inverse=True)
    seen = np.zeros(space, dtype=bool)
    seen[keys] = True
    found = np.flatnonzero(seen)
    return found, keys if len(found) == space else (seen.cumsum() - 1)[keys]


def natural_order(labels: Iterable[str]) -> Labels:
    """Sort as numbers if all labels are whole numbers, and otherwise as text."""
    ordered = sorted(labels)
    return tuple(sorted(ordered, key=int) if all(map(_WHOLE.fullmatch, ordered)) else ordered)


class Axis(NamedTuple):
    codes: Integers
    """For each line, its label's position, or `BLANK`."""
    labels: Labels

    def mapped(self, rename: Callable[[str], str | None]) -> "Axis":
        """Rename the labels, merging those that become equal. None makes a label blank."""
        position: dict[str, int] = {}
        moved = [
            BLANK if label is None else position.setdefault(label, len(position))
            for label in map(rename, self.labels)
        ]
        return Axis(np.array([*moved, BLANK])[self.codes], tuple(position))

    def per_line(self) -> list[str | None]:
        return [self.labels[code] if code != BLANK else None for code in self.codes.tolist()]


def read_axis(lines: Lines, keys: Sequence[str]) -> Axis:
    """Label each line by one column, or by several joined."""
    axis, *others = (encode(lines[key].cells) for key in keys)
    for other in others:
        width = len(other.labels) + 1
        pairs = (axis.codes.astype(np.int64) + 1) * width + other.codes + 1
        found, codes = distinct(pairs, (len(axis.labels) + 1) * width)
        left, right = ("", *axis.labels), ("", *other.labels)
        labels = (left[pair // width] + JOINT + right[pair % width] for pair in found.tolist())
        axis = Axis(codes, tuple(labels)).mapped(lambda label: None if label == JOINT else label)
    return axis


def encode(cells: pl.Series) -> Axis:
    if cells.dtype.is_float():
        cells = cells.fill_nan(None)
    found = cells.unique(maintain_order=True).drop_nulls()
    check_limit(len(found), MAX_LABELS, "labels in a column")
    if cells.dtype == pl.String:
        codes = cells.cast(pl.Enum(found)).to_physical().cast(pl.Int32).fill_null(BLANK)
    else:
        places = pl.int_range(len(found), dtype=pl.Int32, eager=True)
        codes = cells.replace_strict(found, places, default=BLANK, return_dtype=pl.Int32)
    return Axis(codes.to_numpy(), _as_labels(found))


def _as_labels(found: pl.Series) -> Labels:
    if found.dtype.is_float() or found.dtype == pl.Boolean:
        return tuple(map(as_label, found.to_list()))
    text = found.cast(pl.String)
    # Whole numbers that passed through a float column, and dates through a timestamp column.
    for pattern in (r"^(-?[0-9]+)\.0+$", r"^([0-9-]{10}) 00:00:00(?:\.0+)?$"):
        if len(text) and re.match(pattern, text[0]):
            short = text.str.extract(pattern)
            if not short.has_nulls() and short.is_unique().all():
                return tuple(short.to_list())
    return tuple(text.to_list())
