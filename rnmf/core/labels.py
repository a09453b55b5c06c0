"""Labels are text, whatever type they arrive in."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence, ValuesView
from numbers import Integral, Real
from typing import TypeVar

from rnmf.core.errors import InputError

Labels = tuple[str, ...]
Value = TypeVar("Value")

JOINT = " | "
"""Stands between the parts of a label that several columns make up."""


def as_label(value: object) -> str:
    """Give the text of a label: 4, 4.0 and "4" are the same, and "007" stays "007"."""
    if isinstance(value, str):
        return str(value)
    if isinstance(value, Real) and not isinstance(value, Integral) and float(value).is_integer():
        return str(int(float(value)))
    return str(value)


def as_labels(values: Iterable[object], field: str) -> Labels:
    """Give the labels of one axis, refusing any that repeats."""
    labels = tuple(map(as_label, values))
    if len(set(labels)) < len(labels):
        repeated = [label for label, count in Counter(labels).items() if count > 1]
        raise InputError(f"{field} must be unique, but these repeat: {examples(repeated)}", field)
    return labels


def numbered(count: int) -> Labels:
    """Give the labels of an axis that has none: "0", "1", ..."""
    return tuple([f"{number}" for number in range(count)])


def is_numbered(labels: Labels) -> bool:
    return labels == numbered(len(labels))


def examples(labels: Sequence[str], most: int = 5) -> str:
    """Quote a few labels for a message."""
    shown = ", ".join(map(repr, labels[:most]))
    return shown if len(labels) <= most else f"{shown} and {len(labels) - most:,} more"


class ByLabel(Mapping[str, Value]):
    """A read-only mapping in which `4` finds the label "4"."""

    def __init__(self, labels: Iterable[str], values: Iterable[Value]) -> None:
        self._values = dict(zip(labels, values, strict=True))

    def __getitem__(self, label: object) -> Value:
        return self._values[as_label(label)]

    def __contains__(self, label: object) -> bool:
        return as_label(label) in self._values

    def __iter__(self) -> Iterator[str]:
        return iter(self._values)

    def __len__(self) -> int:
        return len(self._values)

    def values(self) -> ValuesView[Value]:
        return self._values.values()  # Mapping's own would look each label up.

    def __repr__(self) -> str:
        return f"ByLabel({examples(list(self._values))})"
