"""Slots that were only partly measured: two of four quarter hours, or one of three lanes.

Their sum would pass for a quiet slot. Events are left alone, since any number of them may fall
into a slot. Readings are told from events by how evenly they fill the slots.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from rnmf.core.about import Carried
from rnmf.core.arrays import Integers
from rnmf.core.errors import InputError
from rnmf.core.positions import locate
from rnmf.reading.datasets.cells import Cells
from rnmf.reading.datasets.parts import Part, Readings
from rnmf.reading.notes import Notes
from rnmf.reading.recipe import Recipe
from rnmf.reading.values.folding import Folding

_MANY_CELLS = 20
_LASTING_DAYS = 28
"""A region that has fewer lines in every slot for this long was changed, and is not broken."""
_TIMETABLE_DAYS = 3


def reopen_slots(stored: Part, carried: Carried) -> Part:
    """Give the stored dataset's unfinished slots their sums back, for new readings to add to."""
    if not (unfinished := carried.get("unfinished")):
        return stored
    cells = stored.cells
    *labels, sums, counts = zip(*unfinished, strict=True)
    places = [locate(own, axis) for own, axis in zip(labels, cells.axes, strict=True)]
    held = np.min(places, axis=0) >= 0
    keys = np.ravel_multi_index([at[held] for at in places], cells.shape)
    measured = np.array(counts)[held]
    reopened = Cells(cells.axes, keys, np.array(sums)[held], np.zeros_like(keys))
    readings = Readings(replace(reopened, values=measured.astype(float), lines=measured))
    return replace(stored, cells=Cells.join([cells, reopened]), readings=readings)


def settle_partial_slots(
    cells: Cells,
    parts: Sequence[Part],
    recipe: Recipe,
    calendar: Folding,
    carried: Carried,
    notes: Notes,
) -> Cells:
    """Make partly measured slots missing, or scale them up, and note in `carried` what is usual."""
    carried.pop("unfinished", None)
    sources = [part.readings for part in parts if part.readings]
    if not sources or recipe.partial == "keep":
        return cells
    known = carried.get("readings", {})
    unlisted_count = recipe.absent_cells != "zero"
    if not any(one.has_blanks for one in sources) and not unlisted_count:
        return cells
    if len(sources) == 1 and not known and sources[0].counts.lines.max() == 1:
        return cells
    counts = _merge_counts(sources, cells, recipe.overlap == "add" or bool(recipe.cumulative))
    counts = counts.where(counts.values > 0)
    regions, measured, listed = counts.coordinates[0], counts.values.astype(np.int64), counts.lines
    lanes = carried.get("lanes", False) or any(one.lanes for one in sources)
    per_slot = calendar.slot // int(np.gcd.reduce([calendar.slot, *(one.step for one in sources)]))
    full = np.array([known.get(region, 0) for region in cells.axes[0]])
    if recipe.cumulative or _are_readings(regions, listed, len(full), per_slot, lanes):
        # A lane that is always blank does not exist, but a few cells cannot show that.
        few = np.bincount(regions, minlength=len(full))[regions] < 4
        full = np.maximum(
            full, _upper_quartiles(regions, np.where(few, listed, measured), len(full))
        )
    blank = measured < listed
    partial = (measured < full[regions]) & (blank | unlisted_count)
    if partial.any():
        ticks = calendar.tick(counts.keys % calendar.covered.size)
        partial &= blank | ~np.isin(ticks, calendar.shortened)
        partial &= blank | ~_by_timetable(counts, ticks, partial & ~blank, calendar.slots, carried)
        lasting = _lasting(cells, counts, ticks, full[regions], lanes, calendar.slots)
        partial &= blank | ~lasting
        final = lasting & ~blank & (ticks == ticks.max())
        usual = full.copy()
        usual[regions[final]] = measured[final]
    else:
        usual = full
    if usual.max(initial=0) > 1 or known:
        pairs = zip(cells.axes[0], usual.tolist(), strict=True)
        carried["readings"] = {region: count for region, count in pairs if count > 1}
        carried["lanes"] = lanes
    if not partial.any():
        return cells

    short, wanted = counts.where(partial), full[regions[partial]]
    found = (
        f"{len(wanted):,} slots are only partly measured, such as {short.describe(0)}, which has "
        f"{short.values[0]:g} of {wanted[0]} readings"
    )
    if not (known or recipe.partial):
        least = min(one.least for one in sources)
        # A file that lists no zero may have left out the lines that would hold one.
        may_be_zeros = least > 0 and (lanes or least <= 2) and not blank[partial].all()
        _refuse_doubt(found, may_be_zeros and not recipe.absent_cells, partial)
    at = cells.find(short.keys)
    values = cells.values.copy()
    if recipe.partial == "scale":
        values[at] *= wanted / short.values
        notes.warn(f"{found}. They were scaled up.")
    else:
        values[at] = np.nan
        notes.warn(f'{found}. They are missing. To keep them, give partial as "scale" or "keep".')
        latest = ~blank[partial] & (ticks[partial] > ticks.max() - max(2, calendar.slots))
        carried["unfinished"] = [
            (*short.labels(one), float(cells.values[at[one]]), int(short.values[one]))
            for one in np.flatnonzero(latest).tolist()
        ]
    notes.inferred["partial_slots"] = f"{len(wanted):,}"
    return replace(cells, values=values)


def _refuse_doubt(found: str, may_be_zeros: bool, partial: NDArray[np.bool_]) -> None:
    if may_be_zeros:
        remedy = 'Give absent as "zero" if the file lists only what happened, or as "missing"'
        raise InputError(f"{found}. {remedy} if the others are unknown", "absent")
    if len(partial) >= _MANY_CELLS and partial.mean() > 0.5:
        remedy = 'As that is most of them, give partial as "scale", "missing" or "keep"'
        raise InputError(f"{found}. {remedy}", "partial")


def _merge_counts(sources: Sequence[Readings], cells: Cells, adding: bool) -> Cells:
    placed = [one.counts.on(cells.axes) for one in sources]
    if len(placed) > 1 and not adding:  # The last source that measured a cell gave its value.
        placed = [one.where(one.values > 0) for one in reversed(placed)]
        fields = (np.concatenate([getattr(one, name) for one in placed]) for name in Cells.ARRAYS)
        keys, values, lines = fields
        keys, last = np.unique(keys, return_index=True)
        placed = [Cells(cells.axes, keys, values[last], lines[last])]
    counts = Cells.join(placed)
    # A correction may have removed cells of an earlier file.
    return counts if len(sources) == 1 else counts.where(np.isin(counts.keys, cells.keys))


def _upper_quartiles(regions: Integers, counts: Integers, size: int) -> Integers:
    """Give the highest count that a quarter of each region's cells reach."""
    top = int(counts.max(initial=0)) + 1
    ordered = np.append(np.sort(regions * top + counts) % top, 0)
    sizes = np.bincount(regions, minlength=size)
    return np.where(sizes, ordered[sizes.cumsum() - 1 - (sizes - 1) // 4], 0)


def _are_readings(
    regions: Integers, listed: Integers, size: int, per_slot: int, lanes: bool
) -> bool:
    """Whether stamps fill a regular grid, or most slots have their region's full set of lines."""
    if not len(listed):
        return False
    if not lanes and per_slot > 1 and 2 * np.median(listed) >= per_slot:
        return True
    full = _upper_quartiles(regions, listed, size)
    several = full[regions] > 1
    excess = (listed - full[regions])[several]
    own = np.count_nonzero(full > 1)  # Each region has one full slot by definition.
    even = 2 * (np.count_nonzero(excess == 0) - own) >= len(excess) - own
    capped = np.count_nonzero(excess > 0) <= len(excess) / 10
    enough = len(excess) - own >= _MANY_CELLS or (
        len(excess) > own and not (full[full > 1] % per_slot).any()
    )
    return bool(even and capped and enough)


def _by_timetable(
    counts: Cells, ticks: Integers, short: NDArray[np.bool_], slots: int, carried: Carried
) -> NDArray[np.bool_]:
    """Mark slots that are as short each day or week, as is 08:00 in a shop that opens at 08:30."""
    labels, regions = counts.axes[0], counts.coordinates[0]
    measured, top = counts.values.astype(np.int64), int(counts.values.max()) + 1
    known = {
        region: {(a, b, c) for a, b, c in own}
        for region, own in carried.get("timetables", {}).items()
    }
    # Days on which every slot is short are a loss or a change, and no timetable.
    day = np.unique(
        regions * (np.ptp(ticks) + slots) + (ticks // slots - ticks.min() // slots),
        return_inverse=True,
    )[1]
    amid_whole = np.bincount(day, ~short)[day] > 0 if slots > 1 else True
    usual = np.zeros_like(short)
    for cycle in (slots, 7 * slots)[slots == 1 :]:
        places = regions * cycle + ticks % cycle
        left = np.flatnonzero(short & ~usual & amid_whole)
        kinds, kind, times = np.unique(
            places[left] * top + measured[left], return_inverse=True, return_counts=True
        )
        seen, sizes = np.unique(places[np.isin(regions, regions[left])], return_counts=True)
        regular = times >= np.maximum(_TIMETABLE_DAYS, 0.6 * sizes[seen.searchsorted(kinds // top)])
        for at in range(len(kinds)) if known else np.flatnonzero(regular).tolist():
            place, count = divmod(int(kinds[at]), top)
            label, entry = labels[place // cycle], (cycle, place % cycle, count)
            if regular[at]:
                known.setdefault(label, set()).add(entry)
            regular[at] = entry in known.get(label, ())
        usual[left] = regular[kind]
    if known:
        carried["timetables"] = {region: sorted(own) for region, own in known.items()}
    return usual


def _lasting(
    cells: Cells, counts: Cells, ticks: Integers, full: Integers, lanes: bool, slots: int
) -> NDArray[np.bool_]:
    """Mark slots in a long run with the same count, as when hours took the place of quarters."""
    regions, measured = counts.coordinates[0], counts.values.astype(np.int64)
    order = np.argsort(regions * (np.ptp(ticks) + 1) + ticks - ticks.min(), kind="stable")
    changes = (np.diff(regions[order], prepend=-1) != 0) | (
        np.diff(measured[order], prepend=0) != 0
    )
    runs = changes.cumsum()
    lengths = np.empty_like(runs)
    lengths[order] = np.bincount(runs)[runs]
    short = measured < full
    coarser = short & (full % measured == 0) & (lengths >= max(7, slots)) & (not lanes)
    if coarser.any():  # Longer readings keep the level. With some of them lost, it falls.
        at, own = cells.find(counts.keys), np.empty_like(runs)
        own[order] = runs
        level = np.bincount(own, np.fmax(cells.values[at], 0))[own] / lengths
        whole = ~np.isnan(cells.values)
        whole[at[short]] = False
        others = cells.where(whole)
        sizes = np.bincount(others.coordinates[0], minlength=cells.shape[0]).clip(1)
        coarser &= level >= (others.totals(0) / sizes)[regions] * np.sqrt(measured / full.clip(1))
    return np.asarray(coarser | (short & (lengths >= _LASTING_DAYS * slots)))
