"""The search's trials run side by side on a crew, for every method, and change no bit."""

from collections import defaultdict
from threading import get_ident

import pytest

import rnmf
from rnmf.engine.control import Decision, Stopped
from rnmf.fitting.runs import Runs
from rnmf.fitting.solve import solve
from rnmf.params import METHODS
from rnmf.problem.definition import Problem
from tests.unit.methods import samples
from tests.unit.methods.samples import assert_same_factors, counts
from tests.unit.methods.test_crews import Interrupter, grid_problem, solve_in_crew, solve_in_pieces


def automatic_problem(method, monkeypatch):
    problems = []

    def note(problem, **options):
        problems.append(problem)
        return solve(problem, **options)

    weights = {} if method in ("nmf", "ntf") else {"alpha": "auto"}
    loss = "frobenius" if method == "gnmf" else "kl"
    monkeypatch.setattr("rnmf.fitting.solve.solve", note)
    model = samples.fit(method, loss, counts(), rank="auto", max_iter=12, **weights)
    return problems[0], model


def assert_same(model, other):
    assert model.metrics["search"] == other.metrics["search"]
    assert_same_factors(model, other)


@pytest.fixture
def trials_by_thread(monkeypatch):
    names, run = defaultdict(list), Runs._run_trial

    def note(runs, plan, *others):
        names[get_ident()].append(plan.name)
        return run(runs, plan, *others)

    monkeypatch.setattr(Runs, "_run_trial", note)
    return names


@pytest.mark.parametrize("method", METHODS)
def test_members_run_different_trials_and_the_leader_fewer(method, monkeypatch, trials_by_thread):
    problem, alone = automatic_problem(method, monkeypatch)
    needed = trials_by_thread.pop(get_ident())
    assert_same(alone, solve_in_crew(problem, 3))
    done = [name for names in trials_by_thread.values() for name in names]
    assert len(trials_by_thread) == 3
    assert len(set(done)) == len(done) >= len(needed)
    assert max(map(len, trials_by_thread.values())) < 0.7 * len(needed)


@pytest.mark.parametrize("method", ["regional", "nmf", "mixed"])
def test_a_search_goes_on_from_the_middle_of_a_trial_with_any_crew(method, monkeypatch):
    problem, alone = automatic_problem(method, monkeypatch)
    monkeypatch.setattr("rnmf.fitting.side_by_side.SECONDS_BETWEEN_VOTES", 0)
    resumed, stops = solve_in_pieces(problem, [4, 1, 2], every=5)
    assert stops > 3
    assert_same(alone, resumed)


@pytest.mark.parametrize("most_cells", [0, 12_000])
def test_trials_too_large_for_one_member_are_shared(most_cells, monkeypatch, trials_by_thread):
    monkeypatch.setattr("rnmf.problem.sampling.WHOLE_CELLS", 2000)
    monkeypatch.setattr("rnmf.problem.sampling.FEWEST_COLUMNS", 20)
    monkeypatch.setattr("rnmf.problem.sampling.MOST_CELLS_APART", most_cells)
    problem = grid_problem("regional", rank="auto", alpha="auto")
    assert (problem.fits_trials_apart(False), problem.fits_trials_apart(True)) == (
        most_cells > 0,
        0,
    )
    shared = solve_in_crew(problem, 3)
    assert len({names[-1] for names in trials_by_thread.values()}) == 1
    assert_same(solve(problem), shared)
    assert_same(shared, solve_in_pieces(problem, [2, 3], every=17)[0])


def test_a_spare_trial_that_fails_does_not_fail_the_job(monkeypatch, trials_by_thread):
    problem, alone = automatic_problem("ntf", monkeypatch)
    needed, run, failed = trials_by_thread.pop(get_ident()), Runs._run_trial, []

    def fail_if_spare(runs, plan, *others):
        if plan.name not in needed:
            failed.append(plan)
            raise rnmf.RnmfError("the fit overflowed")
        return run(runs, plan, *others)

    monkeypatch.setattr(Runs, "_run_trial", fail_if_spare)
    assert_same(alone, solve_in_crew(problem, 8))
    assert failed


def test_cancelling_stops_the_members_in_their_own_trials():
    supervisor = Interrupter(2, Decision.CANCEL)
    with pytest.raises(Stopped) as stop:
        solve_in_crew(grid_problem("regional", rank="auto"), 3, supervisor=supervisor)
    assert (stop.value.decision, supervisor.checkpoint) == (Decision.CANCEL, None)


def test_only_a_long_search_gathers_workers_and_each_needs_the_whole_memory():
    small, large = (rnmf.Dataset.of(counts(regions=1, rows=n, columns=n)) for n in (40, 1500))
    problems = [
        Problem.define(data, None, "mixed", params)
        for data, params in ((small, {"alpha": "auto"}), (large, {}), (large, {"alpha": "auto"}))
    ]
    assert [problem.useful_searchers(threads=1) for problem in problems] == [1, 1, 4]
    assert problems[-1].memory_bytes(4) == problems[-1].memory_bytes(1)
