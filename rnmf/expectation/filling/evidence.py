"""Several estimates of each missing cell, and what tells how far each can be trusted there."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np
from scipy import sparse

from rnmf.core.arrays import Floats, Integers
from rnmf.expectation.filling.hiding import Mask
from rnmf.expectation.filling.kriging import plan_kriging
from rnmf.expectation.history import History
from rnmf.expectation.levels import count_week
from rnmf.expectation.regression import OtherRegions
from rnmf.expectation.smoothing import smooth_days, smooth_slots
from rnmf.expectation.threads import side_by_side
from rnmf.expectation.typical import typical_values

ROOT_OFFSET = 0.4
"""The root of a count plus this has nearly the same variance at every size (Anscombe, 1948)."""
_PARTS_OF_DAY = 8
_PRIOR_COUNTS = 5
_NEAR_DAYS = 14
"""Much further than this from its own counts, a region follows the level of the others."""


class Evidence(NamedTuple):
    """A line for each cell that was asked about."""

    estimates: Floats
    """Cells x estimates, as square roots. The first two are kriged."""
    context: Floats
    """Cells x measures of how much was observed around it, and of how noisy that was."""


class Start(NamedTuple):
    """A first guess at every cell."""

    typical: Floats
    pooled: Floats
    """Counts, in which the regions share one weekly profile."""
    roots: Floats
    """The observed ones, and those of `typical` in the gaps."""


def gather_evidence(
    history: History, start: Start, places: Integers, rounds: int
) -> tuple[Evidence, Floats]:
    """Estimate the missing cells at these flat positions. Also give all roots, those kriged."""
    gaps = np.isnan(history.counts)
    wanted = np.bincount(places % gaps.shape[2], minlength=gaps.shape[2]) > 0
    kriged, tiles = plan_kriging(start.roots, gaps, history, rounds, wanted)
    simple = side_by_side(*tiles, lambda: _SimpleEstimates(history, start, gaps, places))[-1]
    estimates = [kriged.steady.take(places), kriged.alike.take(places), *simple.estimates]
    # Whole columns are worked on, so each is kept together in memory.
    return Evidence(np.stack(estimates).T, np.stack(simple.context).T), kriged.alike


class _SimpleEstimates:
    """The columns of `Evidence`, but for the kriged ones. Each step corrects the one before."""

    def __init__(self, history: History, start: Start, gaps: Mask, places: Integers) -> None:
        self._places, self._seen = places, (~gaps).astype(np.float32)
        self._region, self._slot, self._day = np.unravel_index(places, gaps.shape)
        self._noise = np.sqrt(1 + 0.03 * start.typical)
        self.estimates: list[Floats] = []
        self.context = [self._seen.mean(0)[self._slot, self._day]]
        found = self._follow_other_days(start, count_week(history.step))
        found += self._follow_other_regions(start.roots, found, gaps, history.neighbours)
        self._follow_own_hours(start.roots, found)

    def _follow_other_days(self, start: Start, week: int) -> Floats:
        """Give the roots that the same slot on other days suggests, without the odd ones."""
        places, found = self._places, np.sqrt(start.typical + ROOT_OFFSET)
        base = found.take(places)
        self.estimates += [base, np.sqrt(start.pooled.take(places) + ROOT_OFFSET)]
        self.context.append(np.log(found.mean((1, 2)))[self._region])
        residuals = (start.roots - found) / self._noise
        weights = _weigh_robustly(residuals, self._seen)
        residuals *= weights
        for tau, stride, share in ((30.0, week, 0.5), (2, 1, 0.2)):
            support, change = (
                smooth_days(each, tau, stride, own=False) for each in (weights, residuals)
            )
            self.context.append(np.log1p(support.take(places)))
            support += 0.3
            change *= np.divide(self._noise, support, out=support)
            self.estimates.append(base + change.take(places))
            found += np.multiply(share, change, out=change)
            del support, change
        return np.asarray(found)

    def _follow_other_regions(
        self, roots: Floats, steady: Floats, gaps: Mask, neighbours: sparse.csr_array | None
    ) -> Floats:
        """Give what the other regions at the same moment add to the `steady` roots."""
        places, seen, moment = self._places, self._seen, (self._slot, self._day)
        here, residuals = steady.take(places), (roots - steady) * seen
        excess, due = residuals * steady, steady**2 * seen
        changes = [(excess.sum(0) / (due.sum(0) + 3))[moment]]
        if neighbours is not None:
            graph = (neighbours > 0).astype(np.float32)
            above, below = (
                (graph @ each.reshape(len(each), -1)).take(places) for each in (excess, due)
            )
            changes.append(above / (below + 3))
        del excess, due
        unrest = (np.einsum("rsd,rsd->sd", residuals, residuals) + 1) / (seen.sum(0) + 3)
        self.context.append(np.log(unrest)[moment])
        others = OtherRegions.fit(residuals)
        for _ in range(2):
            np.copyto(residuals, others.predict(residuals), where=gaps)
        local = _regress_by_time_of_day(residuals)
        self.estimates += [here, here + residuals.take(places), here + local.take(places)]
        self.estimates += [here * (1 + change) for change in changes]
        return local

    def _follow_own_hours(self, roots: Floats, found: Floats) -> None:
        """Add what the others leave unexplained in the region's own hours and days around."""
        places, seen, slots = self._places, self._seen, roots.shape[1]
        explained, noise = found.take(places), self._noise.take(places)
        left = (roots - found) * seen / self._noise
        for tau in (0.5, max(slots / 16, 1)):
            support, change = (smooth_slots(each, tau).take(places) for each in (seen, left))
            self.estimates.append(explained + noise * change / (support + 0.1 * tau))
            self.context.append(support / (2 * tau))
        daily_left, daily_seen, days = left.sum(1), seen.sum(1), (self._region, self._day)
        for tau in (0.7, 5):
            support, change = (
                smooth_days(each, tau)[days] / slots for each in (daily_seen, daily_left)
            )
            self.estimates.append(explained + noise * change / (support + 0.05))
            self.context.append(support / (2 * tau))
        sizes = np.abs(left, out=left)
        by_slot = (sizes.sum(2) + 0.3) / (seen.sum(2) + 1)
        by_day = (smooth_days(sizes.sum(1), 3) + 0.3) / (smooth_days(daily_seen, 3) + 1)
        self.context.append(np.log(by_slot + 0.02)[self._region, self._slot])
        self.context.append(np.log(by_day + 0.02)[days])


def find_start(history: History) -> Start:
    """The typical values lean on the pooled ones where few counts stand behind them.

    Both are scaled by how busy each day was in the regions that observed it.
    """
    missing = np.isnan(history.counts)
    counts, seen = np.fmax(history.counts, 0), (~missing).astype(np.float32)
    kinds = np.equal.outer(history.weekdays, np.unique(history.weekdays)).astype(np.float32)
    totals, daily = counts @ kinds, counts.sum((0, 1))

    def scale_days(values: Floats) -> Floats:
        """Give each day's counts over these values. A lost day follows the days around."""
        sums = np.stack([daily, np.einsum("rsd,rsd->d", values, seen)])
        above, below = sums + 0.01 * smooth_days(sums, 3) + 30
        return np.asarray(above / below)

    cells = seen @ kinds
    support = np.minimum(cells, 8) * (cells.sum(2, keepdims=True) > 1)
    pooled = _pool_profiles(totals, cells)
    # A region that was observed in a busy season alone is not that busy all year.
    cells = seen @ (kinds * scale_days(pooled @ kinds.T)[:, None])
    pooled = _pool_profiles(totals, cells)
    trust = support * pooled / (support * pooled + _PRIOR_COUNTS)
    lasting = (pooled + trust * (totals / (cells + 1e-6) - pooled)) @ kinds.T
    typical = typical_values(history, rough=lasting)
    typical *= trust @ kinds.T
    typical += ((1 - trust) * pooled) @ kinds.T
    pooled = pooled @ kinds.T
    near = smooth_days(seen.mean(1), _NEAR_DAYS)[:, None]
    if (far := 1 / (1 + near**2)).max() > 0.1:
        lasting *= scale_days(lasting)
        typical += far * (lasting - typical)
    typical *= scale_days(typical)
    roots = np.sqrt(np.where(missing, typical, counts) + ROOT_OFFSET)
    pooled *= scale_days(pooled)
    return Start(typical, pooled, roots)


def _pool_profiles(totals: Floats, cells: Floats) -> Floats:
    """Fit proportions: to slots, regions, kinds of day, the city's week and each own profile."""
    pooled = np.ones_like(totals)
    for axes, prior in (((0, 2), 1e-3), ((1, 2), 1e-3), ((0, 1), 1), ((0,), 10), ((2,), 10)):
        above, below = (each.sum(axes, keepdims=True) for each in (totals, pooled * cells))
        pooled *= (above + prior) / (below + prior)
    return pooled


def _weigh_robustly(residuals: Floats, seen: Floats) -> Floats:
    """Give little weight to odd days and to odd cells, and none to missing ones."""
    squares = residuals**2
    unrest = (squares.sum((0, 1)) + 1e-3) / (seen.sum((0, 1)) + 1e-3)
    by_day = 1 / (1 + (unrest / (2 * np.median(unrest))) ** 2)
    usual = (np.abs(residuals).sum((1, 2)) + 1) / (seen.sum((1, 2)) + 1)
    return np.asarray(seen * by_day / (1 + squares / (3 * usual[:, None, None]) ** 2))


def _regress_by_time_of_day(residuals: Floats) -> Floats:
    """Regress each region on the others, with coefficients for each part of the day."""
    predicted = np.empty_like(residuals)
    slots = residuals.shape[1]
    edges = np.linspace(0, slots, min(_PARTS_OF_DAY, slots) + 1).astype(int)
    for start, stop in pairwise(edges):
        reach = (stop - start + 1) // 2
        around = residuals[:, max(start - reach, 0) : stop + reach]
        others = OtherRegions.fit(around, ridge=0.2)
        predicted[:, start:stop] = others.predict(residuals[:, start:stop])
    return predicted
