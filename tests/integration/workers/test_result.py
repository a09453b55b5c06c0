"""A model that each member of a crew stores a share of. The members are threads."""

from contextlib import closing

import numpy as np
import pytest
from sqlalchemy import select

import rnmf
from rnmf.engine.control import Supervisor
from rnmf_service.store import cache, chunks, factors, queue
from rnmf_service.store.errors import DiskFullError
from rnmf_service.store.models import load_factors
from rnmf_service.store.tables import Chunk, Draft
from rnmf_workers.attempt import Attempt
from rnmf_workers.result import Result, store_share
from rnmf_workers.worker import WorkerProcess
from tests.models import HOURS, dates
from tests.unit.methods.test_crews import GRID, run_members
from tests.workload import same_bits

PARAMS = {"rank": 3, "max_iter": 8}
COUNTS = np.random.default_rng(0).poisson(5, (20, len(HOURS), 35))
DATA = rnmf.Dataset.of(COUNTS, rows=HOURS, columns=dates(35))


@pytest.fixture(autouse=True)
def small_blocks(monkeypatch):
    monkeypatch.setattr(factors, "BLOCK_VALUES", 1)
    monkeypatch.setattr(chunks, "BATCH_BYTES", 2000)


@pytest.fixture
def attempt(each_api):
    each_api.job(dataset=each_api.dataset(DATA), graph=each_api.graph(GRID), params=PARAMS)
    worker = WorkerProcess(each_api.store)
    with each_api.store.write() as session:
        claim = queue.claim_next_job(session, 60)
    with closing(worker.wakeups):
        yield Attempt(worker, claim)


def fit_in_crew(attempt, finish):
    def take_part(mail):
        share = attempt.fit(attempt.load_problem(), mail, Supervisor())
        assert len(share.basis) == len(share.weights) < len(COUNTS) / 2
        if mail.member:
            return store_share(attempt, mail, share)
        result = Result(attempt, mail, share)
        return attempt.retry_transaction(lambda: finish(result), gives_up=lambda: False)

    finished, *_ = (member.result() for member in run_members(3, take_part))
    return finished


def commit(attempt, encoded):
    attempt.change_job(lambda session, job: queue.complete_job(session, job, encoded))
    return encoded.row.id


def models_with_chunks(store):
    with store.read() as session:
        owners = set(session.scalars(select(Chunk.owner).where(Chunk.owner.startswith("model"))))
        return owners, set(session.scalars(select(Draft.owner)))


def test_shares_count_only_once_committed_and_give_the_model_of_a_plain_fit(each_api, attempt):
    encoded = fit_in_crew(attempt, Result.encode)
    assert each_api.client.get("/v1/models").json()["items"] == []
    id, plain = commit(attempt, encoded), rnmf.fit(DATA, GRID, **PARAMS)
    stored = load_factors(each_api.store, id)
    assert same_bits(stored, plain)
    assert stored.names == plain.names != ("0", "1", "2")
    assert stored.metrics | {"seconds": 0} == plain.metrics | {"seconds": 0}
    assert models_with_chunks(each_api.store) == ({id}, set())
    assert each_api.client.delete(f"/v1/jobs/{attempt.job.id}").is_success
    assert each_api.client.delete(f"/v1/models/{id}").is_success
    assert models_with_chunks(each_api.store) == (set(), set())


@pytest.mark.parametrize("is_cancelled", [True, False])
def test_abandoned_shares_go_with_the_job_or_with_its_next_attempt(each_api, attempt, is_cancelled):
    whole = fit_in_crew(attempt, Result.whole_model)
    assert same_bits(whole, rnmf.fit(DATA, GRID, **PARAMS))
    abandoned, drafts = models_with_chunks(each_api.store)
    assert abandoned == drafts != set()
    if is_cancelled:
        each_api.client.post(f"/v1/jobs/{attempt.job.id}/cancel").raise_for_status()
    else:
        attempt.change_job(lambda _, job: queue.requeue_job(job))
        each_api.work()
    kept = {model["id"] for model in each_api.client.get("/v1/models").json()["items"]}
    assert len(kept) == (not is_cancelled)
    assert models_with_chunks(each_api.store) == (kept, set())


def test_a_crew_waits_until_every_member_finds_room(each_api, attempt, monkeypatch):
    put, refusals = chunks.put_draft, {"factors.0": 1, "factors.2": 2}

    def put_if_room(session, batch, hold_job):
        if refusals.get(writer := batch[0]["part"][:9]):
            refusals[writer] -= 1
            raise DiskFullError
        put(session, batch, hold_job)

    monkeypatch.setattr(chunks, "put_draft", put_if_room)
    monkeypatch.setattr("rnmf_workers.attempt.RETRY_SECONDS", 0)
    id = commit(attempt, fit_in_crew(attempt, Result.encode))
    assert not any(refusals.values())
    assert same_bits(load_factors(each_api.store, id), rnmf.fit(DATA, GRID, **PARAMS))


def test_answers_about_one_region_read_that_region(each_api, attempt, monkeypatch):
    monkeypatch.setattr("rnmf_service.http.prepared.FEW_CELLS", 0)
    monkeypatch.setattr("rnmf_service.store.region_arrays.BLOCK_VALUES", len(dates(35)) * 3)
    monkeypatch.setattr(
        "rnmf_service.api.projections.read_apart", lambda call, *given, **_: call(*given)
    )
    id, get, read = commit(attempt, fit_in_crew(attempt, Result.encode)), chunks.get, []
    monkeypatch.setattr(chunks, "get", lambda *given: read.append(given[1:]) or get(*given))
    day = {"matrices": {"7": COUNTS[7, :, :1].tolist()}}
    for verb, path, body in (
        ("GET", "factors?region=7", None),
        ("GET", "cells?region=7", None),
        ("GET", "unusual-days?region=7", None),
        ("POST", "projections", day),
    ):
        for _ in ("prepares it", "is watched"):
            cache.forget(*(owner for owner, _ in read), id)
            read.clear()
            each_api.client.request(verb, f"/v1/models/{id}/{path}", json=body).raise_for_status()
        parts = [part for _, part in read]
        for kind in ("factors", "typical_days", "columns"):
            assert sum(part.startswith(kind) for part in parts) <= 1, (path, parts)


def test_a_lone_workers_large_model_is_written_in_short_transactions_too(each_api):
    inputs = {"dataset": each_api.dataset(DATA), "graph": each_api.graph(GRID)}
    id = each_api.model(**inputs, params=PARAMS)
    assert same_bits(load_factors(each_api.store, id), rnmf.fit(DATA, GRID, **PARAMS))
    assert models_with_chunks(each_api.store) == ({id}, set())
