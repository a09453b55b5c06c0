"""Settings on "auto": a short search by held-out loss, for a rank whose patterns come back."""

from typing import Any, NamedTuple

import numpy as np

from rnmf.core.arrays import Floats
from rnmf.core.factorization import Factor, Factorization
from rnmf.evaluation.stability import STABLE, Recurrence, compared_rows
from rnmf.fitting.resamples import is_sampled
from rnmf.fitting.runs import Runs
from rnmf.fitting.trials import Setting, Trials
from rnmf.params import DEFAULT_WEIGHT, METHODS, Params, RegionalParams
from rnmf.problem.definition import LARGEST_SEARCHED_RANK, Problem

RUNGS = (1, 2, 3, 5, 8, 12, 16, 22)
SURE_RUNG = 12
NEAR_EDGE = 3
"""Short fits of high ranks are erratic, so the best can fall this far short of the largest."""
FEW_CELLS = 2**14
"""With fewer non-zero cells, too low a rank can predict worse than rank 1 does.

Such data is split more than once, and the search goes on to `SURE_RUNG` whatever it sees.
"""
MOST_SPLITS = 3
PRICE = 0.02
"""A pattern must lower the loss by this share of the lowest, or of the whole gain over rank 1."""
LEAST_PRICE = 1e-4
"""As a share of that gain, so that an exact fit is not improved on by rounding."""
LOSS_GIVEN_UP, GAIN_GIVEN_UP = 0.02, 0.06
"""The share of the loss, or of that gain, that may be given up for patterns that come back."""
LOOSE_BETA, LOOSE_GAIN, PROBED_RANK = 1.0, 0.02, 5
STRIDES = (2, 1)
"""In half-decades: weights move by factors of 10, then of about 3."""
FURTHEST = 6
WEIGHED_CELLS = 2**19
"""Weights are judged on further splits until those cover this many non-zero cells."""
RANK_RULE = (
    "The rank is the one past which a pattern lowers the held-out loss by too little, or the "
    "nearest below it whose patterns all come back when the data is resampled."
)
WEIGHT_RULE = "The weights were moved for as long as that clearly lowered the held-out loss."


class Found(NamedTuple):
    """What a search chose, and its evidence."""

    params: Params
    evidence: dict[str, Any] | None = None
    recurrence: Recurrence | None = None

    def annotate(self, model: Factorization, rows: Factor | None) -> None:
        """Add the evidence to the model that these settings gave, whose totals by row are given."""
        if self.evidence:
            model.metrics = {**model.metrics, "search": self.evidence}
        if self.recurrence and rows:
            curves = rows.values[compared_rows(len(model.rows))]
            stability = self.recurrence.rate(curves.T)
            model.metrics = {**model.metrics, "stability": stability.tolist()}
        if self.evidence and self.evidence.get("at_edge"):
            model.warnings += (
                f"The held-out loss was still falling near rank {LARGEST_SEARCHED_RANK}, the "
                'largest that "auto" tries. A study of higher ranks may find a better one.',
            )


def search(problem: Problem, runs: Runs) -> Found:
    """Choose every setting that is on "auto", and resample the patterns if they are to be rated."""
    found = _choose_settings(problem, runs)
    if found.recurrence or not _is_rated(problem, runs):
        return found
    trials = Trials(found.params, runs, splits=1, varies="rank", whole=False)
    return found._replace(recurrence=trials.recurrence({"rank": int(found.params.rank)}))


def _is_rated(problem: Problem, runs: Runs) -> bool:
    """A refit keeps its model's stability up to date, where that takes no further fit."""
    earlier = problem.init.model if problem.init else None
    was_rated = earlier is not None and "stability" in earlier.metrics
    return problem.params.stability or (was_rated and runs.finds_city)


def _choose_settings(problem: Problem, runs: Runs) -> Found:
    """The rank comes first, and then the weights."""
    params, fields = problem.params, type(problem.params).model_fields
    free = [name for name in ("alpha", "beta") if getattr(params, name, None) == "auto"]
    searches_rank = params.rank == "auto" and not METHODS[problem.method].chooses_rank
    if not (searches_rank or free):
        return Found(params)
    setting: Setting = {name: fields[name].default or DEFAULT_WEIGHT for name in free}
    open_beta = isinstance(params, RegionalParams) and params.beta in (None, "auto")
    if open_beta:
        params = params.model_copy(update={"beta": DEFAULT_WEIGHT})
    cells, sampled = max(int(problem.data.tallies.nonzero.sum()), 1), is_sampled(problem)
    evidence: dict[str, Any] = {}
    rules, table, recurrence = [], [], None
    if searches_rank:
        trials = Trials(params, runs, _count_splits(FEW_CELLS, cells), "rank", whole=False)
        ranks = _Ranks(trials, setting, problem.largest_rank, SURE_RUNG * (cells < FEW_CELLS))
        ranks = _loosen_beta(ranks) if open_beta else ranks
        best = ranks.find_best()
        setting = ranks.weights | {"rank": ranks.find_stable(best)}
        recurrence = trials.recurrence(setting)
        side = min(len(problem.data.rows), int(problem.data.widths.sum()))
        at_edge = best + NEAR_EDGE >= LARGEST_SEARCHED_RANK < side
        evidence = {"best_rank": best, "at_edge": at_edge, "sampled": sampled}
        rules.append(RANK_RULE)
        table += trials.tabulate(ranks.settings(), None if free else setting)
    if free:
        # The best weights depend on how much data there is, so a sample would mislead.
        trials = Trials(params, runs, _count_splits(WEIGHED_CELLS, cells), "weights", sampled)
        setting = _choose_weights(trials, setting, free)
        rules.append(WEIGHT_RULE)
        table += trials.tabulate(trials.settings(), setting)
    evidence |= {"chosen": setting, "rule": " ".join(rules), "trials": table}
    return Found(params.model_copy(update=setting), evidence, recurrence)


def _loosen_beta(ranks: "_Ranks") -> "_Ranks":
    """Regions whose days are unrelated hide their rank under the default `beta`, so try less."""
    best, loose = ranks.find_best(), ranks.with_weights({"beta": LOOSE_BETA})
    probe, margin = min(ranks.find_knee(), PROBED_RANK), 1 - LOOSE_GAIN
    if loose.loss(probe) >= margin * ranks.loss(probe):
        return ranks
    other = loose.find_best()
    needed = ranks.loss(best) * (1 if other < best else margin)
    return loose if loose.loss(other) < needed else ranks


def _count_splits(wanted_cells: int, cells: int) -> int:
    return min(1 + wanted_cells // cells, MOST_SPLITS)


class _Ranks:
    """The held-out loss at the ranks tried so far."""

    def __init__(self, trials: Trials, weights: Setting, largest: int, sure: int) -> None:
        self._trials, self.weights, self._largest, self._sure = trials, weights, largest, sure
        self._losses: dict[int, float] = {}
        self._found = 0

    def with_weights(self, weights: Setting) -> "_Ranks":
        return _Ranks(self._trials, self.weights | weights, self._largest, self._sure)

    def settings(self) -> list[Setting]:
        return [self.weights | {"rank": rank} for rank in sorted(self._losses)]

    def find_best(self) -> int:
        """Climb by wide steps, at least to `sure`, then halve the gaps beside the best rank."""
        if self._found:
            return self._found
        misses = 0
        for rank in (*(rung for rung in RUNGS if rung < self._largest), self._largest):
            self.loss(rank)
            misses = 0 if self._best() >= rank else misses + 1
            if rank >= self._sure and misses >= (1 if rank >= SURE_RUNG else 2):
                break
        while True:
            best, tried = self._best(), sorted(self._losses)
            beside = tried[max(tried.index(best) - 1, 0) : tried.index(best) + 2]
            apart = [other for other in beside if abs(other - best) > 1]
            if not apart:
                self._found = best
                return best
            self.loss((best + min(apart, key=self._losses.__getitem__)) // 2)

    def find_knee(self) -> int:
        """Give the lowest rank tried that has nearly all of the gain."""
        limit = min(self._losses.values()) + PRICE * self._gain()
        return min(rank for rank, loss in self._losses.items() if loss <= limit)

    def find_stable(self, best: int) -> int:
        """Step down to a rank whose patterns all come back, unless that predicts far worse."""
        lowest = self._losses[best]
        for rank in range(best, 0, -1):
            cost, setting = self.loss(rank) - lowest, self.weights | {"rank": rank}
            # In sparse counts nearly all loss is noise, so a little of it can hide real patterns.
            doubt = self._trials.doubt(setting, self.weights | {"rank": best})
            if cost > max(min(LOSS_GIVEN_UP * lowest, doubt), GAIN_GIVEN_UP * self._gain()):
                break
            if self._trials.recurrence(setting).cosines.min() >= STABLE:
                return rank
        return best

    def loss(self, rank: int) -> float:
        self._losses[rank] = self._trials.loss(self.weights | {"rank": rank})
        return self._losses[rank]

    def _gain(self) -> float:
        return self._losses[1] - min(self._losses.values())

    def _best(self) -> int:
        """Give the rank with the lowest loss, once each pattern is charged a price."""
        gain, lowest = self._gain(), min(self._losses.values())
        price = max(PRICE * min(lowest, gain), LEAST_PRICE * gain)
        return min(sorted(self._losses), key=lambda rank: self._losses[rank] + price * rank)


def _choose_weights(trials: Trials, start: Setting, free: list[str]) -> Setting:
    """Walk downhill on a logarithmic grid: all weights together, then each alone."""

    def at(point: Floats) -> Setting:
        factors = 10.0 ** (point // 2) * np.where(point % 2, 3, 1)
        moved = zip(free, factors.tolist(), strict=True)
        return start | {name: float(f"{start[name] * factor:.3g}") for name, factor in moved}

    def helps(point: Floats) -> bool:
        return bool(np.abs(point).max() <= FURTHEST) and trials.beats(at(point), at(best))

    best: Floats = np.zeros(len(free))
    for stride in STRIDES:
        for axis in (np.ones(len(free)), *np.eye(len(free))):
            for move in (stride * axis, -stride * axis):
                while helps(best + move):
                    best = best + move
    return at(best)
