"""What members, or groups of anonymous shoppers, bought: how much, how often and when."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from rnmf.core.arrays import Floats, Integers, Matrix
from rnmf.core.matrices import find_places, stored_places
from rnmf.core.timeline import Timeline

MOST_TIMES = 400
"""An undated amount counts as no more purchases than this, or litres of fuel would lead a shop."""
OLD_WEIGHT = 0.4
"""The part of a purchase's weight that does not fade with age."""
MARKED_LIFT, FEWEST_WITNESSES = 1.25, 3
"""An offer's reason needs this lift in the till, from at least this many members or lines."""
TINY = 1e-30


@dataclass(frozen=True, eq=False)
class Purchases:
    """Shoppers x items. Its other arrays have a value for each entry that `amounts` stores."""

    amounts: sparse.csr_array
    times: Floats
    """The number of lines or, where there are no dates, an estimate of it."""
    timeline: Timeline | None = None
    entries: Integers | None = None
    """The entry of `amounts` that each one of the timeline belongs to."""

    @classmethod
    def of(cls, matrix: Matrix, timeline: Timeline | None, unit: float | None = None) -> Self:
        """Keep the positive cells, and only their dates. `unit` defaults to the matrix's own."""
        amounts = sparse.csr_array(matrix, dtype=np.float64, copy=True)
        amounts.data[~(amounts.data > 0)] = 0
        amounts.eliminate_zeros()
        amounts.sort_indices()
        if timeline is not None:
            places = timeline.rows.astype(np.int64) * amounts.shape[1] + timeline.columns
            entries, found = find_places(stored_places(amounts), places)
            if found.any():
                timeline, entries = timeline.where(found), entries[found]
                times = np.bincount(entries, timeline.lines, amounts.nnz).clip(1)
                return cls(amounts, times, timeline, entries)
        return cls(amounts, (amounts.data / (unit or find_unit(amounts))).clip(1, MOST_TIMES))

    def count_like(self, members: "Purchases") -> Self:
        """Turn groups' undated totals into purchases, by what one of each item is for members."""
        if self.timeline is not None:
            return self
        unit = find_unit(members.amounts)
        sizes = (members.by_item(members.amounts.data) + unit) / (
            members.by_item(members.times) + 1
        )
        return replace(self, times=self.amounts.data / sizes[self.items])

    def take(self, shoppers: Integers) -> Self:
        """Give these rows, which may repeat, in this order."""
        numbered = self.as_matrix(np.arange(len(self.times)), np.int64)[shoppers]
        layout, old = (numbered.indices, numbered.indptr), numbered.data
        amounts = sparse.csr_array((self.amounts.data[old], *layout), numbered.shape)
        if self.timeline is None or self.entries is None:
            return type(self)(amounts, self.times[old])
        wanted = np.zeros(len(self.times), bool)
        wanted[old] = True
        kept = np.flatnonzero(wanted[self.entries])
        shape = len(self.times), len(self.entries)
        dates = sparse.csr_array((np.ones(len(kept), bool), (self.entries[kept], kept)), shape)[old]
        entries = np.repeat(np.arange(len(old)), np.diff(dates.indptr))
        timeline = Timeline._make(part[dates.indices] for part in self.timeline)
        rows = np.repeat(np.arange(len(shoppers)), np.diff(numbered.indptr))[entries]
        return type(self)(amounts, self.times[old], timeline._replace(rows=rows), entries)

    def of_items(self, kept: NDArray[np.bool_]) -> Self:
        """Leave out the purchases of the other items."""
        stays = kept[self.items]
        amounts = self.as_matrix(self.amounts.data * stays, np.float64).copy()
        amounts.eliminate_zeros()
        if self.timeline is None or self.entries is None or not stays[self.entries].any():
            return type(self)(amounts, self.times[stays])
        dated = stays[self.entries]
        entries = np.cumsum(stays)[self.entries[dated]] - 1
        return type(self)(amounts, self.times[stays], self.timeline.where(dated), entries)

    @property
    def items(self) -> Integers:
        items: Integers = self.amounts.indices
        return items

    @cached_property
    def shoppers(self) -> Integers:
        return np.repeat(np.arange(self.amounts.shape[0]), self.breadths)

    @cached_property
    def breadths(self) -> Integers:
        """How many different items each shopper bought."""
        return np.asarray(np.diff(self.amounts.indptr))

    @cached_property
    def buyers(self) -> Integers:
        """How many shoppers bought each item."""
        return np.bincount(self.items, minlength=self.amounts.shape[1])

    @cached_property
    def first_days(self) -> Integers:
        """The day of each entry's first purchase. Without dates, it is after every day."""
        days = np.full(len(self.times), np.iinfo(np.int32).max)
        if self.timeline is not None and self.entries is not None:
            np.minimum.at(days, self.entries, self.timeline.days.astype(days.dtype))
        return days

    def by_item(self, values: Floats) -> Floats:
        return np.bincount(self.items, values, self.amounts.shape[1]).astype(np.float64)

    def by_shopper(self, values: Floats) -> Floats:
        return np.bincount(self.shoppers, values, self.amounts.shape[0]).astype(np.float64)

    def as_matrix(self, values: Floats | Integers, dtype: type = np.float32) -> sparse.csr_array:
        layout = self.amounts.indices, self.amounts.indptr
        return sparse.csr_array((values.astype(dtype, copy=False), *layout), self.amounts.shape)

    def fade(self, last_day: int, half_life: float) -> Floats | None:
        """Give `times`, with each line halved for every `half_life` days of its age."""
        if self.timeline is None or self.entries is None or not half_life:
            return None
        faded = fade_lines(self.timeline, last_day, half_life)
        return np.bincount(self.entries, faded, len(self.times)).astype(np.float64)


def join_timelines(*parts: Purchases) -> Timeline | None:
    dated = [part.timeline for part in parts if part.timeline]
    return Timeline._make(map(np.concatenate, zip(*dated, strict=True))) if dated else None


def fade_lines(timeline: Timeline, last_day: int, half_life: float) -> Floats:
    faded: Floats = timeline.lines * np.exp2((timeline.days - last_day).clip(max=0) / half_life)
    return faded


def find_unit(amounts: sparse.csr_array) -> float:
    """Give the amount of one purchase. Most of what people buy, they buy once."""
    return float(np.quantile(amounts.data, 0.25, method="lower")) if amounts.nnz else 1.0


def find_positions(listed: Integers, count: int) -> Integers:
    """Give each of `count` items its place in `listed`, or -1."""
    positions = np.full(count, -1)
    positions[listed] = np.arange(len(listed))
    return positions


def to_shares(values: Floats) -> Floats:
    """Scale along the last axis to a sum of 1. Zeros stay zeros."""
    shares: Floats = values / np.maximum(values.sum(axis=-1, keepdims=True), TINY)
    return shares
