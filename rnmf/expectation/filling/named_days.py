"""Holidays and events that every region lost, which only other such days can tell about."""

from collections.abc import Callable
from functools import partial

import numpy as np
from numpy.typing import NDArray

from rnmf.core.arrays import Floats, Integers
from rnmf.expectation.history import History
from rnmf.expectation.smoothing import smooth_slots
from rnmf.expectation.typical import typical_values

_YEARLY_DATES = ("12-24", "12-25", "12-26", "12-31", "01-01")
"""These follow the same date of other years even where no holidays were given."""
_LEAST_SEEN = 0.05
_PRIOR_COUNTS = 20
_STRONG_EFFECT = 0.5
"""A day that differs from the usual one by this share no longer depends on its weekday."""


def name_days(history: History) -> NDArray[np.str_]:
    """Give each day's name, or "" for an ordinary day. A whole week has none."""
    dates = [date[5:] for date in history.days.astype("datetime64[D]").astype(str)]
    unnamed = [date if date in _YEARLY_DATES else "" for date in dates]
    names = list(map(history.names.get, history.days.tolist(), unnamed))
    return np.where(history.step == 1, names, "")


def plan_named_days(history: History) -> Callable[[Floats, Floats], None]:
    """Give what turns lost named days' expected values and spreads into their own, in place.

    A day follows the observed days of its name. A holiday with none follows all the holidays
    that fell on a working day, or on a weekend, as it does.
    """
    missing = np.isnan(history.counts)
    names = name_days(history)
    coverage, named = 1 - missing.mean((0, 1)), names != ""
    lost, known = np.flatnonzero(named & (coverage < _LEAST_SEEN)), named & (coverage > 0.25)
    if not (len(lost) and known.any()):
        return lambda expected, spread: None
    return partial(_adjust, history, typical_values(history), names, lost, known)


def _adjust(
    history: History, typical: Floats, names: NDArray[np.str_], lost: Integers,
    known: NDArray[np.bool_], expected: Floats, spread: Floats,
) -> None:  # fmt: skip
    missing, weekend = np.isnan(history.counts), history.weekdays > 4
    for day in lost:
        namesakes = known & (names == names[day])
        others = known & history.holiday & history.holiday[day] & (weekend == weekend[day])
        like = np.flatnonzero(namesakes if namesakes.any() else others)
        if not len(like):
            continue
        counts, seen = np.nan_to_num(history.counts[:, :, like]), ~missing[:, :, like]
        usual, ordinary = typical[:, :, like] * seen, expected[:, :, day]
        value = ordinary * _find_ratio(counts, usual)
        doubt = np.abs(counts - usual).sum() / (usual.sum() + 1)
        if namesakes.any():
            weeks = [
                typical[:, :, max(at - 3, 0) : at + 4].mean((1, 2)) + 0.01 for at in (day, *like)
            ]
            then = (
                ordinary[..., None] * seen * (np.stack(weeks[1:], 1) / weeks[0][:, None])[:, None]
            )
            value += min(doubt / _STRONG_EFFECT, 1) * (ordinary * _find_ratio(counts, then) - value)
            error = doubt * np.sqrt(value * ordinary) / 3
        else:
            error = doubt * np.sqrt(value * ordinary)
        gaps = missing[:, :, day]
        scaled = spread[:, :, day] * np.sqrt((value + 1) / (ordinary + 1))
        spread[:, :, day][gaps] = np.hypot(scaled, error)[gaps]
        expected[:, :, day][gaps] = value[gaps]


def _find_ratio(counts: Floats, usual: Floats) -> Floats:
    """Give regions x slots of counts over usual ones, drawn to the city's where they are few."""
    above, below = (
        smooth_slots(each.sum(2, keepdims=True), 0.7)[..., 0] for each in (counts, usual)
    )
    city = (above.sum(0) + _PRIOR_COUNTS) / (below.sum(0) + _PRIOR_COUNTS)
    return np.asarray((above + _PRIOR_COUNTS * city) / (below + _PRIOR_COUNTS))
