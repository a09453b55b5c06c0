"""From trials' outcomes to a table and a recommendation."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, get_args

import numpy as np

from rnmf.core.arrays import Floats
from rnmf.core.errors import InputError
from rnmf.evaluation.choice import simplest_near_best
from rnmf.studies.plan import Outcomes, Plan, Trial
from rnmf.studies.request import Metric
from rnmf.studies.results import Baseline, Recommendation, Row, Spread, Stability, StudyResult

HIGHER_IS_BETTER = ("log_likelihood", "recall")


class Comparison(NamedTuple):
    table: list[Row]
    winner: int
    """The recommended candidate's place in the plan."""


def compare(plan: Plan, outcomes: Outcomes) -> Comparison:
    """Rank the candidates that were scored on every split. Raise if there is none."""
    rows = [_row(plan, at, outcomes) for at in range(len(plan.candidates))]
    losses = {at: _losses(row.scores, plan.metric) for at, row in enumerate(rows) if not row.error}
    if not losses:
        raise InputError(f"no candidate could be scored. {rows[0].label}: {rows[0].error}")
    order = sorted(losses, key=lambda at: (rows[at].rank, losses[at].mean()))
    choice = simplest_near_best(np.array([losses[at] for at in order]))
    table = [
        rows[order[place]].model_copy(
            update={
                "behind_best": float(choice.excess[place]),
                "standard_error": float(choice.standard_error[place]),
                "near_best": bool(choice.close[place]),
                "recommended": place == choice.chosen,
            }
        )
        for place in np.argsort(choice.excess, kind="stable").tolist()
    ]
    return Comparison(table + [row for row in rows if row.error], order[choice.chosen])


def conclude(plan: Plan, outcomes: Outcomes) -> StudyResult:
    """Report on a study whose trials have all ended."""
    table, winner = compare(plan, outcomes)
    chosen = next(row for row in table if row.recommended)
    refit = outcomes[Trial(stage="refit", candidate=winner)]
    if refit.error:
        raise InputError(f"{chosen.label} was chosen, but failed on all the data: {refit.error}")
    baseline = _baseline(plan, outcomes)
    beats_baseline = None
    if baseline:
        ours, naive = (_losses(line.scores, plan.metric).mean() for line in (chosen, baseline))
        beats_baseline = bool(ours < naive)
    cosines = [
        outcome.components
        for trial, outcome in sorted(outcomes.items(), key=lambda pair: pair[0].repeat)
        if trial.stage == "resample" and outcome.components
    ]
    return StudyResult(
        metric=plan.metric,
        splits=plan.request.splits,
        table=table,
        baseline=baseline,
        recommendation=Recommendation(
            label=chosen.label,
            method=chosen.method,
            params=refit.params,
            rule=_rule(plan, chosen, table[0]),
            beats_baseline=beats_baseline,
            notice=_notice_edge(table),
        ),
        stability=[
            Stability(component=k, share=refit.components[k], mean=np.mean(each), lowest=min(each))
            for k, each in enumerate(zip(*cosines, strict=True))
        ],
    )


def _row(plan: Plan, at: int, outcomes: Outcomes) -> Row:
    candidate = plan.candidates[at].model_dump()
    splits = range(plan.request.splits)
    runs = [outcomes[Trial(stage="compare", candidate=at, repeat=split)] for split in splits]
    if error := next((run.error for run in runs if run.error), None):
        return Row(**candidate, error=error)
    scores = _spreads([run.scores for run in runs])
    if plan.metric not in scores:
        error = f"a split left no cell to measure {plan.metric} on; raise holdout.share"
        return Row(**candidate, error=error)
    return Row(
        **candidate,
        rank=float(np.mean([run.params["rank"] for run in runs])),
        scores=scores,
        seconds=float(np.mean([run.seconds for run in runs])),
    )


def _spreads(splits: Sequence[Mapping[str, Any]]) -> dict[str, Spread]:
    by_metric = {name: [scores.get(name) for scores in splits] for name in get_args(Metric)}
    return {
        name: Spread(mean=array.mean(), std=array.std(ddof=1), values=array.tolist())
        for name, values in by_metric.items()
        if np.isfinite(array := np.array(values, dtype=np.float64)).all()
    }


def _losses(scores: Mapping[str, Spread], metric: Metric) -> Floats:
    values = np.array(scores[metric].values)
    return -values if metric in HIGHER_IS_BETTER else values


def _baseline(plan: Plan, outcomes: Outcomes) -> Baseline | None:
    by_split = {trial.repeat: each.baseline for trial, each in outcomes.items() if each.baseline}
    if len(by_split) < plan.request.splits:
        return None
    scores = _spreads([by_split[split][1] for split in sorted(by_split)])
    return Baseline(label=by_split[0][0], scores=scores)


def _rule(plan: Plan, chosen: Row, best: Row) -> str:
    if len(plan.candidates) == 1:
        return "It was the only candidate."
    rule = (
        f"The smallest rank within two paired standard errors of the best mean {plan.metric} "
        f"over {plan.request.splits} shared splits, and the best candidate of that rank."
    )
    if chosen is best:
        return f"{rule} It also has the best mean of all."
    return (
        f"{rule} It is {chosen.behind_best:.3g} behind {best.label}, "
        f"with a standard error of {chosen.standard_error:.3g}."
    )


def _notice_edge(table: Sequence[Row]) -> str | None:
    """Warn if the best candidate's rank is at one end of those given for its method."""
    best = table[0]
    rows = (row for row in table if row.method == best.method and not row.error)
    ranks = {row.params.get("rank", "auto") for row in rows} - {"auto"}
    rank = best.params.get("rank")
    if len(ranks) < 2 or rank == 1 or rank not in (min(ranks), max(ranks)):
        return None
    end, beyond = ("largest", "higher") if rank == max(ranks) else ("smallest", "lower")
    return f"The best rank, {rank}, is the {end} that was tried, so a {beyond} one may do better."
