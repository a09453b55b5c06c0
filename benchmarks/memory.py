"""Each estimate of a job's memory beside the peak of a worker that runs the job. Linux only.

python -m benchmarks.memory [WORD...]   runs the cases whose names hold one of the words.
"""

import multiprocessing
import re
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from contextlib import closing
from itertools import pairwise
from pathlib import Path

import numpy as np
from scipy import sparse

import rnmf
import rnmf_workers.tasks  # noqa: F401 (a worker holds these modules)
from rnmf.fitting.solve import warm_up
from rnmf_service.jobs.submission import plan_job, submit_job
from rnmf_service.server.stack import embedded_settings, migrated_store
from rnmf_service.store.datasets import save_dataset
from rnmf_service.store.graphs import save_graph
from rnmf_service.store.job_tables import Job
from rnmf_service.store.resources import Filing
from rnmf_workers.leader import lead_due_jobs
from rnmf_workers.worker import WorkerProcess

MIB = 2**20


def dense(*shape, missing=0.0):
    rng = np.random.default_rng(0)
    values = rng.integers(1, 9, shape).astype(float)
    values[rng.random(shape, np.float32) < missing] = np.nan
    return rnmf.Dataset.of(values)


def listed(rows, columns, share, absent="zero", regions=1):
    rng = np.random.default_rng(0)
    matrices = [
        sparse.random_array((rows, columns), density=share, format="csr", rng=rng).ceil()
        for _ in range(regions)
    ]
    return rnmf.Dataset.of(matrices, absent=absent)


def unpacked(*arguments):
    return rnmf.Dataset.of(listed(*arguments).matrices[0].toarray())


def held(share, kind="cells"):
    return {"holdout": {"share": share, "kind": kind}}


def shop(members, items, share):
    groups = sparse.csr_array((np.ones(members), (range(members), np.arange(members) % 20)))
    sides = {"totals": dense(20, items), "membership": rnmf.Dataset.of(groups)}
    return {"dataset": listed(members, items, share), **sides}


def alone(make, *arguments, twice=False, **options):
    def inputs():
        data = make(*arguments, **options)
        return {"dataset": data, "validation": data} if twice else {"dataset": data}

    return inputs


CITY, HOLED_CITY = alone(dense, 234, 144, 365), alone(dense, 234, 144, 365, missing=0.5)
SQUARE, BASKETS = alone(dense, 3000, 3000), alone(listed, 2500, 26_000, 0.005)
RATINGS = alone(listed, 20_000, 5000, 0.03, "missing")
AUTO = {"rank": "auto"}
CASES = {
    "tiny": (alone(dense, 4, 6, 8), "regional", AUTO),
    "city": (CITY, "regional", {}),
    "city, auto": (CITY, "regional", AUTO),
    "city, auto weights": (CITY, "regional", {"alpha": "auto"}),
    "city, rank 100": (CITY, "regional", {"rank": 100}),
    "city, classic, rank 100": (CITY, "regional-classic", {"rank": 100}),
    "city, nmf, rank 100": (CITY, "nmf", {"rank": 100}),
    "city, ntf": (CITY, "ntf", {}),
    "city, holdout": (CITY, "regional", held(0.5)),
    "city, validation": (alone(dense, 234, 144, 365, twice=True), "regional", {}),
    "city, half missing": (HOLED_CITY, "regional", {"loss": "kl"}),
    "small regions": (alone(dense, 20_000, 24, 7), "regional", {"rank": 5}),
    "sparse regions": (alone(listed, 144, 365, 0.1, regions=600), "regional", {}),
    "sparse regions, holdout": (alone(listed, 144, 365, 0.1, regions=300), "regional", held(0.1)),
    "large regions": (alone(dense, 4, 2000, 2000), "regional", held(0.1)),
    "square": (SQUARE, "nmf", {}),
    "square, gnmf": (SQUARE, "gnmf", {}),
    "square, holdout": (SQUARE, "nmf", held(0.5)),
    "square, non-zero holdout": (SQUARE, "nmf", held(0.2, "nonzero")),
    "square, half missing": (alone(dense, 3000, 3000, missing=0.5), "nmf", {}),
    "square, validation": (alone(dense, 3000, 3000, twice=True), "nmf", {}),
    "baskets, holdout": (BASKETS, "nmf", held(0.2)),
    "baskets, column holdout": (BASKETS, "nmf", held(0.05, "columns")),
    "baskets, auto": (BASKETS, "nmf", AUTO),
    "baskets, wider, holdout": (alone(listed, 2500, 27_000, 0.005), "nmf", held(0.2)),
    "baskets, validation": (alone(listed, 2500, 3300, 0.005, twice=True), "nmf", {}),
    "baskets, stored densely": (alone(unpacked, 4000, 5000, 0.01), "nmf", {}),
    "baskets, many": (alone(listed, 20_000, 5000, 0.05), "nmf", {}),
    "ratings": (RATINGS, "nmf", {}),
    "ratings, holdout": (RATINGS, "nmf", held(0.2)),
    "ratings, filled": (alone(listed, 3000, 3000, 0.11, "missing"), "nmf", {}),
    "tall, rank 100": (alone(listed, 200_000, 200, 0.01), "nmf", {"rank": 100}),
    "wide, rank 100": (alone(listed, 200, 200_000, 0.01), "nmf", {"rank": 100}),
    "shop": (lambda: shop(50_000, 5000, 0.008), "mixed", AUTO),
    "shop, rank 100": (lambda: shop(50_000, 5000, 0.002), "mixed", {"rank": 100}),
    "shop, holdout": (lambda: shop(20_000, 5000, 0.008), "mixed", held(0.2, "nonzero")),
    "shop, classic": (lambda: shop(50_000, 5000, 0.008), "mixed-classic", {}),
    "shop, nmmf": (lambda: shop(50_000, 5000, 0.008), "nmmf", {}),
}


def status(name):
    return 1024 * int(re.search(rf"{name}:\s*(\d+)", Path("/proc/self/status").read_text())[1])


def queue_case(settings, name):
    make, method, params = CASES[name]
    filing, inputs = Filing("default"), make()
    with migrated_store(settings) as store:
        job = {role: save_dataset(store, filing, data).id for role, data in inputs.items()}
        if method.startswith("regional") or method == "gnmf":
            nodes = inputs["dataset"].axis("columns" if method == "gnmf" else "regions")
            chain = rnmf.Graph.of(list(pairwise(nodes)))
            job["graph"] = save_graph(store, filing, chain).id
        job |= {"method": method, "params": {"rank": 10, "max_iter": 3, **params}}
        return submit_job(store, filing, **job).id, plan_job(store, filing, **job).memory_bytes


def run_case(settings, id):
    """Give what running the job adds to this process at its peak."""
    before = status("VmRSS")
    with migrated_store(settings) as store, closing((worker := WorkerProcess(store)).wakeups):
        lead_due_jobs(worker)
        with store.read() as session:
            job = session.get(Job, id)
    assert job.status == "succeeded", job.error
    return status("VmHWM") - before


def forked(function, *arguments):
    with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as pool:
        return pool.submit(function, *arguments).result()


def measure(name):
    """Give a case's estimate and its peak. The kernels must be loaded."""
    with tempfile.TemporaryDirectory() as folder:
        settings = embedded_settings(Path(folder), checkpoint_seconds=0.01)
        id, estimate = forked(queue_case, settings, name)
        return estimate, status("VmRSS") + forked(run_case, settings, id)


def main():
    forked(warm_up)  # Compiling would leave memory behind.
    warm_up()
    print(f"An idle worker holds {status('VmRSS') / MIB:.0f} MiB.")
    print("| Case | Estimate, MiB | Peak, MiB | Ratio |\n|---|---|---|---|")
    ratios = []
    for name in CASES:
        if not sys.argv[1:] or any(word in name for word in sys.argv[1:]):
            estimate, peak = measure(name)
            ratios.append(estimate / peak)
            figures = f"{estimate / MIB:.0f} | {peak / MIB:.0f} | {ratios[-1]:.2f}"
            print(f"| {name} | {figures} |", flush=True)
    sys.exit(min(ratios) < 1)


if __name__ == "__main__":
    main()
