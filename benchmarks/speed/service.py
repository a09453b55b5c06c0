"""Jobs on real workers: latency, a second worker's gain, and memory."""

import tempfile
import time
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path

import httpx
import psutil

import rnmf
from benchmarks.speed.inputs import city
from benchmarks.speed.timing import Line, peer_iteration, seconds, side_by_side
from rnmf_service.server.stack import embedded_settings, running_stack
from rnmf_service.store.datasets import save_dataset
from rnmf_service.store.graphs import save_graph
from rnmf_service.store.keys import FIRST_PROJECT
from rnmf_service.store.resources import Filing
from tests.faults.cluster import Cluster
from tests.servers import wait_until

MB = 2**20


def stored(store, counts, graph):
    filing = Filing(FIRST_PROJECT)
    dataset = save_dataset(store, filing, rnmf.Dataset.of(counts))
    return {"dataset": dataset.id, "graph": save_graph(store, filing, graph).id}


def run_job(http, inputs, iterations, workers=1, rank=10):
    params = {"rank": rank, "max_iter": iterations, "tol": 0}
    request = {**inputs, "params": params, "workers": workers}
    job = http.post("/v1/jobs", json=request, headers={"Prefer": "wait=300"}, timeout=310).json()
    assert (job["status"], job["workers_used"]) == ("succeeded", workers), job


@contextmanager
def cluster_of(workers, **settings):
    """PostgreSQL, Redis, the API and workers of one thread each."""
    with (
        tempfile.TemporaryDirectory() as folder,
        Cluster(Path(folder), workers, **settings) as made,
    ):
        wait_until(is_at_rest, seconds=300)
        yield made


def is_at_rest():
    """Whether this process's children have finished starting, which takes a core for a while."""

    def cpu_seconds():
        total = 0.0
        for child in psutil.Process().children(recursive=True):
            with suppress(psutil.NoSuchProcess):
                total += sum(child.cpu_times()[:2])
        return total

    before = cpu_seconds()
    time.sleep(1)
    return 0 <= cpu_seconds() - before < 0.2


def job_latency(_):
    with (
        tempfile.TemporaryDirectory() as folder,
        running_stack(embedded_settings(Path(folder), log_level="WARNING")) as stack,
        httpx.Client(base_url=stack.url, trust_env=False) as http,
    ):
        http.headers["Authorization"] = f"Bearer {stack.key}"
        for shape in ((6, 24, 90), (234, 144, 365), (5000, 24, 7)):
            counts, graph = city(*shape)
            job = partial(run_job, http, stored(stack.store, counts, graph), 30)
            fit = partial(rnmf.fit, counts, graph, rank=10, max_iter=30, tol=0)
            job()
            served, alone = side_by_side(partial(seconds, job), partial(seconds, fit))
            work = f"POST to `succeeded`, {' x '.join(map(str, shape))}"
            allowed = f"1.25 x `rnmf.fit` ({1000 * alone:.0f} ms) + 150 ms"
            yield Line(work, served, allowed, 1.25 * alone + 0.15, 1, at_most=True)


def second_worker(_):
    with cluster_of(2) as cluster:
        job = partial(run_job, cluster.workload.http, stored(cluster.store, *city()))
        for rank, target, iterations in ((10, 1.3, 300), (50, 1.6, 100)):
            crews = [partial(job, workers=workers, rank=rank) for workers in (2, 1)]
            for crew in crews * 2:
                crew(1)
            measures = (partial(peer_iteration, crew, iterations) for crew in crews)
            two, one = side_by_side(*measures)
            yield Line(f"Iteration on two workers, rank {rank}", two, "one worker", one, target)


def large_job(_):
    """A second worker's gain and a second thread's, on a square map of 36 x 36 regions."""
    counts, side = city(1296, 96)[0], 36
    right = [(at, at + 1) for at in range(side**2) if (at + 1) % side]
    graph = rnmf.Graph.of([*right, *((at, at + side) for at in range(side**2 - side))])
    with cluster_of(2) as cluster:
        inputs = stored(cluster.store, counts, graph)
        crews = [partial(run_job, cluster.workload.http, inputs, 100, size, 20) for size in (2, 1)]
        two, one = side_by_side(*(partial(seconds, crew) for crew in crews), repeats=3)
    work = "1,296 x 96 x 365, rank 20"
    yield Line(f"POST to `succeeded` on two workers, {work}", two, "one worker", one, 1.7)
    fit = partial(rnmf.fit, rnmf.Dataset.of(counts), graph, rank=20, max_iter=100, tol=0)
    fits = (partial(seconds, partial(fit, threads=threads)) for threads in (2, 1))
    two, one = side_by_side(*fits, repeats=3)
    yield Line(f"A fit on two threads, {work}", two, "one thread", one, 1.9)


def peak_megabytes(cluster, inputs, workers):
    """Run a job, and give each worker's greatest resident memory."""
    peaks = {psutil.Process(live.worker.pid): 0 for live in cluster.workers()}
    request = {**inputs, "params": {"rank": 10, "max_iter": 20, "tol": 0}, "workers": workers}
    response = cluster.workload.http.post("/v1/jobs", json=request)
    assert response.is_success, response.text
    while not (job := cluster.workload.job(response.json()["id"])).finished_at:
        peaks = {worker: max(peak, worker.memory_info().rss) for worker, peak in peaks.items()}
        time.sleep(0.01)
    assert (job.status, job.workers_used) == ("succeeded", workers), job.error
    return job, sorted(peak / MB for peak in peaks.values())


def worker_memory(_):
    for regions in (234, 2340):
        counts, graph = city(regions)
        with cluster_of(2) as cluster:
            peak = peak_megabytes(cluster, stored(cluster.store, counts, graph), workers=2)[1][-1]
        share = counts.nbytes / 2 / MB
        work = f"Peak memory of a worker that holds {share:.0f} MB"
        yield Line(work, peak, "twice that + 400 MB", 2 * share + 400, 1, True, "MB")
