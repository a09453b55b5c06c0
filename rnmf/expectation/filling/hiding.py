"""Observed cells to hide, in the shapes of the real gaps, so that errors on them can be learnt."""

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from rnmf.core.arrays import Floats, Integers

Mask = NDArray[np.bool_]
HIDDEN_SHARE = 0.12


def imitate_gaps(gaps: Mask, regions: int, rng: np.random.Generator) -> Mask:
    """Draw runs of real gaps, and put each at the same time of another day in another region.

    A run that every region lost is lost by every region again. The runs are classed by that and
    by their length, and a rare class gets more than its share, so that it is learnt too.
    """
    _, slots, days = gaps.shape
    classes = []
    for part in _split_lines(gaps):
        starts, lengths = _find_runs(part)
        kinds = np.searchsorted([slots / 12, slots * 0.9, slots * 4], lengths)
        classes += [(len(part), starts[kinds == k], lengths[kinds == k]) for k in np.unique(kinds)]
    shares = np.array([lengths.sum() / height for height, _, lengths in classes]) ** 0.7
    hidden, width = np.zeros((regions, slots * days), bool), slots * days
    for (height, starts, lengths), share in zip(classes, shares / shares.sum(), strict=True):
        height = min(height, regions)
        lengths = np.minimum(lengths, slots * _count_longest(days))
        count = HIDDEN_SHARE * share * height * width / lengths.mean()
        drawn = rng.integers(0, len(starts), int(count + rng.random()))
        first = rng.integers(0, days, len(drawn)) * slots + starts[drawn] % slots
        line = rng.integers(0, height, len(drawn))
        changes = np.zeros((height, width + 1), np.int32)
        np.add.at(changes, (line, first), 1)
        np.add.at(changes, (line, np.minimum(first + lengths[drawn], width)), -1)
        hidden |= changes.cumsum(1, dtype=np.int32)[:, :-1] > 0
    return np.ascontiguousarray(hidden.reshape(regions, days, slots).transpose(0, 2, 1))


def find_remoteness(missing: Mask) -> Floats:
    """Give regions x days: how far each lies from an observed day, in the longest hidden runs."""
    lost = np.asarray(missing.all(1))
    distances = [ndimage.distance_transform_cdt(line) for line in lost]
    return np.array(distances, np.float32) / _count_longest(lost.shape[1])


def count_runs(hidden: Mask) -> float:
    """Give the number of equally long runs that would weigh as these do (Kish's sample size)."""
    sizes = np.concatenate([_find_runs(part)[1] / len(part) for part in _split_lines(hidden)])
    return float(sizes.sum() ** 2 / (sizes @ sizes))


def _count_longest(days: int) -> int:
    return max(days // 12, 1)


def _split_lines(gaps: Mask) -> tuple[Mask, Mask]:
    """Lay the gaps along time: one line for those of every region, then one for each region."""
    lines = gaps.transpose(0, 2, 1).reshape(len(gaps), -1)
    everywhere = np.asarray(lines.all(0, keepdims=True))
    return everywhere, lines & ~everywhere


def _find_runs(lines: Mask) -> tuple[Integers, Integers]:
    """Give the start and the length of each run of True along the rows."""
    edges = np.flatnonzero(np.diff(lines, prepend=False, append=False))
    return edges[::2] % (lines.shape[1] + 1), edges[1::2] - edges[::2]
