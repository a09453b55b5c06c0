"""Whose turn it is, on SQLite and PostgreSQL."""

import math

import pytest
from sqlalchemy import delete, update

from rnmf_service.store import dispatch, presence, queue
from rnmf_service.store.dispatch import Stint
from rnmf_service.store.job_tables import Job, StoredStudy, Turn
from rnmf_service.store.resources import Filing
from tests.integration.store.test_queue import claim, drain, enqueue

CHEAP = Stint(seconds=10, overhead_seconds=0.1)
SETTING_UP = Stint(seconds=10, overhead_seconds=math.inf)


def run_next(store, seconds):
    """Give the next job, which is made to have run so long."""
    claimed = claim(store)
    with store.write() as session:
        queue.complete_job(session, queue.hold_job(session, claimed), None)
        session.execute(
            update(Turn).where(Turn.job == claimed.job.id).values(began_at=Turn.seen_at - seconds)
        )
    return claimed.job


def makes_room(store, claimed, stint=CHEAP):
    with store.write() as session:
        job = queue.hold_job(session, claimed)
        session.execute(
            update(Turn).where(Turn.job == job.id).values(began_at=Turn.seen_at - stint.seconds)
        )
        return dispatch.make_room(session, job, stint, slice_seconds=1)


def step_aside(store, claimed, stint):
    with store.write() as session:
        queue.step_aside(queue.hold_job(session, claimed), stint, workers_needed=1)


def study_of(store, trials):
    with store.write() as session:
        study = Filing("project").new(StoredStudy, dataset="data", plan={}, trials_total=trials)
        session.add(study)
    return [enqueue(store, study=study.id) for _ in range(trials)]


def test_workers_are_dealt_out_evenly_between_projects(store):
    many, few = [enqueue(store, "a") for _ in range(4)], [enqueue(store, "b") for _ in range(2)]
    enqueue(store, "c", waited=-60)
    order = drain(store)
    assert (order[:2], set(order[2:4]), order[4:]) == (
        [many[0], few[0]],
        {many[1], few[1]},
        many[2:],
    )


def test_one_worker_gives_projects_equal_time_even_if_they_delete_their_jobs(store):
    for project in "a" * 3 + "b" * 9:
        enqueue(store, project)
    order = ""
    for _ in range(10):
        with store.write() as session:
            session.execute(delete(Job).where(~Job.unfinished()))
            upcoming = dispatch.lock_next(session).project
        order += run_next(store, seconds={"a": 3.3, "b": 1}[upcoming]).project
    assert order == "abbbbabbba"


def test_no_kind_of_a_projects_work_waits_for_all_of_another(store):
    started = enqueue(store, attempt=1)
    trials, new = study_of(store, 2), [enqueue(store) for _ in range(2)]
    small, answers = enqueue(store, is_small=True), [enqueue(store, is_answer=True) for _ in "12"]
    first_round = [answers[0], small, new[0], trials[0], started]
    order = drain(store)
    assert (order[:5], set(order[5:])) == (first_round, {answers[1], new[1], trials[1]})


def test_a_projects_studies_take_turns(store):
    large, small = study_of(store, 3), study_of(store, 1)
    assert drain(store) == [large[0], small[0], large[1], large[2]]


def test_a_trial_steps_aside_for_another_study_but_not_for_its_own(store):
    study_of(store, 2)
    running = claim(store)
    with store.write() as session:
        session.execute(update(Job).values(due_at=0))
    assert not makes_room(store, running)
    enqueue(store, waited=5)
    assert makes_room(store, running)


def test_one_job_steps_aside_for_each_that_waits_and_that_one_goes_next(store):
    enqueue(store), enqueue(store)
    first, second = claim(store), claim(store)
    waiting = enqueue(store, waited=5)
    assert not makes_room(store, first, Stint(0.5, 0.1))
    assert [makes_room(store, first), makes_room(store, second)] == [True, False]
    step_aside(store, first, CHEAP)
    assert claim(store).job.id == waiting


def test_a_project_keeps_its_one_worker_against_a_project_that_has_one_too(store):
    enqueue(store, "a", waited=9), enqueue(store, "b", waited=5), enqueue(store, "b", waited=5)
    running, _ = claim(store), claim(store)
    assert not makes_room(store, running)


def test_a_set_up_gives_way_to_newcomers_three_times_and_then_goes_through(store):
    large, gave_way = enqueue(store, "a"), []
    for number in range(4):
        running = claim(store)
        assert running.job.id == large
        enqueue(store, f"newcomer {number}", waited=5)
        gave_way.append(makes_room(store, running, SETTING_UP))
        if gave_way[-1]:
            step_aside(store, running, SETTING_UP)
            run_next(store, seconds=0.1)
    assert gave_way == [True, True, True, False]
    assert makes_room(store, running, Stint(seconds=20, overhead_seconds=10))


@pytest.mark.parametrize("kind", [{}, {"is_answer": True}])
def test_no_work_is_thrown_away_for_the_next_of_its_kind(store, kind):
    enqueue(store, waited=9, **kind), enqueue(store, waited=5, **kind)
    assert not makes_room(store, claim(store), SETTING_UP)


def test_workers_are_gathered_for_a_job_that_needs_several(store):
    facts = {"host": "h", "pid": 1, "version": "1", "threads": 1, "memory_bytes": 1}
    enqueue(store, "a"), enqueue(store, "a")
    running = claim(store)
    with store.write() as session:
        for worker in ("busy", "idle"):
            presence.report_alive(session, {"id": worker, **facts})
        presence.assign_job(session, "busy", running.job, member=0)
    large = enqueue(store, "b", waited=5, attempt=1, workers_needed=2)
    assert claim(store) is None
    step_aside(store, running, CHEAP)
    assert drain(store) == [large]


def test_workers_gathered_for_a_crew_take_no_other_job_while_its_leader_claims_it(store):
    if store.is_sqlite:
        pytest.skip("SQLite has one writer at a time")
    large = enqueue(store, "a", attempt=1, workers_needed=2, room_made_at=1)
    other = enqueue(store, "b")
    with store.write() as session:
        leading = queue.claim_next_job(session, lease_seconds=60)
        assert (leading.job.id, claim(store)) == (large, None)
    assert claim(store) is None
    with store.write() as session:
        queue.record_crew(queue.hold_job(session, leading), 2)
    assert claim(store).job.id == other


def test_a_small_job_takes_the_worker_that_another_project_passes_between_its_own(store):
    running = enqueue(store, "a") and claim(store)
    following = enqueue(store, "a", waited=5)
    assert makes_room(store, running)
    small = enqueue(store, "b", is_small=True)
    step_aside(store, running, CHEAP)
    assert drain(store) == [small, following, running.job.id]
