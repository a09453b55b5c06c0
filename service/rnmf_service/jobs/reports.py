"""Reports on stored models and studies, drawn when first asked for and then cached."""

import sys
from collections.abc import Callable

from rnmf.inputs import Graph
from rnmf.report import Report, model_report, study_report
from rnmf.studies.results import Study, StudyResult
from rnmf.views import Status
from rnmf_service.store.cache import get_or_load
from rnmf_service.store.database import Store
from rnmf_service.store.errors import ConflictError
from rnmf_service.store.graphs import load_graph
from rnmf_service.store.job_tables import StoredStudy
from rnmf_service.store.models import load_model
from rnmf_service.store.tables import FitRequest, StoredModel


def report_on_model(store: Store, row: StoredModel) -> Report:
    def draw() -> Report:
        return model_report(load_model(store, row), row.name, _graph_of(store, row))

    return _cached(row.id, row, draw)


def report_on_study(store: Store, row: StoredStudy) -> Report:
    """If its model has since been deleted, the report has the comparison alone."""
    if row.status != Status.SUCCEEDED:
        raise ConflictError(f"{row.id} has no report, since its status is {row.status}")
    with store.read() as session:
        model = session.get(StoredModel, row.model)

    def draw() -> Report:
        result = StudyResult.model_validate(row.result)
        if model is None:
            return study_report(result, row.name)
        study = Study(**dict(result), model=load_model(store, model))
        return study_report(study, row.name, _graph_of(store, row))

    return _cached(row.id, model, draw)


def _graph_of(store: Store, row: FitRequest) -> Graph | None:
    return load_graph(store, row.graph, geometry=True) if row.graph else None


def _cached(owner: str, model: StoredModel | None, draw: Callable[[], Report]) -> Report:
    """Of all that a report shows, only the components' names can change."""

    def load() -> tuple[Report, int]:
        report = draw()
        return report, sys.getsizeof(report.body)

    return get_or_load(owner, f"report {model and model.component_names}", load)
