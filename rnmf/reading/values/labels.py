"""Columns of labels as small integers, so that text is handled once for each label.

One label may be written in several ways: Old Town and OLD  TOWN, or 4 and 4.0.
"""

import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Collection, Mapping, Sequence
from functools import reduce
from typing import NamedTuple

import numpy as np
import polars as pl

from rnmf.core.arrays import Integers
from rnmf.core.labels import Labels, as_label, examples
from rnmf.core.spelling import describe_matches, group_spellings, match_spellings
from rnmf.reading.limits import MAX_LABELS, check_limit
from rnmf.reading.notes import Notes
from rnmf.reading.values.lines import Lines

BLANK = -1
JOINT = " | "

_PLAIN_NUMBERS = re.compile(r"(?:(?:[1-9][0-9]{0,17}+|0)(?:,(?!$)|\Z))++")
_RUN = 500
_WHOLE = re.compile(r"-?[0-9]{1,18}")
_MARKER_WORDS = "NA N/A N.A. NaN NaT null none nil undefined blank empty".split()  # noqa: SIM905
_MARKERS = {"-", "--", "\\N", "#N/A", "#VALUE!", "#REF!", "#NULL!", "#DIV/0!"} | {
    form.format(spelling)
    for word in _MARKER_WORDS
    for spelling in (word, word.lower(), word.upper(), word.title())
    for form in ("({})", "<{}>", "{}")[: 2 if word in ("blank", "empty") else 3]
}
_LIKE_LABELS = {"NA": r"[A-Z]{2,5}", "NAT": r"[A-Z]{2,5}", "-": r"[^0-9]+"}
_LIKE_LABELS |= dict.fromkeys(("none", "nil", "na", "nat"), r"[a-z][^0-9]*[a-z]")
_LIKE_LABELS |= dict.fromkeys(("None", "Na", "Nan", "Nat", "Nil"), r"[A-Z][^0-9]*[a-z]")
"""Markers that are labels where most others have this form."""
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


def _are_plain_numbers(labels: Labels) -> bool:
    """Ids mostly are, and one search through all of them is far quicker than one for each."""
    text = ",".join(labels)
    return text.count(",") < len(labels) and bool(_PLAIN_NUMBERS.fullmatch(text))


def natural_order(labels: Labels) -> Labels:
    """Sort as numbers if all labels are whole numbers, and otherwise as text."""
    if _are_plain_numbers(labels):
        return tuple(sorted(labels, key=int))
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
    if len(cells) > 10 * _RUN and cells.dtype == pl.String and cells.head(_RUN).n_unique() == 1:
        lengths, values = cells.rle().struct.unnest()  # A file in order of region has few runs.
        runs = encode(values)
        return Axis(np.repeat(runs.codes, lengths.to_numpy()), runs.labels)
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


def without_markers(
    axis: Axis, markers: Collection[str], known: Collection[str], notes: Notes
) -> Axis:
    """Make labels such as `NA` and `null` blank, unless they are known or look like the others.

    Among `EU` and `APAC`, `NA` is North America, and among other words `None` is an answer.
    """
    blank = {one for one in _MARKERS.intersection(axis.labels) if one not in known}
    given = {marker.strip().casefold() for marker in markers}
    for marker in sorted(blank.intersection(_LIKE_LABELS)):
        others = [label for label in axis.labels[:1000] if label not in _MARKERS]
        alike = sum(bool(re.fullmatch(_LIKE_LABELS[marker], label)) for label in others)
        if 2 * alike > len(others) and marker.casefold() not in given:
            blank.discard(marker)
            notes.warn(f"{marker!r} was kept as a label. If it is none, list it in missing_values.")
    if given:
        blank |= {label for label in axis.labels if label.casefold() in given}
    return axis.mapped(lambda label: None if label in blank else label) if blank else axis


def warn_of_spellings(labels: Labels, axis: str, notes: Notes) -> None:
    """Point out labels that are probably slips, which are still kept as they are."""
    if _are_plain_numbers(labels):
        return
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
