"""Time the list of jobs with 1,000 and with 100,000 stored, on SQLite and PostgreSQL."""

import statistics
import tempfile
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path

from sqlalchemy import insert

from rnmf.params import RegionalParams
from rnmf_service.store.job_tables import Job
from rnmf_service.store.tables import Tag
from tests.in_process import emptied, migrated_app
from tests.servers import PostgresServer

SIZES = (1000, 100_000)
PAGE = 50
REPEATS = 40
# Each matches a full page at both sizes. The rare ones match only the oldest jobs.
QUERIES = [
    "",
    "page_token={middle}",
    "status=succeeded",
    "status=failed",
    "name=nightly",
    "name=rare",
    "tags=common",
    "tags=rare",
    "tags=rare,common",
    "tags=common,rare",
    "name=rare&status=failed",
    "tags=common&status=succeeded",
    "tags=common&status=failed",
]


def add_jobs(store, numbers):
    same = {"project": "default", "dataset": "dataset_0", "method": "regional"}
    same["params"] = RegionalParams().model_dump()
    rare = {"name": "rare", "status": "failed", "tags": ["common", "rare"]}
    usual = {"name": "nightly", "status": "succeeded", "tags": ["common"]}
    jobs = [{"id": f"job_{n:026x}", **same, **(rare if n < 2 * PAGE else usual)} for n in numbers]
    tags = [
        {"project": "default", "noun": "job", "tag": tag, "resource": job["id"]}
        for job in jobs
        for tag in job["tags"]
    ]
    for table, rows in ((Job, jobs), (Tag, tags)):
        with store.write() as session:
            session.connection().execute(insert(table), rows)


@contextmanager
def client_of(size, url):
    with (
        tempfile.TemporaryDirectory() as folder,
        migrated_app(Path(folder), url) as app,
        emptied(app) as api,
    ):
        add_jobs(api.store, range(size))
        if url:  # Autovacuum would have, had the jobs come one by one.
            with api.store.write() as session:
                session.connection().exec_driver_sql("ANALYZE")
        yield api.client


def milliseconds(client, size, query):
    url = f"/v1/jobs?page_size={PAGE}&{query.format(middle=f'job_{size // 2:026x}')}"
    began = time.perf_counter()
    response = client.get(url)
    seconds = time.perf_counter() - began
    assert len(response.json()["items"]) == PAGE
    return 1000 * seconds


def measure(database, new_url):
    """Ask the two sizes in turn, so that a change in the machine's load affects both."""
    with ExitStack() as scope:
        clients = {size: scope.enter_context(client_of(size, new_url())) for size in SIZES}
        for query in QUERIES:
            pairs = [[milliseconds(clients[n], n, query) for n in SIZES] for _ in range(REPEATS)]
            few, many = map(statistics.median, zip(*pairs, strict=True))
            print(f"{database:<11}{query or 'all':<30}{few:>8.2f}{many:>12.2f}{many / few:>8.2f}")


def main():
    print(f"{'Database':<11}{'Query':<30}{'1,000 ms':>8}{'100,000 ms':>12}{'Ratio':>8}")
    measure("SQLite", lambda: None)
    with PostgresServer() as server:
        measure("PostgreSQL", server.create_database)


if __name__ == "__main__":
    main()
