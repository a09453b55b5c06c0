"""Missing cells as the conditional mean of a Gaussian whose covariance is learnt from the rest.

With X the square roots of the counts and P the precision of their `Spectrum`, the missing cells m
solve

    P[m, m] X[m] = -P[m, o] X[o]

by conjugate gradients. Learning and solving alternate while a floor under the spectrum falls to the
noise. It lets the strong patterns settle first, so that a poor start cannot teach the bases.
"""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import pairwise, product
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from rnmf.core.arrays import Floats, Integers
from rnmf.core.steps import report_step
from rnmf.expectation.filling.hiding import Mask
from rnmf.expectation.filling.spectrum import Spectrum, learn_spectrum
from rnmf.expectation.history import History

ESTIMATING = "estimating gaps"
MOST_SLOTS = 300
MOST_DAYS = 190
"""In one tile, unless gaps are long. Each is kriged alone, so that the cost stays linear."""
_MARGIN = 14
_REACH = 7
_FIRST_FLOOR = 1.5
_SECOND_FLOOR = 0.05
"""Where the floor starts in the two stages, in mean squares of the roots."""
_STEPS = 3
_MANY_GAPS = 0.15
_LIKENESS = 0.7

Tile = tuple[tuple[slice, ...], tuple[slice, ...]]
"""Cells with their margins, and the part of those that is not margin."""


class Kriged(NamedTuple):
    """Square roots of counts. In observed cells both are the data."""

    steady: Floats
    """Days are related by their distance and weekday alone, and run on through midnight."""
    alike: Floats
    """Days are also related by how alike they turned out in the observed cells."""


def plan_kriging(
    roots: Floats, gaps: Mask, history: History, rounds: int, wanted: Mask
) -> tuple[Kriged, list[Callable[[], None]]]:
    """Give copies of `roots`, and the tasks that estimate their `gaps` from the values there.

    A tile that holds none of the `wanted` days is passed over.
    """
    found = Kriged(roots.copy(), roots.copy())
    # Far from every count the mean would sink towards zero, so the start stands there.
    near = ndimage.maximum_filter1d(~gaps.all((0, 1)), 2 * _REACH + 1)
    gaps = gaps if near.all() else gaps & near
    # How a region moves with the others must be learnt where it was observed.
    lost = ndimage.minimum_filter1d(gaps.all(1), MOST_DAYS // 3)
    long_gaps = lost.mean() > gaps.mean() / 3

    def krige_tile(place: Tile) -> None:
        tile, kept = place
        start, missing, weekdays = roots[tile], gaps[tile], history.weekdays[tile[2]]
        steady = _krige_across_midnight(start, missing, weekdays, rounds)
        # A day that no region observed resembles nothing, so it keeps its value.
        missing = missing & ~missing.all((0, 1))
        alike = _anneal(steady, missing, weekdays, _SECOND_FLOOR, (rounds - 1) // 2, _LIKENESS)
        found.steady[tile][kept], found.alike[tile][kept] = steady[kept], alike[kept]

    tiles = split_tiles(roots.shape, MOST_DAYS * (4 if long_gaps else 1))
    needed = (each for each in tiles if wanted[each[0][2]][each[1][2]].any())
    return found, [partial(krige_tile, each) for each in needed if gaps[each[0]].any()]


def leave_out_cells(roots: Floats, gaps: Mask, history: History) -> Floats:
    """Give each observed cell's conditional mean given the others: x - (P x) / diag(P).

    `roots` has its gaps filled. They follow the cells around them, so where they are many they
    lower the diagonal, by a share that a random probe measures (Hutchinson, 1989).
    """
    left_out = roots.copy()
    for tile, kept in split_tiles(roots.shape, MOST_DAYS):
        cells, missing = roots[tile], gaps[tile]
        spectrum = learn_spectrum(cells, history.weekdays[tile[2]], np.ones(cells.shape[2]))[0]
        diagonal = spectrum.find_diagonal()
        if _MANY_GAPS < missing.mean() < 1:
            steps, places = 2 + int(20 * missing.mean()), np.flatnonzero(missing)
            cells = _solve(cells, places, spectrum, spectrum.weigh(cells)[missing], steps)
            signs = np.random.default_rng(0).integers(0, 2, cells.shape, np.int8) * 2 - 1
            probe = (signs * ~missing).astype(np.float32)
            pull = spectrum.weigh(
                _solve(probe, places, spectrum, spectrum.weigh(probe)[missing], steps)
            )
            diagonal *= np.vdot(probe, pull) / np.vdot(probe**2, diagonal)
        left_out[tile][kept] = (cells - spectrum.weigh(cells) / diagonal)[kept]
    return left_out


def _krige_across_midnight(roots: Floats, gaps: Mask, weekdays: Integers, rounds: int) -> Floats:
    """Start each day at its quietest slot, so that a night's two halves inform each other."""
    start = int(np.argmin(roots.sum((0, 2))))
    slots, days = roots.shape[1:]
    if not 0 < start <= slots // 3 or days < 14:
        return _anneal(roots, gaps, weekdays, _FIRST_FLOOR, rounds)

    def refold(cells: NDArray[Any], outside: NDArray[Any]) -> NDArray[Any]:
        evenings = np.concatenate([outside[:, start:, 6:7], cells[:, start:]], 2)
        nights = np.concatenate([cells[:, :start], outside[:, :start, -7:-6]], 2)
        return np.concatenate([evenings, nights], 1)

    missing = refold(gaps, np.ones_like(gaps))
    found = _anneal(
        refold(roots, roots), missing, np.r_[weekdays[6], weekdays], _FIRST_FLOOR, rounds
    )
    return np.concatenate([found[:, -start:, :-1], found[:, :-start, 1:]], 1)


def _anneal(
    roots: Floats, gaps: Mask, weekdays: Integers, top: float, rounds: int, likeness: float = 0
) -> Floats:
    """Lower the floor in `rounds` steps from `top` times the mean square, solving at each."""
    observed, days, places = (
        1 - np.count_nonzero(gaps, (0, 1)) / gaps[..., 0].size,
        None,
        np.flatnonzero(gaps),
    )
    top *= float(np.vdot(roots, roots)) / roots.size
    for done in range(rounds + 1 if len(places) else 0):
        height = (rounds - done) / max(rounds, 1)
        spectrum, lines = learn_spectrum(roots, weekdays, observed, top, height, likeness, days)
        days, steps = spectrum.days, _STEPS + 2 * (done == rounds and rounds > 2)
        gradient = spectrum.to_cells(spectrum.weigh_lines(lines)).take(places)
        del lines
        roots = _solve(roots, places, spectrum, gradient, steps)
    return roots


def _solve(
    roots: Floats, places: Integers, spectrum: Spectrum, gradient: Floats, steps: int
) -> Floats:
    """Take conjugate-gradient steps on the cells at `places`. `gradient` is P x `roots` there."""
    cells, values = np.zeros_like(roots, order="C"), roots.take(places)
    # Regions differ in their noise, which this evens out (Jacobi's preconditioner).
    scale = 1 / spectrum.find_mean_diagonal().take(places // roots.shape[2])
    residual = -gradient
    direction = scale * residual
    square = float(residual @ direction)
    for done in range(steps):
        report_step(ESTIMATING, done, steps)
        cells.reshape(-1)[places] = direction
        lines = spectrum.to_lines(cells)
        pulls = spectrum.weigh_lines(lines)
        curvature = float(np.vdot(lines, pulls))
        del lines
        if not (curvature > 0 and square > 1e-12):
            break
        values += square / curvature * direction
        if done + 1 < steps:
            residual -= square / curvature * spectrum.to_cells(pulls).take(places)
            scaled = scale * residual
            before, square = square, float(residual @ scaled)
            direction = scaled + square / before * direction
    cells[:] = roots
    cells.reshape(-1)[places] = values
    return cells


def split_tiles(shape: tuple[int, ...], most_days: int) -> Iterator[Tile]:
    def windows(length: int, most: int) -> Iterator[tuple[slice, slice]]:
        edges = np.linspace(0, length, -(-length // most) + 1).astype(int).tolist()
        for start, stop in pairwise(edges):
            low = max(start - _MARGIN, 0)
            yield slice(low, stop + _MARGIN), slice(start - low, stop - low)

    for slots, days in product(windows(shape[1], MOST_SLOTS), windows(shape[2], most_days)):
        yield (slice(None), slots[0], days[0]), (slice(None), slots[1], days[1])
