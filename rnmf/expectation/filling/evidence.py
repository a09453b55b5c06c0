"""Several estimates of each missing cell, and what tells how far each can be trusted there."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from rnmf.core.arrays import Floats, Integers
from rnmf.expectation.filling.kriging import krige
from rnmf.expectation.history import History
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
    """Estimate the missing cells at these flat positions. Also give all roots, with gaps kriged."""
    gaps = np.isnan(history.counts).astype(np.float32)
    kriged, (estimates, context) = side_by_side(
        lambda: krige(start.roots, gaps, history, rounds),
        lambda: _estimate_simply(history, start, gaps, places),
    )
    estimates = [kriged.steady.take(places), kriged.alike.take(places), *estimates]
    return Evidence(np.stack(estimates, 1), np.stack(context, 1)), kriged.alike


def _estimate_simply(
    history: History, start: Start, gaps: Floats, places: Integers
) -> tuple[list[Floats], list[Floats]]:
    """Give the columns of `Evidence`, but for the kriged ones."""
    (typical, pooled, roots), seen = start, 1 - gaps
    base = np.sqrt(typical + ROOT_OFFSET)
    region, slot, day = np.unravel_index(places, roots.shape)

    def at(cells: Floats) -> Floats:
        return cells.reshape(-1)[places]

    estimates = [at(base), np.sqrt(at(pooled) + ROOT_OFFSET)]
    context = [seen.mean(0)[slot, day], np.log(base.mean((1, 2)))[region]]

    # The same slot on other days, without the odd ones.
    noise = np.sqrt(1 + 0.03 * typical)
    residuals = (roots - base) / noise
    weights = _weigh_robustly(residuals, seen)
    residuals *= weights
    steady = base.copy()
    for tau, stride, share in ((30.0, 7 if history.step == 1 else 1, 0.5), (2, 1, 0.2)):
        support = smooth_days(weights, tau, stride, own=False)
        change = noise * smooth_days(residuals, tau, stride, own=False) / (support + 0.3)
        estimates.append(at(base) + at(change))
        context.append(np.log1p(at(support)))
        steady += share * change
    here = at(steady)

    # The other regions at the same moment.
    residuals = (roots - steady) * seen
    others = OtherRegions.fit(residuals)
    across = others.predict(residuals + gaps * others.predict(residuals))
    local = _regress_by_time_of_day(residuals + gaps * across)
    excess, due = residuals * steady, seen * steady**2
    estimates += [here, here + at(across), here + at(local)]
    estimates.append(here * (1 + (excess.sum(0) / (due.sum(0) + 3))[slot, day]))
    if history.neighbours is not None:
        graph = (history.neighbours > 0).astype(np.float32)
        near_excess, near_due = (graph @ each.reshape(len(each), -1) for each in (excess, due))
        estimates.append(here * (1 + at(near_excess) / (at(near_due) + 3)))
    unrest = ((residuals**2).sum(0) + 1) / (seen.sum(0) + 3)
    context.append(np.log(unrest)[slot, day])

    # What the others leave unexplained in the region's own hours and days around.
    left, explained = (residuals - local) * seen / noise, here + at(local)
    for tau in (0.5, max(len(roots[0]) / 16, 1)):
        support = at(smooth_slots(seen, tau))
        change = at(smooth_slots(left, tau)) / (support + 0.1 * tau)
        estimates.append(explained + at(noise) * change)
        context.append(support / (2 * tau))
    daily_left, daily_seen = left.sum(1), seen.sum(1)
    for tau in (0.7, 5):
        support = smooth_days(daily_seen, tau) / len(roots[0])
        change = smooth_days(daily_left, tau) / len(roots[0]) / (support + 0.05)
        estimates.append(explained + at(noise) * change[region, day])
        context.append(support[region, day] / (2 * tau))
    sizes = np.abs(left)
    by_slot = (sizes.sum(2) + 0.3) / (seen.sum(2) + 1)
    by_day = (smooth_days(sizes.sum(1), 3) + 0.3) / (smooth_days(daily_seen, 3) + 1)
    context += [np.log(by_slot + 0.02)[region, slot], np.log(by_day + 0.02)[region, day]]
    return estimates, context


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
    trust, pooled = trust @ kinds.T, pooled @ kinds.T
    typical = pooled + trust * (typical_values(history, rough=lasting) - pooled)
    near = smooth_days(seen.mean(1), _NEAR_DAYS)[:, None]
    if (far := 1 / (1 + near**2)).max() > 0.1:
        lasting *= scale_days(lasting)
        typical += far * (lasting - typical)
    typical *= scale_days(typical)
    roots = np.sqrt(np.where(missing, typical, counts) + ROOT_OFFSET)
    return Start(typical, pooled * scale_days(pooled), roots)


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
