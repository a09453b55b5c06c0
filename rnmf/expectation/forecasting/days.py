"""The calendar of a series and of the days to forecast, by position."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import NDArray

from rnmf.core.arrays import Integers
from rnmf.core.special_days import OBSERVED, SpecialDay

ORDINARY = -1
_FIRST_DAYS = 21
"""A history needs every weekend of these to learn what one is like."""
_CHRISTMAS, _NEW_YEAR = 1225, 101
_ASSUMED = {_CHRISTMAS: "Christmas Day", _NEW_YEAR: "New Year's Day"}
"""Most countries keep these, so expecting them is the smaller risk where none is named."""


@dataclass(frozen=True)
class Days:
    week: int
    """The positions in a week: 7, or 1 for weekly totals."""
    names: Integers
    """A number for each name of a holiday or an event, or `ORDINARY`."""
    holiday: NDArray[np.bool_]
    christmas: NDArray[np.bool_]
    """25 December, if it is a holiday."""
    year_end: NDArray[np.bool_]
    """From 23 December to 3 January, if Christmas is kept."""
    long_weekend: NDArray[np.bool_]
    """The days off that adjoin a named country's holiday, on which many people are away."""
    assumed: NDArray[np.bool_]
    """The holidays that are kept even where no country is named. They are quieter than others."""

    @classmethod
    def of(
        cls, first: int, step: int, length: int, special: Mapping[int, SpecialDay], assumed: bool
    ) -> Self:
        """A week that holds a holiday counts as an event of that name."""
        days = first + np.arange(step * length)
        dates = _month_and_day(days)
        if assumed:
            found = np.flatnonzero(np.isin(dates, list(_ASSUMED)))
            special = {
                **special,
                **{days[at]: SpecialDay(_ASSUMED[dates[at]], True) for at in found},
            }
        names, holiday = np.full(length, ORDINARY), np.zeros(length, bool)
        numbers: dict[str, int] = {}
        for day, (name, public) in sorted(special.items()):
            if 0 <= (at := (day - first) // step) < length and names[at] == ORDINARY:
                names[at] = numbers.setdefault(name.removesuffix(OBSERVED), len(numbers))
                holiday[at] = public and step == 1
        holidays = np.array([day for day, each in special.items() if each.holiday], np.int64)
        keeps_christmas = assumed or _CHRISTMAS in _month_and_day(holidays)
        middle, middle_days = dates[step // 2 :: step], days[step // 2 :: step]
        year_end = keeps_christmas & ((middle >= 1223) | (middle <= 103))
        away = _find_long_weekends(holiday & (not assumed), (middle_days + 3) % 7)
        kept = holiday & np.isin(middle, list(_ASSUMED))
        christmas = holiday & (middle == _CHRISTMAS)
        return cls(7 // step, names, holiday, christmas, year_end, away, kept)

    def without_events(self) -> Self:
        return replace(self, names=self.holidays)

    @property
    def events(self) -> Integers:
        return np.where(self.holiday, ORDINARY, self.names)

    @property
    def holidays(self) -> Integers:
        return np.where(self.holiday, self.names, ORDINARY)


def _find_long_weekends(holiday: NDArray[np.bool_], weekdays: Integers) -> NDArray[np.bool_]:
    """Mark holidays, a Friday or a Monday that bridges to one, and the weekends beside those."""
    padded = np.pad(holiday, 1)
    away = holiday | (padded[:-2] & (weekdays == 4)) | (padded[2:] & (weekdays == 0))
    for _ in range(2):
        padded = np.pad(away, 1)
        away |= (padded[:-2] | padded[2:]) & (weekdays > 4)
    away[:_FIRST_DAYS] = False
    return np.asarray(away)


def _month_and_day(days: Integers) -> Integers:
    """Give 1225 for 25 December."""
    dates = days.astype("datetime64[D]")
    months = dates.astype("datetime64[M]")
    return np.asarray(
        100 * (months.astype(np.int64) % 12 + 1) + (dates - months).astype(np.int64) + 1
    )
