"""One worker, two projects: a small job's wait behind 1 and 1,000 jobs, and a long one's share."""

import argparse
import random
import statistics
import sys
import tempfile
import time
from contextlib import ExitStack, closing
from itertools import pairwise
from pathlib import Path

from rnmf_service.server.stack import embedded_settings, running_stack
from rnmf_service.store.keys import create_key
from tests.servers import PostgresServer, RedisServer
from tests.workload import ENDLESS, Workload, iterations_lasting

MOST_RATIO = 2


def time_small_jobs(workload, repeats):
    """Give the seconds from submission to end, of jobs that come at random moments."""
    rng, waits = random.Random(0), []
    for _ in range(repeats):
        time.sleep(rng.uniform(1, 2))
        job = workload.ended(workload.submit(rank=2, max_iter=5))
        assert job.status == "succeeded", job.error
        waits.append(job.finished_at - job.created_at)
    return waits


def watch_long_job(workload, busy, seconds):
    """Give a long job's share of the worker and its longest pause, while short ones keep coming."""
    long, length = workload.submit(max_iter=ENDLESS), iterations_lasting(0.3)
    before, moved, short = workload.underway(long), [time.monotonic()], []
    job = before
    while time.monotonic() < moved[0] + seconds:
        short = [id for id in short if not busy.job(id).finished_at]
        short += [busy.submit(max_iter=length) for _ in range(4 - len(short))]
        earlier, job = job, workload.job(long)
        if job.progress["iteration"] > earlier.progress["iteration"]:
            moved.append(time.monotonic())
        time.sleep(0.05)
    workload.cancel(long)
    for id in short:
        busy.ended(id)
    pauses = [later - sooner for sooner, later in pairwise([*moved, moved[0] + seconds])]
    return (job.run_seconds - before.run_seconds) / seconds, max(pauses)


def main(postgres, jobs, repeats):
    with ExitStack() as scope:
        settings = {"log_level": "WARNING", "worker_threads": 1, "max_queued_jobs": jobs}
        if postgres:
            settings["database_url"] = scope.enter_context(PostgresServer()).url()
            settings["redis_url"] = scope.enter_context(RedisServer()).url
        folder = Path(scope.enter_context(tempfile.TemporaryDirectory()))
        stack = scope.enter_context(running_stack(embedded_settings(folder, **settings)))
        ours, theirs = (
            scope.enter_context(closing(Workload(stack.url, key, stack.store)))
            for key in (stack.key, create_key(stack.store, "neighbour")[1])
        )
        ours.ended(ours.submit(), seconds=300)
        for whose, busy in (("another project's", theirs), ("its own project's", ours)):
            share, pause = watch_long_job(ours, busy, seconds=8)
            print(f"A long job among {whose} short ones: {share:.0%} of the time, ", end="")
            print(f"and its longest pause {pause:.1f} s", flush=True)
        medians = []
        for queued, more in ((1, 1), (jobs, jobs - 1)):
            for _ in range(more):
                theirs.submit(max_iter=ENDLESS)
            waits = time_small_jobs(ours, repeats)
            medians.append(statistics.median(waits))
            print(f"A small job behind {queued:,}: median {medians[-1]:.2f} s, ", end="")
            print(f"longest {max(waits):.2f} s", flush=True)
    print(f"Ratio {medians[1] / medians[0]:.2f}, which may be at most {MOST_RATIO}")
    return medians[1] > MOST_RATIO * medians[0]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--postgres", action="store_true", help="with Redis, in place of SQLite")
    parser.add_argument("--jobs", type=int, default=1000)
    parser.add_argument("--repeats", type=int, default=9)
    sys.exit(main(**vars(parser.parse_args())))
