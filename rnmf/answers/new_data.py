"""Data that a caller brings to a fitted model: datasets, bare arrays or raw lines."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse

from rnmf.answers.forms import holds_lines
from rnmf.core.dataset import Tallies
from rnmf.core.errors import InputError, LimitError
from rnmf.core.factorization import Axis, Factorization
from rnmf.core.labels import Labels, examples, is_numbered, numbered
from rnmf.core.positions import join_labels, locate
from rnmf.inputs import Dataset
from rnmf.reading.datasets.reader import read_like

MAX_TOTAL = 1e100
"""Far enough below the largest float that weights and deviances cannot overflow."""


def read_lines(model: Factorization, lines: Any, fields: Mapping[str, Any]) -> Dataset:
    try:
        return Dataset.of(read_like(model.about, lines, **fields))
    except InputError as error:
        if model.about.get("recipe") or fields or "time" not in error.fields:
            raise
        message = "this model was not fitted to lines, so it has no recipe for reading them"
        raise InputError(f"{message}; give matrices or a dataset", "data") from None


def labelled_like(model: Factorization, data: Any, *, columns: bool) -> Dataset:
    """Give bare matrices the model's labels along each axis whose length is the model's.

    Columns get them only if `columns` says so: as many days as before need not be the same days.
    """
    if isinstance(data, Dataset):
        return data
    bare = Dataset.of(data, absent=model.absent)
    regions = bare.regions if isinstance(data, Mapping) else _or_known(bare.regions, model.regions)
    labels = bare.columns
    if columns:
        known = (model.columns.get(region, ()) for region in regions)
        labels = tuple(map(_or_known, labels, known))
    return replace(bare, regions=regions, rows=_or_known(bare.rows, model.rows), columns=labels)


def new_data(
    model: Factorization, data: Any, axis: Axis | None, region: object, fields: Mapping[str, Any]
) -> tuple[Dataset, Axis]:
    """Label what is to be projected, and tell whether it holds new columns or new rows."""
    if axis not in (None, "rows", "columns"):
        raise InputError(f'axis is "rows" or "columns", not {axis!r}', "axis")
    lines = holds_lines(data)
    if fields and not lines:
        raise InputError(f"{examples(list(fields))} can be given with raw lines only", min(fields))
    named, bare = isinstance(data, Mapping), not (lines or isinstance(data, Dataset))
    if lines:
        data = read_lines(model, data, fields)
    elif bare:
        data, axis = _from_matrices(model, data, axis)
    recipe = data.about.get("recipe", {})

    def labelled(labels: Labels, known: Labels) -> Labels:
        # "0", "1", ... are real labels if they were read from lines, or if the model has them.
        real = recipe.get("time") or recipe.get("row") or (not bare and set(labels) == set(known))
        return labels if real else _or_known(labels, known)

    named |= bool(recipe.get("region")) or (not bare and region is None and "0" in model.basis)
    if data.regions == numbered(1) and not named:
        data = replace(data, regions=(model.region_label(region),))
    elif bare and not named:
        data = replace(data, regions=regions_in_order(model, data))
    with_rows = replace(data, rows=labelled(data.rows, model.rows))
    if (axis or _axis_by_labels(model, with_rows)) == "columns":
        return with_rows, "columns"
    items = model.columns[model.regions[0]]
    return replace(data, columns=tuple(labelled(each, items) for each in data.columns)), "rows"


def regions_in_order(model: Factorization, data: Dataset) -> Labels:
    """Give the labels of matrices that came as a list."""
    if len(data.regions) != len(model.regions):
        message = f"the data has {len(data.regions)} regions and the model {len(model.regions)}"
        raise InputError(f"{message}; give a mapping of label to matrix", "data")
    return model.regions


def on_model_labels(
    model: Factorization, data: Dataset, axis: Axis, region: object
) -> tuple[Dataset, dict[str, Labels]]:
    """Put new data on the model's regions and fixed axis, and name the labels that it lacks.

    The warnings in the result's `report` say which labels were joined across spellings.
    """
    _require_same_folding(model, data)
    data = _spelled_like_model(model, data, axis)
    if data.tallies.total.max() > MAX_TOTAL:
        raise LimitError(f"a region's new values may add up to {MAX_TOTAL:g} at most", "data")
    wanted = model.chosen_regions(region)
    _require_overlap("regions", data.regions, wanted)
    unknown = dict.fromkeys(("rows", "columns"), numbered(0))
    unknown["regions"] = tuple(each for each in data.regions if each not in model.basis)
    kept = np.flatnonzero(locate(data.regions, wanted) >= 0).tolist()
    data = replace(
        data,
        regions=tuple(data.regions[at] for at in kept),
        columns=tuple(data.columns[at] for at in kept),
        matrices=[data.matrices[at] for at in kept],
        tallies=Tallies._make(counts[kept] for counts in data.tallies),
    )
    if axis == "columns":
        fixed, given, known = "rows", data.rows, model.rows
    else:
        fixed, given, known = "columns", data.columns[0], model.columns[wanted[0]]
    if given == known:
        return data, unknown
    if axis == "columns":  # A real member may well have bought only items that the model lacks.
        _require_overlap(fixed, given, known)
    if not data.about.get("recipe"):
        # A basket lists only what was bought, while a dense day that lacks hours is incomplete.
        listed = axis == "rows" or sparse.issparse(data.matrices[0])
        recipe = {"absent": model.absent if listed else "missing"}
        data = replace(data, about={**data.about, "recipe": recipe})
    timelines = [each.move(columns=locate(given, known)) for each in data.timelines]
    data, left_out = data.align(**{fixed: known})
    data = replace(data, timelines=timelines if axis == "rows" else ())
    return data, unknown | {fixed: tuple(left_out[fixed])}


def _spelled_like_model(model: Factorization, data: Dataset, axis: Axis) -> Dataset:
    rows, columns = (model.rows, ()) if axis == "columns" else ((), model.columns[model.regions[0]])
    data, warnings = data.spelled_like(
        "New labels", regions=model.regions, rows=rows, columns=columns
    )
    return with_warnings(data, warnings)


def with_warnings(data: Dataset, warnings: list[str]) -> Dataset:
    if not warnings:
        return data
    report = {**data.report, "warnings": [*data.report.get("warnings", ()), *warnings]}
    return replace(data, about={**data.about, "report": report})


def _require_same_folding(model: Factorization, data: Dataset) -> None:
    """An hourly "07:00" would otherwise pass for the half hour of that name."""
    fitted, new = model.calendar, data.about.get("calendar")
    if not (fitted and new):
        return
    for fact in ("slot_seconds", "period", "day_start"):
        if fitted.get(fact) != new.get(fact):
            message = f"the new data has {fact} {new.get(fact)}, and the model {fitted.get(fact)}"
            raise InputError(f"{message}; read it with the same fields", "data")


def _require_overlap(axis: str, given: Labels, known: Labels) -> None:
    if set(known).isdisjoint(given):
        message = f"the new data has the {axis} {examples(given)}, and the model {examples(known)}"
        raise InputError(f"no label in common: {message}", "data")


def with_data(model: Factorization, data: Any, inputs: Mapping[str, Any]) -> Factorization:
    """Give a copy of the model that has its fitted data at hand again."""
    dataset = _spelled_like_model(model, labelled_like(model, data, columns=True), "columns")
    same = dataset.regions == model.regions and dataset.rows == model.rows
    if not (same and dataset.columns == tuple(model.columns.values())):
        raise InputError(
            "this is not the data that the model was fitted to: its regions, rows or columns "
            "differ. For new data use `project` or `refit`",
            "data",
        )
    dataset = replace(dataset, about=dataset.about or model.about)
    further = {role: further_input(model, role, given) for role, given in inputs.items()}
    inputs = {**model.inputs, **further}
    return replace(model, data=dataset, inputs=inputs, baselines={}, estimates={})


def further_input(model: Factorization, role: str, given: Any) -> Dataset:
    """Give bare `membership` (members x groups) or `totals` (groups x items) the model's labels."""
    bare = Dataset.of(given)
    if isinstance(given, Dataset) or "groups" not in model.factors:
        return bare
    groups = model.factors["groups"].labels
    items = model.columns[model.region_label()]
    rows, columns = (model.rows, groups) if role == "membership" else (groups, items)
    return replace(
        bare, rows=_or_known(bare.rows, rows), columns=(_or_known(bare.columns[0], columns),)
    )


def _from_matrices(model: Factorization, data: Any, axis: Axis | None) -> tuple[Dataset, Axis]:
    """Tell the axis from the shape. A vector is one day or one member."""
    if isinstance(data, Mapping):
        shaped, vector = {label: _as_column(matrix) for label, matrix in data.items()}, False
    else:
        shaped = _as_column(data)
        vector = shaped is not data
    bare = Dataset.of(shaped, absent=model.absent)
    height, width = len(model.rows), len(model.columns[model.regions[0]])
    fits = {
        "columns": len(bare.rows) == height,
        "rows": len(model.regions) == 1 and len(bare.rows if vector else bare.columns[0]) == width,
    }
    members_first = fits["rows"] and (model.fits_members or not fits["columns"])
    axis = axis or ("rows" if members_first else "columns")
    if not fits[axis]:
        members = f", and new rows {width} columns" if len(model.regions) == 1 else ""
        raise InputError(
            f"the data is {len(bare.rows)} x {len(bare.columns[0])}, but new columns need {height} "
            f"rows{members}. With labels, any part of them will do",
            "data",
        )
    turned = axis == "rows" and vector
    return Dataset.of(bare.matrices[0].T, absent=bare.absent) if turned else bare, axis


def _as_column(data: Any) -> Any:
    if isinstance(data, list | tuple) and not any(hasattr(each, "__len__") for each in data):
        return [[value] for value in data]
    if len(getattr(data, "shape", ())) != 1:
        return data
    return (data if sparse.issparse(data) else np.asanyarray(data)).reshape(-1, 1)


def _axis_by_labels(model: Factorization, data: Dataset) -> Axis:
    """New columns come with the model's rows; new members come with some of its columns."""
    if not model.may_hold_members:
        return "columns"
    if model.fits_members:
        return "rows"
    known_rows = np.count_nonzero(join_labels(data.rows, model.rows) >= 0)
    items = model.columns[model.regions[0]]
    known_columns = np.count_nonzero(join_labels(data.columns[0], items) >= 0)
    few_rows = 2 * known_rows <= len(data.rows)
    some_members = known_rows < len(model.rows) and 2 * known_columns > len(data.columns[0])
    return "rows" if few_rows or some_members else "columns"


def _or_known(labels: Labels, known: Labels) -> Labels:
    """Take an axis that came with no labels to be the model's, if it is as long."""
    return known if len(labels) == len(known) and is_numbered(labels) else labels
