"""The runs of the loop that make up one job: trials of settings, then the fit itself."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, Literal, NamedTuple

import numpy as np

from rnmf.core.arrays import Arrays, Floats, Integers
from rnmf.core.loss import Loss
from rnmf.engine.control import Decision, Stopped, Supervisor
from rnmf.engine.crew import Crew
from rnmf.engine.loop import History, iterate
from rnmf.engine.solver import Solver
from rnmf.engine.threads import Threads
from rnmf.engine.training import Training
from rnmf.evaluation.holdout import HeldOut
from rnmf.evaluation.scores import BLOCKS, block_losses
from rnmf.evaluation.stability import compared_rows
from rnmf.fitting.resamples import Resample, take_part
from rnmf.methods import SOLVERS
from rnmf.methods.regional import Regional
from rnmf.params import Holdout, Params
from rnmf.problem.costs import TRIAL_SHARE
from rnmf.problem.definition import Problem

CHECKPOINT_VERSION = 2
FLOOR_FACTOR = 100
"""Raises the floor under predictions, or a few rare cells predicted as 0 would decide a search."""


class Trial(NamedTuple):
    losses: Floats
    """For each block of the hidden cells, the loss of an average cell."""
    patterns: Floats
    """Each component's curve over all regions, in the `compared_rows`."""


class Runs:
    """A checkpoint holds the finished trials' results and the state of the run under way.

    Trials come in an order that their results decide, so a resumed job replays them for free.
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
        version = checkpoint["version"][0] if checkpoint else None
        # Version 1 had another search and another `regional` objective, so only its factors count.
        outdated = self.finds_city or "auto" in problem.params.model_dump().values()
        resumes = version == CHECKPOINT_VERSION or (version == 1 and not outdated)
        self._checkpoint = checkpoint if resumes else None
        self._earlier = checkpoint if version == 1 and outdated else None
        self._results: list[Floats] = []
        while self._checkpoint and (name := f"trial.{len(self._results)}") in self._checkpoint:
            self._results.append(self._checkpoint[name])
        self._asked, self._rows = 0, compared_rows(len(problem.data.rows))
        self._trial_solvers: dict[Resample, Solver[Any]] = {}
        self._final: Solver[Any] | None = None
        self._is_iterating = False

    @property
    def finds_city(self) -> bool:
        """Whether the method finds the city-wide patterns before any fit."""
        return self._solver_name(self._problem) == "regional"

    @contextmanager
    def keeping_trials(self) -> Iterator[None]:
        """A job that is suspended between two runs loses none of the trials that it finished."""
        try:
            yield
        except Stopped as stop:
            has_more = self._results and self._checkpoint is None and not self._is_iterating
            if has_more and stop.decision is Decision.SUSPEND:
                self._save({})
            raise

    def trial(self, params: Params, resample: Resample, hurried: bool) -> Trial:
        """Fit a resample, and score the fit on the cells that it hides."""
        self._asked += 1
        if self._asked > len(self._results):
            solver = self._trial_solver(resample)
            solver.hurried = hurried
            self._run(solver, params.model_copy(update={"seed": resample.number}), "search")
            self._results.append(
                np.append(_score_trial(solver), _find_patterns(solver, self._rows))
            )
        result = self._results[self._asked - 1]
        return Trial(result[:BLOCKS], result[BLOCKS:].reshape(-1, len(self._rows)))

    def resample_patterns(self, rank: int) -> list[Floats]:
        """Give versions of the city-wide patterns, if the method finds those with no fit."""
        if not self.finds_city:
            return []
        solver = self._final_solver()
        assert isinstance(solver, Regional)
        return [patterns[:, self._rows] for patterns in solver.resample_patterns(rank)]

    def fit(self, params: Params) -> tuple[Solver[Any], History]:
        self._trial_solvers.clear()
        solver = self._final_solver()
        return solver, self._run(solver, params, "fit")

    def _final_solver(self) -> Solver[Any]:
        if self._final is None:
            holdout = self._problem.params.holdout
            self._final = self._solver(self._problem, self._crew, [holdout] if holdout else [])
        return self._final

    def _trial_solver(self, resample: Resample) -> Solver[Any]:
        if resample not in self._trial_solvers:
            if resample == Resample(0, whole=True):
                # This one is as large as the data, so make room for it.
                self._trial_solvers, self._final = {}, None
            problem, regions, holdouts = take_part(self._problem, resample)
            solver = self._solver(problem, self._crew.among(regions), holdouts)
            solver.training.held = {at: _for_scoring(h) for at, h in solver.training.held.items()}
            self._trial_solvers[resample] = solver
        return self._trial_solvers[resample]

    def _solver_name(self, problem: Problem) -> str:
        # With one region there is nothing to couple, and plain NMF can spread it over threads.
        lone = problem.method == "regional" and len(problem.data.regions) == 1
        return "nmf" if lone else problem.method

    def _solver(self, problem: Problem, crew: Crew, holdouts: list[Holdout]) -> Solver[Any]:
        solver = SOLVERS[self._solver_name(problem)]
        return solver(problem, Training(problem.data, crew, self._threads, holdouts))

    def _run(self, solver: Solver[Any], params: Params, stage: Literal["search", "fit"]) -> History:
        if getattr(params, "loss", None) is None:
            counts = [(r.stats.nonzero, r.stats.observed) for r in solver.regions]
            sums = solver.training.crew.add_up(np.reshape(counts, (-1, 2)).astype(np.float64))
            params = params.model_copy(update={"loss": Loss.default_for(*sums).label})
        # An earlier model may have seen the cells that a trial is scored on.
        solver.start(params, warm=stage == "fit" and self._problem.init is not None)
        if stage == "fit" and self._earlier and _can_adopt(solver, self._earlier):
            solver.adopt(self._earlier)
            solver.resume()
        checkpoint, self._checkpoint = self._checkpoint, None
        state = checkpoint if checkpoint and "steps" in checkpoint else None
        self._is_iterating = True
        history = iterate(solver, self._supervisor, stage, self._save, state)
        self._is_iterating = False
        return history

    def _save(self, state: Arrays) -> None:
        trials = {f"trial.{at}": result for at, result in enumerate(self._results)}
        self._supervisor.save(state | trials | {"version": np.array([CHECKPOINT_VERSION])})


def _can_adopt(solver: Solver[Any], state: Arrays) -> bool:
    """It may be of another rank. And the published rules count their updates from their start."""
    own = solver.state()
    lengths, _ = solver.training.crew.vote(np.array([list(map(len, own.values()))]), 0)
    return solver.descends and all(
        name in state and state[name].shape == (length, *own[name].shape[1:])
        for name, length in zip(own, lengths, strict=True)
    )


def _for_scoring(held: HeldOut) -> HeldOut:
    """Purchases that were turned into zeros are a sample of all, so each stands for several."""
    gain = 1 if held.marked else (1 - TRIAL_SHARE) / TRIAL_SHARE
    return replace(held, values=gain * held.values, floor=FLOOR_FACTOR * held.floor)


def _score_trial(solver: Solver[Any]) -> Floats:
    crew, held, loss = solver.training.crew, solver.training.held, solver.loss
    lines = np.zeros((len(crew.own), 1 + BLOCKS))
    for line, index, pair in zip(lines, crew.own.tolist(), solver.factors(), strict=True):
        line[0], line[1:] = _cell_count(held[index]), block_losses(held[index], *pair, loss)
    sums = crew.add_up(lines)
    return np.asarray(sums[1:] * BLOCKS / (sums[0] or 1))


def _find_patterns(solver: Solver[Any], rows: Integers) -> Floats:
    if isinstance(solver, Regional):
        return np.empty(0)  # It has `resample_patterns`.
    return solver.sum_curves(rows).ravel()


def _cell_count(held: HeldOut) -> float:
    return len(held.values) + (held.zero_weight - 1) * np.count_nonzero(held.values == 0)
