"""The service as real processes, with each kind of database on a filesystem that really fills."""

import os
import subprocess
from contextlib import ExitStack
from itertools import count

import httpx
import numpy as np
import psycopg
import pytest

import rnmf
from rnmf.client.errors import DiskFullError
from tests.commands import RNMF, Command, await_ready
from tests.servers import PostgresServer, free_port, wait_until
from tests.small_disk import MB, SmallDisk
from tests.workload import EDGES, counts, iterations_lasting, same_bits, settings_for, undisturbed

KEY = "the-key-of-a-full-disk"
DATASET_MB = 10


class Service:
    def __init__(self, kind, folder, scope):
        self._scope, self._log, self._port = scope, folder / "log", free_port()
        (data := folder / "data").mkdir()
        self._settings = {"RNMF_DATA_DIR": str(data), "RNMF_API_KEY": KEY}
        if kind == "sqlite":
            self.disk = scope.enter_context(SmallDisk(data, 128))
            self._prefix, self.room_for_a_few = self.disk.prefix, 75 * MB
        else:
            server = scope.enter_context(PostgresServer(disk_megabytes=180))
            self.disk, self._prefix, self.room_for_a_few = server.disk, [], 55 * MB
            self._settings["RNMF_DATABASE_URL"] = server.url()
        self._url = f"http://127.0.0.1:{self._port}"
        self.client = scope.enter_context(rnmf.Client(self._url, KEY))
        self.start()

    def start(self):
        serve = Command(["serve", "--port", self._port], self._settings, self._log, self._prefix)
        self.command = self._scope.enter_context(serve)
        await_ready(self._url)

    def run(self, *arguments):
        command, environment = [*self._prefix, RNMF, *arguments], os.environ | self._settings
        return subprocess.run(command, env=environment, capture_output=True, text=True, check=False)

    def readiness(self):
        return httpx.get(f"{self._url}/readyz", trust_env=False, timeout=60)

    def upload(self):
        noise = np.random.default_rng(0).random((DATASET_MB, 512, 256))
        return self.client.datasets.upload(noise).id

    def await_reserve(self):
        """It is made within seconds of a start, or of the return of space."""
        wait_until(lambda: self._count_reserves() == 2)

    def _count_reserves(self):
        if url := self._settings.get("RNMF_DATABASE_URL"):
            with psycopg.connect(url) as connection:
                full = "relname LIKE 'reserve%' AND pg_relation_size(oid) > 0"
                return len(connection.execute(f"SELECT FROM pg_class WHERE {full}").fetchall())
        return len(list(self.disk.view.glob("*.reserve-*")))


@pytest.fixture(scope="module", params=["sqlite", "postgresql"])
def shared_service(request, tmp_path_factory):
    with ExitStack() as scope:
        yield Service(request.param, tmp_path_factory.mktemp("full"), scope)


@pytest.fixture
def service(shared_service):
    shared_service.await_reserve()
    yield shared_service
    shared_service.disk.unfill()
    for kind in ("models", "datasets"):
        collection = getattr(shared_service.client, kind)
        for each in list(collection.list()):
            collection.delete(each.id)


def test_uploads_stop_short_of_the_end_and_deleting_gives_the_space_back(service):
    service.disk.fill(leaving=service.room_for_a_few)
    stored, free = [], service.disk.free
    with pytest.raises(DiskFullError, match="disk is full; delete") as refusal:
        stored.extend(service.upload() for _ in count())
    assert (refusal.value.status, len(stored) > 1) == (507, True)
    assert service.disk.free > 2 * MB
    service.client.datasets.delete(stored.pop(0))
    stored.append(service.upload())
    assert service.client.datasets.load(stored[0]).matrices[3].max() > 0.99
    for id in stored:
        service.client.datasets.delete(id)
    assert service.run("prune", "--older-than", "1d").returncode == 0
    assert service.disk.free > free - 7 * MB


def test_a_disk_that_others_fill_is_named_and_a_fit_waits_until_something_is_deleted(service):
    client, iterations = service.client, iterations_lasting(2)
    inputs = client.datasets.upload(counts()), client.graphs.upload(EDGES)
    spare = [service.upload(), service.upload()]
    job = client.jobs.submit(*inputs, **settings_for(max_iter=iterations))
    wait_until(lambda: client.jobs.get(job.id).progress, seconds=180)

    wait_until(lambda: service.disk.fill() or "disk" in str(client.jobs.get(job.id).step))

    readiness = service.readiness()
    assert (readiness.status_code, "disk is full" in readiness.text) == (503, True)
    for write in (service.upload, lambda: client.jobs.submit(*inputs, rank=2)):
        with pytest.raises(DiskFullError, match="disk is full"):
            write()
    for id in spare:
        client.datasets.delete(id)
    job = client.jobs.wait(job, timeout=60)
    assert job.failures == 0
    assert same_bits(client.models.load(job.model, data=False), undisturbed(max_iter=iterations))
    assert service.readiness().status_code == 200


def test_prune_frees_a_full_disk_while_the_service_is_down(service):
    service.upload(), service.upload()
    assert service.command.terminate() == 0
    service.disk.fill()
    pruned = service.run("prune", "--older-than", "0s")
    assert (pruned.returncode, "Traceback" in pruned.stderr) == (0, False), pruned.stderr
    assert "datasets 2" in pruned.stdout
    assert service.disk.free > 2 * DATASET_MB * MB
    service.start()
