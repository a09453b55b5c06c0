"""Runs of zeros where counts were due, as a dead sensor or a closure leaves them."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from rnmf.core.arrays import Floats, Integers
from rnmf.expectation.levels import (
    add_slots,
    batch_regions,
    carry_forward,
    count_week,
    run_weekday_median,
)
from rnmf.expectation.smoothing import smooth_days
from rnmf.expectation.threads import map_threads

LEAST_EVIDENCE = 10
"""Zeros are called dead once their chance is below e to minus this."""
_BUSY_DAY = 20
"""A day without a count is no chance where this many are usual."""
_CLUMPING = 0.1
"""An hour's count is taken as negative binomial, with variance mean + this x mean^2."""


class Silences(NamedTuple):
    """A run of zeros once for each day that it touches, as far as it had come by then."""

    region: Integers
    start: Integers
    """Slots are counted on from the first day's first."""
    stop: Integers
    score: Floats


def find_silent_days(counts: Floats, step: int) -> NDArray[np.bool_]:
    """Mark regions x days of zeros that say nothing about what is usual.

    They come before a region's first count, or in a run of empty days that took in a busy one.
    """
    totals = np.where(np.isnan(counts).all(1), np.nan, add_slots(counts))
    usual = run_weekday_median(totals, count_week(step), 5, causal=True)
    ended = np.where(totals > 0, 0, np.nan)
    silent = carry_forward(np.where((totals == 0) & (usual >= _BUSY_DAY), 1, ended), 1)
    return np.asarray((silent == 1) & (totals == 0))


def weigh_zeros(expected: Floats, slots: int) -> Floats:
    """Give minus the logarithm of the chance of no count, in one of a day's `slots`."""
    clumping = _CLUMPING * slots / 24
    return np.asarray(np.log1p(clumping * expected) / clumping)


def find_silences(
    counts: Floats, expected: Floats, silent: NDArray[np.bool_], causal: bool
) -> Silences:
    """Score each run of zeros by its chance, as a normal deviate. Missing cells do not end one."""

    def find(at: slice) -> Silences:
        runs = _find_runs(counts[at], expected[at], silent[at], causal)
        return runs._replace(region=runs.region + at.start)

    parts = map_threads(find, batch_regions(counts))
    return Silences(*map(np.concatenate, zip(*parts, strict=True)))


def _find_runs(
    counts: Floats, expected: Floats, silent: NDArray[np.bool_], causal: bool
) -> Silences:
    regions, slots, _ = counts.shape
    evidence = weigh_zeros(expected, slots)
    evidence *= expected.sum(1, keepdims=True) >= _BUSY_DAY / 2
    timeline = counts.transpose(0, 2, 1).reshape(regions, -1)
    region, slot = np.nonzero(timeline == 0)
    run = np.cumsum(timeline > 0, axis=1, dtype=np.int32)[region, slot]
    begins = (np.diff(run, prepend=-1) != 0) | (np.diff(region, prepend=-1) != 0)
    ends = np.flatnonzero(np.roll(begins | (np.diff(slot // slots, prepend=-1) != 0), -1))
    first = np.flatnonzero(begins)[np.cumsum(begins)[ends] - 1]

    def add_up() -> Floats:
        summed = np.append(0, np.cumsum(evidence[cells], dtype=float))
        return np.asarray(summed[ends + 1] - summed[first])

    # Habits only lower the evidence, so they matter only in the slots of runs that have enough.
    cells, suspect = (region, slot % slots, slot // slots), np.zeros((regions, slots), bool)
    runs = np.cumsum(begins)
    within = np.isin(runs, runs[ends[add_up() >= LEAST_EVIDENCE]], kind="table")
    suspect[region[within], cells[1][within]] = True
    quiet = silent[np.nonzero(suspect)[0]]
    evidence[suspect] = _allow_for_habits(evidence[suspect], counts[suspect], quiet, causal)
    score = np.sqrt(2 * np.maximum(add_up(), 0))
    kept = score >= np.sqrt(2 * LEAST_EVIDENCE)
    return Silences(region[ends][kept], slot[first][kept], slot[ends][kept] + 1, score[kept])


def _allow_for_habits(
    evidence: Floats, counts: Floats, silent: NDArray[np.bool_], causal: bool
) -> Floats:
    """Where a slot is often empty, on any day or on its weekday, that is how its counts come."""
    tried = (counts == counts) & ~silent
    for cells, stride in ((tried & (evidence > 2), 1), (tried, 7)):
        empty, times = (
            smooth_days(each, 30, stride, causal, False) for each in (cells & (counts == 0), cells)
        )
        habit = np.maximum(empty - 0.8, 0) / np.maximum(times - 0.8, 0.2)
        evidence = np.minimum(evidence, -np.log(np.minimum(habit, 1) + 1e-30))
    return evidence
