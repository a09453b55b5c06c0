"""The fields that would read a table, judged from its cells first and its headers second."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import combinations
from typing import Any, Literal, NamedTuple

import polars as pl

from rnmf.core.errors import InputError
from rnmf.reading.notes import Notes
from rnmf.reading.recipe import DAY, Recipe
from rnmf.reading.suggesting import hints
from rnmf.reading.suggesting.profiles import MOST, Profile, uniqueness
from rnmf.reading.suggesting.times import HOUR, Timing, folding
from rnmf.reading.values.headings import find_dates, read_hours
from rnmf.reading.values.lines import is_total

MANY = 15
"""Members and items are at least this many, where nothing else tells them from other labels."""
MOST_GROUPS = 60
MOST_COMPARED = 12
FEWEST_HOURS = 6

Fields = dict[str, Any]


Subject = Literal["places", "shoppers"]


class Roles(NamedTuple):
    subject: Subject
    fields: Fields


def suggest_roles(
    columns: Sequence[Profile], timing: Timing | None, subject: Subject | None = None
) -> Roles:
    used = timing.used if timing else []
    rest = [
        each
        for each in columns
        if each.title and each.holds in ("number", "text") and each not in used
    ]
    wide = _times_across(rest, timing) or (timing and _places_across(rest, timing))
    if wide and subject != "shoppers":
        return Roles("places", wide)
    if timing is None:
        if subject == "places":
            return Roles("places", {"slot": "1h"} | _named("region", _best_place(rest)))
        return Roles("shoppers", _grid(columns) or _baskets(columns) or _till(rest, None))
    rest = [each for each in rest if not _is_date_part(each)]
    if subject != "places" and (blank := _blank_members(columns, rest)):
        # The reader then says that nobody is named, where items would pass for places.
        return Roles("shoppers", _till(rest, timing, blank))
    if subject == "shoppers" or (subject is None and _is_till(rest, timing)):
        return Roles("shoppers", _till(rest, timing))
    return Roles("places", timing.fields() | _places(rest, timing))


def _named(field: str, column: Profile | None) -> Fields:
    return {field: [column.title]} if column else {}


def _is_date_part(column: Profile) -> bool:
    return column.words <= set(hints.DATE_PART.split()) and bool(column.words)


def _label_likeness(column: Profile) -> float:
    """From about 0 for amounts to 1 for labels."""
    if column.holds == "text" or column.named(hints.CODE):
        return 1.0
    named = column.named(f"{hints.PLACE} {hints.MEMBER} {hints.ITEM} {hints.BASKET}")
    return 1 - column.amount_likeness + 0.6 * (named - column.named(hints.AMOUNT))


def _labels(columns: Sequence[Profile]) -> list[Profile]:
    found = [each for each in columns if _label_likeness(each) > 0.5]
    return sorted(found, key=lambda each: -each.variety)[:MOST_COMPARED]


def _best_place(columns: Sequence[Profile], timing: Timing | None = None) -> Profile | None:
    def merit(column: Profile) -> float:
        repeats = column.distinct <= len(column.cells) / 2
        completes = timing and repeats and uniqueness(column, *timing.used) == 1 and timing.step > 1
        crowded = timing is not None and column.distinct > max(2000, len(column.cells) / 4)
        return (
            3 * min(1, _label_likeness(column))
            + 2 * bool(completes)
            + 2 * column.named(hints.PLACE)
            + 0.3 * min(column.variety, 3)
            - 0.5 * (column.named(hints.LATER) and not column.named("stop"))
            - 3 * (column.named(hints.NO_AMOUNT) + crowded)
            - 2 * (column.distinct < 2)
            - column.blank_share
            - 0.05 * columns.index(column)
        )

    columns = [each for each in columns if each.distinct][: 4 * MOST_COMPARED]
    best = max(columns, key=merit, default=None)
    # Of a trip's two ends, the first is where it began.
    ends = [each for each in columns if best and best.distinct >= MANY and each.overlap(best) > 0.5]
    ends = ends if timing and timing.step < 300 else []
    best = min(ends, key=lambda each: (each.named(hints.LATER), columns.index(each)), default=best)
    return best if best and (merit(best) > 1.5 or best.holds == "text") else None


def _best_amount(columns: Sequence[Profile]) -> Profile | None:
    def merit(column: Profile) -> float:
        whole = column.within(0, 2**53)
        return (
            column.named(hints.AMOUNT)
            + 0.5 * whole
            + 0.1 * column.variety
            - _label_likeness(column)
        )

    numbers = [
        each
        for each in columns
        if each.holds == "number" or (each.named(hints.AMOUNT) and each.has_digits)
        if not each.named(f"{hints.NO_AMOUNT} {hints.CODE}")
    ]
    return max(numbers, key=merit, default=None)


def _places(columns: Sequence[Profile], timing: Timing) -> Fields:
    """Readings come at a regular step, one for each place. Otherwise each line is an event."""
    lone_reading = (
        [each.holds for each in columns] == ["number"]
        and timing.step >= 60
        and uniqueness(*timing.used) > MOST
        and not columns[0].named(f"{hints.PLACE} {hints.CODE}")
    )
    place = None if lone_reading else _best_place(columns, timing)
    others = [each for each in columns if each is not place]
    fields = _named("region", place)
    amount = _best_amount(others)
    if amount is None or not _are_readings(timing, place, [c for c in others if c is not amount]):
        return fields
    fields["value"] = amount.title
    if (amount.numbers == 0).any() or amount.blank_share:
        fields["absent"] = "missing"  # A file that lists its zeros does not leave them out.
    elif (amount.numbers == 1).any():
        fields["absent"] = "zero"
    return fields


def _are_readings(timing: Timing, place: Profile | None, others: Sequence[Profile]) -> bool:
    """Whether each place has one line for each time, or one for each lane or destination too."""
    key = [*filter(None, [place]), *timing.used]
    if timing.step < 300:  # Trips that are stamped to the minute hardly ever coincide either.
        orderly = not place or place.stickiness > MOST or uniqueness(*timing.used) < 0.6
        return timing.step >= 60 and orderly and uniqueness(*key) > 0.999
    lanes = [
        each
        for each in _labels(others) + [each for each in others if each.named(hints.NO_AMOUNT)]
        if each.distinct <= MOST_GROUPS or (place and each.overlap(place) > 0.5)
    ]
    return uniqueness(*key) >= MOST or any(uniqueness(*key, lane) > 0.99 for lane in lanes)


def _times_across(columns: Sequence[Profile], timing: Timing | None) -> Fields | None:
    """Find hours, dates or years in the headers."""
    titles = {str(at): each.title for at, each in enumerate(columns) if each.holds == "number"}
    timed: list[str] = []
    fields: Fields = {}
    if timing and timing.step >= DAY:
        for slot in ("1h", "15min"):
            with suppress(InputError):
                hours = read_hours(titles, Recipe(slot=slot), Notes()).seconds
                if len(hours) >= FEWEST_HOURS and (len(hours) >= 24 or ":" in titles[min(hours)]):
                    timed, fields = list(hours), {"time": timing.fields()["time"], "slot": "1h"}
                    break
    elif not timing:
        with suppress(InputError):
            timed = find_dates(titles, "")
            fields = folding(_step_across([titles[key] for key in timed], columns[0]))
        if len(timed) < 3:
            years = [key for key, title in titles.items() if re.fullmatch("(19|20)..", title)]
            timed, fields = years, {}
    if len(timed) < max(3, len(titles) / 2):
        return None
    place = _best_place([each for at, each in enumerate(columns) if str(at) not in timed])
    return {"layout": "wide", **fields} | _named("region", place)


def _step_across(dates: list[str], like: Profile) -> int:
    """Give the seconds between dates in headers, by reading them as a column."""
    header = replace(like, cells=pl.Series(dates))
    if header.moments is not None:
        return header.step
    return HOUR if any(re.search("[1-9]:|:[0-9]?[1-9]", each) for each in dates) else DAY


def _places_across(columns: Sequence[Profile], timing: Timing) -> Fields | None:
    """Find one line for each time, with a column of numbers for each place."""
    counts = [
        each
        for each in columns
        if each.holds == "number" and not is_total(each.title) and not _is_date_part(each)
    ]
    regular = timing.step >= 60 and uniqueness(*timing.used) > MOST
    coded = any(each.named(hints.CODE) for each in counts)
    if not regular or coded or len(counts) < max(2, len(columns) / 2):
        return None
    ignored = [each.title for each in columns if each not in counts]
    return {"layout": "wide", **timing.fields()} | ({"ignore": ignored} if ignored else {})


def _grid(columns: Sequence[Profile]) -> Fields | None:
    first, *others = columns
    numbers = sum(each.holds == "number" and not each.named(hints.CODE) for each in others)
    if first.title and first.is_key and numbers == len(others) >= 3:
        return {"layout": "wide", "row": [first.title]}
    return None


def _baskets(columns: Sequence[Profile]) -> Fields | None:
    """With one basket a line, what was taken for the header is among the items."""
    items = {value for each in columns[:MOST_COMPARED] for value in each.values}
    listed = sum(each.title in items for each in columns)
    ragged = len(columns) > 2 and columns[-1].blank_share > 0.2 and columns[0].holds == "text"
    return {"layout": "baskets"} if listed >= 2 or (ragged and listed) else None


def _is_till(columns: Sequence[Profile], timing: Timing) -> bool:
    """A till has two long lists of labels that are unrelated, and lines come in baskets."""
    labels = _labels(columns)
    shopper = [each for each in labels if each.named(f"{hints.MEMBER} {hints.BASKET}")]
    if any(each.named(hints.ITEM) and one is not each for each in labels for one in shopper):
        return True
    many = [each for each in labels if each.distinct >= MANY and not each.is_key]
    if any(each.named(hints.PLACE) or uniqueness(each, *timing.used) == 1 for each in many[:2]):
        return False
    in_baskets = timing.step >= DAY or timing.columns[-1].stickiness > 0.5
    return in_baskets and any(
        one.overlap(other) < 0.5 and not one.determines(other) and not other.determines(one)
        for one, other in combinations(many, 2)
    )


def _blank_members(columns: Sequence[Profile], filled: Sequence[Profile]) -> Profile | None:
    """Find the member column of a till that names neither members nor baskets."""
    labels = _labels(filled)
    if any(each.named(f"{hints.MEMBER} {hints.BASKET}") for each in labels):
        return None
    blank = (each for each in columns if not each.distinct and each.named(hints.MEMBER))
    return next(blank, None) if any(each.named(hints.ITEM) for each in labels) else None


def _till(
    columns: Sequence[Profile], timing: Timing | None, member: Profile | None = None
) -> Fields:
    labels = [*_labels(columns), *filter(None, [member])]
    labels = labels if len(labels) > 1 else list(columns[:2])
    if len(labels) < 2:
        return {}

    def as_member(column: Profile) -> float:
        one_visit = bool(timing and column.determines(timing.columns[0])) or column.is_key
        return (
            3 * (column.named(hints.MEMBER) - column.named(hints.ITEM))
            + 2 * (column.distinct >= MANY)
            + column.stickiness
            + 0.5 * (column.blank_share > 0.02)
            + 0.1 * column.variety
            - 1.5 * (one_visit or column.named(hints.BASKET))
            - 0.1 * columns.index(column)
        )

    member = member or max(labels, key=as_member)

    def as_item(column: Profile) -> float:
        return (
            2 * column.named(hints.ITEM)
            + 0.5 * column.variety
            + 0.3 * (column.holds == "text")
            - 3 * column.stickiness * (member.stickiness > 0.3)
            - 4 * (column.named(hints.BASKET) or (column.is_key and not member.is_key))
        )

    item = max((each for each in labels if each is not member), key=as_item)
    fields: Fields = {"row": [member.title], "column": [item.title]}
    others = [each for each in columns if each is not member and each is not item]
    groups = [
        each
        for each in others[: 2 * MOST_COMPARED]
        if 1 < each.distinct <= MOST_GROUPS and member.determines(each) and each.variety > 0.3
    ]
    if groups:
        group = max(groups, key=lambda each: (each.named(hints.GROUP), -each.blank_share))
        fields["group"] = [group.title]
    if timing:
        fields["time"] = (
            [timing.columns[0].title] if len(timing.columns) < 3 else timing.fields()["time"]
        )
    elif uniqueness(member, item) == 1 and (amount := _best_amount(others)):
        fields["value"] = amount.title
    if member.is_key:
        marks = (
            mark
            for mark in ",;|"
            if item.cells.str.contains(mark, literal=True).sum() > len(item.cells) / 2
        )
        fields |= {"split": mark} if (mark := next(marks, None)) else {}
    return fields
