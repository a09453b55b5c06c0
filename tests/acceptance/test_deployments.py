"""Ordinary production set-ups: Redis over TLS with options, PgBouncer, and a misplaced worker."""

import os
import subprocess
from contextlib import ExitStack, closing

import pytest
import redis

from rnmf_service.jobs.broker import Wakeups
from rnmf_service.jobs.roll_call import UNLISTED
from rnmf_service.settings import Settings
from rnmf_service.store.database import Store
from tests.commands import RNMF, Command, await_ready
from tests.servers import PgBouncer, TlsRedisServer, free_port, wait_until
from tests.workload import Workload

OPTIONS = "db=3&health_check_interval=1&ssl_cert_reqs=CERT_REQUIRED&socket_timeout=0.01"
KEY = "a-key-for-tests"


@pytest.fixture(scope="module")
def tls_redis():
    with TlsRedisServer() as server:
        yield server


def check_worker(environment):
    given = {**os.environ, **{name: str(value) for name, value in environment.items()}}
    return subprocess.run([RNMF, "worker", "--check"], env=given, capture_output=True, text=True)


def test_a_crew_fits_through_pgbouncer_and_tls_beside_a_worker_on_another_database(
    tmp_path, postgres_server, tls_redis
):
    log, stray_log, port = tmp_path / "log", tmp_path / "stray-log", free_port()
    with PgBouncer(postgres_server) as pooler, ExitStack() as scope:
        database = pooler.url(postgres_server.create_database().rpartition("/")[2])
        stray = {"RNMF_DATA_DIR": tmp_path, "RNMF_REDIS_URL": f"{tls_redis.url}&{OPTIONS}"}
        right = {**stray, "RNMF_DATABASE_URL": database, "RNMF_API_KEY": KEY}
        scope.enter_context(Command(["worker"], stray, stray_log))
        wait_until(lambda: "is ready" in stray_log.read_text(), seconds=180)

        scope.enter_context(Command(["serve", "--port", port, "--workers", 2], right, log))
        await_ready(url := f"http://127.0.0.1:{port}")
        wait_until(lambda: log.read_text().count("is ready") == 2, seconds=180)
        # Once it has restarted it is refused from its start, and never says that it is ready.
        wait_until(lambda: stray_log.read_text().count(UNLISTED) == 2)

        store = scope.enter_context(closing(Store(Settings(database_url=database))))
        workload = scope.enter_context(closing(Workload(url, KEY, store)))
        job = workload.ended(workload.submit(workers=2, max_iter=300))

        assert (job.workers_used, job.attempt) == (2, 1)
        assert workload.is_right(job)
        assert check_worker(right).returncode == 0
        refusal = check_worker(stray)
        assert refusal.returncode == 1
        assert "RNMF_DATABASE_URL" in refusal.stderr
    assert stray_log.read_text().count("is ready") == 1
    assert '"level": "error"' not in log.read_text()
    with redis.Redis.from_url(tls_redis.url) as client:
        assert list(client.info("keyspace")) == ["db3"]


@pytest.mark.parametrize(
    ("change", "accepted"),
    [
        (("?", "?protocol=2&decode_responses=True&client_name=rnmf&max_connections=1&"), True),
        (("?", "/5?protocol=3&retry_on_timeout=true&socket_keepalive=true&"), True),
        (("ssl_ca_certs=", "ssl_cert_reqs=CERT_NONE&client_name="), True),
        (("ssl_ca_certs=", "client_name="), False),
        (("p%40ss", "wrong"), False),
    ],
)
def test_readiness_and_wake_ups_agree_on_a_redis_url(tls_redis, caplog, change, accepted):
    with closing(Wakeups(Settings(redis_url=tls_redis.url.replace(*change)))) as wakeups:
        wakeups.send()

        assert wakeups.broker_is_up() == accepted
    assert ("did not take" not in caplog.text) == accepted
    assert "ss/word" not in caplog.text
    with redis.Redis.from_url(tls_redis.url) as client:
        client.flushall()


@pytest.mark.parametrize(
    ("url", "cause"),
    [
        ("redis://:secret@host?health_check=30", "no option health_check"),
        ("redis://:secret@host?ssl_cert_reqs=required", "TLS needs rediss://"),
        ("rediss://:secret@host?ssl_cert_reqs=yes", "required, optional or none"),
        ("redis://:secret@host?db=three", "'db'"),
        ("redis://:secret@host/three", "number"),
        ("redis://:secret/@host", "percent-encode"),
    ],
)
def test_an_unusable_redis_url_is_refused_at_the_start_without_being_shown(url, cause):
    with pytest.raises(ValueError, match=cause) as refusal:
        Settings(redis_url=url)

    assert "secret" not in str(refusal.value)
