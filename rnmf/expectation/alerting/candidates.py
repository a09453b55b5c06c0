"""Everything in a history that may be an alert at some rate."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from rnmf.core.arrays import Floats
from rnmf.core.blas import serial_blas
from rnmf.expectation.alerting.episodes import (
    CANDIDATE,
    DEAD,
    DIP,
    LEAST_SCORE,
    SHIFT,
    SURGE,
    TAIL_POOL,
    rank_scores,
)
from rnmf.expectation.alerting.incidents import scan_days
from rnmf.expectation.alerting.silences import (
    LEAST_EVIDENCE,
    find_silences,
    find_silent_days,
    weigh_zeros,
)
from rnmf.expectation.history import History
from rnmf.expectation.levels import (
    add_slots,
    batch_regions,
    count_week,
    run_median,
    share_slots,
    steady_values,
    total_days,
)
from rnmf.expectation.shifts import EVERYWHERE, find_shifts, move_together
from rnmf.expectation.smoothing import DistinctLines
from rnmf.expectation.threads import map_threads, side_by_side

Candidates = NDArray[Any]
"""Records of `CANDIDATE`."""
_MANY_REGIONS, _RANKED_DAYS = 14, 119
"""So many days of so many regions are all that new days are ranked among, if they fill a pool."""
_LEAST_SHARED = 0.1
"""The sum over regions is so steady that a smaller change can be rare and still not matter."""


class Outage(NamedTuple):
    """A region's slots that are missing because they held only a dead sensor's `value`."""

    region: int
    start: int
    stop: int
    value: float
    """In counts."""


@serial_blas
def find_candidates(
    history: History, first_new: int | None = None, outages: Sequence[Outage] = ()
) -> Candidates:
    """With `first_new`, judge only the days from that column on, each from earlier days alone."""
    causal, slots = first_new is not None, history.counts.shape[1]
    # The day on which every sensor failed is then told once, like any other day of zeros.
    counts = _write_outages(history.counts, [each._replace(value=0) for each in outages])
    silent = find_silent_days(counts, history.step)
    live = history.with_counts(np.where(silent[:, None], np.nan, history.counts))
    started = np.logical_or.accumulate((counts > 0).any(1), axis=1)
    typical, known = steady_values(live, first_new), _mark_known(live, causal)
    counts = np.where(started[:, None] & known, counts, np.nan)

    lately = started[:, : first_new or 0] & ~np.isnan(history.counts[..., : first_new or 0]).all(1)
    regions = lately.sum(0)[::-1]
    enough = (np.cumsum(regions >= _MANY_REGIONS) > _RANKED_DAYS) & (np.cumsum(regions) > TAIL_POOL)
    skipped = int(np.count_nonzero(enough))
    (found, scores, expected), shared, shifts = side_by_side(
        lambda: _scan(counts, typical, silent, causal, history.neighbours, skipped),
        lambda: [_scan_total(counts, typical, silent, causal)] if len(counts) > 1 else [],
        lambda: list(_list_shifts(live, first_new)),
    )
    scores[:, :skipped] = np.nan
    scores[np.isnan(history.counts).all(1) | (started & (silent | ~known.any(1)))] = np.nan
    regions, starts, stops = np.array([each[:3] for each in outages], int).reshape(-1, 3).T
    found = np.append(found, _list(regions, DEAD, starts, stops, score=0, rarity=0))
    _add_amounts(found, _write_outages(history.counts, outages), expected)
    # An outage is certain, and as bad as so many zeros would be.
    told = found[len(found) - len(outages) :]
    each = np.diff(told["expected"])[:, 0] / (stops - starts)
    told["score"] = np.sqrt(2 * (stops - starts) * weigh_zeros(each, slots)).clip(LEAST_SCORE)
    found = np.concatenate([found, *shared])

    found = found[found["stop"] > (first_new or 0) * slots]
    unsure = np.isnan(found["rarity"])
    days = (found["stop"][unsure] - 1) // slots
    found["rarity"][unsure] = rank_scores(found["score"][unsure], days, scores, first_new)
    found = np.concatenate([found, *shifts])
    found["observed"] *= history.unit
    found["expected"] *= history.unit
    return found


def _mark_known(history: History, causal: bool) -> NDArray[np.bool_]:
    """Mark the cells whose region has a week of other days to go by, and whose slot has two."""
    cells = ~np.isnan(history.counts)
    seen, days = DistinctLines(cells), cells.any(1, keepdims=True)

    def count_others(marks: Any) -> Any:
        return (marks.cumsum(-1, np.int32) if causal else marks.sum(-1, keepdims=True)) - marks

    week = max(count_week(history.step), 3)
    slots = seen.spread(count_others(seen.lines) > 1)
    return np.asarray((count_others(days) >= week) & slots)


def _scan(
    counts: Floats,
    typical: Floats,
    silent: NDArray[np.bool_],
    causal: bool,
    neighbours: sparse.csr_array | None = None,
    skipped: int = 0,
) -> tuple[Candidates, Floats, Floats]:
    """Give the stretches and runs of zeros, each region-day's score, and the expected cells."""
    slots = counts.shape[1]
    live = np.where(silent[:, None], np.nan, counts)
    stretches, expected = scan_days(live, typical, causal, neighbours, skipped)
    runs = find_silences(counts, np.minimum(typical, expected, out=live), silent, causal)
    at = runs.region, (runs.stop - 1) // slots
    starts, stops = (each + slots * np.arange(counts.shape[2]) for each in stretches[1:])
    # A dip that lies mostly in a run of zeros is that run.
    shared = np.minimum(stops[at], runs.stop) - np.maximum(starts[at], runs.start)
    same = (stretches.score[at] < 0) & (2 * shared >= stops[at] - starts[at])
    run_scores = np.maximum(runs.score, -stretches.score[at] * same)
    scores = np.abs(stretches.score)
    scores[at[0][same], at[1][same]] = 0

    far = np.nonzero(scores >= LEAST_SCORE)
    kinds = np.where(stretches.score[far] > 0, SURGE, DIP)
    found = np.append(
        _list(far[0], kinds, starts[far], stops[far], scores[far]),
        _list(runs.region, DEAD, runs.start, runs.stop, run_scores),
    )
    np.maximum.at(scores, at, run_scores)
    return found, scores, expected


def _scan_total(
    counts: Floats, typical: Floats, silent: NDArray[np.bool_], causal: bool
) -> Candidates:
    """Scan the sum over regions, and keep what is not the doing of a few of them."""
    slots = counts.shape[1]
    empty = add_slots(counts).sum(0) == 0
    counted = ~np.isnan(counts) & (~silent | empty)[:, None]
    total, usual = (each.sum(0, where=counted, keepdims=True) for each in (counts, typical))
    total[:, ~counted.any(0)] = np.nan
    silent = (silent & counted.any(1)).any(0, keepdims=True)
    found, scores, expected = _scan(total, usual, silent, causal)
    found = np.append(found, _list_odd_totals(total[0], expected[0], scores[0], causal))
    _add_amounts(found, total, expected)
    shared = found["kind"] == DEAD
    amount, usual = (np.diff(found[name])[:, 0] for name in ("observed", "expected"))
    change = np.where(found["kind"] == SURGE, amount - usual, usual - amount)
    for at in np.flatnonzero(~shared & (change >= _LEAST_SHARED * usual)):
        day, start = divmod(int(found["start"][at]), slots)
        cells = np.s_[:, start : found["stop"][at] - day * slots, day]
        sums = (each[cells].sum(1, where=counted[cells]) for each in (counts, typical))
        shared[at] = move_together(*sums)
    found["region"] = EVERYWHERE
    return np.compress(shared, found)


def _list_odd_totals(counts: Floats, expected: Floats, scores: Floats, causal: bool) -> Candidates:
    """Give the whole days whose total is further out than their best stretch has scored.

    Holidays and storms are so common in the sum over regions that they widen its covariance. The
    median departure is not moved by them.
    """
    slots, due = len(counts), expected.sum(0)
    ratios = np.log((np.nansum(counts, axis=0) + 1) / (due + 1))
    ratios[(counts == counts).mean(0) < 0.5] = np.nan
    spread = 1.5 * run_median(np.abs(ratios), 91, causal)
    totals = ratios / np.hypot(spread, np.sqrt(1 / (due + 1)) + 0.01)
    lively = (np.nansum(counts, axis=0) > 0) & (np.cumsum(ratios == ratios) > 14 * causal)
    days = np.flatnonzero(lively & (np.abs(totals) > np.maximum(scores, LEAST_SCORE)))
    kinds = np.where(totals[days] > 0, SURGE, DIP)
    return _list(0 * days, kinds, days * slots, (days + 1) * slots, np.abs(totals[days]))


def _list_shifts(history: History, first_new: int | None) -> Iterator[Candidates]:
    counts, slots = history.counts, history.counts.shape[1]
    totals, coverage = total_days(counts, share_slots(counts[:, :, :first_new]))
    for shift in find_shifts(totals, history.step, hindsight=first_new is None):
        if shift.confirmed >= (first_new or 0):
            where = slice(None) if shift.region == EVERYWHERE else [shift.region]
            days = slice(shift.day, shift.confirmed + 1)
            ends = [days.start * slots], [days.stop * slots]
            found = _list([shift.region], SHIFT, *ends, score=shift.score, rarity=0)
            seen = coverage[where, days]
            found["observed"][0, 1] = np.nansum(counts[where, :, days], dtype=float)
            # A region with no weeks before it is taken to have stayed as it is.
            before = np.where(np.isnan(shift.before), totals[where, days], shift.before)
            found["expected"][0, 1] = np.nansum(before * seen, dtype=float)
            yield found


def _list(
    region: Any, kind: Any, start: Any, stop: Any, score: Any, rarity: float = np.nan
) -> Candidates:
    found = np.zeros(len(region), CANDIDATE)
    found["region"], found["kind"], found["start"], found["stop"] = region, kind, start, stop
    found["score"], found["rarity"] = score, rarity
    return found


def _add_amounts(found: Candidates, observed: Floats, expected: Floats) -> None:
    """Set the running sums over the observed cells, and call a dip to nothing dead."""
    (_, slots, days), order = observed.shape, np.argsort(found["region"], kind="stable")
    regions, every_end = found["region"][order], np.stack([found["start"], found["stop"]], axis=1)
    earlier = np.tri(slots + 1, slots, -1)  # In doubles, so that a run of zeros adds up to 0.

    def add_up(at: slice) -> None:
        lines = order[slice(*regions.searchsorted([at.start, at.stop]))]
        ends, region = every_end[lines], found["region"][lines, None] - at.start
        day, missing = np.minimum(ends // slots, days - 1), np.isnan(observed[at])
        for name, cells in (("observed", observed), ("expected", expected)):
            within = earlier @ np.where(missing, 0, cells[at])
            before = within[:, -1].cumsum(1) - within[:, -1]
            found[name][lines] = before[region, day] + within[region, ends - day * slots, day]

    map_threads(add_up, batch_regions(observed, 2 * observed[0].size))
    counted, due = (np.diff(found[name])[:, 0] for name in ("observed", "expected"))
    nothing = (counted == 0) & (due >= LEAST_EVIDENCE)
    found["kind"][nothing & (found["kind"] == DIP)] = DEAD


def _write_outages(counts: Floats, outages: Sequence[Outage]) -> Floats:
    written = counts.copy() if outages else counts
    for region, start, stop, value in outages:
        days, slots = np.divmod(np.arange(start, stop), counts.shape[1])
        written[region, slots, days] = np.nan_to_num(counts[region, slots, days], nan=value)
    return written
