"""Regional NMF by the published rules, exactly: no rescaling, imputation or extrapolation.

Region i's matrix Y_i (N x M) is fitted by H_i U_i, with H_i N x K and U_i K x M. The objective is

    sum_i [ loss(Y_i, H_i U_i) + alpha / |E_i| sum over neighbours j of d(H_i, H_j) ]

where E_i holds the region's edges, and d is |H_i - H_j|^2 / 2 or KL(H_i + 1 | H_j + 1). These are
equations 8 and 10 of Koshizuka, Takeuchi, Matsubayashi and Sawada, "Graph-based regional NMF for
distributed computing". The multiplicative updates are its equations 9, 11 and 12.
"""

from functools import cached_property
from typing import Any

import numpy as np

from rnmf.core.arrays import Arrays, Floats, Integers
from rnmf.core.factorization import Factor
from rnmf.core.loss import Loss
from rnmf.core.steps import steps
from rnmf.engine.borders import sum_over_edges
from rnmf.engine.packing import PackedRegion
from rnmf.engine.rounds import Rounds
from rnmf.engine.solver import Pair, Solver
from rnmf.engine.training import Training
from rnmf.kernels.classic import StepSettings, update_regions
from rnmf.kernels.layout import MASKED
from rnmf.params import ClassicParams
from rnmf.problem.definition import Problem

FLOOR = 1e-14
"""Times the root of the mean cell: where shrinking entries stop, short of denormals."""


class Classic(Solver[ClassicParams]):
    descends = False

    def __init__(self, problem: Problem, training: Training) -> None:
        super().__init__(problem, training)
        self.regions = training.pack(tiled=False, masked=True)
        for region in self.regions:
            region.rescale(1.0)
            region.mask_holes()
        self._rounds = Rounds(training, problem.region_graph, self.regions)
        blocks = self._rounds.blocks
        blocks["imputation_weight"], blocks["absent_weight"] = MASKED, not training.listed_only
        sums = np.reshape([(r.stats.total, r.stats.observed) for r in self.regions], (-1, 2))
        total, observed = training.crew.add_up(sums.astype(np.float64))
        self._floor = FLOOR * float(np.sqrt(total / max(observed, 1)))

    def start(self, params: ClassicParams, warm: bool) -> None:
        self.params = params
        self._state = self._rounds.new_state(self.rank)
        for at, index in enumerate(steps(self.training.crew.own.tolist(), "finding a start")):
            basis, weights, _ = self._rounds.parts(self._state, at)
            if warm:
                basis.T[:], weights[:] = self._read_init(index)
            else:
                rng = np.random.default_rng([params.seed, index])
                top = np.sqrt(4 * self.regions[at].stats.mean / self.rank)
                basis[:], weights[:] = (top * rng.random(part.shape) for part in (basis, weights))
        self._rounds.share(self._state)

    def updates_after(self, iteration: int) -> int:
        params = self.params
        every = 1 if iteration < params.sync_after else params.sync_every
        return min(every, params.max_iter - iteration)

    def advance(self, momentum: float, updates: int) -> Floats:
        alpha, graph_loss = float(self.params.alpha), Loss.named(self.params.graph_loss)
        settings = StepSettings(
            self._state.ctypes.data, alpha, self.loss.value, graph_loss.value, updates, self._floor
        )
        return self._rounds.run(
            update_regions, settings, self._state, prepare=False, bases_only=True
        )

    def accept(self) -> None:
        """The factors were updated in place."""

    def state(self) -> Arrays:
        return {"current": self._rounds.own_part(self._state)}

    def restore(self, state: Arrays) -> None:
        self._rounds.pick(self._state, state["current"], state.get("regions"))

    def resume(self) -> None:
        self._rounds.share(self._state)

    def factors(self) -> list[Pair]:
        pairs = []
        for at, region in enumerate(self.regions):
            basis, weights, _ = (part.copy() for part in self._rounds.parts(self._state, at))
            # The rules give 0 / 0 for a column with no observation. It gets the mean weights.
            unseen = _unseen_columns(region)
            if unseen.any() and not unseen.all():
                weights[:, unseen] = weights[:, ~unseen].mean(axis=1, keepdims=True)
            pairs.append((basis.T.copy(), weights))
        return pairs

    def extra_factors(self, order: Integers, basis_sums: Floats) -> dict[str, Factor]:
        """The sums of the rules' own bases: the paper's H is a model's basis times these."""
        return {"scales": Factor(self.training.data.regions, basis_sums[:, order])}

    def extra_metrics(self, pairs: list[Pair]) -> dict[str, Any]:
        """The paper's D: the squared distance between neighbours' bases, at their own scale."""
        crew, edges = self.training.crew, self.problem.region_graph.edges
        size = len(self.training.data.rows) * self.rank
        lines = np.reshape([basis for basis, _ in pairs], (-1, size)).astype(np.float64)
        return {"basis_distance": sum_over_edges(crew, edges, lines, lambda a, b: (a - b) ** 2)}

    def _read_init(self, index: int) -> Pair:
        assert self.problem.init
        basis, weights, _ = self.problem.init.pair(index)
        own, usual = self._earlier_scales
        scales = own.get(self.training.data.regions[index], usual)
        return basis * scales, weights / scales[:, None]

    @cached_property
    def _earlier_scales(self) -> tuple[dict[str, Floats], Floats]:
        """Give `init`'s scales by region, and for any other region. The penalty feels them."""
        init = self.problem.init
        if not (init and init.model):
            return {}, np.ones(self.rank)
        if scales := init.model.factors.get("scales"):
            return dict(zip(scales.labels, scales.values, strict=True)), scales.values.mean(axis=0)
        return {}, np.sqrt(init.mean_weights * len(init.model.rows)) + self._floor


def _unseen_columns(region: PackedRegion) -> np.typing.NDArray[np.bool_]:
    (tile,), (height, width) = region.tiles, region.stats.shape
    if region.absent_weight < 1:
        return np.asarray(np.bincount(tile.stored.places[1], minlength=width) == 0)
    return np.asarray(np.bincount(tile.holes.places[1], minlength=width) == height)
