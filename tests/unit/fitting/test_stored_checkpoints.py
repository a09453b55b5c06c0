"""Jobs that release 0.1.0 suspended, 20 iterations into their final fit, go on from there."""

import numpy as np
import pytest

import rnmf
from rnmf.fitting.solve import solve
from rnmf.problem.definition import Problem
from tests.stored_databases.models import FOLDER
from tests.unit.methods.samples import EDGES, assert_same_factors, counts
from tests.unit.methods.test_crews import solve_in_crew


def stored(name):
    with np.load(FOLDER / "checkpoints-1.npz") as arrays:
        return {key.split("/")[1]: arrays[key] for key in arrays if key.startswith(f"{name}/")}


def problem_of(method, **params):
    graph = None if method == "nmf" else rnmf.Graph.of(EDGES)
    params = {"tol": 0, "max_iter": 30} | params
    return Problem.define(rnmf.Dataset.of(counts(missing=0.03)), graph, method, params)


@pytest.mark.parametrize(
    ("name", "method", "params"),
    [
        ("frobenius", "regional", {"rank": 3}),
        ("kl", "regional", {"rank": 3, "loss": "kl"}),
        ("auto", "regional", {}),
        ("nmf-auto", "nmf", {}),
    ],
)
def test_the_factors_are_the_start_of_the_fit(name, method, params):
    problem = problem_of(method, **params)
    fresh, resumed = solve(problem), solve(problem, checkpoint=stored(name))
    end = fresh.history[-1]
    assert abs(resumed.history[0] - end) < 0.5 * (fresh.history[0] - end)
    assert resumed.history[-1] == pytest.approx(end, rel=1e-3)
    assert_same_factors(
        resumed, solve_in_crew(problem, min(3, problem.largest_crew), checkpoint=stored(name))
    )


def test_factors_of_another_rank_than_the_search_now_chooses_are_left():
    problem = problem_of("regional", rank=2, alpha="auto")
    assert_same_factors(solve(problem), solve(problem, checkpoint=stored("auto")))


def test_the_published_rules_make_only_their_remaining_updates():
    problem, checkpoint = problem_of("regional-classic", rank=3), stored("classic")
    resumed = solve(problem, checkpoint=checkpoint)
    assert resumed.history[:20] == checkpoint["steps"][:, 1:3].sum(axis=1).tolist()
    assert resumed.history == pytest.approx(solve(problem).history, rel=1e-4)
