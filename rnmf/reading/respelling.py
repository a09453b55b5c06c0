"""One label that is written in several ways: Old Town and OLD  TOWN, or 4 and 4.0."""

import re
import unicodedata
from collections.abc import Callable, Collection

import numpy as np

from rnmf.core.labels import examples
from rnmf.reading.axes import BLANK, Axis
from rnmf.reading.notes import Notes

_WORD = re.compile(r"[^\W\d_]{3}")
_ZERO_FRACTION = re.compile(r"^(-?[0-9]+)\.0+$")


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
