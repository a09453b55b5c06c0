"""Reports on models and studies, each one HTML file with no script and nothing to fetch."""

# ruff: noqa: E402
from rnmf.core.machine import require_package

require_package("jinja2", "Drawing a report in this process")

from rnmf.report.models import model_report
from rnmf.report.page import Report
from rnmf.report.studies import study_report

__all__ = ["Report", "model_report", "study_report"]
