"""The forms in which callers give lines, cells and members, to the library and the client alike."""

from collections.abc import Iterable, Mapping
from typing import Any, TypeGuard

from rnmf.core.errors import InputError
from rnmf.core.frames import is_frame
from rnmf.core.labels import Labels, as_label
from rnmf.reading.files.sources import is_file
from rnmf.reading.recipe import AXES

CELLS = "give a list of cells, each (region, row, column), or a frame with those columns"


def is_table(source: Any) -> bool:
    return is_file(source) or is_frame(source)


def is_lines(source: Any) -> bool:
    return isinstance(source, list) and bool(source) and isinstance(source[0], Mapping)


def tables_of(source: Any) -> list[Any]:
    """Give the files and frames that `source` is or lists. Matrices are neither."""
    listed = source if isinstance(source, list | tuple) else [source]
    return list(listed) if all(map(is_table, listed)) else []


def holds_lines(source: Any) -> bool:
    """Whether these are files, frames or a list of lines, as opposed to matrices."""
    return is_lines(source) or bool(tables_of(source))


def members_of(members: object) -> Labels:
    """Give the labels of one member or of several."""
    return tuple(map(as_label, members)) if _is_several(members) else (as_label(members),)


def cells_of(cells: Any) -> list[tuple[str | None, str, str]]:
    """Give each cell's region, or None, its row and its column."""
    if is_frame(cells):
        if not {"row", "column"} <= set(cells.columns):
            raise InputError(CELLS, "cells")
        cells = zip(*(cells[axis] for axis in AXES if axis in cells.columns), strict=True)
    if not _is_several(cells):
        raise InputError(CELLS, "cells")
    return list(map(_cell, cells))


def _cell(cell: Any) -> tuple[str | None, str, str]:
    if isinstance(cell, Mapping):
        cell = [cell.get(axis) for axis in AXES] if {"row", "column"} <= cell.keys() else ()
    labels = tuple(cell) if _is_several(cell) else ()
    if len(labels) not in (2, 3):
        raise InputError(CELLS, "cells")
    region, row, column = (None, *labels)[-3:]
    return None if region is None else as_label(region), as_label(row), as_label(column)


def _is_several(value: Any) -> TypeGuard[Iterable[Any]]:
    return isinstance(value, Iterable) and not isinstance(value, str)
