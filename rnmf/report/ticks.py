"""Where an axis gets its labels: round amounts, round times of day, and dates."""

import math
from collections.abc import Callable, Sequence
from datetime import date
from typing import NamedTuple

import numpy as np

from rnmf.report.wording import brief, fitted

MOST_TICKS = 12
LABEL_STEPS = (1, 2, 3, 4, 6, 12, 18, 24, 36, 48, 72, 96, 144, 288)
"""Steps that fall on round times of day."""
FIRST_MONDAY = 4
"""In days since 1970."""


class Tick(NamedTuple):
    at: float
    text: str


def amount_ticks(
    low: float, high: float, steps: int = 4, spell: Callable[[float], str] = brief
) -> list[Tick]:
    """Give the multiples of 1, 2 or 5 that cut a range into at most `steps` parts."""
    least = (high - low) / steps
    unit = 10.0 ** math.floor(math.log10(least))
    step = next(unit * size for size in (1, 2, 5, 10) if unit * size >= least)
    multiples = range(math.ceil(low / step), math.floor(high / step) + 1)
    return [Tick(step * each, spell(step * each)) for each in multiples]


def label_ticks(labels: Sequence[str], name: Callable[[str], str]) -> list[Tick]:
    """Name evenly spaced positions."""
    least = len(labels) / MOST_TICKS
    roomy = [step for step in LABEL_STEPS if least <= step <= 2 * least + 1] or [int(least) + 1]
    # Halving the ticks for a narrow screen should still leave round ones.
    step = min(roomy, key=lambda step: (len(labels) % step > 0, len(labels) % (8 * step) > 0))
    return [Tick(at, fitted(name(labels[at]), 14)) for at in range(0, len(labels), step)]


def date_ticks(first: float, last: float) -> list[Tick]:
    """Mark days, Mondays, months or years between two times, given in days since 1970."""
    span, ends = last - first, np.array([math.ceil(first), math.floor(last)], "datetime64[D]")
    if span <= 120:
        days = np.arange(ends[0], ends[1] + 1)
        days = days if span <= 16 else days[days.astype(int) % 7 == FIRST_MONDAY]
        form = "{0:%a} {0.day} {0:%b}" if span <= 16 else "{0.day} {0:%b}"
    else:
        periods = ends.astype("datetime64[M]" if span <= 1200 else "datetime64[Y]")
        days = np.arange(periods[0], periods[1] + 1).astype("datetime64[D]")
        form = "{0:%b}" if span <= 380 else "{0:%b} {0.year}" if span <= 1200 else "{0.year}"
    days = days[(days >= max(ends[0], np.datetime64(date.min))) & (days <= np.datetime64(date.max))]
    return [Tick(float(each.astype(int)), form.format(each.item())) for each in days]
