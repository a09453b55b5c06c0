"""Joining axes by label. It stands apart from `labels`, which must load without NumPy."""

from collections.abc import Iterable

import numpy as np

from rnmf.core.arrays import Integers
from rnmf.core.labels import Labels
from rnmf.core.spelling import spell_like


def locate(wanted: Iterable[str], labels: Labels) -> Integers:
    """Give each wanted label's position in `labels`, or -1."""
    if isinstance(wanted, tuple) and wanted == labels:
        return np.arange(len(labels), dtype=np.int64)
    position = dict(zip(labels, range(len(labels)), strict=True))
    return np.array([position.get(label, -1) for label in wanted], dtype=np.int64)


def join_labels(wanted: Labels, labels: Labels) -> Integers:
    """The same for the whole axes of two sources, which may spell a label differently."""
    return locate(spell_like(wanted, labels), labels)
