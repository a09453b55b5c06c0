"""One table's lines, combined into cells by a recipe."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from rnmf.core.arrays import Floats, Integers
from rnmf.core.errors import InputError
from rnmf.core.labels import examples
from rnmf.reading.datasets.baskets import warn_of_lists
from rnmf.reading.datasets.cells import Axes, Cells, cell_space
from rnmf.reading.datasets.entries import ANONYMOUS, Context, Entries, read_entries
from rnmf.reading.datasets.error_codes import find_codes
from rnmf.reading.datasets.meters import refuse_meters, take_differences
from rnmf.reading.files.tables import Table
from rnmf.reading.recipe import DAY, Recipe, slot_seconds
from rnmf.reading.values.dates import SECOND
from rnmf.reading.values.folding import Folding, Span
from rnmf.reading.values.labels import Axis, join_axes
from rnmf.reading.values.stamps import Extent

__all__ = ["ANONYMOUS", "DatedLines", "Part", "Readings", "check_membership", "read_part"]

_MINUTE, _DAY = 60 * SECOND, DAY * SECOND
_SAMPLE = 5000
_MOST_SINGLE_REGIONS = 10_000


class Readings(NamedTuple):
    """What tells whether a source's slots were wholly measured."""

    counts: Cells
    """The lines that have a value, as `values`, and all that were listed, as `lines`."""
    has_blanks: bool = False
    step: int = 0
    """The seconds that all stamps are a multiple of, counted from the first."""
    lanes: bool = False
    """Whether a region often has several lines with one stamp."""
    least: float = 0


class DatedLines(NamedTuple):
    cells: Cells
    """One entry for each line, not combined, so keys repeat."""
    days: Integers
    """Each line's day, counted from 1 January 1970."""


@dataclass(frozen=True)
class Part:
    """The cells of one file, or of the dataset being extended."""

    name: str
    cells: Cells
    spans: Sequence[Span] = ()
    """The days that it covers, if time is folded."""
    stored: bool = False
    """Whether it is the dataset being extended."""
    days: Integers | None = None
    """Those of them that have lines."""
    until: int = 0
    """The last tick that its lines wholly cover."""
    readings: Readings | None = None
    continues: bool = False
    """Whether its meters go on from an earlier part, so that a slot may be shared with it."""
    dated: DatedLines | None = None
    """Its lines, where they have a time that is not folded."""
    codes: Cells | None = None
    """The cells in which one of several readings is an error code, with that code."""
    single: bool = False
    """Whether each cell is one reading, so that codes can be sought in the whole dataset."""

    def with_regions_renamed(self, names: Mapping[str, str], recipe: Recipe) -> "Part":
        readings = self.readings and self.readings._replace(
            counts=self.readings.counts.with_regions_renamed(names)
        )
        cells = self.cells.with_regions_renamed(names, recipe.aggregate)
        codes = self.codes and self.codes.with_regions_renamed(names, "max")
        return replace(self, cells=cells, readings=readings, codes=codes)


def read_part(table: Table, recipe: Recipe, context: Context) -> Part:
    """Read a table. For a till export, the groups take the place of the regions."""
    entries = read_entries(table, recipe, context)
    if recipe.folds_time:
        return _fold(table.name, entries, recipe, context)
    regions, rows, columns = (entries.axes[axis] for axis in ("region", "row", "column"))
    axes = (regions.labels, rows.labels, columns.labels)
    places = rows.codes.astype(np.int64) * len(columns.labels) + columns.codes
    _check_regions(entries, places, recipe, context)
    keys = _flatten(axes, regions.codes, places)
    values = None if entries.values is None else entries.values.ravel()
    wide = recipe.layout == "wide"
    cells = Cells.combine(
        axes, keys, values, recipe.aggregate, np.zeros_like(keys) if wide else None
    )
    if values is not None and not context.rollups:
        _warn_of_repeats((len(keys) - len(cells.keys)) // entries.width, cells, entries, recipe)
    if len(recipe.column) == 1 and not recipe.split:
        warn_of_lists(columns.labels, context.notes)
    dated = None
    if entries.moments is not None and not wide:
        each = Cells(
            axes, keys, np.ones(len(keys)) if values is None else values, np.ones_like(keys)
        )
        dated = DatedLines(each, entries.moments // _DAY)
    return Part(table.name, cells.without_unused_labels(3), dated=dated)


def check_membership(part: Part, group_title: str | None) -> None:
    """Two columns with no fields are taken for members and groups only if that loses no line."""
    if group_title in part.cells.axes[2]:
        message = f"{group_title!r} heads a column of {part.name} and also stands in it"
        raise InputError(f"{message}. If there is no header, give header_line as 0", "header_line")
    if repeats := int(part.cells.lines.sum()) - len(part.cells.keys):
        raise InputError(
            f"{repeats:,} lines of {part.name} repeat an earlier one, so it is no plain list of "
            "members and groups. To count its lines, give time and slot, or row and column; "
            'add aggregate as "any" to count each pair once',
            "row",
        )


def _flatten(axes: Axes, regions: Integers, places: Integers) -> Integers:
    cell_space(axes)
    return (regions.astype(np.int64, copy=False) * (len(axes[1]) * len(axes[2])) + places).ravel()


class _Timed(NamedTuple):
    """Entries over time. The arrays broadcast to one shape."""

    regions: Integers
    moments: Integers
    values: Floats | None
    extent: Extent
    lines: Integers | None = None
    """The lines that each entry accounts for, if not one."""
    listed: Integers | None = None
    """The readings that each stands for, if not one."""
    continues: bool = False


def _fold(name: str, entries: Entries, recipe: Recipe, context: Context) -> Part:
    slot = slot_seconds(recipe.slot or "1d") * SECOND
    timed = _as_timed(entries)
    if recipe.cumulative:
        timed = _as_differences(timed, entries, slot, context)
    elif timed.values is not None and recipe.cumulative is None and recipe.aggregate == "sum":
        regions = Axis(timed.regions, entries.axes["region"].labels)
        refuse_meters(regions, timed.moments, timed.values, context.notes)
    calendar = Folding.over(recipe, [(timed.extent.first, timed.extent.last)])
    axes = (entries.axes["region"].labels, calendar.rows, calendar.columns)
    places = calendar.place(timed.moments // slot)
    _check_regions(entries, places, recipe, context)
    keys = _flatten(axes, timed.regions, places)
    values = None if timed.values is None else timed.values.ravel()
    lines = None if timed.lines is None else timed.lines.ravel()
    cells = Cells.combine(axes, keys, values, recipe.aggregate, lines)
    repeats = 0
    if values is not None and len(cells.keys) < len(keys):
        repeats = _count_repeats(timed.regions, timed.moments)
        if not (context.rollups or recipe.meter):
            _warn_of_repeats(repeats // entries.width, cells, entries, recipe)
    summed = values is not None and recipe.aggregate == "sum"
    codes, single = None, False
    if timed.values is not None and not recipe.cumulative and _are_regular(timed, cells, slot):
        moments = np.broadcast_to(timed.moments, timed.values.shape)
        if not (single := len(keys) == len(cells.keys)):
            codes = find_codes(axes, keys, timed.values.ravel(), lambda at: moments.flat[at])
    return Part(
        name,
        cells.without_unused_labels(1),
        calendar.spans,
        days=timed.extent.days,
        until=_last_whole_tick(timed.moments, slot, timed.extent.last),
        readings=_survey_readings(timed, cells, keys, repeats) if summed else None,
        continues=timed.continues,
        codes=codes,
        single=single,
    )


def _as_timed(entries: Entries) -> _Timed:
    regions, moments, values = entries.axes["region"].codes, entries.moments, entries.values
    assert moments is not None
    extent = entries.extent
    assert extent
    if values is None or values.ndim == 1:
        return _Timed(regions, moments, values, extent)
    # A wide line is counted with its last cell, which is the last to leave a window.
    lines = np.zeros(values.shape, dtype=np.int64)
    inside = (moments >= extent.first * _DAY) & (moments < (extent.last + 1) * _DAY)
    if inside.all():
        lines[-1] = 1
        return _Timed(regions, moments, values, extent, lines)
    lines[-1 - inside[::-1].argmax(axis=0), np.arange(len(lines.T))] = 1
    regions = np.broadcast_to(regions, inside.shape)  # Hours across spill over start or end.
    return _Timed(regions[inside], moments[inside], values[inside], extent, lines[inside])


def _as_differences(timed: _Timed, entries: Entries, slot: int, context: Context) -> _Timed:
    assert timed.values is not None
    shape = timed.values.shape
    regions, moments = (np.broadcast_to(one, shape).ravel() for one in timed[:2])
    meters = Axis(regions, entries.axes["region"].labels)
    if own := entries.axes.get("meter"):
        meters = join_axes(meters, Axis(np.broadcast_to(own.codes, shape).ravel(), own.labels))
    last = context.carried.setdefault("meters", {})
    at, moments, values, listed, continues = take_differences(
        meters, moments, timed.values.ravel(), slot, last, context.notes
    )
    days = np.unique(moments // _DAY)
    extent = Extent(int(days[0]), int(days[-1]), days)
    lines = None if timed.lines is None else timed.lines.ravel()[at]
    return _Timed(regions[at], moments, values, extent, lines, listed, continues)


def _survey_readings(timed: _Timed, cells: Cells, keys: Integers, repeats: int) -> Readings:
    assert timed.values is not None
    values, listed = timed.values.ravel(), timed.listed
    blank = np.isnan(values)
    if listed is None and len(keys) == len(cells.keys):
        ones = np.broadcast_to(np.int64(1), len(keys))
        counts = replace(cells, values=~np.isnan(cells.values), lines=ones)
    elif listed is None and timed.lines is None and not blank.any():
        counts = replace(cells, values=cells.lines.astype(float))
    else:
        measured = np.where(blank, 0.0, 1 if listed is None else listed)
        counts = Cells.combine(cells.axes, keys, measured, lines=listed)
    step, lanes = _find_step(timed.moments), 10 * repeats > len(keys)
    return Readings(counts, bool(blank.any()), step, lanes, float(np.fmin.reduce(values)))


def _find_step(moments: Integers) -> int:
    stamps = moments.ravel()
    stamps = np.concatenate([stamps[:_SAMPLE], stamps[:: len(stamps) // _SAMPLE + 1]])
    return int(np.gcd.reduce((stamps - stamps[0]) // SECOND))


def _are_regular(timed: _Timed, cells: Cells, slot: int) -> bool:
    """Whether lines come at a sensor's even pace. Among sales, 999 is a price and no code."""
    if not _on_whole_minutes(timed.moments):
        return False
    if timed.lines is not None or timed.moments.size == len(cells.keys):
        return True
    per_slot = slot // int(np.gcd(slot, _find_step(timed.moments) * SECOND))
    even = np.count_nonzero(np.diff(cells.lines) == 0) >= 0.6 * (len(cells.lines) - 1)
    return bool(even and 4 * cells.lines.mean() >= per_slot)


def _last_whole_tick(moments: Integers, slot: int, last_day: int) -> int:
    """Give the latest line's tick, or the one before if lines at their pace would have gone on."""
    tick, elapsed = divmod(int(moments.max()), slot)
    if (tick * slot) // _DAY < last_day:
        return (last_day + 1) * _DAY // slot - 1
    stamps = len(np.unique(moments[moments >= tick * slot]))
    return tick - (elapsed > 0 and stamps * (slot - elapsed) > 5 * elapsed)


def _check_regions(entries: Entries, places: Integers, recipe: Recipe, context: Context) -> None:
    """Name the mistake of giving trip or receipt ids as `region`: each fills a single cell."""
    (codes, regions), lines = entries.axes["region"], len(entries.lines)
    if not recipe.region or len(regions) < max(5, lines / 100) or places.shape != codes.shape:
        return
    own = np.zeros(len(regions), dtype=places.dtype)
    own[codes] = places
    spread = np.count_nonzero(np.bincount(codes, own[codes] != places))
    # One slot's total for each of many places is no mistake.
    if spread > len(regions) / 10 or np.ptp(places) == 0:
        return
    if context.known and 2 * len(set(regions).intersection(context.known[0])) > len(regions):
        return
    message = (
        f"{examples(recipe.region)} has {len(regions):,} different values in {lines:,} lines, so "
        "it is probably an id of each line and no region. Give the column that names the place"
    )
    if len(regions) > _MOST_SINGLE_REGIONS:
        raise InputError(message, "region")
    context.notes.warn(f"{message}.")


def _on_whole_minutes(moments: Integers) -> bool:
    """Stamps with seconds are those of events, not of readings."""
    return not (moments.ravel()[:1000] % _MINUTE % (_MINUTE - 1)).any()


def _count_repeats(regions: Integers, moments: Integers) -> int:
    """Finer stamps fall into one slot by design, but totals should name each key once."""
    if not _on_whole_minutes(moments):
        return 0  # Events may coincide.
    minutes = moments // _MINUTE
    minutes -= minutes.min()
    step = max(1, int(np.gcd.reduce(minutes.ravel()[:1000])))
    if step > 1 and not (minutes % step).any():
        minutes //= step
    keys = (regions.astype(np.int64) * (int(minutes.max()) + 1) + minutes).ravel()
    if keys.max() < 8 * len(keys):
        seen = np.zeros(keys.max() + 1, dtype=bool)
        seen[keys] = True
        return len(keys) - int(np.count_nonzero(seen))
    return int(np.count_nonzero(np.diff(np.sort(keys)) == 0))


def _warn_of_repeats(repeats: int, cells: Cells, entries: Entries, recipe: Recipe) -> None:
    if repeats:
        entries.lines.notes.warn(
            f"{repeats:,} lines of {entries.lines.table.name} repeat the keys of an earlier line "
            f"and were combined by {recipe.aggregate}. The fullest cell is "
            f"{cells.describe(int(cells.lines.argmax()))}."
        )
