"""The typical value of a cell: its region's level at the time, times a profile of such days."""

import numpy as np

from rnmf.core.arrays import Floats
from rnmf.expectation.history import History
from rnmf.expectation.smoothing import smooth_days

_PRIOR_COUNTS = 3
"""Added above and below a ratio of counts, so that a few counts say little."""


def typical_values(history: History) -> Floats:
    """Give level x profile for every cell, from the days on both sides but not from its own."""
    seen = (~np.isnan(history.counts)).astype(np.float32)
    counts = np.nan_to_num(history.counts)
    week = 7 if history.step == 1 else 1
    ordinary = (~history.holiday).astype(np.float32)

    def over_weeks(values: Floats, tau: float) -> Floats:
        values = values * ordinary
        alike = smooth_days(values, tau, week, own=False)
        alike += 0.01 * smooth_days(values, 7, own=False) + 1e-5 * values.sum(2)[..., None]
        return alike

    rough = over_weeks(counts, 60) / (over_weeks(seen, 60) + 1e-9)
    totals, due = counts.sum(1), (rough * seen).sum(1)
    above, below = (smooth_days(each * ordinary, 5, own=False) for each in (totals, due))
    level = ((above + _PRIOR_COUNTS) / (below + _PRIOR_COUNTS))[:, None]
    return np.asarray(level * over_weeks(counts, 30) / (over_weeks(seen * level, 30) + 1e-9))
