"""What a method gives the loop."""

from abc import ABC, abstractmethod
from typing import Any, Generic, TypeVar, cast

import numpy as np

from rnmf.core.arrays import Arrays, Floats, Integers
from rnmf.core.factorization import Factor, Factorization
from rnmf.core.loss import Loss
from rnmf.engine.packing import PackedRegion
from rnmf.engine.training import Training
from rnmf.evaluation.ranking import Ranker
from rnmf.params import Params
from rnmf.problem.definition import Problem

Settings = TypeVar("Settings", bound=Params)
Pair = tuple[Floats, Floats]
"""A region's basis (rows x rank) and weights (rank x columns), in the data's units."""


class Solver(ABC, Generic[Settings]):
    """Packs its member's share of the data once, and can then be started many times."""

    descends = True
    """Whether a plain step never raises the objective. Only then are steps extrapolated."""
    hurried = False
    """Whether its fits only compare ranks, and may skip what makes their factors fit to read."""
    regions: list[PackedRegion]
    params: Settings

    def __init__(self, problem: Problem, training: Training) -> None:
        self.problem, self.training = problem, training
        self.warnings: list[str] = []

    @property
    def rank(self) -> int:
        return int(self.params.rank)

    @property
    def loss(self) -> Loss:
        return Loss.named(cast(Any, self.params).loss)

    @abstractmethod
    def start(self, params: Settings, warm: bool) -> None:
        """Set the first factors: the problem's `init` if `warm`, and otherwise the method's."""

    def updates_after(self, iteration: int) -> int:
        """How many iterations the next step counts as."""
        return 1

    @abstractmethod
    def advance(self, momentum: float, updates: int) -> Floats:
        """Make a trial step, and give the loss and the penalty in a row for each own region."""

    @abstractmethod
    def accept(self) -> None:
        """Make the trial step the current one."""

    @abstractmethod
    def state(self) -> Arrays:
        """Give all that `restore` needs beyond a fresh `start`, for this member's regions."""

    def can_restore(self, state: Arrays) -> bool:
        return True

    @abstractmethod
    def restore(self, state: Arrays) -> None:
        """Take up a state. One that lists `regions` is a share, and others may follow it."""

    def resume(self) -> None:
        """Tell the neighbours what has been restored."""

    def adopt(self, state: Arrays) -> None:
        """Take as the start a state that was reached under other settings."""
        self.restore(state)

    @abstractmethod
    def factors(self) -> list[Pair]:
        """Give each own region's current factors. Regions with one basis share the array."""

    def sum_curves(self, rows: Integers) -> Floats:
        """Give every member each component's total over all regions, as rank x these rows."""
        curves = [(h[rows] * u.sum(axis=1, dtype=np.float64)).T for h, u in self.factors()]
        size = self.rank * len(rows)
        return self.training.crew.add_up(np.reshape(curves, (-1, size))).reshape(self.rank, -1)

    def extra_factors(self, order: Integers, basis_sums: Floats) -> dict[str, Factor]:
        """Give other results for a model whose bases were divided by their sums, then reordered.

        `basis_sums` has a row for each region, or one row where all share a basis.
        """
        return {}

    def extra_metrics(self, pairs: list[Pair]) -> dict[str, Any]:
        """Measure the factors as the method left them. Every member passes its own."""
        return {}

    def ranker(self) -> Ranker | None:
        """Give the method's own way of ranking items for members, if it is not by the factors."""
        return None

    def complete(self, model: Factorization, order: Integers) -> Factorization:
        """Add what else the method gives a model, whose components were put in this order."""
        return model
