"""The most unusual days and region-days, and the scale that new ones are scored on."""

from collections.abc import Iterable

import numpy as np
import polars as pl
from scipy.special import kl_div

from rnmf.answers.lookup import check_count, sum_by_column
from rnmf.answers.surprise import fitted_column_figures
from rnmf.core.arrays import Floats
from rnmf.core.factorization import Factorization
from rnmf.core.labels import Labels
from rnmf.core.writing import text

DEVIANCE, TOTAL, TYPICAL = range(3)
QUIET_SHARE = 0.1
"""A region's ordinary deviance counts as at least this share of the mean over regions, or a
single trip in an empty region would outrank everything."""
NOISE_FREE = 1e-9
"""Ordinary deviance counts as at least this share of the typical total: below it is rounding."""
TOTAL_DISCOUNT = 10
"""One total varies more than a sum over many cells. Discounted so, it scores 2 at three standard
deviations."""
COUNTING_NOISE = 0.455
"""The median deviance of a Poisson count, which no total is taken to be steadier than."""


def unusual_days(model: Factorization, top: int | None, region: object) -> pl.DataFrame:
    regions = model.chosen_regions(region)
    columns = [model.columns[each] for each in regions]
    days = day_scores(model, regions, columns, fitted_column_figures(model, regions))
    days = days.drop_nulls("score").sort("score", descending=True, maintain_order=True)
    return days if top is None else days.head(check_count(top))


def unusual_region_days(model: Factorization, top: int | None) -> pl.DataFrame:
    """Score each region against its own days, so that busy regions do not fill the list."""
    parts = fitted_column_figures(model, model.regions)
    ordinary = np.hstack([_ordinary(part) for part in parts])
    ordinary = np.maximum(ordinary, QUIET_SHARE * ordinary.mean(axis=1, keepdims=True))
    starts, figures = model.column_starts, model.baselines["columns"]
    if (figures[TOTAL] % 1 == 0).all():
        # Chance adds about 1 a cell to counts' deviance, but hardly any where most days are empty.
        ordinary[0] = np.maximum(ordinary[0], len(model.rows))
    scores = _departures(figures, np.repeat(ordinary, np.diff(starts), axis=1))
    chosen = np.flatnonzero(figures[TYPICAL] > 0)
    if top is not None and check_count(top) < len(chosen):
        chosen = chosen[scores[chosen] >= np.partition(scores[chosen], -top)[-top]]
    chosen = chosen[np.argsort(-scores[chosen], kind="stable")][:top]
    owners = np.searchsorted(starts, chosen, side="right") - 1
    columns, regions = list(model.columns.values()), text(model.regions).gather(owners)
    places = zip(owners.tolist(), (chosen - starts[owners]).tolist(), strict=True)
    return pl.DataFrame(
        {
            "region": regions,
            "name": regions.replace(dict(model.display_names("region"))),
            "column": text(columns[owner][at] for owner, at in places),
            **_named(figures[:, chosen]),
            "score": scores[chosen],
        }
    )


def day_scores(
    model: Factorization, regions: Labels, columns: Iterable[Labels], figures: Iterable[Floats]
) -> pl.DataFrame:
    """Add up some regions' days, and place them among the fitted days of the same regions."""
    days = sum_by_column(columns, figures)
    summed = days.values.T
    fitted: Floats = np.zeros((3, 0))
    if model.data is not None or "columns" in model.baselines:
        fitted_columns = (model.columns[region] for region in regions)
        fitted = sum_by_column(fitted_columns, fitted_column_figures(model, regions)).values.T
        fitted = fitted[:, fitted[TYPICAL] > 0]
    ordinary = _ordinary(fitted)
    scored = compared(_departures(summed, ordinary), _departures(fitted, ordinary))
    return pl.DataFrame({"column": text(days.labels), **_named(summed), **scored})


def compared(values: Floats, fitted: Floats) -> dict[str, pl.Series]:
    """Give `values` as percentiles of the fitted ones, and over their median if above 1."""
    score = percentile = np.full(len(values), np.nan)
    if len(fitted):
        score = values / max(float(np.median(fitted)), 1.0)
        below = np.searchsorted(np.sort(fitted), values, side="right")
        percentile = np.where(np.isnan(values), np.nan, 100 * below / len(fitted))
    return {
        "score": pl.Series(score, nan_to_null=True),
        "percentile": pl.Series(percentile, nan_to_null=True),
    }


def _deviances(figures: Floats) -> Floats:
    """Give the deviance of each column's cells and that of its total; NaN if none is observed."""
    of_total = 2 * kl_div(figures[TOTAL], figures[TYPICAL])
    return np.where(figures[TYPICAL] > 0, [figures[DEVIANCE], of_total], np.nan)


def _ordinary(figures: Floats) -> Floats:
    """Give, one above the other, the two deviances that score 1."""
    seen = figures[:, figures[TYPICAL] > 0]
    if not seen.size:
        return np.zeros((2, 1))
    rounding = NOISE_FREE * seen[TYPICAL].mean()
    cells, total = np.maximum(np.median(_deviances(seen), axis=1), rounding)
    return np.array([[cells], [TOTAL_DISCOUNT * max(total, COUNTING_NOISE)]])


def _departures(figures: Floats, ordinary: Floats) -> Floats:
    """Judge each column by its cells or by its total, whichever is further out.

    In sparse counts the cells' deviance is mostly chance, and even falls on a quiet day.
    """
    furthest: Floats = (_deviances(figures) / np.where(ordinary > 0, ordinary, 1)).max(axis=0)
    return furthest


def _named(figures: Floats) -> dict[str, Floats]:
    return {"total": figures[TOTAL], "typical": figures[TYPICAL], "deviance": figures[DEVIANCE]}
