"""The default method: neighbours share their patterns and their weights, at a pinned scale.

Region i's matrix Y_i (N x M) is fitted by H_i diag(s_i) V_i', with H_i N x K and V_i M x K. With
edge weights w scaled to a mean of 1, it minimises

    sum_i c_i loss(Y_i, fit_i)  +  sum_edges w (alpha N |H_i - H_j|^2 + beta M |V_i - V_j|^2)

where c_i is the inverse of the region's noise. For Frobenius the columns of H and V have length 1.
For KL they sum to 1, and the penalties are on their square roots. So no penalty can be dodged by
shrinking one factor and growing the other. It builds on the method in `classic`, and its steps
are in `rnmf.kernels.steps`.
"""

import numpy as np

from rnmf.core.arrays import Arrays, Floats, Integers
from rnmf.core.loss import Loss
from rnmf.engine.imputation import (
    LEAST_COVERAGE,
    add_weekdays,
    column_evidence,
    fit_rank_one,
    imputation_weights,
    impute_holes,
    rank_one_loss,
)
from rnmf.engine.rounds import Rounds
from rnmf.engine.solver import Pair, Solver
from rnmf.engine.training import Training
from rnmf.inputs import Dataset
from rnmf.kernels.layout import COLUMNS, ROWS
from rnmf.kernels.regional import StepSettings, update_regions
from rnmf.methods.column_sample import ColumnSample
from rnmf.methods.starts import WARM_LIFT
from rnmf.params import RegionalParams
from rnmf.problem.definition import Problem

LEAST_LIFT, MOST_LIFT = 0.3, 5
"""Multiplicative steps are slow to leave zero, so a start gains a multiple of its mean.

The more zeros a region has, the more of its start is noise, and the flatter it is made.
"""
MOST_SWEEPS = 5
SWEEP_BUDGET = 0.12
"""The share of an iteration that each side may spend on sweeps past its first."""
MOST_SWEPT = 200
"""The most rows, or columns, that those may visit in all: only a short side is cheap."""
START_SWEEPS = 8
REFILLS = 4
LEAST_COUPLED_IMPUTATION_WEIGHT = 0.03
LEAST_RESIDUAL = 1e-6
"""As a share of the sum of squares, so that an exact start does not get an infinite weight."""


class Regional(Solver[RegionalParams]):
    def __init__(self, problem: Problem, training: Training) -> None:
        super().__init__(problem, training)
        self._sample = ColumnSample(training, problem.params.seed)
        self.regions = training.pack(tiled=False, visit=self._sample.take)
        self._sample.join()
        self._rounds = Rounds(training, problem.region_graph, self.regions)
        self._own = np.arange(len(self.regions))
        self._misses_columns = np.zeros(len(self.regions), dtype=bool)
        self._rank_one_losses = self._impute_holes()

    @property
    def loss_weights(self) -> Floats:
        """The weight of each own region's loss, in packed units."""
        return np.asarray(self._rounds.places["weight"][self._own])

    @property
    def _keeps_roots(self) -> bool:
        """Whether the state holds the square roots of the factors."""
        return self.loss is Loss.KL

    def start(self, params: RegionalParams, warm: bool) -> None:
        self.params = params
        self.sweeps = _count_sweeps(self.training.data, self.rank)
        self._current = self._rounds.new_state(self.rank)
        self._trial = self._rounds.new_state(self.rank)
        basis = self._sample.basis(self.rank)
        if self.training.listed_only:
            basis = _normalize_rows(_lift_zeros(basis, LEAST_LIFT))
        for at in range(len(self.regions)):
            own_basis, weights, scales = self._rounds.parts(self._current, at)
            own_basis[:], weights[:] = basis, weights.shape[1] ** -0.5
            scales[:] = self.training.listed_only
        # Even a warm start takes its weights from this one, so that it has the same objective.
        self._weigh_regions(self._solve_weights(self._own))
        if warm:
            self._take_init()
        if self._keeps_roots:
            self._take_roots(warm)
        self._rounds.share(self._current)

    def advance(self, momentum: float, updates: int) -> Floats:
        data, params = self.training.data, self.params
        strengths = float(params.alpha) * len(data.rows), float(params.beta or 0) * data.widths[0]
        current, trial = self._current.ctypes.data, self._trial.ctypes.data
        settings = StepSettings(
            current, trial, momentum, self.loss.value, strengths, ROWS, self.sweeps
        )
        bases_only = not params.beta
        return self._rounds.run(
            update_regions, settings, self._trial, prepare=True, bases_only=bases_only
        )

    def accept(self) -> None:
        self._current, self._trial = self._trial, self._current

    def state(self) -> Arrays:
        collect = self._rounds.collect
        return {"current": collect(self._current), "previous": collect(self._trial)}

    def restore(self, state: Arrays) -> None:
        self._rounds.pick(self._current, state["current"])
        self._rounds.pick(self._trial, state["previous"])

    def factors(self) -> list[Pair]:
        pairs = []
        state = self._current
        for at, region in enumerate(self.regions):
            basis, weights, scales = self._rounds.parts(state, at)
            if self._keeps_roots:
                basis, weights = basis * basis, weights * weights
            pairs.append((basis.T.copy(), weights * (scales[:, None] * region.scale)))
        return pairs

    def _impute_holes(self) -> Floats:
        """Impute each hole, and give the error of each region's rank-1 fit."""
        data, crew = self.training.data, self.training.crew
        holed = self._rounds.blocks["hole_count"] > 0
        losses = np.ones(len(self.regions))
        if not crew.add_up(holed[:, None].astype(np.float64))[0]:
            return losses
        fits = self.training.threads.map(fit_rank_one, self.regions, self.training.numpy_work)
        fits = list(map(add_weekdays, self.regions, fits, self.training.weekdays()))
        nearby = None
        if data.shares_columns:
            own = np.reshape(
                list(map(column_evidence, self.regions, fits)), (-1, 2 * data.widths[0])
            )
            evidence = crew.broadcast(crew.gather_rows(own)).reshape(len(data.regions), -1)
            nearby = self._rounds.adjacency[crew.own] @ evidence
        for at in np.flatnonzero(holed):
            impute_holes(self.regions[at], fits[at], None if nearby is None else nearby[at])
            self._misses_columns[at] = fits[at].coverage.min() < LEAST_COVERAGE
            losses[at] = rank_one_loss(self.regions[at], fits[at])
        return losses

    def _solve_weights(self, places: Integers) -> Floats:
        """Fit some regions' weights to their bases, and give the squared errors."""
        blocks, weights = self._rounds.blocks, self._rounds.places["weight"]
        kept = blocks["imputation_weight"].copy(), weights.copy()
        address = self._current.ctypes.data
        settings = StepSettings(
            address, address, 0.0, Loss.FROBENIUS.value, (0.0, 0.0), COLUMNS, (0, START_SWEEPS)
        )
        weights[:], blocks["imputation_weight"] = 1, 1
        losses = self._rounds.run_apart(update_regions, settings, places)[:, 0]
        blocks["imputation_weight"] = 0
        if not self.training.listed_only:
            places = places[blocks["hole_count"][places] > 0]
        for _ in range(REFILLS):
            losses[places] = self._rounds.run_apart(update_regions, settings, places)[places, 0]
        blocks["imputation_weight"], weights[:] = kept
        return losses

    def _weigh_regions(self, residuals: Floats) -> None:
        """Weigh each loss by its inverse noise: busy regions speak up and quiet ones borrow.

        Noise is averaged over non-zero cells, or a nearly empty region would pass for a clean one.
        """
        blocks = self._rounds.blocks
        # Neighbours can agree for free on a column that all of them lack, and pile up there.
        tempted = self._misses_columns & (self._rounds.places["degree"][self._own] > 0)
        least = tempted * (LEAST_COUPLED_IMPUTATION_WEIGHT if self.params.beta else 0)
        blocks["imputation_weight"] = np.maximum(
            imputation_weights(residuals, self._rank_one_losses), least
        )
        residuals = np.maximum(residuals, LEAST_RESIDUAL * blocks["square_sum"])
        amounts = np.array(
            [
                r.stats.total / r.scale if self.loss.poisson else r.stats.nonzero
                for r in self.regions
            ],
            dtype=np.float64,
        )
        self._rounds.places["weight"][self._own] = np.divide(
            amounts, residuals, out=np.zeros_like(amounts), where=blocks["square_sum"] > 0
        )

    def _take_init(self) -> None:
        assert self.problem.init
        unknown = []
        for at, region in enumerate(self.regions):
            new_basis, new_weights, complete = self.problem.init.pair(self._rounds.held[at])
            basis, weights, scales = self._rounds.parts(self._current, at)
            lengths = np.linalg.norm(new_basis, axis=0), np.linalg.norm(new_weights, axis=1)
            np.divide(new_basis.T, lengths[0][:, None], out=basis, where=lengths[0][:, None] > 0)
            np.divide(new_weights, lengths[1][:, None], out=weights, where=lengths[1][:, None] > 0)
            scales[:] = lengths[0] * lengths[1] / region.scale
            if not complete:
                unknown.append(at)
        self._solve_weights(np.array(unknown, dtype=np.int64))

    def _take_roots(self, warm: bool) -> None:
        """Turn least-squares factors into the KL form: roots of rows that sum to 1."""
        for at, region in enumerate(self.regions):
            basis, weights, scales = self._rounds.parts(self._current, at)
            zeros_per_count = region.stats.observed / max(region.stats.nonzero, 1) - 1
            lift = WARM_LIFT if warm else min(max(zeros_per_count, LEAST_LIFT), MOST_LIFT)
            for factor in (basis, weights):
                scales *= factor.sum(axis=1)
                factor[:] = _normalize_rows(
                    np.sqrt(_lift_zeros(factor, 0 if warm and factor.all() else lift))
                )
            if not (warm and scales.all()):
                scales[:] = (scales + lift * scales.mean()) / (1 + lift)


def _count_sweeps(data: Dataset, rank: int) -> tuple[int, int]:
    """Sweeps are cheap beside a product with the data, and repeating them saves iterations."""
    sides = len(data.rows), float(data.widths.mean())
    iteration = 2 * (sides[0] * sides[1] + (rank + 10) * sum(sides))
    swept = min(SWEEP_BUDGET * iteration / (rank + 5), MOST_SWEPT)
    basis, weights = (min(1 + int(swept / side), MOST_SWEEPS) for side in sides)
    return basis, weights


def _lift_zeros(factor: Floats, share: float) -> Floats:
    lifted: Floats = factor + share * factor.mean(axis=1, keepdims=True)
    return lifted


def _normalize_rows(factor: Floats) -> Floats:
    unit: Floats = factor / np.linalg.norm(factor, axis=1, keepdims=True)
    return unit
