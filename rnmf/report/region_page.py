"""The page on one region: its curves, its counts against what was expected, and its outlook."""

from datetime import date
from itertools import product
from typing import NamedTuple

import numpy as np
import polars as pl
from markupsafe import Markup

from rnmf.answers.cells import expected_cells
from rnmf.core.arrays import Floats
from rnmf.core.calendar import weekdays
from rnmf.core.labels import Labels
from rnmf.core.matrices import to_dense
from rnmf.fitting.model import Model
from rnmf.report.colors import INK, component_tone
from rnmf.report.curves import against_the_city
from rnmf.report.findings import Line
from rnmf.report.outlook import Outlook, Prepared
from rnmf.report.page import Report, render
from rnmf.report.regions import Region
from rnmf.report.series import FEWEST_POINTS, band_chart, forecast_chart
from rnmf.report.subject import Subject

MOST_ALERTS, MOST_GAPS, MOST_ALIKE = 10, 5, 6
MOST_POINTS = 1100
OWN_VERSION_SHARE = 0.05
"""A region's version of a pattern that is less of it than this is mostly noise."""
ALIKE_SHARE = 0.1
"""A much quieter region's fit is mostly borrowed from others, so its likeness says little."""
DAY_KINDS = {"weekday": range(5), "weekend day": range(5, 7)}


class Window(NamedTuple):
    """The columns that the chart of counts shows, and the last ones of the windows beside it."""

    columns: Labels
    earlier: str | None
    later: str | None


class Gaps(NamedTuple):
    share: float
    longest: list[Line]


def region_page(
    subject: Subject, at: int, prepared: Prepared, around: date | None = None
) -> Report:
    """Show the counts `around` a date, by default the latest. Links ask for `?around=`."""
    model = subject.model
    region, outlook = Region(subject, at), Outlook(subject, prepared)
    label, values = region.label, dict[str, object]()
    alerts = outlook.alerts.filter(region=label) if outlook.has_alerts else None
    if model.calendar and model.data is not None:
        window = _choose_window(subject, label, around)
        cells = expected_cells(model, product([label], model.rows, window.columns), warn=False)
        incidents = None if alerts is None else alerts.filter(pl.col("kind") != "shift")
        values = {
            "window": window,
            "counts": band_chart(subject, cells, incidents),
            "gaps": _find_gaps(region),
        }
    ahead = outlook.days_ahead(label) if outlook.has_forecast else []
    body = render(
        "region.html",
        subject=subject,
        region=region,
        outlook=outlook,
        average_days=_draw_average_days(region),
        versions=_draw_versions(region),
        alert_count=0 if alerts is None else len(alerts),
        alerts=[] if alerts is None else outlook.describe(alerts.head(MOST_ALERTS)),
        ahead=ahead,
        forecast=ahead and forecast_chart(subject, outlook.forecast("cell", label), label),
        alike=_find_alike(region),
        **values,
    )
    return Report(region.name, body)


def _find_alike(region: Region) -> list[Line]:
    subject, model = region.subject, region.subject.model
    busy = subject.sizes >= ALIKE_SHARE * min(region.total, subject.sizes.mean())
    labels = [model.regions[at] for at in np.flatnonzero(busy)]
    ranked = model.similar_regions(region.label, len(model.regions))
    return ranked.filter(pl.col("region").is_in(labels)).head(MOST_ALIKE).to_dicts()


def _draw_average_days(region: Region) -> list[tuple[str, Markup]]:
    """Draw working days and weekends apart, where the columns are days of both kinds."""
    subject, model = region.subject, region.subject.model
    if not (whole := region.curve()):
        return []
    chosen = _by_kind(model.columns[region.label])
    if subject.column_noun != "day" or not chosen.any(axis=0).all():
        return [(subject.column_noun, whole)]
    return [
        (name, against_the_city(subject, own, city, INK, f"An average {name}"))
        for name, own, city in zip(
            DAY_KINDS, (region.cells @ chosen).T, _sum_city(model).T, strict=True
        )
    ]


def _sum_city(model: Model) -> Floats:
    """Give the fitted total of all regions, rows x `DAY_KINDS`."""
    total = np.zeros((len(model.rows), len(DAY_KINDS)))
    for columns, regions in model.regions_by_columns.items():
        chosen = _by_kind(columns)
        total += sum(model.basis[label] @ (model.weights[label] @ chosen) for label in regions)
    return total


def _by_kind(columns: Labels) -> Floats:
    """Mark each day's kind, columns x `DAY_KINDS`."""
    days = weekdays(columns)
    return np.array([np.isin(days, kind) for kind in DAY_KINDS.values()], np.float32).T


def _draw_versions(region: Region) -> list[tuple[str, str, Markup]]:
    subject = region.subject
    if subject.shares_one_basis or not subject.has_curves:
        return []
    amounts, basis = subject.fitted_regions.values[region.at], subject.model.basis[region.label]
    return [
        (
            name := subject.name(k),
            tone := component_tone(k),
            against_the_city(subject, basis[:, k], subject.rows.values[:, k], tone, name),
        )
        for k in subject.drawn
        if amounts[k] > OWN_VERSION_SHARE * amounts.sum()
    ]


def _choose_window(subject: Subject, label: str, around: date | None) -> Window:
    columns, rows = sorted(subject.model.columns[label]), len(subject.model.rows)
    size = max(1, min(max(7, 2 * FEWEST_POINTS // rows), MOST_POINTS // rows))
    middle = (
        len(columns) if around is None else int(np.searchsorted(columns, str(around), "right")) - 1
    )
    start = int(np.clip(middle - size // 2, 0, max(0, len(columns) - size)))
    earlier, later = (
        max(0, start - size + size // 2),
        min(len(columns) - 1, start + size + size // 2),
    )
    return Window(
        tuple(columns[start : start + size]),
        columns[earlier] if start else None,
        columns[later] if start + size < len(columns) else None,
    )


def _find_gaps(region: Region) -> Gaps:
    """Count the missing cells, and give the longest runs of them with what they are filled by."""
    model, layout = region.subject.model, region.subject.layout
    columns = model.columns[region.label]
    rows, at = np.nonzero(np.isnan(to_dense(model.observed(region.label), model.absent)))
    days = layout.place(columns)[rows, at]
    by_month = region.subject.column_noun == "month"
    ticks = (at if by_month else days) * layout.slots + layout.row_slots[rows]
    order = np.argsort(ticks)[np.count_nonzero(days < 0) :]
    runs = np.split(order, np.flatnonzero(np.diff(ticks[order]) > 1) + 1) if len(order) else []
    longest = []
    for run in sorted(runs, key=len, reverse=True)[:MOST_GAPS]:
        cells = [(region.label, model.rows[rows[each]], columns[at[each]]) for each in run.tolist()]
        (_, first_slot, first), (_, last_slot, last) = cells[0], cells[-1]
        span = {
            "column": first,
            "first_slot": first_slot,
            "last_column": last,
            "last_slot": last_slot,
        }
        filled = expected_cells(model, cells, warn=False)["expected"].sum()
        longest.append(
            {
                **span,
                "when": region.subject.name_span(span),
                "slots": len(run),
                "filled": filled,
            }
        )
    return Gaps(len(order) / (len(model.rows) * len(columns)), longest)
