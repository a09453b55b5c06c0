"""The most unusual days and region-days, and the scale that new ones are scored on."""

from collections.abc import Iterable

import numpy as np
import polars as pl

from rnmf.answers.lookup import check_count, sum_by_column
from rnmf.answers.surprise import fitted_column_figures
from rnmf.answers.tables import text
from rnmf.arrays import Floats
from rnmf.labels import Labels
from rnmf.model import Model

DEVIANCE, TOTAL, TYPICAL = range(3)
QUIET_SHARE = 0.1
"""A region's ordinary deviance counts as at least this share of the mean over regions, or a
single trip in an empty region would outrank everything."""
NOISE_FREE = 1e-9
"""Ordinary deviance counts as at least this share of the typical total: below it is rounding."""


def unusual_days(model: Model, top: int | None, region: object) -> pl.DataFrame:
    regions = model.chosen_regions(region)
    columns = [model.columns[each] for each in regions]
    days = day_scores(model, regions, columns, fitted_column_figures(model, regions))
    days = days.drop_nulls("score").sort("deviance", descending=True, maintain_order=True)
    return days if top is None else days.head(check_count(top))


def unusual_region_days(model: Model, top: int | None) -> pl.DataFrame:
    """Rank by deviance relative to the region's own, so that busy regions do not fill the list."""
    parts = fitted_column_figures(model, model.regions)
    ordinary = np.array([_ordinary(part) for part in parts])
    ordinary = np.maximum(ordinary, QUIET_SHARE * ordinary.mean() or 1.0)
    starts, figures = model.column_starts, model.baselines["columns"]
    scores = figures[DEVIANCE] / np.repeat(ordinary, np.diff(starts))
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
    model: Model, regions: Labels, columns: Iterable[Labels], figures: Iterable[Floats]
) -> pl.DataFrame:
    """Add up some regions' days, and place them among the fitted days of the same regions."""
    days = sum_by_column(columns, figures)
    summed = days.values.T
    fitted: Floats = np.zeros((3, 0))
    if model.data is not None or "columns" in model.baselines:
        fitted_columns = (model.columns[region] for region in regions)
        fitted = sum_by_column(fitted_columns, fitted_column_figures(model, regions)).values.T
    scored = compared(
        np.where(summed[TYPICAL] > 0, summed[DEVIANCE], np.nan),
        fitted[DEVIANCE, fitted[TYPICAL] > 0],
        _ordinary(fitted),
    )
    return pl.DataFrame({"column": text(days.labels), **_named(summed), **scored})


def compared(values: Floats, fitted: Floats, ordinary: float) -> dict[str, pl.Series]:
    """Give `values` as multiples of the ordinary one, and as percentiles of the fitted ones."""
    score = percentile = np.full(len(values), np.nan)
    if len(fitted):
        score = values / ordinary
        below = np.searchsorted(np.sort(fitted), values, side="right")
        percentile = np.where(np.isnan(values), np.nan, 100 * below / len(fitted))
    return {
        "score": pl.Series(score, nan_to_null=True),
        "percentile": pl.Series(percentile, nan_to_null=True),
    }


def _ordinary(figures: Floats) -> float:
    """Give the median deviance of the columns that have an observed cell."""
    seen = figures[:, figures[TYPICAL] > 0]
    if not seen.size:
        return 0.0
    return float(max(np.median(seen[DEVIANCE]), NOISE_FREE * seen[TYPICAL].mean()))


def _named(figures: Floats) -> dict[str, Floats]:
    return {"total": figures[TOTAL], "typical": figures[TYPICAL], "deviance": figures[DEVIANCE]}
