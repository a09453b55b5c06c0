"""Which columns say when, and into which slots to fold them."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from rnmf.reading.recipe import DAY
from rnmf.reading.suggesting import hints
from rnmf.reading.suggesting.profiles import Profile

HOUR = 3600
MONTH = 28 * DAY


class Timing(NamedTuple):
    columns: list[Profile]
    step: int
    """The seconds between readings, or about 1 for events."""
    slot_number: Profile | None = None

    @property
    def used(self) -> list[Profile]:
        return [*self.columns, *filter(None, [self.slot_number])]

    def fields(self) -> dict[str, Any]:
        fields: dict[str, Any] = {"time": [each.title for each in self.columns]}
        if self.slot_number:
            return fields | {"slot_number": self.slot_number.title, "slot": spell_slot(self.step)}
        return fields | folding(self.step)


def folding(step: int) -> dict[str, str]:
    """Fold readings as they come, but those finer than half an hour into hours."""
    if step >= 7 * DAY:
        return {"slot": "1w" if step < MONTH else "1mo"}
    if step >= DAY:
        return {"slot": "1d", "period": "week"}
    return {"slot": spell_slot(step) if step >= HOUR / 2 and DAY % step == 0 else "1h"}


def spell_slot(seconds: int) -> str:
    return f"{seconds // HOUR}h" if seconds % HOUR == 0 else f"{max(1, seconds // 60)}min"


def find_time(columns: Sequence[Profile]) -> Timing | None:
    stamps = [each for each in columns if each.holds == "time"] or _numbered_times(columns)
    if not stamps:
        return _from_parts(columns)
    stamp = min(
        stamps,
        key=lambda each: (each.distinct == 1, each.named(hints.LATER), each.step >= DAY),
    )
    if stamp.step < DAY:
        return Timing([stamp], stamp.step)
    return _with_time_of_day([stamp], stamp.step, columns)


def _numbered_times(columns: Sequence[Profile]) -> list[Profile]:
    """Unix times and day numbers look like ids, so they need a name or must lie close together."""

    def is_time(column: Profile) -> bool:
        if column.holds != "number" or (moments := column.moments) is None:
            return False
        close = len(moments) > 6 and np.ptp(moments) <= 1.5 * DAY * len(moments)
        return column.named(hints.TIME) or (close and not column.named(hints.CODE))

    return list(filter(is_time, columns))


def _from_parts(columns: Sequence[Profile]) -> Timing | None:
    ranges = {"year": (1900, 2100), "month": (1, 12), "day mdate": (1, 31)}
    parts = [
        next((each for each in columns if each.named(name) and each.within(*limits)), None)
        for name, limits in ranges.items()
    ]
    found = [part for part in parts if part]
    return _with_time_of_day(found, DAY, columns) if len(found) == len(ranges) else None


def _with_time_of_day(date: list[Profile], step: int, columns: Sequence[Profile]) -> Timing:
    others = sorted(
        (each for each in columns if each not in date),
        key=lambda each: each.named(hints.LATER),
    )
    for each in others:
        if each.holds == "clock":
            return Timing([*date, each], _clock_step(each))
    for each in others:
        evenly = each.distinct == 24 and each.amount_likeness < 0.5 and each.within(0, 23)
        if each.within(0, 24) and (
            each.named(hints.HOUR) or (evenly and not each.named(hints.CODE))
        ):
            return Timing([*date, each], HOUR)
        if each.named(hints.SLOT_NUMBER) and each.within(0, 288):
            slots = min((24, 48, 96, 144, 288), key=lambda count: abs(count - each.distinct))
            return Timing(date, DAY // slots, each)
    return Timing(date, step)


def _clock_step(column: Profile) -> int:
    parts = column.values.str.extract_groups(r"([0-9]+):([0-9]{2})(?::([0-9]{2}))?").struct.unnest()
    seconds = np.nan_to_num(parts.cast(pl.Float64).to_numpy()) @ [HOUR, 60, 1]
    return int(np.gcd.reduce(seconds.astype(np.int64), initial=DAY))
