"""One till export as the three inputs of `mixed`, and newcomers' lines from the same till."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from rnmf.core.about import About
from rnmf.core.dataset import DatasetRecord
from rnmf.core.errors import InputError
from rnmf.core.labels import Labels
from rnmf.reading.datasets.cells import Cells, union
from rnmf.reading.datasets.entries import ANONYMOUS
from rnmf.reading.datasets.merging import on_other_days, trim, without
from rnmf.reading.datasets.parts import DatedLines, Part
from rnmf.reading.datasets.reader import ONE_UPLOAD_ONLY, Reading, read_like
from rnmf.reading.datasets.report import warn_of_cells
from rnmf.reading.datasets.timelines import list_lines, with_dates
from rnmf.reading.notes import Notes
from rnmf.reading.recipe import FileFields, Recipe

NO_GROUP = "(no group)"
"""The group of the anonymous lines that name none. They still show what sells, and when."""

_GROUP, _MEMBER, _ITEM = range(3)
_TIMING = {"time", "timezone", "date_order", "time_format", "stamps", "day_start", "service_dates"}


def read_till(
    sources: Any, about: About | None = None, extend: Sequence[DatasetRecord] = (), **fields: Any
) -> tuple[DatasetRecord, ...]:
    """Give the members' purchases, the groups' totals and the membership.

    Fields that are left out come from the recipe in `about`. `extend` is an earlier result, whose
    lines the new ones are added to.
    """
    reading = Reading.begin(extend[0].about if extend else about or {}, fields, ONE_UPLOAD_ONLY)
    recipe, notes = reading.recipe, reading.notes
    if not recipe.group:
        message = "group must name the columns that form a shopper's group"
        raise InputError(f"{message}. If there are none, use Dataset.read", "group")
    if recipe.aggregate in ("mean", "max"):
        raise InputError("purchases are added up, so aggregate must be sum or any", "aggregate")
    stored = _as_parts(*extend[:2]) if extend else []
    if extend:
        reading.known = (extend[2].columns[0], extend[0].rows, extend[0].columns[0])
    parts = [part for part in reading.parts(sources) if isinstance(part, Part)]
    _refuse_repeats(stored, parts, recipe)
    parts = [*stored, *parts]
    cells, _ = reading.merged(parts)
    named = ~_is_anonymous(cells)
    if not named.any():
        raise InputError("no line names a member", "row")
    members = cells.where(named)

    purchases = trim(_matrix(members, _MEMBER, _ITEM), recipe, notes)
    if extend and recipe.aggregate == "any":
        purchases = replace(purchases, values=np.minimum(purchases.values, 1))
    _, kept, items = purchases.axes
    anonymous = _name_groups(cells.where(~named))
    anonymous = without(anonymous, _ITEM, items, "a total below min_column_total", notes)
    totals = _matrix(anonymous, _GROUP, _ITEM)
    # A member whose lines name several groups belongs to each by its share of those lines.
    links = _matrix(replace(members, values=members.lines.astype(float)), _MEMBER, _GROUP)
    if extend:
        totals = totals.on((("0",), union([totals.axes[1], extend[2].columns[0]]), items))
    links = links.on((("0",), kept, totals.axes[1]))
    if extend:
        links = Cells.join([links, _earlier_links(extend[0], extend[2]).on(links.axes)])
    links = links.where(links.values > 0)
    if not len(links.keys):
        notes.warn("No member's line has a group, so the groups say nothing of the members.")
    if not totals.axes[1]:
        raise InputError("no line has a group; use Dataset.read without group", "group")
    links = replace(links, values=links.values / links.totals(1)[links.coordinates[1]])

    warn_of_cells(purchases, recipe, None, notes)
    notes.inferred["anonymous_lines"] = str(totals.lines.sum())
    names, replacing = reading.names, recipe.overlap == "replace"
    by_group = Reading(Recipe(), {"column": names.get("column", {})}, {}, _notes(totals))
    by_member = Reading(Recipe(), {"row": names.get("row", {})}, {}, _notes(links))
    dated = [part.dated for part in parts]
    data = with_dates(purchases.to_dataset(recipe.absent or "zero"), dated, replacing)
    dated = [part and _anonymous_lines(part) for part in dated]
    return (
        reading.finish(data, None),
        by_group.finish(with_dates(totals.to_dataset("zero"), dated, replacing, _GROUP), None),
        by_member.finish(links.to_dataset("zero"), None),
    )


def _as_parts(data: DatasetRecord, totals: DatasetRecord) -> list[Part]:
    """Give a till's matrices as lines: the members' with no group, the others with no member."""
    groups = tuple(ANONYMOUS if group == NO_GROUP else group for group in totals.rows)
    parts = []
    for each, regions, rows in ((data, (ANONYMOUS,), data.rows), (totals, groups, (ANONYMOUS,))):
        axes, cells, dated = (regions, rows, each.columns[0]), Cells.of(each), list_lines(each)
        dated = dated and dated._replace(cells=replace(dated.cells, axes=axes))
        if each.total:
            cells = replace(cells, axes=axes).where(cells.values != 0)
            parts.append(Part("the dataset", cells, stored=True, dated=dated))
    return parts


def _refuse_repeats(stored: Sequence[Part], parts: Sequence[Part], recipe: Recipe) -> None:
    """A stored till no longer has each line's group, so its cells cannot show a repeat."""
    if stored and recipe.overlap == "replace":
        message = "a till with groups cannot have lines replaced; read the corrected export whole"
        raise InputError(message, "overlap")
    for part in parts if recipe.overlap == "refuse" else ():
        if not all(on_other_days(one, part) for one in stored):
            why = "has days that the dataset has too" if part.dated else "has no dates"
            message = f"{part.name} {why}, so it may have been sent before"
            raise InputError(f'{message}. Give overlap as "add" if its lines are new', "overlap")


def _earlier_links(data: DatasetRecord, membership: DatasetRecord) -> Cells:
    """Turn the members' shares in their groups back into numbers of lines."""
    shares, dated = Cells.of(membership), list_lines(data)
    bought = replace(dated.cells, values=dated.cells.lines * 1.0) if dated else Cells.of(data)
    return replace(shares, values=shares.values * bought.totals(1)[shares.coordinates[1]])


def read_newcomers(
    about: About, sources: Any, **fields: Any
) -> tuple[DatasetRecord, DatasetRecord | None]:
    """Give new members' purchases and, if their lines name groups, their membership.

    The lines may lack the till's date and group columns, as a basket at the checkout does.
    """
    recipe = about.get("recipe", {})
    try:
        data = read_like(about, sources, **fields)
    except InputError as error:
        if "time" in fields or not _lacks_column(error, "time"):
            raise
        undated = {name: one for name, one in recipe.items() if name not in _TIMING}
        data = read_like({**about, "recipe": undated}, sources, **fields)
    if not recipe.get("group"):
        return data, None
    of_members = ("row", "filter", "missing_values", *FileFields.model_fields)
    alike = {name: one for name, one in (recipe | fields).items() if name in of_members}
    rollups = {axis: one for axis, one in about.get("rollups", {}).items() if axis == "row"}
    try:
        return data, read_like(
            {"recipe": alike, "rollups": rollups}, sources, column=recipe["group"]
        )
    except InputError:  # The lines were read above, so they only lack groups.
        return data, None


def _lacks_column(error: InputError, field: str) -> bool:
    return field in error.fields and "has no column" in str(error)


def _is_anonymous(cells: Cells) -> np.ndarray:
    return np.array([label == ANONYMOUS for label in cells.axes[_MEMBER]])[
        cells.coordinates[_MEMBER]
    ]


def _anonymous_lines(dated: DatedLines) -> DatedLines:
    kept = _is_anonymous(dated.cells)
    return DatedLines(_name_groups(dated.cells.where(kept)), dated.days[kept])


def _name_groups(anonymous: Cells) -> Cells:
    """Give the blank group a label, if any of these lines is in it."""
    groups, *others = anonymous.axes
    if ANONYMOUS not in groups or groups.index(ANONYMOUS) not in anonymous.coordinates[_GROUP]:
        return anonymous
    label = NO_GROUP
    while label in groups:
        label = f"({label})"
    groups = tuple(label if group == ANONYMOUS else group for group in groups)
    return replace(anonymous, axes=(groups, others[0], others[1]))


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
