"""Time each prepared answer over HTTP, at first and again, and what it costs other callers."""

import argparse
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import httpx

import rnmf
from benchmarks.public_data import DEFAULT_FOLDER, REGIONAL_SETS, regional_set
from rnmf_service.server.stack import embedded_settings, running_stack

CALLS = (
    "unusual-days",
    "cells?gaps_only=true",
    "cells?format=parquet",
    "forecast?by=total",
    "forecast?format=json",
    "forecast?format=parquet",
    "alerts",
    "report",
)


def time_call(http, url):
    """Give the call's seconds, and those of the slowest other request meanwhile."""
    with ThreadPoolExecutor(1) as pool:
        call, others = pool.submit(http.get, url), [0.0]
        while not call.done():
            others.append(http.get("/v1/jobs").elapsed.total_seconds())
            time.sleep(0.02)
    return call.result().raise_for_status().elapsed.total_seconds(), max(others)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=DEFAULT_FOLDER)
    parser.add_argument("--sets", nargs="+", choices=REGIONAL_SETS, default=["Manhattan 2019"])
    arguments = parser.parse_args()
    with (
        tempfile.TemporaryDirectory() as folder,
        running_stack(embedded_settings(Path(folder), log_level="WARNING")) as stack,
        rnmf.Client(stack.url, stack.key) as client,
        httpx.Client(
            base_url=stack.url,
            headers={"Authorization": f"Bearer {stack.key}"},
            timeout=600,
            trust_env=False,
        ) as http,
    ):
        for name in arguments.sets:
            data, graph = regional_set(arguments.data, name)
            job = client.jobs.submit(client.datasets.upload(data), client.graphs.upload(graph))
            job = client.jobs.wait(job)
            print(f"\n{name}: {data.shape}, fitted in {job.run_seconds:.2f} s\n")
            print("| Call | First | Again | Slowest other request |\n|---|---|---|---|")
            for call in CALLS:
                url = f"/v1/models/{job.model}/{call}"
                (first, other), (again, more) = time_call(http, url), time_call(http, url)
                print(f"| `{call}` | {first:.3f} s | {again:.3f} s | {max(other, more):.3f} s |")


if __name__ == "__main__":
    main()
