"""Past one worker: a crew of eight, and data that is larger than any one worker may hold."""

import argparse
import tempfile
import time
from pathlib import Path

import numpy as np
import psutil

import rnmf
from rnmf_service.store.datasets import save_dataset
from rnmf_service.store.graphs import save_graph
from rnmf_service.store.keys import FIRST_PROJECT
from rnmf_service.store.models import load_factors
from rnmf_service.store.resources import Filing
from tests.faults.cluster import Cluster
from tests.workload import same_bits

MIB = 2**20
PARAMS = {"rank": 5, "max_iter": 20, "tol": 0}


def town(side: int) -> tuple[rnmf.Dataset, rnmf.Graph]:
    """A square of regions, each with a year of ten-minute counts."""
    rng = np.random.default_rng(0)
    basis = rng.gamma(2, size=(144, 5))
    counts = np.empty((side**2, 144, 365), np.float32)
    for region in counts:
        region[:] = rng.poisson(basis @ rng.gamma(2, size=(5, 365)))
    edges = [(at, at + 1) for at in range(side**2) if (at + 1) % side]
    edges += [(at, at + side) for at in range(side * (side - 1))]
    return rnmf.Dataset.of(counts), rnmf.Graph.of(edges)


def run(side: int, workers: int, cap_mib: int) -> None:
    data, graph = town(side)
    with (
        tempfile.TemporaryDirectory() as folder,
        Cluster(Path(folder), workers, worker_memory_bytes=cap_mib * MIB) as cluster,
    ):
        request = {
            "dataset": save_dataset(cluster.store, Filing(FIRST_PROJECT), data).id,
            "graph": save_graph(cluster.store, Filing(FIRST_PROJECT), graph).id,
            "params": PARAMS,
            "workers": workers,
        }
        peaks = {psutil.Process(live.worker.pid): 0 for live in cluster.workers()}
        response = cluster.workload.http.post("/v1/jobs", json=request)
        assert response.is_success, response.text
        while not (job := cluster.workload.job(response.json()["id"])).finished_at:
            peaks = {worker: max(peak, worker.memory_info().rss) for worker, peak in peaks.items()}
            time.sleep(0.02)
        assert job.status == "succeeded", job.error
        model = load_factors(cluster.store, job.model)
    print(f"{side**2} regions, {4 * data.cell_count / MIB:,.0f} MiB as float32")
    print(f"crew of {job.workers_used}, {job.attempt} attempt(s), {job.run_seconds:.1f} s")
    print(f"peak memory, capped at {cap_mib} MiB:", *sorted(p // MIB for p in peaks.values()))
    print("bit-identical to one process:", same_bits(model, rnmf.fit(data, graph, **PARAMS)))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--side", type=int, default=72, help="of the square of regions")
    parser.add_argument("--workers", type=int, default=8)
    parser.add_argument("--cap-mib", type=int, default=900, help="each worker's memory")
    run(**vars(parser.parse_args()))
