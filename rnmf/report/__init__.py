"""Reports on models and studies, each one HTML file with no script and nothing to fetch."""

from rnmf.report.models import model_report
from rnmf.report.page import Report
from rnmf.report.studies import study_report

__all__ = ["Report", "model_report", "study_report"]
