"""Finding a caller's labels on a model's axes."""

from collections.abc import Iterable

import numpy as np

from rnmf.core.arrays import Floats, Integers
from rnmf.core.errors import InputError
from rnmf.core.factorization import Factor
from rnmf.core.labels import Labels, as_label, examples
from rnmf.core.positions import locate
from rnmf.core.spelling import spell_like


def require(wanted: Iterable[object], labels: Labels, noun: str, field: str) -> Integers:
    """Give each wanted label's position in `labels`, refusing any that is not there."""
    asked = spell_like(tuple(map(as_label, wanted)), labels)
    positions = locate(asked, labels)
    if unknown := list(dict.fromkeys(asked[at] for at in np.flatnonzero(positions < 0))):
        raise InputError(f"no {noun} {examples(unknown)}; the model has {examples(labels)}", field)
    return positions


def sum_by_column(columns: Iterable[Labels], arrays: Iterable[Floats]) -> Factor:
    """Add regions' arrays, each some figures x its columns, into one line for each label."""
    # Regions with the same columns share one tuple, and their arrays add up without a join.
    sums: dict[int, tuple[Labels, Floats]] = {}
    for labels, values in zip(columns, arrays, strict=True):
        if id(labels) not in sums:
            sums[id(labels)] = labels, np.zeros(values.shape)
        sums[id(labels)][1][...] += values
    every = tuple(dict.fromkeys(label for labels, _ in sums.values() for label in labels))
    summed = np.zeros((len(every), len(values)))
    for labels, values in sums.values():
        summed[locate(labels, every)] += values.T
    return Factor(every, summed)


def check_count(top: int) -> int:
    """Refuse a list length that would silently slice from the wrong end."""
    if not isinstance(top, int | np.integer) or top < 1:
        raise InputError(f"top must be a whole number, 1 or more, not {top!r}", "top")
    return top
