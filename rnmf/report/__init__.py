"""Reports on models and studies, each one HTML file with no script and nothing to fetch."""

from rnmf.core.machine import require_package
from rnmf.fitting.model import Model
from rnmf.inputs import Graph
from rnmf.report.page import Report
from rnmf.studies.results import StudyResult

__all__ = ["Report", "model_report", "study_report"]


def model_report(model: Model, title: str | None = None, graph: Graph | None = None) -> Report:
    """Report on a model. Maps come from the geometry of `graph`, by default the model's own."""
    require_package("matplotlib", "Drawing a report in this process")
    from rnmf.report import models  # On use, so that a server starts without Matplotlib.

    return models.report(model, title, graph)


def study_report(
    study: StudyResult, title: str | None = None, graph: Graph | None = None
) -> Report:
    """Report on a study's comparison and then, if it is a `Study`, on its model."""
    require_package("matplotlib", "Drawing a report in this process")
    from rnmf.report import studies

    return studies.report(study, title, graph)
