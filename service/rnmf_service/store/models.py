"""Saving fitted models, and loading them through the cache."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from sqlalchemy.orm import Session

import rnmf
from rnmf.answers.components import renamed
from rnmf.core.factorization import Factorization
from rnmf.fitting.model import Model
from rnmf.fitting.model_file import pack, unpack
from rnmf.params import FURTHER_INPUTS
from rnmf_service.store import chunks, resources
from rnmf_service.store.cache import get_or_load
from rnmf_service.store.chunks import Part
from rnmf_service.store.database import Store
from rnmf_service.store.datasets import load_dataset
from rnmf_service.store.errors import NotFoundError
from rnmf_service.store.resources import ALONE, Filing, find, newest
from rnmf_service.store.tables import FitRequest, StoredModel


class EncodedModel(NamedTuple):
    row: StoredModel
    chunks: list[chunks.Row]


def encode_model(job: FitRequest, model: Factorization) -> EncodedModel:
    """Compress a job's result, before the transaction that saves it."""
    row = Filing(job.project, job.name, job.tags).new(
        StoredModel,
        **{role: getattr(job, role) for role in ("dataset", "graph", *FURTHER_INPUTS, "init")},
        job=job.id,
        method=model.method,
        params=dict(model.params),
        metrics=dict(model.metrics),
        shape={
            "regions": len(model.regions),
            "rows": len(model.rows),
            "columns": max(map(len, model.columns.values())),
        },
        warnings=list(model.warnings),
        version=rnmf.__version__,
        component_names=list(model.names),
    )
    return EncodedModel(row, list(chunks.encode(row.id, [("model", Part(*pack(model)))])))


def save_model(session: Session, encoded: EncodedModel) -> str:
    """Add a model in the caller's transaction, and give its id."""
    chunks.put(session, encoded.chunks)
    return resources.add(session, encoded.row).id


def load_model(store: Store, row: StoredModel) -> Model:
    """Give a model with its current names and its data, whose cells load on demand."""
    return replace(
        load_factors(store, row.id),
        names=tuple(row.component_names),
        data=load_dataset(store, row.dataset),
        inputs={"membership": load_dataset(store, row.membership)} if row.membership else {},
    )


def load_factors(store: Store, id: str) -> Model:
    """Give a model as it was fitted, without its data. It is shared: change nothing in it."""

    def load() -> tuple[Model, int]:
        with store.read() as session:
            part = chunks.get(session, id, "model")
        return Model.of(unpack(*part)), part.memory_bytes()

    return get_or_load(id, "model", load)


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
