"""Non-negative multiple matrix factorization (Takeuchi, Ishiguro, Kimura and Sawada, 2013).

X ~ A B' is fitted together with `totals` ~ W B' and `membership` ~ A U', each with its own weight.
Unlike `mixed`, it ties W and U to nothing else, so either side may be any matrix on that axis.
"""

from rnmf.core.arrays import Floats, Integers
from rnmf.core.factorization import Factor
from rnmf.core.labels import Labels
from rnmf.engine.joined import Joined
from rnmf.engine.training import Training
from rnmf.kernels.blocks import COLUMNS, ROWS
from rnmf.kernels.joined import multiply_factor
from rnmf.methods.mixed import SIDE_GUESS_WEIGHT
from rnmf.methods.shared import Named, SharedSolver
from rnmf.methods.starts import LEAST
from rnmf.params import NmmfParams
from rnmf.problem.definition import Problem
from rnmf.problem.sides import read_membership, read_totals, without_members

SETTLING_ROUNDS = 10


class Nmmf(SharedSolver[NmmfParams]):
    def __init__(self, problem: Problem, training: Training) -> None:
        super().__init__(problem, training)
        data, inputs, threads = problem.data, problem.inputs, training.threads
        # Each matrix goes by the names of its left and right factors.
        self._matrices = {("left", "right"): self.joined}
        self._labels: dict[str, Labels] = {}
        if "membership" in inputs:
            membership = read_membership(data, inputs["membership"])
            self._labels["attributes"] = membership.groups
            joined = Joined.of(membership.matrix, threads, scale=self.joined.scale)
            self._matrices["left", "attributes"] = joined
        if "totals" in inputs:
            totals = read_totals(data, inputs["totals"])
            if getattr(problem.params, "totals_include_members", False):
                totals = without_members(totals, data, membership)
            self._labels["groups"] = totals.groups
            joined = Joined.of(totals.matrix, threads, inputs["totals"].absent, self.joined.scale)
            self._matrices["groups", "right"] = joined

    def first_factors(self, left: Floats, right: Floats) -> Named:
        factors = {"left": left, "right": right}
        for names, matrix in self._matrices.items():
            for side, name in zip((ROWS, COLUMNS), names, strict=True):
                if name not in factors:
                    matrix.fill_with_guesses(SIDE_GUESS_WEIGHT)
                    factors[name] = matrix.factor(self.rank, side, 1.0)
                    for _ in range(SETTLING_ROUNDS):
                        self._update_factor(name, factors, {names: 1.0})
        return factors

    def update(self, factors: Named) -> tuple[float, float]:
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
            weights[left, right] * matrix.loss(factors[left], factors[right], kl=True)
            for (left, right), matrix in self._matrices.items()
        )
        return loss, sum(penalties)

    def further_factors(self, order: Integers, basis_sums: Floats) -> dict[str, Factor]:
        units = {"groups": 1 / basis_sums, "attributes": basis_sums * self.joined.scale}
        return {
            name: Factor(labels, (self.current[name][:, : len(labels)].T * units[name])[:, order])
            for name, labels in self._labels.items()
        }

    def _update_factor(
        self, name: str, factors: Named, weights: dict[tuple[str, str], float]
    ) -> None:
        above, below = 0 * factors[name], 0 * factors[name]
        for (left, right), weight in weights.items():
            if name in (left, right):
                side = ROWS if name == left else COLUMNS
                up, down = self._matrices[left, right].split(
                    factors[left], factors[right], side, kl=True
                )
                above += weight * up
                below += weight * down
        multiply_factor(factors[name], above, below, LEAST)
