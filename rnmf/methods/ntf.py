"""Non-negative CP of the region x row x column tensor.

It is NMF of the joined matrix whose right factor is the row-wise outer product of a region factor
and a column factor, so one product with the data serves both of those.
"""

import numpy as np

from rnmf.core.arrays import Floats, Integers
from rnmf.core.factorization import Factor
from rnmf.engine.joined import sweep
from rnmf.kernels.blocks import COLUMNS, ROWS
from rnmf.kernels.joined import multiply_factor
from rnmf.kernels.scratch import aligned_zeros
from rnmf.kernels.views import padded
from rnmf.methods.shared import START_ROUNDS, Named, SharedSolver
from rnmf.methods.starts import LEAST
from rnmf.params import EitherLossParams

SWEEPS = 3
"""The two small factors are swept this often for each product with the data."""


class Ntf(SharedSolver[EitherLossParams]):
    @property
    def start_rounds(self) -> int:
        """A raw start leads to a worse local minimum too often."""
        return max(super().start_rounds, START_ROUNDS)

    def first_factors(self, left: Floats, right: Floats) -> Named:
        slices, count = self._by_region(right), len(self.regions)
        columns = slices.sum(axis=1)
        regions = aligned_zeros(self.rank, padded(count))
        regions[:, :count] = slices.sum(axis=2) / np.maximum(right.sum(axis=1)[:, None], LEAST)
        self._right = right
        return {"left": left, "regions": regions * count, "columns": columns / count}

    def right(self, factors: Named) -> Floats:
        regions = factors["regions"][:, : len(self.regions), None]
        np.multiply(regions, factors["columns"][:, None], out=self._by_region(self._right))
        return self._right

    def update(self, factors: Named) -> tuple[float, float]:
        joined, left, right = self.joined, factors["left"], self.right(factors)
        joined.fill(left, right)
        if self.multiplicative:
            multiply_factor(left, *joined.split(left, right, ROWS, self.kl), LEAST)
            for name in ("regions", "columns"):
                split = joined.split(left, self.right(factors), COLUMNS, self.kl)
                above, below = (self._contract(half, name, factors) for half in split)
                multiply_factor(factors[name], above, below, LEAST)
        else:
            joined.solve_left(left, right)
            products, left_gram = joined.numerator(left, right, COLUMNS), left @ left.T
            for name, other in (("regions", "columns"), ("columns", "regions")) * SWEEPS:
                gram = left_gram * (factors[other] @ factors[other].T)
                sweep(joined.threads, factors[name], self._contract(products, name, factors), gram)
        return joined.loss(left, self.right(factors), self.kl), 0.0

    def further_factors(self, order: Integers, basis_sums: Floats) -> dict[str, Factor]:
        """Each region's total in each component."""
        per_unit = basis_sums * self.current["columns"].sum(axis=1) * self.joined.scale
        totals = self.current["regions"][:, : len(self.regions)].T * per_unit
        return {"regions": Factor(self.training.data.regions, totals[:, order])}

    def _by_region(self, right: Floats) -> Floats:
        return right.reshape(self.rank, len(self.regions), -1)

    def _contract(self, products: Floats, name: str, factors: Named) -> Floats:
        """Sum products with the joined columns over the factor that is not `name`."""
        slices, count = self._by_region(products), len(self.regions)
        if name == "columns":
            return (factors["regions"][:, None, :count] @ slices)[:, 0]
        sums = np.zeros_like(factors["regions"])
        sums[:, :count] = (slices @ factors["columns"][:, :, None])[:, :, 0]
        return sums
