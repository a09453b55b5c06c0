"""Past one machine: data larger than any worker may hold, and a model of larger crews."""

import argparse
from functools import partial

import rnmf
from benchmarks.speed.inputs import city
from benchmarks.speed.service import MB, cluster_of, peak_megabytes, stored
from rnmf.problem import costs
from rnmf_service.store.models import load_factors
from tests.workload import same_bits

CREW_SIZES = (2, 4, 8, 16, 32, 64)


def print_model():
    print("Modelled speed-up over one worker, with one thread each:")
    print("| Regions | Rank |", *(f"{size} |" for size in CREW_SIZES), "Crew chosen |")
    print("|---" * (3 + len(CREW_SIZES)) + "|")
    for regions in (234, 2340):
        counts, graph = city(regions)
        data = rnmf.Dataset.of(counts)
        for rank in (10, 50):
            plan = data, graph.over(data.regions), rank, False, 1
            seconds = partial(costs.iteration_seconds, *plan)
            gains = (f"{seconds(1) / seconds(size):.1f} |" for size in CREW_SIZES)
            print(f"| {regions:,} | {rank} |", *gains, f"{costs.useful_crew(*plan)} |")


def run_capped(regions, workers, cap_mb):
    counts, graph = city(regions)
    with cluster_of(workers, worker_memory_bytes=cap_mb * MB) as cluster:
        job, peaks = peak_megabytes(cluster, stored(cluster.store, counts, graph), workers)
        model = load_factors(cluster.store, job.model)
    print(f"{regions:,} regions, {counts.nbytes / MB:,.0f} MB as float32")
    print(f"crew of {job.workers_used}, {job.attempt} attempt(s), {job.run_seconds:.1f} s")
    print(f"peak MB, capped at {cap_mb}:", *map(round, peaks))
    print("bit-identical to one process:", same_bits(model, rnmf.fit(counts, graph, **job.params)))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--regions", type=int, default=8000)
    parser.add_argument("--workers", type=int, default=8)
    parser.add_argument("--cap-mb", type=int, default=1500, help="each worker's memory")
    print_model()
    run_capped(**vars(parser.parse_args()))
