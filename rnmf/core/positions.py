"""Positions along an axis. It stands apart from `labels`, which must load without NumPy."""

from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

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


def find_runs(flags: NDArray[np.bool_]) -> tuple[Integers, Integers]:
    """Give where each run of True starts, and the position after its last."""
    edges = np.flatnonzero(np.diff(flags, prepend=False, append=False))
    return edges[::2], edges[1::2]
