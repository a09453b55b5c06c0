"""Time a job from POST to `succeeded` on a warm worker, against the same `rnmf.fit` call."""

import statistics
import tempfile
import time
from pathlib import Path

import httpx
import numpy as np

import rnmf
from rnmf_service.stack import embedded_settings, running_stack
from rnmf_service.store.datasets import save_dataset
from rnmf_service.store.graphs import save_graph
from rnmf_service.store.keys import FIRST_PROJECT
from rnmf_service.store.resources import Filing
from tests.servers import PostgresServer, RedisServer

SHAPES = [(6, 24, 90), (69, 48, 365), (234, 144, 365), (5000, 24, 7)]
PARAMS = {"rank": 5, "max_iter": 30, "tol": 0}
REPEATS = 3


def chain_of_regions(regions, rows, columns):
    rng = np.random.default_rng(0)
    means = rng.gamma(2, size=(rows, 5)) @ rng.gamma(2, size=(regions, 5, columns))
    graph = rnmf.Graph.of((at, at + 1) for at in range(regions - 1))
    return rnmf.Dataset.of(rng.poisson(means).astype(np.float32)), graph


def milliseconds(call, *arguments, **keywords):
    began = time.perf_counter()
    call(*arguments, **keywords)
    return 1000 * (time.perf_counter() - began)


def measure(name, **servers):
    with (
        tempfile.TemporaryDirectory() as folder,
        running_stack(embedded_settings(Path(folder), log_level="WARNING", **servers)) as stack,
        httpx.Client(base_url=stack.url, timeout=300, trust_env=False) as http,
    ):
        http.headers.update({"Authorization": f"Bearer {stack.key}", "Prefer": "wait=300"})

        def job(**inputs):
            answer = http.post("/v1/jobs", json={**inputs, "params": PARAMS}).json()
            assert answer["status"] == "succeeded", answer

        for shape in SHAPES:
            data, graph = chain_of_regions(*shape)
            ids = {
                "dataset": save_dataset(stack.store, Filing(FIRST_PROJECT), data).id,
                "graph": save_graph(stack.store, Filing(FIRST_PROJECT), graph).id,
            }
            first, *pairs = [
                (milliseconds(rnmf.fit, data, graph, **PARAMS), milliseconds(job, **ids))
                for _ in range(1 + REPEATS)
            ]
            fit, served = map(statistics.median, zip(*pairs, strict=True))
            print(
                f"{name:<11}{' x '.join(map(str, shape)):<17}"
                f"{fit:>8.0f}{served:>8.0f}{1.25 * fit + 150:>8.0f}{first[1]:>11.0f}"
            )


def main():
    print("Median milliseconds. A first job also reads its data from the database.")
    print(f"{'Database':<11}{'Shape':<17}{'Fit':>8}{'Job':>8}{'Target':>8}{'First job':>11}")
    measure("SQLite")
    with PostgresServer() as postgres, RedisServer() as redis:
        measure("PostgreSQL", database_url=postgres.create_database(), redis_url=redis.url)


if __name__ == "__main__":
    main()
