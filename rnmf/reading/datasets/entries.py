"""Any layout of a table as entries: labels, a moment and a value for each number in it."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import polars as pl

from rnmf.core.about import Carried
from rnmf.core.arrays import Floats, Integers
from rnmf.core.errors import InputError
from rnmf.core.labels import Labels, as_labels, examples
from rnmf.core.spelling import describe_matches
from rnmf.reading.datasets import baskets, totals, wide
from rnmf.reading.datasets.renames import match_by_id, rename_columns
from rnmf.reading.files.headers import folded
from rnmf.reading.files.tables import Table
from rnmf.reading.notes import Notes
from rnmf.reading.recipe import AXES, Recipe
from rnmf.reading.values.filters import find_flags, parse_filters
from rnmf.reading.values.labels import (
    BLANK,
    Axis,
    encode,
    read_axis,
    respelled,
    without_markers,
)
from rnmf.reading.values.lines import Column, Lines
from rnmf.reading.values.numbers import marked_missing, read_numbers
from rnmf.reading.values.stamps import MOMENT, Extent, read_moments

ANONYMOUS = ""
"""The row label of a till line that names no member."""
ONLY_ROW = "all"
"""The label of the one row where regions run down a table and years across it."""

_VALUE = "value"


@dataclass
class Context:
    """What the reading of a table takes from the sources before it."""

    notes: Notes
    rollups: Mapping[str, Mapping[str, str]]
    known: Sequence[Labels] | None
    """Each axis's labels so far, whose spelling is taken. With None, labels stay as written."""
    carried: Carried = field(default_factory=Carried)

    def spelling(self, axis: str) -> Collection[str] | None:
        if self.known is None:
            return None
        own = dict(zip(AXES, self.known, strict=True)) | {"group": self.known[0]}
        return self.rollups.get(axis, own.get(axis, ()))


@dataclass(frozen=True)
class Entries:
    """The arrays broadcast to one shape: the lines, or a wide table's columns x its lines."""

    lines: Lines
    axes: dict[str, Axis]
    values: Floats | None
    """None where lines are counted."""
    moments: Integers | None
    extent: Extent | None

    @property
    def width(self) -> int:
        """The number of entries on a line."""
        return len(self.values) if self.values is not None and self.values.ndim > 1 else 1


def read_entries(table: Table, recipe: Recipe, context: Context) -> Entries:
    notes = context.notes
    table = rename_columns(table, recipe)
    for name, titles in recipe.columns_by_field.items():
        for title in titles:
            if not table.has(title) and context.known and any(context.known):
                remedy = f'If it was renamed, give rename as "its name there={title}"'
                raise InputError(f"{table.describe_lack(title)}. {remedy}", name)
    keys = {
        name: [table.find(title, name) for title in titles]
        for name, titles in recipe.columns_by_field.items()
    }
    filters, flags = (
        parse_filters(name, table, recipe, notes) for name in ("filter", "missing_if")
    )
    used = [key for found in keys.values() for key in found] + [one.key for one in filters + flags]
    table, split = _join_items(table, keys, used, recipe, notes)
    if (
        recipe.reads_values
        and recipe.folds_time
        and not recipe.missing_if
        and recipe.faults != "keep"
    ):
        flags = find_flags(table, used, keys["value"], notes)
        used += [flag.key for flag in flags]
    across = wide.read_headers(table, used, recipe, notes) if recipe.layout == "wide" else None
    used = list(dict.fromkeys(used + keys["column"] + (across.keys if across else [])))
    lines = Lines(table, used, notes)
    if recipe.layout != "baskets":
        lines.drop_non_data(used)
    elif not recipe.row:
        baskets.number_baskets(lines, context.known[1] if context.known else ())
        keys["row"] = [baskets.NUMBER]
    if split:
        baskets.split_items(lines, keys["column"][-1], split)
    for line_filter in filters:
        line_filter.apply(lines, recipe)
    across = across and wide.as_one_site(across, lines, keys["time"], recipe)
    for flag in flags:
        flag.blank(lines, across.keys if across else keys["value"], recipe)

    extent = _read_time(lines, keys, across, recipe)
    labels = {
        axis: _label(lines, axis, keys[axis], recipe, context)
        for axis in (*AXES, "group", "meter")
        if keys[axis]
    }
    values: Floats | None
    if across:
        across = _with_headers(across, lines)
        values = _wide_values(lines, across.keys, recipe)
    else:
        values = _values(lines, keys["value"], recipe)
    if values is not None and context.known is not None:
        sums = totals.Totals(lines, list(labels), recipe, context.carried, context.known[0])
        for axis, names in labels.items():
            values = sums.drop_lines(values, axis, names, keys[axis][0])
        values = sums.drop_subtotals(values, used)
        if across:
            values, kept = sums.drop_columns(values, across.keys)
            across = replace(across, keys=kept)

    axes = {axis: Axis(lines.frame[axis].to_numpy(), found) for axis, found in labels.items()}
    moments = lines.frame[MOMENT].to_numpy() if recipe.time else None
    if across and across.axis:
        axes[across.axis] = _label_headers(lines, across, recipe, context)
    elif across and extent and values is not None:
        moments, extent = wide.spread_moments(across, lines, values, extent, recipe)
    only = np.zeros(1, dtype=np.int64)
    axes["region"] = axes.get("group") or axes.get("region") or Axis(only, ("0",))
    if recipe.folds_time:  # As the dataset will have them, so that no cell has to move.
        axes["region"] = axes["region"].in_order()
    axes.setdefault("row", Axis(only, (ONLY_ROW,)))
    return Entries(lines, axes, values, moments, extent)


def _join_items(
    table: Table, keys: dict[str, list[str]], used: list[str], recipe: Recipe, notes: Notes
) -> tuple[Table, str | None]:
    """Give the table with each line's items in one column, and what stands between them."""
    if recipe.layout == "baskets":
        keys["column"] = [baskets.ITEMS]
        items = wide.choose_columns(table, used, recipe, notes)
        items = items if recipe.include else baskets.choose_items(table, items, notes)
        return baskets.join_fields(table, items), baskets.BETWEEN_ITEMS
    if keys["column"] and (listed := baskets.join_list(table, keys["column"][-1])):
        return listed, baskets.BETWEEN_ITEMS
    return table, " " if recipe.split == "space" else recipe.split


def _read_time(
    lines: Lines, keys: Mapping[str, list[str]], across: wide.Across | None, recipe: Recipe
) -> Extent | None:
    if not recipe.time:
        return across.extent if across else None
    if across and across.moments:
        extent = wide.read_line_dates(lines, keys["time"], recipe)
    else:
        extent = read_moments(lines, keys["time"], next(iter(keys["slot_number"]), None), recipe)
    # The stamps as written are most of the memory, and nothing later names them.
    others = [key for name in keys if name != "time" for key in keys[name]]
    if not across:
        lines.frame = lines.frame.drop(set(keys["time"]) - set(others))
    return extent


def _label(
    lines: Lines, name: str, keys: Sequence[str], recipe: Recipe, context: Context
) -> Labels:
    """Add an axis's codes to the lines, and give its labels."""

    def keep(axis: Axis, reason: str) -> Axis:
        lines.add(name, pl.Series(axis.codes))
        lines.leave_out(lines.frame[name] == BLANK, reason, keys[0])
        return Axis(lines.frame[name].to_numpy(), axis.labels)

    axis = read_axis(lines, keys)
    rollup, known = context.rollups.get(name), context.spelling(name)
    if recipe.group and name in ("row", "group"):
        unnamed = marked_missing(pl.Series(axis.labels, dtype=pl.String), recipe.missing_values)
        labels = [ANONYMOUS if no else one for one, no in zip(axis.labels, unnamed, strict=True)]
        codes = np.where(axis.codes == BLANK, len(labels), axis.codes)
        axis = Axis(codes, (*labels, ANONYMOUS)).mapped(str)
        rollup = rollup and {**rollup, ANONYMOUS: ANONYMOUS}
    elif known is not None:
        axis = without_markers(axis, recipe.label_markers, known, lines.notes)
    if name == "region" and known is not None:
        axis = axis.renamed(recipe.renames)
        ids = dict(context.carried.get("ids", {}))
        same = match_by_id(lines.table, keys, ids, set(axis.labels), lines.notes)
        same = {new: recipe.renames.get(old, old) for new, old in same.items()}
        if ids:
            context.carried["ids"] = ids
        if same := {new: old for new, old in same.items() if new in axis.labels}:
            axis = axis.renamed(same)
            note_renames(same, "the same id", lines.notes)
    if known is not None:
        axis = respelled(axis, lines.notes, known)
    axis = keep(axis, f"having no {name}")
    if rollup is not None:
        axis = keep(axis.mapped(rollup.get), f"having no entry in {name}_lookup")
    return axis.labels


def note_renames(earlier_names: Mapping[str, str], evidence: str, notes: Notes) -> None:
    if earlier_names:
        notes.warn(
            f"The regions {examples(list(earlier_names))} have {evidence} as "
            f"{examples(list(earlier_names.values()))} had before, and were read as those."
        )


def _with_headers(across: wide.Across, lines: Lines) -> wide.Across:
    titled = [key for key in across.keys if lines.table.titles[key]]
    if any(lines.frame[key].count() for key in set(across.keys) - set(titled)):
        lines.notes.warn(f"A column of {lines.table.name} has no header and was not read.")
    return replace(across, keys=titled)


def _label_headers(lines: Lines, across: wide.Across, recipe: Recipe, context: Context) -> Axis:
    """Give the axis that runs across a wide table, shaped to broadcast against its lines."""
    assert across.axis
    titles = as_labels((lines.table.titles[key] for key in across.keys), "the wide columns")
    axis = encode(pl.Series(titles))
    if across.axis == "region":
        axis = axis.renamed(recipe.renames)
    if known := context.spelling(across.axis):
        # Headers are matched as the names of columns are, whatever their case.
        by_name = {folded(label): label for label in known}
        if len(by_name) == len(known) and len(set(map(folded, titles))) == len(titles):
            same = {one: by_name.get(folded(one), one) for one in axis.labels}
            same = {one: other for one, other in same.items() if one != other}
            for warning in describe_matches(same, f"Headers of {lines.table.name}"):
                lines.notes.warn(warning)
            axis = axis.renamed(same)
        axis = respelled(axis, lines.notes, known, within=False)
    if (rollup := context.rollups.get(across.axis)) is not None:
        role = f"{across.axis}_lookup"
        if lacking := [title for title in axis.labels if title not in rollup]:
            raise InputError(f"{role} lacks {examples(lacking)}; add or ignore them", role)
        axis = axis.mapped(rollup.get)
    return Axis(axis.codes[:, None], axis.labels)


def _checked(column: Column, recipe: Recipe) -> pl.Series:
    numbers = read_numbers(column, recipe.decimal, recipe.missing_values)
    negative = numbers < 0
    if recipe.negative == "refuse":
        remedy = "Give negative as net, clip or drop, or list a marker in missing_values"
        column.refuse(negative, "values are negative", remedy, "negative")
    elif count := int(negative.sum()):
        column.lines.notes.warn(
            f"The rule {recipe.negative!r} was applied to {count:,} negative values, such as "
            f"{column.describe(negative)[0]}."
        )
    return numbers.clip(0) if recipe.negative == "clip" else numbers


def _values(lines: Lines, keys: Sequence[str], recipe: Recipe) -> Floats | None:
    if not keys:
        return None
    lines.add(_VALUE, _checked(lines[keys[0]], recipe))
    if recipe.negative == "drop":
        lines.leave_out(lines.frame[_VALUE] < 0, "a negative value", keys[0])
    if blank := lines.frame[_VALUE].null_count():
        lines.notes.inferred["blank_values"] = f"{blank:,} lines of {lines.table.name}"
    return lines.frame[_VALUE].to_numpy()


def _wide_values(lines: Lines, keys: Sequence[str], recipe: Recipe) -> Floats:
    values = _checked(lines.stacked(keys), recipe).to_numpy().reshape(len(keys), -1)
    return np.where(values < 0, np.nan, values) if recipe.negative == "drop" else values
