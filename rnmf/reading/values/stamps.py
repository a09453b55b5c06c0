"""Each line's moment on the wall clock, and the dates that are kept."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from rnmf.core.arrays import Integers
from rnmf.core.errors import InputError
from rnmf.reading.limits import MAX_DAYS, check_limit
from rnmf.reading.recipe import DAY, Recipe, slot_seconds
from rnmf.reading.values.dates import (
    REPEATED_HOUR,
    SECOND,
    Spelled,
    read_spellings,
    spreadsheet_epoch,
)
from rnmf.reading.values.folding import day_number, day_start_seconds, iso_date
from rnmf.reading.values.lines import Column, Lines
from rnmf.reading.values.numbers import read_numbers

MOMENT = "moment"
"""The column of microseconds from the start of 1 January 1970, as `day_start` has it."""

_DAY = DAY * SECOND
_HOUR = 3600 * SECOND
_FIRST, _LAST = day_number("1000-01-01") * _DAY, day_number("9000-01-01") * _DAY
_MIDNIGHT = r"(?i)[ T](0?0:00(:00)?(\.0+)?(Z|\+00:00)?|12:00(:00)? ?AM)$|\.0$"
_PAST_MIDNIGHT = r"^(24:.*[1-9]|2[5-9]:|[34][0-9]:)"
"""A timetable such as GTFS counts on from the date on which a service began."""
_STRAY_SHARE = 0.005


@dataclass(frozen=True)
class Extent:
    """The days that a table covers."""

    first: int
    last: int
    days: Integers
    """Those that have lines. All are listed if they are few, or if start and end gave them."""


def holds_only_dates(lines: Lines, keys: Sequence[str], recipe: Recipe) -> bool:
    return not (_written(_joined(lines, keys, recipe)[0], recipe).wall % _DAY).cast(bool).any()


def read_moments(lines: Lines, keys: Sequence[str], slot_key: str | None, recipe: Recipe) -> Extent:
    """Add `MOMENT` to the lines, and drop those out of range."""
    column, later_days = _joined(lines, keys, recipe)
    wall, offset = _written(column, recipe)
    if later_days is not None:
        wall = wall + later_days * _DAY
    if (placeholder := ~wall.is_between(_FIRST, _LAST)).any():  # Such as 9999-12-31.
        wall = wall.set(placeholder, None)
    day_start = day_start_seconds(recipe.day_start) * SECOND
    back = int(recipe.stamps == "end")
    if slot_key:
        wall = _numbered(lines[slot_key], wall // _DAY * _DAY + day_start, recipe)
    else:
        if back:
            wall = wall - 1
        if recipe.service_dates and later_days is None:
            wall = wall + (wall % _DAY < day_start).cast(pl.Int64) * _DAY
        if offset is not None:
            wall = _converted(wall, offset, lines, recipe.timezone)
    if recipe.timezone and recipe.folds_time and (offset is None or offset.has_nulls()):
        wall = _existing(wall, column, recipe, -_HOUR if back else _HOUR)
    lines.add(MOMENT, wall - day_start if day_start else wall)
    lines.leave_out(wall.is_null(), "having no time", keys[0])
    return _keep_dates(lines, keys[0], recipe)


def _joined(lines: Lines, keys: Sequence[str], recipe: Recipe) -> tuple[Column, pl.Series | None]:
    """Write a stamp that stands in several columns as one, and give any days to add to it."""
    if len(keys) == 1:
        return lines[keys[0]], None
    date = lines[keys[0]].cells.cast(pl.String).str.replace(_MIDNIGHT, "")
    remedy = "Give time as that column alone"
    lines[keys[0]].refuse(date.str.contains(":"), "dates already hold a time", remedy, "time")
    if date.str.contains(r"^[2-5][0-9]{4}$").all():
        date = (
            (date.cast(pl.Int32) - spreadsheet_epoch(lines[keys[0]])).cast(pl.Date).cast(pl.String)
        )
    parts = [date, *(_clock_text(lines[key], recipe) for key in keys[1:])]
    if (
        len(parts) == 2 and not recipe.time_format and parts[1].str.contains(r"^[0-9]{3,6}$").any()
    ):  # 730 or 73000 for 7:30.
        digits = 6 if parts[1].str.contains(r"^[0-9]{5,6}$").any() else 4
        parts[1] = parts[1].str.zfill(digits)
    later_days = None
    if len(parts) == 2 and recipe.stamps != "end" and parts[1].str.contains(_PAST_MIDNIGHT).any():
        hours = parts[1].str.extract(r"^([0-9]{1,2}):").cast(pl.Int64)
        # Hours that run from 1 to 24 with no 0 may end their interval, or write 0 as 24.
        if (hours > 25).any() or (hours == 0).any() or not (hours == 1).any():
            later_days = (hours // 24).fill_null(0)
            rest = parts[1].str.replace(r"^[0-9]+", "")
            parts[1] = ((hours % 24).cast(pl.String) + rest).fill_null(parts[1])
            lines.notes.inferred["after_midnight"] = "times from 24:00 belong to the next date"
    text = pl.select(pl.concat_str(map(pl.lit, parts), separator=" ")).to_series()
    return Column(text, [" and ".join(lines.table.titles[key] for key in keys)], lines), later_days


def _clock_text(column: Column, recipe: Recipe) -> pl.Series:
    # A spreadsheet's time of day comes with a date, and an hour may be a range: 6:00-6:59.
    text = column.cells.cast(pl.String).str.replace(r"^1900-01-01 00:00:00.*", "24:00")
    text = text.str.replace(REPEATED_HOUR, "$1")
    text = text.str.replace(r"^(1899-12-3[01]|19[07]0-01-01) |^([0-9]+)\.0$", "$2")
    clock = r"([0-9]{1,2}(?::[0-9]{2})?)"
    span = rf"^{clock} ?(?:-|\u{{2013}}|to) ?{clock}$"
    if recipe.stamps == "end":
        column.refuse(text.str.contains(span), "hours are ranges", "Leave stamps out", "stamps")
    text = text.str.replace(span, "$1")
    if not recipe.time_format:
        column.refuse(
            text.str.contains(r"^[0-9]*[.,][0-9]+$"),
            "these may be hours and minutes, or fractions of an hour or a day",
            "Write them like 07:30, or give time_format, such as %Y-%m-%d %H.%M",
            "time_format",
        )
    return text


def _written(column: Column, recipe: Recipe) -> Spelled:
    cells = column.cells
    if cells.dtype == pl.Date:
        return Spelled(cells.cast(pl.Int64) * _DAY)
    if not isinstance(cells.dtype, pl.Datetime):
        return read_spellings(replace(column, cells=cells.cast(pl.String)), recipe)
    stamps = cells.dt.cast_time_unit("us")
    if cells.dtype.time_zone is None:
        return Spelled(stamps.to_physical())
    wall = stamps.dt.replace_time_zone(None).to_physical()
    return Spelled(wall, wall - stamps.to_physical())


def _on_wall(instants: pl.Series, zone: str) -> pl.Series:
    stamps = instants.cast(pl.Datetime("us", "UTC")).dt.convert_time_zone(zone)
    return stamps.dt.replace_time_zone(None).to_physical()


def _instants(wall: pl.Series, zone: str) -> pl.Series:
    """Give null for a time that the clock skipped."""
    stamps = wall.cast(pl.Datetime("us"))
    aware = stamps.dt.replace_time_zone(zone, ambiguous="earliest", non_existent="null")
    return aware.to_physical()


def _converted(wall: pl.Series, offset: pl.Series, lines: Lines, zone: str | None) -> pl.Series:
    if zone:
        return _on_wall(wall - offset, zone).fill_null(wall)
    if (offset == 0).all():
        lines.notes.warn("Stamps are in UTC and were folded so. For local time, give timezone.")
    lines.notes.inferred["timezone"] = "the stamps' own clock"
    return wall


def _existing(wall: pl.Series, column: Column, recipe: Recipe, shift: int) -> pl.Series:
    """Move lines out of the hour that the clock skipped, so that none is lost."""
    assert recipe.timezone
    skipped = _instants(wall, recipe.timezone).is_null() & wall.is_not_null()
    if not skipped.any():
        return wall
    count, example = int(skipped.sum()), column.describe(skipped)[0]
    found = f"{count:,} lines are stamped in an hour that the clock skipped ({example})."
    if recipe.aggregate == "mean":
        column.lines.notes.warn(f"{found} They were left out as having no time.")
        return wall.set(skipped, None)
    column.lines.notes.warn(f"{found} They were moved by an hour.")
    return wall + skipped.cast(pl.Int64) * shift


def clock_after(starts: pl.Series, elapsed: pl.Series, zone: str | None) -> pl.Series:
    """Give what the wall clock shows when so many microseconds have passed."""
    if not zone:
        return starts + elapsed
    instants = _instants(starts, zone).fill_null(_instants(starts + _HOUR, zone))
    return _on_wall(instants + elapsed, zone)


def _numbered(column: Column, day_starts: pl.Series, recipe: Recipe) -> pl.Series:
    """Count slots from each day's start: on a day of 23 or 25 hours, as they passed."""
    assert recipe.slot
    slot = slot_seconds(recipe.slot) * SECOND
    numbers = read_numbers(column, recipe.decimal, field="slot_number")
    bad = (numbers % 1 != 0) | ~numbers.is_between(0, 2 * DAY)
    column.refuse(bad, "these are not slot numbers", "Correct them", "slot_number")
    first = recipe.first_slot
    if first is None:
        first = 0 if (numbers == 0).any() else 1 if (numbers >= _DAY // slot).any() else None
        if first is None:
            raise InputError("slots may be numbered from 0 or 1; give first_slot", "first_slot")
        column.lines.notes.inferred["first_slot"] = str(first)
    elapsed = (numbers.cast(pl.Int64) - first) * slot
    wall = clock_after(day_starts, elapsed, recipe.timezone)
    column.refuse(
        (wall < day_starts) | (wall >= day_starts + _DAY),
        f"a day has no such slot of {recipe.slot}, counting from {first}",
        "Check slot and first_slot. Give timezone only if days of 23 and 25 hours have fewer "
        "and more slots",
        "slot_number",
    )
    return wall


def _keep_dates(lines: Lines, key: str, recipe: Recipe) -> Extent:
    def keep(first: int, last: int, reason: str) -> None:
        moments = lines.frame[MOMENT]
        outside = (moments < first * _DAY) | (moments >= (last + 1) * _DAY)
        lines.leave_out(outside, reason, key)

    def extent() -> tuple[int, int]:
        moments = lines.frame[MOMENT].to_numpy()
        return int(moments.min()) // _DAY, int(moments.max()) // _DAY

    first, last = extent()
    if recipe.start or recipe.end:
        start = day_number(recipe.start) if recipe.start else first
        end = day_number(recipe.end) if recipe.end else last
        keep(start, end, "lying outside start and end")
        first, last = (start, end) if recipe.start and recipe.end else extent()
    with_lines = None
    if recipe.folds_time and last - first > 7 and not (recipe.start and recipe.end):
        counts = np.bincount(lines.frame[MOMENT].to_numpy() // _DAY - first)
        days = np.flatnonzero(counts)
        low, high = (first + day for day in _main_run(days, counts[days]))
        low, high = first if recipe.start else low, last if recipe.end else high
        with_lines = days[(days >= low - first) & (days <= high - first)] + first
        _refuse_long_gap(lines[key], with_lines)
        if (low, high) != (first, last):
            before = len(lines)
            keep(low, high, "a stray date, far from the rest")
            first, last = low, high
            lines.notes.warn(
                f"{before - len(lines):,} stray lines of {lines.table.name}, dated far outside "
                f"{iso_date(first)} to {iso_date(last)}, were left out. Give start and end to "
                "choose the dates."
            )
    check_limit(last - first + 1, MAX_DAYS, "days", "start")
    return Extent(first, last, np.arange(first, last + 1) if with_lines is None else with_lines)


def _main_run(days: np.ndarray, counts: np.ndarray) -> tuple[int, int]:
    """Give the days that hold nearly all lines, widened up to the first long gap on each side."""
    share = counts.cumsum() / counts.sum()
    low, high = np.searchsorted(share, [_STRAY_SHARE, 1 - _STRAY_SHARE])
    gaps = np.flatnonzero(np.diff(days) > max(7, (days[high] - days[low]) // 4))
    first = gaps[gaps < low].max(initial=-1) + 1
    return int(days[first]), int(days[gaps[gaps >= high].min(initial=len(days) - 1)])


def _refuse_long_gap(column: Column, days: np.ndarray) -> None:
    """Refuse a gap of over a year that dwarfs the data: too many lines to call strays unasked."""
    gaps = np.diff(days)
    if gaps.max(initial=0) > max(366, len(days)):
        before = int(days[gaps.argmax()])
        late = column.lines.frame[MOMENT] >= (before + 1) * _DAY
        column.refuse(
            late if 2 * int(late.sum()) < len(late) else ~late,
            f"{gaps.max() - 1:,} empty days after {iso_date(before)} set stray lines apart",
            "Give start and end to choose the date range",
            "start",
        )
