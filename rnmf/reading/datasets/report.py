"""The report that comes with a dataset, and its warnings of what would mislead."""

from typing import Any

import numpy as np

from rnmf.core.arrays import Floats
from rnmf.core.dataset import DatasetRecord
from rnmf.core.labels import Labels, examples
from rnmf.reading.datasets.cells import Cells
from rnmf.reading.notes import Notes
from rnmf.reading.recipe import AXES, Recipe
from rnmf.reading.values.folding import Folding
from rnmf.reading.values.labels import warn_of_spellings

_NEARLY_ALL = 0.9
_THIN = 0.02
_DATE_PARTS = {"year", "month", "week", "day", "weekday", "hour", "minute", "id"}


def report(dataset: DatasetRecord, notes: Notes) -> dict[str, Any]:
    _warn_of_totals(dataset.regions, dataset.tallies.total, "region", notes)
    for reason, entry in notes.left_out.items():
        if reason.startswith(
            ("having no", "being a total", "being a header")
        ):  # No field asked for these to go.
            notes.warn(
                f"{entry['lines']:,} of {notes.lines_read:,} lines were left out for {reason}."
            )
    zeros = dataset.cell_count - dataset.missing_cells - int(dataset.tallies.nonzero.sum())
    return {
        **notes.as_report(),
        "total": dataset.total,
        "zero_share": zeros / dataset.cell_count,
        "missing_share": dataset.missing_cells / dataset.cell_count,
    }


def warn_of_cells(cells: Cells, recipe: Recipe, calendar: Folding | None, notes: Notes) -> None:
    has_blanks = np.isnan(cells.values).any()
    for axis in range(1 if calendar else 3):
        warn_of_spellings(cells.axes[axis], AXES[axis], notes)
        if has_blanks and (blank := _only_blank(cells, axis)):
            notes.warn(f"These {AXES[axis]}s have only blank values: {examples(blank)}.")
    if calendar:
        _warn_of_periods(cells, calendar, notes)
    else:
        for axis in (1, 2):
            _warn_of_totals(cells.axes[axis], cells.totals(axis), AXES[axis], notes)
    if recipe.layout == "wide" and not recipe.region:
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
        # Those columns are in no total, and would hide one.
        counted = ~np.isin(cells.axes[across], constant + years)
        _warn_of_a_sum(cells.axes[across], cells.totals(across) * counted, AXES[across], notes)


def _only_blank(cells: Cells, axis: int) -> list[str]:
    if cells.totals(axis).all():
        return []
    known = np.bincount(cells.coordinates[axis], ~np.isnan(cells.values), cells.shape[axis])
    listed = np.bincount(cells.coordinates[axis], minlength=cells.shape[axis])
    return [cells.axes[axis][at] for at in np.flatnonzero((known == 0) & (listed > 0))]


def _warn_of_a_sum(labels: Labels, totals: Floats, axis: str, notes: Notes) -> None:
    largest = totals.max()
    if np.count_nonzero(totals) > 2 and abs(largest - totals.sum() / 2) <= 1e-6 * largest:
        notes.warn(
            f"The {axis} {labels[totals.argmax()]!r} equals the sum of the others. If it is a "
            "total, leave it out with ignore or filter."
        )


def _warn_of_totals(labels: Labels, totals: Floats, axis: str, notes: Notes) -> None:
    _warn_of_a_sum(labels, totals, axis, notes)
    top = np.argsort(-totals, kind="stable")[: min(20, len(labels) // 10)]
    shares = totals[top].cumsum() / (totals.sum() or 1)
    if (shares >= _NEARLY_ALL).any():
        count = int(np.searchsorted(shares, _NEARLY_ALL)) + 1
        notes.warn(
            f"{count} of {len(labels):,} {axis}s hold {shares[count - 1]:.0%} of the total and "
            f"will dominate a fit: {examples([labels[at] for at in top[:count]])}."
        )


def _warn_of_periods(cells: Cells, calendar: Folding, notes: Notes) -> None:
    totals, labels = cells.totals(2), cells.axes[2]
    period = calendar.recipe.long_slot or calendar.recipe.period
    if empty := [labels[at] for at in np.flatnonzero(totals == 0)]:
        notes.warn(f"These {period}s are empty in every region: {examples(empty)}.")
    if len(cells.keys) > 100 and calendar.slots > 1 and cells.grid is None:
        used = np.bincount(cells.coordinates[1], minlength=cells.shape[1]).reshape(
            -1, calendar.slots
        )
        step = np.gcd.reduce(np.diff(np.flatnonzero(used.any(axis=0))), initial=calendar.slots)
        if step > 1:
            notes.warn(f"Only one slot in {step} has lines: slot is finer than the file's stamps.")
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
