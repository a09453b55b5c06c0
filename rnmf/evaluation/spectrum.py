"""What the singular values of the counts say of their rank, before anything is fitted.

Each cell is divided by the root of its row's and its column's total, as in correspondence analysis.
Poisson noise is then alike in all cells, so its singular values end at a known edge (Marchenko and
Pastur, 1967). Each pattern past the first adds one value above that edge, if it is strong enough.
"""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from rnmf.core.arrays import Floats, Matrix

ADDED_CELLS, ADDED_SHARE = 3, 0.15
"""Of usual cells and lines. Without them, one count in a nearly empty line would be a pattern."""
ROUNDING = 1e-9
LEAST_DROP, GENTLE_DROP = 2.0, 1.4
"""A cliff falls by this factor, and a gentle one by the second."""
DROP_OVER_CHANCE, DROP_OVER_NEXT = 18, 6
"""It also falls by so many times the spread of noise's largest value, and the next three drops."""
ROUGH_EDGE = 1.5
"""Real noise is uneven, so the values below a cliff may pass the edge by this factor."""
POISSON_LEVELS = 0.7, 1.15
MOST_FAINT = 15
NEAR_EDGE, INSIDE_EDGE = 1.1, 2
"""Noise usually stops short of its edge. So where patterns come this near to it, values up to so
many spreads inside it are taken for further ones."""
FIRST_OVER_CHANCE = 6
"""Nothing counts as above the noise unless the largest value is, by so many times its spread."""


class Spectrum(NamedTuple):
    """The squared singular values of one matrix, without the first, which is its margins."""

    squares: Floats
    """Descending."""
    lengths: tuple[float, float]
    """The degrees of freedom of the two sides."""
    dispersion: float = 1.0
    """A usual count's variance about the margins, over its mean. Patterns add to it too."""

    @property
    def height(self) -> float:
        """The largest value over the edge of Poisson noise."""
        return float(self.squares.max(initial=0) / self._edge)

    @property
    def exact_rank(self) -> int:
        """The rank that leaves nothing but rounding. With any noise it is the shorter side."""
        return 1 + len(self.squares)

    def find_cliff(self, most: int, gentle: bool) -> int:
        """Give the rank after which the values drop sharply to mere noise, or 0.

        A `gentle` drop counts too, if that noise has a Poisson variance.
        """
        levels, edges, spreads = (each[1:] for each in self._describe_noise())
        drops = -np.diff(np.log(self.squares))
        count = max(min(most - 1, len(drops) - 3), 0)
        following = sum(drops[step:][:count] for step in (1, 2, 3)) / 3
        least = np.where(gentle & _is_poisson(levels), GENTLE_DROP, LEAST_DROP)
        needed = np.log(np.maximum(least, 1 + DROP_OVER_CHANCE * spreads))[:count]
        is_cliff = drops[:count] > np.maximum(needed, DROP_OVER_NEXT * following)
        is_cliff &= (self.squares[1:] < ROUGH_EDGE * levels * edges)[:count]
        return 2 + int((drops[:count] * is_cliff).argmax()) if is_cliff.any() else 0

    def count_above_noise(self, faintest: float) -> int:
        """Give the rank that leaves only Poisson noise, or 0.

        It is 0 too if that takes a pattern whose `height` is below `faintest`.
        """
        signal = self._find_signal()
        return 1 + len(signal) if len(signal) and signal[-1] > faintest * self._edge else 0

    def count_helpful(self, faintest: float = 0) -> int:
        """Give the rank that best removes Poisson noise (Gavish and Donoho, 2014), or 0."""
        long = max(self.lengths)
        shape = min(self.lengths) / long
        cut = 2 * (shape + 1) + 8 * shape / (shape + 1 + np.sqrt(shape**2 + 14 * shape + 1))
        count = int(np.count_nonzero(self._find_signal() > max(cut * long, faintest * self._edge)))
        return count and 1 + count

    @property
    def _edge(self) -> float:
        return float(np.sqrt(self.lengths).sum() ** 2)

    def _find_signal(self) -> Floats:
        """Give the values above the noise, if they are few and the noise is Poisson."""
        levels, edges, spreads = self._describe_noise()
        if not len(levels) or self.height < 1 + FIRST_OVER_CHANCE * spreads[0]:
            return self.squares[:0]
        is_noise = (self.squares < np.maximum(levels, 1) * edges)[: MOST_FAINT + 1]
        count = int(is_noise.argmax()) if is_noise.any() else 0
        is_faint = self.dispersion < POISSON_LEVELS[1]
        if count and is_faint and self.squares[count - 1] < NEAR_EDGE * edges[count]:
            is_noise = (self.squares < levels * edges * (1 - INSIDE_EDGE * spreads))[
                : MOST_FAINT + 1
            ]
            count = int(is_noise.argmax()) or count
        return self.squares[: count if count and _is_poisson(levels)[count] else 0]

    def _describe_noise(self) -> tuple[Floats, Floats, Floats]:
        """Take all from each value on as noise. Give its variance, its edge at a variance of 1,
        and the relative spread of its largest value (Johnstone, 2001).
        """
        taken = np.arange(len(self.squares))
        short, long = (np.sqrt(np.maximum(length - taken, 1)) for length in self.lengths)
        levels = np.cumsum(self.squares[::-1])[::-1] / (short * long) ** 2
        return levels, (short + long) ** 2, np.cbrt(1 / short + 1 / long) / (short + long)


def _is_poisson(levels: Floats) -> NDArray[np.bool_]:
    return (levels > POISSON_LEVELS[0]) & (levels < POISSON_LEVELS[1])


def _pad(totals: Floats, nonzero: int) -> Floats:
    shares = ADDED_CELLS / nonzero + ADDED_SHARE / np.count_nonzero(totals)
    return np.asarray(totals + shares * totals.sum())


class Moments:
    """Weighted sums over the columns y of matrices that stand side by side, chiefly of y y'."""

    def __init__(self, matrices: Iterable[Matrix], height: int) -> None:
        gram, totals, images = np.zeros((height, height)), np.zeros(height), np.zeros(height)
        variances, self._nonzero = [np.zeros(0)], 0
        for matrix in matrices:
            if nonzero := int((matrix > 0).sum()):
                sums = matrix.sum(axis=0, dtype=np.float64)
                padded = _pad(sums, nonzero)
                scaled = matrix * padded**-0.5
                gram += scaled @ scaled.T
                totals += scaled @ padded**0.5
                images += scaled @ (sums * padded**-0.5)
                variances.append(sums / padded)
                self._nonzero += nonzero
        used = np.flatnonzero(totals)
        self._gram, self._totals, self._images = (
            gram[np.ix_(used, used)],
            totals[used],
            images[used],
        )
        self._variances = np.concatenate(variances)
        self._columns = int(np.count_nonzero(self._variances))

    def spectrum(self) -> Spectrum:
        if not self._columns:
            return Spectrum(np.zeros(0), (1, 1))
        total, padded = self._totals.sum(), _pad(self._totals, self._nonzero)
        profile = self._totals / total
        # What each column would be if it had the mean profile is taken out of it.
        shift = np.outer(profile, self._images - profile * self._images.sum() / 2)
        departures = (self._gram - shift - shift.T) / np.sqrt(np.outer(padded, padded))
        # Padding lowers a line's variance. It is as if there were fewer lines, all alike.
        sides = self._totals / padded, self._variances
        usual = [side @ side / side.sum() for side in sides]
        rows, columns = (
            max(side.sum() / each - 1, 1) for side, each in zip(sides, usual, strict=True)
        )
        squares = np.linalg.eigvalsh(departures)[::-1] / np.prod(usual)
        dispersion = float(departures.diagonal() @ padded / self._variances.sum())
        # Repeated rows or columns leave exact zeros, which are no sign of a rank.
        return Spectrum(total * squares[squares > ROUNDING], (rows, columns), dispersion)

    def predict_errors(self, most: int) -> Floats:
        """Give, for each rank from 1, the error of predicting each cell from all the others.

        With the leading eigenvectors as the basis, a cell's residual grows by 1 / (1 - leverage)
        when it is left out of its column. The basis is charged for likewise, at its mean leverage.
        """
        values, vectors = np.linalg.eigh(self._gram)
        count = max(min(most, len(values) - 1, self._columns - 1), 0)
        values, squares = values.clip(ROUNDING * values.sum()), vectors**2
        residuals = np.cumsum(squares * values, axis=1)[:, -2::-1][:, :count]
        unexplained = np.cumsum(squares, axis=1)[:, -2::-1][:, :count].clip(ROUNDING)
        by_basis = 1 - np.arange(1, count + 1) / self._columns
        return np.asarray((residuals / unexplained**2).sum(axis=0) / by_basis**2)


def fill_holes(matrix: Matrix) -> Matrix:
    """Give a missing cell its row's mean, scaled to its column's level, or 0 if that is cheaper."""
    if isinstance(matrix, np.ndarray):
        if not np.isnan(matrix.sum()):
            return matrix
        is_seen, known = ~np.isnan(matrix), np.fmax(matrix, 0, dtype=np.float64)
        means = known.sum(axis=1) / np.maximum(is_seen.sum(axis=1), 1)
        expected = means @ is_seen
        levels = known.sum(axis=0) / np.where(expected > 0, expected, 1)
        return np.where(is_seen, known, np.outer(means, levels))
    filled = sparse.csr_array(matrix, copy=True)
    np.fmax(filled.data, 0, out=filled.data)
    return filled
