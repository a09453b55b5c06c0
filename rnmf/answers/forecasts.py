"""Forecasts by label: newer data goes in, and frames of cells or totals come out."""

from collections.abc import Mapping
from dataclasses import replace
from numbers import Integral
from typing import Any

import numpy as np
import polars as pl

from rnmf.answers.history import Layout, check_pace, history_of, reopen_last_days
from rnmf.answers.new_data import new_data, on_model_labels
from rnmf.core.arrays import Arrays
from rnmf.core.calendar import are_dates
from rnmf.core.dataset import DatasetRecord, tally
from rnmf.core.errors import InputError, LimitError
from rnmf.core.factorization import Factorization
from rnmf.core.labels import Labels, examples, is_numbered
from rnmf.core.matrices import to_dense
from rnmf.core.special_days import special_days
from rnmf.core.writing import text
from rnmf.expectation.forecasting.forecast import EVERY_BY, By, bound_forecast, forecast_counts
from rnmf.expectation.intervals import check_level
from rnmf.inputs import Dataset
from rnmf.reading.recipe import Recipe
from rnmf.reading.values.folding import Folding

MAX_DAYS = 91
FORECASTING = "a forecast"


def forecast(
    model: Factorization,
    days: int,
    given: Any,
    level: float,
    by: By,
    region: object,
    fields: Mapping[str, Any],
) -> pl.DataFrame:
    check_forecast(model, days, level, by, region)
    if given is None and fields:
        message = f"{examples(list(fields))} can be given only with raw lines in `given`"
        raise InputError(message, min(fields))
    newer = None if given is None else new_data(model, given, "columns", None, fields)[0]
    return forecast_frame(model, compute_forecast(model, days, newer, (by,)), level, by, region)


def check_forecast(
    model: Factorization, days: int, level: float = 0.9, by: str = "cell", region: object = None
) -> None:
    """Raise the errors that can be told without the data."""
    check_pace(model, FORECASTING)
    check_level(level)
    if isinstance(days, bool) or not isinstance(days, Integral) or days < 1:
        raise InputError(f"days must be a whole number from 1 to {MAX_DAYS}, not {days!r}", "days")
    if days > MAX_DAYS:
        raise LimitError(f"a forecast reaches at most {MAX_DAYS} days ahead, not {days}", "days")
    if by not in EVERY_BY:
        raise InputError(f"by is one of {', '.join(EVERY_BY)}, not {by!r}", "by")
    if region is not None and by in ("slot", "total"):
        raise InputError(f"by={by!r} adds up all regions, so it takes no region", "region")
    model.chosen_regions(region)


def compute_forecast(
    model: Factorization,
    days: int,
    given: DatasetRecord | None = None,
    wanted: tuple[By, ...] = EVERY_BY,
) -> Arrays:
    """Do the costly part, from which `forecast_frame` gives any level and each `wanted` table."""
    check_pace(model, FORECASTING)
    sources = [model.training(FORECASTING)]
    if given is not None:
        sources.append(given := _prepare_given(model, given))
    history, layout = history_of(model, given, FORECASTING)
    reopen_last_days(history, layout, sources)
    columns = -(-int(days) // layout.step)
    layout = replace(layout, length=layout.length + columns + 1)
    last = layout.first_day + layout.step * layout.length
    # Events that are announced with the newer data count too.
    recipe = {**model.about.get("recipe", {}), **sources[-1].about.get("recipe", {})}
    special = special_days(recipe, layout.first_day, last + 14)
    return forecast_counts(history, special, _find_clock_changes(model, layout), columns, wanted)


def forecast_frame(
    model: Factorization, arrays: Arrays, level: float = 0.9, by: By = "cell", region: object = None
) -> pl.DataFrame:
    """Give a line for each cell or total to come, by region and then in the order of time."""
    values = bound_forecast(arrays, by, level)
    first_day, step = int(arrays["first_day"]), int(arrays["step"])
    layout = replace(Layout.of(model, FORECASTING), first_day=first_day, step=step)
    day, slot = np.nonzero(arrays["to_come"])
    rows, columns = layout.label(slot, day)
    kept = rows >= 0
    day, slot, rows, columns = day[kept], slot[kept], rows[kept], columns[kept]
    keys = {"row": text(model.rows).gather(rows), "column": pl.Series(columns, dtype=pl.String)}
    if by in ("day", "total"):
        day = np.unique(day)
        dates = (layout.first_day + layout.step * day).astype("datetime64[D]")
        slot, keys = np.zeros_like(day), {"column": pl.Series(dates).cast(pl.String)}
    frame = pl.DataFrame(keys)
    if by in ("cell", "day"):
        regions = model.chosen_regions(region)
        values = values[:, :, [model.region_positions[each] for each in regions]]
        frame = pl.DataFrame({"region": text(regions)}).join(
            frame, how="cross", maintain_order="left_right"
        )
    return frame.with_columns(
        pl.Series(name, each[day, :, slot].T.ravel(), nan_to_null=True)
        for name, each in zip(("expected", "low", "high"), values, strict=True)
    )


def _prepare_given(model: Factorization, given: DatasetRecord) -> DatasetRecord:
    """Put newer data on the model's labels. Columns without dates follow the model's last."""
    data, _ = on_model_labels(model, Dataset.of(given), "columns", None)
    fitted = set[str]().union(*model.regions_by_columns)
    if all(map(is_numbered, data.columns)):
        dates = _following_columns(model, max(fitted), int(data.widths.max()))
        return replace(data, columns=tuple(dates[: len(each)] for each in data.columns))
    columns = data.axis("columns")
    if not are_dates(columns):
        message = f"the new columns are {examples(columns)}, and a forecast needs dates"
        raise InputError(f"{message} such as {max(fitted)}", "given")
    if max(columns) < max(fitted):
        message = f"the new data ends on {max(columns)}, before the model's last, {max(fitted)}"
        raise InputError(f"{message}; a forecast starts where the data ends", "given")
    if fitted.isdisjoint(columns) or "calendar" not in data.about:
        return data
    # Lines that carry on with a day have nothing to say about the hours before the first of them.
    cells = np.array([to_dense(matrix, data.absent) for matrix in data.matrices], np.float64)
    cells[:, ~(cells > 0).any(0) & np.isin(data.columns[0], list(fitted))] = np.nan
    return replace(data, matrices=list(cells), tallies=tally(data.regions, cells, data.absent))


def _following_columns(model: Factorization, last: str, count: int) -> Labels:
    layout, steps = Layout.of(model, FORECASTING), np.arange(1, count + 1)
    dates = np.datetime64(last) + steps * (
        7 if layout.calendar["period"] == "week" else layout.step
    )
    if layout.calendar["period"] == "year":
        dates = (np.datetime64(last[:4]) + steps).astype("datetime64[D]")
    return tuple(dates.astype(str).tolist())


def _find_clock_changes(model: Factorization, layout: Layout) -> list[tuple[int, int, float]]:
    """Give the slots that the clock alters, also on the days to come."""
    if not layout.calendar["timezone"] or layout.step > 1:
        return []
    last = layout.first_day + layout.length
    span = (last - 2 * MAX_DAYS - 366, last)
    return layout.clock_changes(Folding.over(Recipe.parse(model.about["recipe"]), [span]).facts())
