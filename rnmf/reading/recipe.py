"""The fields that say how lines become a dataset. OpenAPI, the CLI and the docs read these."""

import io
import re
from collections.abc import Mapping
from datetime import date
from typing import Annotated, Any, Literal
from zoneinfo import ZoneInfo

from pydantic import BeforeValidator, Field, ValidationInfo, field_validator

from rnmf.core.errors import InputError
from rnmf.core.labels import as_label
from rnmf.core.schema import Schema
from rnmf.core.special_days import Events, Holidays

DAY = 86_400
AXES = ("region", "row", "column")
LOOKUP_ROLES = tuple(f"{axis}_lookup" for axis in AXES)
"""The names of the further files that may come with a dataset."""
_SINGLE = ("value", "slot_number")
_SECONDS = {"s": 1, "m": 60, "min": 60, "h": 3600, "d": DAY}
_LONG_SLOTS = {"1w": "week", "1mo": "month"}
_LONG_SPELLINGS = dict.fromkeys(("w", "1w", "7d"), "1w") | dict.fromkeys(("mo", "1mo"), "1mo")


def _as_texts(value: Any) -> Any:
    if isinstance(value, Mapping):
        return [f"{as_label(key)}={as_label(item)}" for key, item in value.items()]
    items = value if isinstance(value, list | tuple) else [] if value is None else [value]
    return [as_label(item) if isinstance(item, int | float) else item for item in items]


Repeatable = Annotated[tuple[str, ...], BeforeValidator(_as_texts)]


def slot_seconds(slot: str) -> int:
    """Weeks and months are read by the day."""
    if slot in _LONG_SLOTS:
        return DAY
    match = re.fullmatch(r"([0-9]{0,6}) ?(s|m|min|h|d)", slot.strip().lower())
    seconds = int(match[1] or 1) * _SECONDS[match[2]] if match else 0
    if not seconds or DAY % seconds:
        lengths = "a length that divides a day, such as 10min, 1h or 1d, or else 1w or 1mo"
        raise ValueError(f"give {lengths}, not {slot!r}")
    return seconds


class FileFields(Schema):
    """How a file is written. All but the encoding are found from the file where it is clear."""

    encoding: str = "utf-8"
    """The text encoding, such as cp1252, shift_jis or utf-16."""
    separator: Literal[",", ";", "|", "tab", "space"] | None = None
    """What stands between the fields of a text file."""
    decimal: Literal[".", ","] | None = None
    """The decimal mark, for numbers such as 1,234 that can be read both ways."""
    header_line: int | None = Field(None, ge=0, le=1000)
    """The line that names the columns, counted from 1. With 0 they are named 1, 2, ..."""
    sheet: str | None = None
    """The sheet of a workbook."""

    @field_validator("encoding")
    @classmethod
    def _known_encoding(cls, encoding: str) -> str:
        try:
            io.TextIOWrapper(io.BytesIO(), encoding)
        except (LookupError, ValueError):
            raise ValueError(f"{encoding!r} is no text encoding; try utf-8 or cp1252") from None
        return encoding

    @property
    def ragged(self) -> bool:
        """Whether lines may have any number of fields."""
        return False


class Recipe(FileFields):
    """How the lines of a table become regions, rows and columns."""

    region: Repeatable = ()
    """The column that names the region; none means one matrix. Repeat it to join columns."""
    time: Repeatable = ()
    """The timestamp column; repeat it when date and hour stand apart."""
    slot: str | None = None
    """Fold time into rows of this length, such as 10min, 1h or 1d. With 1w or 1mo, each week or
    month is a column."""
    period: Literal["day", "week", "year"] = "day"
    """Fold time into columns of this length. Weeks start on Monday."""
    timezone: str | None = None
    """The zone whose wall clock is folded. Naive stamps are in it; aware ones are converted."""
    row: Repeatable = ()
    """Instead of time: the column that labels rows. Repeat it to join columns."""
    column: Repeatable = ()
    """Instead of time: the column that labels columns. Repeat it to join columns."""
    value: str | None = None
    """The column to combine; none means count the lines."""
    aggregate: Literal["sum", "mean", "max", "any"] = "sum"
    """How a cell's lines are combined. "any" gives 1 for bought and 0 for not."""
    layout: Literal["long", "wide", "baskets"] = "long"
    """A wide table has a column for each region; with `region`, for each hour, date or year; and
    with `row` alone, for each matrix column. With baskets, each field of a line is an item."""
    split: str | None = Field(None, min_length=1, max_length=5)
    """What stands between the items where a field of `column` lists several: a mark, or space."""
    rename: Repeatable = ()
    """A column or region that goes by two names, as "old name=new name"."""
    include: Repeatable = ()
    """Names or globs of the wide columns to read. Default: all that no other field names."""
    ignore: Repeatable = ()
    """Names or globs of the wide columns to pass over."""
    absent: Literal["zero", "missing"] | None = None
    """What a cell with no line means. Default: zero for counted lines and for row/column, and
    missing for wide files and meters. Otherwise it must be given if cells are absent."""
    missing_values: Repeatable = ()
    """Markers that mean a missing value, besides blank, NA, N/A, #N/A, NaN and null."""
    missing_if: Repeatable = ()
    """Lines that pass this test have a missing value, as in "status != ok". See `filter`."""
    partial: Literal["missing", "scale", "keep"] | None = None
    """What becomes of a slot that lacks some of its readings. Default: missing."""
    faults: Literal["auto", "missing", "keep"] = "auto"
    """Runs of a dead or stuck sensor become missing: those beyond doubt, all that are suspected,
    or none."""
    cumulative: bool | None = None
    """Whether values are a meter's running total, whose differences are the counts. Default: no,
    but values that look so are refused."""
    meter: Repeatable = ()
    """The columns that tell a region's cumulative meters apart, where it has several."""
    negative: Literal["refuse", "net", "clip", "drop"] = "refuse"
    """Negative values: net them against the cell's other lines, clip them to 0, or drop them."""
    filter: Repeatable = ()
    """Keep only lines that pass: "store in 1,2", "zone not in 264,265", "fare between 0 and 90"
    or a comparison such as "fare > 0"."""

    start: date | None = None
    """The first date to keep."""
    end: date | None = None
    """The last date to keep."""
    date_order: Literal["dmy", "mdy", "ymd"] | None = None
    """The order of day, month and year, for dates such as 03/04/2024."""
    time_format: str | None = None
    """A strftime pattern, for stamps in a spelling that is not recognised."""
    stamps: Literal["start", "end"] | None = None
    """Which end of its interval a stamp marks. Default: the start, but 24:00 needs an answer."""
    slot_number: str | None = None
    """The column that numbers the slots of each date in `time`."""
    first_slot: int | None = Field(None, ge=0, le=1)
    """The number of a day's first slot, where the file does not show it."""
    day_start: str = Field("00:00", pattern=r"^([01]?[0-9]|2[0-3])(:[0-5][0-9])?$")
    """The time at which a day starts, such as 04:00. Earlier times count to the day before."""
    service_dates: bool = False
    """The file already lists times before `day_start` under the date of the day before."""

    holidays: Holidays = None
    """The country or region whose public holidays are expected to differ, such as DE or US-NY."""
    events: Events = ()
    """Your own special days, such as "2024-11-03 Marathon" or "2024-08-26..2024-09-08 US Open"."""

    region_key: str | None = None
    """The column of `region_lookup` that holds the data's labels. Default: the one with the
    data's name for it, or else the first."""
    region_name: str | None = None
    """The column of `region_lookup` that holds display names."""
    region_rollup: Repeatable = ()
    """The columns of `region_lookup` to roll regions up to, such as borough."""
    row_key: str | None = None
    """As `region_key`, for `row_lookup`."""
    row_name: str | None = None
    """As `region_name`, for `row_lookup`."""
    row_rollup: Repeatable = ()
    """As `region_rollup`, for `row_lookup`."""
    column_key: str | None = None
    """As `region_key`, for `column_lookup`."""
    column_name: str | None = None
    """As `region_name`, for `column_lookup`."""
    column_rollup: Repeatable = ()
    """As `region_rollup`, for `column_lookup`."""
    min_row_total: float = Field(0, ge=0)
    """Leave out rows whose total is smaller."""
    min_column_total: float = Field(0, ge=0)
    """Leave out columns whose total is smaller."""
    group: Repeatable = ()
    """The columns that form a shopper's group. Splits a till export, whose anonymous lines have
    a blank `row`, into the three inputs of `mixed`."""

    overlap: Literal["refuse", "replace", "add"] = "refuse"
    """What to do when a file holds cells of an earlier file or of the dataset it extends."""
    inside: str | None = None
    """The name or glob of the tables to read from a zip. Default: all with the named columns."""
    window: int | None = Field(None, ge=1, le=10_000_000)
    """Keep only this many of the last columns."""

    @field_validator("slot")
    @classmethod
    def _known_slot(cls, slot: str | None) -> str | None:
        if slot is not None:
            slot = _LONG_SPELLINGS.get(slot.replace(" ", "").lower(), slot)
            slot_seconds(slot)
        return slot

    @field_validator("rename")
    @classmethod
    def _pairs_of_names(cls, pairs: tuple[str, ...]) -> tuple[str, ...]:
        for pair in pairs:
            if not all(map(str.strip, pair.partition("="))):
                raise ValueError(f'write it as "old name=new name", not {pair[:80]!r}')
        return tuple(dict.fromkeys(pairs))

    @field_validator("timezone")
    @classmethod
    def _known_zone(cls, zone: str | None) -> str | None:
        try:
            return zone if zone is None else ZoneInfo(zone).key
        except (KeyError, ValueError, OSError):
            raise ValueError(f"{zone!r} is no time zone; name one like America/New_York") from None

    @field_validator("end")
    @classmethod
    def _not_before_start(cls, end: date | None, known: ValidationInfo) -> date | None:
        if end and (start := known.data.get("start")) and start > end:
            raise ValueError(f"{end} is before the start, {start}")
        return end

    @property
    def long_slot(self) -> str | None:
        """The word for a slot that is longer than a day."""
        return _LONG_SLOTS.get(self.slot or "")

    @property
    def by_day(self) -> "Recipe":
        """The recipe that lines are read by, before long slots are put together."""
        return self.model_copy(update={"slot": "1d"}) if self.long_slot else self

    @property
    def folds_time(self) -> bool:
        dates_across = self.layout == "wide" and self.region and self.slot
        return bool(self.time or dates_across) and not self.row and not self.ragged

    @property
    def ragged(self) -> bool:
        return self.layout == "baskets"

    @property
    def reads_values(self) -> bool:
        """Whether lines hold numbers. Otherwise they are counted."""
        return bool(self.value) or self.layout == "wide"

    @property
    def columns_by_field(self) -> dict[str, tuple[str, ...]]:
        several = {name: getattr(self, name) for name in (*AXES, "group", "time", "meter")}
        return several | {name: tuple(filter(None, [getattr(self, name)])) for name in _SINGLE}

    @property
    def named_columns(self) -> list[str]:
        return [title for titles in self.columns_by_field.values() for title in titles]

    @property
    def renames(self) -> dict[str, str]:
        """The latest name for each earlier one."""
        names: dict[str, str] = {}
        for old, new in (map(str.strip, pair.split("=", 1)) for pair in self.rename):
            names = {one: new if other == old else other for one, other in names.items()}
            names[old] = new
        return names

    @property
    def label_markers(self) -> list[str]:
        """Those of `missing_values` that also mean no label. A -1 among values may be a zone."""
        numeric = re.compile(r"[-+]?[0-9.,]+").fullmatch
        return [one for one in self.missing_values if not (self.reads_values and numeric(one))]

    @property
    def absent_cells(self) -> Literal["zero", "missing"] | None:
        """`absent` or its default, which totals over time do not have."""
        if self.absent or self.layout == "wide" or self.cumulative:
            return self.absent or "missing"
        return None if self.folds_time and self.value else "zero"

    def given(self) -> dict[str, Any]:
        """Give the fields that differ from their defaults, ready for JSON."""
        return self.model_dump(mode="json", exclude_defaults=True)

    def check(self) -> None:
        """Refuse fields that contradict each other or would do nothing."""
        given, wide = self.given(), self.layout == "wide"
        across = wide and bool(self.region)
        folding = "slot period slot_number holidays events partial faults cumulative"
        timing = "timezone start end date_order time_format stamps day_start service_dates"
        rules: list[tuple[str, object, str]] = [
            ("row", self.column and not self.row, "is needed with column"),
            ("column", self.row and not (self.column or wide or self.ragged), "is needed with row"),
            ("time", not (self.time or self.row or across or self.ragged),
             "or else row and column must be given; for one basket a line, give layout=baskets"),
            ("slot", self.folds_time and not self.slot, "is needed with time, such as 1h"),
            ("period", self.long_slot and self.period != "day", "needs a slot of a day or less"),
            ("day_start", self.service_dates and "day_start" not in given, "is needed"),
            ("aggregate", self.aggregate in ("mean", "max") and not (self.value or wide),
             "needs a value column"),
        ]  # fmt: skip
        unused = [
            (folding, not self.folds_time, "needs time, without row and column"),
            (timing, not (self.time or self.folds_time), "needs time"),
            ("first_slot", not (self.slot_number or wide), "needs slot_number"),
            ("include ignore", self.layout == "long", "needs layout=wide"),
            ("value group split", wide, "does not go with layout=wide"),
            ("column slot_number", across, "does not go with layout=wide and region"),
            ("column value split", self.ragged, "does not go with layout=baskets"),
            ("split", not self.column, "needs column"),
            ("missing_if partial faults cumulative", not self.reads_values, "needs a value column"),
            ("meter", not self.cumulative, "needs cumulative"),
            ("region window", self.group, "does not go with group"),
            ("group min_row_total min_column_total", self.folds_time, "needs row and column"),
        ]
        for names, broken, why in unused:
            rules += [(name, broken and name in given, why) for name in names.split()]
        for name, broken, why in rules:
            if broken:
                raise InputError(f"{name} {why}", name)
