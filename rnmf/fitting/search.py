"""Settings on "auto": a short search by held-out loss, for a rank whose patterns come back."""

from typing import Any, NamedTuple

import numpy as np

from rnmf.answers.components import totals
from rnmf.core.arrays import Floats
from rnmf.core.factorization import Factorization
from rnmf.evaluation.choice import simplest_near_best
from rnmf.evaluation.stability import STABLE, Recurrence, compared_rows
from rnmf.fitting.resamples import Resample, is_sampled
from rnmf.fitting.runs import Runs, Trial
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
TRIAL_ITERATIONS = 100
TRIAL_TOL = 1e-3
STRIDES = (2, 1)
"""In half-decades: weights move by factors of 10, then of about 3."""
FURTHEST = 6
WEIGHED_CELLS = 2**19
"""Weights are judged on further splits until those cover this many non-zero cells."""
LEAST_GAIN = 1e-3
RANK_RULE = (
    "The rank is the one past which a pattern lowers the held-out loss by too little, or the "
    "nearest below it whose patterns all come back when the data is resampled."
)
WEIGHT_RULE = "The weights were moved for as long as that clearly lowered the held-out loss."

Setting = dict[str, float]
Key = tuple[tuple[str, float], ...]


class Found(NamedTuple):
    """What a search chose, and its evidence."""

    params: Params
    evidence: dict[str, Any] | None = None
    recurrence: Recurrence | None = None

    def annotate(self, model: Factorization) -> None:
        """Add the evidence to the model that was fitted with these settings."""
        if self.evidence:
            model.metrics = {**model.metrics, "search": self.evidence}
        if self.evidence and self.recurrence:
            curves = totals(model).rows.values[compared_rows(len(model.rows))]
            stability = self.recurrence.rate(curves.T)
            model.metrics = {**model.metrics, "stability": stability.tolist()}
            if self.evidence["at_edge"]:
                model.warnings += (
                    f"The held-out loss was still falling near rank {LARGEST_SEARCHED_RANK}, the "
                    'largest that "auto" tries. A study of higher ranks may find a better one.',
                )


def search(problem: Problem, runs: Runs) -> Found:
    """Choose every setting that is on "auto": the rank first, and then the weights."""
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
        trials = _Trials(params, runs, _count_splits(FEW_CELLS, cells), "rank", whole=False)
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
        trials = _Trials(params, runs, _count_splits(WEIGHED_CELLS, cells), "weights", sampled)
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


def _key(setting: Setting) -> Key:
    return tuple(sorted(setting.items()))


def _count_splits(wanted_cells: int, cells: int) -> int:
    return min(1 + wanted_cells // cells, MOST_SPLITS)


class _Trials:
    """Short fits of settings to the same few resamples, each made once."""

    def __init__(self, params: Params, runs: Runs, splits: int, varies: str, whole: bool) -> None:
        quick = {"max_iter": min(params.max_iter, TRIAL_ITERATIONS), "tol": TRIAL_TOL}
        self._params, self._runs = params.model_copy(update=quick), runs
        self._splits, self._varies, self._whole = splits, varies, whole
        self._trials: dict[Key, list[Trial]] = {}
        self._recurrences: dict[Key, Recurrence] = {}

    def loss(self, setting: Setting) -> float:
        return float(self._block_losses(setting).mean())

    def beats(self, setting: Setting, rival: Setting) -> bool:
        """Whether it gains over a standard error. A few odd cells could decide a smaller gain."""
        theirs, ours = self._block_losses(rival), self._block_losses(setting)
        choice = simplest_near_best(np.array([theirs, ours]))
        return bool(choice.excess[0] > max(choice.standard_error[0], LEAST_GAIN * theirs.mean()))

    def recurrence(self, setting: Setting) -> Recurrence:
        key = _key(setting)
        if key not in self._recurrences:
            versions = self._runs.resample_patterns(int(setting["rank"])) or [
                trial.patterns for trial in self._run(setting, max(self._splits, 2))
            ]
            self._recurrences[key] = Recurrence.among(versions)
        return self._recurrences[key]

    def settings(self) -> list[Setting]:
        return list(map(dict, sorted(self._trials)))

    def tabulate(self, settings: list[Setting], chosen: Setting | None) -> list[dict[str, Any]]:
        keys = list(map(_key, settings))
        losses = np.array(list(map(self._block_losses, settings)))
        choice = simplest_near_best(losses)
        lowest = {key: float(each.cosines.min()) for key, each in self._recurrences.items()}
        return [
            {
                **dict(key),
                "held_out_loss": float(losses[at].mean()),
                "behind_best": float(choice.excess[at]),
                "standard_error": float(choice.standard_error[at]),
                "stability": lowest.get(key),
                "varies": self._varies,
                "chosen": dict(key) == chosen,
            }
            for at, key in enumerate(keys)
        ]

    def _block_losses(self, setting: Setting) -> Floats:
        """Splits share some cells, so a block's losses are averaged before any spread is taken."""
        return np.asarray(np.mean([each.losses for each in self._run(setting, self._splits)], 0))

    def _run(self, setting: Setting, count: int) -> list[Trial]:
        trials = self._trials.setdefault(_key(setting), [])
        params = self._params.model_copy(update=setting)
        while len(trials) < count:
            resample = Resample(len(trials), self._whole)
            trials.append(self._runs.trial(params, resample, hurried=self._varies == "rank"))
        return trials[:count]


class _Ranks:
    """The held-out loss at the ranks tried so far."""

    def __init__(self, trials: _Trials, weights: Setting, largest: int, sure: int) -> None:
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
        limit = self._losses[best] + max(
            LOSS_GIVEN_UP * self._losses[best], GAIN_GIVEN_UP * self._gain()
        )
        for rank in range(best, 0, -1):
            if self.loss(rank) > limit:
                break
            if self._trials.recurrence(self.weights | {"rank": rank}).cosines.min() >= STABLE:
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


def _choose_weights(trials: _Trials, start: Setting, free: list[str]) -> Setting:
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
