"""Charts of counts in the order of time: against their expected band, and into the forecast."""

from typing import NamedTuple

import numpy as np
import polars as pl
from markupsafe import Markup

from rnmf.answers.history import Layout, day_numbers
from rnmf.core.arrays import Floats
from rnmf.core.matrices import to_dense
from rnmf.core.positions import find_runs, locate
from rnmf.report.colors import ACCENT, ALERT, INK, MUTED
from rnmf.report.plot import Plot
from rnmf.report.subject import Subject
from rnmf.report.ticks import date_ticks

FEWEST_POINTS = 56
"""A chart shows at least a week, and more of data that has few slots."""


class Recent(NamedTuple):
    first_day: int
    """Counted from 1 January 1970."""
    counts: Floats
    """Days x slots."""


def count_recent_days(subject: Subject, count: int, region: str | None) -> Recent:
    """Give the last days of one region, or of all together. The fit stands in for gaps."""
    model, layout = subject.model, subject.layout
    start = layout.length - count
    counts, seen = np.zeros((count, layout.slots)), np.zeros((count, layout.slots), bool)
    for columns, regions in model.regions_by_columns.items():
        days = layout.place(columns)
        late = np.flatnonzero((days >= max(start, 0)).any(axis=0))
        rows, at = np.nonzero(days[:, late] >= max(start, 0))
        places = days[rows, late[at]] - start, layout.row_slots[rows]
        for label in regions if region is None else {region} & set(regions):
            cells = to_dense(model.observed(label), model.absent)[:, late]
            fitted = model.basis[label] @ model.weights[label][:, late]
            counts[places] += np.where(np.isnan(cells), fitted, cells)[rows, at]
            seen[places] |= ~np.isnan(cells[rows, at])
    return Recent(layout.first_day + layout.step * start, np.where(seen, counts, np.nan))


def forecast_chart(subject: Subject, forecast: pl.DataFrame, region: str | None) -> Markup:
    """Draw the last days' counts, and after them the forecast within its interval."""
    layout = subject.layout
    shown = min(layout.length, max(7, FEWEST_POINTS // layout.slots))
    first, counts = count_recent_days(subject, shown, region)
    past = first + layout.step * np.arange(counts.size) / layout.slots
    ahead = time_cells(layout, forecast)
    expected, low, high = (forecast[name].to_numpy() for name in ("expected", "low", "high"))
    counts = np.where(past < ahead[0], counts.ravel(), np.nan)
    plot = Plot.from_zero(
        (past[0], ahead[-1] + layout.step / layout.slots), counts, high, height=170
    )
    _draw_band(plot, ahead, low, high, layout)
    plot.line(past, counts, f"thin {INK}")
    plot.line(ahead, expected, ACCENT if len(ahead) < 200 else f"thin {ACCENT}")
    return plot.svg("The latest counts and the forecast", date_ticks(*plot.across))


def band_chart(subject: Subject, cells: pl.DataFrame, alerts: pl.DataFrame | None) -> Markup:
    """Draw cells' counts over their expected band, and shade the gaps and the alerts."""
    layout = subject.layout
    slot = layout.step / layout.slots
    cells = cells.with_columns(time=time_cells(layout, cells)).drop_nans("time").sort("time")
    time, observed, expected, low, high = (
        cells[name].to_numpy() for name in ("time", "observed", "expected", "low", "high")
    )
    across = time[0] - slot / 2, time[-1] + slot / 2
    plot = Plot.from_zero(across, observed, expected, high, height=190)
    missing = np.isnan(observed)
    first, after = find_runs(missing)
    plot.boxes(time[first] - slot / 2, time[after - 1] + slot / 2, None, f"wash {MUTED}")
    if alerts is not None:
        starts = time_cells(layout, alerts.select("column", row="first_slot"))
        ends = time_cells(layout, alerts.select(column="last_column", row="last_slot"))
        shown = (ends >= time[0]) & (starts <= time[-1])
        plot.boxes(starts[shown] - slot / 2, ends[shown] + slot / 2, None, f"wash {ALERT}")
    _draw_band(plot, time, low, high, layout)
    plot.line(time, expected, f"thin {ACCENT}")
    plot.line(time, observed, f"thin {INK}")
    return plot.svg("The counts against the expected band", date_ticks(*across))


def time_cells(layout: Layout, cells: pl.DataFrame) -> Floats:
    """Give the time of each line's `row` and `column` in days since 1970, or NaN if it has none."""
    rows = locate(cells["row"].fill_null(layout.rows[0]).to_list(), layout.rows)
    columns, at = np.unique(day_numbers(cells["column"]), return_inverse=True)
    days = layout.place(columns.astype("datetime64[D]").astype(str))[rows, at]
    times = layout.first_day + layout.step * (days + layout.row_slots[rows] / layout.slots)
    return np.where(days < 0, np.nan, times)


def _draw_band(plot: Plot, time: Floats, low: Floats, high: Floats, layout: Layout) -> None:
    """A band of one cell is given a width."""
    if len(time) == 1:
        time = time + np.array([-0.5, 0.5]) * layout.step / layout.slots
        low, high = low[[0, 0]], high[[0, 0]]
    plot.band(time, low, high, f"interval {ACCENT}")
