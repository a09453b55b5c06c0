"""Headers that are times: the hours of a day, dates, or years, across the top of a table."""

import re
from collections.abc import Mapping
from dataclasses import replace
from itertools import pairwise
from statistics import multimode
from typing import NamedTuple

import polars as pl

from rnmf.core.errors import InputError
from rnmf.core.labels import examples
from rnmf.reading.files.tables import Table
from rnmf.reading.notes import Notes
from rnmf.reading.recipe import DAY, Recipe, slot_seconds
from rnmf.reading.values.dates import REPEATED_HOUR
from rnmf.reading.values.lines import LINE, Lines
from rnmf.reading.values.stamps import MOMENT, Extent, read_moments

_HOUR = 3600
_CLOCK = r"([0-9]{1,2})(?:[:.h_]?([0-5][0-9]))?(?::00)?[ _]?(?:([ap])\.?m\.?|h|uhr)?"
_WORD = r"(?:[^\W\d]+[ .]?)?"
_RANGE = re.compile(rf"{_WORD}{_CLOCK} ?(?:-|\u2013|to|_to_|_) ?{_CLOCK}")
_POINT = re.compile(rf"{_WORD}{_CLOCK}")
_CLOCK_MARK = re.compile(r":|[0-9] ?[ap]\.?m|[0-9]\.[0-9]")
_NUMBERED = re.compile(r"([^0-9]*)([0-9]{1,4})([^0-9]*)")
_SHEET_DAY = re.compile(r"^(1899-12-3[01]|19[07]0-01-01) ")
_DATE = re.compile(
    r"([0-9]{1,4}[-/. _][0-9]{1,2}[-/. _][0-9]|[0-9]{8}|^[2-5][0-9]{4}$"
    r"|^(19|20)[0-9]{2}[-/m](0[1-9]|1[0-2])$"
    r"|(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*[-/., ]*[0-9])",
    re.IGNORECASE,
)
_DERIVED = re.compile(r"%|change|growth|share|rank|percent|diff|average")
_YEAR = re.compile(r"(?<![0-9])(1[89]|20)[0-9]{2}(?![0-9])")


class Hours(NamedTuple):
    seconds: dict[str, int]
    """By key, a second within each column's part of the day."""
    elapsed: bool = False
    """Whether the columns go on to a 25th hour, and so count time as it passed."""


def read_hours(titles: Mapping[str, str], recipe: Recipe, notes: Notes) -> Hours:
    """Read the headers that tell a time of day.

    They may be ranges (`7:00-8:00AM`), clock times (`07:15`, `0715`) or slot numbers (`V29`).
    """
    texts = {key: _clock_text(title) for key, title in titles.items()}
    # The hour that the clock repeats has two columns, as 3A and 3B. Alone, 3a is 3 AM.
    twins = {text[:-1] for text in texts.values() if re.search("[0-9] ?b$", text)}
    twins &= {text[:-1] for text in texts.values() if text.endswith("a")}
    texts = {
        key: one[:-1].strip() if one[:-1] in twins and one[-1] in "ab" else one
        for key, one in texts.items()
    }
    ranges = {key: span for key, text in texts.items() if (span := _read_range(text))}
    points = {key: _seconds(*m.groups()) for key, t in texts.items() if (m := _POINT.fullmatch(t))}
    clocks = {key: at for key, at in points.items() if _CLOCK_MARK.search(texts[key])}
    numbered = {key: m for key, text in texts.items() if (m := _NUMBERED.fullmatch(text))}
    forms = multimode((match[1], match[3]) for match in numbered.values())
    numbers = {key: m[2] for key, m in numbered.items() if (m[1], m[3]) in forms}
    starts = _without_summaries(ranges)
    if len(starts) >= max(1, len(clocks), len(numbers)):
        return Hours(_over_midnight(starts, notes))
    if len(clocks) < len(numbers) > 1:
        found = {key: int(number) for key, number in numbers.items()}
        # 0730, or 730 after a spreadsheet, is a time. Slot numbers follow each other.
        spaced = max(found.values()) > max(99, 2 * len(found))
        if not spaced or any(number % 100 >= 60 for number in found.values()):
            return _from_numbers(found, recipe, notes)
        clocks = {key: at // 100 * _HOUR + at % 100 * 60 for key, at in found.items()}
    clocks = {key: at for key, at in clocks.items() if at <= DAY}
    return Hours(_from_clocks(clocks, recipe, notes))


def _clock_text(title: str) -> str:
    text = _SHEET_DAY.sub("", title.lower().replace("1900-01-01 00:00:00", "24:00"))
    text = re.sub(REPEATED_HOUR, r"\1", text)
    return re.sub(r"\b(?:12 ?)?noon", "12pm", re.sub(r"\b(?:12 ?)?midnight", "12am", text))


def _seconds(hour: str, minute: str | None, half: str | None) -> int:
    hours = int(hour) % 12 + 12 * (half == "p") if half else int(hour)
    return hours * _HOUR + int(minute or 0) * 60


def _read_range(text: str) -> tuple[int, int] | None:
    """Give the second at which a range starts, and its length."""
    if not (match := _RANGE.fullmatch(text)):
        return None
    start, end = _seconds(*match.group(1, 2, 3)), _seconds(*match.group(4, 5, 6))
    if match[6] and not match[3]:  # In 11:00-12:00PM, only the end is after noon.
        start = (end - (end - start) % (DAY // 2)) % DAY
    return (start, (end - start - 1) % DAY + 1) if start <= DAY >= end else None


def _without_summaries(ranges: Mapping[str, tuple[int, int]]) -> dict[str, int]:
    """Give the starts of ranges, but not of those such as 7-19 that hold shorter ones."""
    spans = set(ranges.values())
    summaries = {
        (start, length)
        for start, length in spans
        if length > _HOUR
        and any(n < length and (at - start) % DAY + n <= length for at, n in spans)
    }
    return {key: span[0] for key, span in ranges.items() if span not in summaries}


def _from_clocks(clocks: dict[str, int], recipe: Recipe, notes: Notes) -> dict[str, int]:
    if len(clocks) > 1 and clocks[last := next(reversed(clocks))] == 0:
        clocks[last] = DAY
    ends = recipe.stamps == "end"
    if recipe.stamps is None and DAY in clocks.values() and 0 not in clocks.values():
        ends, notes.inferred["stamps"] = True, "end"
    return _over_midnight({key: second - ends for key, second in clocks.items()}, notes)


def _over_midnight(seconds: dict[str, int], notes: Notes) -> dict[str, int]:
    """Where columns run from 06:00 round to 05:00, those after midnight are of the next date."""
    order = list(seconds.values())
    falls = [at + 1 for at, (one, other) in enumerate(pairwise(order)) if other < one]
    if len(falls) != 1 or order[-1] >= order[0]:
        return seconds
    notes.inferred["after_midnight"] = "columns that follow midnight belong to the next date"
    return {key: order[at] + DAY * (at >= falls[0]) for at, key in enumerate(seconds)}


def _from_numbers(numbers: dict[str, int], recipe: Recipe, notes: Notes) -> Hours:
    low, high = min(numbers.values()), max(numbers.values())
    count = len(set(numbers.values()))
    if low == 1 and high == count in (25, 50, 100):
        if not recipe.timezone:
            message = "the columns go on to a 25th hour, as on the day that the clock goes back"
            raise InputError(f"{message}. Give timezone, or ignore the last", "timezone")
        step = (DAY + _HOUR) // count
        return Hours({key: (number - 1) * step for key, number in numbers.items()}, elapsed=True)
    whole_day = low <= 1 and high - low + 1 == count in (24, 48, 96, 144, 288, 1440)
    step = DAY // count if whole_day else slot_seconds(recipe.slot or "1d")
    first = recipe.first_slot
    if first is None and (low == 0 or high * step == DAY or recipe.stamps == "end"):
        first = min(low, 1)
        notes.inferred["first_slot"] = str(first)
    if (high - (1 if first is None else first)) * step >= DAY:
        message = f"the columns are numbered from {low} to {high}, which are not a day's slots"
        raise InputError(f"{message} of {recipe.slot}. Check slot, or ignore the others", "slot")
    if first is None or first > low:
        raise InputError("the columns may be numbered from 0 or 1; give first_slot", "first_slot")
    return Hours({key: (number - first) * step for key, number in numbers.items()})


def read_dates(
    table: Table, keys: list[str], recipe: Recipe, notes: Notes
) -> tuple[dict[str, int], Extent]:
    """Give, by key, the moment of each header that is a date within the dates that are kept."""
    titles = [re.sub(r"^[Xx_](?=[0-9])", "", table.titles[key]).replace("_", "-") for key in keys]
    frame = pl.LazyFrame({"c0": titles})
    headers = replace(table, name=f"the header of {table.name}", titles={"c0": "date"}, frame=frame)
    own = Notes(inferred=notes.inferred, warnings=notes.warnings)  # Headers are no lines.
    lines = Lines(replace(headers, lines_above=0), ["c0"], own)
    extent = read_moments(lines, ["c0"], None, recipe)
    return {keys[at - 1]: moment for at, moment in lines.frame[LINE, MOMENT].rows()}, extent


def find_dates(titles: Mapping[str, str], name: str) -> list[str]:
    if keys := [key for key, title in titles.items() if _DATE.search(title)]:
        return keys
    raise InputError(
        f"the headers of {name} are no dates: {examples(list(titles.values()))}. Give time if "
        "they are hours, or leave slot out to keep them as they are",
        "slot",
    )


def find_years(titles: Mapping[str, str]) -> list[str]:
    """Give the headers with a year in them, such as 2019 or 2024-Q1, or all if few have one."""
    keys = [key for key, title in titles.items() if _YEAR.search(title) or _DATE.search(title)]
    if len(keys) < max(2, len(titles) // 3):
        return list(titles)
    # "2021 (provisional)" is a year like the others, but "Change 2019-2021" is not.
    forms = {key: _form(titles[key]) for key in keys}
    usual = multimode(forms.values())[0]
    return [
        key
        for key, form in forms.items()
        if form.count("Y") == usual.count("Y") and not _DERIVED.search(form.replace(usual, "", 1))
    ]


def _form(title: str) -> str:
    return re.sub("[0-9]+", "0", _YEAR.sub("Y", title.lower()))
