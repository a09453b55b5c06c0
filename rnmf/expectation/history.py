"""Counts laid out on consecutive days, which is what every expected value is worked out from."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from rnmf.core.arrays import Floats, Integers

_SAMPLE = 200_000
_FINEST_UNIT = 1e-4
"""Of the mean value. A finer step between values is rounding, and says nothing about chance."""
_MEAN_MEASUREMENT = 100
"""Values that are not counts are treated like counts with this mean."""


@dataclass(frozen=True, eq=False)
class History:
    """Counts by region, slot and day. Build one with `History.of`."""

    counts: Floats = field(repr=False)
    """Regions x slots x days, as float32 multiples of `unit`. NaN is a missing cell."""
    first_day: int
    """Counted from 1 January 1970."""
    step: int = 1
    """The days from one column to the next: 7 for weekly totals."""
    unit: float = 1.0
    """The size of one count in the data's own units."""
    holidays: tuple[int, ...] = ()
    """Day numbers, which may lie outside the history."""
    neighbours: sparse.csr_array | None = field(default=None, repr=False)
    """The graph's symmetric weights, regions x regions."""
    names: Mapping[int, str] = field(default_factory=dict, repr=False)
    """The name of each holiday and event, by day number."""

    @classmethod
    def of(
        cls,
        values: Floats,
        first_day: int,
        step: int = 1,
        holidays: Iterable[int] = (),
        neighbours: sparse.csr_array | None = None,
        names: Mapping[int, str] | None = None,
    ) -> Self:
        """Take regions x slots x days of values in any unit."""
        unit = find_unit(values)
        counts = np.divide(values, unit, out=np.empty(values.shape, np.float32), dtype=np.float64)
        return cls(counts, first_day, step, unit, tuple(sorted(holidays)), neighbours, names or {})

    def with_counts(self, counts: Floats) -> Self:
        """Give other counts, of any length, from the same first day and in the same unit."""
        return replace(self, counts=counts)

    @cached_property
    def days(self) -> Integers:
        return self.first_day + self.step * np.arange(self.counts.shape[2])

    @cached_property
    def weekdays(self) -> Integers:
        """Monday is 0."""
        return (self.days + 3) % 7

    @cached_property
    def holiday(self) -> NDArray[np.bool_]:
        """Whether each day is a holiday. A whole week never is."""
        return np.isin(self.days, self.holidays if self.step == 1 else ())

    @property
    def whole(self) -> bool:
        """Whether every count is a whole number."""
        return not (np.abs(self.counts - self.counts.round()) > 0.01).any()


def find_unit(values: Floats) -> float:
    """Give the size of one count, so that no answer depends on the unit of measurement.

    It is the step between values, if they have one, and otherwise a share of their mean.
    """
    some = values[..., :: max(values.size // (2 * _SAMPLE), 1)]
    positive = some[some > 0]
    positive = positive if positive.size > _SAMPLE // 2 else values[values > 0]
    if not positive.size:
        return 1.0
    sample = positive[:: -(-positive.size // _SAMPLE)].astype(np.float64)
    distinct, mean = np.unique(sample), float(sample.mean())
    step = float(np.diff(distinct, prepend=0).min())
    # Most values suffice, since counts often come with a few that somebody has interpolated.
    for unit in (step, float(distinct[0]), float(np.median(np.diff(distinct[:50], prepend=0)))):
        if unit > _FINEST_UNIT * mean:
            multiples = sample / unit
            if np.mean(np.abs(multiples - np.round(multiples)) < 0.01) > 0.9:
                return float(sample.sum() / np.round(multiples).sum())
    return mean / _MEAN_MEASUREMENT
