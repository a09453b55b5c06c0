"""Members and anonymous groups together, by the published rules.

X is members x items, Y groups x items and V members x groups. With A members x K, B items x K and
C = diag(c), it minimises

    KL(X | A B')  +  alpha KL(Y | C V' A B')

so a group buys c times what its members do. This is equation 4 of Kohjima, Matsubayashi and
Sawada, "Non-negative Matrix Factorization for Inconsistent Resolution Data Analysis".
"""

import numpy as np

from rnmf.core.arrays import Floats, Integers
from rnmf.core.errors import InputError
from rnmf.core.factorization import Factor
from rnmf.core.labels import examples
from rnmf.core.loss import Loss
from rnmf.engine.joined import JoinedMatrix
from rnmf.engine.training import Training
from rnmf.kernels.layout import COLUMNS, ROWS
from rnmf.kernels.passes import multiply_factor
from rnmf.methods.shared_basis import Factors, SharedBasisSolver
from rnmf.methods.starts import FLOOR
from rnmf.params import MixedParams
from rnmf.problem.definition import Problem
from rnmf.problem.sides import members_of, read_sides

SIDE_IMPUTATION_WEIGHT = 0.01


class MixedClassic(SharedBasisSolver[MixedParams]):
    def __init__(self, problem: Problem, training: Training) -> None:
        super().__init__(problem, training)
        totals, membership = read_sides(problem.data, problem.inputs, problem.params)
        assert totals
        assert membership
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
        self._totals = JoinedMatrix.of(
            totals.matrix[fitted], training.threads, absent, self.joined.scale
        )

    def first_factors(self, left: Floats, right: Floats) -> Factors:
        self._totals.reset_holes(SIDE_IMPUTATION_WEIGHT)
        return {"left": left, "right": right, "c": self._totals.factor(1, ROWS, 1.0)}

    def update(self, factors: Factors) -> tuple[float, float]:
        """With P = X / (A B'), G = C V' A and Q = Y / (G B'), refreshed before each line:

        c  = (row sums of Y) / (row sums of V' A B')
        A *= (P B + alpha V C Q B) / (1 B + alpha V C 1 B)
        B *= (P' A + alpha Q' G) / (1' A + alpha 1' G)
        """
        members, totals, alpha = self.joined, self._totals, float(self.params.alpha)
        a, b, c = factors["left"], factors["right"], factors["c"]
        groups = self._group_factor(factors)
        members.fill(a, b)
        totals.fill(groups, b)

        group_numerator, group_denominator = totals.gradient_parts(groups, b, ROWS, Loss.KL)
        group_numerator *= c
        expected = np.maximum((groups * group_denominator).sum(axis=0), FLOOR)
        c[:] = np.maximum((groups * group_numerator).sum(axis=0) / expected, FLOOR)
        # c * (Y / Yhat) does not depend on c, so the product above needs no refreshing.
        numerator, denominator = members.gradient_parts(a, b, ROWS, Loss.KL)
        for sums, part in ((numerator, group_numerator), (denominator, c * group_denominator)):
            sums[:, : members.rows] += alpha * (self._members @ part[:, : totals.rows].T).T
        multiply_factor(a, numerator, denominator, FLOOR)

        groups = self._group_factor(factors)
        numerator, denominator = members.gradient_parts(a, b, COLUMNS, Loss.KL)
        for sums, part in zip(
            (numerator, denominator),
            totals.gradient_parts(groups, b, COLUMNS, Loss.KL),
            strict=True,
        ):
            sums += alpha * part
        multiply_factor(b, numerator, denominator, FLOOR)
        return members.loss(a, b, Loss.KL), alpha * totals.loss(groups, b, Loss.KL)

    def extra_factors(self, order: Integers, basis_sums: Floats) -> dict[str, Factor]:
        count = len(self._groups)
        groups = self._group_factor(self.current)[:, :count].T / basis_sums
        constants = self.current["c"][0, :count].copy()
        return {
            "groups": Factor(self._groups, groups[:, order]),
            "c": Factor(self._groups, constants),
        }

    def _group_factor(self, factors: Factors) -> Floats:
        """C V' A."""
        summed = self._by_group @ factors["left"][:, : self.joined.rows].T
        groups = self._totals.factor(self.rank, ROWS, summed.T)
        groups *= factors["c"]
        return groups
