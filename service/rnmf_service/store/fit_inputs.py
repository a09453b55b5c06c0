"""From stored ids back to the problem that a fit solves."""

from collections.abc import Mapping
from typing import Any

from sqlalchemy.orm import Session

from rnmf.inputs import Dataset, Graph
from rnmf.params import FURTHER_INPUTS
from rnmf.problem.definition import Problem
from rnmf_service.store.database import Store
from rnmf_service.store.datasets import load_dataset
from rnmf_service.store.graphs import load_graph
from rnmf_service.store.models import load_model
from rnmf_service.store.resources import KEEP, Lock, find
from rnmf_service.store.tables import FitRequest, Resource, StoredDataset, StoredGraph, StoredModel


def load_problem(
    store: Store, inputs: FitRequest, method: str, params: Mapping[str, Any]
) -> Problem:
    """Define a problem over stored inputs. No cell is read until a solver asks for it."""
    init = None
    if inputs.init is not None:
        with store.read() as session:
            row = find(session, StoredModel, inputs.project, inputs.init)
        init = load_model(store, row, keeps_blocks=False)
    data, graph, further = load_inputs(store, inputs)
    return Problem.define(data, graph, method, params, further, init)


def load_inputs(
    store: Store, inputs: FitRequest
) -> tuple[Dataset, Graph | None, dict[str, Dataset]]:
    """Give the data, the graph and the further datasets by role."""
    return (
        load_dataset(store, inputs.dataset),
        load_graph(store, inputs.graph) if inputs.graph else None,
        {role: load_dataset(store, id) for role in FURTHER_INPUTS if (id := getattr(inputs, role))},
    )


INPUT_TABLES: dict[str, type[Resource]] = {
    **dict.fromkeys(("dataset", *FURTHER_INPUTS), StoredDataset),
    "graph": StoredGraph,
    "init": StoredModel,
}


def check_inputs(session: Session, request: FitRequest, lock: Lock = KEEP) -> None:
    """Refuse ids that the project lacks. The rest cannot be deleted before this commits."""
    for field, table in INPUT_TABLES.items():
        if (id := getattr(request, field)) is not None:
            find(session, table, request.project, id, lock, field=field)
