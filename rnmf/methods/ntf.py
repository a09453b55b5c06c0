"""Non-negative CP of the region x row x column tensor.

    Y[i, n, m] ~ sum_k regions[k, i] left[k, n] columns[k, m]

It is NMF of the joined matrix whose right factor is the row-wise outer product of `regions` and
`columns`, so one product with the data serves both of those. Each factor in turn takes a HALS sweep
(Cichocki and Phan, 2009) or, for KL, a multiplicative step.
"""

import numpy as np

from rnmf.core.arrays import Floats, Integers
from rnmf.core.factorization import Factor
from rnmf.engine.joined import hals_sweep
from rnmf.kernels.layout import COLUMNS, ROWS
from rnmf.kernels.passes import multiply_factor
from rnmf.kernels.scratch import aligned_zeros
from rnmf.kernels.simd.panels import padded
from rnmf.methods.shared_basis import START_ROUNDS, Factors, SharedBasisSolver
from rnmf.methods.starts import FLOOR
from rnmf.params import EitherLossParams

SWEEPS = 3
"""The two small factors are swept this often for each product with the data."""


class Ntf(SharedBasisSolver[EitherLossParams]):
    @property
    def start_rounds(self) -> int:
        """A raw start leads to a worse local minimum too often."""
        return max(super().start_rounds, START_ROUNDS)

    def first_factors(self, left: Floats, right: Floats) -> Factors:
        slices, count = self._by_region(right), len(self.regions)
        columns = slices.sum(axis=1)
        regions = aligned_zeros(self.rank, padded(count))
        regions[:, :count] = slices.sum(axis=2) / np.maximum(right.sum(axis=1)[:, None], FLOOR)
        self._right = right
        return {"left": left, "regions": regions * count, "columns": columns / count}

    def right(self, factors: Factors) -> Floats:
        regions = factors["regions"][:, : len(self.regions), None]
        np.multiply(regions, factors["columns"][:, None], out=self._by_region(self._right))
        return self._right

    def update(self, factors: Factors) -> tuple[float, float]:
        joined, left, right = self.joined, factors["left"], self.right(factors)
        joined.fill(left, right)
        if self.multiplicative:
            multiply_factor(left, *joined.gradient_parts(left, right, ROWS, self.loss), FLOOR)
            for name in ("regions", "columns"):
                gradient = joined.gradient_parts(left, self.right(factors), COLUMNS, self.loss)
                numerator, denominator = (self._contract(half, name, factors) for half in gradient)
                multiply_factor(factors[name], numerator, denominator, FLOOR)
        else:
            joined.solve_left(left, right)
            products, left_gram = joined.numerator(left, right, COLUMNS), left @ left.T
            for name, other in (("regions", "columns"), ("columns", "regions")) * SWEEPS:
                gram = left_gram * (factors[other] @ factors[other].T)
                hals_sweep(
                    joined.threads, factors[name], self._contract(products, name, factors), gram
                )
        return joined.loss(left, self.right(factors), self.loss), 0.0

    def extra_factors(self, order: Integers, basis_sums: Floats) -> dict[str, Factor]:
        """Each region's total in each component."""
        per_unit = basis_sums * self.current["columns"].sum(axis=1) * self.joined.scale
        totals = self.current["regions"][:, : len(self.regions)].T * per_unit
        return {"regions": Factor(self.training.data.regions, totals[:, order])}

    def _by_region(self, right: Floats) -> Floats:
        return right.reshape(self.rank, len(self.regions), -1)

    def _contract(self, products: Floats, name: str, factors: Factors) -> Floats:
        """Sum products with the joined columns over the factor that is not `name`."""
        slices, count = self._by_region(products), len(self.regions)
        if name == "columns":
            return (factors["regions"][:, None, :count] @ slices)[:, 0]
        sums = np.zeros_like(factors["regions"])
        sums[:, :count] = (slices @ factors["columns"][:, :, None])[:, :, 0]
        return sums
