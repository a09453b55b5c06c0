"""The embedded stack: SQLite, a folder as the broker, and processes that `rnmf serve` keeps."""

import os
import signal
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from functools import partial

import numpy as np
import pytest

import rnmf
from rnmf_service.server.stack import embedded_settings
from rnmf_service.store import checkpoints
from rnmf_service.store.database import Store
from rnmf_service.store.datasets import save_dataset
from rnmf_service.store.keys import FIRST_PROJECT, create_key
from rnmf_service.store.presence import live_workers
from rnmf_service.store.resources import Filing
from tests.commands import RNMF, Command, await_ready
from tests.servers import free_port, wait_until
from tests.workload import ENDLESS, Workload, iterations_lasting


@pytest.fixture(scope="module")
def workload(stack):
    with closing(Workload(stack.url, stack.key, stack.store)) as workload:
        yield workload


@pytest.mark.parametrize("threads", [1, 2])
def test_a_job_gives_the_bits_of_a_plain_fit(workload, threads):
    job = workload.ended(workload.submit(workers=2, threads=threads), seconds=180)
    assert job.workers_used == 1
    assert workload.is_right(job)


def test_a_short_job_does_not_wait_for_a_long_one(workload):
    long = workload.submit(max_iter=ENDLESS)
    before = workload.underway(long)
    short = workload.ended(workload.submit())
    after = workload.when(long, lambda job: job.attempt > 1 and job.workers_used)
    workload.cancel(long)
    assert (short.status, after.failures) == ("succeeded", 0)
    assert after.progress["iteration"] > before.progress["iteration"]


@pytest.fixture(scope="module")
def neighbour(stack):
    key = create_key(stack.store, "neighbour")[1]
    with closing(Workload(stack.url, key, stack.store)) as workload:
        yield workload


def test_a_small_job_passes_another_projects_whole_queue(workload, neighbour):
    crowd = [neighbour.submit(max_iter=ENDLESS) for _ in range(30)]
    small = workload.ended(workload.submit())
    started = [job_id for job_id in crowd if neighbour.job(job_id).started_at]
    for job_id in crowd:
        neighbour.cancel(job_id)
    assert workload.is_right(small)
    assert len(started) < 15


@pytest.mark.parametrize("whose", ["neighbour", "workload"])
def test_a_long_job_ends_while_short_ones_keep_coming(workload, whose, request):
    busy, short = request.getfixturevalue(whose), []
    long = workload.submit(max_iter=iterations_lasting(1.5))

    def has_ended():
        short[:] = [job_id for job_id in short if not busy.job(job_id).finished_at]
        short.extend(busy.submit(max_iter=100) for _ in range(4 - len(short)))
        return workload.job(long).finished_at

    wait_until(has_ended, seconds=120)
    for job_id in short:
        busy.cancel(job_id)
    assert workload.is_right(workload.job(long))


def test_a_set_up_shows_its_steps_gives_way_and_can_be_cancelled(stack, workload, neighbour):
    rng = np.random.default_rng(0)
    cells = np.where(rng.random((30_000, 6, 7)) < 0.1, np.nan, rng.poisson(3, (30_000, 6, 7)))
    dataset = save_dataset(stack.store, Filing(FIRST_PROJECT), rnmf.Dataset.of(cells)).id
    created = workload.http.post("/v1/jobs", json={"dataset": dataset, "params": {"rank": 2}})
    large, url = created.json()["id"], created.headers["Location"]
    wait_until(lambda: (workload.http.get(url).json()["step"] or {}).get("total") == 30_000)

    assert neighbour.is_right(neighbour.ended(neighbour.submit()))

    job = workload.when(large, lambda job: job.attempt == 2 and job.step and job.step["total"])
    assert (job.progress, job.failures) == (None, 0)
    workload.cancel(large)
    assert workload.ended(workload.submit()).attempt == 1


def test_an_answer_passes_a_long_fit_and_outlives_its_worker(workload):
    def answering():
        with workload.store.read() as session:
            busy = [live for live in live_workers(session) if live.job not in (None, long)]
        return busy and busy[0]

    model = workload.ended(workload.submit()).model
    long = workload.submit(max_iter=ENDLESS)
    workload.underway(long)
    with ThreadPoolExecutor(1) as pool:
        call = pool.submit(workload.http.get, f"/v1/models/{model}/report", timeout=180)
        first = wait_until(answering, interval=0.005)
        os.kill(first.worker.pid, signal.SIGKILL)
        workload.cancel(long)
    assert "</html>" in call.result().text
    job = workload.job(first.job)
    assert (job.status, job.attempt, job.failures) == ("succeeded", 2, 1)


def test_a_job_survives_the_death_of_its_worker_of_serve_and_of_the_whole_stack(tmp_path):
    port, settings = free_port(), embedded_settings(tmp_path)
    url = f"http://127.0.0.1:{port}"
    environment = {
        "RNMF_DATA_DIR": tmp_path,
        "RNMF_LEASE_SECONDS": 2,
        "RNMF_CHECKPOINT_SECONDS": 0.1,
    }
    with ExitStack() as scope:

        def serve():
            command = Command(["serve", "--port", port], environment, tmp_path / "log")
            return scope.enter_context(command)

        def attempt_has_begun(number):
            return workload.when(job_id, lambda job: job.attempt == number and job.workers_used)

        first = serve()
        await_ready(url)
        store = scope.enter_context(closing(Store(settings)))
        key = settings.key_file.read_text().strip()
        workload = scope.enter_context(closing(Workload(url, key, store)))
        job_id = workload.submit(max_iter=iterations_lasting(2), threads=1)

        wait_until(lambda: checkpoints.load_checkpoint(store, job_id), seconds=180)
        with store.read() as session:
            os.kill(live_workers(session)[0].worker.pid, signal.SIGKILL)
        assert attempt_has_begun(2).failures == 1

        first.process.kill()
        wait_until(lambda: not first.members())
        second = serve()
        assert attempt_has_begun(3).failures == 1

        second.kill()
        third = serve()
        job = workload.ended(job_id)
        assert (job.attempt, job.failures) == (4, 2)
        assert workload.is_right(job)
        assert third.terminate() == 0
        assert third.members() == []


def test_serve_can_start_again_while_its_killed_self_still_finishes_a_request(tmp_path):
    port = free_port()
    url, environment = f"http://127.0.0.1:{port}", {"RNMF_DATA_DIR": tmp_path}
    serve = partial(Command, ["serve", "--port", port, "--workers", 0], environment)
    with serve(tmp_path / "log") as first:
        await_ready(url)
        key = (tmp_path / "api-key").read_text().strip()
        head = f"Host: rnmf\r\nAuthorization: Bearer {key}\r\nContent-Length: 2"
        with socket.create_connection(("127.0.0.1", port), timeout=10) as slow:
            slow.sendall(f"POST /v1/jobs HTTP/1.1\r\n{head}\r\n\r\n{{".encode())
            await_ready(url)
            first.process.kill()
            log = tmp_path / "second.log"
            with serve(log):
                assert wait_until(log.read_text).startswith("Serving")
            slow.sendall(b"}")
            assert slow.recv(12) == b"HTTP/1.1 422"


def test_a_port_in_use_and_a_bad_setting_are_named_without_a_traceback(tmp_path):
    def error_of(*arguments, **environment):
        environment = {**os.environ, "RNMF_DATA_DIR": str(tmp_path), **environment}
        ended = subprocess.run([RNMF, *arguments], env=environment, capture_output=True, text=True)
        assert ended.returncode in (1, 2)
        assert "Traceback" not in ended.stderr
        return ended.stderr

    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert "in use" in error_of("serve", "--port", str(taken.getsockname()[1]))
    assert "RNMF_MAX_FAILURES" in error_of("migrate", RNMF_MAX_FAILURES="many")
    refusal = error_of("migrate", RNMF_REDIS_URL=":secret@127.0.0.1", RNMF_API_KEY="secret key")
    assert "RNMF_REDIS_URL" in refusal
    assert "RNMF_API_KEY" in refusal
    assert "secret" not in refusal


def test_the_command_starts_without_heavy_imports():
    script = "import sys, rnmf_service.cli; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert not {"numba", "numpy", "polars", "sqlalchemy", "celery", "flask"} & set(loaded)
