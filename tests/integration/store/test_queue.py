"""The queue's queries and the reaper, on SQLite and PostgreSQL."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import numpy as np
import pytest
from sqlalchemy import func, select, update

import rnmf
from rnmf_service.jobs.broker import Wakeups
from rnmf_service.jobs.reaper import Reaper
from rnmf_service.store import checkpoints, presence, queue
from rnmf_service.store.database import DatabaseNow
from rnmf_service.store.job_tables import Job, Worker
from rnmf_service.store.queue import SupersededError
from rnmf_service.store.resources import Filing
from rnmf_service.store.tables import Chunk


def enqueue(store, project="project", waited=0, **columns):
    job = Filing(project).new(Job, dataset="data", method="nmf", params={}, **columns)
    job.due_at = DatabaseNow() - waited
    with store.write() as session:
        return queue.enqueue_job(session, job).id


def claim(store, lease_seconds=60):
    with store.write() as session:
        return queue.claim_next_job(session, lease_seconds)


def drain(store):
    return [claimed.job.id for claimed in iter(lambda: claim(store), None)]


def read(store, job_id):
    with store.read() as session:
        return session.get(Job, job_id)


def checkpoint(store, claimed, value):
    with checkpoints.replace_checkpoint(store, claimed.job.id, {"x": np.array([value])}) as session:
        queue.hold_job(session, claimed)


def stored_owners(store):
    with store.read() as session:
        return session.scalar(select(func.count(Chunk.owner.distinct())))


@pytest.fixture
def reaper(store):
    with closing(Wakeups(store.settings)) as wakeups:
        yield Reaper(store, wakeups)


def test_workers_that_claim_at_once_never_get_the_same_job(store):
    jobs = [enqueue(store) for _ in range(24)]
    with ThreadPoolExecutor(4) as pool:
        claimed = [job for batch in pool.map(drain, [store] * 4) for job in batch]
    assert sorted(claimed) == jobs


def test_a_job_whose_lease_ran_out_goes_first_and_its_old_leader_can_write_nothing(store, reaper):
    lost = enqueue(store, run_seconds=100)
    old = claim(store, lease_seconds=-1)
    checkpoint(store, old, 1)
    enqueue(store)
    reaper.requeue_expired()
    new = claim(store)
    assert (new.job.id, new.job.attempt, new.job.failures) == (lost, 2, 1)
    with pytest.raises(SupersededError):
        checkpoint(store, old, 2)
    assert checkpoints.load_checkpoint(store, lost)["x"] == [1]
    assert stored_owners(store) == 1


def test_a_renewed_lease_is_left_alone(store, reaper):
    job_id = enqueue(store)
    claimed = claim(store, lease_seconds=-1)
    with store.write() as session:
        queue.renew_lease(queue.hold_job(session, claimed), 60)
    reaper.requeue_expired()
    assert read(store, job_id).status == "running"


def test_a_reaper_that_has_just_reached_the_database_lets_leaders_renew_first(store, reaper):
    job_id = enqueue(store)
    claim(store, lease_seconds=-1)
    reaper.sweep()
    assert read(store, job_id).status == "running"


def test_failures_are_capped(store, reaper):
    job_id = enqueue(store)
    while claim(store, lease_seconds=-1):
        reaper.requeue_expired()
    job = read(store, job_id)
    assert (job.status, job.attempt) == ("failed", store.settings.max_failures)
    assert "its worker died" in job.error


def test_a_job_keeps_one_checkpoint_and_none_once_it_has_ended(store):
    job_id = enqueue(store)
    claimed = claim(store)
    checkpoint(store, claimed, 1)
    checkpoint(store, claimed, 2)
    assert (checkpoints.load_checkpoint(store, job_id)["x"], stored_owners(store)) == ([2], 1)
    with store.write() as session:
        queue.cancel_job(session, job_id)
    assert (checkpoints.load_checkpoint(store, job_id), stored_owners(store)) == (None, 0)
    with pytest.raises(SupersededError), store.write() as session:
        queue.hold_job(session, claimed)


def test_shares_count_only_once_committed_and_none_outlasts_the_job(store):
    job_id = enqueue(store)
    claimed = claim(store)

    def save(number, member):
        draft, share = checkpoints.Draft(job_id, 1, number), {"x": np.array([number, member])}
        checkpoints.save_share(store, draft, member, share, lambda s: queue.hold_job(s, claimed).id)
        return draft

    first, *_ = (save(1, member) for member in (0, 1, 1))
    assert checkpoints.load_checkpoint(store, job_id) is None
    for _ in range(2):
        with store.write() as session:
            checkpoints.commit_shares(session, first, {"owners": np.array([1, 0])})
    save(2, 1)
    assert checkpoints.load_checkpoint(store, job_id)["owners"].tolist() == [1, 0]
    with store.write() as session:
        assert checkpoints.load_share(session, job_id, 1)["x"].tolist() == [1, 1]
        queue.cancel_job(session, job_id)
    with pytest.raises(SupersededError):
        save(2, 0)
    assert stored_owners(store) == 0


def test_a_checkpoint_of_an_earlier_release_is_given_to_the_fit(store, monkeypatch):
    job_id = enqueue(store)
    checkpoint(store, claim(store), 1)
    monkeypatch.setattr(rnmf, "__version__", "99")
    assert checkpoints.load_checkpoint(store, job_id)["x"] == [1]


def test_cancelling_an_ended_job_changes_nothing(store):
    job_id = enqueue(store, status="succeeded")
    with store.write() as session:
        queue.cancel_job(session, job_id)
    assert read(store, job_id).status == "succeeded"


def test_a_worker_is_busy_only_while_its_attempt_runs_and_live_only_while_it_reports(store):
    def doing():
        with store.read() as session:
            return [live.job for live in presence.live_workers(session)]

    job_id = enqueue(store)
    claimed = claim(store)
    facts = {"host": "h", "pid": 1, "version": "1", "threads": 1, "memory_bytes": 2**40}
    with store.write() as session:
        presence.report_alive(session, {"id": "worker", **facts})
        presence.assign_job(session, "worker", claimed.job, member=0)
    assert doing() == [job_id]
    with store.write() as session:
        queue.requeue_job(queue.hold_job(session, claimed))
    claim(store)
    assert doing() == [None]
    with store.write() as session:
        session.execute(update(Worker).values(seen_at=DatabaseNow() - 60))
    assert doing() == []
