"""The runs of the loop that make up one job: trials of settings, then the fit itself."""

from dataclasses import replace
from typing import Any, Literal

import numpy as np

from rnmf.core.arrays import Arrays, Floats
from rnmf.core.loss import Loss
from rnmf.engine.control import Supervisor
from rnmf.engine.crew import Crew
from rnmf.engine.loop import History, iterate
from rnmf.engine.solver import Solver
from rnmf.engine.threads import Threads
from rnmf.engine.training import Training
from rnmf.evaluation.holdout import HeldOut
from rnmf.evaluation.scores import BLOCKS, block_losses
from rnmf.methods import SOLVERS
from rnmf.params import Holdout, Params
from rnmf.problem.costs import TRIAL_SHARE
from rnmf.problem.definition import Problem

CHECKPOINT_VERSION = 1
FLOOR_FACTOR = 100
"""Raises the floor under predictions, or a few rare cells predicted as 0 would decide a search."""


class Runs:
    """A checkpoint holds the finished trials' losses and the state of the run under way.

    Trials come in an order that their losses decide, so a resumed job replays them for free.
    """

    def __init__(
        self,
        problem: Problem,
        crew: Crew,
        threads: Threads,
        supervisor: Supervisor,
        checkpoint: Arrays | None,
    ) -> None:
        self._problem, self._crew, self._threads = problem, crew, threads
        self._supervisor = supervisor
        usable = checkpoint is not None and checkpoint["version"][0] == CHECKPOINT_VERSION
        self._checkpoint = checkpoint if usable else None
        self._losses: list[Floats] = list(self._checkpoint["trials"]) if self._checkpoint else []
        self._asked = 0
        self._trial_solver: Solver[Any] | None = None

    def trial(self, params: Params) -> Floats:
        """Fit all but some cells, and give each block of those its loss for an average cell."""
        self._asked += 1
        if self._asked > len(self._losses):
            self._losses.append(self._run_trial(params))
        return self._losses[self._asked - 1]

    def fit(self, params: Params) -> tuple[Solver[Any], History]:
        self._trial_solver = None
        solver = self._solver([])
        return solver, self._run(solver, params, "fit")

    def _run_trial(self, params: Params) -> Floats:
        if self._trial_solver is None:
            # A seed past those that callers can give, or this split could repeat theirs.
            hidden = Holdout.model_construct(share=TRIAL_SHARE, seed=2**32 + params.seed)
            self._trial_solver = self._solver([hidden])
        solver = self._trial_solver
        self._run(solver, params, "search")
        held = [_raise_floor(solver.training.held[index]) for index in self._crew.own.tolist()]
        rows = [
            [*block_losses(cells, *pair, solver.loss), _cell_count(cells)]
            for cells, pair in zip(held, solver.factors(), strict=True)
        ]
        sums = self._crew.add_up(np.reshape(rows, (len(held), BLOCKS + 1)))
        return np.asarray(sums[:-1] * BLOCKS / (sums[-1] or 1))

    def _solver(self, holdouts: list[Holdout]) -> Solver[Any]:
        problem = self._problem
        holdouts = [problem.params.holdout, *holdouts] if problem.params.holdout else holdouts
        # With one region there is nothing to couple, and plain NMF can spread it over threads.
        lone = problem.method == "regional" and len(problem.data.regions) == 1
        solver = SOLVERS["nmf" if lone else problem.method]
        return solver(problem, Training(problem.data, self._crew, self._threads, holdouts))

    def _run(self, solver: Solver[Any], params: Params, stage: Literal["search", "fit"]) -> History:
        if getattr(params, "loss", None) is None:
            counts = [(r.stats.nonzero, r.stats.observed) for r in solver.regions]
            nonzero, observed = self._crew.add_up(np.reshape(counts, (-1, 2)).astype(np.float64))
            params = params.model_copy(update={"loss": Loss.default_for(nonzero, observed).label})
        # An earlier model may have seen the cells that a trial is scored on.
        solver.start(params, warm=stage == "fit" and self._problem.init is not None)
        checkpoint, self._checkpoint = self._checkpoint, None
        return iterate(solver, self._supervisor, stage, self._save, checkpoint)

    def _save(self, state: Arrays) -> None:
        trials = np.reshape(self._losses, (-1, BLOCKS))
        self._supervisor.save(state | {"trials": trials, "version": np.array([CHECKPOINT_VERSION])})


def _raise_floor(held: HeldOut) -> HeldOut:
    return replace(held, floor=FLOOR_FACTOR * held.floor)


def _cell_count(held: HeldOut) -> float:
    return float(np.where(held.values == 0, held.zero_weight, 1).sum())
