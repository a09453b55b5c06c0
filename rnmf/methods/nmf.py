"""Plain NMF: one basis, with all regions' columns side by side.

It minimises loss(Y, H U) for Y N x M, H N x K and U K x M, by `nmf_step`.
"""

from rnmf.core.arrays import Floats
from rnmf.methods.condensed import can_condense, condensed_start
from rnmf.methods.shared_basis import Factors, SharedBasisSolver
from rnmf.methods.starts import lift_zeros, nmf_step
from rnmf.params import EitherLossParams


class Nmf(SharedBasisSolver[EitherLossParams]):
    def start_pair(self, warm: bool) -> tuple[Floats, Floats]:
        if warm or not can_condense(self.joined, self.rank):
            return super().start_pair(warm)
        left, right = condensed_start(self.joined, self.rank, self.params.seed, self.loss)
        if self.multiplicative:
            lift_zeros(self.joined, left, right)
        return left, right

    def update(self, factors: Factors) -> tuple[float, float]:
        return nmf_step(self.joined, factors["left"], factors["right"], self.loss), 0.0
