"""A study in this process: its trials, one after another."""

from collections.abc import Callable
from functools import partial
from typing import Any

from rnmf.core.factorization import Factorization
from rnmf.fitting.model import Model
from rnmf.fitting.solve import solve
from rnmf.inputs import as_inputs
from rnmf.problem.definition import Problem
from rnmf.studies.conclusion import conclude
from rnmf.studies.plan import Outcomes, Plan, problem_for
from rnmf.studies.request import StudyRequest
from rnmf.studies.results import Study
from rnmf.studies.stages import next_trials
from rnmf.studies.trial_scores import run_trial


def study(
    data: Any,
    graph: Any = None,
    *,
    totals: Any = None,
    membership: Any = None,
    validation: Any = None,
    progress: Callable[[int, int], None] | None = None,
    **request: Any,
) -> Study:
    """Compare methods and settings on shared splits, and fit the recommended one to all the data.

    The inputs are those of `rnmf.fit`, and `request` holds the fields of `StudyRequest`.
    `progress` is called after each trial, with the number done and the number in all.
    """
    given = {"totals": totals, "membership": membership, "validation": validation}
    sources = as_inputs(data, graph, given)
    plan = Plan.define(StudyRequest.parse(request), *sources)

    def fit(method: str, params: dict[str, Any]) -> tuple[Problem, Factorization]:
        problem = problem_for(method, params, *sources)
        model = solve(problem)
        assert model is not None
        return problem, model

    outcomes: Outcomes = {}
    refit = None
    while trials := next_trials(plan, outcomes):
        for trial, params in trials.items():
            method = plan.candidates[trial.candidate].method
            outcomes[trial], kept = run_trial(trial, partial(fit, method, params), refit)
            refit = kept or refit
            if progress:
                progress(len(outcomes), plan.trial_count)
    return Study(**dict(conclude(plan, outcomes)), model=refit and Model.of(refit))
