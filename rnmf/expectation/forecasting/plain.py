"""Plain means of earlier weeks, and the share that recent origins give them in a forecast.

The networks learnt on restless cities, and follow recent days further than very regular counts
deserve. Where a plain mean would have done better, the forecast moves towards it.
"""

import numpy as np
from scipy.optimize import nnls

from rnmf.core.arrays import Floats
from rnmf.expectation.forecasting.days import ORDINARY
from rnmf.expectation.forecasting.features import Cells, Features, Picker
from rnmf.expectation.forecasting.running import delay, log_ratio, running_sum

_WEEKS = 30
_LEVEL_DAYS = 8
_LEVEL_REACH = 0.15
_REACH = 2
"""In the errors of regular counts. A plain estimate pulls hardest from this far away."""


class PlainMeans:
    def __init__(self, features: Features) -> None:
        counts, days, past = features.counts, features.days, features.past
        self._past, self._calm = (
            past,
            (days.names == ORDINARY) & ~days.long_weekend & ~days.year_end,
        )
        seen = (counts == counts) & self._calm[: len(counts), None, None]
        counts, seen = np.where(seen, counts, 0), seen.astype(np.float32)
        sums, weights = (running_sum(each, _WEEKS, past.week) for each in (counts, seen))
        sums += 1e-3 * past.expected
        weights += 1e-3
        self._means = means = np.divide(sums, weights, out=sums)
        self._totals = means.sum(2) + 1e-3
        lately = (counts.sum(2), np.einsum("drs,drs->dr", means, seen))
        above, below = (running_sum(each, _LEVEL_DAYS) + 5 for each in lately)
        self._level = delay(above / below, 1, 1)
        morning = np.s_[..., : features.known]
        due = (past.a_week_before(means[morning]) * seen[morning]).sum(2) * self._level
        self._morning = (counts[morning].sum(2) + 5) / (due + 5)
        likeness = past.likeness.copy()
        np.fill_diagonal(likeness, likeness.max(1))
        self._likeness = likeness**2 / (likeness**2).sum(1, keepdims=True)

    def find_pulls(self, cells: Cells, expected: Floats, spread: Floats) -> Floats:
        """Give cells x plain estimates, less `expected`.

        They are the weekday's mean, its total in the shape of all such weekdays, that at the
        recent level, and that at this morning's.
        """
        (origin, day, region, _), week = cells, self._past.week
        pick, last = (
            Picker(self._means, cells),
            np.maximum(day - week * ((day - origin) // week + 1), 0),
        )
        shape = np.zeros_like(expected)
        for back in range(1, week + 1):
            then = np.maximum(origin - back, 0)
            share = pick(self._means, then) / self._totals[then, region]
            shape += self._likeness[day % week, then % week] * share
        pooled = shape * self._totals[last, region]
        lately = pooled * self._level[origin, region]
        morning = np.where(day == origin, self._morning[origin, region], 1)
        pulls = np.stack([pick(self._means, last), pooled, lately, lately * morning]) - expected
        # A forecast that is far from them, in this cell or in its level, knows something new.
        reach = _REACH * np.minimum(spread, np.sqrt(expected) + 0.03 * expected) + 1e-3
        total = self._past.level[origin - 1, region] * self._past.factor[last, region]
        moved = np.abs(log_ratio(total, self._totals[last, region], 1)) + np.abs(np.log(morning))
        moved /= _LEVEL_REACH + 3 / np.sqrt(total + 1)
        pulls *= self._calm[day] / (1 + np.square(pulls / reach)) / (1 + np.square(moved**2))
        return np.asarray(pulls.T)


def weigh_pulls(pulls: Floats, errors: Floats, spread: Floats, days: int) -> Floats:
    """Give the shares, none negative, that leave the least absolute error on so many `days`."""
    shares, ridge = np.zeros(pulls.shape[1]), 0.1 + 3 / (days + 1)
    pulls = pulls.astype(np.float64)
    for _ in range(3):
        # Small errors count by their squares, or sparse counts would be drawn to their median.
        weighed = pulls.T / np.maximum(np.abs(errors - pulls @ shares), spread / 2 + 1.5)
        gram = weighed @ pulls
        lower = np.linalg.cholesky(gram + np.diag(ridge * gram.diagonal() + 1e-9))
        shares = nnls(lower.T, np.linalg.solve(lower, weighed @ errors))[0]
    return np.asarray(shares / max(shares.sum(), 1), np.float32)
