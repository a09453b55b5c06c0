"""Lasting shifts: a fortnight that stays far from the five weeks before it."""

from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from rnmf.core.arrays import Floats
from rnmf.expectation.levels import (
    PADDING,
    count_week,
    run_median,
    run_weekday_median,
    take_median,
)

EVERYWHERE = -1
"""Stands for a region where all regions are meant together."""
LEAST_CHANGE = 1.2
"""The ratio, either way, below which no change is called a shift."""
_DEPARTURES = 4
"""A shift is at least this many times a day's median departure from the weeks before."""
_WEEKS_BEFORE = 5
_ECHO_WEEKS = 5
"""For this long the weeks before still hold the old level, so a shift would be found again."""


class Shift(NamedTuple):
    region: int
    day: int
    """The column from which the level is the new one."""
    confirmed: int
    """The column by which that was plain."""
    before: Floats
    """What each day from `day` to `confirmed` would have held at the old level, by region."""
    ratio: float
    """The new level over the old one."""
    score: float
    """The change in standard errors."""


def find_shifts(totals: Floats, step: int = 1, hindsight: bool = True) -> list[Shift]:
    """Find the shifts in regions x days of counts, each once, in order of time.

    One that all regions share is told for `EVERYWHERE`, and not for each. With `hindsight`, a
    change that is over within a month is left out. Without it, no day after `confirmed` counts.
    """
    week = count_week(step)
    weeks = 2 if week > 1 else 4
    if totals.shape[1] < (weeks + 2) * week:
        return []
    usual = run_weekday_median(totals, week, _WEEKS_BEFORE, causal=True)
    usual[:, : 2 * week] = np.nan
    ahead = np.pad(totals, ((0, 0), (0, 2 * weeks * week)), constant_values=np.nan)
    # later[r, k, d] is the day k weeks after day d. All are compared with the weeks before d.
    later = np.stack([ahead[:, k * week :][:, : totals.shape[1]] for k in range(2 * weeks)], 1)
    usual = np.where(np.isnan(later), np.nan, usual[:, None])
    later = np.where(np.isnan(usual), np.nan, later)

    shifts = _scan_lines(later, usual, week, hindsight)
    if len(totals) > 1:
        seen = np.where(np.isnan(later).all(0), np.nan, 1)
        summed = (seen * np.nansum(each, 0, keepdims=True) for each in (later, usual))
        shared = []
        for shift in _scan_lines(next(summed), next(summed), week, hindsight):
            days, before = totals[:, shift.day : shift.confirmed + 1], _level_before(usual, shift)
            both = ~np.isnan(days + before)
            if move_together(days.sum(1, where=both), before.sum(1, where=both)):
                shared.append(shift._replace(region=EVERYWHERE, before=before))
        shifts = shared + [each for each in shifts if not _echoes(each, shared, week)]
    return sorted(shifts, key=lambda shift: (shift.day, shift.region))


def move_together(observed: Floats, expected: Floats) -> bool:
    """Whether half of the change in the sum over regions is left without those that add most."""
    change = np.log((observed.sum() + 1) / (expected.sum() + 1))
    most = int(np.clip(len(observed) // 5, 1, 3))
    rest = np.argsort((observed - expected) * np.sign(change))[:-most]
    left = np.log((observed[rest].sum() + 1) / (expected[rest].sum() + 1))
    return bool(left * change > min(change**2, abs(change)) / 2)


def _scan_lines(later: Floats, usual: Floats, week: int, hindsight: bool) -> list[Shift]:
    changes = np.log((later + PADDING) / (usual + PADDING))
    lines, weeks, length = len(changes), changes.shape[1] // 2, changes.shape[2]
    starts = length - weeks * week + 1
    # Lines x starts x the days from that start, in order.
    windows = sliding_window_view(changes, week, 2)[:, :, :starts].transpose(0, 2, 1, 3)
    soon = windows[:, :, :weeks].reshape(lines, starts, -1)
    change = take_median(soon)
    noise = run_median(np.abs(changes[:, 0]), max(8 * week, 13), causal=True)[:, :starts]
    noise[np.cumsum(~np.isnan(changes[:, 0, :starts]), axis=1) <= max(week, 4)] = np.nan
    # Where most days are empty, so is the median departure.
    noise = np.maximum(noise, 0.01 + 0.7 / (np.nan_to_num(usual[:, 0, :starts]) + PADDING))
    holding = np.count_nonzero(soon * change[..., None] > change[..., None] ** 2 / 2, axis=2)
    needed = np.maximum(0.78 * np.count_nonzero(soon == soon, axis=2), 0.55 * soon.shape[2])
    least = np.maximum(_DEPARTURES * noise, np.log(LEAST_CHANGE))
    found = (np.abs(change) > least) & (holding >= needed)

    # A shift dates from when the days came halfway, or sooner if they were then far out.
    at_line, at_start = np.nonzero(found)
    earlier = changes[at_line[:, None], 0, at_start[:, None] + np.arange(-week, 0)]
    days = np.hstack([earlier, soon[found]]) * np.sign(change[found])[:, None]
    half = np.minimum(np.abs(change) / 2, least)[found][:, None]
    gain = np.nan_to_num(np.clip(days - half, -half, half), nan=-1e-6)
    dates = np.zeros(found.shape, np.int64)
    dates[found] = at_start - week + np.cumsum(gain[:, ::-1], 1)[:, ::-1].argmax(1)
    found &= dates <= np.arange(starts)

    shifts = []
    for line in np.flatnonzero(found.any(1)).tolist():
        told: list[Shift] = []
        passing: list[Shift] = []
        for start in np.flatnonzero(found[line]).tolist():
            size, day = float(change[line, start]), int(dates[line, start])
            confirmed = start + weeks * week - 1
            score = abs(size) / float(noise[line, start]) * np.sqrt(soon.shape[2]) / 2
            shift = Shift(line, day, confirmed, np.zeros(0), float(np.exp(size)), float(score))
            if _echoes(shift, told, week) or _echoes(shift, passing, week, either_way=True):
                continue
            afterwards = take_median(windows[line, start, weeks:].ravel())
            over = hindsight and afterwards * size < size**2 / 2
            shift = shift._replace(before=_level_before(usual[line : line + 1], shift))
            (passing if over else told).append(shift)
        shifts += told
    return shifts


def _level_before(usual: Floats, shift: Shift) -> Floats:
    week = 7 if usual.shape[1] == 4 else 1
    weeks, weekdays = np.divmod(np.arange(shift.confirmed + 1 - shift.day), week)
    return usual[:, weeks, shift.day + weekdays]


def _echoes(shift: Shift, others: list[Shift], week: int, either_way: bool = False) -> bool:
    return any(
        abs(shift.day - other.day) <= _ECHO_WEEKS * week
        and (either_way or (shift.ratio > 1) == (other.ratio > 1))
        for other in others
    )
