"""Each region's residuals, as the other regions' residuals at the same moment predict them."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import reverse_cuthill_mckee

from rnmf.core.arrays import Floats, Integers

MOST_REGIONS = 300
"""In one regression. More are split into blocks, so that the cost stays linear."""


def split_regions(
    count: int, neighbours: sparse.csr_array | None, most: int = MOST_REGIONS
) -> list[Integers]:
    """Give blocks of at most `most` regions, which keep neighbours together where they can."""
    order = np.arange(count)
    if count > most and neighbours is not None and neighbours.nnz:
        order = reverse_cuthill_mckee(neighbours, symmetric_mode=True)
    return [np.sort(block) for block in np.array_split(order, -(-count // most))]


def regress_on_others(gram: Floats, ridge: float) -> Floats:
    """Give B, whose row i holds the ridge coefficients of variable i on all the others.

    With P = (G + ridge diag(G))^-1, B = I - P / diag(P), row by row (Steck, "Embarrassingly
    shallow autoencoders for sparse data", 2019). G is variables x variables, or a stack of such.
    """
    identity = np.eye(gram.shape[-1])
    squares = np.diagonal(gram, axis1=-2, axis2=-1).astype(np.float64)
    penalty = ridge * squares + 1e-3 * squares.mean(-1, keepdims=True) + 1e-9
    precision = np.linalg.inv(gram + identity * penalty[..., None])
    own = np.diagonal(precision, axis1=-2, axis2=-1)[..., None]
    return np.asarray(identity - precision / own, np.float32)


@dataclass(frozen=True)
class OtherRegions:
    """The regression of each region on the others of its block."""

    blocks: list[Integers]
    coefficients: list[Floats]

    @classmethod
    def fit(
        cls, residuals: Floats, neighbours: sparse.csr_array | None = None, ridge: float = 0.1
    ) -> Self:
        """Learn from residuals with regions as their first axis, and 0 in missing cells."""
        lines = residuals.reshape(len(residuals), -1)
        blocks = split_regions(len(lines), neighbours)
        parts = (lines[block] for block in blocks)
        return cls(blocks, [regress_on_others(part @ part.T, ridge) for part in parts])

    def predict(self, residuals: Floats) -> Floats:
        """Give what the others say of each cell. A region's own residuals take no part."""
        lines = residuals.reshape(len(residuals), -1)
        if len(self.blocks) == 1:
            return (self.coefficients[0] @ lines).reshape(residuals.shape)
        predicted = np.empty_like(lines)
        for block, coefficients in zip(self.blocks, self.coefficients, strict=True):
            predicted[block] = coefficients @ lines[block]
        return predicted.reshape(residuals.shape)
