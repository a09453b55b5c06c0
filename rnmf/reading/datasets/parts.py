"""One table's lines, combined into cells by a recipe."""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase

import numpy as np
import polars as pl

from rnmf.core.arrays import Floats, Integers
from rnmf.core.errors import InputError
from rnmf.core.labels import Labels, as_labels, examples
from rnmf.reading.datasets.cells import Cells, cell_space
from rnmf.reading.files.headers import folded
from rnmf.reading.files.tables import Table
from rnmf.reading.notes import Notes
from rnmf.reading.recipe import AXES, Recipe
from rnmf.reading.values.dates import SECOND
from rnmf.reading.values.filters import Filter
from rnmf.reading.values.folding import Folding, Span
from rnmf.reading.values.labels import BLANK, Axis, distinct, encode, plain, read_axis, respelled
from rnmf.reading.values.lines import Column, Lines
from rnmf.reading.values.numbers import marked_missing, read_numbers
from rnmf.reading.values.stamps import MOMENT, read_moments

ANONYMOUS = ""
"""The row label of a till line that names no member."""

Rollups = Mapping[str, Mapping[str, str]]

_VALUE = "value"
_PANDAS_INDEX = re.compile(r"unnamed: 0|index level [0-9]")


@dataclass(frozen=True)
class Part:
    """The cells of one file, or of the dataset being extended."""

    name: str
    cells: Cells
    spans: Sequence[Span] = ()
    """The days that it covers, if time is folded."""
    stored: bool = False
    """Whether it is the dataset being extended."""


def read_part(
    table: Table, recipe: Recipe, rollups: Rollups, known: Sequence[Labels] | None, notes: Notes
) -> Part:
    """Read a table. For a till export, the groups take the place of the regions.

    Labels take the spelling that `known` has on each axis. With None, they stay as written.
    """
    spelled: dict[str, Collection[str]] = {}
    if known is not None:
        spelled = {**dict(zip(AXES, known, strict=True)), "group": known[0], **rollups}
    names = {axis: getattr(recipe, axis) for axis in (*AXES, "group", "time")}
    for field in ("value", "slot_number"):
        names[field] = [title] if (title := getattr(recipe, field)) else []
    keys = {
        field: [table.find(title, field) for title in titles] for field, titles in names.items()
    }
    filters = [Filter.parse(text, table) for text in recipe.filter]
    used = [key for found in keys.values() for key in found] + [one.key for one in filters]
    wide = _wide_columns(table, used, recipe, notes) if recipe.layout == "wide" else []
    lines = Lines(table, used + wide, notes)
    lines.drop_non_data(list(dict.fromkeys(used + wide)))
    for line_filter in filters:
        line_filter.apply(lines, recipe)
    spans = []
    if recipe.time:
        spans = [read_moments(lines, keys["time"], next(iter(keys["slot_number"]), None), recipe)]
        # The stamps as written are most of the memory, and nothing later names them.
        others = [key for field in keys if field != "time" for key in keys[field]]
        lines.frame = lines.frame.drop(set(keys["time"]) - set(others))
    labels = {
        axis: _label(lines, axis, keys[axis], recipe, rollups.get(axis), spelled.get(axis))
        for axis in (*AXES, "group")
        if keys[axis]
    }
    values = _wide_values(lines, wide, recipe) if wide else _values(lines, keys["value"], recipe)
    axes = {axis: Axis(lines.frame[axis].to_numpy(), found) for axis, found in labels.items()}
    if wide:
        across = "region" if recipe.folds_time or recipe.column else "column"
        axes[across] = _headers(lines, wide, rollups.get(across), spelled.get(across), across)
    one_matrix = Axis(np.zeros(1, dtype=np.int64), ("0",))
    region = axes.get("group", axes.get("region", one_matrix))
    if recipe.folds_time:
        calendar = Folding.over(recipe, spans)
        rows, columns = calendar.rows, calendar.columns
        places = calendar.place(lines.frame[MOMENT].to_numpy() // (calendar.slot * SECOND))
    else:
        rows, columns, spans = axes["row"].labels, axes["column"].labels, []
        places = axes["row"].codes.astype(np.int64) * len(columns) + axes["column"].codes
    cell_space((region.labels, rows, columns))
    flat = (region.codes.astype(np.int64) * (len(rows) * len(columns)) + places).ravel()
    cells = Cells.combine((region.labels, rows, columns), flat, values, recipe.aggregate)
    if values is not None and len(cells.keys) < len(flat) and not rollups:
        _warn_of_repeats(lines, cells, region.codes, recipe, len(wide) or 1)
    if wide:
        cells = replace(cells, lines=np.zeros_like(cells.lines))
    return Part(table.name, _without_unused_labels(cells, recipe), spans)


def _wide_columns(table: Table, used: Sequence[str], recipe: Recipe, notes: Notes) -> list[str]:
    def matching(field: str) -> set[str]:
        keys: set[str] = set()
        for pattern in getattr(recipe, field):
            glob = folded(pattern)
            found = [key for key, title in titles.items() if title == glob]
            found = found or [key for key, title in titles.items() if fnmatchcase(title, glob)]
            if not found and field == "include":
                table.find(pattern, field)
            if not found:
                notes.warn(
                    f"No column of {table.name} matches {pattern!r}, which is to be ignored."
                )
            keys.update(found)
        return keys

    titles = {key: folded(title) for key, title in table.titles.items()}
    chosen = {key for key, title in titles.items() if not _PANDAS_INDEX.fullmatch(title)}
    chosen = matching("include") if recipe.include else chosen
    chosen -= matching("ignore") | set(used)
    if not any(titles[key] for key in chosen):
        raise InputError(f"{table.name} has no columns of values left to read", "include")
    return [key for key in titles if key in chosen]


def _label(
    lines: Lines,
    name: str,
    keys: Sequence[str],
    recipe: Recipe,
    rollup: Mapping[str, str] | None,
    known: Collection[str] | None,
) -> Labels:
    """Add an axis's codes to the lines, and give its labels."""

    def keep(axis: Axis, reason: str) -> Axis:
        lines.add(name, pl.Series(axis.codes))
        lines.leave_out(lines.frame[name] == BLANK, reason, keys[0])
        return Axis(lines.frame[name].to_numpy(), axis.labels)

    axis = read_axis(lines, keys)
    if recipe.group and name in ("row", "group"):
        unnamed = marked_missing(pl.Series(axis.labels, dtype=pl.String), recipe.missing_values)
        labels = [ANONYMOUS if no else one for one, no in zip(axis.labels, unnamed, strict=True)]
        codes = np.where(axis.codes == BLANK, len(labels), axis.codes)
        axis = Axis(codes, (*labels, ANONYMOUS)).mapped(str)
        rollup = rollup and {**rollup, ANONYMOUS: ANONYMOUS}
    if known is not None:
        axis = respelled(axis, lines.notes, known)
    axis = keep(axis, f"having no {name}")
    if rollup is not None:
        axis = keep(axis.mapped(rollup.get), f"having no entry in {name}_lookup")
    return axis.labels


def _headers(
    lines: Lines,
    keys: Sequence[str],
    rollup: Mapping[str, str] | None,
    known: Collection[str] | None,
    name: str,
) -> Axis:
    """Give the axis that runs across a wide table, shaped to broadcast against its lines."""
    titles = as_labels((lines.table.titles[key] for key in keys), "the wide columns")
    axis = encode(pl.Series(titles))
    if known and len(set(map(_plain_header, titles))) == len(titles):
        axis = respelled(axis, lines.notes, known, _plain_header)
    if rollup is not None:
        role = f"{name}_lookup"
        if lacking := [title for title in axis.labels if title not in rollup]:
            raise InputError(f"{role} lacks {examples(lacking)}; add or ignore them", role)
        axis = axis.mapped(rollup.get)
    return Axis(axis.codes[:, None], axis.labels)


def _plain_header(title: str) -> str:
    return folded(plain(title))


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


def _wide_values(lines: Lines, keys: list[str], recipe: Recipe) -> Floats:
    """Stack the columns, after taking those without a header out of `keys`."""
    for key in [key for key in keys if not lines.table.titles[key]]:
        keys.remove(key)
        if lines.frame[key].count():
            lines.notes.warn(f"A column of {lines.table.name} has no header and was not read.")
    values = _checked(lines.stacked(keys), recipe).to_numpy()
    return np.where(values < 0, np.nan, values) if recipe.negative == "drop" else values


def _warn_of_repeats(
    lines: Lines, cells: Cells, regions: Integers, recipe: Recipe, columns: int
) -> None:
    """Finer stamps fall into one slot by design, but totals should name each key once."""
    repeats = len(lines) - len(cells.keys) // columns
    if recipe.folds_time:
        moments = lines.frame[MOMENT].to_numpy()
        if (moments[:1000] % (60 * SECOND) % (60 * SECOND - 1)).any():
            return  # Stamps with seconds are events, which may coincide.
        minutes = moments // (60 * SECOND) - moments.min() // (60 * SECOND)
        span = int(minutes.max()) + 1
        keys = minutes if columns > 1 else regions.ravel().astype(np.int64) * span + minutes
        repeats = len(keys) - len(distinct(keys, int(keys.max()) + 1)[0])
    if repeats:
        lines.notes.warn(
            f"{repeats:,} lines of {lines.table.name} repeat the keys of an earlier line and were "
            f"combined by {recipe.aggregate}. The fullest cell is "
            f"{cells.describe(int(cells.lines.argmax()))}."
        )


def _without_unused_labels(cells: Cells, recipe: Recipe) -> Cells:
    axes = list(cells.axes)
    for axis in range(1 if recipe.folds_time else 3):
        used = np.bincount(cells.coordinates[axis], minlength=len(axes[axis]))
        axes[axis] = tuple(label for label, count in zip(axes[axis], used, strict=True) if count)
    return cells.on((axes[0], axes[1], axes[2]))
