"""Fifty clients use the service at once while a long job runs. None may get a 5xx."""

import argparse
import sys
import tempfile
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import httpx
import numpy as np

from rnmf_service.server.stack import embedded_settings, running_stack
from tests.servers import PostgresServer, RedisServer
from tests.workload import ENDLESS, Workload

LINES = "zone,time\n" + "".join(
    f"{zone},2024-05-{day:02d} {hour:02d}:10\n"
    for zone in range(4)
    for day in range(1, 15)
    for hour in range(zone, 24, 2)
)


def visit(stack, long_job, model, deadline):
    """Upload, submit, list, read, cancel and delete until the deadline. Give each answer."""
    answers = []
    headers = {"Authorization": f"Bearer {stack.key}"}
    with httpx.Client(
        base_url=f"{stack.url}/v1", headers=headers, timeout=60, trust_env=False
    ) as http:

        def call(method, url, **arguments):
            response = http.request(method, url, **arguments)
            answers.append((response.status_code, response.elapsed.total_seconds()))
            return response

        while time.monotonic() < deadline:
            fields = {"region": "zone", "time": "time", "slot": "1h", "tags": "crowd"}
            dataset = call("POST", "datasets", files={"file": LINES}, data=fields).json().get("id")
            body = {"dataset": dataset, "params": {"rank": 2, "max_iter": 10}}
            job = call("POST", "jobs", json=body).json().get("id")
            for url in ("jobs", f"jobs/{long_job}", f"models/{model}/factors?region=0", "workers"):
                call("GET", url)
            result = call("POST", f"jobs/{job}/cancel").json().get("model")
            for url in (f"jobs/{job}", result and f"models/{result}", f"datasets/{dataset}"):
                if url:
                    call("DELETE", url)
    return answers


def measure(name, clients, seconds, **changes):
    """Print one line, and say whether all went well."""
    with (
        tempfile.TemporaryDirectory() as folder,
        running_stack(embedded_settings(Path(folder), log_level="WARNING", **changes)) as stack,
        closing(Workload(stack.url, stack.key, stack.store)) as workload,
        ThreadPoolExecutor(clients) as pool,
    ):
        model = workload.ended(workload.submit(), seconds=180).model
        long_job = workload.underway(workload.submit(max_iter=ENDLESS)).id
        began = time.monotonic()
        visits = [
            pool.submit(visit, stack, long_job, model, began + seconds) for _ in range(clients)
        ]
        statuses, times = zip(*(answer for each in visits for answer in each.result()), strict=True)
        rate = len(times) / (time.monotonic() - began)
        failures = workload.cancel(long_job)["failures"]
    median, slow = 1000 * np.percentile(times, [50, 99])
    print(
        f"{name}: {len(times):,} requests, {rate:.0f} a second, median {median:.0f} ms, 99th "
        f"percentile {slow:.0f} ms, statuses {dict(sorted(Counter(statuses).items()))}, "
        f"{failures} failures of the long job"
    )
    return max(statuses) < 500 and not failures


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--clients", type=int, default=50)
    parser.add_argument("--seconds", type=float, default=10)
    size = vars(parser.parse_args())
    embedded = measure("SQLite", **size)
    with PostgresServer() as postgres, RedisServer() as redis:
        servers = {"database_url": postgres.create_database(), "redis_url": redis.url}
        cluster = measure("PostgreSQL", **size, **servers)
    sys.exit(0 if embedded and cluster else 1)


if __name__ == "__main__":
    main()
