"""Several parts as one set of cells, with nothing doubled unasked, then trimmed to size."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import combinations

import numpy as np

from rnmf.core.errors import InputError
from rnmf.core.labels import Labels
from rnmf.reading.datasets.cells import Axes, Cells
from rnmf.reading.datasets.parts import Part
from rnmf.reading.notes import EXAMPLES, Notes
from rnmf.reading.recipe import AXES, Recipe
from rnmf.reading.values.folding import Folding, day_number, iso_date

_PERIOD_DAYS = {"day": 1, "week": 7, "month": 31, "year": 366}


def refuse_stray_dates(parts: Sequence[Part], recipe: Recipe) -> None:
    """Refuse lines that lie far from the others, such as a night that is dated in the wrong year.

    They would leave most days missing, or push the real ones out of the window.
    """
    dated = [(part, part.days) for part in parts if part.days is not None]
    if not dated or (recipe.start and recipe.end):
        return
    days = np.unique(np.concatenate([own for _, own in dated]))
    window = (recipe.window or 0) * _PERIOD_DAYS[recipe.long_slot or recipe.period]
    settled = parts[0].days if parts[0].stored else None
    for at in np.flatnonzero(np.diff(days) > 7).tolist():
        before, after = days[: at + 1], days[at + 1 :]
        if settled is not None and settled[0] <= before[-1] and after[0] <= settled[-1]:
            continue
        gap = after[0] - before[-1] - 1
        few, many = sorted((len(before), len(after)))
        lonely = gap > max(60, 10 * few) and (4 * few <= many or few <= 2)
        far = len(parts) > 1 and (lonely or gap > max(366, len(days)))
        pushes_out = 2 * gap >= window > 0 and days[0] <= days[-1] - window < after[0]
        if far or (pushes_out and (len(after) <= len(before) or settled is not None)):
            late = len(after) <= len(before) if settled is None else after[0] > settled[-1]
            stray = after if late else before
            name = next(part.name for part, own in reversed(dated) if stray[0] in own)
            raise InputError(
                f"{name} has lines dated {iso_date(stray[0])}, and {gap:,} empty days lie between "
                f"them and the data's {iso_date(before[-1] if late else after[0])}. Correct the "
                "dates. If they are right, send that file by itself, with start and end",
                "start",
            )


def merge(
    parts: Sequence[Part], axes: Axes, recipe: Recipe, calendar: Folding | None, notes: Notes
) -> Cells:
    placed = [part.cells.on(axes) for part in parts]
    for earlier, later in combinations(range(len(parts)), 2):
        adding = parts[later].continues or (recipe.overlap == "add" and recipe.aggregate != "mean")
        if recipe.overlap == "refuse" and on_other_days(parts[earlier], parts[later]):
            adding = recipe.aggregate != "mean"
        if not adding and _may_overlap(parts[earlier], parts[later]):
            old, new, name = placed[earlier], placed[later], parts[later].name
            # Files sent together share start and end, so none of them speaks for that range.
            rule = recipe if parts[earlier].stored else recipe.model_copy(update={"start": None})
            placed[earlier] = _yielding(old, new, name, rule, calendar, notes)
    merged = Cells.join(placed, recipe.aggregate)
    # Only now, since a return may come in a later file than its purchase.
    if len(below := np.flatnonzero(merged.values < 0)):
        example = merged.describe(below[0])
        notes.warn(f"{len(below):,} cells netted below 0 and were set to 0, such as {example}.")
        merged = replace(merged, values=np.maximum(merged.values, 0))
    return merged


def on_other_days(one: Part, other: Part) -> bool:
    """Whether two parts of a till share no date, so that neither can repeat the other's lines."""
    return bool(one.dated and other.dated and not np.isin(one.dated.days, other.dated.days).any())


def _may_overlap(one: Part, other: Part) -> bool:
    return not one.spans or any(a <= d and c <= b for a, b in one.spans for c, d in other.spans)


def _yielding(
    old: Cells, new: Cells, name: str, recipe: Recipe, calendar: Folding | None, notes: Notes
) -> Cells:
    """Give the old cells that the new ones do not replace, or refuse the overlap."""
    clash = np.isin(old.keys, new.keys[~np.isnan(new.values)]) & ~np.isnan(old.values)
    if recipe.overlap != "replace" and clash.any():
        adding = "" if recipe.aggregate == "mean" else ', or as "add" if they are further counts'
        raise InputError(
            f"{name} overlaps earlier data in {clash.sum():,} cells, such as "
            f'{old.describe(int(clash.argmax()))}. Give overlap as "replace" if it is sent '
            f"again{adding}",
            "overlap",
        )
    if recipe.overlap == "replace" and calendar:
        clash |= _within(old, new, calendar, recipe)
    if clash.any():
        total = np.nansum(old.values[clash])
        notes.warn(f"{name} replaced {clash.sum():,} cells that totalled {total:g}.")
        if lines := int(old.lines[clash].sum()):
            notes.leave_out("being replaced by a later file", lines, [name])
    return old.where(~clash)


def _within(old: Cells, new: Cells, calendar: Folding, recipe: Recipe) -> np.ndarray:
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
