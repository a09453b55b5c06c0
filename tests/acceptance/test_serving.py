"""What only the real web server can show: slow uploads and waiting callers hold up nobody."""

import socket
import threading
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest

from rnmf_service.server.__main__ import WORKING_THREADS
from tests.servers import wait_until
from tests.workload import ENDLESS

FORM = {"Content-Type": "multipart/form-data; boundary=edge"}


@pytest.fixture
def http(stack):
    headers, limits = {"Authorization": f"Bearer {stack.key}"}, httpx.Limits(max_connections=None)
    with httpx.Client(
        base_url=stack.url, headers=headers, limits=limits, timeout=60, trust_env=False
    ) as client:
        yield client


def part(name, extra=""):
    return f'--edge\r\nContent-Disposition: form-data; name="{name}"{extra}\r\n\r\n'.encode()


def test_an_upload_streams_to_disk_while_other_requests_are_answered(stack, http):
    go_on, folder = threading.Event(), stack.store.settings.folder("uploads")

    def form():
        yield part("row") + b"a\r\n" + part("column") + b"b\r\n"
        yield part("file", '; filename="lines.csv"') + b"a,b\n" + b"x,y\n" * 500_000
        go_on.wait(30)
        yield b"x,z\n\r\n--edge--\r\n"

    with ThreadPoolExecutor(1) as pool:
        upload = pool.submit(http.post, "/v1/datasets", content=form(), headers=FORM)
        wait_until(lambda: any(path.stat().st_size > 2**19 for path in folder.glob("*/*")))
        meanwhile = http.post("/v1/graphs", json={"edges": [[1, 2]]})
        go_on.set()

    assert meanwhile.status_code == 201
    assert upload.result().json()["total"] == 500_001
    assert not any(folder.iterdir())


def test_a_request_that_declares_too_much_is_refused_before_its_body(stack):
    url, size = httpx.URL(stack.url), stack.store.settings.max_upload_bytes + 1
    headers = {
        **FORM,
        "Host": url.host,
        "Authorization": f"Bearer {stack.key}",
        "Content-Length": size,
    }
    head = "".join(f"{name}: {value}\r\n" for name, value in headers.items())

    with socket.create_connection((url.host, url.port), timeout=10) as connection:
        connection.sendall(f"POST /v1/datasets HTTP/1.1\r\n{head}\r\n".encode())

        assert connection.recv(12) == b"HTTP/1.1 413"


def test_more_waiting_callers_than_working_threads_hold_up_nobody(http):
    callers = 2 * WORKING_THREADS
    dataset = http.post("/v1/datasets", json={"matrices": [[1, 2], [3, 5]]}).json()["id"]
    endless = {"dataset": dataset, "params": {"rank": 1, "tol": 0, "max_iter": ENDLESS}}
    url = http.post("/v1/jobs", json=endless).headers["Location"]

    with ThreadPoolExecutor(callers) as pool:
        waits = [pool.submit(http.get, url, headers={"Prefer": "wait=50"}) for _ in range(callers)]
        try:
            wait_until(lambda: f"rnmf_waiting_callers {callers}.0" in http.get("/metrics").text)
        finally:
            http.post(f"{url}/cancel")

    assert {wait.result().json()["status"] for wait in waits} == {"cancelled"}
