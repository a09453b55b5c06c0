"""The stretch of each region's day that lies furthest from what was expected.

The day's residuals are matched against a change by one factor over every stretch of slots, and
against smooth swells, by generalised least squares: with x the residuals, C their covariance and s
the change, t = s' C^-1 x / sqrt(s' C^-1 s). So a region that often has slow days or busy evenings
needs more of them for the same score.
"""

from collections.abc import Callable
from functools import partial
from itertools import product
from typing import NamedTuple

import numpy as np
from scipy import sparse

from rnmf.core.arrays import Floats, Integers
from rnmf.core.steps import report_step
from rnmf.expectation.alerting.blocks import Blocks
from rnmf.expectation.alerting.courses import Courses, list_courses
from rnmf.expectation.alerting.residuals import CHANCE, CLIP, Residuals
from rnmf.expectation.levels import batch_regions
from rnmf.expectation.regression import split_regions
from rnmf.expectation.threads import map_threads

MOST_SLOTS = 48
"""In a day. Finer slots are added up first, since the cost grows with the square of this."""
_DIP_GAIN = 0.22
_NOTABLE = 2.7


class Stretches(NamedTuple):
    """Regions x days of each. A score is negative for a dip."""

    score: Floats
    start: Integers
    stop: Integers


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
    blocks, width = Blocks(days, causal, skipped), -(-slots // MOST_SLOTS)
    found = Stretches(*(np.zeros((regions, days), kind) for kind in (np.float32, int, int)))
    expected, starts = np.empty_like(typical), np.arange(0, slots, width)

    def scan(group: Integers, watch: Callable[[], None]) -> None:
        def read(at: slice) -> tuple[Floats, Floats, Floats]:
            observed = counts[group[at]]
            seen = (observed == observed).astype(np.float32)
            parts = [np.fmax(observed, 0), typical[group[at]] * seen, seen]
            if width > 1:
                parts = [np.add.reduceat(part, starts, axis=1) for part in parts]
                np.minimum(parts[2], 1, out=parts[2])
            return parts[0], parts[1], parts[2]

        def write(at: slice) -> None:
            factor = (residuals.expected[at] + 1e-6) / (residuals.typical[at] + 1e-6)
            factor = factor.repeat(width, 1)[:, :slots] if width > 1 else factor
            expected[group[at]] = typical[group[at]] * factor

        residuals = Residuals(read, (len(group), len(starts), days), blocks, watch)
        map_threads(write, batch_regions(residuals.seen))
        for whole, part in zip(found, _match(residuals, blocks, watch), strict=True):
            whole[group] = part

    groups = split_regions(regions, neighbours)
    for done, group in enumerate(groups):
        scan(group, partial(report_step, "looking for alerts", done, len(groups)))
    stops = np.minimum(found.stop * width, slots)
    return Stretches(found.score, found.start * width, stops), expected


def _match(residuals: Residuals, blocks: Blocks, watch: Callable[[], None]) -> Stretches:
    """Find each day's best stretch. The residuals are left in units of their spread."""
    left, alone, (regions, slots, days) = residuals.left, residuals.alone, residuals.seen.shape
    courses, spans = list_courses(slots), blocks.spans
    widths = courses.widths
    # A single slot is far out by chance more often than a normal law allows.
    doubt = widths / (widths + slots / 48)
    found = Stretches(*(np.zeros((regions, days), kind) for kind in (np.float32, int, int)))
    covariances = np.empty((len(spans), regions, slots, slots), np.float32)
    shapes, chance = np.empty((regions, slots, len(spans)), np.float32), np.empty_like(found.score)

    def learn(at: slice) -> None:
        watch()
        expected, unit = residuals.expected[at], residuals.spread[at]
        seen = residuals.seen[at].astype(np.float32)
        left[at] /= unit
        alone[at] /= unit
        covariances[:, at] = _estimate_covariances(left[at], expected, seen, blocks)
        # This is what doubling the root would add to a residual.
        change = np.sqrt(expected + 0.125) / unit
        shapes[at] = (blocks.pool_days(change * seen) + 1) / (blocks.pool_days(seen) + 1)
        chance[at] = CHANCE * np.square(change).sum(1) / (expected + 0.125).sum(1)

    def match(place: tuple[int, slice]) -> None:
        watch()
        block, at = place
        span, shape = spans[block], shapes[at, :, block]
        precision = np.linalg.inv(covariances[block, at])
        day, own = (each[at, :, span].transpose(0, 2, 1) for each in (left, alone))
        weighed = day @ precision
        matched = (weighed * shape[:, None]).reshape(-1, slots) @ courses.heights
        matched = matched.reshape(len(day), -1, len(widths))
        matched *= np.sqrt(doubt / courses.measure(precision, shape))[:, None]
        score, told = _choose_course(matched, day, own, courses)
        found.start[at, span], found.stop[at, span] = courses.starts[told], courses.stops[told]

        # A day that is restless outside the stretch counts for less, as under a Student law.
        rest = np.maximum((weighed * day).sum(2) - np.square(score), 0)
        prior = slots / 2 + 4
        rest = (rest + prior) / (residuals.seen[at, :, span].sum(1) - 1 + prior)
        found.score[at, span] = score / np.sqrt(np.clip(rest, 1, 3))

    map_threads(learn, batch_regions(left, slots**2 * len(spans)))
    scored = [block for block, span in enumerate(spans) if span.stop > blocks.skipped]
    size = len(widths) * max(span.stop - span.start for span in spans) // 3
    map_threads(match, product(scored, batch_regions(left[..., :1], size)))
    # Where counts vary by more than chance they vary by factors, and roots understate a fall.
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
    residuals: Floats, expected: Floats, seen: Floats, blocks: Blocks
) -> Floats:
    """Give blocks x regions x slots x slots, drawn towards one correlation for each lag."""
    slots = residuals.shape[1]
    clipped, identity = np.clip(residuals, -CLIP, CLIP), np.eye(slots, dtype=np.float32)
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
