"""Members and anonymous groups together (Kohjima, Matsubayashi and Sawada).

Minimises KL(X | A B') + alpha KL(Y | C V' A B'): a group buys c times what its members do.
"""

import numpy as np

from rnmf.core.arrays import Floats, Integers
from rnmf.core.errors import InputError
from rnmf.core.factorization import Factor
from rnmf.core.labels import examples
from rnmf.engine.joined import Joined
from rnmf.engine.training import Training
from rnmf.kernels.blocks import COLUMNS, ROWS
from rnmf.kernels.joined import multiply_factor
from rnmf.methods.shared import Named, SharedSolver
from rnmf.methods.starts import LEAST
from rnmf.params import MixedParams
from rnmf.problem.definition import Problem
from rnmf.problem.sides import members_of, read_membership, read_totals, without_members

SIDE_GUESS_WEIGHT = 0.01


class Mixed(SharedSolver[MixedParams]):
    def __init__(self, problem: Problem, training: Training) -> None:
        super().__init__(problem, training)
        membership = read_membership(problem.data, problem.inputs["membership"])
        totals = read_totals(problem.data, problem.inputs["totals"])
        if getattr(problem.params, "totals_include_members", False):
            totals = without_members(totals, problem.data, membership)
        members = members_of(totals.groups, membership)
        fitted = members.sum(axis=0) > 0
        empty = [group for group, has in zip(totals.groups, fitted, strict=True) if not has]
        if not fitted.any():
            raise InputError(f"no group has a member: {examples(empty)}", "membership")
        if empty:
            self.warnings.append(f"Groups with no member cannot be fitted: {examples(empty, 20)}.")
        self._groups = tuple(g for g, has in zip(totals.groups, fitted, strict=True) if has)
        self._members = members[:, fitted].astype(np.float32)
        self._by_group = self._members.T.tocsr()
        absent = problem.inputs["totals"].absent
        self._totals = Joined.of(totals.matrix[fitted], training.threads, absent, self.joined.scale)

    def first_factors(self, left: Floats, right: Floats) -> Named:
        self._totals.fill_with_guesses(SIDE_GUESS_WEIGHT)
        return {"left": left, "right": right, "c": self._totals.factor(1, ROWS, 1.0)}

    def update(self, factors: Named) -> tuple[float, float]:
        members, totals, alpha = self.joined, self._totals, float(self.params.alpha)
        a, b, c = factors["left"], factors["right"], factors["c"]
        groups = self._group_factor(factors)
        members.fill(a, b)
        totals.fill(groups, b)

        group_above, group_below = totals.split(groups, b, ROWS, kl=True)
        group_above *= c
        expected = np.maximum((groups * group_below).sum(axis=0), LEAST)
        c[:] = np.maximum((groups * group_above).sum(axis=0) / expected, LEAST)
        # c * (Y / Yhat) does not depend on c, so the product above needs no refreshing.
        above, below = members.split(a, b, ROWS, kl=True)
        for sums, part in ((above, group_above), (below, c * group_below)):
            sums[:, : members.rows] += alpha * (self._members @ part[:, : totals.rows].T).T
        multiply_factor(a, above, below, LEAST)

        groups = self._group_factor(factors)
        above, below = members.split(a, b, COLUMNS, kl=True)
        for sums, part in zip((above, below), totals.split(groups, b, COLUMNS, True), strict=True):
            sums += alpha * part
        multiply_factor(b, above, below, LEAST)
        return members.loss(a, b, kl=True), alpha * totals.loss(groups, b, kl=True)

    def further_factors(self, order: Integers, basis_sums: Floats) -> dict[str, Factor]:
        count = len(self._groups)
        groups = self._group_factor(self.current)[:, :count].T / basis_sums
        constants = self.current["c"][0, :count].copy()
        return {
            "groups": Factor(self._groups, groups[:, order]),
            "c": Factor(self._groups, constants),
        }

    def _group_factor(self, factors: Named) -> Floats:
        """C V' A."""
        summed = self._by_group @ factors["left"][:, : self.joined.rows].T
        groups = self._totals.factor(self.rank, ROWS, summed.T)
        groups *= factors["c"]
        return groups
