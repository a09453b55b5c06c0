"""Columns of labels as small integers, so that text is handled once for each label.

One label may be written in several ways: Old Town and OLD  TOWN, or 4 and 4.0.
"""

import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Sequence
from typing import NamedTuple

import numpy as np
import polars as pl

from rnmf.core.arrays import Integers
from rnmf.core.labels import Labels, as_label, examples
from rnmf.reading.limits import MAX_LABELS, check_limit
from rnmf.reading.notes import Notes
from rnmf.reading.values.lines import Lines

BLANK = -1
JOINT = " | "

_WHOLE = re.compile(r"-?[0-9]{1,18}")
_WORD = re.compile(r"[^\W\d_]{3}")
_ZERO_FRACTION = re.compile(r"^(-?[0-9]+)\.0+$")
_ROUNDED = re.compile(r"[0-9][.,][0-9]+E\+[0-9]+")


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


def plain(label: str) -> str:
    """Give what a label's spellings share. Codes such as aB3x or 1a keep their letter case."""
    if label.isdigit():
        return label
    label = " ".join(unicodedata.normalize("NFC", label).split())
    if not _WORD.search(label):
        return _ZERO_FRACTION.sub(r"\1", label)
    is_name = " " in label or label.islower() or label.isupper() or label.istitle()
    return label.casefold() if is_name else label


def respelled(
    axis: Axis, notes: Notes, known: Collection[str] = (), key: Callable[[str], str] = plain
) -> Axis:
    """Give each label the spelling that is already known, or else its most frequent one."""
    exact = set(known)
    keys = {label: key(label) for label in axis.labels if label not in exact}
    chosen = {key(label): label for label in known} if keys else {}
    if len(chosen.keys() | keys.values()) == len(chosen) + len(keys):
        return axis
    counts = np.bincount(axis.codes[axis.codes != BLANK], minlength=len(axis.labels))
    for _, _, label in sorted(zip(-counts, map(len, axis.labels), axis.labels, strict=True)):
        if label in keys:
            chosen.setdefault(keys[label], label)
    moved = {label: chosen[shared] for label, shared in keys.items() if chosen[shared] != label}
    notes.warn(
        f"{examples(list(moved))} were read as other spellings of {examples([*moved.values()])}."
    )
    return axis.mapped(lambda label: moved.get(label, label))


def warn_of_spellings(labels: Labels, axis: str, notes: Notes) -> None:
    """Point out labels that are probably slips, which are still kept as they are."""
    words = [label for label in labels if not (label.isascii() and label.lstrip("-").isdigit())]
    if words and len(labels) > 2 and 2 * len(words) <= len(labels):
        notes.warn(f"Most {axis}s are whole numbers, but not {examples(words)}.")
    if rounded := list(filter(_ROUNDED.fullmatch, words)):
        notes.warn(f"A spreadsheet has rounded {axis}s, which may join them: {examples(rounded)}.")
    bare = [unicodedata.normalize("NFKC", one).casefold().rstrip(".").lstrip("0") for one in labels]
    counts = Counter(bare)
    if alike := [label for label, key in zip(labels, bare, strict=True) if counts[key] > 1]:
        notes.warn(
            f"These {axis}s are spelled almost alike and were kept apart: {examples(alike)}."
        )
