"""What the store assumes of SQLite and PostgreSQL."""

import socket
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import numpy as np
import pytest
from sqlalchemy import select, text

from rnmf_service.settings import Settings
from rnmf_service.store import database, resources
from rnmf_service.store.database import DatabaseNow, Store
from rnmf_service.store.errors import ConflictError
from rnmf_service.store.fit_inputs import check_inputs
from rnmf_service.store.job_tables import Job, StoredStudy
from rnmf_service.store.resources import ALONE, Filing
from rnmf_service.store.tables import StoredDataset


def test_the_clock_is_in_seconds_since_1970_and_moves_within_a_transaction(store):
    with store.write() as session:
        first = session.scalar(select(DatabaseNow()))
        time.sleep(0.02)
        second = session.scalar(select(DatabaseNow()))

    assert first < second
    assert second == pytest.approx(time.time(), abs=30)


def test_writers_in_other_processes_wait_their_turn_and_lose_no_update(each_api):
    id = each_api.dataset(np.zeros((1, 1)))

    def add_ten(_):
        with closing(Store(each_api.settings)) as own:
            for _ in range(10):
                with own.write() as session:
                    resources.find(session, StoredDataset, "default", id, ALONE).total += 1

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(add_ten, range(4)))

    assert each_api.client.get(f"/v1/datasets/{id}").json()["total"] == 40


def test_a_reader_neither_waits_for_a_writer_nor_sees_its_changes(each_api):
    id = each_api.dataset(np.zeros((1, 1)))

    with each_api.store.write() as session:
        resources.remove(session, StoredDataset, "default", id)

        assert each_api.client.get(f"/v1/datasets/{id}").status_code == 200


def test_a_delete_that_races_with_a_submission_waits_and_is_refused(each_api):
    id, store = each_api.dataset(np.ones((2, 2))), each_api.store
    job = Filing("default").new(Job, dataset=id, method="nmf", params={})

    def delete():
        with store.write() as session:
            resources.remove(session, StoredDataset, "default", id)

    with ThreadPoolExecutor(1) as pool, store.write() as session:
        check_inputs(session, job)
        deleting = pool.submit(delete)
        time.sleep(0.1)
        resources.add(session, job)

    assert isinstance(deleting.exception(), ConflictError)


def test_deleting_a_study_and_one_of_its_trials_at_once_does_not_deadlock(each_api):
    store, filing = each_api.store, Filing("default")
    ended = {"dataset": "data", "status": "cancelled"}
    study = filing.new(StoredStudy, plan={}, trials_total=1, **ended)
    trial = filing.new(Job, study=study.id, method="nmf", params={}, **ended)
    with store.write() as session:
        resources.add(session, study)
        resources.add(session, trial)

    with ThreadPoolExecutor(1) as pool, store.write() as session:
        resources.find(session, Job, "default", trial.id, ALONE)
        deleting = pool.submit(each_api.client.delete, f"/v1/studies/{study.id}")
        time.sleep(0.2)
        resources.remove(session, Job, "default", trial.id)

    assert deleting.result().status_code == 204


def test_sqlite_commits_durably_in_wal_mode(api):
    with api.store.read() as session:
        names = ("journal_mode", "synchronous", "foreign_keys")
        assert [session.scalar(text(f"PRAGMA {name}")) for name in names] == ["wal", 2, 1]


def test_postgresql_ends_abandoned_transactions(postgresql_app):
    with postgresql_app.extensions["store"].write() as session:
        limit = session.scalar(text("SHOW idle_in_transaction_session_timeout"))

    assert limit == f"{database.ABANDONED_SECONDS}s"


def test_a_silent_postgresql_host_is_probed(postgresql_app):
    with postgresql_app.extensions["store"].engine.connect() as connection:
        descriptor = connection.connection.driver_connection.fileno()
        with socket.fromfd(descriptor, socket.AF_INET, socket.SOCK_STREAM) as line:
            assert line.getsockopt(socket.IPPROTO_TCP, socket.TCP_KEEPINTVL) == 5


def test_a_new_sqlite_file_is_for_its_owner_alone(api):
    assert (api.settings.data_dir / "rnmf.sqlite").stat().st_mode & 0o077 == 0


@pytest.mark.parametrize("url", ["mysql://user:secret@host/db", "sqlite://", "sqlite:///:memory:"])
def test_an_unusable_database_url_is_refused_without_being_shown(url):
    with pytest.raises(ValueError, match="sqlite:///PATH") as refusal:
        Settings(database_url=url)

    assert "secret" not in str(refusal.value)
