"""NMF with a graph over the columns (Cai, He, Han and Huang, 2011).

The published penalty can be dodged by shrinking the weights and growing the basis. Here each
component's penalty is multiplied by the squared length of its basis column, which is the same as
holding that length at 1.
"""

import numpy as np
from scipy import sparse

from rnmf.engine.training import Training
from rnmf.kernels.blocks import COLUMNS, ROWS
from rnmf.kernels.joined import multiply_factor
from rnmf.kernels.views import padded
from rnmf.methods.shared import Named, SharedSolver
from rnmf.methods.starts import LEAST
from rnmf.params import GnmfParams
from rnmf.problem.definition import Problem


class Gnmf(SharedSolver[GnmfParams]):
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

    def update(self, factors: Named) -> tuple[float, float]:
        joined, left, right = self.joined, factors["left"], factors["right"]
        alpha = float(self.params.alpha)

        def roughness() -> np.typing.NDArray[np.float64]:
            return np.asarray(np.square(self._edges @ right.T).sum(axis=0, dtype=np.float64))

        joined.fill(left, right)
        above, below = joined.split(left, right, ROWS, kl=False)
        below += alpha * roughness()[:, None] * left
        multiply_factor(left, above, below, LEAST)

        strengths = alpha * np.square(left).sum(axis=1, keepdims=True)
        above, below = joined.split(left, right, COLUMNS, kl=False)
        # Both halves gain the degree term: without it the step can rise on a bipartite graph.
        resting = strengths * self._degrees * right
        above += strengths * (self._adjacency @ right.T).T + resting
        below += 2 * resting
        multiply_factor(right, above, below, LEAST)
        return joined.loss(left, right, kl=False), float(strengths[:, 0] @ roughness())
