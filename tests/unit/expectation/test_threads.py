import threading

import numpy as np
import pytest
from polars.testing import assert_frame_equal

from rnmf.core.steps import report_step, watch_steps
from rnmf.expectation import levels, threads
from rnmf.expectation.threads import limit_threads, map_threads, side_by_side
from tests.footfall import fitted, footfall


@pytest.fixture(autouse=True)
def two_cores(monkeypatch):
    monkeypatch.setattr(threads, "usable_cores", lambda: 2)


def test_tasks_run_at_once_and_the_first_on_the_calling_thread():
    both = threading.Barrier(2, timeout=30)
    first, second = map_threads(lambda _: (both.wait(), threading.current_thread())[1], range(2))
    assert first is threading.current_thread()
    assert not second.is_alive()


def test_tasks_within_tasks_share_the_threads_and_keep_their_order():
    found = map_threads(
        lambda i: map_threads(lambda j: (5 * i + j, threading.get_ident()), range(5)), range(5)
    )
    numbers, names = zip(*(each for part in found for each in part), strict=True)
    assert numbers == tuple(range(25))
    assert len(set(names)) <= 2


@pytest.mark.parametrize("at", [0, 2])
def test_a_failure_reaches_the_caller(at):
    with pytest.raises(ZeroDivisionError):
        side_by_side(*(lambda i=i: 1 / (i - at) for i in range(3)))


def test_a_thread_that_waits_takes_the_tasks_of_another():
    begun, both = threading.Event(), threading.Barrier(2, timeout=30)

    def two_at_once():
        begun.set()
        return side_by_side(both.wait, both.wait)

    assert sorted(side_by_side(begun.wait, two_at_once)[1]) == [0, 1]


def test_a_limit_of_one_starts_no_thread():
    before = set(threading.enumerate())
    with limit_threads(1):
        running = map_threads(lambda _: set(threading.enumerate()), range(3))
    assert all(each <= before for each in running)


def test_stopping_the_caller_stops_a_long_task_on_another_thread():
    begun, never, finished = threading.Event(), threading.Event(), []

    def long_task():
        begun.set()
        for done in range(3000):
            report_step("working", done, 3000)
            never.wait(0.01)
        finished.append(True)

    def stop(_):
        raise KeyboardInterrupt

    with watch_steps(stop), pytest.raises(KeyboardInterrupt):
        side_by_side(lambda: (begun.wait(), report_step("working", 0, 1)), long_task)
    assert not finished


def test_alerts_can_be_stopped_between_batches_of_regions(monkeypatch):
    monkeypatch.setattr(levels, "_CELLS_IN_BATCH", 8000)
    model, steps = fitted(footfall()), []
    with limit_threads(1), watch_steps(steps.append):
        model.alerts()
    assert sum(step.name == "looking for alerts" for step in steps) > 20


def test_no_answer_depends_on_the_number_of_cores(monkeypatch):
    monkeypatch.setattr(levels, "_CELLS_IN_BATCH", 8000)
    counts = footfall()
    counts[:, :, 40] = counts[2, :, 60:63] = np.nan
    answers = []
    for cores in (1, 4):
        monkeypatch.setattr(threads, "usable_cores", lambda cores=cores: cores)
        model = fitted(counts)
        answers.append((model.cells(), model.forecast(), model.alerts()))
    for alone, together in zip(*answers, strict=True):
        assert_frame_equal(alone, together, check_exact=True)
