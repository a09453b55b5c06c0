"""Backing up a live database and restoring it, by the steps in docs/operations.md."""

import sqlite3
import subprocess
from contextlib import ExitStack, closing

import numpy as np

from rnmf_service.jobs.reaper import Reaper
from rnmf_service.store import queue
from tests.in_process import Api, migrated_app
from tests.servers import program


def restored_copy(api, folder, postgres_server):
    """Give the copy's URL, or None if it is in the data folder."""
    if api.store.is_sqlite:
        with closing(sqlite3.connect(api.settings.database.database)) as database:
            database.execute("VACUUM INTO ?", [str(folder / "rnmf.sqlite")])
        return None
    copy, backup = postgres_server.create_database(), folder / "rnmf.dump"
    dump = [program("pg_dump"), "--format=custom", "--file", backup, api.settings.database_url]
    subprocess.run(dump, check=True)
    restore = [program("pg_restore"), "--single-transaction", "--no-owner", "--dbname", copy]
    subprocess.run([*restore, backup], check=True)
    return copy


def test_a_restored_backup_keeps_keys_and_models_and_finishes_its_jobs(
    each_api, tmp_path, postgres_server
):
    dataset = each_api.dataset(np.random.default_rng(0).poisson(5, (3, 8, 9)))
    request = {"dataset": dataset, "params": {"rank": 2}}
    model = each_api.model(**request)
    running = each_api.job(**request)
    with each_api.store.write() as session:
        queue.claim_next_job(session, lease_seconds=-1)

    url = restored_copy(each_api, tmp_path, postgres_server)
    with migrated_app(tmp_path, url) as app, ExitStack() as scope:
        copy = Api(app, scope)
        Reaper(copy.store, app.extensions["wakeups"]).requeue_expired()
        copy.work()
        client = copy.client_with(each_api.client.headers["Authorization"].split()[1])
        refitted = client.get(f"/v1/jobs/{running}").json()["model"]
        tables = [client.get(f"/v1/models/{id}/factors?format=csv") for id in (model, refitted)]
    original = each_api.client.get(f"/v1/models/{model}/factors?format=csv").raise_for_status()
    assert [table.text for table in tables] == [original.text] * 2
