"""Which trials come next, given those that have ended."""

from typing import Any

from rnmf.params import Holdout
from rnmf.studies.conclusion import compare
from rnmf.studies.plan import Outcomes, Plan, Trial

RESAMPLE_HIDES = 0.2
SEEDS = 2**32


def next_trials(plan: Plan, outcomes: Outcomes) -> dict[Trial, dict[str, Any]]:
    """Give the next stage's trials, each with its fit's parameters. After the last stage, none."""
    request = plan.request
    if not outcomes:
        return {
            Trial(stage="compare", candidate=at, repeat=split): candidate.params
            | {"holdout": _shifted(request.holdout, split)}
            for split in range(request.splits)
            for at, candidate in enumerate(plan.candidates)
        }
    winner = compare(plan, outcomes).winner
    refit = Trial(stage="refit", candidate=winner)
    if refit not in outcomes:
        return {refit: plan.candidates[winner].params}
    if outcomes[refit].error or any(trial.stage == "resample" for trial in outcomes):
        return {}
    settled = outcomes[refit].params
    hiding = Holdout(share=RESAMPLE_HIDES, seed=request.holdout.seed)
    return {
        Trial(stage="resample", candidate=winner, repeat=repeat): settled
        | {
            "seed": (settled["seed"] + 1 + repeat) % SEEDS,
            "holdout": _shifted(hiding, request.splits + repeat),
        }
        for repeat in range(request.resamples)
    }


def _shifted(holdout: Holdout, steps: int) -> dict[str, Any]:
    return holdout.model_dump() | {"seed": (holdout.seed + steps) % SEEDS}
