"""Past one machine: what crews of up to 16 processes cost, and a model of larger ones."""

import argparse
from collections import Counter
from functools import partial
from types import SimpleNamespace

import numpy as np
from scipy.optimize import nnls

import rnmf
from benchmarks.crew_counts import RANK, barrier_seconds, count_crew, problem_of, random_map
from benchmarks.speed.inputs import city
from benchmarks.speed.service import MB, cluster_of, peak_megabytes, stored
from rnmf.core.loss import Loss
from rnmf.problem import costs
from rnmf_service.store.models import load_factors
from tests.workload import same_bits

CREW_SIZES = (2, 4, 8, 16, 32, 64)
SHARE, WORKERS_PER_SERVER, DELAY = 312, 4, 0.5e-3
"""The share is that of 20,000 regions on 64 workers."""
LOW_RANK = 2
"""Sends as many messages in a tenth of the bytes, which tells their costs apart."""
COLUMNS = {
    "Worker CPU ms": ("workers", "cpu", 1e3),
    "Of that, in Redis calls": ("workers", "mail_cpu", 1e3),
    "MB in and out": ("workers", "bytes", 1 / MB),
    "Commands": ("workers", "commands", 1),
    "Memory MB": ("workers", "memory", 1 / MB),
    "Redis CPU ms": ("servers", "cpu", 1e3),
    "Redis MB": ("servers", "bytes", 1 / MB),
}


def print_line(*cells):
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def print_head(*cells):
    print_line(*cells)
    print("|---" * len(cells) + "|")


def count(size, delay=0.0, rank=RANK, wraps=False):
    return count_crew(SHARE * size, size, -(-size // WORKERS_PER_SERVER), delay, rank, wraps)


def busiest(counts):
    return np.array(
        [
            unit * max(each[name] for each in getattr(counts, who))
            for who, name, unit in COLUMNS.values()
        ]
    )


def print_counts():
    print(f"An iteration on the busiest worker and server, with {SHARE} regions for each worker:")
    print_head("Map", "Workers", "Servers", "Delay ms", *COLUMNS)
    runs = {}
    for shape, delay, sizes in (
        ("square", 0, (1, 2, 4, 16)),
        ("square", DELAY, (2, 4, 16)),
        ("no edge", 0, (4, 16)),
    ):
        for size in sizes:
            counts = runs[shape, delay, size] = count(size, delay, wraps=shape != "square")
            figures = (f"{figure:.1f}" for figure in busiest(counts))
            print_line(shape, size, len(counts.servers), 1000 * delay, *figures)
        growth = busiest(runs[shape, delay, 16]) / busiest(runs[shape, delay, 4]) - 1
        print_line(shape, "4 to 16", "", 1000 * delay, *(f"{each:+.0%}" for each in growth))
    return runs


def print_calibration(runs):
    alone = runs["square", 0, 1].workers[0]["cpu"]
    crews = [counts for (*_, size), counts in runs.items() if size > 1]
    rest = np.mean([each["cpu"] - each["mail_cpu"] for counts in crews for each in counts.workers])
    crews.append(count(4, rank=LOW_RANK))

    def fit(who, clock):
        """Give the prices of a byte and a message that best explain each run's CPU time."""
        lines = []
        for counts in crews:
            total, seconds = sum(counts.workers, Counter()), sum(getattr(counts, who), Counter())
            lines.append(np.divide((total["bytes"], total["messages"]), seconds[clock]))
        return nnls(np.array(lines), np.ones(len(lines)))[0]

    worker, server = fit("workers", "mail_cpu"), fit("servers", "cpu")
    speed = costs.region_work(problem_of(SHARE).data, RANK).sum() / alone
    print_head("Cost", "Measured", "In the model")
    for name, scale, *values in (
        ("Billions of multiply-adds a second", 1e-9, speed, 1 / costs.SECONDS_PER_MULTIPLY_ADD),
        ("A member's other work, over a lone worker's", 1, rest / alone, costs.ROUNDS_COST),
        ("A worker's ns for a byte", 1e9, worker[0], costs.WORKER_SECONDS[0]),
        ("A worker's µs for a message", 1e6, worker[1], costs.WORKER_SECONDS[1]),
        ("A server's ns for a byte", 1e9, server[0], costs.REDIS_SECONDS[0]),
        ("A server's µs for a message", 1e6, server[1], costs.REDIS_SECONDS[1]),
    ):
        print_line(name, *(f"{scale * value:.2f}" for value in values))
    for delay in (0, DELAY):
        times = barrier_seconds(delay), costs.SECONDS_PER_BARRIER + 2 * delay
        print_line(f"ms for a barrier, delay {1e3 * delay}", *(f"{1e3 * t:.2f}" for t in times))
    pair = problem_of(2 * SHARE)
    for delay in (0, DELAY):
        plan = pair.data, pair.region_graph, RANK, Loss.FROBENIUS, 1, 2, 1, delay
        times = runs["square", delay, 2].workers[0]["wall"], costs.iteration_seconds(*plan)
        name = f"ms for an iteration of two workers, delay {1e3 * delay}"
        print_line(name, *(f"{1e3 * t:.2f}" for t in times))


def print_model():
    print("Modelled speed-up over one worker, with one thread each:")
    print_head("Regions", "Rank", "Servers", "Delay ms", *CREW_SIZES, "Crew chosen")
    for regions, rank, networks in (
        (234, 10, [(1, 0)]),
        (2340, 50, [(1, 0), (16, 0)]),
        (20_000, 20, [(1, 0), (16, 0), (16, DELAY), (64, 0), (64, DELAY)]),
    ):
        one = rnmf.Dataset.of(city(64)[0][:1])
        tallies = type(one.tallies)(*(np.repeat(tally, regions) for tally in one.tallies))
        data = SimpleNamespace(
            regions=range(regions),
            rows=one.rows,
            widths=np.repeat(one.widths, regions),
            tallies=tallies,
            absent=one.absent,
        )
        plan = data, random_map(regions, wraps=False), rank, Loss.FROBENIUS, 1
        seconds = partial(costs.iteration_seconds, *plan)
        for servers, delay in networks:
            gains = (f"{seconds(1) / seconds(size, servers, delay):.1f}" for size in CREW_SIZES)
            chosen = costs.useful_crew(*plan, servers)
            print_line(f"{regions:,}", rank, servers, 1000 * delay, *gains, chosen)


def run_capped(regions, workers, cap_mb):
    counts, graph = city(regions)
    with cluster_of(workers, worker_memory_bytes=cap_mb * MB) as cluster:
        job, peaks = peak_megabytes(cluster, stored(cluster.store, counts, graph), workers)
        is_same = same_bits(
            load_factors(cluster.store, job.model), rnmf.fit(counts, graph, **job.params)
        )
    print(f"{regions:,} regions, {counts.nbytes / MB:,.0f} MB as float32")
    print(f"crew of {job.workers_used}, {job.attempt} attempt(s), {job.run_seconds:.1f} s")
    print(f"peak MB, capped at {cap_mb}:", *map(round, peaks))
    print("bit-identical to one process:", is_same)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", nargs="?", choices=["counts", "model", "capped"], default="counts")
    parser.add_argument("--regions", type=int, default=8000, help="of the capped fit")
    parser.add_argument("--workers", type=int, default=8, help="of the capped fit")
    parser.add_argument("--cap-mb", type=int, default=1500, help="each worker's memory in it")
    options = parser.parse_args()
    if options.part == "capped":
        run_capped(options.regions, options.workers, options.cap_mb)
    else:
        if options.part == "counts":
            print_calibration(print_counts())
        print_model()
