"""Weeks and months as slots. Lines are read by day, and their days are then put together.

A file may instead hold each week's or month's total, under one of its dates.
"""

from collections.abc import Sequence
from dataclasses import replace
from itertools import compress

import numpy as np

from rnmf.core.about import Carried
from rnmf.core.arrays import Integers
from rnmf.core.errors import InputError
from rnmf.core.labels import examples
from rnmf.core.positions import locate
from rnmf.reading.datasets.cells import Cells, union
from rnmf.reading.datasets.parts import Part
from rnmf.reading.notes import Notes
from rnmf.reading.recipe import Recipe
from rnmf.reading.values.folding import Folding, Span, day_number, iso_date, long_slot_bounds

_MONDAY = 4
_TELLING_DATES = 4


def _dates(part: Part) -> Integers:
    used = np.unique(part.cells.coordinates[2])
    return np.array(part.cells.axes[2], "datetime64[D]")[used].astype(np.int64)


def _hold_totals(dates: Integers, slot: str, origin: int) -> bool:
    if slot == "1w":
        return not ((dates - origin) % 7).any()
    return len(np.unique(long_slot_bounds(dates, slot, origin)[0])) == len(dates)


def find_pace(parts: Sequence[Part]) -> str | None:
    """Give the slot that daily parts really have, if their dates are a week or a month apart."""
    dates = np.unique(np.concatenate(list(map(_dates, parts))))
    if len(dates) < _TELLING_DATES:
        return None
    slot = {7: "1w", 30: "1mo", 31: "1mo"}.get(int(np.median(np.diff(dates))))
    return slot if slot and _hold_totals(dates, slot, int(dates[0])) else None


def settle_origin(parts: Sequence[Part], recipe: Recipe, carried: Carried, notes: Notes) -> int:
    """Give a day on which a week starts, and note in `carried` whether lines are whole totals."""
    assert recipe.slot
    new = [part for part in parts if not part.stored]
    dates = np.unique(np.concatenate(list(map(_dates, new))))
    origin = parts[0].spans[0][0] if parts[0].stored else int(dates[0])
    totals = recipe.reads_values and _hold_totals(dates, recipe.slot, origin)
    if not parts[0].stored:
        carried["whole_slots"] = totals
    if not carried.get("whole_slots"):
        return _MONDAY
    if not totals:
        raise InputError(
            f"the dataset has one date for each {recipe.long_slot}, as {iso_date(origin)}, but "
            f"the new lines are dated {examples(list(map(iso_date, dates[:9])))}",
            "time",
        )
    notes.inferred["dates"] = f"each stands for a whole {recipe.long_slot}"
    return origin


def reopen_days(stored: Part, recipe: Recipe, carried: Carried) -> tuple[Part, list[Part]]:
    """Take an unfinished last slot from the stored dataset, and give its days back as a part."""
    if not (spans := [(a, b) for a, b in carried.get("open_spans", ())]):
        return stored, []
    calendar, listed = Folding.over(recipe.by_day, spans), carried["open_days"]
    regions = union([tuple(region for region, _, _ in listed)])
    axes = (regions, calendar.rows, calendar.columns)
    days = np.array([day for _, day, _ in listed], dtype=np.int64)
    keys = locate([one[0] for one in listed], regions) * len(axes[2]) + calendar.place(days)
    cells = Cells(axes, keys, np.array([one[2] for one in listed], float), np.zeros_like(keys))
    cells = cells.with_regions_renamed(recipe.renames, recipe.aggregate)
    finished = stored.cells.where(stored.cells.coordinates[2] < stored.cells.shape[2] - 1)
    return replace(stored, cells=finished), [Part(stored.name, cells, spans, stored=True)]


def put_together(
    cells: Cells,
    daily: Folding,
    recipe: Recipe,
    origin: int,
    stored: Cells | None,
    carried: Carried,
    notes: Notes,
) -> Part:
    """Combine days into slots, of which those that lack a day are missing in all regions."""
    assert recipe.slot
    cells = cells.on((union([cells.axes[0], stored.axes[0] if stored else ()]), *cells.axes[1:]))
    days = daily.tick(cells.coordinates[2])
    firsts, lasts = np.array(daily.spans).T
    if carried.get("whole_slots"):  # Start and end may lie between the dates.
        firsts, lasts = (one.clip(days.min(), days.max()) for one in (firsts, lasts))
    starts = long_slot_bounds(firsts, recipe.slot, origin)[0].tolist()
    stops = long_slot_bounds(lasts, recipe.slot, origin)[1].tolist()
    spans: list[Span] = [(start, stop - 1) for start, stop in zip(starts, stops, strict=True)]
    calendar = Folding.over(recipe, spans)
    width = len(calendar.columns)
    axes = (cells.axes[0], calendar.rows, calendar.columns)
    keys = cells.coordinates[0] * width + calendar.place(days)
    whole = Cells.combine(axes, keys, cells.values, recipe.aggregate, cells.lines)
    until = spans[-1][1]
    if not carried.get("whole_slots"):
        lengths = np.diff(calendar.days[0], append=until + 1)
        seen = np.bincount(calendar.place(daily.days[0, daily.covered]), minlength=width)
        blank = np.isnan(cells.values)
        lacking = Cells.combine(axes, keys, blank.astype(float)).values > 0
        if recipe.absent_cells != "zero":
            lacking |= Cells.combine(axes, keys, None).values < lengths[whole.coordinates[2]]
        lacking &= recipe.aggregate == "sum"
        short = np.flatnonzero((seen > 0) & (seen < lengths))
        _refuse_parts_of_finished([axes[2][at] for at in short], stored, recipe)
        unfinished = (np.arange(len(axes[0]))[:, None] * width + short).ravel()
        if len(gone := np.union1d(whole.keys[lacking], unfinished)):
            names = examples([axes[2][at] for at in np.unique(gone % width)])
            notes.warn(f"These {recipe.long_slot}s lack days, and are missing there: {names}.")
            whole = whole.blank(gone)
        last = day_number(axes[2][-1]) if width - 1 in short else until + 1
        _keep_open(cells.where(days >= last), daily, last, carried)
        until = last - 1
    covered = np.concatenate([np.arange(first, last + 1) for first, last in calendar.spans])
    return Part("the new data", whole, calendar.spans, days=covered, until=until)


def _refuse_parts_of_finished(short: Sequence[str], stored: Cells | None, recipe: Recipe) -> None:
    held = compress(stored.axes[2], stored.totals(2) > 0) if stored else ()
    if both := sorted(set(short).intersection(held)):
        raise InputError(
            f"the dataset has the whole {recipe.long_slot} of {both[0]}, and the new lines have "
            'some of its days. To correct it, send all of them, with overlap as "replace"',
            "overlap",
        )


def _keep_open(cells: Cells, daily: Folding, first: int, carried: Carried) -> None:
    carried["open_spans"] = [(max(a, first), b) for a, b in daily.spans if b >= first]
    regions, days = cells.coordinates[0].tolist(), daily.tick(cells.coordinates[2]).tolist()
    carried["open_days"] = [
        (cells.axes[0][region], day, None if np.isnan(value) else value)
        for region, day, value in zip(regions, days, cells.values.tolist(), strict=True)
    ]
