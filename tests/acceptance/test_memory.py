"""Nothing that one caller sends, asks for or fits takes the memory that others need."""

import io
import os
import signal
import threading
import zipfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress
from dataclasses import replace
from types import SimpleNamespace

import httpx
import numpy as np
import polars as pl
import psutil
import pytest

import rnmf
from rnmf_service.settings import Settings
from rnmf_service.store.database import Store
from rnmf_service.store.datasets import save_dataset
from rnmf_service.store.resources import Filing
from tests.commands import Command, await_ready
from tests.servers import free_port, wait_until

MIB = 2**20
KEY = "a-key-for-tests"
UPLOAD_MIB, WORKER_MIB = 400, 700
LINES = {"row": "a", "column": "b"}


@pytest.fixture(scope="module")
def service(tmp_path_factory):
    folder, temporary = tmp_path_factory.mktemp("data"), tmp_path_factory.mktemp("temporary")
    environment = {
        "TMPDIR": temporary,
        "RNMF_DATA_DIR": folder,
        "RNMF_API_KEY": KEY,
        "RNMF_UPLOAD_MEMORY_BYTES": UPLOAD_MIB * MIB,
        "RNMF_WORKER_MEMORY_BYTES": WORKER_MIB * MIB,
    }
    url = f"http://127.0.0.1:{(port := free_port())}"
    headers = {"Authorization": f"Bearer {KEY}"}
    with (
        Command(["serve", "--port", port], environment, folder / "log") as command,
        httpx.Client(base_url=url, headers=headers, timeout=180, trust_env=False) as http,
        closing(Store(Settings(data_dir=folder))) as store,
    ):
        await_ready(url)
        yield SimpleNamespace(**locals())


def running(service, module):
    """The living processes that run a module, the newest last."""
    found = []
    for process in psutil.Process(service.command.process.pid).children(recursive=True):
        with suppress(psutil.Error):
            found += [process] * (module in process.cmdline())
    return sorted(found, key=psutil.Process.create_time)


@contextmanager
def growth_of_the_api(service):
    """Give an object whose `mib` is the most that the API's process has grown by."""
    api, done = running(service, "rnmf_service.server")[-1], threading.Event()
    before, growth = api.memory_info().rss, SimpleNamespace(mib=0)

    def watch():
        while not done.wait(0.005):
            growth.mib = max(growth.mib, (api.memory_info().rss - before) / MIB)

    with ThreadPoolExecutor(1) as pool:
        watching = pool.submit(watch)
        try:
            yield growth
        finally:
            done.set()
        watching.result()


def repeated_lines(count):
    file = io.BytesIO()
    lines = pl.select(a=pl.repeat("x", count), b=pl.repeat("y", count))
    lines.write_parquet(file, row_group_size=count)
    return {"file": ("lines.parquet", file.getvalue())}


def upload_small(service):
    return service.http.post("/v1/datasets", json={"matrices": [[1, 2], [3, 5]]})


@pytest.mark.parametrize("format", ["csv", "parquet", "npz"])
def test_a_download_is_streamed(service, format):
    counts = np.broadcast_to(np.arange(365.0) % 7, (234, 144, 365))
    id = save_dataset(service.store, Filing("default"), rnmf.Dataset.of(counts)).id

    with growth_of_the_api(service) as growth:
        response = service.http.get(f"/v1/datasets/{id}/download?format={format}")

    file = io.BytesIO(response.content)
    if format == "npz":
        values = np.load(file)["values"]
    else:
        values = getattr(pl, f"read_{format}")(file, columns=["value"])["value"].to_numpy()
    assert np.array_equal(values.reshape(counts.shape), counts)
    assert response.headers["Transfer-Encoding"] == "chunked"
    assert growth.mib < 200


def test_small_files_that_hold_much_are_refused_and_others_are_served_meanwhile(service):
    np.savez_compressed(packed := io.BytesIO(), values=np.ones((12_000, 10_000), np.uint8))
    files = {"file": ("ones.npz", packed.getvalue())}
    assert packed.tell() < 200_000
    nested = b'{"lines":[' + b"{}," * 12_000_000 + b"{}]}"
    post, json = service.http.post, {"Content-Type": "application/json"}

    with growth_of_the_api(service) as growth, ThreadPoolExecutor(3) as pool:
        large = [pool.submit(post, "/v1/datasets", files=files) for _ in range(2)]
        large.append(pool.submit(post, "/v1/datasets", content=nested, headers=json))
        small = upload_small(service)
        refusals = [each.result() for each in large]

    assert small.status_code == 201
    assert [refusal.status_code for refusal in refusals] == [422] * 3
    assert all(f"{UPLOAD_MIB} MiB" in refusal.json()["detail"] for refusal in refusals[:2])
    assert growth.mib < 50
    assert upload_small(service).status_code == 201


def test_the_limit_on_lines_follows_the_memory_that_an_upload_may_take(service):
    refusal = service.http.post("/v1/datasets", files=repeated_lines(20_000_000), data=LINES)
    assert refusal.status_code == 422
    assert f"the limit is {UPLOAD_MIB * MIB // 100:,}" in refusal.json()["detail"]


def test_an_upload_that_outgrows_a_small_turn_is_stored_once(service):
    files, data = repeated_lines(1_500_000), {**LINES, "name": "twin"}

    with ThreadPoolExecutor(2) as pool:
        twins = [
            pool.submit(service.http.post, "/v1/datasets", files=files, data=data) for _ in "ab"
        ]

    assert [twin.result().json()["total"] for twin in twins] == [1_500_000] * 2
    assert len(service.http.get("/v1/datasets?name=twin").json()["items"]) == 2


def test_a_job_past_its_workers_memory_fails_alone_with_that_reason(service):
    def submit(dataset):
        body = {"dataset": dataset, "method": "nmf", "params": {"rank": 1, "threads": 1}}
        return service.http.post("/v1/jobs", json=body).raise_for_status().json()["id"]

    def ended(id):
        return service.http.get(f"/v1/jobs/{id}", headers={"Prefer": "wait=170"}).json()

    # No estimate is too low on purpose, so the job is made heavier than its tallies say.
    honest = rnmf.Dataset.of(np.broadcast_to(np.float32(np.nan), (12, 2000, 2000)))
    tallies = honest.tallies._replace(missing=np.zeros(12, int), nonzero=np.ones(12, int))
    heavy = replace(honest, tallies=tallies._replace(total=np.ones(12)))
    heavy = submit(save_dataset(service.store, Filing("default"), heavy).id)
    light = submit(upload_small(service).json()["id"])

    failed, other = ended(heavy), ended(light)

    assert (failed["status"], failed["failures"]) == ("failed", 0)
    assert f"more than the {WORKER_MIB} MiB of memory" in failed["error"]
    assert (other["status"], other["failures"]) == ("succeeded", 0)


def is_alive(process):
    with suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


def test_a_killed_api_leaves_no_copy_of_an_upload(service):
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("purchases.csv", "a,b\n" + "member,item\n" * 4_000_000)
    uploads, files = service.folder / "uploads", {"file": ("till.zip", packed.getvalue())}

    with ThreadPoolExecutor(1) as pool:
        upload = pool.submit(service.http.post, "/v1/datasets", files=files, data=LINES)
        wait_until(lambda: any(uploads.glob("*/*/copy")), interval=0.002)
        readers = running(service, "rnmf_service.server.reader")
        os.kill(running(service, "rnmf_service.server")[-1].pid, signal.SIGKILL)

    assert isinstance(upload.exception(), httpx.TransportError)
    await_ready(service.url)
    assert not any(uploads.iterdir())
    assert not any(service.temporary.glob("rnmf*"))
    wait_until(lambda: not any(map(is_alive, readers)))
