"""Every cell's expected value and spread, and the errors from which its interval is sized."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from rnmf.core.arrays import Arrays, Floats, Integers
from rnmf.core.blas import serial_blas
from rnmf.expectation.filling.blend import Blend, square_roots
from rnmf.expectation.filling.errors import Bias, Scaling, find_noise
from rnmf.expectation.filling.evidence import ROOT_OFFSET, Evidence, gather_evidence
from rnmf.expectation.filling.hiding import Mask, count_runs, find_remoteness, imitate_gaps
from rnmf.expectation.filling.kriging import leave_out_cells
from rnmf.expectation.filling.named_days import adjust_named_days
from rnmf.expectation.history import History
from rnmf.expectation.intervals import bounds, calibrate, find_table, name_table, round_inwards
from rnmf.expectation.regression import MOST_REGIONS, split_regions

LEAST_DAYS = 3
LEAST_CELLS = 20
"""With fewer observed, no error can be learnt."""
_BLOCK_CELLS = 4_000_000
_ENOUGH_HIDDEN = 20_000
_MOST_CHECKED = 150_000
_MOST_WORK = 300_000
"""Cells in all passes over hidden cells, after which no further pass starts."""
_LEAST_WORK = 30_000
_MOST_DRAWS = 40
_TRIAL_CELLS = 400_000
_LEAST_REGIONS = 12
"""Cells are hidden in so many cells or regions, whichever is more."""
_CELLS_BY_REGION = 50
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


def has_enough(history: History) -> bool:
    seen = ~np.isnan(history.counts)
    return bool(seen.any((0, 1)).sum() >= LEAST_DAYS and seen.sum() >= LEAST_CELLS)


@serial_blas
def estimate_gaps(history: History, wanted: Mask) -> Arrays:
    """Estimate the missing cells in the slots x days that `wanted` marks.

    `expected` and `spread` have the history's shape and unit. Both are NaN for a region or a slot
    that was never observed. `read_estimates` turns them into intervals.
    """
    missing, errors = np.isnan(history.counts), []
    expected = np.full(missing.shape, np.nan, np.float32)
    empty = ~missing.all((1, 2)) & ~(history.counts > 0).any((1, 2))
    expected[np.ix_(empty, ~missing.all((0, 2)))] = 0
    spread, roots, unsized = expected.copy(), np.sqrt(history.counts + ROOT_OFFSET), False
    for cells, block in _split_blocks(history):
        if (gaps := missing[cells]).any():
            gaps &= wanted[cells[1].ravel()]
            expected[cells], spread[cells], roots[cells], found = _estimate_block(block, gaps)
            errors += [found] if found else []
            unsized |= not found and bool(gaps.any())
    estimates = {"expected": expected, "spread": spread, "roots": roots, "gap": missing}
    estimates |= {"unit": np.array(history.unit), "whole": np.array(history.whole)}
    # Where nothing could be hidden, the observed cells' errors are all that is known.
    if errors:
        estimates |= _tabulate("gap", errors)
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
        gaps = np.isnan(block.counts).astype(np.float32)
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
    (low, high), gap = np.full((2, *expected.shape), np.nan), estimates["gap"][cells]
    for kind, chosen in (("gap", gap), ("observed", ~gap)):
        if level and chosen.any():
            table = find_table(estimates, kind)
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


def _estimate_block(history: History, gaps: Mask) -> tuple[Floats, Floats, Floats, _Errors | None]:
    """Give these gaps' expected values and spreads, all roots, and the errors on hidden cells."""
    rng, missing = np.random.default_rng(0), np.isnan(history.counts)
    rounds, places = int(np.clip(30 * missing.mean() - 2, 2, 12)), np.flatnonzero(gaps)
    evidence, roots = gather_evidence(history, places, rounds)
    expected, spread = (np.full(gaps.shape, np.nan, np.float32) for _ in range(2))
    if not (len(places) and (trials := _hide_and_estimate(history, gaps, rounds, rng))):
        return expected, spread, roots, None
    observed = history.counts.take(trials.places)
    blend = Blend.fit(trials.evidence, observed, trials.runs, rng)
    guesses, measures = blend.predict(trials.evidence)
    bias = Bias.fit(guesses, observed, np.unravel_index(trials.places, gaps.shape)[::2])
    guesses = bias.remove(guesses)
    scaling = Scaling.fit(measures, guesses, observed)
    errors = _Errors(guesses, observed, scaling.spread(measures, guesses))
    guesses, measures = blend.predict(evidence)
    guesses = bias.remove(guesses)
    expected.put(places, guesses)
    spread.put(places, scaling.spread(measures, guesses))
    spread *= np.maximum(find_remoteness(missing), 1)[:, None] ** _DRIFT
    adjust_named_days(history, expected, spread)
    return expected, spread, roots, errors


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
        parts.append(gather_evidence(without, hidden, rounds)[0])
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
