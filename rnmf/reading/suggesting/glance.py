"""A first look at a file: what it holds, its first lines, and the fields that would read it."""

import zipfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from typing import Any, Literal, NamedTuple

from rnmf.core.errors import InputError
from rnmf.reading.datasets.downloads import HEADER, OBSERVED_ONLY
from rnmf.reading.files.headers import folded
from rnmf.reading.files.sources import File, opened, tables_in
from rnmf.reading.files.tables import Table, loaded
from rnmf.reading.graphs.edges import SOURCES, TARGETS
from rnmf.reading.graphs.maps import from_table
from rnmf.reading.graphs.recipe import GraphRecipe
from rnmf.reading.notes import Notes
from rnmf.reading.recipe import AXES, DAY, FileFields
from rnmf.reading.suggesting.profiles import Profile, profile
from rnmf.reading.suggesting.roles import Roles, Subject, suggest_roles
from rnmf.reading.suggesting.times import Timing, find_time

FIRST_LINES = 6
LONGEST_CELL = 60

Side = Literal["map", "neighbours", "names"]


class Glance(NamedTuple):
    side: Side | None = None
    """What it seems to be, if it is not data."""
    subject: Subject | Literal["cells"] = "cells"
    """What it is about, taken as data. Finished cells need no fields."""
    fields: Mapping[str, Any] = {}
    """Those of `Recipe` that would read it as data."""
    titles: Sequence[str] = ()
    lines: Sequence[Sequence[str]] = ()
    """The first few, as text."""


def glance(source: Any, subject: Subject | None = None, **fields: Any) -> Glance:
    """Look at a file. `fields` are those of `FileFields`, and `subject` overrules the guess."""
    try:
        return _glance(source, subject, FileFields.parse(fields))
    except InputError as error:
        if "encoding" in fields or "encoding" not in error.fields:
            raise
        # Spreadsheets on Windows save as one of these, and the first lines show if it is wrong.
        for encoding in ("cp1252", "utf-16"):
            with suppress(InputError):
                found = _glance(source, subject, FileFields.parse(fields | {"encoding": encoding}))
                return found._replace(fields={**found.fields, "encoding": encoding})
        raise


@contextmanager
def first_content(source: Any, fields: FileFields) -> Iterator[object]:
    """Open a file, or the first table of a zip."""
    with loaded(source, (), fields) as content:
        if isinstance(content, File) and content.kind == "zip" and not _holds_map(content):
            tables = tables_in(content, fields.encoding)
            with first_content(next(tables), fields) as first:
                yield first
        else:
            yield content


def _glance(source: Any, subject: Subject | None, fields: FileFields) -> Glance:
    with opened(source, fields.encoding) as file:
        if file.name.lower().endswith((".gal", ".gwt")):
            return Glance("neighbours")
        with first_content(file, fields) as content:
            if isinstance(content, Table):
                return _at_table(content, subject)
            if isinstance(content, Mapping):
                return Glance(
                    "map" if "type" in content else "neighbours" if "edges" in content else None
                )
            return Glance(None if file.kind == "npz" else "map")


def _holds_map(archive: File) -> bool:
    with archive.open() as stream, zipfile.ZipFile(stream) as members:
        return any(name.lower().endswith(".shp") for name in members.namelist())


def _at_table(table: Table, subject: Subject | None) -> Glance:
    columns = profile(table)
    titles = [each.title for each in columns]
    heads = (each.cells.head(FIRST_LINES).str.head(LONGEST_CELL).fill_null("") for each in columns)
    lines = [list(line) for line in zip(*heads, strict=True)]
    if list(map(folded, titles)) in ([*HEADER], [*AXES, OBSERVED_ONLY]):
        return Glance(titles=titles, lines=lines)
    timing = find_time(columns)
    roles = suggest_roles(columns, timing, subject)
    return Glance(_as_side_file(table, columns, timing, roles), *roles, titles, lines)


def _as_side_file(
    table: Table, columns: Sequence[Profile], timing: Timing | None, roles: Roles
) -> Side | None:
    """A side file has a line for each place, item or pair. It may have dates, but no clock."""
    first, *others = columns
    if timing and (timing.step < DAY or not first.is_key or first.holds == "time"):
        return None
    if roles.subject == "places" and "layout" in roles.fields:
        return None
    if any(each.distinct >= 0.9 * len(each.cells) for each in columns):
        with suppress(InputError):
            if from_table(table, GraphRecipe(), Notes()):
                return "map"
    named_as_pairs = any(map(table.has, SOURCES)) and any(map(table.has, TARGETS))
    square = len({each.title for each in others} & set(first.values)) > len(others) / 2
    if named_as_pairs or (square and first.is_key):
        return "neighbours"
    if roles.fields.keys() & {"layout", "split"}:
        return None
    if len(others) in (1, 2) and first.overlap(others[0]) > 0.5:
        return "neighbours"
    return "names" if first.is_key and any(each.holds == "text" for each in others) else None
