"""Taking files in, telling what each is for, and suggesting how to read them."""

from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from pathlib import PurePath
from typing import Any

from flask import request

from rnmf.core.errors import InputError
from rnmf.reading.files.headers import folded
from rnmf.reading.files.sources import Upload
from rnmf.reading.recipe import FileFields
from rnmf.reading.suggesting.glance import Glance, glance
from rnmf.reading.suggesting.roles import Subject
from rnmf.reading.suggesting.side_files import suggest_groups, suggest_lookup
from rnmf_service.http.apart import read_apart
from rnmf_service.http.uploads import receive_file
from rnmf_service.web.setup.state import OWN_MAP, ChosenFile, Setup, Use

MOST_FILES = 100
MOST_TITLES = 2000
NAMED_AXIS = {"places": "region", "shoppers": "column", "cells": "region"}
"""The axis that a table of names is for."""


def sent_files() -> list[Upload]:
    return [receive_file(file) for file in request.files.getlist("file") if file.filename]


def take_in(setup: Setup, uploads: Sequence[Upload]) -> None:
    """Keep files, and give each the use that its content suggests."""
    if len(setup.files) + len(uploads) > MOST_FILES:
        raise InputError(f"choose at most {MOST_FILES} files, or put them in one zip file", "file")
    had_data = bool(setup.used_as("data"))
    new = [setup.keep(upload) for upload in uploads]
    setup.save()
    seen = {file.key: _try_to_look(setup, file) for file in new}
    for file in new:
        file.use = "data" if setup.model else seen[file.key].side or "data"
        if file.use in ("map", "neighbours"):
            setup.map = OWN_MAP
    if not setup.used_as("data") and (tables := setup.used_as("names")):
        tables[0].use = "data"
    if (data := setup.used_as("data")) and not had_data:
        lead = max(data, key=lambda file: file.size)
        setup.name = setup.name or PurePath(lead.name).name.partition(".")[0][:150]
        setup.files.sort(key=lambda file: file is not lead)
        adopt(setup, seen[lead.key])
    if not setup.model:
        _place_tables(setup, new)


def look(setup: Setup, file: ChosenFile, subject: Subject | None = None) -> Glance:
    """Look at a file as the fields now describe it, and note its first lines."""
    described = file_fields(setup) if file.use == "data" else {}
    seen: Glance = read_apart(partial(glance, subject=subject, **described), setup.fetch(file))
    file.titles = list(seen.titles[:MOST_TITLES])
    file.lines = [list(line[:MOST_TITLES]) for line in seen.lines]
    return seen


def adopt(setup: Setup, seen: Glance) -> None:
    """Start over from the suggested roles. New data for a model keeps the model's own."""
    if not setup.model:
        setup.subject = seen.subject
        setup.columns.fields = file_fields(setup) | dict(seen.fields)


def suggest_for_tables(setup: Setup) -> None:
    """Fill in the fields of a table of names or of groups that has none yet."""
    fields = setup.columns.fields
    if f"{NAMED_AXIS[setup.subject]}_name" not in fields and (names := setup.used_as("names")):
        fields |= _as_names(setup, names[0])
    if "groups_column" not in fields and (groups := setup.used_as("groups")):
        fields |= _as_groups(setup, groups[0])


def file_fields(setup: Setup) -> dict[str, Any]:
    return {
        name: one for name, one in setup.columns.fields.items() if name in FileFields.model_fields
    }


def _try_to_look(setup: Setup, file: ChosenFile) -> Glance:
    with suppress(InputError):  # Reading it says why, beside the field that would help.
        return look(setup, file)
    return Glance(subject="places")


def _place_tables(setup: Setup, new: Sequence[ChosenFile]) -> None:
    """A table that is not more of the data may name its labels, or give its members' groups."""
    if not (data := setup.used_as("data")):
        return
    own = set(map(folded, data[0].titles))
    tables = [file for file in new if file.use == "names"]
    for file in tables:
        file.use = "data" if set(map(folded, file.titles)) == own else "nothing"
    for file in (file for file in tables if file.use == "nothing"):
        grouped = setup.used_as("groups") or setup.columns.fields.get("group")
        if not grouped and (fields := _as_groups(setup, file)):
            file.use = "groups"
        elif not setup.used_as("names") and (fields := _as_names(setup, file)):
            file.use = "names"
        else:
            continue
        setup.columns.fields |= fields


def _as_names(setup: Setup, file: ChosenFile) -> dict[str, Any]:
    axis = NAMED_AXIS[setup.subject]
    found = _match(setup, file, axis, suggest_lookup)
    return dict(zip((f"{axis}_key", f"{axis}_name"), found, strict=False))


def _as_groups(setup: Setup, file: ChosenFile) -> dict[str, Any]:
    found = _match(setup, file, "row", suggest_groups) if setup.subject == "shoppers" else ()
    return {"groups_row": found[0], "groups_column": [found[1]]} if found else {}


def _match(setup: Setup, file: ChosenFile, axis: str, suggest: Any) -> Sequence[str]:
    fields, data = setup.columns.fields, setup.used_as("data")
    with suppress(InputError):
        if data and (titles := fields.get(axis)):
            sources = setup.fetch(file), setup.fetch(data[0])
            return read_apart(partial(suggest, **file_fields(setup)), *sources, titles[0]) or ()
    return ()


def take_in_map(setup: Setup, uploads: Sequence[Upload]) -> None:
    """Keep a map, a list of neighbours or both, each in place of an earlier one."""
    setup.map = OWN_MAP
    for upload in uploads[:2]:
        file = setup.keep(upload)
        file.use = "nothing"
        use: Use = "neighbours" if _try_to_look(setup, file).side == "neighbours" else "map"
        for earlier in setup.used_as(use):
            setup.remove(earlier)
        file.use = use
