"""Every cell's expected value and spread, and the errors from which its interval is sized."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from rnmf.core.arrays import Arrays, Floats, Integers
from rnmf.core.blas import serial_blas
from rnmf.expectation.filling.blend import Blend, square_roots
from rnmf.expectation.filling.errors import Bias, Scaling, find_noise
from rnmf.expectation.filling.evidence import (
    ROOT_OFFSET,
    Evidence,
    Start,
    find_start,
    gather_evidence,
)
from rnmf.expectation.filling.hiding import Mask, count_runs, find_remoteness, imitate_gaps
from rnmf.expectation.filling.kriging import leave_out_cells
from rnmf.expectation.filling.lost_days import find_lost_days, leave_out_days, measure_errors
from rnmf.expectation.filling.named_days import name_days, plan_named_days
from rnmf.expectation.history import History
from rnmf.expectation.intervals import bounds, calibrate, find_table, name_table, round_inwards
from rnmf.expectation.regression import MOST_REGIONS, split_regions
from rnmf.expectation.threads import map_threads, side_by_side

LEAST_DAYS = 3
LEAST_CELLS = 20
"""With fewer observed, no error can be learnt."""
_BLOCK_CELLS = 4_000_000
_ENOUGH_HIDDEN = 20_000
_MOST_CHECKED = 150_000
_MOST_CHECKED_BY_DAY = 60_000
_MOST_WORK = 300_000
"""Cells in all passes over hidden cells, after which no further pass starts."""
_LEAST_WORK = 30_000
_MOST_DRAWS = 40
_TRIAL_CELLS = 300_000
_LEAST_REGIONS = 12
"""Cells are hidden in so many cells or regions, whichever is more."""
_CELLS_BY_REGION = 50
_IN_RUN = 1.05
"""How much larger the errors are on a lost day beside another."""
_DRIFT = 0.2
"""Deep inside gaps longer than any that were hidden, errors grow by this power of the depth."""


class _Errors(NamedTuple):
    """Estimates of cells whose counts are known."""

    expected: Floats
    observed: Floats
    spread: Floats


class _Trials(NamedTuple):
    """Cells that were hidden and estimated."""

    evidence: Evidence
    places: Integers
    runs: float


class _Learnt(NamedTuple):
    """What the hidden cells taught, and its errors on them."""

    blend: Blend
    bias: Bias
    scaling: Scaling
    errors: _Errors


class _Block(NamedTuple):
    expected: Floats
    spread: Floats
    roots: Floats
    errors: dict[str, _Errors]
    """Those that size the intervals of a "gap" and of a "lost day", where they are known."""


def has_enough(history: History) -> bool:
    seen = ~np.isnan(history.counts)
    return bool(seen.any((0, 1)).sum() >= LEAST_DAYS and seen.sum() >= LEAST_CELLS)


@serial_blas
def estimate_gaps(history: History, wanted: Mask) -> Arrays:
    """Estimate the missing cells in the slots x days that `wanted` marks.

    `expected` and `spread` have the history's shape and unit. Both are NaN for a region or a slot
    that was never observed. `read_estimates` turns them into intervals.
    """
    missing, errors = np.isnan(history.counts), defaultdict(list)
    expected, lost = np.full(missing.shape, np.nan, np.float32), np.zeros(missing.shape[::2], bool)
    empty = ~missing.all((1, 2)) & ~(history.counts > 0).any((1, 2))
    expected[np.ix_(empty, ~missing.all((0, 2)))] = 0
    spread, roots, unsized = expected.copy(), np.sqrt(history.counts + ROOT_OFFSET), False
    for cells, block in _split_blocks(history):
        if (gaps := missing[cells]).any():
            lost[cells[0].ravel()] = days = find_lost_days(gaps)
            gaps &= wanted[cells[1].ravel()]
            expected[cells], spread[cells], roots[cells], found = _estimate_block(block, gaps, days)
            for kind, each in found.items():
                errors[kind].append(each)
            unsized |= "gap" not in found and bool((gaps & ~days).any())
    estimates = {"expected": expected, "spread": spread, "roots": roots, "gap": missing}
    estimates |= {"lost": lost, "unit": np.array(history.unit), "whole": np.array(history.whole)}
    for table in map_threads(lambda kind: _tabulate(kind, errors[kind]), errors):
        estimates |= table
    # Where nothing could be hidden, the observed cells' errors are all that is known.
    return add_observed(history, estimates) if unsized or not errors else estimates


def lacks_observed(estimates: Arrays) -> bool:
    return "roots" in estimates


@serial_blas
def add_observed(history: History, estimates: Arrays) -> Arrays:
    """Complete the estimates of the gaps with each observed cell's, from all the other cells."""
    if not lacks_observed(estimates):
        return estimates
    found, errors = {name: each.copy() for name, each in estimates.items() if name != "roots"}, []
    for cells, block in _split_blocks(history):
        gaps = np.isnan(block.counts)
        left_out = square_roots(leave_out_cells(estimates["roots"][cells], gaps, block))
        expected, spread, checked = _correct_observed(left_out, block.counts)
        for name, values in (("expected", expected), ("spread", spread)):
            found[name][cells] = np.where(np.isnan(known := found[name][cells]), values, known)
        errors.append(checked)
    errors = errors or [_Errors(np.zeros(1), np.zeros(1), np.ones(1))]
    return _tabulate("gap", errors) | _tabulate("observed", errors) | found


def read_estimates(
    estimates: Arrays, cells: tuple[int, Integers, Integers], level: float | None
) -> tuple[Floats, Floats, Floats]:
    """Give the expected value, low and high of a region's slots and days, in the data's units.

    With no `level`, the bounds are NaN.
    """
    expected, spread = (
        estimates[name][cells].astype(np.float64) for name in ("expected", "spread")
    )
    low, high = np.where((spread == 0) & bool(level), [expected, expected], np.nan)
    gap, lost = estimates["gap"][cells], estimates["lost"][cells[0], cells[2]]
    for kind, chosen in (("lost day", lost), ("gap", gap & ~lost), ("observed", ~gap)):
        if level and chosen.any() and (table := find_table(estimates, kind)):
            low[chosen], high[chosen] = bounds(table, expected[chosen], spread[chosen], level)
    if estimates["whole"]:
        low, high = round_inwards(low, high, expected)
    unit = float(estimates["unit"])
    return expected * unit, low * unit, high * unit


def _tabulate(kind: str, errors: list[_Errors]) -> Arrays:
    return name_table(calibrate(*map(np.concatenate, zip(*errors, strict=True))), kind)


def _split_blocks(history: History) -> Iterator[tuple[tuple[Integers, ...], History]]:
    """Give the regions that have counts in blocks of bounded size, and each block's index."""
    active = np.flatnonzero((history.counts > 0).any((1, 2)))
    slots = np.flatnonzero(~np.isnan(history.counts).all((0, 2)))
    graph = None if history.neighbours is None else history.neighbours[active][:, active]
    most = min(max(_BLOCK_CELLS // history.counts[0].size, 30), MOST_REGIONS)
    for members in split_regions(len(active), graph, most) if len(active) else ():
        block = _take_regions(history, active[members])
        yield np.ix_(active[members], slots), block.with_counts(block.counts.take(slots, 1))


def _take_regions(history: History, regions: Integers) -> History:
    graph = None if history.neighbours is None else history.neighbours[regions][:, regions]
    return replace(history, counts=history.counts[regions], neighbours=graph)


def _choose_regions(history: History) -> Integers:
    """Give regions of every size, enough to learn the errors from."""
    by_size = np.argsort(-np.fmax(history.counts, 0).sum((1, 2)))
    count, size = len(by_size), history.counts[0].size
    # Where regions are many for their cells, the regressions on fewer would err differently.
    if size > _CELLS_BY_REGION * count:
        count = min(max(_TRIAL_CELLS // size, _LEAST_REGIONS), count)
    return np.sort(by_size[np.arange(count) * len(by_size) // count])


def _estimate_block(history: History, gaps: Mask, lost: Mask) -> _Block:
    """Estimate these gaps. Those on the `lost` days have a way of their own."""
    missing, others = np.isnan(history.counts), gaps & ~lost
    rounds, places = int(np.clip(30 * missing.mean() - 2, 2, 12)), np.flatnonzero(others)
    expected, spread = (np.full(gaps.shape, np.nan, np.float32) for _ in range(2))
    errors = {}

    def fill_lost_days(start: Start) -> Floats:
        left_out, at = leave_out_days(history, start.roots), np.flatnonzero(gaps & lost)
        expected.flat[at], spread.flat[at], errors["lost day"] = _correct_days(
            history, left_out, at
        )
        return np.where(missing, left_out, start.roots)

    def gather() -> tuple[Evidence | None, Floats]:
        start = find_start(history)
        if not len(places):
            return None, fill_lost_days(start) if (gaps & lost).any() else start.roots
        if not (gaps & lost).any():
            return gather_evidence(history, start, places, rounds)
        left_out, (evidence, roots) = side_by_side(
            partial(fill_lost_days, start), partial(gather_evidence, history, start, places, rounds)
        )
        return evidence, np.where(lost, left_out, roots)

    (evidence, roots), learnt, adjust_named_days = side_by_side(
        gather, lambda: _learn(history, others, rounds), lambda: plan_named_days(history)
    )
    if evidence and learnt:
        guesses, measures = learnt.blend.predict(evidence)
        guesses, errors["gap"] = learnt.bias.remove(guesses), learnt.errors
        expected.put(places, guesses)
        spread.put(places, learnt.scaling.spread(measures, guesses))
    spread *= np.maximum(find_remoteness(missing), 1)[:, None] ** _DRIFT
    adjust_named_days(expected, spread)
    return _Block(expected, spread, roots, errors)


def _learn(history: History, gaps: Mask, rounds: int) -> _Learnt | None:
    rng = np.random.default_rng(0)
    if not (gaps.any() and (trials := _hide_and_estimate(history, gaps, rounds, rng))):
        return None
    observed = history.counts.take(trials.places)
    blend = Blend.fit(trials.evidence, observed, trials.runs, rng)
    guesses, measures = blend.predict(trials.evidence)
    bias = Bias.fit(guesses, observed, np.unravel_index(trials.places, gaps.shape)[::2])
    guesses = bias.remove(guesses)
    scaling = Scaling.fit(measures, guesses, observed)
    errors = _Errors(guesses, observed, scaling.spread(measures, guesses))
    return _Learnt(blend, bias, scaling, errors)


def _correct_days(
    history: History, left_out: Floats, places: Integers
) -> tuple[Floats, Floats, _Errors]:
    """Give unbiased values and spreads at `places`, from the errors on the observed days."""
    guesses, seen = square_roots(left_out), ~np.isnan(history.counts)
    # A lost holiday is filled in its own way, so the observed ones must not widen other days.
    lost = np.asarray(~seen.any((0, 1)))
    beside = np.convolve(lost, [1, 0, 1], "same") > 0
    # Nor do the days beside a lost one show their errors, since its estimate was made from them.
    ordinary = seen & (name_days(history) == "") & ~beside
    checked = np.flatnonzero(ordinary if 2 * ordinary.sum() > seen.sum() else seen)
    if len(checked) > _MOST_CHECKED_BY_DAY:
        checked = np.sort(np.random.default_rng(0).choice(checked, _MOST_CHECKED_BY_DAY))
    observed, measures = history.counts.take(checked), measure_errors(history, guesses)
    bias = Bias.fit(guesses.take(checked), observed, [])

    def read(places: Integers) -> tuple[Floats, Floats]:
        at = np.unravel_index(places, seen.shape)
        table = np.column_stack([np.broadcast_to(each, seen.shape)[at] for each in measures])
        return table, bias.remove(guesses[at])

    known, asked = read(checked), read(places)
    scaling = Scaling.fit(*known, observed)
    spread = scaling.spread(*asked) * np.where(beside, _IN_RUN, 1)[places % len(lost)]
    # An observed day has helped to learn its own estimate, the more the fewer cells a day has.
    spread *= 1 + 0.1 * seen[..., 0].size ** -0.25
    return asked[1], spread, _Errors(known[1], observed, scaling.spread(*known))


def _hide_and_estimate(
    history: History, gaps: Mask, rounds: int, rng: np.random.Generator
) -> _Trials | None:
    """Hide cells in the shapes of these gaps, again and again until there are enough."""
    chosen = _choose_regions(history)
    size = history.counts[0].size
    history = _take_regions(history, chosen)
    seen, parts, places, runs = ~np.isnan(history.counts), [], [], 0.0
    for _ in range(_MOST_DRAWS):
        drawn = imitate_gaps(gaps, len(chosen), rng)
        hidden = np.flatnonzero(drawn & seen)
        if not 0 < len(hidden) < seen.sum() / 2:
            continue
        if len(hidden) > _MOST_CHECKED:
            hidden = hidden[rng.random(len(hidden)) < _MOST_CHECKED / len(hidden)]
        without = history.with_counts(np.where(drawn, np.nan, history.counts))
        parts.append(gather_evidence(without, find_start(without), hidden, rounds)[0])
        places.append(chosen[hidden // size] * size + hidden % size)
        found, runs = sum(map(len, places)), runs + min(count_runs(drawn), len(hidden))
        if found >= _ENOUGH_HIDDEN or (len(parts) * max(seen.size, _LEAST_WORK) >= _MOST_WORK):
            break
    if not parts:
        return None
    evidence = Evidence(*map(np.concatenate, zip(*parts, strict=True)))
    return _Trials(evidence, np.concatenate(places), runs)


def _correct_observed(left_out: Floats, counts: Floats) -> tuple[Floats, Floats, _Errors]:
    """Make the kriged values unbiased, and size their spread by region and slot."""
    seen = ~np.isnan(counts)
    places = np.flatnonzero(seen)
    if len(places) > _MOST_CHECKED:
        places = np.random.default_rng(0).choice(places, _MOST_CHECKED)
    observed = counts.take(places)
    days = places % counts.shape[2]
    expected = Bias.fit(left_out.take(places), observed, [days]).remove(left_out)
    spread = find_noise(expected)
    sizes = np.where(seen, np.minimum(np.abs(counts - expected) / spread, 10), 0)
    usual = (sizes.sum((1, 2)) + 1) / (seen.sum((1, 2)) + 2)
    by_slot = (sizes.sum(2) + 20 * usual[:, None]) / (seen.sum(2) + 20)
    spread *= by_slot[..., None].astype(np.float32)
    return expected, spread, _Errors(expected.take(places), observed, spread.take(places))
