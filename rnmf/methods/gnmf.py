"""NMF with a graph over the columns (Cai, He, Han and Huang, 2011).

The published penalty can be dodged by shrinking the weights and growing the basis. Here each
component's penalty is multiplied by the squared length of its basis column, which is the same as
holding that length at 1.
"""

import numpy as np
from scipy import sparse

from rnmf.core.loss import Loss
from rnmf.engine.training import Training
from rnmf.kernels.layout import COLUMNS, ROWS
from rnmf.kernels.passes import multiply_factor
from rnmf.kernels.simd.panels import padded
from rnmf.methods.shared_basis import Factors, SharedBasisSolver
from rnmf.methods.starts import FLOOR
from rnmf.params import GnmfParams
from rnmf.problem.definition import Problem


class Gnmf(SharedBasisSolver[GnmfParams]):
    multiplicative = True

    def __init__(self, problem: Problem, training: Training) -> None:
        super().__init__(problem, training)
        graph = problem.graph
        assert graph
        weights = graph.weights / (graph.weights.mean() if len(graph.weights) else 1)
        # One row for each edge, +root and -root of its weight, in each region's own columns.
        signed = np.outer(np.sqrt(weights), [1, -1]).ravel().astype(np.float32)
        places = np.repeat(np.arange(len(weights)), 2), graph.edges.ravel()
        edges = sparse.csr_array((signed, places), (len(weights), padded(len(graph.nodes))))
        self._edges = sparse.block_diag([edges] * len(self.regions), format="csr")
        laplacian = self._edges.T @ self._edges
        self._degrees = laplacian.diagonal()
        self._adjacency = (sparse.diags_array(self._degrees) - laplacian).tocsr()

    def update(self, factors: Factors) -> tuple[float, float]:
        """With H = `left` (K x N), U = `right` (K x M), the adjacency W and its degrees D:

        H *= U Y' / (U F' + alpha r H)                   r_k = U_k (D - W) U_k'
        U *= (H Y + a U (W + D)) / (H F + 2 a U D)       a_k = alpha |H_k|^2

        where F = H'U. It lowers |Y - F|^2 + alpha sum_k |H_k|^2 r_k.
        """
        joined, left, right = self.joined, factors["left"], factors["right"]
        alpha = float(self.params.alpha)

        def roughness() -> np.typing.NDArray[np.float64]:
            return np.asarray(np.square(self._edges @ right.T).sum(axis=0, dtype=np.float64))

        joined.fill(left, right)
        numerator, denominator = joined.gradient_parts(left, right, ROWS, Loss.FROBENIUS)
        denominator += alpha * roughness()[:, None] * left
        multiply_factor(left, numerator, denominator, FLOOR)

        strengths = alpha * np.square(left).sum(axis=1, keepdims=True)
        numerator, denominator = joined.gradient_parts(left, right, COLUMNS, Loss.FROBENIUS)
        # Both halves gain the degree term: without it the step can rise on a bipartite graph.
        resting = strengths * self._degrees * right
        numerator += strengths * (self._adjacency @ right.T).T + resting
        denominator += 2 * resting
        multiply_factor(right, numerator, denominator, FLOOR)
        return joined.loss(left, right, Loss.FROBENIUS), float(strengths[:, 0] @ roughness())
