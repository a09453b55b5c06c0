"""Settings on "auto": a short search by held-out loss."""

from typing import Any

import numpy as np

from rnmf.core.arrays import Floats
from rnmf.evaluation.choice import simplest_near_best
from rnmf.fitting.runs import Runs
from rnmf.params import DEFAULT_BETA, METHODS, Params
from rnmf.problem.definition import LARGEST_SEARCHED_RANK, Problem

RANKS = (1, 2, 3, 4, 5, 6, 8, 10, 13, 16, 20, 25, LARGEST_SEARCHED_RANK)
RANK_PATIENCE = 2
"""Larger ranks in a row that must fail to help before the search stops."""
TRIAL_ITERATIONS = 100
TRIAL_TOL = 3e-4
STRIDES = (2, 1)
"""In half-decades: weights move by factors of 10, then of about 3."""
FURTHEST = 6
LEAST_GAIN = 1e-3
RULE = (
    "The smallest rank within two paired standard errors of the lowest held-out loss, "
    "then the weights with the lowest loss at that rank."
)

Setting = dict[str, float]


def search(problem: Problem, runs: Runs) -> tuple[Params, dict[str, Any]]:
    """Give the parameters with every "auto" chosen, and the evidence as metrics."""
    params = problem.params
    free = [name for name in ("alpha", "beta") if getattr(params, name, None) == "auto"]
    searches_rank = params.rank == "auto" and not METHODS[problem.method].chooses_rank
    if not (searches_rank or free):
        return params, {}
    trials = _Trials(params, runs)
    fields = type(params).model_fields
    setting: Setting = {name: fields[name].default or DEFAULT_BETA for name in free}
    if searches_rank:
        setting["rank"] = _choose_rank(trials, setting, problem.largest_rank)
    if free:
        setting = _choose_weights(trials, setting, free)
    return params.model_copy(update=setting), {"search": trials.evidence(setting)}


class _Trials:
    def __init__(self, params: Params, runs: Runs) -> None:
        quick = {"max_iter": min(params.max_iter, TRIAL_ITERATIONS), "tol": TRIAL_TOL}
        self._params, self._runs = params.model_copy(update=quick), runs
        self._losses: dict[tuple[tuple[str, float], ...], Floats] = {}

    def losses(self, setting: Setting) -> Floats:
        key = tuple(sorted(setting.items()))
        if key not in self._losses:
            self._losses[key] = self._runs.trial(self._params.model_copy(update=setting))
        return self._losses[key]

    def evidence(self, chosen: Setting) -> dict[str, Any]:
        losses = np.array(list(self._losses.values()))
        choice = simplest_near_best(losses)
        table = [
            {
                **dict(key),
                "held_out_loss": float(losses[at].mean()),
                "behind_best": float(choice.excess[at]),
                "standard_error": float(choice.standard_error[at]),
                "chosen": dict(key) == chosen,
            }
            for at, key in enumerate(self._losses)
        ]
        return {"chosen": chosen, "rule": RULE, "trials": table}


def _choose_rank(trials: _Trials, setting: Setting, largest: int) -> int:
    ranks = [rank for rank in RANKS if rank <= largest]
    losses: list[Floats] = []
    for rank in ranks:
        losses.append(trials.losses(setting | {"rank": rank}))
        chosen = simplest_near_best(np.array(losses)).chosen
        if len(losses) - 1 - chosen >= RANK_PATIENCE:
            break
    return ranks[chosen]


def _choose_weights(trials: _Trials, start: Setting, free: list[str]) -> Setting:
    """Walk downhill on a logarithmic grid: all weights together, then each alone."""

    def at(point: Floats) -> Setting:
        factors = 10.0 ** (point // 2) * np.where(point % 2, 3, 1)
        moved = zip(free, factors.tolist(), strict=True)
        return start | {name: float(f"{start[name] * factor:.3g}") for name, factor in moved}

    def loss(point: Floats) -> float:
        inside = np.abs(point).max() <= FURTHEST
        return float(trials.losses(at(point)).mean()) if inside else np.inf

    best: Floats = np.zeros(len(free))
    for stride in STRIDES:
        for axis in (np.ones(len(free)), *np.eye(len(free))):
            for move in (stride * axis, -stride * axis):
                while loss(best) * (1 - LEAST_GAIN) > loss(best + move):
                    best = best + move
    return at(best)
