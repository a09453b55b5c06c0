"""One till export as the three inputs of `mixed`."""

from dataclasses import replace
from typing import Any

import numpy as np

from rnmf.core.about import About
from rnmf.core.dataset import DatasetRecord
from rnmf.core.errors import InputError
from rnmf.core.labels import Labels
from rnmf.reading.datasets.cells import Cells
from rnmf.reading.datasets.merging import trim, without
from rnmf.reading.datasets.parts import ANONYMOUS, Part
from rnmf.reading.datasets.reader import ONE_UPLOAD_ONLY, Reading
from rnmf.reading.datasets.report import warn_of_cells
from rnmf.reading.notes import Notes
from rnmf.reading.recipe import Recipe

_GROUP, _MEMBER, _ITEM = range(3)


def read_till(sources: Any, about: About | None = None, **fields: Any) -> tuple[DatasetRecord, ...]:
    """Give the members' purchases, the groups' totals and the membership.

    Fields that are left out come from the recipe in `about`.
    """
    reading = Reading.begin(about or {}, fields, ONE_UPLOAD_ONLY)
    recipe, notes = reading.recipe, reading.notes
    if not recipe.group:
        raise InputError("group must name the columns that form a shopper's group", "group")
    if recipe.aggregate in ("mean", "max"):
        raise InputError("purchases are added up, so aggregate must be sum or any", "aggregate")
    parts = [part for part in reading.parts(sources) if isinstance(part, Part)]
    cells, _ = reading.merged(parts)
    if ANONYMOUS not in cells.axes[_MEMBER]:
        raise InputError("no line has a blank row, so none is anonymous; leave group out", "group")
    named = cells.coordinates[_MEMBER] != cells.axes[_MEMBER].index(ANONYMOUS)
    if not named.any():
        raise InputError("no line names a member", "row")
    members, anonymous = cells.where(named), cells.where(~named)

    purchases = trim(_matrix(members, _MEMBER, _ITEM), recipe, notes)
    _, kept, items = purchases.axes
    groups = _named(cells.axes[_GROUP])
    anonymous = without(anonymous, _GROUP, groups, "having neither member nor group", notes)
    anonymous = without(anonymous, _ITEM, items, "a total below min_column_total", notes)
    totals = _matrix(anonymous, _GROUP, _ITEM)
    # A member whose lines name several groups belongs to each by its share of those lines.
    links = _matrix(replace(members, values=members.lines.astype(float)), _MEMBER, _GROUP)
    links = links.on((("0",), kept, groups))
    if not len(links.keys):
        raise InputError("no member's line has a group, so members cannot be placed", "group")
    links = replace(links, values=links.values / links.totals(1)[links.coordinates[1]])

    warn_of_cells(purchases, recipe, None, notes)
    notes.inferred["anonymous_lines"] = str(totals.lines.sum())
    names = reading.names
    by_group = Reading(Recipe(), {"column": names.get("column", {})}, {}, _notes(totals))
    by_member = Reading(Recipe(), {"row": names.get("row", {})}, {}, _notes(links))
    return (
        reading.finish(purchases.to_dataset(recipe.absent or "zero"), None),
        by_group.finish(totals.to_dataset("zero"), None),
        by_member.finish(links.to_dataset("zero"), None),
    )


def _named(labels: Labels) -> Labels:
    return tuple(label for label in labels if label != ANONYMOUS)


def _notes(cells: Cells) -> Notes:
    return Notes(lines_read=int(cells.lines.sum()))


def _matrix(cells: Cells, rows: int, columns: int) -> Cells:
    """Add up over the third axis."""
    keys = cells.coordinates[rows] * np.int64(cells.shape[columns]) + cells.coordinates[columns]
    axes = (("0",), cells.axes[rows], cells.axes[columns])
    summed = Cells.combine(axes, keys, cells.values, lines=cells.lines)
    return summed.on((axes[0], _named(axes[1]), _named(axes[2])))
