"""Seeded jobs to send to a running service, and the results that they must give."""

import time
from functools import cache

import httpx
import numpy as np

import rnmf
from rnmf.views import UNFINISHED
from rnmf_service.store.job_tables import Job
from rnmf_service.store.models import load_factors
from tests.servers import wait_until

SIDE = 4
EDGES = [(at, at + 1) for at in range(SIDE**2) if (at + 1) % SIDE]
EDGES += [(at, at + SIDE) for at in range(SIDE * (SIDE - 1))]
ENDLESS = 10_000_000
VARIED = ("rank", "alpha", "beta", "loss", "seed", "max_iter")


@cache
def counts():
    """A square of regions, with a few cells missing."""
    rng = np.random.default_rng(0)
    means = rng.gamma(2, size=(48, 4)) @ rng.gamma(2, size=(SIDE**2, 4, 240))
    return np.where(rng.random(means.shape) < 0.02, np.nan, rng.poisson(means)).astype("f4")


def settings_for(**params):
    return {"rank": 40, "tol": 0, "max_iter": 30, **params}


@cache
def undisturbed(method="regional", **params):
    graph = EDGES if method.startswith("regional") else None
    return rnmf.fit(counts(), graph, method, threads=1, **settings_for(**params))


@cache
def seconds_per_iteration(method, loss):
    clock = []
    undisturbed(
        method, loss=loss, max_iter=200, progress=lambda _: clock.append(time.process_time())
    )
    return np.median(np.diff(clock))


def iterations_lasting(seconds, method="regional", loss="frobenius"):
    """About how many iterations one thread runs in this time, on this machine."""
    return round(seconds / seconds_per_iteration(method, loss))


def same_bits(model, other):
    return model.history == other.history and all(
        np.array_equal(model.basis[region], other.basis[region])
        and np.array_equal(model.weights[region], other.weights[region])
        for region in other.regions
    )


class Workload:
    """Submits over HTTP, and watches the database, which stays in view when the API is down."""

    def __init__(self, url, key, store):
        self.store = store
        headers = {"Authorization": f"Bearer {key}"}
        self.http = httpx.Client(base_url=url, headers=headers, timeout=60, trust_env=False)
        matrices = np.where(np.isnan(counts()), None, counts()).tolist()
        self.dataset = self._create("datasets", matrices=matrices)
        self.graph = self._create("graphs", edges=EDGES)

    def close(self):
        self.http.close()

    def submit(self, method="regional", workers=None, **params):
        return self._create(
            "jobs",
            method=method,
            dataset=self.dataset,
            graph=self.graph if method.startswith("regional") else None,
            params=settings_for(**params),
            workers=workers,
        )

    def cancel(self, job_id):
        return self.http.post(f"/v1/jobs/{job_id}/cancel").raise_for_status().json()

    def job(self, job_id):
        with self.store.read() as session:
            return session.get(Job, job_id)

    def when(self, job_id, condition, seconds=60):
        """Give a job as soon as a condition holds for it."""
        return wait_until(lambda: condition(job := self.job(job_id)) and job, seconds)

    def underway(self, job_id):
        return self.when(job_id, lambda job: job.progress and job.workers_used)

    def ended(self, job_id, seconds=60):
        return self.when(job_id, lambda job: job.status not in UNFINISHED, seconds)

    def is_right(self, job):
        """Whether a job gave the very result of the same fit in this process."""
        if job.status != "succeeded":
            return False
        varied = {name: job.params[name] for name in VARIED if name in job.params}
        return same_bits(load_factors(self.store, job.model), undisturbed(job.method, **varied))

    def _create(self, collection, **body):
        response = self.http.post(f"/v1/{collection}", json=body)
        assert response.is_success, response.text
        return response.json()["id"]
