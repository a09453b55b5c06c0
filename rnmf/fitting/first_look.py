"""Where the search for a rank starts: a look at the spectrum of its sample, which needs no fit."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from rnmf.core.arrays import Floats, Matrix
from rnmf.core.matrices import to_dense
from rnmf.core.steps import steps
from rnmf.evaluation.choice import price_pattern
from rnmf.evaluation.holdout import split
from rnmf.evaluation.spectrum import POISSON_LEVELS, Moments, Spectrum, fill_holes
from rnmf.fitting.resamples import Resample, take_part
from rnmf.inputs import Dataset
from rnmf.params import Holdout
from rnmf.problem.definition import Problem

LONGEST_SIDE = 768
"""Past this, the decomposition would cost more than the trials that it saves."""
CELLS_AT_ONCE, MOST_CELLS_DENSIFIED = 2**17, 2**20
MUCH_MISSING, MOST_MISSING = 0.15, 0.5
"""Filled cells add noise of their own. Past the first share, only a cliff is still believed."""
GUESSED_PRICE = 2
"""A pattern gains less in a fit, whose regions have their own versions, than in the spectrum."""
FAINTEST, FAINTEST_JOINED, FAINTEST_GUESSED = 0.4, 0.2, 0.06
"""Patterns just above the noise count only if they have this share of the strongest one's height.

Real patterns fade into the noise one by one, and the faint ones then predict nothing. The
lower shares only suggest a rank, which trials may refuse.
"""
THIN_HEIGHT = 10
"""Counts are thin if their strongest pattern is under this many times the noise."""
SHARED_HEIGHT = 1.5
"""Where regions share their days, adding them up lifts the patterns by more than this."""


class FirstLook(NamedTuple):
    guess: int = 0
    """The rank that should predict best, or 0 if there is no telling."""
    clear: int = 0
    """The number of patterns that stand clear of the noise, or 0 if they fade into it."""
    least: int = 1
    """The same, unless some of those may be regions' versions of others."""
    shares_days: bool = False
    is_faint: bool = False
    """Whether all patterns are so near the noise that a fit of them may not beat rank 1."""


def take_first_look(problem: Problem) -> FirstLook:
    """Only `regional` and `nmf` have a pattern for each direction of the rows."""
    sample, _, holdouts = take_part(problem, Resample(0))
    data, most = sample.data, problem.largest_rank
    height, width = len(data.rows), int(data.widths[0])
    is_tall = len(data.regions) == 1 and width < height
    side = width if is_tall else height
    missing, held = data.missing_cells / data.cell_count, problem.params.holdout
    missing += held.share * (1 - missing) if held and held.kind == "cells" else 0
    is_cut = side > LONGEST_SIDE
    is_readable = missing <= MOST_MISSING and not (is_cut and len(data.regions) > 1)
    if problem.method not in ("regional", "nmf") or not is_readable:
        return FirstLook()
    pools = getattr(problem.params, "beta", 0) != 0 and len(data.regions) > 1
    city = np.zeros((height, width)) if pools and height * width <= MOST_CELLS_DENSIFIED else None
    moments = Moments(_read_blocks(data, holdouts[:-1], is_tall, city), min(side, LONGEST_SIDE))

    joined, is_whole = moments.spectrum(), missing <= MUCH_MISSING
    if len(data.regions) == 1:
        look = _read_matrix(joined, most, missing)
    else:
        pooled = None if city is None else Moments([city], side).spectrum()
        look = _read_regions(joined, pooled, most, is_whole, problem.method == "nmf")
    if 1 < joined.exact_rank <= min(most, min(joined.lengths) / 2):
        look = look._replace(clear=joined.exact_rank, least=joined.exact_rank)
    clear = min(look.clear, most)
    guess = clear or (_guess_rank(moments, most) if is_whole and not is_cut else 0)
    # Thin regions' columns predict nothing by themselves, but the city's do.
    guess = max(look.guess, 1) if guess == 1 else guess
    return look._replace(guess=min(guess, most), clear=clear, least=min(max(look.least, 1), most))


def _read_matrix(spectrum: Spectrum, most: int, missing: float) -> FirstLook:
    clear, faint = spectrum.find_cliff(most, gentle=True), 0
    if missing <= MUCH_MISSING:
        faint = spectrum.count_above_noise(FAINTEST * spectrum.height)
        # What the filled cells lack of the patterns is noise too, and grows with their strength.
        clear = max(clear, faint, spectrum.count_helpful(missing * spectrum.height / 2))
    is_faint = faint > 0 and spectrum.dispersion < POISSON_LEVELS[1]
    return FirstLook(clear=clear, least=clear, is_faint=is_faint)


def _read_regions(
    joined: Spectrum, pooled: Spectrum | None, most: int, is_whole: bool, has_one_basis: bool
) -> FirstLook:
    """Regions' own versions of a pattern add directions, unless the counts are too thin to show
    any. On shared days those versions merge in the city's sum, which also has less noise.
    """
    clear, is_thin = joined.find_cliff(most, gentle=True), joined.height < THIN_HEIGHT
    least = clear * (has_one_basis or is_thin)
    if pooled is None or pooled.height < SHARED_HEIGHT * joined.height:
        thin = joined.count_above_noise(FAINTEST_JOINED * joined.height) * is_whole
        return FirstLook(clear=clear or thin, least=least)
    thin = pooled.count_above_noise(pooled.height / THIN_HEIGHT) * is_whole
    least = max(pooled.find_cliff(most, gentle=False), thin) or least
    guess = pooled.count_helpful(FAINTEST_GUESSED * pooled.height)
    return FirstLook(guess, least or clear, least, shares_days=True)


def _guess_rank(moments: Moments, most: int) -> int:
    errors = moments.predict_errors(most)
    if not len(errors):
        return 0
    price = GUESSED_PRICE * price_pattern(dict(enumerate(errors.tolist(), 1)))
    return 1 + int((errors + price * np.arange(len(errors))).argmin())


def _read_blocks(
    data: Dataset, holdouts: list[Holdout], is_tall: bool, city: Floats | None
) -> Iterator[Matrix]:
    """Give the training cells in blocks of columns, and add each region to the `city`."""
    waiting: list[Floats] = []
    cells = 0
    for index in steps(range(len(data.regions)), "looking for patterns"):
        matrix = data.matrices[index]
        if data.absent == "missing" or math.prod(matrix.shape) <= MOST_CELLS_DENSIFIED:
            matrix = to_dense(matrix, data.absent)
        for holdout in holdouts:
            matrix, _ = split(data, index, matrix, holdout)
        lines = matrix.T if is_tall else matrix
        lines = _keep_busiest(lines) if lines.shape[0] > LONGEST_SIDE else lines
        width = lines.shape[1]
        step = max(CELLS_AT_ONCE // lines.shape[0], 1) if isinstance(lines, np.ndarray) else width
        for part in (slice(start, start + step) for start in range(0, width, step)):
            block = fill_holes(lines[:, part])
            if city is not None:
                city[:, part] += block
            if not isinstance(block, np.ndarray):
                yield block
                continue
            # Small regions go together, so that one product serves many.
            waiting.append(block)
            if (cells := cells + block.size) >= CELLS_AT_ONCE // 2:
                yield np.hstack(waiting)
                waiting, cells = [], 0
    if waiting:
        yield np.hstack(waiting)


def _keep_busiest(matrix: Matrix) -> Matrix:
    """These rows still show each clear pattern, though not how much it would save in the rest."""
    if not isinstance(matrix, np.ndarray):
        matrix = fill_holes(matrix)
    totals = np.nansum(matrix, axis=1) if isinstance(matrix, np.ndarray) else matrix.sum(axis=1)
    return matrix[np.sort(np.argsort(totals, stable=True)[-LONGEST_SIDE:])]
