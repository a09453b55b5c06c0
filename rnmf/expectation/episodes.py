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

_WEEK = 7
_POOL_DAYS, _POOL_SIZE = 91, 600
"""A new day is ranked among at least so many earlier days and region-days, as far as they go."""
_TAIL = 0.1
_TAIL_SLOPE = 0.18
"""The Pareto slope of the top tenth of scores in real counts, which a short record is drawn to."""


def rank_scores(asked: Floats, days: Integers, scores: Floats, causal: bool) -> Floats:
    """Give the rarity of scores on `days`, among regions x days of `scores` or the earlier ones."""
    if not causal:
        return _find_rarity(asked, scores, most_incidents=1)
    # The first weeks have little to go by, so their scores are higher than those of ordinary days.
    known = np.count_nonzero(scores == scores, axis=0)
    first = int(np.searchsorted(np.cumsum(known > 0), 3 * _WEEK, side="right"))
    cells, columns = np.append(0, np.cumsum(known)), np.append(0, np.cumsum(known > 0))
    rarity, weeks = np.empty(len(asked)), days - days % _WEEK
    for stop in np.unique(weeks).tolist():
        start = min(
            np.searchsorted(cells, cells[stop] - _POOL_SIZE),
            np.searchsorted(columns, columns[stop] - _POOL_DAYS),
        )
        pool = scores[:, max(int(start), min(first, stop // 2)) : stop]
        rarity[weeks == stop] = _find_rarity(asked[weeks == stop], pool, most_incidents=0.2)
    return rarity


def _find_rarity(asked: Floats, scores: Floats, most_incidents: float) -> Floats:
    """Give the share of `scores` that are as high, or what a Pareto tail says if that is less.

    The tail is fitted to its median alone. It reaches past the highest score of a short record,
    and keeps a spell of true incidents from hiding each other. `most_incidents` is the share of
    the higher scores that may be put down to those.
    """
    pool = np.sort(scores[scores == scores])
    higher = len(pool) - np.searchsorted(pool, asked, side="right")
    counted, least = (higher + 1) / (len(pool) + 1), (1 - most_incidents) * higher / (len(pool) + 1)
    edge, middle = np.quantile(pool, [1 - _TAIL, 1 - _TAIL / 2]) if len(pool) else (0, 0)
    edge, middle = max(edge, LEAST_SCORE), max(middle, LEAST_SCORE)
    weight = len(pool) / (len(pool) + 200)
    slope = max(weight * np.log2(middle / edge) + (1 - weight) * _TAIL_SLOPE, 0.1)
    fitted = _TAIL * np.maximum(asked / edge, 1) ** (-1 / slope)
    return np.where(asked > edge, np.clip(fitted, least, counted), counted)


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

    # When everything was dead at once, a region is told only if it was dead for a day longer.
    told = np.ones(len(episodes), bool)
    for start, stop in dead[["start", "stop"]].tolist():
        inside = (episodes["start"] > start - slots) & (episodes["stop"] < stop + slots)
        inside &= (episodes["start"] < stop) & (episodes["stop"] > start)
        told &= ~(inside & (episodes["kind"] == DEAD) & (episodes["region"] != EVERYWHERE))
    episodes = episodes[told]
    return episodes[np.argsort(-episodes["score"], kind="stable")]
