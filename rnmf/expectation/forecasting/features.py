"""What the network is told about a cell to come. Most are log ratios to level x profile.

The network's stored weights belong to exactly these features in this order. After any change here,
in `past` or in `analogs`, run `python -m benchmarks.expectation.train_forecaster`.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from rnmf.core.arrays import Floats, Integers
from rnmf.expectation.forecasting.analogs import (
    Namesakes,
    average_like_days,
    regress_on_mornings,
    split_morning,
)
from rnmf.expectation.forecasting.days import ORDINARY, Days
from rnmf.expectation.forecasting.past import Past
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
from rnmf.expectation.levels import take_median
from rnmf.expectation.threads import side_by_side

_LARGEST = 2.0
"""No feature goes further from 0, so that the network is never far from what it has seen."""


class Cells(NamedTuple):
    """Cells to forecast, each from an origin: the first day that is not wholly known."""

    origin: Integers
    day: Integers
    region: Integers
    slot: Integers


class Features:
    """Built from days x regions x slots, of whose last day only `known` slots have passed.

    Every earlier origin is treated alike, as if its first `known` slots had passed.
    """

    def __init__(self, counts: Floats, days: Days, known: int) -> None:
        self.counts, self.days, self.known = counts, days, known
        ordinary = days.names[: len(counts)] == ORDINARY
        self.past = past = Past(counts, days.week, ordinary & ~days.long_weekend[: len(counts)])
        mean = past.level / counts.shape[2]
        self._small = 0.03 * mean + mean / (mean + 0.5)
        """What to add to both sides of a ratio of cells."""
        of_residuals, of_shapes = side_by_side(
            lambda: self._follow_counts(ordinary), self._follow_shape_changes
        )
        self._changes = [*of_shapes, *of_residuals]

    def _follow_counts(self, ordinary: NDArray[np.bool_]) -> list[Floats]:
        """Compare the counts with what was expected. Give the last days' residuals, smoothed."""
        counts, past, known = self.counts, self.past, self.known
        expected = self._follow_named_days()
        self.filled = fill_with(counts, expected)
        self._residuals = log_ratio(self.filled, expected, 1 + self._small[..., None])
        self._residuals.clip(-1.5, 1.5, out=self._residuals)
        self._latest = self._compare_latest_hours(expected)
        if known:
            self._like_days = average_like_days(past, self.filled, known)
            parts = split_morning(known)
            counted, due = (each[..., :known] @ parts for each in (self.filled, expected))
            change = log_ratio(counted, due, past.prior[..., None] / 2 + 1.5).clip(-1.5, 1.5)
            self._regressed = regress_on_mornings(past, change, self._residuals)
            self._regressed = past.over_nearby_slots(self._regressed)
            unlike = self._compare_latest_hours(self._like_days)[..., [1, 3, 4, 6]]
        else:
            self._latest = delay(self._latest * ordinary[:, None, None], 1, 0)
            unlike = np.zeros_like(self._latest[..., :4])
        self._latest = np.concatenate([self._latest, unlike], 2)
        residuals, self._residuals = self._residuals, self._residuals * ordinary[:, None, None]
        self._city_residuals = past.over_city(self._residuals)
        self._plain = np.where(ordinary[:, None, None], self.filled, past.expected)
        """The counts, with what was expected in place of gaps, holidays and events."""
        self._levels, self._idleness, *smoothed = side_by_side(
            self._compare_levels,
            lambda: self._measure_idleness(residuals, ordinary),
            lambda: past.over_nearby_slots(self._residuals),
            lambda: past.over_nearby_slots(_median_of_three_days(self._residuals)),
        )
        return smoothed

    def describe(self, cells: Cells) -> tuple[Floats, Floats]:
        """Give cells x features, and the level x profile that they are to correct."""
        past, (origin, day, region, slot) = self.past, cells
        weekday = day - past.week * ((day - origin) // past.week + 1)
        total = past.level[origin - 1, region] * past.factor[weekday, region]
        base = total * past.shapes.steady[weekday, region, slot] + 1e-12
        effect = self._events.effect(*cells)
        by_cell = [
            *self._compare_profiles(cells, weekday, total, base),
            *self._compare_other_days(cells, base),
            *self._compare_named_days(cells, base),
            np.log(effect),
        ]
        hours = ((day - origin) * self.counts.shape[2] + slot - self.known) * past.hours_per_slot
        soon = np.exp(-hours.clip(0, 60) / 4, dtype=np.float32)
        near = (1 / (1 + day - origin)).astype(np.float32)
        levels, latest = self._levels[origin - 1, region], self._latest[origin, region]
        by_cell += [soon, near, np.log1p(day - origin) / 4, np.log(base + 0.1) / 10]
        by_cell += [np.full_like(soon, each) for each in self._describe_series()]
        parts = (levels, levels[:, :3] * near[:, None], latest, latest[:, :4] * soon[:, None])
        table = np.concatenate([np.array(by_cell, np.float32).T, *parts], 1, dtype=np.float32)
        return table.clip(-_LARGEST, _LARGEST, out=table), base * effect

    def so_far(self) -> Floats:
        """Give today's slots that have passed, with gaps filled at the level of the others."""
        today = np.exp(self._latest[-1, :, 4:5]) * self.filled[-1, :, : self.known]
        return fill_with(self.counts[-1, :, : self.known], today)

    def _describe_series(self) -> tuple[float, ...]:
        _, regions, slots = self.counts.shape
        return (
            self.known / slots / 2,
            min(slots, 48) ** -0.5 / 2,
            regions**-0.5 / 2,
            0.5 / self.past.week,
        )

    def _follow_named_days(self) -> Floats:
        """Give what was expected the evening before, with what was known of that day's event."""
        past, days = self.past, self.days
        self._events = Namesakes(days.events, self.counts, past.expected, past)
        levels = np.broadcast_to(past.level_before[..., None], self.counts.shape)
        self._same_holiday = Namesakes(days.holidays, self.counts, levels, past)
        self._any_holiday = Namesakes(np.minimum(days.holidays, 0), self.counts, levels, past)
        held = np.flatnonzero(days.events[: len(self.counts)] != ORDINARY)
        if not len(held):
            return past.expected
        expected = past.expected.copy()
        day, region, slot = np.ix_(held, *map(np.arange, expected.shape[1:]))
        expected[held] *= self._events.effect(day, day, region, slot)
        return expected

    def _compare_latest_hours(self, expected: Floats) -> Floats:
        """Compare the last half hour, the last hours, the day and the night with what was due."""
        past, slots = self.past, expected.shape[2]
        ago = ((self.known or slots) - 1 - np.arange(slots)) * past.hours_per_slot
        spans = [np.exp(-np.minimum(np.abs(ago) / hours, 14)) for hours in (0.5, 2, 100)]
        spans.append(np.arange(slots) * past.hours_per_slot < 5)
        weights = np.array(spans * (ago >= 0), np.float32).T
        seen = ~np.isnan(self.counts)
        counted, due = ((each * seen) @ weights for each in (self.filled, expected))
        own = log_ratio(counted, due, 3 + 0.002 * past.level_before[..., None]).clip(-2, 2)
        city = np.broadcast_to(past.over_city(own.clip(-1.5, 1.5))[:, None], own.shape)
        evidence = np.log1p(due[..., 1:2]) / 10
        return np.concatenate(
            [own[..., :2], city[..., :2], own[..., 2:], city[..., 2:], evidence], 2
        )

    def _measure_idleness(self, residuals: Floats, ordinary: NDArray[np.bool_]) -> Floats:
        """Tell how far this morning, and the days before it, have leant towards a day off."""
        past = self.past
        off = past.last_day_off(np.arange(len(ordinary)))
        idle = (past.level_before * past.factor[off])[..., None] * past.shapes.steady[off]
        pattern = log_ratio(idle, past.expected, 1 + self._small[..., None])
        size = np.sqrt(past.expected / past.level_before[..., None]) * ~np.isnan(self.counts)
        terms = (1, pattern, residuals, pattern * pattern, pattern * residuals)
        sums = np.stack([past.over_city(size * term) for term in terms], 2)

        def moments(sums: Floats) -> Floats:
            weight, x, y, xx, xy = sums.T / (sums[:, 0] + 1e-9)
            return np.stack([xy - x * y, xx - x * x + 1e-3 * weight], 1)

        today = moments(sums[:, : self.known].sum(1))
        before = delay(running_sum(moments(sums.sum(1)) * ordinary[:, None], 1.5), 1, 0)
        return np.stack([each[:, 0] / (each[:, 1] + 0.02) for each in (today, before)], 1)

    def _follow_shape_changes(self) -> list[Floats]:
        past, shapes, changes = self.past, self.past.shapes, []
        small = (2 / (past.level + 1) + 0.04 / self.counts.shape[2])[..., None]
        self._city_change = past.over_city(log_ratio(shapes.quick, shapes.steady, small / 2))
        for tau in (3, 12):
            change = accumulate(shapes.clipped * past.weights, tau)
            usual = accumulate(past.a_week_before(shapes.steady) * past.weights, tau)
            change += small
            usual += small
            np.log(np.divide(change, usual, out=change), out=change)
            del usual
            changes += [change, past.over_nearby_slots(change)]
        self._smooth_shape = past.over_nearby_slots(shapes.steady)
        return changes

    def _compare_levels(self) -> Floats:
        """Compare quicker and slower levels with the one in use, and tell how settled it is."""
        past, adjusted = self.past, self.past.adjusted
        self._lately = past.over_nearby_slots(_median_of_three_days(self._plain))
        self._slow_level = last_known(running_median(adjusted, 28)) + 0.02 * past.level
        others = [adjusted, delay(adjusted, 1), running_median(adjusted, 3), past.median]
        others += [self._slow_level, running_mean(past.tamed, 14), running_mean(past.tamed, 60)]
        levels = [log_ratio(fill_with(each, past.level), past.level, past.prior) for each in others]
        jumps = log_ratio(adjusted, past.level_before, past.prior).clip(-1, 1)
        city_jumps = past.over_city(np.nan_to_num(jumps))[:, None]

        def miss(guess: Floats) -> Floats:
            errors = self._plain - guess
            return np.asarray(np.abs(errors, out=errors).sum(2))

        missed = miss(past.expected)
        share = missed / (past.expected.sum(2) + self._plain.sum(2) + 3) + 0.005
        unrest = np.log(share / running_median(share, 28))
        # Between Christmas and New Year, say, the last days tell more than the weekday does.
        repeated = miss(delay(self._lately, 1, 0))
        repeating = log_ratio(running_sum(missed, 1.5), running_sum(repeated, 1.5), past.prior)
        own = np.stack(
            [*levels, unrest / 2, np.minimum(unrest, delay(unrest, 1, 0)) / 2, repeating], 2
        )
        city = past.over_city(own.clip(-1, 1))[:, None, [0, 2, 4, 6, 7, 8, 9, 1, 3]]
        swings = [running_mean(np.abs(each), 14) for each in (jumps - city_jumps, jumps)]
        lost = running_mean(np.isnan(adjusted).astype(np.float32), 3) / 2
        age = np.minimum(np.cumsum(past.started, 0, np.float32), 60) / 100
        steadiness = np.stack([*(np.log(each + 0.02) / 5 + 0.4 for each in swings), lost, age], 2)
        slow = (self._slow_level * past.factor)[..., None] * past.shapes.steady
        odd = past.over_city(np.minimum(miss(slow) / (slow.sum(2) + 3), 1)) + 1e-3
        self._oddity = (odd / np.median(odd) / 1.5 - 1).clip(0, 1)
        """How far the whole city was from its usual self on each day."""
        return np.concatenate([own, city.repeat(own.shape[1], 1), steadiness], 2)

    def _compare_profiles(
        self, cells: Cells, weekday: Integers, total: Floats, base: Floats
    ) -> Iterator[Floats]:
        """Other estimates of the slot's share. `weekday` is the last known day like the cell's."""
        past, shapes, eve = self.past, self.past.shapes, cells.origin - 1
        pick = Picker(self.counts, cells)
        share, small = base / total, self._small[eve, cells.region] / total
        steady, quick = np.zeros((2, len(base)), np.float32)
        for back in range(past.week):
            likeness = past.likeness[cells.day % past.week, (eve - back) % past.week]
            steady += likeness * pick(shapes.steady, eve - back)
            quick += likeness * pick(shapes.quick, eve - back)
        yield log_ratio(pick(shapes.quick, weekday), share, small)
        yield log_ratio(pick(self._smooth_shape, weekday), share, small)
        yield log_ratio(steady, share, small)
        yield log_ratio(quick, steady, small)
        yield self._city_change[weekday, cells.slot]
        yield from (pick(change, eve) for change in self._changes)
        yield pick(shapes.scatter, weekday)
        yield np.log(share * self.counts.shape[2] + 0.05) / 5
        yield np.log(past.factor[weekday, cells.region])
        yield past.likeness[cells.day % past.week, eve % past.week]
        lags = (weekday - weeks * past.week for weeks in range(5))
        weeks = np.stack([np.where(at < 0, np.nan, pick(self._plain, at)) for at in lags], 1)
        for earlier in (weeks[:, 0], take_median(weeks[:, :3]), take_median(weeks)):
            yield log_ratio(earlier, base, small * total).clip(-1, 1)
        yield self._city_residuals[weekday, cells.slot]

    def _compare_other_days(self, cells: Cells, base: Floats) -> Iterator[Floats]:
        """The last few days, the day off, days with this morning, and the day a year ago."""
        origin, day, region, slot = cells
        pick, small = Picker(self.counts, cells), self._small[origin - 1, region]
        lately = log_ratio(pick(self._lately, origin - 1), base, small)
        yield lately / 2
        yield lately * self._levels[origin - 1, region, 16].clip(0, 1)
        off = self.past.last_day_off(origin)
        total = self.past.level[origin - 1, region] * self.past.factor[off, region]
        idle = log_ratio(total * pick(self.past.shapes.steady, off), base, small)
        this_morning, days_before = self._idleness[origin].T
        yield from (idle / 3, idle * self.days.holiday[day])
        yield from (this_morning / 2, idle * this_morning * (day == origin))
        yield from (days_before / 2, idle * days_before)
        if self.known:
            today = day == origin
            yield today * log_ratio(pick(self._like_days, origin), base, small)
            yield today * pick(self._regressed, origin)
        else:
            yield from np.zeros((2, len(base)), np.float32)
        year = 52 * self.past.week
        for lag in (year, year + (self.past.week > 1)):
            there = (day >= lag) & (day - lag < origin)
            then = np.where(there, day - lag, 0)
            before = self._slow_level[np.maximum(then - (day - origin) - 1, self.past.week), region]
            growth = (self._slow_level[origin - 1, region] / before).clip(0.3, 3)
            there &= self.past.started[then, region]
            change = there * log_ratio(pick(self._plain, then) * growth, base, small).clip(
                -1.5, 1.5
            )
            yield from (change / 2, change * self._oddity[then])
            yield there * self._city_residuals[then, slot]

    def _compare_named_days(self, cells: Cells, base: Floats) -> Iterator[Floats]:
        """Whether the day is or adjoins a holiday, and the earlier holidays and namesakes."""
        past, (origin, day, region, slot) = self.past, cells
        holiday = np.pad(self.days.holiday, 1)
        yield from (holiday[day + shift] / 2 for shift in range(3))
        yield from (
            self.days.year_end[each] / 2 for each in (day, origin - 1, np.maximum(origin - 7, 0))
        )
        yield self.days.christmas[day] / 2
        yield self.days.assumed[day] / 2
        event = self.days.events[day] != ORDINARY
        yield event / 2
        yield event / (2 + 4 * self._events.before(*cells)[2])
        at = np.flatnonzero(holiday[day + 1])
        origin, day, region, slot = (each[at] for each in cells)
        level, small = past.level[origin - 1, region], self._small[origin - 1, region]
        found = np.zeros((4, len(base)), np.float32)
        for row, earlier in ((0, self._any_holiday), (2, self._same_holiday)):
            counts, levels, days = earlier.before(origin, day, region, slot)
            guess = level * counts / (levels + 1e-9)
            found[row, at] = (days > 0) * log_ratio(guess, base[at], small)
            found[row + 1, at] = days / (2 + 2 * days)
        yield from found


class Picker:
    """Takes the cells' regions and slots from an array, on days of one's choice."""

    def __init__(self, counts: Floats, cells: Cells) -> None:
        self._places = cells.region * counts.shape[2] + cells.slot

    def __call__(self, values: Floats, days: Integers) -> Floats:
        return np.asarray(values.take(np.maximum(days, 0) * values[0].size + self._places))


def _median_of_three_days(values: Floats) -> Floats:
    second, third = delay(values, 1, 0), delay(values, 2, 0)
    return np.maximum(np.minimum(values, second), np.minimum(np.maximum(values, second), third))
