"""Plain NMF: one basis, with all regions' columns side by side.

It minimises loss(Y, H U) for Y N x M, H N x K and U K x M, by `nmf_step`.
"""

from rnmf.methods.shared_basis import Factors, SharedBasisSolver
from rnmf.methods.starts import nmf_step
from rnmf.params import EitherLossParams


class Nmf(SharedBasisSolver[EitherLossParams]):
    def update(self, factors: Factors) -> tuple[float, float]:
        return nmf_step(self.joined, factors["left"], factors["right"], self.loss), 0.0
