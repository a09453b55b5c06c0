"""Data that a caller brings to a fitted model: datasets, bare arrays or raw lines."""

from collections.abc import Mapping
from dataclasses import replace
from os import PathLike
from typing import Any

from rnmf.dataset import Dataset
from rnmf.errors import InputError
from rnmf.labels import Labels, numbered
from rnmf.model import Model


def holds_lines(data: Any) -> bool:
    """Whether this is a file, a frame or a list of lines, as opposed to matrices."""
    if isinstance(data, list) and data:
        return isinstance(data[0], Mapping) or holds_lines(data[0])
    named = hasattr(data, "path") or hasattr(data, "columns")
    return isinstance(data, str | bytes | PathLike) or (named and not isinstance(data, Dataset))


def labelled_like(model: Model, data: Any, *, columns: bool) -> Dataset:
    """Give bare matrices the model's labels along each axis whose length is the model's.

    Columns get them only if `columns` says so: as many days as before need not be the same days.
    """
    if isinstance(data, Dataset):
        return data
    bare = Dataset.of(data, absent=model.absent)
    regions = bare.regions if isinstance(data, Mapping) else _like(model.regions, bare.regions)
    labels = bare.columns
    if columns:
        known = (model.columns.get(region, ()) for region in regions)
        labels = tuple(map(_like, known, labels))
    return replace(bare, regions=regions, rows=_like(model.rows, bare.rows), columns=labels)


def with_data(model: Model, data: Any, inputs: Mapping[str, Any]) -> Model:
    """Give a copy of the model that has its fitted data at hand again."""
    dataset = labelled_like(model, data, columns=True)
    same = dataset.regions == model.regions and dataset.rows == model.rows
    if not (same and dataset.columns == tuple(model.columns.values())):
        raise InputError(
            "this is not the data that the model was fitted to: its regions, rows or columns "
            "differ. For new data use `project` or `refit`",
            "data",
        )
    dataset = replace(dataset, about=dataset.about or model.about)
    further = {role: further_input(model, role, given) for role, given in inputs.items()}
    return replace(model, data=dataset, inputs={**model.inputs, **further}, baselines={})


def further_input(model: Model, role: str, given: Any) -> Dataset:
    """Give bare `membership` (members x groups) or `totals` (groups x items) the model's labels."""
    bare = Dataset.of(given)
    if isinstance(given, Dataset) or "groups" not in model.factors:
        return bare
    groups = model.factors["groups"].labels
    items = model.columns[model.region_label()]
    rows, columns = (model.rows, groups) if role == "membership" else (groups, items)
    return replace(bare, rows=_like(rows, bare.rows), columns=(_like(columns, bare.columns[0]),))


def _like(known: Labels, given: Labels) -> Labels:
    return known if len(known) == len(given) else numbered(len(given))
