"""The page on which a person says what the columns mean, and sees what is read."""

from contextlib import suppress
from dataclasses import replace
from typing import get_args

from apiflask import APIBlueprint
from flask import render_template, request
from werkzeug.wrappers import Response

from rnmf.core.errors import InputError
from rnmf.reading.recipe import Recipe
from rnmf.reading.suggesting.roles import Subject
from rnmf_service.http.context import caller, find_row
from rnmf_service.http.intake import DatasetForm, add_dataset, preview_dataset
from rnmf_service.store.errors import NotFoundError
from rnmf_service.store.resources import Filing
from rnmf_service.store.tables import StoredDataset, StoredModel
from rnmf_service.web.sessions import for_writers, takes_large_form
from rnmf_service.web.setup import files, fit, wording
from rnmf_service.web.setup.fields import Field, describe, lay_out, read_form
from rnmf_service.web.setup.messages import in_plain_words
from rnmf_service.web.setup.previews import describe_dataset
from rnmf_service.web.setup.state import OWN_MAP, Setup, Use

routes = APIBlueprint("columns", __name__, enable_openapi=False)

_NO_MEMBER = "were left out for having no row"
_GROUPS = {"row": "groups_row", "column": "groups_column"}


@routes.get("/setups/<id>")
@for_writers
def show(id: str) -> Response | str:
    setup = Setup.load(id)
    if not setup.files_gave_dataset:
        return setup.show("fit")
    fields = _fields(setup)
    of_tables = [each.name for each in fields if each.name not in wording.fields_of(_kind(setup))]
    titles = {each.name: each.wording.title for each in fields}
    roles = {
        column: titles[name]
        for name in wording.OF_COLUMNS
        if name in titles
        for column in setup.columns.values_of(name)
    }
    return render_template(
        "setup/columns.html",
        setup=setup,
        form=lay_out(fields, [*wording.USUAL[_kind(setup)], *of_tables], setup.columns, ["file"]),
        roles=roles,
        plain=lambda message: in_plain_words(message, titles),
    )


@routes.post("/setups/<id>")
@takes_large_form
def change(id: str) -> Response:
    """Go on only with a reading that has been shown. After any change, show the new one."""
    if job := fit.job_of(id):
        return fit.follow(job)
    setup = Setup.load(id)
    if not setup.files_gave_dataset:
        return setup.show("fit")
    before = setup.model_copy(deep=True)
    step = setup.columns
    step.fields, step.refusals = read_form(_fields(setup), step.fields), {}
    step.preview = None
    with step.trying():
        _change_files(setup, before)
        shown = (setup.files, step.fields) == (before.files, before.columns.fields)
        if setup.used_as("data") != before.used_as("data"):
            try_new_files(setup)
        elif not (shown and before.columns.preview and "continue" in request.form):
            try_reading(setup)
        else:
            step.preview = before.columns.preview
            _store(setup)
            return fit.refit(setup) if setup.model else fit.enter(setup)
    return setup.show("columns", "read" if step.preview and "read" in request.form else None)


def try_new_files(setup: Setup) -> None:
    """Suggest the dates to keep afresh, since the earlier ones would cut a further month off."""
    step = setup.columns
    step.fields = {name: one for name, one in step.fields.items() if setup.dates.get(name) != one}
    setup.dates = {}
    try_reading(setup)
    if step.preview and not (setup.model or step.fields.keys() & {"start", "end"}):
        setup.dates = step.preview.get("full_days", {})
    if setup.dates:
        step.fields |= setup.dates
        try_reading(setup)


def try_reading(setup: Setup) -> None:
    setup.columns.preview = None
    setup.forget_stored()
    try:
        preview = preview_dataset(_dataset_form(setup), describe_dataset)
    except InputError as error:
        if _NO_MEMBER not in str(error) or setup.model:
            raise
        raise InputError(
            "this column is blank on every line. Choose another that tells shoppers apart, such "
            "as the receipt, the store or an age band",
            "row",
        ) from error
    if groups := _groups_form(setup):
        with setup.columns.trying(**_GROUPS):
            preview["groups"] = preview_dataset(groups)["shape"]
    if not setup.columns.refusals:
        setup.columns.preview = preview


def _kind(setup: Setup) -> str:
    return "more" if setup.model else setup.subject


def _fields(setup: Setup) -> list[Field]:
    kind, titles = _kind(setup), [each.titles for each in setup.used_as("data")[:1]]
    wide = setup.columns.fields.get("layout") == "wide"
    of_data = dict.fromkeys(wording.OF_COLUMNS, titles[0]) if titles else {}
    fields = [
        describe(Recipe, name, wording.wording_of(kind, name, wide), of_data.get(name))
        for name in wording.fields_of(kind)
    ]
    for table in setup.used_as("names")[:1]:
        names = (f"{files.NAMED_AXIS[setup.subject]}_{part}" for part in ("key", "name", "rollup"))
        fields += [describe(Recipe, n, wording.wording_of(kind, n), table.titles) for n in names]
    for table in setup.used_as("groups")[:1]:
        for axis, name in _GROUPS.items():
            field = describe(Recipe, axis, wording.MEMBERS_GROUPS[name], table.titles)
            fields.append(
                replace(field, name=name, control="choice" if axis == "row" else "columns")
            )
    return fields


def _change_files(setup: Setup, before: Setup) -> None:
    """Apply new uses, removals and further files, and suggest again what they have outdated."""
    for file in list(setup.files):
        chosen = request.form.get(f"use {file.key}")
        file.use = next((use for use in get_args(Use) if use == chosen), file.use)
        if request.form.get("remove") == file.key:
            setup.remove(file)
    if setup.used_as("map", "neighbours") != before.used_as("map", "neighbours"):
        setup.map = OWN_MAP if setup.used_as("map", "neighbours") else ""
    switched = (each for each in get_args(Subject) if each == request.form.get("subject"))
    subject = next((each for each in switched if each != setup.subject), None)
    earlier = before.used_as("data")[:1]
    for lead in setup.used_as("data")[:1]:
        rewritten = files.file_fields(setup) != files.file_fields(before)
        if subject or rewritten or [lead] != earlier or not lead.titles:
            with suppress(InputError):  # Reading it says why.
                seen = files.look(setup, lead, subject)
                if subject or [lead.titles] != [each.titles for each in earlier]:
                    files.adopt(setup, seen)
    if uploads := files.sent_files():
        files.take_in(setup, uploads)
    if subject or setup.files != before.files:
        files.suggest_for_tables(setup)
    known = {each.name for each in _fields(setup)}
    setup.columns.fields = {
        name: one for name, one in setup.columns.fields.items() if name in known
    }


def _dataset_form(setup: Setup) -> DatasetForm:
    if not (data := setup.used_as("data")):
        raise InputError("no file here holds counts or till lines; add one that does", "file")
    given = setup.columns.fields
    fields = {name: one for name, one in given.items() if name in Recipe.model_fields}
    if max(len(setup.used_as("names")), len(setup.used_as("groups"))) > 1:
        raise InputError("only one file can give the names, and one the members' groups", "file")
    for table in setup.used_as("names"):
        fields[f"{files.NAMED_AXIS[setup.subject]}_lookup"] = setup.fetch(table)
    if setup.model:
        fields["extend"] = find_row(StoredModel, setup.model, "file").dataset
    return DatasetForm.parse({**fields, "file": [setup.fetch(file) for file in data]})


def _groups_form(setup: Setup) -> DatasetForm | None:
    if not (tables := setup.used_as("groups")):
        return None
    given = setup.columns.fields
    if given.get("group"):
        raise InputError("the till has groups of its own; use either those or a table", "group")
    if lacking := [name for name in _GROUPS.values() if name not in given]:
        raise InputError("choose a column", lacking[0])
    fields = {axis: given[name] for axis, name in _GROUPS.items()}
    return DatasetForm.parse({**fields, "aggregate": "any", "file": [setup.fetch(tables[0])]})


def _store(setup: Setup) -> None:
    project, name = caller().project, setup.name or None
    with suppress(NotFoundError):
        if setup.dataset and find_row(StoredDataset, setup.dataset):
            return
    if groups := _groups_form(setup):
        setup.membership = add_dataset(groups, Filing(project, name and f"{name} groups")).id
    setup.dataset = add_dataset(_dataset_form(setup), Filing(project, name)).id
