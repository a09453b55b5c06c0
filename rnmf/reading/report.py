"""The report that comes with a dataset, and its warnings of what would mislead."""

from collections import Counter
from typing import Any

import numpy as np

from rnmf.arrays import Floats
from rnmf.dataset import Dataset
from rnmf.labels import Labels, examples
from rnmf.reading.calendar import Calendar
from rnmf.reading.cells import Cells
from rnmf.reading.notes import Notes
from rnmf.reading.recipe import AXES, Recipe

_NEARLY_ALL = 0.9
_THIN = 0.02


def report(dataset: Dataset, notes: Notes) -> dict[str, Any]:
    totals = dataset.tallies.total
    _warn_of_few(dataset.regions, totals, "region", notes)
    if len(totals) > 2 and totals.max() and np.isclose(2 * totals.max(), totals.sum(), 1e-4, 0):
        notes.warn(
            f"The region {dataset.regions[totals.argmax()]!r} equals the sum of the others. If it "
            "is a total, leave it out with ignore or filter."
        )
    zeros = dataset.cell_count - dataset.missing_cells - int(dataset.tallies.nonzero.sum())
    return {
        **notes.as_report(),
        "total": dataset.total,
        "zero_share": zeros / dataset.cell_count,
        "missing_share": dataset.missing_cells / dataset.cell_count,
    }


def warn_of_cells(cells: Cells, recipe: Recipe, calendar: Calendar | None, notes: Notes) -> None:
    for axis in range(1 if calendar else 3):
        _warn_of_case(cells.axes[axis], AXES[axis], notes)
    if calendar:
        _warn_of_periods(cells, calendar, notes)
    else:
        for axis in (1, 2):
            _warn_of_few(cells.axes[axis], cells.totals(axis), AXES[axis], notes)
    if recipe.layout == "wide":
        across = 0 if calendar or recipe.column else 2
        low, high = np.full((2, cells.shape[across]), np.nan)
        np.fmin.at(low, cells.coordinates[across], cells.values)
        np.fmax.at(high, cells.coordinates[across], cells.values)
        constant = [cells.axes[across][at] for at in np.flatnonzero(low == high)]
        if constant and len(cells.keys) > cells.shape[across]:
            notes.warn(f"These columns are constant: {examples(constant)}. See ignore.")
        years = [label for label in cells.axes[across] if label.lower() in _DATE_PARTS]
        if years and calendar:
            notes.warn(f"{examples(years)} was read as a region. See ignore and time.")


_DATE_PARTS = {"year", "month", "week", "day", "weekday", "hour", "minute", "id"}


def _warn_of_few(labels: Labels, totals: Floats, axis: str, notes: Notes) -> None:
    top = np.argsort(-totals, kind="stable")[: min(20, len(labels) // 10)]
    shares = totals[top].cumsum() / (totals.sum() or 1)
    if (shares >= _NEARLY_ALL).any():
        count = int(np.searchsorted(shares, _NEARLY_ALL)) + 1
        notes.warn(
            f"{count} of {len(labels):,} {axis}s hold {shares[count - 1]:.0%} of the total and "
            f"will dominate a fit: {examples([labels[at] for at in top[:count]])}."
        )


def _warn_of_case(labels: Labels, axis: str, notes: Notes) -> None:
    spellings = Counter(map(str.casefold, labels))
    if len(spellings) < len(labels):
        alike = [label for label in labels if spellings[label.casefold()] > 1]
        notes.warn(f"These {axis}s differ only in case and were kept apart: {examples(alike)}.")


def _warn_of_periods(cells: Cells, calendar: Calendar, notes: Notes) -> None:
    totals, labels, period = cells.totals(2), cells.axes[2], calendar.recipe.period
    if empty := [labels[at] for at in np.flatnonzero(totals == 0)]:
        notes.warn(f"These {period}s are empty in every region: {examples(empty)}.")
    usual = np.median(totals)
    if thin := [
        labels[at] for at in sorted({0, len(labels) - 1}) if 0 < totals[at] < _THIN * usual
    ]:
        notes.warn(
            f"These {period}s hold under {_THIN:.0%} of the usual total and may be partial: "
            f"{examples(thin)}. See start and end."
        )
    if doubled := [f"{column} {row}" for row, column in calendar.facts()["doubled"]]:
        notes.warn(f"The clock went back, so these slots hold a doubled hour: {examples(doubled)}.")
