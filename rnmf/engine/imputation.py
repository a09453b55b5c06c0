"""A simple imputed value for each missing cell.

Filled from the fit alone, a hole lets a component settle on it and grow without bound. So each
hole also counts as a weak observation of the region's rank-1 fit, profile[row] * level[column].
A lost day takes the profile and the level of its weekday.
"""

from typing import NamedTuple

import numpy as np

from rnmf.core.arrays import Floats, Integers
from rnmf.engine.packing import PackedRegion

IMPUTATION_WEIGHT = 0.1
LEAST_COVERAGE = 0.1
"""A column with less than this share of its usual total observed leans on the expected level."""
MOST_ROUNDS = 200
NEAR_DAYS = 7


class Weekly(NamedTuple):
    """What the calendar says of each column, for data whose columns are days."""

    weekdays: Integers
    factors: Floats
    """The usual level of the column's weekday."""
    trend: Floats
    """The level of the days around the column, over those factors."""


class RankOne(NamedTuple):
    profile: Floats
    """The mean column, in packed units."""
    levels: Floats
    """Each column's size relative to it, or NaN where nothing is known."""
    coverage: Floats
    """The share of the profile that each column observes."""
    seen_rows: Floats
    """1 for each row that observes enough to be known, and otherwise 0."""
    weekly: Weekly | None = None


def fit_rank_one(region: PackedRegion) -> RankOne:
    """Match the observed row and column sums by iterative proportional fitting.

        profile[n] = (sum of row n) / (sum of the levels of the columns that row n observes)

    and likewise for the levels, in turn. It visits the holes only.
    """
    stats = region.stats
    height, width = stats.shape
    if not stats.total:
        return RankOne(np.zeros(height), np.full(width, np.nan), np.zeros(width), np.ones(height))
    row_sums, column_sums = _row_sums(region), stats.column_sums / region.scale
    levels = column_sums / column_sums.mean()
    if not any(tile.holes.length for tile in region.tiles):
        return RankOne(row_sums / width, levels, np.ones(width), np.ones(height))
    rows = np.concatenate([tile.holes.places[0] for tile in region.tiles]).astype(np.int64)
    columns = np.concatenate(
        [tile.holes.places[1].astype(np.int64) + tile.columns.start for tile in region.tiles]
    )
    count = stats.total / stats.nonzero / region.scale
    for _ in range(MOST_ROUNDS):
        profile, seen = _match_sums(row_sums, levels, rows, columns, count)
        before, (levels, coverage) = levels, _match_sums(column_sums, profile, columns, rows, count)
        # Scale creeps from one side to the other for ever, and changes no product.
        if np.abs(levels / levels.max() - before / before.max()).max() < 1e-5:
            break
    typical = levels[coverage > 0].mean()
    levels = np.where(coverage > 0, levels / typical, np.nan)
    return RankOne(profile * typical, levels, coverage, 1.0 * (seen >= LEAST_COVERAGE))


def add_weekdays(region: PackedRegion, fit: RankOne, weekdays: Integers | None) -> RankOne:
    """Split the levels into a factor for each weekday and a trend, both shrunk towards 1."""
    if weekdays is None or not region.stats.total:
        return fit
    prior = 0.01 + len(weekdays) / region.stats.nonzero  # The days that hold one non-zero cell.
    levels = np.nan_to_num(fit.levels) * fit.coverage
    above, below = (np.bincount(weekdays, each) + prior for each in (levels, fit.coverage))
    factors = (above / below)[weekdays]
    window = np.ones(2 * NEAR_DAYS + 1)
    above, below = (
        np.convolve(each, window)[NEAR_DAYS:-NEAR_DAYS] + 1
        for each in (levels, factors * fit.coverage)
    )
    return fit._replace(weekly=Weekly(weekdays, factors, above / below))


def column_evidence(region: PackedRegion, fit: RankOne) -> Floats:
    """Give what a region tells others of each column: its usual non-zero cells, and its level.

    The level is relative to the weekday's, since neighbours need not share a weekly rhythm.
    """
    strength = np.isfinite(fit.levels) * (region.stats.nonzero / len(fit.levels))
    levels = fit.levels / fit.weekly.factors if fit.weekly else fit.levels
    return np.concatenate([strength, strength * np.nan_to_num(levels)])


def expected_levels(evidence: Floats, fit: RankOne) -> Floats:
    """Turn evidence, summed over neighbours, into each column's level, or else the usual one.

    One trip in a region that is nearly always empty says nothing about how busy a day was.
    """
    strength, weighted = np.split(evidence, 2)
    factors, trend = fit.weekly[1:] if fit.weekly else (1, 1)
    return np.asarray(factors * (strength * weighted + trend) / (strength**2 + 1))


def impute_holes(
    region: PackedRegion, fit: RankOne, evidence: Floats | None, zeros: bool = False
) -> None:
    """Impute every hole. `evidence` is what other regions say of the columns, if they share them.

    With `zeros`, the value is 0 wherever a cell's row and column have been seen.
    """
    trust = np.minimum(fit.coverage / LEAST_COVERAGE, 1)
    expected = expected_levels(np.zeros(2 * len(trust)) if evidence is None else evidence, fit)
    levels = trust * np.nan_to_num(fit.levels) + (1 - trust) * expected
    profiles = _fit_profiles(region, fit, fit.weekly) if fit.weekly and trust.min() < 1 else None
    for tile in region.tiles:
        rows, columns = tile.holes.places
        imputed_values = fit.profile[rows] * levels[tile.columns][columns]
        if fit.weekly and profiles is not None:
            change = profiles[rows, fit.weekly.weekdays[tile.columns][columns]] - fit.profile[rows]
            imputed_values += change * ((1 - trust) * levels)[tile.columns][columns]
        if zeros:
            imputed_values *= 1 - trust[tile.columns][columns] * fit.seen_rows[rows]
        tile.holes.lines[3, : len(rows)] = imputed_values


def rank_one_loss(region: PackedRegion, fit: RankOne) -> float:
    """The squared error of the rank-1 fit on the observed cells, before any hole is filled."""
    loss = 0.0
    for tile in region.tiles:
        levels = np.nan_to_num(fit.levels[tile.columns])
        if tile.dense is None:
            rows, columns = tile.stored.places
            overlap = tile.stored.values @ (fit.profile[rows] * levels[columns])
        else:
            overlap = fit.profile @ tile.dense[:, : len(levels)] @ levels
        rows, columns = tile.holes.places
        unseen = fit.profile[rows] * levels[columns]
        square = (fit.profile @ fit.profile) * (levels @ levels) - unseen @ unseen
        loss += float(tile.square_sum - 2 * overlap + square)
    return loss


def imputation_weights(start_losses: Floats, rank_one_losses: Floats) -> Floats:
    """Trust imputed values less where the model beats them, to recover noise-free data."""
    ratios = np.maximum(start_losses, 0) / np.maximum(rank_one_losses, 1e-30)
    return IMPUTATION_WEIGHT * np.minimum(ratios, 1)


def _fit_profiles(region: PackedRegion, fit: RankOne, weekly: Weekly) -> Floats:
    """Give each weekday's profile, rows x 7, shrunk to the mean one where counts are sparse."""
    height, levels = len(fit.profile), np.nan_to_num(fit.levels)
    sums, exposure = np.zeros((height, 7)), np.zeros((height, 7))
    for tile in region.tiles:
        days, own = weekly.weekdays[tile.columns], levels[tile.columns]
        if tile.dense is None:
            rows, columns = tile.stored.places
            np.add.at(sums, (rows, days[columns]), tile.stored.values)
        else:
            sums += tile.dense[:, : len(days)] @ np.eye(7, dtype=np.float32)[days]
        rows, columns = tile.holes.places
        places = 7 * rows.astype(np.int64) + days[columns]
        unseen = np.bincount(places, own[columns], exposure.size).reshape(height, 7)
        exposure += np.maximum(np.bincount(days, own, 7) - unseen, 0)
    prior = 0.1 * len(levels) * height / region.stats.nonzero
    return (sums + prior * fit.profile[:, None]) / (exposure + prior)


def _row_sums(region: PackedRegion) -> Floats:
    sums = np.zeros(region.stats.shape[0])
    for tile in region.tiles:
        if tile.dense is None:
            sums += np.bincount(tile.stored.places[0], tile.stored.values, len(sums))
        else:
            sums += tile.dense.sum(axis=1, dtype=np.float64)
    return sums


def _match_sums(
    sums: Floats, other: Floats, mine: Integers, theirs: Integers, count: float
) -> tuple[Floats, Floats]:
    """Solve one side for the other, and give the share of the other that each entry observes.

    The unseen share adds up to one usual `count` at the usual level. Without that, a row and a
    column that hold only each other's count have no finite fit.
    """
    whole = other.sum()
    coverage = 1 - np.bincount(mine, other[theirs], len(sums)) / whole
    coverage[coverage < 1e-9] = 0
    exposure, prior = coverage * whole, count * (1 - coverage)
    return (sums + prior) / (exposure + prior * exposure.sum() / sums.sum()), coverage
