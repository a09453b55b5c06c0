"""A stored model together with the prepared answers that a request needs of it."""

import math
from dataclasses import replace

from rnmf.answers.cells import needs_estimates
from rnmf.fitting.model import Model
from rnmf.report.outlook import Prepared
from rnmf_service.http.context import find_row, store, wake_workers
from rnmf_service.http.waiting import await_answer
from rnmf_service.jobs.answers import outlook_questions
from rnmf_service.store.answers import Question, request_answer
from rnmf_service.store.chunks import Part
from rnmf_service.store.graphs import load_graph
from rnmf_service.store.models import load_model
from rnmf_service.store.tables import StoredModel

FEW_CELLS = 500_000
"""A pass over so many takes no longer than asking a worker would."""
FEW_LOCATED_CELLS = 10 * FEW_CELLS


def await_scoring_model(id: str) -> Model:
    """Give a model with the figures of its fitted data, which take a pass over every cell."""
    row = find_row(StoredModel, id)
    model, kept = load_model(store(), row), await_baselines(row)
    return replace(model, baselines=dict(kept.arrays)) if kept else model


def await_baselines(row: StoredModel) -> Part | None:
    """Give those figures, unless the model is small enough to work them out in a request."""
    is_small = math.prod(row.shape.values()) <= FEW_CELLS
    return None if is_small else await_answer(Question("baselines", row))


def await_located_model(row: StoredModel) -> Model:
    """Give a model that can say where its patterns are, from one light pass over the cells."""
    model = load_model(store(), row)
    if row.shape["regions"] == 1 or math.prod(row.shape.values()) <= FEW_LOCATED_CELLS:
        return model
    return replace(model, baselines=dict(await_answer(Question("regions", row)).arrays))


def with_map(row: StoredModel, model: Model) -> Model:
    """Add the graph's shapes and names, which a stored model lacks."""
    return (
        replace(model, graph=load_graph(store(), row.graph, geometry=True)) if row.graph else model
    )


def await_estimates(row: StoredModel, model: Model) -> Model:
    if not needs_estimates(model):
        return model
    return replace(model, estimates=await_answer(Question("estimates", row)).arrays)


def await_outlook(row: StoredModel, model: Model) -> Prepared:
    """Give the alerts and the week's forecast, which two workers may prepare side by side."""
    questions = outlook_questions(row)
    if model.calendar and not request_answer(store(), questions[-1]).result:
        wake_workers(1)
    return Prepared.gather(model, questions, lambda question: await_answer(question).arrays)
