"""A dataset's rows and columns, unfolded into the slots and consecutive days of a `History`."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from rnmf.core.about import Calendar
from rnmf.core.arrays import Floats, Integers
from rnmf.core.calendar import DAY, parse_clock, parse_slot
from rnmf.core.dataset import DatasetRecord
from rnmf.core.errors import InputError, LimitError
from rnmf.core.factorization import Factorization
from rnmf.core.labels import Labels
from rnmf.core.matrices import to_dense
from rnmf.core.positions import join_labels, locate
from rnmf.core.special_days import special_days
from rnmf.expectation.history import History

MAX_HISTORY_CELLS = 200_000_000
_HOLIDAYS_AHEAD = 400
_LEAP_DAY = 59
_HOUR = 3600


@dataclass(frozen=True, eq=False)
class Layout:
    """Where each row and column of a model lies among the slots and days of its history."""

    calendar: Calendar
    rows: Labels
    row_slots: Integers
    """Each row's slot. Slots are in the order of the clock, from the start of the day."""
    row_days: Integers
    """Each row's day within its column's period."""
    first_day: int
    step: int
    length: int
    """The number of days in the history, or of weeks where `step` is 7."""

    @classmethod
    def of(cls, model: Factorization, purpose: str, more: Iterable[str] = ()) -> Self:
        """Lay out the model's columns and `more` dates. The model needs no data for this."""
        if not (calendar := model.calendar):
            raise InputError(
                f"{purpose} needs a calendar: read the data with `time` and `slot`, or label its "
                "rows with times such as 07:30 and its columns with dates such as 2024-03-01",
                "data",
            )
        slots, days = _place_rows(model.rows, calendar["day_start"])
        every = map(_count_days, (*model.regions_by_columns, tuple(more)))
        starts = np.unique(np.concatenate(list(every)))
        weekly = len(starts) > 1 and not days.any() and not (np.diff(starts) % 7).any()
        step, first = 7 if weekly else 1, int(starts[0])
        last = int(starts[-1] + _days_in_period(calendar, days, starts[-1:]).max())
        return cls(calendar, model.rows, slots, days, first, step, (last - first) // step + 1)

    @property
    def slots(self) -> int:
        return int(self.row_slots.max()) + 1

    def place(self, columns: Iterable[str]) -> Integers:
        """Give each cell's position along the history's days, rows x columns.

        It is -1 for 29 February in a year that has none.
        """
        starts = _count_days(tuple(columns))
        within = _days_in_period(self.calendar, self.row_days, starts)
        return np.where(within < 0, -1, (starts + within - self.first_day) // self.step)

    def label(self, slots: Integers, days: Integers) -> tuple[Integers, NDArray[np.str_]]:
        """Give the row's position and the column's label for slots of days, which may lie ahead.

        `days` are positions in the history. The row is -1 where the model has none, as on a
        Sunday in weeks that run from Monday to Friday.
        """
        dates = (self.first_day + self.step * np.asarray(days)).astype("datetime64[D]")
        starts = dates
        if self.calendar["period"] == "week":
            starts = dates - (dates.astype(np.int64) + 3) % 7
        if self.calendar["period"] == "year":
            starts = dates.astype("datetime64[Y]").astype("datetime64[D]")
        within = (dates - starts).astype(np.int64)
        if self.calendar["period"] == "year":
            within += _lacks_leap_day(starts.astype(np.int64)) & (within >= _LEAP_DAY)
        rows = np.full((self.slots, 366), -1)
        rows[self.row_slots, self.row_days] = np.arange(len(self.rows))
        distinct, at = np.unique(starts, return_inverse=True)
        return rows[slots, within], distinct.astype("U10")[at]

    def fold(self, values: NDArray[Any], columns: Iterable[str]) -> Floats:
        """Turn one region's slots x days into rows x columns."""
        days = self.place(columns)
        return np.where(days < 0, np.nan, values[self.row_slots[:, None], days])

    def clock_changes(self, calendar: Calendar | None = None) -> list[tuple[int, int, float]]:
        """Give the slot, day and relative length of each slot that a clock change altered."""
        calendar = calendar or self.calendar
        doubled = 1 + min(1, _HOUR / calendar["slot_seconds"])
        changes = []
        for cells, length in ((calendar["skipped"], 0.0), (calendar["doubled"], doubled)):
            rows = locate((row for row, _ in cells), self.rows)
            for row, (_, column) in zip(rows, cells, strict=True):
                day = int(self.place([column])[row, 0])
                # An hour more in a slot of half a day is lost in the noise.
                if row >= 0 and 0 <= day < self.length and abs(length - 1) > 0.1:
                    changes.append((int(self.row_slots[row]), day, length))
        return changes


def history_of(
    model: Factorization, data: DatasetRecord | None = None, purpose: str = "this"
) -> tuple[History, Layout]:
    """Give the fitted counts on consecutive days, with newer `data` laid over them.

    The regions are the model's, in its order. An observed cell of `data` replaces the fitted one.
    """
    layout = Layout.of(model, purpose, data.axis("columns") if data else ())
    sources = [model.training(purpose), *([data] if data else [])]
    shape = (len(model.regions), layout.slots, layout.length)
    if (cells := int(np.prod(shape))) > MAX_HISTORY_CELLS:
        message = f"{purpose} takes at most {MAX_HISTORY_CELLS:,} cells from the first day to the"
        raise LimitError(f"{message} last, not {cells:,}; use longer slots or fewer days", "data")
    values = np.full(shape, np.nan)
    for source in sources:
        _unfold(source, model.regions, layout, values)
        for slot, day, _ in layout.clock_changes(source.calendar):
            values[:, slot, day] = np.nan
    last = layout.first_day + layout.step * layout.length + _HOLIDAYS_AHEAD
    special = special_days(model.about.get("recipe", {}), layout.first_day, last)
    holidays = [day for day, each in special.items() if each.holiday]
    neighbours = model.graph.over(model.regions).adjacency if model.graph else None
    names = {day: each.name for day, each in special.items()}
    return History.of(values, layout.first_day, layout.step, holidays, neighbours, names), layout


def check_pace(model: Factorization, purpose: str) -> None:
    """Refuse a model with no calendar, or with months, which make no run of days or weeks."""
    if Layout.of(model, purpose).calendar["slot"] == "1mo":
        raise InputError(f"{purpose} needs slots of a week or less, not months", "data")


def reopen_last_days(history: History, layout: Layout, sources: Sequence[DatasetRecord]) -> None:
    """Make the slots after each source's last line missing, unless so quiet an evening is usual."""
    for source in sources:
        _reopen_last_day(history, layout, source, source is sources[-1])


def day_numbers(dates: Iterable[str]) -> Integers:
    """Count ISO dates from 1 January 1970."""
    return np.array(list(dates), "datetime64[D]").astype(np.int64)


# Each region's answer lays the same labels out again.
_count_days = lru_cache(8)(day_numbers)


@lru_cache(8)
def _place_rows(rows: Labels, day_start: str) -> tuple[Integers, Integers]:
    """Give each row's slot, and its day within the period."""
    _, days, clocks = map(np.array, zip(*filter(None, map(parse_slot, rows)), strict=True))
    return np.unique((clocks - (parse_clock(day_start) or 0)) % DAY, return_inverse=True)[1], days


def _reopen_last_day(history: History, layout: Layout, source: DatasetRecord, newest: bool) -> None:
    if not (calendar := source.about.get("calendar")) or history.step > 1:
        return
    day = int(day_numbers(calendar["covered"][-1])[1]) - history.first_day
    counts = history.counts[..., day]
    # Newer data may have gone on with the day, and datasets of the first release have no `until`.
    rest = np.flatnonzero((counts > 0).any(0)).max(initial=-1) + 1
    if newest and (until := calendar.get("until")) and until[0] in layout.rows:
        row = layout.rows.index(until[0])
        rest = layout.row_slots[row] + 1 if layout.place(until[1:])[row, 0] == day else 0
    earlier = [*range(day - 7, max(day - 36, -1), -7)] or [day]
    totals = np.nansum(history.counts[..., earlier], 0)
    due = np.median(totals[rest:].sum(0))
    if due - np.nansum(counts[:, rest:]) > 5 + due / 4 + 0.005 * np.median(totals.sum(0)):
        counts[:, rest:] = np.nan


def _unfold(data: DatasetRecord, regions: Labels, layout: Layout, values: Floats) -> None:
    rows = join_labels(data.rows, layout.rows)
    slots = layout.row_slots[rows, None] * layout.length
    last: Labels = ()
    for at, region in enumerate(join_labels(data.regions, regions)):
        if region < 0:
            continue
        if data.columns[at] is not last:
            days = layout.place(last := data.columns[at])[rows]
            known, places = (days >= 0) & (rows >= 0)[:, None], slots + days
        cells = to_dense(data.matrices[at], data.absent)
        observed = known & ~np.isnan(cells)
        values[region].reshape(-1)[places[observed]] = cells[observed]


def _days_in_period(calendar: Calendar, row_days: Integers, starts: Integers) -> Integers:
    """Give the days from each column's start to each row, or -1. A year's rows have 366 days."""
    within = np.broadcast_to(row_days[:, None], (len(row_days), len(starts)))
    if calendar["period"] != "year":
        return within
    short = _lacks_leap_day(starts)
    return np.where(short & (within == _LEAP_DAY), -1, within - (short & (within > _LEAP_DAY)))


def _lacks_leap_day(new_years_days: Integers) -> NDArray[np.bool_]:
    years = new_years_days.astype("datetime64[D]").astype("datetime64[Y]")
    return np.asarray((years + 1).astype("datetime64[D]").astype(np.int64) - new_years_days == 365)
