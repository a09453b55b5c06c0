import numpy as np
import pytest

from rnmf import Dataset, Graph, InputError, LimitError
from rnmf.studies.conclusion import compare, conclude
from rnmf.studies.plan import Outcome, Plan, problem_for
from rnmf.studies.request import StudyRequest
from rnmf.studies.stages import next_trials

CITY = Dataset.of(np.ones((3, 4, 6)))
STREETS = Graph.of([(0, 1), (1, 2)])


def plan(data=CITY, graph=STREETS, inputs=None, **request):
    return Plan.define(StudyRequest.parse(request), data, graph, inputs or {})


def outcomes_with(study, errors):
    """End the first stage as if each candidate had these errors, or this failure."""
    return {
        trial: Outcome(error=each)
        if isinstance(each := errors[trial.candidate], str)
        else Outcome(params=params, scores={"rmse": each[trial.repeat]})
        for trial, params in next_trials(study, {}).items()
    }


def test_each_method_gets_only_the_parameters_and_inputs_that_it_takes():
    classic = {"method": "regional-classic", "params": {"alpha": 50}}
    study = plan(methods=["regional", "nmf", classic], params={"rank": 2, "alpha": [1, 10]})
    assert {each.label: each.params for each in study.candidates} == {
        "regional alpha=1": {"rank": 2, "alpha": 1},
        "regional alpha=10": {"rank": 2, "alpha": 10},
        "nmf": {"rank": 2},
        "regional-classic alpha=50": {"rank": 2, "alpha": 50},
    }
    assert problem_for("nmf", {}, CITY, STREETS, {}).graph is None
    assert problem_for("regional", {}, CITY, STREETS, {}).graph is not None


def test_a_setting_that_is_listed_twice_runs_once():
    assert len(plan(params={"rank": np.array([2, 3, 2]), "alpha": [1, 1.0]}).candidates) == 2


def test_all_candidates_share_the_splits():
    trials = next_trials(plan(params={"rank": [1, 2]}, splits=3, holdout={"seed": 7}), {})
    seeds = {(trial.candidate, params["holdout"]["seed"]) for trial, params in trials.items()}
    assert seeds == {(candidate, seed) for candidate in (0, 1) for seed in (7, 8, 9)}


@pytest.mark.parametrize(
    ("request_", "field"),
    [
        ({"methods": ["regional", "pca"]}, "methods.1"),
        ({"methods": ["nmf"]}, "graph"),
        ({"params": {"rnak": 3}}, "params.rnak"),
        ({"params": {"rank": [2, 0]}}, "params.rank"),
        ({"params": {"rank": []}}, "params.rank"),
        ({"params": {"holdout": {"share": 0.1}}}, "params"),
        ({"params": {"recall_at": [5, 10]}}, "params.recall_at"),
        (
            {"methods": ["regional", {"method": "nmf", "params": {"alpha": 1}}]},
            "methods.1.params.alpha",
        ),
        ({"metric": "recall", "holdout": {"kind": "nonzero"}}, "metric"),
        ({"metric": "recall", "data": Dataset.of(np.eye(3)), "graph": None}, "metric"),
        ({"splits": 1}, "splits"),
    ],
)
def test_a_bad_request_names_its_field(request_, field):
    with pytest.raises(InputError) as refusal:
        plan(**request_)
    assert list(refusal.value.fields) == [field]


def test_too_large_a_grid_is_refused_before_it_is_expanded():
    with pytest.raises(LimitError, match="1,000,000,000 candidates"):
        plan(params={name: range(1, 1001) for name in ("rank", "alpha", "beta")})


def test_the_metric_suits_the_data():
    purchases = {"data": Dataset.of(np.eye(200)), "graph": None, "methods": ["nmf"]}
    assert plan().metric == "rmse"
    assert plan(**purchases).metric == "poisson_deviance"
    assert plan(**purchases, holdout={"kind": "nonzero"}).metric == "recall"


def test_the_smallest_rank_near_the_best_is_recommended_and_failures_are_shown():
    study = plan(params={"rank": [4, 3, 2, 1]}, splits=3)
    errors = [[1.0, 2.0, 3.0], [1.3, 1.8, 3.2], [1.5, 2.5, 3.6], "it ran out of memory"]
    table, winner = compare(study, outcomes_with(study, errors))
    assert winner == 1
    assert [(row.params["rank"], row.near_best, row.recommended) for row in table] == [
        (4, True, False),
        (3, True, True),
        (2, False, False),
        (1, False, False),
    ]
    assert (table[0].scores["rmse"].mean, table[0].scores["rmse"].std) == (2, 1)
    assert table[-1].error == "it ran out of memory"


def test_a_study_fails_with_a_reason_when_nothing_can_be_recommended():
    study = plan(params={"rank": 2}, splits=2)
    with pytest.raises(InputError, match=r"raise holdout\.share"):
        next_trials(study, outcomes_with(study, [[1.0, None]]))
    outcomes = outcomes_with(study, [[1.0, 2.0]])
    outcomes |= dict.fromkeys(next_trials(study, outcomes), Outcome(error="no memory"))
    assert next_trials(study, outcomes) == {}
    with pytest.raises(InputError, match="failed on all the data: no memory"):
        conclude(study, outcomes)
