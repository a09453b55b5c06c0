"""Tables that give an axis's labels display names, or roll them up into larger ones."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from rnmf.core.errors import InputError
from rnmf.reading.files.tables import as_table, loaded
from rnmf.reading.notes import Notes
from rnmf.reading.recipe import FileFields, Recipe
from rnmf.reading.values.labels import read_axis, respelled
from rnmf.reading.values.lines import Lines


class Lookup(NamedTuple):
    rollup: dict[str, str] | None
    names: dict[str, str]


def read_lookup(source: Any, axis: str, recipe: Recipe) -> Lookup:
    role = f"{axis}_lookup"
    key, name, rollup = (getattr(recipe, f"{axis}_{part}") for part in ("key", "name", "rollup"))
    wanted = [title for title in (key, name, *rollup, *getattr(recipe, axis)) if title]
    with loaded(source, wanted, FileFields(encoding=recipe.encoding)) as content:
        table = as_table(content, role)
        if not (name or rollup):
            if not table.has("name"):
                raise InputError(f"{role} needs {axis}_name or {axis}_rollup", f"{axis}_name")
            name = "name"
        own = getattr(recipe, axis)
        if key:
            ids = [table.find(key, f"{axis}_key")]
        elif own and all(map(table.has, own)):
            ids = [table.find(title, axis) for title in own]
        else:
            ids = list(table.titles)[:1]
        groups = [table.find(title, f"{axis}_rollup") for title in rollup]
        names = [table.find(name, f"{axis}_name")] if name else []
        lines = Lines(table, [*ids, *groups, *names], Notes())
    return Lookup(
        _pairs(lines, ids, groups, role) if groups else None,
        _pairs(lines, groups or ids, names, role) if names else {},
    )


def _pairs(lines: Lines, keys: Sequence[str], values: Sequence[str], role: str) -> dict[str, str]:
    pairs: dict[str, str] = {}
    columns = (respelled(read_axis(lines, one), lines.notes).per_line() for one in (keys, values))
    for key, value in zip(*columns, strict=True):
        if key is not None and value is not None and pairs.setdefault(key, value) != value:
            message = f"{lines.table.name} gives {key!r} both {pairs[key]!r} and {value!r}"
            raise InputError(f"{message}; keep one, or name another key column", role)
    return pairs
