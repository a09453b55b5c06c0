"""Settings on "auto": a short search by held-out loss, for a rank whose patterns come back."""

from typing import Any, NamedTuple

import numpy as np

from rnmf.core.arrays import Floats
from rnmf.core.factorization import Factor, Factorization
from rnmf.evaluation.stability import Recurrence, compared_rows
from rnmf.fitting.ranks import FEW_CELLS, Ranks
from rnmf.fitting.resamples import is_sampled
from rnmf.fitting.runs import Runs
from rnmf.fitting.trials import Setting, Trials
from rnmf.params import DEFAULT_WEIGHT, METHODS, Params, RegionalParams
from rnmf.problem.definition import LARGEST_SEARCHED_RANK, Problem
from rnmf.problem.sampling import trial_kinds

NEAR_EDGE = 3
"""Short fits of high ranks are erratic, so the best can fall this far short of the largest."""
MOST_SPLITS = 3
STRIDES = (2, 1)
"""In half-decades: weights move by factors of 10, then of about 3."""
FURTHEST = 8
WEIGHED_CELLS = 2**19
"""Weights are judged on further splits until those cover this many non-zero cells."""
RANK_RULE = (
    "The rank is the one past which a pattern lowers the held-out loss by too little, or the "
    "nearest below it whose patterns all come back when the data is resampled."
)
SPECTRUM_RULE = "It is no lower, as the data's spectrum shows so many patterns above the noise."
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
    params = problem.params
    has_trials = trial_kinds(problem.method, params)
    problem = runs.hide_held_totals() if has_trials else problem
    if has_trials and getattr(params, "loss", None) is None and is_sampled(problem):
        params = params.model_copy(update={"loss": runs.default_loss().label})
    found = _choose_settings(problem, params, runs)
    if found.recurrence or not _is_rated(problem, runs):
        return found
    trials = Trials(found.params, runs, splits=1, varies="rank", whole=False)
    return found._replace(recurrence=trials.recurrence({"rank": int(found.params.rank)}))


def _is_rated(problem: Problem, runs: Runs) -> bool:
    """A refit keeps its model's stability up to date, where that takes no further fit."""
    earlier = problem.init.model if problem.init else None
    was_rated = earlier is not None and "stability" in earlier.metrics
    return problem.params.stability or (was_rated and runs.finds_city)


def _choose_settings(problem: Problem, params: Params, runs: Runs) -> Found:
    """The rank comes first, and then the weights."""
    fields = type(params).model_fields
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
        look = runs.first_look()
        splits = _count_splits(FEW_CELLS // 2 if look.guess > 1 else FEW_CELLS, cells)
        trials = Trials(params, runs, splits, "rank", whole=False)
        ranks = Ranks(trials, setting, look, problem.largest_rank, cells)
        ranks = ranks.loosen_beta() if open_beta and not look.shares_days else ranks
        best = ranks.find_best()
        setting = ranks.weights | {"rank": ranks.find_stable(best)}
        recurrence = trials.recurrence(setting)
        side = min(len(problem.data.rows), int(problem.data.widths.sum()))
        is_counted = best == ranks.clear < LARGEST_SEARCHED_RANK
        at_edge = best + NEAR_EDGE >= LARGEST_SEARCHED_RANK < side and not is_counted
        evidence = {"best_rank": best, "at_edge": at_edge, "sampled": sampled}
        evidence |= {"first_guess": look.guess or None, "clear_of_noise": look.clear or None}
        rules += [RANK_RULE, *[SPECTRUM_RULE] * (setting["rank"] == ranks.clear)]
        table += trials.tabulate(ranks.settings(), None if free else setting)
    if free:
        # The best weights depend on how much data there is, so a sample would mislead.
        trials = Trials(params, runs, _count_splits(WEIGHED_CELLS, cells), "weights", sampled)
        setting = _choose_weights(trials, setting, free)
        rules.append(WEIGHT_RULE)
        table += trials.tabulate(trials.settings(), setting)
    evidence |= {"chosen": setting, "rule": " ".join(rules), "trials": table}
    return Found(params.model_copy(update=setting), evidence, recurrence)


def _count_splits(wanted_cells: int, cells: int) -> int:
    return min(1 + wanted_cells // cells, MOST_SPLITS)


def _choose_weights(trials: Trials, start: Setting, free: list[str]) -> Setting:
    """Walk downhill on a logarithmic grid: all weights together, then each alone."""

    def at(point: Floats) -> Setting:
        factors = 10.0 ** (point // 2) * np.where(point % 2, 3, 1)
        moved = zip(free, factors.tolist(), strict=True)
        return start | {name: float(f"{start[name] * factor:.3g}") for name, factor in moved}

    def is_allowed(point: Floats) -> bool:
        return bool(np.abs(point).max() <= FURTHEST)

    best: Floats = np.zeros(len(free))
    axes = np.ones(len(free)), *np.eye(len(free))
    moves = [sign * stride * axis for stride in STRIDES for axis in axes for sign in (1, -1)]
    for done, move in enumerate(moves):
        while is_allowed(best + move):
            trials.expect(at(best + each) for each in moves[done:] if is_allowed(best + each))
            if not trials.beats(at(best + move), at(best)):
                break
            best = best + move
    return at(best)
