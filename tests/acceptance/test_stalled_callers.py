"""Callers who hang up or stall, against a real API with few places for waiting."""

import select
import socket
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import httpx
import pytest

from rnmf_service.server.__main__ import IDLE_CONNECTIONS, WORKING_THREADS
from rnmf_service.server.stack import embedded_settings, running_stack
from rnmf_service.store.keys import create_key
from tests.servers import wait_until

PLACES = 4
UPLOAD = (
    "POST /v1/datasets HTTP/1.1\r\nHost: rnmf\r\nAuthorization: Bearer {key}\r\n"
    "Content-Type: multipart/form-data; boundary=edge\r\nContent-Length: 99999\r\n\r\n"
    '--edge\r\nContent-Disposition: form-data; name="file"; filename="a.csv"\r\n\r\na,b\n1,2\n'
)
STALLS = {
    "in an upload": UPLOAD,
    "in a refused upload": UPLOAD.replace("{key}", "unknown"),
    "in the head": UPLOAD[:40],
}


@pytest.fixture(scope="module")
def api(tmp_path_factory):
    settings = embedded_settings(tmp_path_factory.mktemp("api"), max_waiting_callers=PLACES)
    with running_stack(settings, workers=0) as stack:
        yield stack


@pytest.fixture
def callers():
    with ExitStack() as scope:
        yield scope


def client_of(api, callers, key=None):
    headers = {"Authorization": f"Bearer {key or api.key}"}
    return callers.enter_context(
        httpx.Client(base_url=api.url, headers=headers, timeout=30, trust_env=False)
    )


def send(api, callers, text):
    url = httpx.URL(api.url)
    connection = callers.enter_context(socket.create_connection((url.host, url.port), timeout=30))
    connection.sendall(text.format(key=api.key).encode())
    return connection


def queue_job(http):
    dataset = http.post("/v1/datasets", json={"matrices": [[1, 2], [3, 5]]}).json()["id"]
    return http.post("/v1/jobs", json={"dataset": dataset, "params": {"rank": 1}}).json()["id"]


def await_waiters(http, count):
    wait_until(lambda: f"rnmf_waiting_callers {count}.0" in http.get("/metrics").text, seconds=20)


def take_every_place(api, callers):
    http = client_of(api, callers)
    head = "Host: rnmf\r\nAuthorization: Bearer {key}\r\nPrefer: wait=300\r\n\r\n"
    request = f"GET /v1/jobs/{queue_job(http)} HTTP/1.1\r\n{head}"
    await_waiters(http, 0)
    waiters = [send(api, callers, request) for _ in range(PLACES)]
    await_waiters(http, PLACES)
    return waiters


def test_callers_who_hang_up_free_their_places(api, callers):
    for waiter in take_every_place(api, callers)[1:]:
        waiter.close()
    await_waiters(client_of(api, callers), 1)


def test_one_project_cannot_keep_every_place_from_another(api, callers):
    waiters = take_every_place(api, callers)
    other = client_of(api, callers, create_key(api.store, "other")[1])
    url = f"/v1/jobs/{queue_job(other)}"
    with ThreadPoolExecutor(1) as pool:
        wait = pool.submit(other.get, url, headers={"Prefer": "wait=25"})
        readable, _, _ = select.select(waiters, [], [], 20)
        other.post(f"{url}/cancel")
    assert [waiter.recv(12) for waiter in readable] == [b"HTTP/1.1 200"]
    assert wait.result().json()["status"] == "cancelled"


@pytest.mark.parametrize("stall", STALLS)
def test_stalled_callers_hold_up_nobody(api, callers, stall):
    take_every_place(api, callers)
    for _ in range(WORKING_THREADS + 10):
        send(api, callers, STALLS[stall])
    http = client_of(api, callers)
    assert http.get("/healthz").status_code == 200
    before = http.get("/v1/datasets").json()
    callers.close()
    http = client_of(api, callers)
    wait_until(lambda: not any(api.store.settings.folder("uploads").iterdir()), seconds=20)
    assert http.get("/v1/datasets").json() == before


def test_connections_that_send_nothing_hold_up_nobody(api, callers):
    for _ in range(WORKING_THREADS + PLACES + IDLE_CONNECTIONS + 10):
        send(api, callers, "")
    assert client_of(api, callers).get("/healthz").status_code == 200
