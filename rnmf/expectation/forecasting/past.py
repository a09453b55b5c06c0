"""What was known at the end of each day: levels, weekday factors and the shapes of days.

    count[day, region, slot] is about level[region] x factor[weekday] x shape[weekday, slot]

Each part is an exponentially weighted mean of earlier days whose outliers are clipped, as in robust
Holt-Winters smoothing (Gelper, Fried and Croux, 2010). Because no entry looks at a later day,
every earlier day can serve as the origin of a forecast whose outcome is known.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from rnmf.core.arrays import Floats, Integers
from rnmf.expectation.forecasting.running import (
    accumulate,
    delay,
    fill_with,
    last_known,
    log_ratio,
    running_mean,
    running_median,
    running_sum,
)
from rnmf.expectation.smoothing import smooth_days

_LEVEL_DAYS = 5
_FACTOR_WEEKS = 10
_SHAPE_WEEKS = 12
_QUICK_SHAPE_WEEKS = 3
_CLOSED = 0.05
"""A weekday with less than this share of the mean day says nothing about the level."""


class Shapes(NamedTuple):
    """Shares of a day's total by slot, on days of each day's weekday."""

    steady: Floats
    quick: Floats
    """Forgets within a few weeks."""
    scatter: Floats
    """The mean relative distance of a day from `steady`."""
    clipped: Floats
    """The day's own shares, without outliers."""


class Past:
    """Built from days x regions x slots of counts. `week` is 7, or 1 if a "day" is a week.

    Days that are not `ordinary`, such as holidays, teach it nothing.
    """

    def __init__(self, counts: Floats, week: int, ordinary: NDArray[np.bool_]) -> None:
        self.week = week
        self.hours_per_slot = 24 / counts.shape[2]
        known = ~np.isnan(counts) & ordinary[:, None, None]
        values, seen = np.where(known, counts, 0), known.astype(np.float32)
        rough = _rough_shape(values, seen)
        totals = _day_totals(values, seen, rough)

        self.factor = _weekday_factors(totals, week)
        factor = (self.factor + self.a_week_before(self.factor)) / 2
        self.adjusted = totals / np.where(factor > _CLOSED, factor, np.nan)
        """Each day's total with its weekday's effect taken out. Days x regions, with NaN."""
        self.median = last_known(running_median(self.adjusted, 7))
        room = 0.15 * self.median + 2 * np.sqrt(self.median) + 3
        self.tamed = np.clip(self.adjusted, self.median - room, self.median + room)
        # Corrections multiply, so a silent region keeps a small level from which to come back.
        floor = 0.02 * np.minimum(running_mean(self.adjusted, 60), 10) + 1e-4
        level = running_mean(self.tamed, _LEVEL_DAYS)
        # A mean would take weeks to arrive after a shift that the median has already confirmed.
        self.level = np.clip(level, self.median - room / 2, self.median + room / 2) + floor
        self.prior = 3 + 0.02 * self.level
        """What to add to both sides of a ratio of day totals."""
        self.started = np.logical_or.accumulate(~np.isnan(totals))
        lately = running_sum((~np.isnan(totals)).astype(np.float32), 3)
        say = np.sqrt(self.level) * np.minimum(lately + 1e-4, 1)
        self.say = say / say.sum(1, keepdims=True)
        """Each region's weight in what the whole city did."""

        oddity = log_ratio(self.adjusted, self.median, self.prior)
        oddity /= 0.25 + 2 / np.sqrt(self.level + 1)
        trust = np.nan_to_num(np.minimum(self.adjusted / self.level, 1.5) / (1 + oddity**2))
        self.weights = np.multiply(seen, trust[..., None], out=seen)
        """How much each cell says about shapes: little on odd days and nothing in an outage."""
        totals = np.nan_to_num(totals)[..., None]
        values /= np.maximum(totals, 1e-3)
        self.shapes = self._follow_shapes(values, totals, rough)
        self.level_before = np.concatenate([self.level[:1], self.level[:-1]])
        day = self.level_before * self.a_week_before(self.factor)
        self.expected = self.a_week_before(self.shapes.steady)
        """Level x profile as it stood the evening before."""
        self.expected *= day[..., None]
        self.likeness, self._day_off = self._compare_weekdays()
        """How much each weekday resembles each other one, by position modulo `week`."""

    def last_day_off(self, days: Integers) -> Integers:
        """Give the last Sunday before each day, or whichever day of the weekend is quieter here."""
        return np.asarray(np.maximum(days - 1 - (days - 1 - self._day_off) % self.week, 0))

    def find_drift(self) -> Floats:
        """Give how fast each region's level has lately risen or fallen, as a share a week."""
        recent = self.adjusted[-7 * self.week - 1 : -1]
        medians = running_median(recent, 3 * self.week)
        if len(medians) < 7 * self.week:
            return np.zeros(recent.shape[1], np.float32)
        change = np.nan_to_num(log_ratio(medians[-1], medians[-1 - 4 * self.week], 5))
        return np.asarray(np.minimum(np.abs(change), 0.7) / 4)

    def a_week_before(self, values: Floats) -> Floats:
        """The first week stands in for the one before it."""
        return np.concatenate([values[: self.week], values[: -self.week]])

    def over_city(self, values: Floats) -> Floats:
        """Average days x regions (x anything) over the regions."""
        return np.asarray(np.einsum("dr...,dr->d...", values, self.say))

    def over_nearby_slots(self, values: Floats) -> Floats:
        tau = max(0.7 / self.hours_per_slot, 0.3)
        smooth = smooth_days(values, tau)
        smooth /= smooth_days(np.ones(values.shape[-1], np.float32), tau)
        return smooth

    def _compare_weekdays(self) -> tuple[Floats, int]:
        days = np.arange(len(self.level) - self.week, len(self.level))
        days = days[np.argsort(days % self.week)]
        roots = np.sqrt(self.shapes.steady[days] * (self.level[-1] * self.factor[days])[..., None])
        distances = np.array([((roots - each) ** 2).sum((1, 2)) for each in roots])
        nearest = np.median(np.sort(distances)[:, min(1, self.week - 1)])
        likeness = np.exp(-np.minimum(distances / (2 * nearest + 1e-9), 20))
        np.fill_diagonal(likeness, 0.3)
        weekend = np.argsort(np.median(distances, 1))[-2:]
        day_off = weekend[np.argmin((roots[weekend] ** 2).sum((1, 2)))]
        return (likeness / likeness.sum(1, keepdims=True)).astype(np.float32), int(day_off)

    def _follow_shapes(self, shares: Floats, totals: Floats, rough: Floats) -> Shapes:
        """Go through the weeks. Where counts are few, a weekday leans on the shape of all days."""
        any_day = accumulate(shares * self.weights, 14)
        any_day += 0.05 * rough
        any_day /= running_sum(self.weights, 14) + 0.05
        lean = np.minimum(0.03 + 0.5 * shares.shape[2] / (self.level + 1), 8)[..., None]
        one_count = 1 / (totals + 1)
        shapes = Shapes(np.empty_like(shares), np.empty_like(shares), np.empty_like(shares), shares)
        steady = any_day[: self.week]
        scatter = np.full_like(steady, 0.3)
        sums = np.zeros((4, *steady.shape), np.float32)
        decay = np.exp(-1 / np.repeat([_SHAPE_WEEKS, _QUICK_SHAPE_WEEKS], 2), dtype=np.float32)
        for start in range(0, len(shares), self.week):
            days = slice(start, start + self.week)
            weights, count = self.weights[days], one_count[days]
            steady, scatter = steady[: len(weights)], scatter[: len(weights)]
            sums = sums[:, : len(weights)]
            size = steady + count
            # Nothing is clipped until a few days have shown what is usual.
            room = size * (2.5 * scatter + 2 / (sums[1] * sums[1] * sums[1] + 0.01))
            room += np.sqrt(size * count) + 2 * count
            change = np.minimum(np.maximum(shares[days] - steady, -room), room)
            shares[days] = steady + change
            pace = weights / np.clip(sums[1] + 1, 2, 6.5)
            scatter = scatter + pace * (np.minimum(np.abs(change) / size, 1) - scatter)
            sums *= decay[:, None, None, None]
            sums[::2] += shares[days] * weights
            sums[1::2] += weights
            steady = (sums[0] + lean[days] * any_day[days]) / (sums[1] + lean[days])
            shapes.steady[days], shapes.scatter[days] = steady, scatter
            shapes.quick[days] = (sums[2] + 0.2 * steady) / (sums[3] + 0.2)
        return shapes


def _rough_shape(values: Floats, seen: Floats) -> Floats:
    """Give each region's mean day as shares. The city's stands in where a region has no cells."""
    sums, cells = values.sum(0), seen.sum(0)
    city = (sums.sum(0) + 1e-3) / (cells.sum(0) + 1)
    size = (sums.sum(1) + 1e-3) / (cells @ city + 1e-3)
    mean = (sums + size[:, None] * city) / (cells + 1)
    return np.asarray(mean / mean.sum(1, keepdims=True))


def _day_totals(values: Floats, seen: Floats, rough: Floats) -> Floats:
    """Scale up days with gaps. A day with far less measured than is usual has no total."""
    cover = np.einsum("drn,rn->dr", seen, rough)
    usual = cover.sum(0) / np.maximum(np.count_nonzero(cover, axis=0), 1)
    return np.asarray(values.sum(2) / np.where(cover > 0.4 * usual, cover, np.nan), np.float32)


def _weekday_factors(totals: Floats, week: int) -> Floats:
    """Compare each day with the week that it ends, and average over the same weekdays."""
    values, seen = np.nan_to_num(totals), (~np.isnan(totals)).astype(np.float32)
    above, below = (sum(delay(each, lag, 0) for lag in range(week)) for each in (values, seen))
    mean = np.asarray(above / np.maximum(below, 1))
    mean[: week - 1] = mean[week - 1]
    ratios = (totals + 1) / (mean + 1)
    usual = fill_with(running_median(ratios, 7, week), ratios)
    room = 0.12 * usual + 2 / np.sqrt(mean + 1)
    ratios = np.nan_to_num(np.clip(ratios, usual - room, usual + room))
    sums, weights = (running_sum(each, _FACTOR_WEEKS, week) for each in (ratios, seen))
    city = ((sums * mean).sum(1) + 1e-3) / ((weights * mean).sum(1) + 1e-3)
    lean = 0.05 + 20 / (mean + 1)
    return np.asarray((sums + lean * city[:, None]) / (weights + lean), np.float32)
