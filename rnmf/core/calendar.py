"""Time in labels: slots such as `07:30` along the rows, and ISO dates along the columns."""

import math
import re
from collections.abc import Iterable
from datetime import date
from functools import lru_cache

import numpy as np

from rnmf.core.about import Calendar, Period
from rnmf.core.arrays import Integers
from rnmf.core.labels import Labels

DAY = 86_400
UNDATED = 7
"""Stands for the weekday of a column that is no date."""
WEEKDAYS = ("Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun")

_DATE = re.compile(r"[0-9]{4}-[0-9]{2}-[0-9]{2}")
_CLOCK = re.compile(r"([01]?[0-9]|2[0-3]):([0-5][0-9])(?::([0-5][0-9]))?")
_LEAP_YEAR = 2000


def parse_date(label: str) -> date | None:
    """Give the date of a label such as `2024-03-01`. Eight bare digits are an item's number."""
    try:
        return date.fromisoformat(label) if _DATE.fullmatch(label) else None
    except ValueError:
        return None


def parse_clock(label: str) -> int | None:
    """Give the seconds since midnight of a label such as `07:30`."""
    if not (match := _CLOCK.fullmatch(label)):
        return None
    return 3600 * int(match[1]) + 60 * int(match[2]) + int(match[3] or 0)


def parse_slot(label: str) -> tuple[Period, int, int] | None:
    """Give the period, the day within it and the seconds of `07:30`, `Mon 07:30` or `12-31`."""
    if (seconds := parse_clock(label)) is not None:
        return "day", 0, seconds
    day, _, clock = label.partition(" ")
    if (seconds := parse_clock(clock or "00:00")) is None:
        return None
    if day in WEEKDAYS:
        return "week", WEEKDAYS.index(day), seconds
    in_year = parse_date(f"{_LEAP_YEAR}-{day}")
    return ("year", (in_year - date(_LEAP_YEAR, 1, 1)).days, seconds) if in_year else None


@lru_cache(maxsize=16)
def weekdays(columns: Labels) -> Integers:
    """Give each column's weekday from Monday = 0, or `UNDATED`."""
    days = map(parse_date, columns)
    return np.array([day.weekday() if day else UNDATED for day in days], dtype=np.int64)


def are_dates(labels: Iterable[str]) -> bool:
    return all(map(parse_date, labels))


def are_slots(labels: Iterable[str]) -> bool:
    return all(map(parse_slot, labels))


def infer_calendar(rows: Labels, column_sets: Iterable[Labels]) -> Calendar | None:
    """Give the calendar that these labels spell out, if the rows are slots and the columns dates.

    The rows may be some of a day's slots only, such as a metro's opening hours.
    """
    if not are_slots(rows):
        return None
    columns = {label for labels in column_sets for label in labels}
    periods, _, clocks = zip(*filter(None, map(parse_slot, rows)), strict=True)
    period = periods[0]
    if len(set(periods)) > 1 or not are_dates(columns):
        return None
    starts = np.array(sorted(columns), "datetime64[D]")
    if period == "week" and weekdays(tuple(columns)).any():
        return None
    if period == "year" and (starts != starts.astype("datetime64[Y]")).any():
        return None
    slot = math.gcd(DAY, *(clock - clocks[0] for clock in clocks))
    # Rows that run from 06:00 through midnight to 05:00 make a day that starts at 06:00.
    start = clocks[0] if clocks[-1] < clocks[0] else clocks[0] % slot
    return Calendar(
        slot=f"{slot}s",
        slot_seconds=slot,
        period=period,
        timezone=None,
        day_start=f"{start // 3600:02}:{start // 60 % 60:02}",
        covered=_stretches(starts, period),
        skipped=[],
        doubled=[],
    )


def _stretches(starts: np.ndarray, period: Period) -> list[list[str]]:
    """Join periods that follow each other, and give each stretch's first and last date."""
    after = starts + (7 if period == "week" else 1)
    if period == "year":
        after = (starts.astype("datetime64[Y]") + 1).astype("datetime64[D]")
    breaks = np.flatnonzero(starts[1:] != after[:-1])
    ends = np.column_stack([starts[np.r_[0, breaks + 1]], after[np.r_[breaks, -1]] - 1])
    return list(ends.astype(str).tolist())
