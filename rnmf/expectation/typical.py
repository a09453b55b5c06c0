"""The typical value of a cell: its region's level at the time, times a profile of such days."""

import numpy as np

from rnmf.core.arrays import Floats
from rnmf.expectation.history import History
from rnmf.expectation.smoothing import DistinctLines, smooth_days

_PRIOR_COUNTS = 3
"""Added above and below a ratio of counts, so that a few counts say little."""


def typical_values(history: History, causal: bool = False, rough: Floats | None = None) -> Floats:
    """Give level x profile for every cell, from the other days, or if `causal` the earlier ones.

    Levels are measured against `rough` values, by default each weekday's over some months.
    """
    seen = ~np.isnan(history.counts)
    mask = DistinctLines(seen)
    counts = np.fmax(history.counts, 0)
    week = 7 // history.step
    ordinary = np.where(history.holiday, np.float32(1e-3), np.float32(1))

    def over_weeks(values: Floats, tau: float) -> Floats:
        """Add up the same weekday. Failing that, near days count, and failing those, all."""
        values = values * ordinary
        sums = smooth_days(values, tau, week, causal, own=False, between=1e-4)
        values -= values.cumsum(-1) if causal else values.sum(-1)[..., None]
        values *= 1e-7
        sums -= values
        return sums

    if rough is None:
        support = mask.spread(over_weeks(mask.lines.astype(np.float32), 60))
        rough, totals = over_weeks(counts, 60) / (support + 1e-12), (counts * (support > 0)).sum(1)
    else:
        totals = counts.sum(1)
    due = (rough * seen).sum(1)
    above, below = (smooth_days(each * ordinary, 5, 1, causal, own=False) for each in (totals, due))
    level = ((above + _PRIOR_COUNTS) / (below + _PRIOR_COUNTS))[:, None]
    typical = over_weeks(counts, 30)
    typical *= level
    typical /= mask.spread(over_weeks(mask.lines * level[mask.regions, 0], 30) + 1e-12)
    return typical
