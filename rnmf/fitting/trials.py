"""The short fits by which the search for "auto" compares settings."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from rnmf.core.arrays import Floats
from rnmf.evaluation.choice import simplest_near_best
from rnmf.evaluation.stability import Recurrence
from rnmf.fitting.resamples import Resample
from rnmf.fitting.runs import Runs
from rnmf.fitting.trial_fits import Trial, TrialPlan
from rnmf.params import Params

TRIAL_ITERATIONS = 100
TRIAL_TOL = 1e-3
CITY_TOLS = {"rank": 3e-3, "weights": 1e-4}
"""A fit from the city's patterns starts near its end, but a strong coupling spreads slowly."""
LEAST_GAIN = 1e-3
CHANCE_ERRORS = 3
"""Standard errors that chance can give the best of many settings over another."""

Setting = dict[str, float]
Key = tuple[tuple[str, float], ...]


class Trials:
    """Short fits of settings to the same few resamples, each made once."""

    def __init__(self, params: Params, runs: Runs, splits: int, varies: str, whole: bool) -> None:
        tol = CITY_TOLS[varies] if runs.finds_city else TRIAL_TOL
        quick = {"max_iter": min(params.max_iter, TRIAL_ITERATIONS), "tol": tol}
        self._params, self._runs = params.model_copy(update=quick), runs
        self._splits, self._varies, self._whole = splits, varies, whole
        self._trials: dict[Key, list[Trial]] = {}
        self._recurrences: dict[Key, Recurrence] = {}
        self._expected: list[Setting] = []

    def expect(self, settings: Iterable[Setting]) -> None:
        """Name the settings likeliest to be asked for next, for idle members to fit meanwhile."""
        self._expected = list(settings)

    def loss(self, setting: Setting) -> float:
        return float(self._block_losses(setting).mean())

    def doubt(self, setting: Setting, rival: Setting, errors: int = CHANCE_ERRORS) -> float:
        """Give the difference in loss that chance could explain."""
        losses = np.array([self._block_losses(rival), self._block_losses(setting)])
        return errors * float(simplest_near_best(losses).standard_error.max())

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
        while len(trials) < count:
            wanted = [(setting, split) for split in range(len(trials), count)]
            wanted += [(other, split) for other in self._expected for split in range(self._splits)]
            trials.append(self._runs.trial(self._plan(*each) for each in wanted))
        return trials[:count]

    def _plan(self, setting: Setting, split: int) -> TrialPlan:
        params = self._params.model_copy(update=setting | {"seed": split})
        return TrialPlan(params, Resample(split, self._whole), hurried=self._varies == "rank")


def _key(setting: Setting) -> Key:
    return tuple(sorted(setting.items()))
