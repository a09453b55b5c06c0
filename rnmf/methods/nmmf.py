"""Non-negative multiple matrix factorization (Takeuchi, Ishiguro, Kimura and Sawada, 2013).

    KL(X | A B')  +  alpha KL(totals | W B')  +  beta KL(membership | A U')

X is members x items, and every factor has K columns. Unlike `mixed-classic`, it ties W and U to
nothing else, so either side may be any matrix on that axis.
"""

from rnmf.core.arrays import Floats, Integers
from rnmf.core.factorization import Factor
from rnmf.core.labels import Labels
from rnmf.core.loss import Loss
from rnmf.engine.joined import JoinedMatrix
from rnmf.engine.training import Training
from rnmf.kernels.layout import COLUMNS, ROWS
from rnmf.kernels.passes import multiply_factor
from rnmf.methods.mixed_classic import SIDE_IMPUTATION_WEIGHT
from rnmf.methods.shared_basis import Factors, SharedBasisSolver
from rnmf.methods.starts import FLOOR
from rnmf.params import NmmfParams
from rnmf.problem.definition import Problem
from rnmf.problem.sides import read_sides

SETTLING_ROUNDS = 10


class Nmmf(SharedBasisSolver[NmmfParams]):
    def __init__(self, problem: Problem, training: Training) -> None:
        super().__init__(problem, training)
        data, inputs, threads = problem.data, problem.inputs, training.threads
        # Each matrix goes by the names of its left and right factors.
        self._matrices = {("left", "right"): self.joined}
        self._labels: dict[str, Labels] = {}
        totals, membership = read_sides(data, inputs, problem.params)
        if membership:
            self._labels["attributes"] = membership.groups
            joined = JoinedMatrix.of(membership.matrix, threads, scale=self.joined.scale)
            self._matrices["left", "attributes"] = joined
        if totals:
            self._labels["groups"] = totals.groups
            joined = JoinedMatrix.of(
                totals.matrix, threads, inputs["totals"].absent, self.joined.scale
            )
            self._matrices["groups", "right"] = joined

    def first_factors(self, left: Floats, right: Floats) -> Factors:
        factors = {"left": left, "right": right}
        for names, matrix in self._matrices.items():
            for side, name in zip((ROWS, COLUMNS), names, strict=True):
                if name not in factors:
                    matrix.reset_holes(SIDE_IMPUTATION_WEIGHT)
                    factors[name] = matrix.factor(self.rank, side, 1.0)
                    for _ in range(SETTLING_ROUNDS):
                        self._update_factor(name, factors, {names: 1.0})
        return factors

    def update(self, factors: Factors) -> tuple[float, float]:
        given = {"groups": float(self.params.alpha), "attributes": float(self.params.beta)}
        weights = {names: given.get(names[0], given.get(names[1], 1.0)) for names in self._matrices}
        for (left, right), matrix in self._matrices.items():
            matrix.fill(factors[left], factors[right])
        for name in factors:
            # A side's own factor fits that side whatever its weight, even 0.
            self._update_factor(
                name, factors, dict.fromkeys(weights, 1.0) if name in given else weights
            )
        loss, *penalties = (
            weights[left, right] * matrix.loss(factors[left], factors[right], Loss.KL)
            for (left, right), matrix in self._matrices.items()
        )
        return loss, sum(penalties)

    def extra_factors(self, order: Integers, basis_sums: Floats) -> dict[str, Factor]:
        units = {"groups": 1 / basis_sums, "attributes": basis_sums * self.joined.scale}
        return {
            name: Factor(labels, (self.current[name][:, : len(labels)].T * units[name])[:, order])
            for name, labels in self._labels.items()
        }

    def _update_factor(
        self, name: str, factors: Factors, weights: dict[tuple[str, str], float]
    ) -> None:
        """Multiply by the weighted sum of its matrices' numerators over that of denominators."""
        numerator, denominator = 0 * factors[name], 0 * factors[name]
        for (left, right), weight in weights.items():
            if name in (left, right):
                side = ROWS if name == left else COLUMNS
                up, down = self._matrices[left, right].gradient_parts(
                    factors[left], factors[right], side, Loss.KL
                )
                numerator += weight * up
                denominator += weight * down
        multiply_factor(factors[name], numerator, denominator, FLOOR)
