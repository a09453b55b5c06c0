"""Saving fitted models, and loading them through the cache."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from sqlalchemy.orm import Session

import rnmf
from rnmf.answers.components import renamed
from rnmf.core.factorization import Factorization
from rnmf.core.labels import ByLabel
from rnmf.fitting.model import Model
from rnmf.fitting.model_file import check_version, pack_outline, unpack, unpack_outline
from rnmf.params import FURTHER_INPUTS
from rnmf_service.store import chunks, resources
from rnmf_service.store.cache import get_or_load
from rnmf_service.store.chunks import Part
from rnmf_service.store.database import Store
from rnmf_service.store.datasets import load_dataset
from rnmf_service.store.errors import NotFoundError
from rnmf_service.store.factors import Blocks, is_shared, keeping_blocks, stored_factors
from rnmf_service.store.resources import ALONE, Filing, find, newest
from rnmf_service.store.tables import FitRequest, StoredModel

VERSION = 2
"""In version 1 the outline also held every region's factors, as a model file does."""
OUTLINE = "model"


class EncodedModel(NamedTuple):
    row: StoredModel
    chunks: list[chunks.Row]
    has_draft: bool = False
    """Whether a draft holds the rest of its chunks."""


def encode_model(
    job: FitRequest, id: str, model: Factorization, blocks: Blocks, rest: Iterable[chunks.Row]
) -> EncodedModel:
    """Compress a job's result, before the transaction that saves it.

    `blocks` lists every member's, and `rest` is what is still to be written of them.
    """
    row = Filing(job.project, job.name, job.tags).new(
        StoredModel,
        **{role: getattr(job, role) for role in ("dataset", "graph", *FURTHER_INPUTS, "init")},
        job=job.id,
        method=model.method,
        params=dict(model.params),
        metrics=dict(model.metrics),
        shape={
            "regions": len(model.columns),
            "rows": len(model.rows),
            "columns": max(map(len, model.columns.values())),
        },
        warnings=list(model.warnings),
        version=rnmf.__version__,
        component_names=list(model.names),
    )
    row.id = id
    header, arrays = pack_outline(model)
    if is_shared(model):
        arrays["basis"] = model.basis[model.regions[0]]
    outline = Part(header | {"version": VERSION, "blocks": blocks}, arrays)
    return EncodedModel(row, [*rest, *chunks.encode(id, [(OUTLINE, outline)])])


def save_model(session: Session, encoded: EncodedModel) -> str:
    """Add a model, with the shares in its draft, in the caller's transaction, and give its id."""
    if encoded.has_draft:
        chunks.keep_draft(session, encoded.row.id)
    chunks.put(session, encoded.chunks)
    return resources.add(session, encoded.row).id


def load_model(store: Store, row: StoredModel, keeps_blocks: bool = True) -> Model:
    """Give a model with its current names and its data. Factors and cells load on demand.

    Without `keeps_blocks`, a pass over all regions holds no more of them than the cache does.
    """
    model = load_factors(store, row.id)
    if keeps_blocks:
        model = replace(model, **keeping_blocks(model))
    return replace(
        model,
        names=tuple(row.component_names),
        data=load_dataset(store, row.dataset),
        inputs={"membership": load_dataset(store, row.membership)} if row.membership else {},
    )


def load_factors(store: Store, id: str) -> Model:
    """Give a model as it was fitted, without its data. It is shared: change nothing in it."""

    def load() -> tuple[Model, int]:
        with store.read() as session:
            header, arrays = part = chunks.get(session, id, OUTLINE)
        check_version(header, VERSION)
        if header["version"] == 1:
            return Model.of(unpack(header, arrays)), part.memory_bytes()
        regions = header["regions"]
        basis, weights = stored_factors(store, id, regions, header["blocks"])
        if "basis" in arrays:
            basis = ByLabel(regions, [arrays["basis"]] * len(regions))
        return Model.of(unpack_outline(header, arrays, basis, weights)), part.memory_bytes()

    return get_or_load(id, OUTLINE, load)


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
