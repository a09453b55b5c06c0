"""One trial of the search for "auto": what it fits, and how it is scored."""

from dataclasses import replace
from typing import Any, NamedTuple, Self

import numpy as np

from rnmf.core.arrays import Floats, Integers
from rnmf.engine.solver import Solver
from rnmf.evaluation.holdout import HeldOut
from rnmf.evaluation.scores import BLOCKS, block_losses
from rnmf.fitting.resamples import Resample
from rnmf.methods.regional import Regional
from rnmf.params import Params
from rnmf.problem.costs import TRIAL_SHARE

FLOOR_FACTOR = 100
"""Raises the floor under predictions, or a few rare cells predicted as 0 would decide a search."""


class TrialPlan(NamedTuple):
    params: Params
    resample: Resample
    hurried: bool

    @property
    def name(self) -> str:
        """Tells it from the job's other trials."""
        settings = (getattr(self.params, name, None) for name in ("rank", "alpha", "beta"))
        return " ".join(map(str, (*settings, *self.resample, self.hurried)))


class Trial(NamedTuple):
    losses: Floats
    """For each block of the hidden cells, the loss of an average cell."""
    patterns: Floats
    """Each component's curve over all regions, in the `compared_rows`."""

    @classmethod
    def of(cls, result: Floats, rows: Integers) -> Self:
        return cls(result[:BLOCKS], result[BLOCKS:].reshape(-1, len(rows)))


def measure_trial(solver: Solver[Any], rows: Integers) -> Floats:
    """Give a finished fit's `Trial`, as one vector."""
    return np.append(_score_trial(solver), _find_patterns(solver, rows))


def for_scoring(held: HeldOut) -> HeldOut:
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
