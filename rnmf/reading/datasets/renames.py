"""Columns and regions that go by another name in a later file."""

import re
from collections.abc import Collection, MutableMapping, Sequence
from dataclasses import replace
from difflib import get_close_matches

import numpy as np

from rnmf.core.labels import Labels
from rnmf.reading.datasets.cells import Cells
from rnmf.reading.files.headers import folded
from rnmf.reading.files.tables import Table
from rnmf.reading.notes import EXAMPLES, Notes
from rnmf.reading.recipe import Recipe
from rnmf.reading.values.labels import read_axis
from rnmf.reading.values.lines import Lines

_ID_WORDS = ("id", "code", "number", "no")
_LINES_WITH_IDS = 100_000
_FEW = 20
_EQUAL_CELLS = 6


def rename_columns(table: Table, recipe: Recipe) -> Table:
    """Give columns the names that the fields use, whichever side of `rename` those are on."""
    named = set(map(folded, recipe.named_columns))
    titles = dict(table.titles)
    for old, new in recipe.renames.items():
        if folded(old) in named and folded(new) not in named:
            old, new = new, old
        if table.has(old) and not table.has(new):
            titles[table.find(old, "rename")] = new
    return replace(table, titles=titles)


def match_by_id(
    table: Table,
    keys: Sequence[str],
    ids: MutableMapping[str, str],
    present: Collection[str],
    notes: Notes,
) -> dict[str, str]:
    """Give the earlier name of each region whose id, in a column beside its name, had another.

    `ids` has the id of each name so far, and gains the new ones.
    """
    if not (id_key := _find_id_column(table, keys)):
        return {}
    head = replace(table, frame=table.frame.head(_LINES_WITH_IDS))
    lines = Lines(head, [*keys, id_key], Notes(), may_be_empty=True)
    count = len(lines)
    lines.frame = lines.frame.unique([*{*keys, id_key}], maintain_order=True).drop_nulls()
    if folded(table.titles[id_key]) in _ID_WORDS and 2 * len(lines) > count:
        return {}  # It may just number the lines.
    names, own = (read_axis(lines, one).per_line() for one in (keys, [id_key]))
    pairs = _one_to_one([(a, b) for a, b in zip(names, own, strict=True) if a and b])
    shared: dict[str | None, list[str]] = {}
    for name, id in zip(names, own, strict=True):
        shared.setdefault(id, []).extend([name] if name and name in present else [])
    twins = [f'"{both[0]}={both[1]}"' for both in shared.values() if len(both) == 2]
    if len(pairs) >= len(twins) > 0:
        notes.warn(
            "Some regions share an id, and were kept apart. If they were renamed, give rename as "
            f"{' and '.join(twins[:EXAMPLES])}."
        )
    earlier = _one_to_one([(id, name) for name, id in ids.items()])
    renamed = {
        name: earlier[id]
        for name, id in pairs.items()
        if name not in ids and id in earlier and earlier[id] not in present
    }
    ids.update((name, id) for name, id in pairs.items() if name not in renamed)
    return renamed


def _find_id_column(table: Table, keys: Sequence[str]) -> str | None:
    titles = [folded(table.titles[key]) for key in keys]
    if len(keys) > 1:  # An id and a name, joined.
        ids = [key for key, title in zip(keys, titles, strict=True) if title.endswith(_ID_WORDS)]
        return ids[0] if len(keys) == 2 > len(ids) > 0 and "name" in "".join(titles) else None
    stem = re.sub(" ?name$", "", titles[0])
    found = table.first_of(*(stem + word for word in _ID_WORDS), "id", "code")
    return None if found in keys else found


def _one_to_one(pairs: Sequence[tuple[str, str]]) -> dict[str, str]:
    forth: dict[str, set[str]] = {}
    back: dict[str, set[str]] = {}
    for one, other in pairs:
        forth.setdefault(one, set()).add(other)
        back.setdefault(other, set()).add(one)
    return {one: other for one, other in pairs if len(forth[one]) == len(back[other]) == 1}


def match_by_counts(earlier: Sequence[Cells], later: Cells, notes: Notes) -> dict[str, str]:
    """Give the earlier name of each new region that repeats the counts of one that is gone.

    Where the sources share no slots, one that takes another's place is only pointed out.
    """
    known = dict.fromkeys(region for cells in earlier for region in cells.axes[0])
    new = tuple(region for region in later.axes[0] if region not in known)
    present = set(later.axes[0])
    gone = tuple(region for region in earlier[-1].axes[0] if region not in present)
    if not (0 < len(new) <= _FEW and 0 < len(gone) <= _FEW):
        return {}
    old, fresh = (
        _by_region(cells, one, later) for cells, one in ((earlier[-1], gone), (later, new))
    )
    same = [(b, a) for a in gone for b in new if _agree(old[a], fresh[b])]
    renamed = _one_to_one(same)
    if guesses := [
        f'"{match}={region}"'
        for region in new
        if region not in renamed
        for match in (gone if len(gone) == len(new) == 1 else _alike(region, gone))
    ]:
        notes.warn(
            "Some regions end where others begin, and were kept apart. If they were renamed, "
            f"give rename as {' and '.join(guesses[:EXAMPLES])}."
        )
    return renamed


def _alike(region: str, others: Labels) -> list[str]:
    return [] if region.isdigit() else get_close_matches(region, others, 1)


def _by_region(cells: Cells, regions: Labels, like: Cells) -> dict[str, Cells]:
    few = cells.on((regions, *like.axes[1:]))
    few = few.where(few.values > 0)
    return {region: few.on(((region,), *like.axes[1:])) for region in regions}


def _agree(one: Cells, other: Cells) -> bool:
    _, here, there = np.intersect1d(one.keys, other.keys, return_indices=True)
    shared = one.values[here]
    return len(set(shared)) >= _EQUAL_CELLS and np.array_equal(shared, other.values[there])
