"""The size and the bias of an estimate's errors, learnt from cells whose counts are known."""

from collections.abc import Iterable
from typing import NamedTuple, Self

import numpy as np

from rnmf.core.arrays import Floats, Integers
from rnmf.expectation.filling.evidence import ROOT_OFFSET

_CLASS_SIZE = 1000
_MOST_CLASSES = 8


def find_noise(expected: Floats) -> Floats:
    """Give a first guess at an error's size: Poisson noise, and 7% of the count."""
    return np.asarray(np.sqrt(0.1 + expected + 0.005 * expected**2))


class Bias(NamedTuple):
    """The mean error at each size of estimate.

    A square root, or a loss that ignores outliers, leads towards the median. That of sparse
    counts is 0, so totals would come out too low.
    """

    sizes: Floats
    errors: Floats

    @classmethod
    def fit(cls, expected: Floats, observed: Floats, groupings: Iterable[Integers]) -> Self:
        """Each of `groupings` numbers cells that err together, such as those of one day.

        Squaring a root loses the variance of its errors, which is always given back. The rest of a
        mean error is believed as far as it stands out from its standard error over such groups.
        """
        limit = 10 + 5 * find_noise(expected)
        errors = np.clip(observed - expected, -limit, limit)
        classes = int(np.clip(len(expected) // _CLASS_SIZE, 1, _MOST_CLASSES))
        # Half of the edges part the cells evenly, and half part their total.
        ordered, shares = np.sort(expected), np.arange(1, classes) / classes
        running = np.cumsum(ordered, dtype=np.float64)
        at = np.r_[shares * len(ordered), np.searchsorted(running, shares * running[-1])]
        edges = np.unique(ordered[at.astype(int)])
        members = np.searchsorted(edges[edges < ordered[-1]], expected)
        cells = np.bincount(members)
        squares = (np.sqrt(expected + errors + ROOT_OFFSET) - np.sqrt(expected + ROOT_OFFSET)) ** 2
        errors -= squares
        sizes, means, lost = (
            np.bincount(members, each) / cells for each in (expected, errors, squares)
        )
        errors, variance = errors - means[members], np.full(len(cells), 1e-12)
        for groups in groupings:
            width = int(groups.max()) + 1
            sums = np.bincount(members * width + groups, errors, len(cells) * width)
            variance = np.maximum(variance, (sums.reshape(-1, width) ** 2).sum(1) / cells**2)
        return cls(sizes, lost + means**3 / (means**2 + 2 * variance))

    def remove(self, expected: Floats) -> Floats:
        corrected = expected + np.interp(expected, self.sizes, self.errors)
        return np.asarray(np.maximum(corrected, 0), np.float32)


class Scaling(NamedTuple):
    """The mean absolute error, as `find_noise` times exp(measures . coefficients)."""

    coefficients: Floats
    limits: Floats
    """The least and the most that the exponent was among the known cells."""

    @classmethod
    def fit(cls, measures: Floats, expected: Floats, observed: Floats) -> Self:
        """Fit a gamma regression by Fisher scoring. The last of the measures must be 1."""
        sizes = np.abs(observed - expected) / find_noise(expected) + 1e-3
        penalty = np.diag([*[100.0] * (measures.shape[1] - 1), 0])
        solver = np.linalg.inv(measures.T @ measures + penalty)
        coefficients = np.zeros(len(penalty), np.float32)
        coefficients[-1] = np.log(sizes.mean())
        for _ in range(6):
            excess = np.minimum(sizes / np.exp(measures @ coefficients), 6) - 1
            coefficients += solver @ (excess @ measures - penalty @ coefficients)
        return cls(coefficients, np.quantile(measures @ coefficients, [0, 1]))

    def spread(self, measures: Floats, expected: Floats) -> Floats:
        exponents = np.clip(measures @ self.coefficients, *self.limits)
        return np.asarray(find_noise(expected) * np.exp(exponents))
