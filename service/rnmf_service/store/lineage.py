"""What carries over from a stored model to the next: its names and its settings."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from rnmf.answers.components import renamed
from rnmf.core.errors import InputError
from rnmf.fitting.refit import refit_inputs, refit_params
from rnmf.params import SIDE_INPUTS
from rnmf_service.store.database import Store
from rnmf_service.store.errors import NotFoundError
from rnmf_service.store.resources import ALONE, Filing, find, newest
from rnmf_service.store.tables import Document, StoredDataset, StoredModel


def latest_model(store: Store, project: str, name: str, tags: Sequence[str] = ()) -> StoredModel:
    with store.read() as session:
        rows = newest(session, StoredModel, project, StoredModel.name == name, tags=tags, limit=1)
    if not rows:
        tagged = " and these tags" if tags else ""
        raise NotFoundError(f"this project has no model with the name {name!r}{tagged}")
    return rows[0]


def rename_components(
    store: Store, project: str, id: str, names: Sequence[str] | Mapping[Any, str]
) -> list[str]:
    with store.write() as session:
        row = find(session, StoredModel, project, id, ALONE)
        row.component_names = list(renamed(tuple(row.component_names), names))
        return row.component_names


def refit_job(
    store: Store, filing: Filing, earlier: StoredModel, changes: Document
) -> tuple[Filing, Document]:
    """Give the filing and columns of a job that starts from `earlier`."""
    with store.read() as session:
        data = find(session, StoredDataset, filing.project, changes["dataset"], field="dataset")
    try:
        params = refit_params(earlier.params, changes.get("params", {}))
    except InputError as error:
        raise InputError(str(error), "params.rank") from None
    before = {"graph": earlier.graph, "membership": earlier.membership}
    brought = {role: getattr(data, role) for role in SIDE_INPUTS}
    columns: Document = refit_inputs(earlier.method, before, brought)
    columns |= {**changes, "method": earlier.method, "params": params, "init": earlier.id}
    kept = replace(filing, name=filing.name or earlier.name, tags=filing.tags or earlier.tags)
    return kept, columns
