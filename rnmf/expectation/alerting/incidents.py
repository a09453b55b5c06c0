"""The stretch of each region's day that lies furthest from what was expected.

Residuals are taken between square roots, in which chance adds the same variance to any count. What
the other regions' residuals predict is taken off. The rest is matched against a change by one
factor over every stretch of slots, and against smooth swells, by generalised least squares: with
x the day's residuals, C their covariance and s the change, t = s' C^-1 x / sqrt(s' C^-1 s). So a
region that often has slow days or busy evenings needs more of them for the same score.

Whatever is learnt for a block of days comes from the other blocks, or only the earlier ones.
"""

from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from scipy import sparse

from rnmf.core.arrays import Floats, Integers
from rnmf.core.steps import steps
from rnmf.expectation.alerting.courses import Courses, list_courses
from rnmf.expectation.levels import batch_regions, take_median, weigh_slots
from rnmf.expectation.regression import regress_on_others, split_regions
from rnmf.expectation.smoothing import smooth_days
from rnmf.expectation.threads import map_threads

MOST_SLOTS = 48
"""In a day. Finer slots are added up first, since the cost grows with the square of this."""
_CHANCE = 0.25
"""The variance of the root of a Poisson count."""
_CLIP = 3.5
"""In standard deviations. A residual teaches no more than one of this size."""
_FIRST_BLOCKS = (0, 4, 7, 14, 21, 28, 42, 56, 70)
_BLOCK_DAYS = 28
_DIP_GAIN = 0.22
_NOTABLE = 2.7
_FEWEST_SHARING = 5
_MEMORY = 280
"""In days."""


class Stretches(NamedTuple):
    """Regions x days of each. A score is negative for a dip."""

    score: Floats
    start: Integers
    stop: Integers


@dataclass(frozen=True)
class _Blocks:
    """The days in blocks, which later days do not move. They are short while little is known."""

    days: int
    causal: bool
    skipped: int
    """So many of the first days are learnt from, and need no score."""

    @cached_property
    def starts(self) -> Integers:
        if not self.causal and self.days > 6 * _BLOCK_DAYS:
            return np.arange(0, self.days, _BLOCK_DAYS * (1 + (self.days > 10 * _BLOCK_DAYS)))
        starts = np.append(_FIRST_BLOCKS, np.arange(3 * _BLOCK_DAYS, self.days, _BLOCK_DAYS))
        return starts[starts < self.days]

    @cached_property
    def spans(self) -> list[slice]:
        return [slice(*ends) for ends in pairwise([*self.starts.tolist(), self.days])]

    def pool(self, sums: Floats) -> Floats:
        """Give each block, on the last axis, the sums of those that it may learn from."""
        width = max(int(np.diff(self.starts).max(initial=0)), _BLOCK_DAYS)
        return smooth_days(sums, _MEMORY / width, causal=self.causal, own=False)

    def pool_days(self, values: Floats) -> Floats:
        return self.pool(np.add.reduceat(values, self.starts, axis=-1))

    def repeat(self, values: Floats) -> Floats:
        return np.repeat(values, np.diff(self.starts, append=self.days), axis=-1)


def scan_days(
    counts: Floats,
    typical: Floats,
    causal: bool,
    neighbours: sparse.csr_array | None = None,
    skipped: int = 0,
) -> tuple[Stretches, Floats]:
    """Give the worst stretches, and what each cell should have held given the other regions.

    Both arrays are regions x slots x days. With `causal`, no day has a say in an earlier one.
    The first `skipped` days may get no score.
    """
    regions, slots, days = counts.shape
    blocks, width = _Blocks(days, causal, skipped), -(-slots // MOST_SLOTS)
    found = Stretches(*(np.zeros((regions, days), kind) for kind in (np.float32, int, int)))
    expected = np.empty_like(typical)
    for group in steps(list(split_regions(regions, neighbours)), "looking for alerts"):
        at = slice(None) if len(group) == regions else group  # A slice saves copying.
        observed, due = counts[at], typical[at]
        seen = ~np.isnan(observed)
        parts = [np.fmax(observed, 0), due * seen, seen.astype(np.float32)]
        if width > 1:
            parts = [np.add.reduceat(part, np.arange(0, slots, width), axis=1) for part in parts]
            np.minimum(parts[2], 1, out=parts[2])
        stretches, factor = _scan_group(parts[0], parts[1], parts[2], blocks)
        expected[at] = due * (factor.repeat(width, 1)[:, :slots] if width > 1 else factor)
        for whole, part in zip(found, stretches, strict=True):
            whole[group] = part
    return Stretches(
        found.score, found.start * width, np.minimum(found.stop * width, slots)
    ), expected


def _scan_group(
    counts: Floats, typical: Floats, seen: Floats, blocks: _Blocks
) -> tuple[Stretches, Floats]:
    def take_roots(at: slice) -> tuple[Floats, Floats, Floats, Floats]:
        # The second root is the mean of the first under a Poisson law.
        roots, usual = np.sqrt(counts[at] + 0.375), typical[at]
        due = np.sqrt(usual + 0.125 + 0.25 * np.exp(-1.2 * np.minimum(usual, 30)))
        alone = (roots - due) * seen[at]
        return roots, due, alone, _estimate_spread(alone, usual, seen[at], blocks)

    def follow_others(at: slice) -> None:
        expected[at], residuals[at] = (
            typical[at] * np.square(moved[at] / due[at]),
            (roots[at] - moved[at]) * seen[at],
        )
        spread[at] = _estimate_spread(residuals[at], expected[at], seen[at], blocks)

    batches = batch_regions(counts)
    roots, due, alone, spread = map(
        np.concatenate, zip(*map_threads(take_roots, batches), strict=True)
    )
    expected, residuals = typical, alone
    if len(counts) > 1:
        moved = np.maximum(due + spread * _predict(alone / spread, seen * (typical > 2), blocks), 0)
        moved *= _find_shared_factor(roots, moved, seen)
        expected, residuals = np.empty_like(typical), np.empty_like(alone)
        map_threads(follow_others, batches)
    spread *= _estimate_unrest(residuals / spread, seen, blocks)[:, None]

    def match(at: slice) -> Stretches:
        unit, change = spread[at], np.sqrt(expected[at] + 0.125)
        scaled = residuals[at] / unit, alone[at] / unit, change / unit
        return _match(*scaled, expected[at], seen[at], blocks=blocks)

    size = counts.shape[1] ** 2 * max(len(blocks.starts), _BLOCK_DAYS)
    found = map_threads(match, batch_regions(counts, size // 3))
    stretches = Stretches(*map(np.concatenate, zip(*found, strict=True)))
    return stretches, (expected + 1e-6) / (typical + 1e-6)


def _estimate_spread(residuals: Floats, expected: Floats, seen: Floats, blocks: _Blocks) -> Floats:
    """Fit variance = chance + c x expected, with one c for each region, slot and block."""
    near, squares = weigh_slots(residuals.shape[1], hours=0.5), np.square(residuals)
    variance = _CHANCE + 0.005 * expected
    for _ in range(2):
        weights = seen * expected / np.square(variance)
        excess = np.minimum(squares, _CLIP**2 * variance) - _CHANCE
        above, below = (near @ blocks.pool_days(weights * each) for each in (excess, expected))
        variance = _CHANCE + expected * blocks.repeat(np.maximum((above + 1) / (below + 100), 1e-4))
    return np.sqrt(variance)


def _predict(residuals: Floats, busy: Floats, blocks: _Blocks) -> Floats:
    """Regress on the other regions, apart for the slow and the quick part of the day's course."""
    regions, slots, _ = residuals.shape
    # One region's incident must not pass to the others, while a day that is odd everywhere must.
    common = (np.minimum(np.square(residuals), 25) * busy).sum(0) / (busy.sum(0) + 1)
    limit = 4 * np.sqrt(np.maximum(common, 1))
    clipped = np.clip(residuals, -limit, limit)
    slow = weigh_slots(slots, hours=1) @ clipped
    samples = slots * blocks.pool_days(np.sign(busy.sum(axis=(0, 1))))
    active = blocks.pool_days(busy.sum(axis=(0, 1))) / (samples + 1)

    def regress(part: Floats) -> Floats:
        predicted = np.empty_like(part)
        lines = [part[:, :, span].reshape(regions, -1) for span in blocks.spans]
        grams = blocks.pool(np.stack([line @ line.T for line in lines], axis=-1))
        for at, (span, line) in enumerate(zip(blocks.spans, lines, strict=True)):
            ridge = 0.05 + 4 * (active[at] + 1) / (samples[at] + 1)
            others = regress_on_others(grams[..., at], ridge) @ line
            predicted[:, :, span] = others.reshape(regions, slots, -1)
        return predicted

    return np.asarray(sum(map_threads(regress, (slow, clipped - slow) if slots > 1 else (slow,))))


def _find_shared_factor(roots: Floats, due: Floats, seen: Floats) -> Floats:
    """Give each day's factor on `due` that most regions still share.

    A regression that was learnt on calm days takes off too little of a day that is odd everywhere.
    """
    above, below = (np.einsum("rsd,rsd,rsd->dr", each, due, seen) for each in (roots, due))
    busy = below > 50 + roots.shape[1]
    changes = np.where(busy, above / (below + 1e-6) - 1, np.nan)
    middle, regions = take_median(changes), busy.sum(1)
    chance = 0.01 + 4 * take_median(np.abs(changes - middle[:, None])) / np.sqrt(regions + 1e-6)
    shared = (np.abs(middle) > chance) & (regions >= _FEWEST_SHARING)
    return np.where(shared, 1 + middle, np.float32(1))


def _estimate_unrest(residuals: Floats, seen: Floats, blocks: _Blocks) -> Floats:
    """Give regions x days of factors on the spread, for restless weeks and days odd everywhere."""
    slots = residuals.shape[1]
    squares, cells = np.minimum(np.square(residuals), _CLIP**2).sum(1), seen.sum(1)
    usual = blocks.repeat((blocks.pool_days(squares) + slots) / (blocks.pool_days(cells) + slots))
    squares /= usual
    prior = 3 * slots + 10
    lately, count = (smooth_days(each, 10, 1, blocks.causal, False) for each in (squares, cells))
    unrest = np.maximum((lately + prior) / (count + prior), 0.6)
    # A geometric mean over regions, drawn towards 1 so that a few regions cannot hide themselves.
    weights = np.minimum(usual, 1) * cells / slots
    logs = weights * np.log((squares / unrest + 2) / (cells + 2))
    everywhere = np.exp((logs.sum(0) - logs) / (weights.sum(0) - weights + 2))
    return np.asarray(np.sqrt(unrest * np.maximum(everywhere, 0.7)))


def _match(
    residuals: Floats, alone: Floats, change: Floats, expected: Floats, seen: Floats, *,
    blocks: _Blocks,
) -> Stretches:  # fmt: skip
    """Find each day's best stretch. `change` is what doubling the root would add to a residual."""
    regions, slots, days = residuals.shape
    courses = list_courses(slots)
    widths = courses.widths
    # A single slot is far out by chance more often than a normal law allows.
    doubt = widths / (widths + slots / 48)
    covariances = _estimate_covariances(residuals, expected, seen, blocks)
    shapes = (blocks.pool_days(change * seen) + 1) / (blocks.pool_days(seen) + 1)
    found = Stretches(*(np.zeros((regions, days), kind) for kind in (np.float32, int, int)))
    for at, span in enumerate(blocks.spans):
        if span.stop <= blocks.skipped:
            continue
        precision = np.linalg.inv(covariances[at])
        day, shape = residuals[:, :, span].transpose(0, 2, 1), shapes[..., at]
        weighed = day @ precision
        matched = (weighed * shape[:, None]).reshape(-1, slots) @ courses.heights
        matched = matched.reshape(regions, -1, len(widths))
        matched *= np.sqrt(doubt / courses.measure(precision, shape))[:, None]
        score, told = _choose_course(matched, day, alone[:, :, span].transpose(0, 2, 1), courses)
        found.start[:, span], found.stop[:, span] = courses.starts[told], courses.stops[told]

        # A day that is restless outside the stretch counts for less, as under a Student law.
        rest = np.maximum((weighed * day).sum(2) - np.square(score), 0)
        prior = slots / 2 + 4
        rest = (rest + prior) / (seen[:, :, span].sum(1) - 1 + prior)
        found.score[:, span] = score / np.sqrt(np.clip(rest, 1, 3))
    # Where counts vary by more than chance they vary by factors, and roots understate a fall.
    chance = _CHANCE * np.square(change).sum(1) / (expected + 0.125).sum(1)
    found.score[:] *= 1 + _DIP_GAIN * (1 - chance) * (found.score < 0)
    return found


def _choose_course(
    matched: Floats, days: Floats, alone: Floats, courses: Courses
) -> tuple[Floats, Integers]:
    """Give each day's score and stretch. The arrays are regions x days x courses, or x slots.

    A stretch must itself depart that way, with the other regions' say and without it.
    """
    alone, best = alone - days / 3, np.abs(matched).argmax(2)
    score, means = np.take_along_axis(matched, best[..., None], 2)[..., 0], courses.means.T[best]
    plain, own = (np.einsum("rds,rds->rd", each, means) for each in (days, alone))
    # Only the days that may become alerts are worth a second choice.
    far = np.abs(score) > _NOTABLE
    score *= np.minimum(own * plain, score * plain) > 0
    matched, plain, own = matched[far], days[far] @ courses.means, alone[far] @ courses.means
    matched *= np.minimum(own * plain, matched * plain) > 0
    chosen = np.abs(matched).argmax(1)
    score[far] = np.take_along_axis(matched, chosen[:, None], 1)[:, 0]
    # The match favours sharp edges, so the stretch grows to take in its shoulders. It pays
    # a little for width, or a slow day would stretch every dip over all of it.
    plain *= np.sign(score[far])[:, None] * courses.widths**-0.15 * courses.holds[chosen]
    best[far] = plain.argmax(1)
    return score, courses.told_as[best]


def _estimate_covariances(
    residuals: Floats, expected: Floats, seen: Floats, blocks: _Blocks
) -> Floats:
    """Give blocks x regions x slots x slots, drawn towards one correlation for each lag."""
    slots = residuals.shape[1]
    clipped, identity = np.clip(residuals, -_CLIP, _CLIP), np.eye(slots, dtype=np.float32)
    parts = (clipped[:, :, span] for span in blocks.spans)
    sums = blocks.pool(np.stack([part @ part.transpose(0, 2, 1) for part in parts], axis=-1))
    days = blocks.pool_days(seen.mean(1)).T[..., None, None]
    # Until the days say otherwise, a day's slots are taken to move together somewhat.
    own = (np.moveaxis(sums, -1, 0) + identity + 0.5) / (days + 1)

    # Few counts are never steadier than chance, though they seem so while none comes.
    usual = np.moveaxis(blocks.pool_days(expected * seen) / (blocks.pool_days(seen) + 1), -1, 0)
    lacking = np.maximum(1 / (1 + usual / 10) - np.diagonal(own, axis1=2, axis2=3), 0)
    own += identity * (lacking + 1e-3)[..., None]
    by_lag = np.stack([np.trace(own, lag, 2, 3) for lag in range(slots)], axis=-1) / slots
    share = np.maximum(slots / (slots + days), 0.3)
    lags = np.abs(np.subtract.outer(np.arange(slots), np.arange(slots)))
    return np.asarray((1 - share) * own + share * by_lag[..., lags], np.float32)
