"""Dates and times as people spell them. One order of day and month must fit a whole column."""

import re
from collections.abc import Callable
from datetime import datetime, timedelta
from itertools import product
from typing import NamedTuple
from zoneinfo import ZoneInfo

import polars as pl

from rnmf.reading.files.tables import parsing
from rnmf.reading.recipe import DAY, Recipe
from rnmf.reading.values.lines import Column
from rnmf.reading.values.numbers import marked_missing

SECOND = 1_000_000
REPEATED_HOUR = r"(?i)([0-9]|[ap]m) ?(?:\(?d?st\)?|\*)$"
"""The mark on one of the two hours that share a name when the clock goes back."""

_SAMPLE = 10_000
_MONTHS = "january february march april may june july august september october november december"
_MONTH_NUMBERS = {"sept": 9} | {
    name[:length]: at + 1 for at, name in enumerate(_MONTHS.split()) for length in (3, 9)
}
_PART = r"[0-9]{1,4}|[a-z]{3,9}"
_GAP = r"(?:st|nd|rd|th)?[-/., 年月]+"
_WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*[., ]+)?"
_SPELLING = (
    rf"^{_WEEKDAY}(?<a>{_PART})(?<gap>{_GAP})(?<b>{_PART}){_GAP}(?<c>[0-9]{{1,4}})[.日]?"
    r"(?:(?:[t:]|[,_ ]+(?:at )?)(?<hour>[0-9]{1,2})"
    r"(?:[:.h ](?<minute>[0-9]{1,2})(?:[:. ](?<second>[0-9]{1,2}(?:[.,][0-9]+)?))?)?"
    r" ?(?:(?<half>[ap])\.?m\.?)?"
    r" ?(?<zone>z|utc|[a-z]{2,3}t|mes?z)?"
    r" ?(?:(?<sign>[+-])(?<ahead>[0-9]{2}):?(?<ahead_minutes>[0-9]{2})?)?)?$"
)
_TIME_OF_DAY = r"(?:,? at |,? +|T)[0-9]{1,2}:[0-9]{2}.*$"
_DATE = rf"{_WEEKDAY}(?:(?:{_PART}){_GAP}){{2}}[0-9]+"
_REWRITES = {
    r"\s+": " ",
    REPEATED_HOUR: "$1",
    r"^([0-9]{5,})\.0+$": "$1",
    r"^((?:19|20)[0-9]{2})([01][0-9])([0-3][0-9])[t ]?([0-9]{2}.*)$": "$1-$2-$3 $4",
    r"^([0-9]{4})([0-9]{2})([0-9]{2})( |$)": "$1-$2-$3$4",
    rf"^({_DATE}[t ][0-9]{{2}})([0-9]{{2}})([0-9]{{2}})(z?)$": "$1:$2:$3$4",
    rf"^({_DATE}[t ][0-9]{{2}})([0-9]{{2}})(z?)$": "$1:$2$3",
    r"^([0-9]{1,2})([a-z]{3})([0-9]{2,4})": "$1-$2-$3",
    r"^((?:19|20)[0-9]{2})[-/m](0[1-9]|1[0-2])$": "$1-$2-01",
    r"^([a-z]{3,9})[- ]((?:19|20)[0-9]{2})$": "1-$1-$2",
}
_NAMED_ZONES = (
    *(f"America/{city}" for city in ("New_York", "Chicago", "Denver", "Los_Angeles")),
    *(f"Europe/{city}" for city in ("London", "Lisbon", "Paris", "Athens")),
)
"""Those whose abbreviations, such as EDT, are understood in any `timezone`."""
_ISO = {10: "%Y-%m-%d", 16: "%Y-%m-%d %H:%M", 19: "%Y-%m-%d %H:%M:%S"}
_ISO |= dict.fromkeys((23, 26, 29), "%Y-%m-%d %H:%M:%S%.f")


class Spelled(NamedTuple):
    wall: pl.Series
    """Microseconds from 1970 on the clock as written; null where the cell is blank."""
    offset: pl.Series | None = None
    """How far that clock is ahead of UTC, null where the cell does not say."""


def spreadsheet_epoch(column: Column) -> int:
    """Give the number that the column's spreadsheet has for 1 January 1970."""
    return 24_107 if column.lines.table.from_1904 else 25_569


def read_spellings(column: Column, recipe: Recipe) -> Spelled:
    text = column.cells
    if recipe.time_format:
        return _by_format(column, recipe.time_format)
    first = text.first(ignore_nulls=True)
    if isinstance(first, str) and len(first) in _ISO and re.match(r"[0-9]{4}-", first):
        pattern = _ISO[len(first)].replace(" ", "T" if "T" in first else " ")
        stamps = text.str.to_datetime(pattern, time_unit="us", strict=False)
        # The parser would take the 24 of 24-03-01 for the year 24.
        if stamps.null_count() == text.null_count() and not (stamps < datetime(1000, 1, 1)).any():
            return Spelled(stamps.to_physical())
    if numbered := _from_numbers(column, recipe):
        return numbered
    # Stamps hardly repeat, but their dates and their times of day do. As codes they stay small.
    clock = pl.col("clock")
    parts = pl.LazyFrame({"text": text}).with_columns(
        clock=pl.col("text").str.extract(_TIME_OF_DAY, 0)
    )
    date = pl.col("text").str.strip_suffix(clock.fill_null(""))
    if recipe.stamps != "end":
        clock = clock.str.replace(r"\.[0-9]+", "")
    coded = (part.cast(pl.Categorical(pl.Categories.random())) for part in (date, clock))
    dates, clocks = parts.select(coded).collect()
    days = _by_distinct(dates, "", column, recipe)
    if not clocks.count():
        return days
    times = _by_distinct(clocks, "1970-01-01", column, recipe)
    return Spelled(days.wall + times.wall.fill_null(0), times.offset)


def _by_distinct(part: pl.Series, prefix: str, column: Column, recipe: Recipe) -> Spelled:
    """Parse each distinct text once. `part` is categorical, and holds a part of each cell."""

    def for_each_cell(values: pl.Series) -> pl.Series:
        size = int(distinct.to_physical().to_numpy().max()) + 1
        by_code = values.clear(size).scatter(found.to_physical(), values)
        return by_code.gather(part.to_physical())

    def refuse(mask: pl.Series, fault: str, remedy: str, field: str) -> None:
        if mask.any():
            column.refuse(for_each_cell(mask), fault, remedy, field)

    distinct = part.drop_nulls().unique()
    found = distinct.filter(~marked_missing(distinct.cast(pl.String), recipe.missing_values))
    if found.is_empty():
        return Spelled(pl.repeat(None, len(part), dtype=pl.Int64, eager=True))
    words = prefix + found.cast(pl.String)
    wall, offset = _from_words(words, recipe, column.lines.notes.inferred, refuse)
    if offset is None or not offset.count():
        return Spelled(for_each_cell(wall))
    return Spelled(for_each_cell(wall), for_each_cell(offset))


def _by_format(column: Column, pattern: str) -> Spelled:
    with parsing("time_format"):
        stamps = column.cells.str.to_datetime(pattern, time_unit="us", strict=False)
    unread = stamps.is_null() & column.cells.is_not_null()
    column.refuse(unread, f"stamps do not match {pattern!r}", "Correct either", "time_format")
    wall = stamps.to_physical()
    return Spelled(wall, wall * 0 if getattr(stamps.dtype, "time_zone", None) else None)


def _from_numbers(column: Column, recipe: Recipe) -> Spelled | None:
    """Read Unix times from 2001 to 2029, and a spreadsheet's days from 1954 to 2064."""
    text, inferred = column.cells, column.lines.notes.inferred

    def numbers(pattern: str) -> pl.Series | None:
        if not text.drop_nulls().head(_SAMPLE).str.contains(pattern).any():
            return None
        others = ~text.str.contains(pattern)
        fits = marked_missing(text.filter(others), recipe.missing_values).all()
        return text.set(others, None) if fits else None

    if (found := numbers(r"^1[0-8][0-9]{8}([0-9]{3}){0,3}(\.[0-9]+)?$")) is not None:
        inferred["time"] = "Unix time"
        seconds = found.str.head(10).cast(pl.Int64)
        return Spelled(seconds * SECOND, seconds * 0)
    if (found := numbers(r"^[2-5][0-9]{4}([.,][0-9]+)?$")) is not None:
        inferred["time"] = "spreadsheet day numbers"
        days = found.str.replace(",", ".").cast(pl.Float64) - spreadsheet_epoch(column)
        return Spelled((days * DAY).round().cast(pl.Int64) * SECOND)
    return None


def _from_words(
    found: pl.Series,
    recipe: Recipe,
    inferred: dict[str, str],
    refuse: Callable[[pl.Series, str, str, str], None],
) -> Spelled:
    text = found.str.to_lowercase()
    for pattern, replacement in _REWRITES.items():
        text = text.str.replace_all(pattern, replacement)
    parts = text.str.extract_groups(_SPELLING).struct.unnest()
    zones = _abbreviations(recipe.timezone)
    clock, offset = parts.select(_clock(), _offset(zones))
    refuse(
        parts["zone"].is_not_null() & offset.is_null() & bool(recipe.timezone),
        f"these name a time zone that is not {recipe.timezone}",
        "Give the timezone that they are in",
        "timezone",
    )
    orders = [recipe.date_order] if recipe.date_order else _likely_orders(parts)
    days = {order: parts.select(_day(order)).to_series() for order in orders}
    order, *rivals = sorted(days, key=lambda order: days[order].null_count())
    order_matters = recipe.date_order or not all(days[order].equals(days[one]) for one in rivals)
    refuse(
        days[order].is_null() | clock.is_null(),
        "these are not dates and times" + (f" in the order {order}" if order_matters else ""),
        "Correct them, filter their lines out, or give date_order or time_format",
        "time",
    )
    for rival in rivals:
        if not days[rival].has_nulls():
            remedy = f"Give date_order as {order} or {rival}"
            fault = "the order of day, month and year is unclear"
            refuse(days[order] != days[rival], fault, remedy, "date_order")
    if not recipe.date_order and any(days[rival].has_nulls() for rival in rivals):
        inferred["date_order"] = order
    if recipe.stamps is None:
        refuse(
            clock == DAY * SECOND,
            "the hour 24 suggests that stamps mark the end of their interval",
            'Give stamps as "end", or as "start" if it means the first hour of the next day',
            "stamps",
        )
    return Spelled(days[order] * (DAY * SECOND) + clock, offset)


def _likely_orders(parts: pl.DataFrame) -> list[str]:
    short = parts.filter(pl.col("a", "c").str.len_chars().pipe(pl.max_horizontal) <= 2)
    # With two-digit years, the year is the end that varies less.
    first, last = short["a"].n_unique(), short["c"].n_unique()
    year_first = ["ymd"] if short.height and first <= last else []
    # Nobody writes the month first with dots.
    dotted = parts["gap"].str.starts_with(".").all()
    return ["dmy", *([] if dotted else ["mdy"]), *year_first]


def _day(order: str) -> pl.Expr:
    """Give days from 1970. A four-digit year in front or a month's name overrides `order`."""
    a, b, c = pl.col("a"), pl.col("b"), pl.col("c")
    named_first, named_second = a.str.contains("[a-z]"), b.str.contains("[a-z]")
    year_first = ~named_first & (a.str.len_chars() == 4)
    if order == "ymd":
        year_first |= ~named_first & ~named_second & (c.str.len_chars() <= 2)
    month_first = named_first | (~year_first & ~named_second & (order == "mdy"))
    year = pl.when(year_first).then(a).otherwise(c)
    century = pl.when(year < "70").then(pl.lit("20")).otherwise(pl.lit("19"))
    length = year.str.len_chars()
    year = pl.when(length == 4).then(year).when(length == 2).then(century + year)
    month = pl.when(month_first).then(a).otherwise(b)
    month = month.replace({name: str(number) for name, number in _MONTH_NUMBERS.items()})
    day = pl.when(year_first).then(c).when(month_first).then(b).otherwise(a)
    date = pl.concat_str(year, month, day, separator="-").str.to_date("%Y-%m-%d", strict=False)
    return date.cast(pl.Int64)


def _number(name: str) -> pl.Expr:
    return pl.col(name).str.replace(",", ".").cast(pl.Float64).fill_null(0)


def _clock() -> pl.Expr:
    hour, minute, second, half = *map(_number, ("hour", "minute", "second")), pl.col("half")
    valid = (minute < 60) & (second < 60) & (half.is_null() | (hour <= 12))
    hour = pl.when(half.is_null()).then(hour).otherwise(hour % 12 + 12 * (half == "p"))
    seconds = hour * 3600 + minute * 60 + second
    return pl.when(valid & (seconds <= DAY)).then(seconds * SECOND).cast(pl.Int64).alias("clock")


def _abbreviations(timezone: str | None) -> dict[str, int]:
    """Give the seconds by which each is ahead of UTC. With no zone, stamps stay as written."""
    zones = {"z": 0, "utc": 0, "gmt": 0}
    if timezone:
        zones |= {"mez": 3600, "mesz": 7200}
        for name, month in product((*_NAMED_ZONES, timezone), (1, 7)):
            stamp = datetime(2024, month, 1, tzinfo=ZoneInfo(name))
            zones[f"{stamp:%Z}".lower()] = int((stamp.utcoffset() or timedelta()).total_seconds())
    return zones


def _offset(zones: dict[str, int]) -> pl.Expr:
    seconds = _number("ahead") * 3600 + _number("ahead_minutes") * 60
    signed = pl.when(pl.col("sign") == "-").then(-seconds).otherwise(seconds)
    named = pl.col("zone").replace_strict(zones, default=None)
    stated = pl.when(pl.col("sign").is_not_null()).then(signed).otherwise(named)
    return (stated.cast(pl.Int64) * SECOND).alias("offset")
