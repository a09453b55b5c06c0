"""The most unusual days and region-days, and the scale that new ones are scored on."""

from collections.abc import Iterable, Sequence

import numpy as np
import polars as pl
from scipy.special import chdtri, kl_div

from rnmf.answers.lookup import check_count, sum_by_column
from rnmf.answers.surprise import fitted_column_figures
from rnmf.answers.typical_days import (
    NO_DAY,
    Shift,
    column_days,
    count_size,
    fitted_shifts,
    fitted_span,
)
from rnmf.core.arrays import Floats, Integers
from rnmf.core.factorization import Factorization
from rnmf.core.labels import Labels
from rnmf.core.special_days import special_days
from rnmf.core.writing import text
from rnmf.expectation.levels import carry_forward, run_median

DEVIANCE, TOTAL, TYPICAL = range(3)
UNUSUAL_SCORE = 2
"""A day is called unusual from this score."""
LASTING_SHIFT = "lasting shift"
"""The `event` of a shift's first day."""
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
NEARBY_NOISE = 1.5
"""A typical total that follows the level has noise of its own, which multiplies that."""
CLOSED_SHARE = 0.01
"""A column is closed if it is empty, and typically has less than this share of the mean total."""
NEARBY_COLUMNS = 57
"""With a calendar, the ordinary deviance is the median of so many columns around the one."""


def unusual_days(model: Factorization, top: int | None, region: object) -> pl.DataFrame:
    regions = model.chosen_regions(region)
    columns = [model.columns[each] for each in regions]
    figures = fitted_column_figures(model, regions)
    days = day_scores(model, regions, columns, figures, fitted_shifts(model))
    days = days.drop_nulls("score").sort("score", descending=True, maintain_order=True)
    return days if top is None else days.head(check_count(top))


def unusual_region_days(model: Factorization, top: int | None) -> pl.DataFrame:
    """Score each region against its own days, so that busy regions do not fill the list."""
    parts = fitted_column_figures(model, model.regions)
    starts, figures = model.column_starts, np.array(model.baselines["columns"])
    columns, unit = list(model.columns.values()), count_size(model)
    ordinary = _ordinary_by_region(model, parts)
    counted = figures[TOTAL] / unit
    if np.allclose(counted, np.round(counted), rtol=1e-6, atol=0):
        # Chance adds about 1 a cell to counts' deviance, but hardly any where most days are empty.
        ordinary[0] = np.maximum(ordinary[0], unit * len(model.rows))
    scores = _departures(model, figures, ordinary, len(model.rows))
    shifted = np.zeros(len(scores), bool)
    for shift in fitted_shifts(model):
        if shift.region is not None:
            owner = model.region_positions[shift.region]
            at = starts[owner] + np.flatnonzero(column_days(columns[owner]) == shift.day)
            shifted[at] = True
            _tell_shift(shift, at, figures, ordinary, scores)

    chosen = np.flatnonzero(figures[TYPICAL] > 0)
    if top is not None and check_count(top) < len(chosen):
        chosen = chosen[scores[chosen] >= np.partition(scores[chosen], -top)[-top]]
    chosen = chosen[np.argsort(-scores[chosen], kind="stable")][:top]
    owners = np.searchsorted(starts, chosen, side="right") - 1
    regions = text(model.regions).gather(owners)
    places = zip(owners.tolist(), (chosen - starts[owners]).tolist(), strict=True)
    labels = text(columns[owner][at] for owner, at in places)
    return pl.DataFrame(
        {
            "region": regions,
            "name": regions.replace(dict(model.display_names("region"))),
            "column": labels,
            **_named(figures[:, chosen]),
            "score": scores[chosen],
            "event": _name_events(model, labels, shifted[chosen]),
        }
    )


def day_scores(
    model: Factorization,
    regions: Labels,
    columns: Iterable[Labels],
    figures: Iterable[Floats],
    shifts: Sequence[Shift],
) -> pl.DataFrame:
    """Add up some regions' days, and place them among the fitted days of the same regions."""
    days = sum_by_column(columns, figures)
    summed, cells = days.values.T, len(regions) * len(model.rows)
    fitted: Floats = np.zeros((3, 0))
    fitted_days: Integers = np.zeros(0, np.int64)
    if model.data is not None or "columns" in model.baselines:
        fitted_columns = (model.columns[region] for region in regions)
        known = sum_by_column(fitted_columns, fitted_column_figures(model, regions))
        seen = known.values[:, TYPICAL] > 0
        fitted = known.values[seen].T
        fitted_days = column_days(known.labels)[seen] if fitted_span(model) else fitted_days

    shifted = np.zeros(len(days.labels), bool)
    if not len(fitted_days):
        ordinary = _ordinary(fitted)
        scored = compared(*(_departures(model, each, ordinary, cells) for each in (summed, fitted)))
    else:
        asked = column_days(days.labels)
        ordinary, own = _ordinary_of_the_time(
            fitted, fitted_days, summed, asked, cells, count_size(model)
        )
        if len(model.rows) == 1 and cells > 2:
            cells = _count_independent(_deviances(fitted, apart=True)[0] / ordinary[0], cells)
        scores, usual = (
            _departures(model, *each, cells) for each in ((summed, own), (fitted, ordinary))
        )
        usual_median = max(float(np.median(usual)), 0.9)
        scores, usual = scores / usual_median, usual / usual_median
        for shift in shifts:
            if shift.region is None or (shift.region,) == regions:
                at = np.flatnonzero((asked == shift.day) & ~np.isnan(scores))
                shifted[at] = True
                _tell_shift(shift, at, summed, own, scores)
        scored = compared(scores, usual)
    labels = text(days.labels)
    events = _name_events(model, labels, shifted)
    return pl.DataFrame({"column": labels, **_named(summed), **scored, "event": events})


def compared(values: Floats, fitted: Floats) -> dict[str, pl.Series]:
    """Give `values` as percentiles of the fitted ones, and over their median if above 1."""
    score = percentile = np.full(len(values), np.nan)
    if len(fitted):
        score = values / max(float(np.median(fitted)), 1.0)
        # A fitted day that is projected again may differ from itself by rounding.
        below = np.searchsorted(np.sort(fitted), values * (1 + 1e-9), side="right")
        percentile = np.where(np.isnan(values), np.nan, 100 * below / len(fitted))
    return {
        "score": pl.Series(score, nan_to_null=True),
        "percentile": pl.Series(percentile, nan_to_null=True),
    }


def name_special_days(model: Factorization, days: Integers, length: int = 1) -> list[str | None]:
    """Name the holidays and events within `length` days from each of `days`."""
    dated = days[days != NO_DAY]
    recipe = model.about.get("recipe", {})
    found = special_days(recipe, int(dated.min()), int(dated.max()) + length) if len(dated) else {}
    if not found:
        return [None] * len(days)
    names = (
        dict.fromkeys(found[at].name for at in range(day, day + length) if at in found)
        for day in days.tolist()
    )
    return ["; ".join(each) or None for each in names]


def _name_events(model: Factorization, columns: pl.Series, shifted: Floats) -> pl.Series:
    names = pl.Series([None] * len(columns), dtype=pl.String)
    if model.calendar and (period := model.calendar.get("period")) != "year":
        span, distinct = fitted_span(model), tuple(columns.unique(maintain_order=True))
        length = 7 if period == "week" else span.step if span else 1
        found = name_special_days(model, column_days(distinct), length)
        if any(found):
            names = columns.replace_strict(distinct, found, return_dtype=pl.String)
    at = np.flatnonzero(shifted).tolist()
    told = [f"{LASTING_SHIFT}; {names[each]}" if names[each] else LASTING_SHIFT for each in at]
    return names.scatter(at, told) if at else names


def _deviances(figures: Floats, apart: bool) -> Floats:
    """Give the deviance of each column's cells and that of its total; NaN if none is observed.

    The first holds the second. With `apart` it does not, and so tells of the day's shape alone.
    """
    of_total = 2 * kl_div(figures[TOTAL], figures[TYPICAL])
    of_total = np.where(figures[TYPICAL] > 0, of_total, np.nan)
    return np.maximum([figures[DEVIANCE] - apart * of_total, of_total], 0)


def _ordinary(figures: Floats) -> Floats:
    """Give, one above the other, the two deviances that score 1."""
    seen = figures[:, figures[TYPICAL] > 0]
    if not seen.size:
        return np.zeros((2, 1))
    rounding = NOISE_FREE * seen[TYPICAL].mean()
    cells, total = np.maximum(np.median(_deviances(seen, False), axis=1), rounding)
    return np.array([[cells], [TOTAL_DISCOUNT * max(total, COUNTING_NOISE)]])


def _ordinary_nearby(figures: Floats, cells: int, unit: float) -> Floats:
    """Do the same for each of some columns in order of time, from the columns around it."""
    deviances = _deviances(figures, apart=cells > 1)
    # Where most weekdays are closed, their median would make every open day unusual.
    closed = (figures[TOTAL] == 0) & (figures[TYPICAL] < CLOSED_SHARE * figures[TYPICAL].mean())
    deviances[:, closed] = np.nan
    medians = carry_forward(run_median(deviances, NEARBY_COLUMNS), 0)
    shape, total = np.maximum(medians, NOISE_FREE * figures[TYPICAL].mean())
    noise = NEARBY_NOISE * COUNTING_NOISE * unit
    return np.array([shape, TOTAL_DISCOUNT * np.maximum(total, noise)])


def _ordinary_of_the_time(
    fitted: Floats, fitted_days: Integers, figures: Floats, days: Integers, cells: int, unit: float
) -> tuple[Floats, Floats]:
    """Give `_ordinary` for the fitted days and for others. Only later days add to what it is."""
    order = np.argsort(fitted_days)
    known, ordered = fitted_days[order], _ordinary_nearby(fitted[:, order], cells, unit)
    own = ordered[:, np.where(days == NO_DAY, -1, np.searchsorted(known[:-1], days))]
    later = np.flatnonzero(days > known[-1])
    if len(later) > 7:
        later = later[np.argsort(days[later])]
        joined = np.hstack([fitted[:, order[-NEARBY_COLUMNS:]], figures[:, later]])
        own[:, later] = _ordinary_nearby(joined, cells, unit)[:, -len(later) :]
    return ordered[:, np.argsort(order)], own


def _ordinary_by_region(model: Factorization, parts: Sequence[Floats]) -> Floats:
    """Give `_ordinary` for every region's columns, laid end to end."""
    if not (span := fitted_span(model)):
        overall = np.hstack([_ordinary(part) for part in parts])
        overall = np.maximum(overall, QUIET_SHARE * overall.mean(axis=1, keepdims=True))
        return np.repeat(overall, np.diff(model.column_starts), axis=1)
    places = [span.place(columns) for columns in model.columns.values()]
    ordinary, unit = np.empty((len(parts), 2, span.length)), count_size(model)
    for line, part, at in zip(ordinary, parts, places, strict=True):
        figures = np.zeros((3, span.length))
        figures[:, at] = part
        line[:] = _ordinary_nearby(figures, len(model.rows), unit)
    ordinary = np.maximum(ordinary, QUIET_SHARE * ordinary.mean(axis=0))
    return np.hstack([line[:, at] for line, at in zip(ordinary, places, strict=True)])


def _count_independent(ratios: Floats, cells: int) -> int:
    """Give the degrees of freedom of a chi-squared law whose calmer half is as wide as the ratios'.

    Regions' totals move together, and a few large ones hold most of the deviance. The cube root of
    such a law is about normal, with variance 2 / 9 over them (Wilson and Hilferty, 1931).
    """
    ratios = ratios[ratios > 0]
    quartile, median = np.cbrt(np.quantile(ratios, [0.25, 0.5])) if len(ratios) else (1, 1)
    spread = (1 - quartile / median) / 0.674
    return int(np.clip(2 / (9 * spread**2 + 1e-9), 2, cells))


def _departures(model: Factorization, figures: Floats, ordinary: Floats, cells: int) -> Floats:
    """Judge each column by its `cells` or by its total, whichever is further out.

    In sparse counts the cells' deviance is mostly chance, and even falls on a quiet day.
    """
    dated = fitted_span(model) is not None
    ratios = _deviances(figures, apart=dated and cells > 1) / np.where(ordinary > 0, ordinary, 1)
    if dated:
        # A few cells double their deviance by chance. By this root, 2 is three standard deviations.
        ratios[0] **= 1 / max(np.log2(chdtri(cells, 0.0027) / chdtri(cells, 0.5)), 1)
    furthest: Floats = ratios.max(axis=0)
    return furthest


def _tell_shift(
    shift: Shift, at: Integers, figures: Floats, ordinary: Floats, scores: Floats
) -> None:
    """Hold a shift's first day against the old level, and score it by the new one."""
    _, total, typical = figures[:, at]
    figures[DEVIANCE, at] += 2 * (typical * (shift.lift - 1) - total * np.log(shift.lift))
    figures[TYPICAL, at] *= shift.lift
    deviance = 2 * kl_div(shift.ratio, 1) * figures[TYPICAL, at]
    scores[at] = np.maximum(deviance / ordinary[1, at], np.maximum(scores[at], UNUSUAL_SCORE))


def _named(figures: Floats) -> dict[str, Floats]:
    return {"total": figures[TOTAL], "typical": figures[TYPICAL], "deviance": figures[DEVIANCE]}
