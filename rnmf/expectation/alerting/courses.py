"""The courses that an incident may take within a day: stretches with sharp edges, and swells."""

from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from rnmf.core.arrays import Floats, Integers

_SWELL_HOURS = (1.5, 3)
"""The standard deviations of the bell curves."""
_SWELL_REACH = 1.2
"""In those. A swell is told as the stretch that reaches so far to either side."""


class Courses(NamedTuple):
    starts: Integers
    stops: Integers
    """Of the stretches."""
    swells: Floats
    """Swells x slots."""
    heights: Floats
    """Slots x courses: the stretches, then the swells."""
    told_as: Integers
    """Each course's stretch."""
    means: Floats
    """Slots x courses. Each adds up its stretch, over the root of its width."""
    holds: NDArray[np.bool_]
    """Courses x courses: whether the second's stretch takes in the first's."""

    @property
    def widths(self) -> Floats:
        return (self.stops - self.starts)[self.told_as].astype(np.float32)

    def measure(self, precision: Floats, shape: Floats) -> Floats:
        """Give regions x courses of s' P s, where s is a course times the region's `shape`."""
        starts, stops, slots = self.starts, self.stops, len(self.heights)
        scaled, earlier = (
            precision * shape[:, None] * shape[..., None],
            np.tri(slots + 1, slots, -1, "f"),
        )
        # For a stretch it is the sum of a square, which four running sums give.
        sums = earlier @ scaled @ earlier.T
        sharp = sums[:, stops, stops] + sums[:, starts, starts] - 2 * sums[:, starts, stops]
        smooth = np.einsum("rcs,cs->rc", self.swells @ scaled, self.swells)
        return np.asarray(np.maximum(np.hstack([sharp, smooth]), 1e-3))


@cache
def list_courses(slots: int) -> Courses:
    """Take all stretches up to 8 slots, longer ones more thinly, and swells of a slot or more."""
    widths = sorted({*range(1, 9), 10, 12, 14, 16, 20, 24, 32, 40, slots})
    starts, stops = np.array(
        [(at, at + each) for each in widths for at in range(slots - each + 1)]
    ).T
    spans = [size for hours in _SWELL_HOURS if (size := hours * slots / 24) >= 1]
    bells = [(at + 0.5, size) for size in spans for at in range(0, slots, round(size / 1.5))]
    middles, sizes = np.reshape(bells, (-1, 2)).T[..., None]
    swells = np.exp(
        -np.minimum(((np.arange(slots) + 0.5 - middles) / sizes) ** 2 / 2, 20), dtype="f"
    )
    first, last = ((middles + side * _SWELL_REACH * sizes).clip(0, slots) for side in (-1, 1))
    told_as = np.r_[: len(starts), (np.abs(starts - first) + np.abs(stops - last)).argmin(1)]
    inside = (np.arange(slots)[:, None] >= starts) & (np.arange(slots)[:, None] < stops)
    heights, means = np.hstack([inside, swells.T]), inside / np.sqrt(stops - starts)
    holds = (starts <= starts[:, None]) & (stops >= stops[:, None])
    means = np.ascontiguousarray(means[:, told_as], np.float32)
    return Courses(starts, stops, swells, heights, told_as, means, holds[told_as][:, told_as])
