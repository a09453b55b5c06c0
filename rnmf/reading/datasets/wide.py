"""Wide tables: which columns hold values, and what runs across the top."""

import re
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase

import numpy as np
import polars as pl

from rnmf.core.arrays import Floats, Integers
from rnmf.core.errors import InputError
from rnmf.core.labels import examples
from rnmf.reading.files.headers import folded
from rnmf.reading.files.tables import Table
from rnmf.reading.notes import Notes
from rnmf.reading.recipe import DAY, Recipe, slot_seconds
from rnmf.reading.values.dates import SECOND
from rnmf.reading.values.filters import find_owners
from rnmf.reading.values.folding import day_number, day_start_seconds
from rnmf.reading.values.headings import find_dates, find_years, read_dates, read_hours
from rnmf.reading.values.lines import Lines
from rnmf.reading.values.stamps import MOMENT, Extent, clock_after, holds_only_dates, read_moments

_PANDAS_INDEX = re.compile(r"unnamed: 0|index level [0-9]")


@dataclass(frozen=True)
class Across:
    """The columns of values, and what their headers are."""

    keys: list[str]
    axis: str | None
    """The axis that the headers label, or None if they are times."""
    moments: dict[str, int] | None = None
    """By key, in microseconds: the header's date, or its time of day if lines have the date."""
    extent: Extent | None = None
    """The days that dates across the top cover."""
    elapsed: bool = False
    """Whether the times of day count time as it passed, up to a 25th hour."""


def choose_columns(table: Table, used: Collection[str], recipe: Recipe, notes: Notes) -> list[str]:
    """Give the columns that `include` and `ignore` leave, of those that no other field names."""

    def matching(field: str) -> set[str]:
        keys: set[str] = set()
        for pattern in getattr(recipe, field):
            glob = folded(pattern)
            found = [key for key, title in titles.items() if title == glob]
            found = found or [key for key, title in titles.items() if fnmatchcase(title, glob)]
            if not found:
                notes.miss_column(field, pattern, table.name, table.describe_lack(pattern))
            keys.update(found)
        return keys

    titles = {key: folded(title) for key, title in table.titles.items()}
    chosen = {key for key, title in titles.items() if not _PANDAS_INDEX.fullmatch(title)}
    if statuses := find_owners(table):
        notes.inferred["status_columns"] = examples([table.titles[key] for key in statuses])
        chosen -= statuses.keys()
    chosen = matching("include") if recipe.include else chosen
    chosen -= matching("ignore") | set(used)
    if not any(titles[key] for key in chosen):
        lack = table.describe_lack(recipe.include[0]) if recipe.include else table.name
        raise InputError(f"no columns of values are left to read: {lack}", "include")
    return [key for key in titles if key in chosen]


def read_headers(table: Table, used: Collection[str], recipe: Recipe, notes: Notes) -> Across:
    """With `region`, headers are times. Without, they are regions or a matrix's columns."""
    keys = choose_columns(table, used, recipe, notes)
    if not recipe.region:
        return Across(keys, "region" if recipe.folds_time or recipe.column else "column")
    titles = {key: table.titles[key] for key in keys}
    if not recipe.folds_time:
        across = Across(keys if recipe.row or recipe.include else find_years(titles), "column")
        timed = across.keys
    elif recipe.time:
        across = _hours_across(titles, recipe, notes)
        if not (timed := across.keys):
            raise InputError(
                f"with region and time, the other columns of {table.name} must be times of day, "
                f"not {examples(list(titles.values()))}. If one holds the counts, give it as "
                "value and leave layout out",
                "layout",
            )
    else:
        timed = find_dates(titles, table.name)
        moments, extent = read_dates(table, timed, recipe, notes)
        across = Across(list(moments), None, moments, extent)
    _note_others(table, keys, timed, notes)
    return across


def _hours_across(titles: dict[str, str], recipe: Recipe, notes: Notes) -> Across:
    hours, elapsed = read_hours(titles, recipe, notes)
    if 0 < 2 * len(set(hours.values())) <= len(hours) and not recipe.include:
        first = min(hours.values())
        twins = examples([titles[key] for key, second in hours.items() if second == first])
        remedy = "Give include, with the columns that are to be added up"
        raise InputError(
            f"each time of day has several columns, such as {twins}. {remedy}", "include"
        )
    moments = {key: second * SECOND for key, second in hours.items()}
    return Across(list(hours), None, moments, elapsed=elapsed)


def _note_others(table: Table, keys: Sequence[str], timed: Sequence[str], notes: Notes) -> None:
    others = [table.titles[key] for key in sorted(set(keys) - set(timed)) if table.titles[key]]
    if others:
        notes.warn(f"These columns are no times and were not read: {examples(others)}.")


def as_one_site(across: Across, lines: Lines, time: Sequence[str], recipe: Recipe) -> Across:
    """Take headers for hours, not for regions, if they read so and the lines have bare dates."""
    if across.axis != "region" or not recipe.folds_time or recipe.slot_number:
        return across
    titles = {key: lines.table.titles[key] for key in across.keys}
    found = Notes()
    with suppress(InputError):
        hours = _hours_across(titles, recipe, found)
        slots = DAY // slot_seconds(recipe.slot or "1d")
        # For a day's total, bare numbers across the top may just as well be sensors.
        clear = slots > 1 or all(":" in titles[key] for key in hours.keys)
        if clear and 2 * len(hours.keys) > len(titles) and holds_only_dates(lines, time, recipe):
            lines.notes.inferred |= found.inferred
            _note_others(lines.table, across.keys, hours.keys, lines.notes)
            return hours
    return across


def read_line_dates(lines: Lines, time: Sequence[str], recipe: Recipe) -> Extent:
    """Read the date of lines whose hours run across the top."""
    bare = {"stamps": None, "timezone": None, "day_start": "00:00", "service_dates": False}
    extent = read_moments(lines, time, None, recipe.model_copy(update=bare))
    clocks = lines.frame[MOMENT] % (DAY * SECOND)
    fault, remedy = "hours run across the top, but dates hold times too", "Give bare dates as time"
    lines[time[0]].refuse(clocks != clocks[0], fault, remedy, "time")
    lines.add(MOMENT, lines.frame[MOMENT] - clocks)
    return extent


def spread_moments(
    across: Across, lines: Lines, values: Floats, extent: Extent, recipe: Recipe
) -> tuple[Integers, Extent]:
    """Give the moments of the stacked columns, to broadcast against the lines."""
    assert across.moments
    moments = np.array([across.moments[key] for key in across.keys])[:, None]
    if across.extent:
        return moments, extent
    day, day_start = DAY * SECOND, day_start_seconds(recipe.day_start) * SECOND
    if across.elapsed:
        moments = _on_the_clock(moments, across, lines, values, recipe)
    real = moments < day if across.elapsed else np.True_
    moments = moments - day_start
    if recipe.service_dates:
        moments %= day
    # Hours may spill over into the day before or after, but not past start and end.
    latest = int(moments.max(where=real, initial=0))
    first, last = extent.first + int(moments.min()) // day, extent.last + latest // day
    first = max(first, day_number(recipe.start)) if recipe.start else first
    last = min(last, day_number(recipe.end)) if recipe.end else last
    moments = moments + lines.frame[MOMENT].to_numpy()
    if across.elapsed:  # The hours that a day lacks are put outside the extent.
        moments[~real] = (last + 1) * day
    return moments, replace(extent, first=first, last=last)


def _on_the_clock(
    elapsed: Integers, across: Across, lines: Lines, values: Floats, recipe: Recipe
) -> Integers:
    """Give the time of day of each column on each line. It is 24:00 or more if there is none."""
    dates, lined = np.unique(lines.frame[MOMENT].to_numpy(), return_inverse=True)
    starts, passed = (pl.Series(one.ravel()) for one in np.broadcast_arrays(dates, elapsed))
    clocks = clock_after(starts, passed, recipe.timezone) - starts
    clocks_by_line = clocks.to_numpy().reshape(len(elapsed), -1)[:, lined]
    day = DAY * SECOND
    # Some publishers leave the skipped hour blank, and go on to hour 24.
    by_clock = ((clocks_by_line >= day) & (values > 0)).any(axis=0)
    times = np.where(by_clock, elapsed, clocks_by_line)
    lines.stacked(across.keys).refuse(
        pl.Series(((times >= day) & (values > 0)).ravel()),
        f"these days have no 25th hour in {recipe.timezone}",
        "Check timezone, or ignore the column if it is a total",
        "timezone",
    )
    lines.notes.inferred["hours"] = "counted as they passed on days of 23 and 25 hours"
    return times
