"""The default method: neighbours share their patterns and their weights, at a pinned scale.

Region i's matrix Y_i (N x M) is fitted by H_i diag(s_i) V_i', with H_i N x K and V_i M x K. With
edge weights w scaled to a mean of 1, it minimises

    sum_i c_i loss(Y_i, fit_i)
        + alpha N M / 500 (sum_edges w |H_i - H_j|^2 + sum_i a_i |H_i - H|^2)
        + beta M (sum_edges w |V_i - V_j|^2 + sum_i b_i |V_i - V|^2)

where c_i is the inverse of the region's noise, and H and V are the city's factors, which are fixed
at the start. Every term grows with M, so more of the same columns change nothing. For Frobenius the
columns of H_i and V_i have length 1. For KL they sum to 1, and the penalties are on their square
roots. So no penalty can be dodged by shrinking one factor and growing the other. It builds on the
method in `classic`, and its steps are in `rnmf.kernels.steps`.
"""

import numpy as np

from rnmf.core.arrays import Arrays, Floats, Integers
from rnmf.core.loss import Loss
from rnmf.core.steps import steps
from rnmf.engine.borders import sum_neighbors
from rnmf.engine.imputation import (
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
from rnmf.evaluation.stability import match_patterns
from rnmf.inputs import Dataset
from rnmf.kernels.ahead import compile_regional_kernels
from rnmf.kernels.city import add_exactly
from rnmf.kernels.layout import COLUMNS, ROWS
from rnmf.kernels.regional import StepSettings
from rnmf.kernels.scratch import aligned_zeros
from rnmf.kernels.simd.panels import padded
from rnmf.methods.city import CitySummary, sum_on_leader
from rnmf.methods.starts import WARM_LIFT
from rnmf.params import DEFAULT_WEIGHT, RegionalParams
from rnmf.problem.definition import Problem

ALPHA_COLUMNS = 500
CITY_EDGES = 1.5, 2.0
"""How many neighbours the city counts as: for bases, and for a lone region's weights."""
SAME_PATTERN = 0.98
"""The cosine from which a warm start's city-wide pattern is taken for the one found afresh."""
RESAMPLES, LEFT_OUT = 2, 0.2
FIRST_STEPS, FURTHER_STEPS = 6, 3
MOST_TIGHTENINGS, TIGHTENING = 3, 3.0
LEAST_MARGIN = 0.2
"""What a curve must keep of the lead in cosine that its pattern has over each other one."""
SIZEABLE = 0.03
ROUNDING = 1e-3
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
REFILLS, HURRIED_REFILLS = 4, 1
LEAST_RESIDUAL = 1e-6
"""As a share of the sum of squares, so that an exact start does not get an infinite weight."""


class Regional(Solver[RegionalParams]):
    def __init__(self, problem: Problem, training: Training) -> None:
        super().__init__(problem, training)
        self._kernel = compile_regional_kernels(training.listed_only)
        self.regions = training.pack(tiled=False)
        self._rounds = Rounds(training, problem.region_graph, self.regions)
        self._own = np.arange(len(self.regions))
        self._scales = np.array([region.scale for region in self.regions])
        self._rank_one_losses = self._impute_holes()
        self._summary = CitySummary(training, self.regions, problem.params.seed)
        self._resamples: list[CitySummary] = []

    @property
    def loss_weights(self) -> Floats:
        """The weight of each own region's loss, in packed units."""
        return np.asarray(self._rounds.places["weight"][self._own])

    @property
    def city_strengths(self) -> Floats:
        """How hard each own region's basis and weights are drawn to the city's."""
        return np.asarray(self._rounds.places["city_strengths"][self._own])

    @property
    def _keeps_roots(self) -> bool:
        """Whether the state holds the square roots of the factors."""
        return self.loss is Loss.KL

    def start(self, params: RegionalParams, warm: bool) -> None:
        self.params = params
        self.sweeps = _count_sweeps(self.training.data, self.rank)
        self._current = self._rounds.new_state(self.rank)
        self._trial = self._rounds.new_state(self.rank)
        basis = self._patterns = self._choose_patterns(warm)
        if self.training.listed_only:
            basis = _normalize_rows(_lift_zeros(basis, LEAST_LIFT))
        for _, bases, weights, scales in self._rounds.batches(self._current):
            bases[:], weights[:] = basis, weights.shape[-1] ** -0.5
            scales[:] = self.training.listed_only
        # Even a warm start takes its weights from this one, so that it has the same objective.
        self._weigh_regions(self._solve_weights(self._own))
        self._set_city(basis)
        self._settle(warm=False)
        if params.alpha and self.rank > 1 and not self.hurried:
            self._hold_strays()
        if warm:
            self._take_init()
            self._settle(warm=True)

    def advance(self, momentum: float, updates: int) -> Floats:
        current, trial = self._current.ctypes.data, self._trial.ctypes.data
        basis, weights = (0 if side is None else side.ctypes.data for side in self.city)
        loss, strengths = self.loss.value, self.strengths
        settings = StepSettings(
            current, trial, momentum, loss, strengths, ROWS, self.sweeps, (basis, weights)
        )
        bases_only = not self.params.beta
        return self._rounds.run(
            self._kernel, settings, self._trial, prepare=True, bases_only=bases_only
        )

    def accept(self) -> None:
        self._current, self._trial = self._trial, self._current

    def state(self) -> Arrays:
        own_part = self._rounds.own_part
        return {"current": own_part(self._current), "previous": own_part(self._trial)}

    def restore(self, state: Arrays) -> None:
        self._rounds.pick(self._current, state["current"], state.get("regions"))
        self._rounds.pick(self._trial, state["previous"], state.get("regions"))

    def resume(self) -> None:
        self._rounds.share(self._current)
        self._rounds.share(self._trial)

    def adopt(self, state: Arrays) -> None:
        """Its components are put in the order of the city's patterns, to which they are drawn."""
        self.restore(state)
        curves = self.sum_curves(np.arange(self._patterns.shape[1]))
        order, _ = match_patterns(self._patterns, curves)
        for _, *parts in self._rounds.batches(self._current):
            for part in parts:
                part[:] = part[:, order]
        self._rounds.share(self._current)

    def factors(self) -> list[Pair]:
        pairs: list[Pair] = []
        for places, bases, weights, scales in self._rounds.batches(self._current):
            if self._keeps_roots:
                bases, weights = bases * bases, weights * weights
            units = scales * self._scales[places, None].astype(np.float32)
            pairs += zip(bases.transpose(0, 2, 1).copy(), weights * units[..., None], strict=True)
        return pairs

    def resample_patterns(self, rank: int) -> list[Floats]:
        """Give the city's patterns from all columns, then from some only. No seed matters."""
        if not self._resamples:
            given = self.training, self.regions
            whole = CitySummary(*given, 0) if self.problem.params.seed else self._summary
            parts = (CitySummary(*given, 1 + at, LEFT_OUT) for at in range(RESAMPLES))
            self._resamples = [whole, *parts]
        return [summary.patterns(rank) for summary in self._resamples]

    def _impute_holes(self) -> Floats:
        """Impute each hole, and give the error of each region's rank-1 fit."""
        data, crew = self.training.data, self.training.crew
        holed = self._rounds.blocks["hole_count"] > 0
        losses = np.ones(len(self.regions))
        if not crew.add_up(holed[:, None].astype(np.float64))[0]:
            return losses
        fits = self.training.threads.map(
            fit_rank_one, self.regions, self.training.numpy_work, "estimating missing cells"
        )
        fits = list(map(add_weekdays, self.regions, fits, self.training.weekdays()))
        nearby = None
        if data.shares_columns:
            own = np.reshape(
                list(map(column_evidence, self.regions, fits)), (-1, 2 * data.widths[0])
            )
            nearby = sum_neighbors(crew, self._rounds.adjacency, own)
        for at in steps(np.flatnonzero(holed).tolist(), "estimating missing cells"):
            impute_holes(self.regions[at], fits[at], None if nearby is None else nearby[at])
            losses[at] = rank_one_loss(self.regions[at], fits[at])
        return losses

    def _choose_patterns(self, warm: bool) -> Floats:
        """Give the city's basis. A warm start keeps its own patterns, in its own order."""
        fresh = self._summary.patterns(self.rank)
        if not warm:
            return fresh
        assert self.problem.init
        earlier = _normalize_rows(self.problem.init.city_basis().T)
        # Taking the fresh ones where they agree keeps nightly refits from wandering off.
        order, cosines = match_patterns(earlier, fresh)
        chosen = fresh[order] if cosines.min() >= SAME_PATTERN else earlier
        return self.training.crew.broadcast(chosen).reshape(fresh.shape)

    def _set_city(self, basis: Floats) -> None:
        """Fix the city's factors, and the strength of every penalty."""
        data, places = self.training.data, self._rounds.places
        alpha, beta = float(self.params.alpha), float(self.params.beta or 0)
        units = data.cell_count / len(data.regions) / ALPHA_COLUMNS, float(data.widths[0])
        self.strengths = alpha * units[0], beta * units[1]
        degrees = places["degree"]
        # The pull on the bases falls more slowly than alpha: it is what keeps a pattern one thing.
        on_bases = _limit_pull(max(alpha, np.sqrt(DEFAULT_WEIGHT * alpha)), degrees)
        on_weights = _limit_pull(beta, degrees) / (1 + degrees)
        places["city_strengths"] = np.column_stack([on_bases, on_weights]) * units * CITY_EDGES
        self.city = (
            self._as_state(basis) if alpha else None,
            self._as_state(self._sum_weights()) if beta else None,
        )

    def _hold_strays(self) -> None:
        """Take some steps, and draw harder on each region whose curve nears another pattern.

        The steps are then undone, so the loop has one objective from its first step on.
        """
        start = self._current.copy()
        for count in (FIRST_STEPS, *[FURTHER_STEPS] * MOST_TIGHTENINGS):
            for step in steps(range(count), "starting the fit"):
                self.advance(step / (step + 3), 1)
                self.accept()
            strays = self._find_strays()
            if not self.training.crew.add_up(strays[:, None])[0]:
                break
            self._rounds.places["city_strengths"][self._own, ROWS] *= TIGHTENING**strays
        self._current[:] = start

    def _find_strays(self) -> Floats:
        """Give 1 for each own region with a sizeable curve that has lost most of its margin."""
        basis, power = self.city[ROWS], 2 if self._keeps_roots else 1
        assert basis is not None
        city = _normalize_rows(basis[:, : len(self.training.data.rows)] ** power)
        margins = LEAST_MARGIN * (1 - city @ city.T) - ROUNDING
        strays = np.zeros(len(self.regions))
        for places, bases, _, scales in self._rounds.batches(self._current):
            cosines = _normalize_rows(bases**power) @ city.T
            leads = np.diagonal(cosines, axis1=1, axis2=2)[..., None] - cosines
            sizeable = scales > SIZEABLE * scales.sum(axis=1, keepdims=True)
            strays[places] = (sizeable & (leads < margins).any(axis=2)).any(axis=1)
        return strays

    def _sum_weights(self) -> Floats:
        """Give every member the sum of all regions' least-squares weights, in some unit."""
        crew, shape = self.training.crew, (self.rank, int(self.training.data.widths[0]))
        totals = np.array([region.stats.total for region in self.regions])
        units = self._scales / (crew.add_up(totals[:, None])[0] or 1)
        total = np.zeros(shape)
        for places, _, weights, scales in self._rounds.batches(self._current):
            terms = weights * (scales * units[places, None]).astype(np.float32)[..., None]
            for term in terms:
                add_exactly(total, term, 1.0)
        return crew.broadcast(sum_on_leader(crew, total)).reshape(shape)

    def _as_state(self, factor: Floats) -> Floats:
        """Lay one of the city's factors out as the state holds a region's."""
        factor = np.where(factor.any(axis=1, keepdims=True), factor, 1)
        if self._keeps_roots:
            factor = np.sqrt(_lift_zeros(factor, WARM_LIFT))
        panel = aligned_zeros(len(factor), padded(factor.shape[1]))
        panel[:, : factor.shape[1]] = _normalize_rows(factor)
        return panel

    def _solve_weights(self, places: Integers) -> Floats:
        """Fit some regions' weights to their bases, and give the squared errors."""
        blocks, weights = self._rounds.blocks, self._rounds.places["weight"]
        kept = blocks["imputation_weight"].copy(), weights.copy()
        address = self._current.ctypes.data
        loss, sweeps = Loss.FROBENIUS.value, (0, START_SWEEPS)
        settings = StepSettings(address, address, 0.0, loss, (0.0, 0.0), COLUMNS, sweeps, (0, 0))
        weights[:], blocks["imputation_weight"] = 1, 1
        losses = self._rounds.run_apart(self._kernel, settings, places)[:, 0]
        blocks["imputation_weight"] = 0
        if not self.training.listed_only:
            places = places[blocks["hole_count"][places] > 0]
        for _ in steps(range(HURRIED_REFILLS if self.hurried else REFILLS), "starting the fit"):
            losses[places] = self._rounds.run_apart(self._kernel, settings, places)[places, 0]
        blocks["imputation_weight"], weights[:] = kept
        return losses

    def _weigh_regions(self, residuals: Floats) -> None:
        """Weigh each loss by its inverse noise: busy regions speak up and quiet ones borrow.

        Noise is averaged over non-zero cells, or a nearly empty region would pass for a clean one.
        """
        blocks = self._rounds.blocks
        blocks["imputation_weight"] = imputation_weights(residuals, self._rank_one_losses)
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

    def _settle(self, warm: bool) -> None:
        """Put least-squares factors in the loss's form, and hand them to the neighbours."""
        if self._keeps_roots:
            self._take_roots(warm)
        self._rounds.share(self._current)

    def _take_roots(self, warm: bool) -> None:
        """Turn least-squares factors into the KL form: roots of rows that sum to 1."""
        counts = np.array([(r.stats.observed, max(r.stats.nonzero, 1)) for r in self.regions])
        for places, bases, weights, scales in self._rounds.batches(self._current):
            zeros_per_count = counts[places, :1] / counts[places, 1:] - 1
            lift = WARM_LIFT if warm else np.clip(zeros_per_count, LEAST_LIFT, MOST_LIFT)
            for factor in (bases, weights):
                scales *= factor.sum(axis=-1)
                shares = lift * np.reshape(~(warm & factor.all(axis=(1, 2))), (-1, 1))
                lifted = _lift_zeros(factor, shares[..., None].astype(np.float32))
                factor[:] = _normalize_rows(np.sqrt(lifted))
            shares = lift * ~(warm & scales.all(axis=1, keepdims=True))
            scales[:] = _lift_zeros(scales, shares) / (1 + shares)


def _limit_pull(weight: float, degrees: Floats) -> Floats:
    """Stop the city's pull at the default, or it would tie close neighbours to the start."""
    return np.where(degrees > 0, min(weight, DEFAULT_WEIGHT), weight)


def _count_sweeps(data: Dataset, rank: int) -> tuple[int, int]:
    """Sweeps are cheap beside a product with the data, and repeating them saves iterations."""
    sides = len(data.rows), float(data.widths.mean())
    iteration = 2 * (sides[0] * sides[1] + (rank + 10) * sum(sides))
    swept = min(SWEEP_BUDGET * iteration / (rank + 5), MOST_SWEPT)
    basis, weights = (min(1 + int(swept / side), MOST_SWEEPS) for side in sides)
    return basis, weights


def _lift_zeros(factor: Floats, share: Floats | float) -> Floats:
    lifted: Floats = factor + share * factor.mean(axis=-1, keepdims=True)
    return lifted


def _normalize_rows(factor: Floats) -> Floats:
    unit: Floats = factor / np.linalg.norm(factor, axis=-1, keepdims=True)
    return unit
