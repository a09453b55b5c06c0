"""Time folded into rows of slots and columns of periods, on the wall clock.

Days are numbered from 1 January 1970, and ticks are slots counted from the start of that day.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import date, datetime, timedelta
from functools import cached_property
from typing import Self
from zoneinfo import ZoneInfo

import numpy as np
from numpy.typing import NDArray

from rnmf.core.about import About, Calendar
from rnmf.core.arrays import Integers
from rnmf.core.calendar import WEEKDAYS
from rnmf.core.labels import Labels
from rnmf.reading.limits import MAX_CELLS, MAX_DAYS, MAX_LABELS, check_limit
from rnmf.reading.recipe import DAY, Recipe, slot_seconds

Span = tuple[int, int]
"""A first and a last day."""

_EPOCH = datetime(1970, 1, 1)
_LEAP_DAY = 59


def day_number(day: date | str) -> int:
    return int(np.datetime64(day, "D").astype(np.int64))


def iso_date(day: int) -> str:
    return str(np.datetime64(int(day), "D"))


def day_start_seconds(clock: str) -> int:
    hours, _, minutes = clock.partition(":")
    return int(hours) * 3600 + int(minutes or 0) * 60


def long_slot_bounds(days: Integers, slot: str, origin: int) -> tuple[Integers, Integers]:
    """Give the start of each day's week or month, and of the next. A week starts at `origin`."""
    if slot == "1w":
        starts = days - (days - origin) % 7
        return starts, starts + 7
    months = days.astype("datetime64[D]").astype("datetime64[M]")
    starts, stops = (one.astype("datetime64[D]").astype(np.int64) for one in (months, months + 1))
    return starts, stops


def joined_spans(spans: Iterable[Span]) -> list[Span]:
    joined: list[Span] = []
    for first, last in sorted(spans):
        if joined and first <= joined[-1][1] + 1:
            joined[-1] = (joined[-1][0], max(last, joined[-1][1]))
        else:
            joined.append((first, last))
    return joined


@dataclass(frozen=True)
class Folding:
    """The whole periods that hold some spans of days."""

    recipe: Recipe
    spans: Sequence[Span]

    @classmethod
    def over(cls, recipe: Recipe, spans: Iterable[Span]) -> Self:
        calendar = cls(recipe, joined_spans(spans))
        days = calendar.spans[-1][1] - calendar.spans[0][0] + 1
        check_limit(days, MAX_DAYS, "days", "start")
        check_limit(len(calendar.days) * calendar.slots, MAX_LABELS, "rows", "slot")
        check_limit(calendar.days.size * calendar.slots, MAX_CELLS // 10, "slots", "slot")
        return calendar

    @classmethod
    def of(cls, about: About) -> Self:
        """Give the calendar of a dataset whose time was folded."""
        spans = [(day_number(a), day_number(b)) for a, b in about["calendar"]["covered"]]
        return cls(Recipe.parse(about["recipe"]), spans)

    @cached_property
    def slot(self) -> int:
        """In seconds."""
        return slot_seconds(self.recipe.slot or "1d")

    @property
    def slots(self) -> int:
        """The number in a day."""
        return DAY // self.slot

    @cached_property
    def days(self) -> Integers:
        """Days of a period x periods. A year without 29 February repeats the 28th there."""
        first, last = self.spans[0][0], self.spans[-1][1]
        if self.recipe.slot and self.recipe.long_slot:  # One row, with each slot's first day.
            bounds = long_slot_bounds(np.arange(first, last + 1), self.recipe.slot, first)
            return np.unique(bounds[0])[None]
        if self.recipe.period != "year":
            length = 7 if self.recipe.period == "week" else 1
            starts = np.arange(first - (first + 3) % length, last + 1, length)  # Day 0: Thursday.
            return np.arange(length)[:, None] + starts
        years = np.array([first, last], "datetime64[D]").astype("datetime64[Y]")
        starts = np.arange(years[0], years[1] + 2).astype("datetime64[D]").astype(np.int64)
        day = np.arange(366)[:, None]
        return np.asarray(starts[:-1] + day - ((np.diff(starts) == 365) & (day >= _LEAP_DAY)))

    @cached_property
    def rows(self) -> Labels:
        days: Sequence[str] = WEEKDAYS if self.recipe.period == "week" else [""]
        if self.recipe.period == "year":
            days = [iso_date(day_number("2000-01-01") + day)[5:] for day in range(366)]
        start = day_start_seconds(self.recipe.day_start)
        pattern = "%H:%M:%S" if self.slot % 60 else "%H:%M"
        clocks = [f"{_moment(at):{pattern}}" for at in range(start, start + DAY, self.slot)]
        if self.slots == 1 and len(days) > 1:
            return tuple(days)
        return tuple(f"{day} {clock}".lstrip() for day in days for clock in clocks)

    @cached_property
    def columns(self) -> Labels:
        return tuple(self.days[0].astype("datetime64[D]").astype(str).tolist())

    @cached_property
    def _places(self) -> Integers:
        """For each tick from the first period's start, its flat position in a matrix."""
        width = self.days.shape[1]
        if self.recipe.long_slot:
            return np.repeat(np.arange(width), np.diff(self.days[0], append=self.spans[-1][1] + 1))
        rows, columns = np.divmod(np.unique(self.days, return_index=True)[1], width)
        slots = rows[:, None] * self.slots + np.arange(self.slots)
        return np.ravel(slots * width + columns[:, None])

    def place(self, ticks: Integers) -> Integers:
        """Give each tick's flat position in a matrix."""
        return self._places.take(ticks - int(self.days[0, 0]) * self.slots)

    def tick(self, places: Integers) -> Integers:
        """Give the tick of each flat position."""
        rows, columns = np.divmod(places, self.days.shape[1])
        return np.asarray(self.days[rows // self.slots, columns] * self.slots + rows % self.slots)

    def name(self, tick: int) -> list[str]:
        """Give the labels of a tick's row and column."""
        row, column = divmod(int(self.place(np.array(tick))), len(self.columns))
        return [self.rows[row], self.columns[column]]

    def find(self, row: str, column: str) -> int | None:
        """Give the tick of a row and a column, if they are among these."""
        if row not in self.rows or column not in self.columns:
            return None
        place = self.rows.index(row) * len(self.columns) + self.columns.index(column)
        return int(self.tick(np.array(place)))

    def spell(self, row: str, column: str) -> str:
        """Give a slot's own date, which is not its column's in a week or a year, and its time."""
        day = self.days[self.rows.index(row) // self.slots, self.columns.index(column)]
        return iso_date(day) + f" {row.rpartition(' ')[2]}" * (self.slots > 1)

    def mask(self, runs: Iterable[tuple[int, int]]) -> NDArray[np.bool_]:
        """Mark the flat positions of runs of ticks, each given by its first and last."""
        origin = int(self.days[0, 0]) * self.slots
        marked = np.zeros(self.days.size * self.slots, dtype=bool)
        for first, last in runs:
            marked[self._places[max(0, first - origin) : max(0, last + 1 - origin)]] = True
        return marked

    @cached_property
    def covered(self) -> NDArray[np.bool_]:
        """The flat positions that lie within the spans and that the clock did not skip."""
        slots = self.slots
        covered = self.mask((first * slots, (last + 1) * slots - 1) for first, last in self.spans)
        covered[self.place(self._clock_changes[0])] = False
        return covered

    @property
    def shortened(self) -> Integers:
        """The ticks of which the clock skipped a part."""
        return self._clock_changes[2]

    @cached_property
    def _clock_changes(self) -> tuple[Integers, ...]:
        """The ticks that the clock skipped altogether, repeated in part, and skipped in part."""
        shortened: list[int] = []
        skipped: list[int] = []
        doubled: list[int] = []
        if self.recipe.timezone and not self.recipe.long_slot:
            zone = ZoneInfo(self.recipe.timezone)
            start = day_start_seconds(self.recipe.day_start)
            step = int(np.gcd(self.slot, 900))
            for day in range(self.spans[0][0], self.spans[-1][1] + 1):
                begins = day * DAY + start
                before, after = _moment(begins - 7200), _moment(begins + DAY + 7200)
                if zone.utcoffset(before) != zone.utcoffset(after):
                    moments = map(_moment, range(begins, begins + DAY, step))
                    jumps = np.array([_jump(zone, moment) for moment in moments])
                    by_slot = jumps.reshape(self.slots, -1)
                    skipped.extend(day * self.slots + np.flatnonzero((by_slot > 0).all(axis=1)))
                    doubled.extend(day * self.slots + np.flatnonzero((by_slot < 0).any(axis=1)))
                    shortened.extend(day * self.slots + np.flatnonzero((by_slot > 0).any(axis=1)))
        return tuple(np.array(ticks, dtype=np.int64) for ticks in (skipped, doubled, shortened))

    def facts(self) -> Calendar:
        """Give what `Dataset.about` keeps as `calendar`."""
        skipped, doubled = (list(map(self.name, ticks)) for ticks in self._clock_changes[:2])
        return {
            "slot": self.recipe.slot,
            "period": self.recipe.period,
            "timezone": self.recipe.timezone,
            "day_start": self.recipe.day_start,
            "slot_seconds": self.slot,
            "covered": [[iso_date(first), iso_date(last)] for first, last in self.spans],
            "skipped": skipped,
            "doubled": doubled,
        }


def _moment(seconds: int) -> datetime:
    return _EPOCH + timedelta(seconds=seconds)


def _jump(zone: ZoneInfo, moment: datetime) -> float:
    """Positive for a time that the clock skipped, negative for one that it repeated."""
    first, second = (moment.replace(tzinfo=zone, fold=fold).timestamp() for fold in (0, 1))
    return first - second
