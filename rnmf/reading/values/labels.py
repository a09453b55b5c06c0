"""Columns of labels as small integers, so that text is handled once for each label.

One label may be written in several ways: Old Town and OLD  TOWN, or 4 and 4.0.
"""

import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from functools import reduce
from typing import NamedTuple

import numpy as np
import polars as pl

from rnmf.core.arrays import Floats, Integers
from rnmf.core.labels import Labels, as_label, examples
from rnmf.core.spelling import describe_matches, group_spellings, match_spellings
from rnmf.reading.limits import MAX_LABELS, check_limit
from rnmf.reading.notes import Notes
from rnmf.reading.values.lines import Lines, is_total

BLANK = -1
JOINT = " | "

_WHOLE = re.compile(r"-?[0-9]{1,18}")
_MARKERS = {"NA", "N/A", "n/a", "#N/A", "NaN", "nan", "NaT", "null", "NULL", "None", "<NA>", "\\N"}
_TOTAL_WORD = re.compile(
    r"(?<![^\W_])((sub)?total(s|e|es)?|totaal|sum(me)?|(ins)?gesamt|all|overall)(?![^\W_])", re.I
)
_ROUNDED = re.compile(r"[0-9][.,][0-9]+E\+[0-9]+")


def distinct(keys: Integers, space: int) -> tuple[Integers, Integers]:
    """Give the sorted distinct keys, all below `space`, and each key's place among them."""
    if space > 8 * len(keys) + 1024:
        return np.unique(keys, return_inverse=True)
    seen = np.zeros(space, dtype=bool)
    seen[keys] = True
    found = np.flatnonzero(seen)
    if len(found) == space:
        return found, keys
    places = np.empty(space, dtype=np.int64)
    places[found] = np.arange(len(found))
    return found, places[keys]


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

    def renamed(self, names: Mapping[str, str]) -> "Axis":
        return self.mapped(lambda label: names.get(label, label)) if names else self

    def in_order(self) -> "Axis":
        """Sort the labels as text. No line may be blank."""
        order = sorted(range(len(self.labels)), key=self.labels.__getitem__)
        return Axis(np.argsort(order).take(self.codes), tuple(self.labels[at] for at in order))

    def per_line(self) -> list[str | None]:
        return [self.labels[code] if code != BLANK else None for code in self.codes.tolist()]


def read_axis(lines: Lines, keys: Sequence[str]) -> Axis:
    """Label each line by one column, or by several joined."""
    return reduce(join_axes, (encode(lines[key].cells) for key in keys))


def join_axes(axis: Axis, other: Axis) -> Axis:
    width = len(other.labels) + 1
    pairs = (axis.codes.astype(np.int64) + 1) * width + other.codes + 1
    found, codes = distinct(pairs, (len(axis.labels) + 1) * width)
    left, right = ("", *axis.labels), ("", *other.labels)
    labels = (left[pair // width] + JOINT + right[pair % width] for pair in found.tolist())
    return Axis(codes, tuple(labels)).mapped(lambda label: None if label == JOINT else label)


def encode(cells: pl.Series) -> Axis:
    if cells.dtype.is_float():
        cells = cells.fill_nan(None)
    if (
        cells.dtype.is_signed_integer()
        and cells.dtype != pl.Int128
        and cells.count() == len(cells) > 0
    ):
        numbers = cells.to_numpy()
        if (span := int(numbers.max()) - int(low := numbers.min()) + 1) <= min(
            len(cells), MAX_LABELS
        ):
            return _encode_close_numbers(np.subtract(numbers, low, dtype=np.int64), int(low), span)
    found = cells.unique(maintain_order=True).drop_nulls()
    check_limit(len(found), MAX_LABELS, "labels in a column")
    if cells.dtype == pl.String:
        codes = cells.cast(pl.Enum(found)).to_physical().cast(pl.Int32).fill_null(BLANK)
    else:
        places = pl.int_range(len(found), dtype=pl.Int32, eager=True)
        codes = cells.replace_strict(found, places, default=BLANK, return_dtype=pl.Int32)
    return Axis(codes.to_numpy(), _as_labels(found))


def _encode_close_numbers(offsets: Integers, low: int, span: int) -> Axis:
    """Ids that lie close together index a table, which is several times quicker than hashing."""
    table = np.full(span, BLANK, dtype=np.int32)
    table[offsets[::-1]] = np.arange(len(offsets) - 1, -1, -1, dtype=np.int32)
    found = np.flatnonzero(table != BLANK)
    found = found[np.argsort(table[found])]  # In the order of their first lines.
    table[found] = np.arange(len(found))
    return Axis(table.take(offsets), tuple(map(str, (found + low).tolist())))


def _as_labels(found: pl.Series) -> Labels:
    if found.dtype == pl.Float32:  # Its shortest spelling, not that of the nearest double.
        found = found.cast(pl.String).cast(pl.Float64)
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


def respelled(
    axis: Axis, notes: Notes, known: Collection[str] = (), *, within: bool = True
) -> Axis:
    """Give each label the spelling that is already known, or else its most frequent one."""
    if within and not "".join(axis.labels).isdigit():
        axis = _join_spellings(axis, set(known), notes)
    matches = match_spellings(axis.labels, tuple(known)) if known else {}
    for warning in describe_matches(matches, "New labels"):
        notes.warn(warning)
    return axis.renamed(matches)


def _join_spellings(axis: Axis, known: set[str], notes: Notes) -> Axis:
    keys = group_spellings(axis.labels)
    if len(set(keys.values())) == len(keys):
        return axis
    counts = np.bincount(axis.codes[axis.codes != BLANK], minlength=len(axis.labels))
    chosen = {key: label for label, key in keys.items() if label in known}
    for _, _, label in sorted(zip(-counts, map(len, axis.labels), axis.labels, strict=True)):
        chosen.setdefault(keys[label], label)
    moved = {
        one: chosen[key] for one, key in keys.items() if chosen[key] != one and one not in known
    }
    if moved:
        others = examples([*moved.values()])
        notes.warn(f"{examples(list(moved))} were read as other spellings of {others}.")
    return axis.renamed(moved)


def without_markers(axis: Axis, markers: Collection[str], known: Collection[str]) -> Axis:
    """Make labels such as `NA` and `null` blank, unless they are known or look like the others.

    Among `EU` and `APAC`, `NA` is North America, and among other words `None` is an answer.
    """
    blank = {one for one in _MARKERS.intersection(axis.labels) if one not in known}
    if blank & {"NA", "None"}:
        others = [label for label in axis.labels[:1000] if label not in _MARKERS]
        for marker, form in (("NA", r"[A-Z]{2,5}"), ("None", r"[A-Z][^0-9]*[a-z]")):
            if 2 * sum(bool(re.fullmatch(form, label)) for label in others) > len(others):
                blank.discard(marker)
    if given := {marker.strip().casefold() for marker in markers}:
        blank |= {label for label in axis.labels if label.casefold() in given}
    return axis.mapped(lambda label: None if label in blank else label) if blank else axis


def may_hold_totals(labels: Labels) -> bool:
    text = "\n".join(labels).lower()
    return any(word in text for word in ("tota", "sum", "gesamt", "all"))


def find_totals(labels: Labels, sums: Floats) -> np.ndarray:
    """Mark labels that are called a total and hold the others' sum, alone or as subtotals.

    A brand called Total holds less. A true total may hold more, from places that are not listed.
    """
    called = np.array([bool(_TOTAL_WORD.search(label)) for label in labels])
    plain = np.array([is_total(label) for label in labels])
    rest, others = sums[~called].sum(), np.count_nonzero(sums[~called])
    if not rest:
        return np.zeros_like(called)
    # With one other label only, or a looser name, nothing but a close match will do.
    most = np.where(plain & (others > 1), np.inf, 1.1 if others > 2 else 1.001)
    total = called & (sums >= np.minimum(1 / most, 1).clip(0.9) * rest) & (sums <= most * rest)
    subtotals = called & ~total
    if subtotals.sum() > 1 and abs(sums[subtotals].sum() / rest - 1) < 0.02:
        return called
    return np.asarray(total)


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
