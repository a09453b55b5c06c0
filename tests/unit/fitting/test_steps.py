"""A fit can be left at any step outside its iterations, and then ends as if it had not been."""

import numpy as np
import pytest

import rnmf
from rnmf.core.steps import watch_steps
from rnmf.engine.control import Decision, Stopped, Supervisor
from rnmf.fitting.solve import solve
from rnmf.problem.definition import Problem
from tests.workload import same_bits


class Interrupter(Supervisor):
    """Stops the fit at the first step after it has made some iterations."""

    def __init__(self):
        self.iterations, self.checkpoint, self.is_due = 0, None, False

    def review(self, progress):
        self.iterations += 1
        self.is_due = progress.stage == "search"
        return Decision.CONTINUE

    def review_step(self, _):
        if self.is_due:
            self.is_due = False
            raise Stopped(Decision.SUSPEND)

    def save(self, checkpoint):
        self.checkpoint = checkpoint


def problem_of(method, rank):
    rng = np.random.default_rng(0)
    counts = np.where(rng.random((4, 8, 30)) < 0.05, np.nan, rng.poisson(9, (4, 8, 30)))
    return Problem.define(rnmf.Dataset.of(counts), None, method, {"rank": rank, "max_iter": 9})


@pytest.mark.parametrize("method", ["regional", "regional-classic", "nmf"])
def test_a_set_up_reports_each_region(method):
    seen = []
    with watch_steps(seen.append):
        solve(problem_of(method, 2))
    assert seen[:4] == [("reading the data", done, 4) for done in range(4)]
    assert len({step.name for step in seen}) > 2


@pytest.mark.parametrize("method", ["regional", "nmf"])
def test_a_search_that_is_left_between_its_trials_repeats_none(method):
    problem, steady, interrupter = problem_of(method, "auto"), Interrupter(), Interrupter()
    expected, model, stops = solve(problem, supervisor=steady), None, 0
    while model is None:
        try:
            with watch_steps(interrupter.review_step):
                model = solve(problem, supervisor=interrupter, checkpoint=interrupter.checkpoint)
        except Stopped:
            stops += 1
    assert stops > 1
    assert interrupter.iterations == steady.iterations
    assert same_bits(model, expected)
