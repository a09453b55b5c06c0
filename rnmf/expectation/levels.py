"""The level of the time: typical values that follow a lasting change but not a few odd days."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from rnmf.core.arrays import Floats
from rnmf.core.steps import report_step
from rnmf.expectation.history import History
from rnmf.expectation.smoothing import DistinctLines, smooth_days
from rnmf.expectation.threads import map_threads
from rnmf.expectation.typical import typical_values

PADDING = 5
"""Counts added to a day's total before its logarithm is taken, so that a few counts say little."""
LEAST_COVERAGE = 0.25
"""A day's total is unknown if its observed slots usually hold less than this share of it."""
_ODD_DAY = 5
"""In median absolute departures from the level. Such a day does not shape what is typical."""
_VALUES_AT_ONCE = 4_000_000
_CELLS_IN_BATCH = 400_000


class DailyTotals(NamedTuple):
    """Regions x days."""

    totals: Floats
    """Scaled up for the missing slots. NaN where too many are missing."""
    coverage: Floats
    """The share of a usual day's counts that falls in the observed slots."""


def batch_regions(counts: Floats, size: int = 0) -> list[slice]:
    """Split the regions into equal runs that are small enough to work on with many copies.

    `size` is the number of values that a region takes, if that is more than its cells.
    """
    batches = -(-len(counts) * max(size, counts[0].size, 1) // _CELLS_IN_BATCH)
    # An odd one out would leave the other thread idle.
    step = -(-len(counts) // (batches + batches % 2 * (batches > 1)))
    return [slice(start, start + step) for start in range(0, len(counts), step)]


def take_median(values: Floats) -> Floats:
    """Give the median along the last axis of all but NaN. It is much faster than `nanmedian`."""
    ordered = np.sort(values, axis=-1)
    count = np.count_nonzero(ordered == ordered, axis=-1, keepdims=True)
    low, high = (np.take_along_axis(ordered, at, -1) for at in ((count - 1) // 2, count // 2))
    return np.asarray((low + high)[..., 0] / 2)


def run_median(values: Floats, width: int, causal: bool = False) -> Floats:
    """Give the median of the `width` values around each one, or with `causal` before it.

    At either end the window stops moving. Unlike a mean, it leaves a step as sharp as it was.
    """
    length = values.shape[-1]
    lines = values.reshape(-1, length)
    if causal:
        lines = np.hstack([np.full((len(lines), width), np.nan, lines.dtype), lines[:, :-1]])
        starts = np.arange(length)
    else:
        width = min(width, length)
        starts = np.clip(np.arange(length) - width // 2, 0, length - width)
    parts = np.array_split(lines, min(-(-lines.size * width // _VALUES_AT_ONCE), len(lines)))
    medians = np.vstack([take_median(sliding_window_view(part, width, 1)) for part in parts])
    return medians[:, starts].reshape(values.shape)


def run_weekday_median(values: Floats, week: int, weeks: int, causal: bool = False) -> Floats:
    """Do the same for each weekday apart, where `week` columns make a week."""
    medians = np.empty_like(values)
    for weekday in range(min(week, values.shape[-1])):
        medians[..., weekday::week] = run_median(values[..., weekday::week], weeks, causal)
    return medians


def carry_forward(values: Floats, start: Floats | float) -> Floats:
    """Replace each NaN in a line by the last number before it, or else by the line's `start`."""
    last = np.maximum.accumulate(np.where(np.isnan(values), 0, np.arange(values.shape[1])), axis=1)
    carried = np.take_along_axis(values, last, 1)
    return np.where(np.isnan(carried), start, carried)


def count_week(step: int) -> int:
    """Give the columns after which the weekday repeats."""
    return 7 if step == 1 else 1


def count_fewest_columns(step: int) -> int:
    """Give the columns that it takes to tell what is usual: each weekday twice, or eight weeks."""
    return 14 if step == 1 else 8


def count_level_columns(step: int) -> int:
    """Give the columns whose median is the level. A change that fills half of them moves it."""
    return 29 if step == 1 else 7


def share_slots(counts: Floats) -> Floats:
    """Give each slot's usual share of its region's day, regions x slots x 1."""
    # The mean of roots is little moved by a few absurd values.
    roots = _reduce(lambda at: np.fmax(np.sqrt(counts[at] + 0.01), 0).sum(2), counts)
    usual = np.square(roots / np.maximum(np.count_nonzero(counts == counts, axis=2), 1)) + 1e-9
    return np.asarray(usual / usual.sum(1, keepdims=True), np.float32)[..., None]


def add_slots(counts: Floats) -> Floats:
    """Give regions x days of the sums of the observed cells."""
    return _reduce(lambda at: np.fmax(counts[at], 0).sum(1), counts)


def total_days(counts: Floats, shares: Floats) -> DailyTotals:
    coverage = _reduce(lambda at: (shares[at] * (counts[at] == counts[at])).sum(1), counts)
    known = np.where(coverage < LEAST_COVERAGE, np.nan, coverage)
    return DailyTotals(add_slots(counts) / known, coverage)


def _reduce(function: Callable[[slice], Floats], counts: Floats) -> Floats:
    return np.concatenate([function(at) for at in batch_regions(counts)])


def shrink_unit(totals: Floats, step: int) -> float:
    """Give the factor on a unit in which days' totals are far steadier than counts can be."""
    now, before = totals[:, count_week(step) :], totals[:, : -count_week(step)]
    busy = now + before > 10
    # For Poisson counts, the median of these is 0.45.
    dispersions = np.square((now - before)[busy]) / (now + before)[busy]
    return float(np.clip(10 * np.median(dispersions), 0.01, 1)) if busy.any() else 1.0


def weigh_slots(slots: int, hours: float) -> Floats:
    """Give the matrix that averages a day's slots with those about `hours` from them."""
    lags = np.abs(np.subtract.outer(np.arange(slots), np.arange(slots))) * 24 / slots
    weights = np.exp(-np.minimum(lags / hours, 30))
    return np.asarray(weights / weights.sum(1, keepdims=True), np.float32)


def steady_values(history: History, first_new: int | None = None, by_clock: bool = True) -> Floats:
    """Give `typical_values` around a running median of each region's days, without odd days.

    With `first_new`, no day from that column on has a say in an earlier day or in itself,
    but for a region's very first. `by_clock` says that the slots are times of day, in order.
    """
    typical, batches = np.empty(history.counts.shape, np.float32), batch_regions(history.counts)

    def write(at: slice) -> None:
        report_step("finding typical values", at.start, len(typical))
        typical[at] = _steady_values(history.with_counts(history.counts[at]), first_new, by_clock)

    map_threads(write, batches)
    return typical


def _steady_values(history: History, first_new: int | None, by_clock: bool) -> Floats:
    causal, week = first_new is not None, count_week(history.step)
    shares = share_slots(history.counts[:, :, :first_new])
    logs = np.log(total_days(history.counts, shares).totals + PADDING)
    earliest = np.cumsum(logs == logs, 1) <= (1 if causal else count_level_columns(history.step))
    first = take_median(np.where(earliest, logs, np.nan))[:, None]
    first = np.nan_to_num(first, nan=np.log(PADDING))
    usual = take_median(logs[:, :first_new])[:, None]
    usual = np.where(np.isnan(usual), first, usual)

    # A week's median holds every weekday once, so it needs no weekday's factor.
    weekdays = run_weekday_median(logs - run_median(logs, week, causal), week, 9, causal)
    logs -= np.nan_to_num(weekdays) * (week > 1)
    width = max(week, 3) if causal else count_level_columns(history.step)
    level = carry_forward(run_median(logs, width, causal), first)
    departures = np.abs(logs - level)
    ordinary = run_median(departures, 57, causal) + np.exp(-level / 2) / 4
    odd = departures > _ODD_DAY * np.where(np.isnan(ordinary), np.inf, ordinary)

    scale, padding = np.exp(level - usual)[:, None], PADDING * shares
    steady = np.where(odd[:, None], np.nan, (history.counts + padding) / scale)
    typical = typical_values(history.with_counts(steady), causal)
    if by_clock and week > 1 and steady.shape[1] > 1:
        typical = _borrow_detail(typical, steady, history.weekdays > 4, causal)
    return np.asarray(np.maximum(typical * scale - padding, 0), np.float32)


def _borrow_detail(
    typical: Floats, counts: Floats, weekend: NDArray[np.bool_], causal: bool
) -> Floats:
    """Take much of the detail from slot to slot from all working days, or all weekend days.

    One weekday's few weeks give the broad course of its day well, and the detail noisily.
    """
    means, mask, counts = (
        np.empty_like(typical),
        DistinctLines(counts == counts),
        np.fmax(counts, 0),
    )
    for alike in (weekend, ~weekend):
        sums, days = (
            smooth_days(each * alike, 15, 1, causal, False) for each in (counts, mask.lines)
        )
        np.copyto(means, sums / mask.spread(days + 1e-9) + 1e-3, where=alike)
    near = weigh_slots(typical.shape[1], hours=1.5)
    return np.asarray(0.4 * typical + 0.6 * means * (near @ typical) / (near @ means))
