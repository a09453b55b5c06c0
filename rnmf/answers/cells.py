"""Expected values and their intervals beside the observed ones, and gaps filled in."""

import warnings
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import polars as pl

from rnmf.answers.forms import cells_of
from rnmf.answers.history import MAX_HISTORY_CELLS, Layout, history_of
from rnmf.answers.lookup import require
from rnmf.core.arrays import Arrays, Floats, Integers
from rnmf.core.errors import LimitError
from rnmf.core.factorization import Factorization
from rnmf.core.labels import Labels
from rnmf.core.matrices import to_dense, values_at
from rnmf.core.writing import PART_LINES, text
from rnmf.expectation.filling.estimates import (
    LEAST_CELLS,
    LEAST_DAYS,
    add_observed,
    estimate_gaps,
    has_enough,
    lacks_observed,
    read_estimates,
)
from rnmf.expectation.intervals import check_level

MAX_CELLS = 500_000_000
"""The most that one table goes through."""
MAX_CELLS_IN_MEMORY = 50_000_000
FILLING = "filling gaps"
_LEAST_DAYS_LISTED = 0.25
"""Dates that are fewer than this share of their span, as months are, make no run of days."""


class _Values(NamedTuple):
    """One entry for each cell. The bounds are NaN where the factors alone gave the value."""

    expected: Floats
    low: Floats
    high: Floats


def needs_estimates(model: Factorization) -> bool:
    """Whether expected values take the work of `estimate_cells`, beyond multiplying the factors."""
    return bool(model.calendar) and not _find_obstacle(model)


def estimate_cells(model: Factorization, gaps_only: bool = False) -> Arrays:
    """Do the costly part for every region and level. The result belongs in `model.estimates`."""
    if not needs_estimates(model):
        return {}
    history, layout = history_of(model, purpose=FILLING)
    if not has_enough(history):
        return {"too_short": np.array(True)}
    listed = np.zeros((layout.slots, layout.length + 1), bool)
    for columns in model.regions_by_columns:
        listed[layout.row_slots[:, None], layout.place(columns)] = True
    estimates = estimate_gaps(history, listed[:, :-1])
    if model.about.get("recipe", {}).get("aggregate", "sum") == "sum":
        for slot, day, length in layout.clock_changes():
            estimates["expected"][:, slot, day] *= length
            estimates["spread"][:, slot, day] *= length
    return estimates if gaps_only else add_observed(history, estimates)


def describe_obstacle(model: Factorization) -> str | None:
    """Say why a model with a calendar gives no intervals, once its estimates are at hand."""
    if not model.calendar or (model.data and "expected" in model.estimates):
        return None
    too_short = f"there is too little history: {LEAST_CELLS} cells on {LEAST_DAYS} days are needed"
    cause = _find_obstacle(model) or too_short
    return (
        f"these expected values are the product of the factors, with no intervals, because {cause}"
    )


def expected_cells(
    model: Factorization, cells: object, level: float = 0.9, warn: bool = True
) -> pl.DataFrame:
    """Give the chosen cells, in the order given."""
    level, keys = check_level(level), cells_of(cells)
    regions = [model.region_label() if region is None else region for region, _, _ in keys]
    rows, columns = [row for _, row, _ in keys], [column for _, _, column in keys]
    row_at = require(rows, model.rows, "row", "cells")
    lines_of = defaultdict(list)
    for line, region in enumerate(regions):
        lines_of[region].append(line)
    require(lines_of, model.regions, "region", "cells")
    column_at = {
        region: require((columns[at] for at in lines), model.columns[region], "column", "cells")
        for region, lines in lines_of.items()
    }
    values, observed, source = np.empty((3, len(keys))), np.empty(len(keys)), _Source(model, warn)
    for region, lines in lines_of.items():
        i, j = row_at[lines], column_at[region]
        fitted = np.einsum("ck,kc->c", model.basis[region][i], model.weights[region][:, j])
        values[:, lines] = source.improve(fitted, region, i, j, level)
        if model.data is not None:
            absent = 0.0 if model.data.absent == "zero" else np.nan
            places = i * len(model.columns[region]) + j
            observed[lines] = values_at(model.observed(region), places, absent)
    frame = pl.DataFrame({"region": text(regions), "row": text(rows), "column": text(columns)})
    return _with_values(frame, _Values(*values), None if model.data is None else observed)


def all_cells(
    model: Factorization, region: object, gaps_only: bool, level: float = 0.9
) -> pl.DataFrame:
    return pl.concat(cell_frames(model, region, gaps_only, MAX_CELLS_IN_MEMORY, level))


def cell_frames(
    model: Factorization,
    region: object,
    gaps_only: bool,
    limit: int = MAX_CELLS,
    level: float = 0.9,
    warn: bool = True,
) -> Iterator[pl.DataFrame]:
    """Give every cell, or every missing one, in parts of bounded size."""
    level, regions = check_level(level), model.chosen_regions(region)
    lines = cells = len(model.rows) * sum(len(model.columns[each]) for each in regions)
    if gaps_only:
        missing = model.training(FILLING).tallies.missing
        gaps = {each: int(missing[model.region_positions[each]]) for each in regions}
        # With no gap at all, one region still gives the empty table its columns.
        regions, lines = tuple(filter(gaps.get, regions)) or regions[:1], sum(gaps.values())
    if cells > MAX_CELLS or lines > limit:
        raise LimitError(
            f"{cells:,} cells are too many for one table; ask for one region or for chosen cells",
            "region",
        )
    return _parts(_Source(model, warn, lines > 0, gaps_only), regions, gaps_only, level)


def filled(model: Factorization, region: object) -> Floats:
    label = model.region_label(region)
    observed = to_dense(model.observed(label, FILLING), model.training(FILLING).absent)
    cells = observed.astype(np.float64)
    i, j = np.nonzero(np.isnan(cells))
    source = _Source(model, warn=True, wanted=len(i) > 0, gaps_only=True)
    cells[i, j] = source.improve(model.reconstruct(label)[i, j], label, i, j, None).expected
    return cells


class _Source:
    """A model's estimates, which are worked out on first use and kept with it."""

    def __init__(
        self, model: Factorization, warn: bool, wanted: bool = True, gaps_only: bool = False
    ) -> None:
        self.model = model
        self._layout: Layout | None = None
        self._places: tuple[Labels, Integers] = ((), np.empty(0, np.int64))
        if not (wanted and model.calendar):
            return
        if not model.estimates:
            model.estimates.update(estimate_cells(model, gaps_only))
        elif not gaps_only and lacks_observed(model.estimates):
            complete = add_observed(history_of(model, purpose=FILLING)[0], model.estimates)
            model.estimates.clear()
            model.estimates.update(complete)
        if not (obstacle := describe_obstacle(model)):
            self._layout = Layout.of(model, FILLING)
        elif warn:
            warnings.warn(obstacle, stacklevel=4)

    def improve(
        self, fitted: Floats, region: str, i: Integers, j: Integers, level: float | None
    ) -> _Values:
        """Give the values at rows `i` and columns `j`. `fitted` stands where there is no other."""
        if not self._layout:
            return _Values(fitted, *np.full((2, len(fitted)), np.nan))
        if self._places[0] is not (columns := self.model.columns[region]):
            self._places = columns, self._layout.place(columns)
        days = self._places[1][i, j]
        cells = (self.model.region_positions[region], self._layout.row_slots[i], days)
        values = _Values(
            *np.where(days < 0, np.nan, read_estimates(self.model.estimates, cells, level))
        )
        return values._replace(
            expected=np.where(np.isnan(values.expected), fitted, values.expected)
        )


def _find_obstacle(model: Factorization) -> str | None:
    """Say why a model with a calendar can have no estimates."""
    if model.data is None:
        return "better ones need the data that the model was fitted to; use `model.with_data(data)`"
    layout = Layout.of(model, FILLING)
    listed = len(set().union(*model.regions_by_columns)) * len(np.unique(layout.row_days))
    if listed < _LEAST_DAYS_LISTED * layout.length:
        return "the dates are neither consecutive days nor consecutive weeks"
    if len(model.regions) * layout.slots * layout.length > MAX_HISTORY_CELLS:
        return f"the data has over {MAX_HISTORY_CELLS:,} cells"
    return None


def _parts(
    source: _Source, regions: Labels, gaps_only: bool, level: float
) -> Iterator[pl.DataFrame]:
    model = source.model
    rows = text(model.rows)
    for region in regions:
        columns = text(model.columns[region])
        matrix = None if model.data is None else model.observed(region)
        step = max(1, PART_LINES // len(columns))
        for start in range(0, len(rows), step):
            block = slice(start, start + step)
            fitted = (model.basis[region][block] @ model.weights[region]).ravel()
            places, observed = np.arange(len(fitted)), None
            if matrix is not None:
                observed = to_dense(matrix[block], model.training(FILLING).absent).ravel()
                if gaps_only:
                    places = np.flatnonzero(np.isnan(observed))
                    fitted, observed = fitted[places], observed[places]
            i, j = np.divmod(places, len(columns))
            keys = pl.DataFrame({"row": rows.gather(start + i), "column": columns.gather(j)})
            keys = keys.select(pl.lit(region).alias("region"), pl.all())
            yield _with_values(keys, source.improve(fitted, region, start + i, j, level), observed)


def _with_values(keys: pl.DataFrame, values: _Values, observed: Floats | None) -> pl.DataFrame:
    def numbers(cells: Floats) -> pl.Series:
        return pl.Series(cells, dtype=pl.Float64, nan_to_null=True)

    keys = keys.with_columns(expected=numbers(values.expected))
    if observed is not None:
        keys = keys.with_columns(observed=numbers(observed))
        keys = keys.with_columns(filled=pl.coalesce("observed", "expected"))
    return keys.with_columns(low=numbers(values.low), high=numbers(values.high))
