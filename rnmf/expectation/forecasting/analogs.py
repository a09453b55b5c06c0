"""What earlier days say about a day like them: one of the same name, or with the same morning."""

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import cholesky, solve_triangular

from rnmf.core.arrays import Floats, Integers
from rnmf.expectation.forecasting.days import ORDINARY
from rnmf.expectation.forecasting.past import Past
from rnmf.expectation.forecasting.running import log_ratio

_MORNING_PARTS = 10
_REMEMBERED = 0.9
"""What a named day's weight is multiplied by when another of its name has passed."""


class Namesakes:
    """Running sums of counts, and of what they are compared with, over the days of each name."""

    def __init__(self, names: Integers, counts: Floats, against: Floats, past: Past) -> None:
        self._names = names
        days = np.flatnonzero(names[: len(counts)] != ORDINARY)
        days = days[np.argsort(names[days], kind="stable")]
        self._keys = np.concatenate([[-1], names[days] * len(names) + days])
        seen = ~np.isnan(counts[days]) & past.started[days][..., None]
        self._sums = np.zeros((3, len(days) + 1, *counts.shape[1:]), np.float32)
        self._sums[:, 1:] = np.where(seen, [counts[days], against[days], seen], 0)
        for at in np.flatnonzero(np.diff(names[days]) == 0) + 2:
            self._sums[:, at] += _REMEMBERED * self._sums[:, at - 1]

    def before(self, origin: Integers, day: Integers, region: Integers, slot: Integers) -> Floats:
        """Give both sums and the number of days, over `day`'s namesakes before `origin`."""
        start = self._names[day] * len(self._names)
        last = np.searchsorted(self._keys, start + origin) - 1
        found = (start >= 0) & (self._keys[last] >= start)
        return np.asarray(self._sums[:, np.where(found, last, 0), region, slot])

    def effect(self, origin: Integers, day: Integers, region: Integers, slot: Integers) -> Floats:
        """Give the ratio of the sums, drawn towards 1 as far as chance could explain it."""
        counts, against, days = self.before(origin, day, region, slot)
        change = log_ratio(counts, against, 0.5)
        chance = 0.03 / (days + 1e-3) + 2 / (counts + against + 1)
        return np.asarray(np.exp(change**3 / (change**2 + chance)))


def split_morning(known: int) -> Floats:
    """Give a matrix that adds up the first `known` slots into a few parts."""
    parts = min(known, _MORNING_PARTS)
    return np.asarray(np.arange(known)[:, None] * parts // known == np.arange(parts), np.float32)


def average_like_days(past: Past, filled: Floats, known: int) -> Floats:
    """Give each day the mean, at its own level, of earlier days that began like it."""
    level, parts = past.level_before[..., None], split_morning(known)
    mornings = (filled[..., :known] @ parts + 1) / (level + parts.shape[1])
    mornings = np.sqrt(mornings * past.say.mean(0)[:, None]).reshape(len(filled), -1)
    mornings = (mornings - mornings.mean(0)).astype(np.float64)
    squares, apart = (mornings**2).sum(1), _days_apart(len(filled))
    distances = (squares[:, None] + squares - 2 * mornings @ mornings.T).astype(np.float32)
    distances[apart <= 0] = 1e6
    third = np.partition(distances, 2)[:, 2:3].clip(1e-9)
    scores = 0.7 * (apart % past.week == 0) - 3 * distances.clip(0) / third - np.abs(apart) / 120
    weights = np.exp(np.maximum(scores, -30), dtype=np.float32) * (apart > 0)
    weights /= weights.sum(1, keepdims=True) + 1e-30
    # Square roots keep one day's spike from dominating the mean.
    offset = 0.4 / (level + 1) + 0.008 / filled.shape[2]
    roots = np.sqrt(np.minimum(filled / level, 4) + offset).reshape(len(filled), -1)
    return np.asarray(np.maximum((weights @ roots).reshape(filled.shape) ** 2 - offset, 0) * level)


def regress_on_mornings(past: Past, mornings: Floats, residuals: Floats) -> Floats:
    """Predict each day's residuals from all regions' `mornings`, having seen the earlier days.

    This is Gaussian process regression over days. With the kernel K = L L', the predictions of all
    days from their predecessors are (I - diag(L) inv(L)) residuals, so one factorization serves
    every origin.
    """
    weights = np.sqrt(past.say.mean(0))[:, None] * np.linspace(1, 0.4, mornings.shape[2])[::-1]
    inputs = (mornings * weights).reshape(len(mornings), -1)
    kernel, apart = inputs @ inputs.T, _days_apart(len(inputs))
    kernel /= np.median(np.diag(kernel)) + 1e-4
    noise = 1.5 + 0.75 * np.diag(kernel)  # Odd mornings are followed by odd afternoons.
    kernel *= 1 + 0.5 * (apart % past.week == 0) + 0.5 * np.exp(-np.abs(apart) / 30)
    lower = cholesky(kernel + np.diag(noise), lower=True, check_finite=False).astype(np.float32)
    flat = residuals.reshape(len(residuals), -1)
    surprises = np.diag(lower)[:, None] * solve_triangular(lower, flat, lower=True)
    return np.asarray(flat - surprises).reshape(residuals.shape)


def _days_apart(days: int) -> NDArray[np.int16]:
    return np.subtract.outer(*[np.arange(days, dtype=np.int16)] * 2)
