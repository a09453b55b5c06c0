"""Several parts as one set of cells, with nothing doubled unasked, then trimmed to size."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from rnmf.errors import InputError
from rnmf.labels import Labels
from rnmf.reading.calendar import Calendar, day_number
from rnmf.reading.cells import Axes, Cells
from rnmf.reading.notes import EXAMPLES, Notes
from rnmf.reading.parts import Part
from rnmf.reading.recipe import AXES, Recipe


def merge(
    parts: Sequence[Part], axes: Axes, recipe: Recipe, calendar: Calendar | None, notes: Notes
) -> Cells:
    merged = parts[0].cells.on(axes)
    for part in parts[1:]:
        new = part.cells.on(axes)
        clash = np.isin(merged.keys, new.keys[~np.isnan(new.values)]) & ~np.isnan(merged.values)
        if recipe.overlap == "replace":
            if calendar:
                clash |= _within(merged, new, calendar, recipe)
            if clash.any():
                total = np.nansum(merged.values[clash])
                notes.warn(f"{part.name} replaced {clash.sum():,} cells that totalled {total:g}.")
            if lines := int(merged.lines[clash].sum()):
                notes.leave_out("being replaced by a later file", lines, [part.name])
            merged = merged.where(~clash)
        elif clash.any() and (recipe.overlap == "refuse" or recipe.aggregate == "mean"):
            remedy = "" if recipe.aggregate == "mean" else ', or "add" if they are further counts'
            raise InputError(
                f"{part.name} overlaps earlier data in {clash.sum():,} cells, such as "
                f'{merged.describe(int(clash.argmax()))}. Give overlap as "replace" if it is '
                f"sent again{remedy}",
                "overlap",
            )
        keys, values, counts = (
            np.concatenate([getattr(merged, name), getattr(new, name)])
            for name in ("keys", "values", "lines")
        )
        merged = Cells.combine(axes, keys, values, recipe.aggregate, counts)
    # Only now, since a return may come in a later file than its purchase.
    if len(below := np.flatnonzero(merged.values < 0)):
        example = merged.describe(below[0])
        notes.warn(f"{len(below):,} cells netted below 0 and were set to 0, such as {example}.")
        merged = replace(merged, values=np.maximum(merged.values, 0))
    return merged


def _within(old: Cells, new: Cells, calendar: Calendar, recipe: Recipe) -> np.ndarray:
    """Mark old cells in the new regions and times, even where a correction has no line.

    A file speaks for its date range or, without one, for each day from its first line to its
    last. So an afternoon, or one stray line, does not wipe out a morning.
    """
    size, slots = old.shape[1] * old.shape[2], calendar.slots
    if recipe.start and recipe.end:
        runs = [(day_number(recipe.start) * slots, (day_number(recipe.end) + 1) * slots - 1)]
        times = calendar.mask(runs)
    else:
        seen = np.zeros(size, dtype=bool)
        seen[new.keys % size] = True
        by_day = seen.reshape(-1, slots, old.shape[2])
        begun = np.logical_or.accumulate(by_day, axis=1)
        times = (begun & np.logical_or.accumulate(by_day[:, ::-1], axis=1)[:, ::-1]).ravel()
    blank = np.isin(old.keys, new.keys[np.isnan(new.values)])
    inside = times[old.keys % size] & np.isin(old.coordinates[0], new.coordinates[0])
    return np.asarray(inside & ~blank)


def without(cells: Cells, axis: int, kept: Labels, reason: str, notes: Notes) -> Cells:
    """Keep only some labels of an axis, and note the lines that go with the others."""
    axes = list(cells.axes)
    gone, axes[axis] = sorted(set(axes[axis]) - set(kept)), kept
    smaller = cells.on((axes[0], axes[1], axes[2]))
    if gone:
        lines = int(cells.lines.sum() - smaller.lines.sum())
        notes.leave_out(reason, lines, [f"{AXES[axis]} {label!r}" for label in gone[:EXAMPLES]])
    return smaller


def trim(cells: Cells, recipe: Recipe, notes: Notes) -> Cells:
    """Apply the window, bought-or-not, and both minimums until they hold together."""
    if recipe.window:
        cells = without(cells, 2, cells.axes[2][-recipe.window :], "lying before the window", notes)
    if recipe.aggregate == "any":
        cells = replace(cells, values=np.sign(cells.values))
    shape = None
    while shape != cells.shape:
        shape = cells.shape
        for axis, field in ((1, "min_row_total"), (2, "min_column_total")):
            if least := getattr(recipe, field):
                totals = cells.totals(axis)
                kept = tuple(cells.axes[axis][at] for at in np.flatnonzero(totals >= least))
                if not kept:
                    message = f"no {AXES[axis]} is left with a total of {least:g}; lower {field}"
                    raise InputError(message, field)
                cells = without(cells, axis, kept, f"a total below {field}", notes)
    return cells
