"""Weighted sums over nearby days and slots, in time linear in the number of cells."""

from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rnmf.core.arrays import Floats

_BLOCK = 96
_MANY_VALUES = 50_000
"""From so many, it pays to take each weekday apart and skip the weights that are zero."""
_REACH = 6
"""In multiples of tau. Further weights, below 0.25%, are left out."""


def smooth_days(
    values: Floats,
    tau: float,
    stride: int = 1,
    causal: bool = False,
    own: bool = True,
    between: float = 0,
) -> Floats:
    """Sum along the last axis with weights exp(-lag / tau), over lags that `stride` divides.

    With `causal` no later day counts, and without `own` the day itself does not. The other
    lags count with the weight `between`, which fades over `stride` days.
    """
    length = values.shape[-1]
    reach = min(max(int(_REACH * tau), stride), length)
    lines = values.reshape(-1, length)
    lines = lines if lines.dtype.kind == "f" else lines.astype(np.float32)
    sums = np.empty_like(lines)
    if stride > 1 and not between and reach > _BLOCK and lines.size > _MANY_VALUES:
        for first in range(stride):
            apart = np.ascontiguousarray(lines[:, first::stride])
            sums[:, first::stride] = smooth_days(apart, tau / stride, 1, causal, own)
        return sums.reshape(values.shape)
    band = _weigh_band(tau, stride, causal, own, between, reach, lines.dtype.char)
    for start in range(0, length, _BLOCK):
        stop = min(start + _BLOCK, length)
        low, high = max(start - reach, 0), min(stop + reach * (not causal), length)
        part = band[low - start + reach : high - start + reach, : stop - start]
        np.matmul(lines[:, low:high], part, out=sums[:, start:stop])
    return sums.reshape(values.shape)


@lru_cache(32)
def _weigh_band(
    tau: float, stride: int, causal: bool, own: bool, between: float, reach: int, kind: str
) -> Floats:
    """Row i, column j weighs day i - `reach` of a block for its day j."""
    lags = np.arange(-reach - _BLOCK, reach + _BLOCK + 1)
    used = (np.abs(lags) <= reach) & ((lags != 0) | own) & ((lags <= 0) | (not causal))
    on, off = (np.exp(-np.minimum(np.abs(lags) / each, 30)) for each in (tau, stride))
    weights = (used * np.where(lags % stride == 0, on, between * off)).astype(kind)
    return np.asarray(weights[np.arange(2 * reach + _BLOCK)[:, None] - np.arange(_BLOCK) + _BLOCK])


class DistinctLines:
    """The lines along the days of a regions x slots x days mask that differ within their region.

    Most gaps take whole days, so sums over the mask need be taken for few of a region's slots.
    """

    def __init__(self, mask: NDArray[np.bool_]) -> None:
        own = (mask != mask[:, :1]).any(2)
        own[:, 0] = True
        numbers = own.cumsum().reshape(own.shape) - 1
        self.lines, self.regions = mask[own], np.nonzero(own)[0]
        self._numbers = np.where(own, numbers, numbers[:, :1])

    def spread(self, lines: NDArray[Any]) -> NDArray[Any]:
        """Give each region and slot its line."""
        return np.asarray(lines.take(self._numbers, 0))


def smooth_slots(values: Floats, tau: float) -> Floats:
    """Do the same along the clock, across midnight. The last two axes are slots and days."""
    slots, reach = values.shape[-2], int(_REACH * tau)
    if reach <= slots <= _BLOCK:
        # Few slots are quicker to weigh where they lie than to lay out along the clock.
        lags = np.abs(np.arange(slots)[:, None] - np.arange(-reach, slots + reach))
        weights = np.where(lags <= reach, np.exp(-np.minimum(lags / tau, 30)), 0)
        before, same, after = np.hsplit(weights.astype(np.float32), [reach, reach + slots])
        near, evening = same @ values, slice(slots - reach, None)
        near[..., :reach, 1:] += before[:reach] @ values[..., evening, :-1]
        near[..., evening, :-1] += after[evening] @ values[..., :reach, 1:]
        return np.asarray(near)
    by_day = np.swapaxes(values, -1, -2)
    sums = smooth_days(by_day.reshape(*values.shape[:-2], -1), tau)
    return np.ascontiguousarray(np.swapaxes(sums.reshape(by_day.shape), -1, -2))
