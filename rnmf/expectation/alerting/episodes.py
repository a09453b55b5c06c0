"""How rare a score is, and the episodes that are left at a rate of false alarms."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from rnmf.core.arrays import Floats, Integers
from rnmf.expectation.shifts import EVERYWHERE

KINDS = ("surge", "dip", "dead", "shift")
SURGE, DIP, DEAD, SHIFT = range(4)
LEAST_SCORE = 2
"""Nothing nearer to what was expected is an episode, however rare it is."""
CANDIDATE = np.dtype(
    [
        ("region", np.int32),
        ("kind", np.int8),
        ("start", np.int64),
        ("stop", np.int64),
        ("score", np.float64),
        ("rarity", np.float64),
        ("observed", np.float64, 2),
        ("expected", np.float64, 2),
    ]
)
"""Slots are counted on from the first day's first. `rarity` is the share of ordinary region-days
that score as much. The amounts are running sums at `start` and at `stop`, so that candidates can
be joined without the data."""

_POOL_DAYS, _POOL_SIZE = 91, 600
"""A new day is ranked among at least so many earlier days and region-days, as far as they go."""
TAIL_POOL = 7000
"""So many fitted region-days tell how rare the highest scores are."""
_LEARNING_DAYS = 21
_RARE = 0.005
"""A pool of 13 weeks holds too few scores as rare as this to tell their share."""
_TAIL = 0.1
_PLAIN_SCORE = 6
"""Ordinary days hardly reach this, so the few of a short pool that did were incidents too."""
_ORDINARY = 0.85
"""The share of the fitted days' highest scores that ordinary days are taken to reach too."""


def rank_scores(asked: Floats, days: Integers, scores: Floats, first_new: int | None) -> Floats:
    """Give the rarity of scores on `days`, among regions x days of `scores` or the earlier ones."""
    if first_new is None:
        return _find_rarity(asked, np.sort(scores[scores == scores]))
    known = np.count_nonzero(scores == scores, axis=0)
    cells, columns = np.append(0, np.cumsum(known)), np.append(0, np.cumsum(known > 0))

    def pool_before(stop: int) -> Floats:
        def go_back(days: int) -> int:
            return int(np.searchsorted(columns, columns[stop] - days))

        enough = int(np.searchsorted(cells, cells[stop] - _POOL_SIZE))
        # The first weeks had little to go by and scored high, so few of them are taken.
        learnt = max(columns[stop] - _LEARNING_DAYS, 4)
        start = min(go_back(min(learnt, _POOL_DAYS)), max(enough, go_back(columns[stop] * 2 // 3)))
        pool = scores[:, start:stop]
        return np.sort(pool[pool == pool])

    rarity, weeks, fitted = (
        np.empty(len(asked)),
        days - (days - first_new) % 7,
        pool_before(first_new),
    )
    learnt = columns.searchsorted(2 * _LEARNING_DAYS)
    earlier = scores[:, max(cells.searchsorted(cells[first_new] - TAIL_POOL), learnt) : first_new]
    earlier = np.sort(earlier[earlier == earlier])
    for stop in np.unique(weeks).tolist():
        week, pool = asked[weeks == stop], pool_before(stop)
        # Real counts have a heavier tail than the fitted one. Only what the new days have added
        # to it is put down to incidents.
        least = _ORDINARY * np.minimum(_share_surely(week, pool), _share_surely(week, fitted))
        if 2 * len(earlier) > TAIL_POOL:
            least = np.maximum(least, np.minimum(_share_above(week, earlier), _RARE))
        rarity[weeks == stop] = np.maximum(_find_rarity(week, pool), least)
    return rarity


def _share_above(asked: Floats, pool: Floats) -> Floats:
    return np.asarray((len(pool) - np.searchsorted(pool, asked, side="right")) / (len(pool) + 1))


def _share_surely(asked: Floats, pool: Floats) -> Floats:
    """In a short pool one score is a large share, and a single outage would hide all later ones."""
    filled = min(len(pool) / _POOL_SIZE, 1)
    return np.asarray(_share_above(asked, pool) * np.where(asked > _PLAIN_SCORE, filled, 1))


def _find_rarity(asked: Floats, pool: Floats) -> Floats:
    """Give the share of the sorted `pool` that is as high, or what a Pareto tail says if less.

    The tail is fitted to its median alone. It reaches past the highest score of a short record,
    and keeps a spell of true incidents from hiding each other.
    """
    counted = _share_above(asked, pool) + 0.6 / (len(pool) + 1)  # Between two ranks.
    # Regions that are nearly always empty say nothing about the tail.
    active = np.append(pool[pool > 0.5], [1, LEAST_SCORE])
    edge, middle = np.quantile(active, [1 - _TAIL, 1 - _TAIL / 2])
    # A short record is drawn to a tail that is a little heavier than a normal law's.
    weight, usual = len(active) / (len(active) + 200), 0.09 + 0.6 / edge**2
    slope = max(weight * np.log2(middle / edge) + (1 - weight) * usual, 0.05)
    fitted = _TAIL * len(active) / (len(pool) + 2) * np.maximum(asked / edge, 1) ** (-1 / slope)
    return np.where(asked > edge, np.minimum(fitted, counted), counted)


def join_episodes(candidates: NDArray[Any], rate: float, slots: int) -> NDArray[Any]:
    """Keep the candidates as rare as `rate`, join those that run on, and put the worst first."""
    kept = np.sort(candidates[candidates["rarity"] <= rate], order=["region", "kind", "start"])
    dead = kept[(kept["region"] == EVERYWHERE) & (kept["kind"] == DEAD)]
    begins = np.ones(len(kept), bool)
    line, stop, was_long = None, 0, False
    fields = kept[["region", "kind", "start", "stop"]].tolist()
    for at, (region, kind, start, end) in enumerate(fields):
        long = 3 * (end - start) >= slots
        # A change that takes up much of one day after another has only paused for the night.
        pause = slots - 1 if long and was_long and kind in (SURGE, DIP) else slots // 12
        begins[at] = (region, kind) != line or start > stop + pause or kind == SHIFT
        line, stop, was_long = (region, kind), end if begins[at] else max(stop, end), long
    if not len(kept):
        return kept
    firsts = np.flatnonzero(begins)
    episodes = kept[firsts]
    for name in ("stop", "score"):
        episodes[name] = np.maximum.reduceat(kept[name], firsts)
    for name in ("observed", "expected"):
        episodes[name][:, 1] = np.maximum.reduceat(kept[name][:, 1], firsts)
    # Runs of zeros are joined across a stray count, but with many they are a dip.
    observed, expected = (np.diff(episodes[name])[:, 0] for name in ("observed", "expected"))
    unsure = np.minimum.reduceat(kept["rarity"], firsts) > 0
    episodes["kind"][(episodes["kind"] == DEAD) & unsure & (observed > expected / 20)] = DIP

    # When everything was dead at once, a region is told only if it was dead for a day longer.
    told = np.ones(len(episodes), bool)
    for start, stop in dead[["start", "stop"]].tolist():
        inside = (episodes["start"] > start - slots) & (episodes["stop"] < stop + slots)
        inside &= (episodes["start"] < stop) & (episodes["stop"] > start)
        told &= ~(inside & (episodes["kind"] == DEAD) & (episodes["region"] != EVERYWHERE))
    episodes = episodes[told]
    return episodes[np.argsort(-episodes["score"], kind="stable")]
