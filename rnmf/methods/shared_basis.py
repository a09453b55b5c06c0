"""The base of the methods that share a factor across all the data, and so run on one worker."""

from abc import abstractmethod

import numpy as np

from rnmf.core.arrays import Arrays, Floats
from rnmf.engine.compressed import join_regions
from rnmf.engine.joined import JoinedMatrix
from rnmf.engine.solver import Pair, Settings, Solver
from rnmf.engine.training import Training
from rnmf.kernels.layout import COLUMNS, ROWS
from rnmf.kernels.passes import extrapolate_factor
from rnmf.methods.starts import WARM_LIFT, fit_holes_as_zeros, lift_zeros, nmf_step, start_factors
from rnmf.problem.definition import Problem

Factors = dict[str, Floats]

START_ROUNDS = 10
SETTLING_ROUNDS = 20


class SharedBasisSolver(Solver[Settings]):
    """Keeps named factors, among them `left`, the one basis. A method says how to update them."""

    def __init__(self, problem: Problem, training: Training) -> None:
        super().__init__(problem, training)
        self.joined = self.join_data()
        self.regions = list(self.joined.regions)

    def join_data(self) -> JoinedMatrix:
        training = self.training
        return join_regions(
            training.pack(tiled=True),
            training.threads,
            shares_columns=training.data.shares_columns,
            weekdays=training.weekdays,
            purchases=self.problem.method != "regional" and training.data.may_hold_members,
        )

    @property
    def multiplicative(self) -> bool:
        return self.loss.multiplicative or self.joined.listed_only

    @property
    def start_rounds(self) -> int:
        """Least-squares iterations in the start. Multiplicative steps are slow from a raw one."""
        return 2 * START_ROUNDS if self.multiplicative else START_ROUNDS * self.joined.has_holes

    @abstractmethod
    def update(self, factors: Factors) -> tuple[float, float]:
        """Make one plain step in place, and give the loss and the penalty in packed units."""

    def first_factors(self, left: Floats, right: Floats) -> Factors:
        """Turn a start for plain NMF into the method's own."""
        return {"left": left, "right": right}

    def right(self, factors: Factors) -> Floats:
        return factors["right"]

    def start(self, params: Settings, warm: bool) -> None:
        self.params = params
        self.current = self.first_factors(*self.start_pair(warm))
        self._trial = {name: self.joined.zeros(*part.shape) for name, part in self.current.items()}

    def start_pair(self, warm: bool) -> tuple[Floats, Floats]:
        """Give a start for plain NMF, and fix the weight of the imputed values."""
        joined, seed = self.joined, self.params.seed
        if not warm or joined.has_holes:
            left, right = start_factors(joined, self.rank, seed, self.start_rounds, self.loss)
        if warm:
            left, right = self._read_init()
        elif self.multiplicative:
            lift_zeros(joined, left, right)
            if joined.has_holes and joined.holds_baskets:
                fit_holes_as_zeros(joined, left, right, self.loss)
        return left, right

    def advance(self, momentum: float, updates: int) -> Floats:
        for name, factor in self._trial.items():
            extrapolate_factor(factor, self.current[name], momentum, self.multiplicative)
        units = self.loss.units(self.joined.scale)
        return np.array([[term * units for term in self.update(self._trial)]])

    def accept(self) -> None:
        self.current, self._trial = self._trial, self.current

    def state(self) -> Arrays:
        return {name: np.stack([part, self._trial[name]]) for name, part in self.current.items()}

    def restore(self, state: Arrays) -> None:
        for name, factor in self.current.items():
            factor[:], self._trial[name][:] = state[name]

    def factors(self) -> list[Pair]:
        basis = self.current["left"][:, : self.joined.rows].T.copy()
        weights = self.right(self.current) * self.joined.scale
        return [(basis, weights[:, span]) for span in self.joined.spans]

    def _read_init(self) -> tuple[Floats, Floats]:
        assert self.problem.init
        joined, indices = self.joined, range(len(self.regions))
        bases, weights, complete = zip(*map(self.problem.init.pair, indices), strict=True)
        basis, right = np.mean(bases, axis=0).T, np.hstack(weights) / joined.scale
        sizes = basis.mean(axis=1, keepdims=True), right.mean(axis=1, keepdims=True)
        balance = np.sqrt(np.where(sizes[0] * sizes[1] > 0, sizes[1] / (sizes[0] + 1e-300), 1))
        left = joined.factor(self.rank, ROWS, basis * balance)
        right = joined.factor(self.rank, COLUMNS, right / balance)
        if self.multiplicative and not (basis.all() and all(part.all() for part in weights)):
            lift_zeros(joined, left, right, WARM_LIFT)
        for _ in range(0 if all(complete) else SETTLING_ROUNDS):
            nmf_step(joined, left, right, self.loss, fixed_left=True)
        return left, right
