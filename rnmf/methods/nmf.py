"""Plain NMF: one basis, with all regions' columns side by side."""

from rnmf.methods.shared import Named, SharedSolver
from rnmf.methods.starts import nmf_step
from rnmf.params import EitherLossParams


class Nmf(SharedSolver[EitherLossParams]):
    def update(self, factors: Named) -> tuple[float, float]:
        return nmf_step(self.joined, factors["left"], factors["right"], self.kl), 0.0
