"""Days that every region lost, which only the days around can tell about.

Hiding days would give a handful of them to learn the errors from, and one holiday among those
would decide the intervals. Here every day is estimated from the others at once, in closed form, so
all the observed days show the errors.
"""

import numpy as np
from scipy import ndimage

from rnmf.core.arrays import Floats, Integers
from rnmf.core.steps import report_step
from rnmf.expectation.filling.errors import find_noise
from rnmf.expectation.filling.evidence import ROOT_OFFSET
from rnmf.expectation.filling.hiding import Mask
from rnmf.expectation.filling.kriging import ESTIMATING, MOST_DAYS, Tile, split_tiles
from rnmf.expectation.filling.spectrum import learn_spectrum
from rnmf.expectation.history import History
from rnmf.expectation.levels import count_week, run_median
from rnmf.expectation.smoothing import smooth_days, smooth_slots
from rnmf.expectation.threads import map_threads
from rnmf.expectation.typical import typical_values

_LONGEST_RUN = 3
_FEWEST_DAYS = 21
_MOST_MISSING = 0.3
_ODD_DAY, _ODD_CELL = 1.4, 3
"""In usual errors. Days and cells that are further out are drawn in before they tell of others."""
_TYPICAL_SHARE = 0.25
_NIGHT_HOURS = (0.7, 4)
_NIGHT_RIDGE = 0.1


def find_lost_days(missing: Mask) -> Mask:
    """Mark the lost days that are like a day left out: in short runs, among many observed ones."""
    lost = np.asarray(missing.all((0, 1)))
    if np.count_nonzero(~lost) < _FEWEST_DAYS or missing.mean() > _MOST_MISSING:
        return np.zeros_like(lost)
    return np.asarray(lost & ~ndimage.binary_opening(lost, np.ones(_LONGEST_RUN + 1)))


def leave_out_days(history: History, roots: Floats) -> Floats:
    """Give each day's roots as the other days predict them. `roots` has a guess in its gaps."""
    seen = ~np.isnan(history.counts)
    lost, found, tamed = np.asarray(~seen.any((0, 1))), np.empty_like(roots), np.empty_like(roots)

    def krige_tile(place: Tile) -> None:
        tile, kept = place
        report_step(ESTIMATING, tile[2].start, len(lost))
        kriged = _krige_days(roots[tile], history.weekdays[tile[2]], lost[tile[2]])
        found[tile][kept], tamed[tile][kept] = (each[kept] for each in kriged)

    map_threads(krige_tile, split_tiles(roots.shape, MOST_DAYS))
    counts = np.where(seen, np.maximum(tamed**2 - ROOT_OFFSET, 0), np.nan)
    typical = np.sqrt(typical_values(history.with_counts(counts)) + ROOT_OFFSET)
    found += _TYPICAL_SHARE * (typical - found)
    np.maximum(found, 0.1, out=found)
    if history.step == 1:
        nights = _describe_nights(roots, typical * seen)
        found *= 1 + _regress_by_slot(nights, found * seen, roots - found)
    return found


def measure_errors(history: History, expected: Floats) -> list[Floats]:
    """Give what tells the size of a cell's error, from other days. The last measure is 1.

    Each array broadcasts to regions x slots x days.
    """
    seen, week = ~np.isnan(history.counts), count_week(history.step)
    sizes = np.minimum(np.abs(history.counts - expected) / find_noise(expected), 8)
    sizes = np.fmax(sizes, 0)
    usual = (sizes.sum(2) + 0.5) / (seen.sum(2, dtype=np.float32) + 1)
    sizes += usual[..., None] * ~seen
    roots, ones = np.sqrt(expected + ROOT_OFFSET), np.ones((1, *sizes.shape[1:]), np.float32)

    def average(values: Floats, tau: float, stride: int = 1) -> Floats:
        sums, days = (smooth_days(each, tau, stride, own=False) for each in (values, ones[0, 0]))
        return np.asarray(np.log((sums + 0.5) / (days + 1) + 0.02))

    city = np.einsum("rsd,rsd->sd", sizes, roots)[None] / roots.sum(0)
    nearby, logs = smooth_slots(sizes, 1) / smooth_slots(ones, 1), np.log(roots)
    by_day = [average(city.mean(1, keepdims=True), 3), average(sizes.mean(1, keepdims=True), 20)]
    by_slot = [average(nearby, 60, week), average(nearby, 20), average(city, 60, week)]
    return [*by_day, *by_slot, logs, logs**2, ones]


def _krige_days(roots: Floats, weekdays: Integers, lost: Mask) -> tuple[Floats, Floats]:
    """Give each day's conditional mean given the others, and the roots with outliers drawn in.

    A holiday would otherwise pull down the days beside it, and its weekday in the weeks around.
    """

    def leave_out(roots: Floats) -> Floats:
        spectrum, lines = learn_spectrum(roots, weekdays, np.ones(len(weekdays)), assumed=True)
        diagonals = spectrum.find_line_diagonals()
        lines[:, lost] -= spectrum.weigh_lines(lines)[:, lost] / diagonals[:, lost]
        return spectrum.to_cells(lines - spectrum.weigh_lines(lines) / diagonals)

    plain = leave_out(roots)
    errors, noise = (roots - plain) * ~lost, np.sqrt(0.25 + 0.005 * plain**2)
    sizes = np.abs(errors)
    oddness = np.einsum("rsd,rsd->d", sizes, plain) / np.einsum("rsd,rsd->d", noise, plain)
    oddness = np.nan_to_num(oddness / (run_median(np.where(lost, np.nan, oddness), 29) + 1e-6))
    sizes /= noise
    limit = _ODD_CELL * sizes.mean((1, 2), keepdims=True) + 1e-3
    errors *= limit / np.maximum(sizes, limit) * (_ODD_DAY / np.maximum(oddness, _ODD_DAY)) ** 2
    tamed = plain + errors
    return leave_out(tamed), tamed


def _describe_nights(roots: Floats, typical: Floats) -> Floats:
    """Give regions x measures x days: how far the hours around each day were from typical.

    The first half of the measures look back and the others ahead, in the region and in all.
    """
    slots = roots.shape[1]
    hours = np.arange(slots) * 24 / slots
    weights = np.exp(-hours / np.array(_NIGHT_HOURS)[:, None], dtype=np.float32).clip(1e-9)
    products, squares = (roots - typical) * typical, typical**2
    sides = []
    for near, shift in ((weights[:, ::-1], 1), (weights, -1)):
        excess, due = near @ products, near @ squares
        city = np.broadcast_to(excess.sum(0) / (due.sum(0) + 10), excess.shape)
        side = np.roll(np.concatenate([excess / (due + 10), city], 1), shift, 2)
        side[..., min(shift, 0)] = 0
        sides.append(side.clip(-0.4, 0.4))
    return np.concatenate(sides, 1)


def _regress_by_slot(nights: Floats, roots: Floats, errors: Floats) -> Floats:
    """Give the relative errors that `nights` explain. Cells whose root is 0 teach nothing."""
    regions, measures, days = nights.shape
    weights = roots / (1 + 0.1 * roots)
    pairs = (nights[:, :, None] * nights[:, None]).reshape(regions, -1, days)
    grams = ((weights * roots) @ pairs.transpose(0, 2, 1)).sum(0).reshape(-1, measures, measures)
    grams += np.eye(measures) * (_NIGHT_RIDGE * grams + 1e-2)
    moments = ((weights * errors) @ nights.transpose(0, 2, 1)).sum(0)
    coefficients = np.linalg.solve(grams, moments[..., None])[..., 0]
    passed = (np.arange(len(grams)) + 0.5) / len(grams)
    coefficients *= np.exp(-np.stack([passed, 1 - passed], 1)).repeat(measures // 2, 1)
    return np.asarray(coefficients @ nights)
