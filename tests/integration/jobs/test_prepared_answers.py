"""Answers that a worker prepares and the store keeps, on SQLite and PostgreSQL."""

import json
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import numpy as np
import pytest
from sqlalchemy import func, select

import rnmf
from rnmf.core.errors import LimitError
from rnmf_service.http import waiting
from rnmf_service.jobs.answers import PREPARERS, prepare_answer
from rnmf_service.jobs.broker import Wakeups
from rnmf_service.jobs.reaper import Reaper
from rnmf_service.store import answers, keys, presence, queue
from rnmf_service.store.answers import Question
from rnmf_service.store.chunks import Part
from rnmf_service.store.job_tables import Job, PreparedAnswer
from rnmf_service.store.tables import Chunk, StoredModel
from tests.in_process import SAMPLE_COUNTS
from tests.servers import wait_until


@pytest.fixture
def drawn(monkeypatch):
    """Stand in for the report, and list the thread and the question of each one drawn."""
    calls = []

    def draw(_store, question):
        calls.append((threading.current_thread(), question))
        return Part({"title": "Title", "body": f"drawing {len(calls)}", "lookup": ""}, {})

    monkeypatch.setitem(PREPARERS, "report", draw)
    return calls


@pytest.fixture
def model(each_api):
    return each_api.model(dataset=each_api.dataset(SAMPLE_COUNTS), params={"rank": 2})


@pytest.fixture
def worker_alive(monkeypatch):
    monkeypatch.setattr(presence, "any_of_this_release", lambda _session: True)


def count(store, table, *conditions):
    with store.read() as session:
        return session.scalar(select(func.count()).select_from(table).where(*conditions))


def owners(store):
    with store.read() as session:
        return {owner.partition("_")[0] for owner in session.scalars(select(Chunk.owner))}


def request(store, model, **fields):
    with store.read() as session:
        row = session.get(StoredModel, model)
    return answers.request_answer(store, Question("report", row, **fields))


def claim(store, lease_seconds=60):
    with store.write() as session:
        return queue.claim_next_job(session, lease_seconds)


def test_callers_who_ask_at_once_wait_for_one_drawing_by_a_worker(
    each_api, model, drawn, worker_alive
):
    reader = each_api.client_for(keys.FIRST_PROJECT, read_only=True)
    with ThreadPoolExecutor(4) as pool:
        calls = [pool.submit(reader.get, f"/v1/models/{model}/report") for _ in range(4)]
        wait_until(lambda: each_api.app.extensions["watcher"].waiting == 4)
        assert len(reader.get("/v1/jobs").json()["items"]) == 1
        each_api.work()

    responses = [call.result() for call in calls] + [reader.get(f"/v1/models/{model}/report")]
    assert all("drawing 1" in response.text for response in responses)
    assert [thread for thread, _ in drawn] == [threading.current_thread()]


def test_with_no_worker_the_api_prepares_it_once(each_api, model, drawn):
    with ThreadPoolExecutor(4) as pool:
        responses = list(pool.map(each_api.client.get, [f"/v1/models/{model}/report"] * 4))
    assert all("drawing 1" in response.text for response in responses)
    assert len(drawn) == 1


def test_a_caller_who_has_waited_long_enough_is_told_to_ask_again(
    each_api, model, drawn, worker_alive, monkeypatch
):
    monkeypatch.setattr(waiting, "LEAST_ANSWER_SECONDS", 0)
    each_api.configure(max_wait_seconds=0)
    first = each_api.client.get(f"/v1/models/{model}/report")
    assert (first.status_code, first.headers["Retry-After"]) == (503, "5")
    each_api.work()
    assert "drawing 1" in each_api.client.get(f"/v1/models/{model}/report").text


def test_an_answer_goes_before_waiting_fits_and_takes_none_of_their_room(each_api, model):
    each_api.configure(max_queued_jobs=2)
    dataset = each_api.dataset(SAMPLE_COUNTS)
    each_api.job(dataset=dataset)
    asked = request(each_api.store, model)
    each_api.job(dataset=dataset)
    assert claim(each_api.store).job.id == asked.job


def test_after_a_crash_another_worker_answers_and_the_first_can_keep_nothing(
    each_api, model, drawn
):
    store, today = each_api.store, rnmf.Dataset.of(SAMPLE_COUNTS[:, :, :1])
    asked = request(store, model, data=today)
    lost = claim(store, lease_seconds=-1)
    with closing(Wakeups(store.settings)) as wakeups:
        Reaper(store, wakeups).requeue_expired()
    assert request(store, model, data=today).job == asked.job

    each_api.work()
    with pytest.raises(queue.SupersededError):
        answers.keep_result(store, lost, Part({"body": "stale"}, {}))

    kept = answers.load_result(store, request(store, model, data=today).result)
    assert kept.header["body"] == "drawing 1"
    assert count(store, Chunk, Chunk.owner.startswith("answer_")) == 1
    assert "job" not in owners(store)  # The data that was sent is not kept.


def test_sent_data_reaches_the_worker_and_other_data_is_another_question(
    each_api, model, monkeypatch
):
    def add_up(_store, question):
        return Part({}, {"sums": np.sum(question.data.matrices[:], axis=(1, 2))})

    monkeypatch.setitem(PREPARERS, "report", add_up)
    for counts in (SAMPLE_COUNTS, 2 * SAMPLE_COUNTS):
        request(each_api.store, model, data=rnmf.Dataset.of(counts))
        each_api.work()
        state = request(each_api.store, model, data=rnmf.Dataset.of(counts))
        sums = answers.load_result(each_api.store, state.result).arrays["sums"]
        np.testing.assert_array_equal(sums, counts.sum(axis=(1, 2)))


def test_an_array_by_region_is_read_a_block_at_a_time(each_api, model, monkeypatch):
    whole = np.arange(5 * 2 * 3).reshape(5, 2, 3)
    monkeypatch.setattr("rnmf_service.store.region_arrays.BLOCK_VALUES", 12)
    result = Part({"by_region": {"x": 0, "y": 1}}, {"x": whole, "y": whole.reshape(2, 15)})
    monkeypatch.setitem(PREPARERS, "report", lambda *_: result)
    request(each_api.store, model)
    each_api.work()
    owner = request(each_api.store, model).result
    kept, wide = map(answers.load_result(each_api.store, owner).arrays.get, "xy")
    for region in range(5):
        np.testing.assert_array_equal(kept[region], whole[region])
        np.testing.assert_array_equal(kept[region, [1, 0], [2, 2]], whole[region, [1, 0], [2, 2]])
    np.testing.assert_array_equal(kept[[4, 0, 1], :, :2], whole[[4, 0, 1], :, :2])
    np.testing.assert_array_equal(np.array(kept), whole)
    for span in (slice(0, 6), slice(5, 13), slice(13, 15)):
        np.testing.assert_array_equal(wide[:, span], result.arrays["y"][:, span])
    assert count(each_api.store, Chunk, Chunk.owner == owner) == 1 + 3 + 3


def test_a_refusal_is_kept_and_a_fault_is_not(each_api, model, monkeypatch):
    errors = [ZeroDivisionError("/secret/path"), LimitError("too many cells", "data")]

    def fail(*_):
        raise errors.pop(0)

    monkeypatch.setitem(PREPARERS, "report", fail)
    fault, *refusals = (each_api.client.get(f"/v1/models/{model}/report") for _ in range(3))
    assert (fault.status_code, "secret" in fault.text) == (500, False)
    for problem in (refusal.json() for refusal in refusals):
        assert problem["type"].endswith("limit-exceeded")
        assert (problem["detail"], problem["errors"][0]["field"]) == ("too many cells", "data")


def test_a_caller_learns_that_the_workers_gave_up(each_api, model, worker_alive, monkeypatch):
    monkeypatch.setitem(PREPARERS, "report", lambda *_: 1 / 0)
    with ThreadPoolExecutor(1) as pool:
        call = pool.submit(each_api.client.get, f"/v1/models/{model}/report")
        wait_until(lambda: count(each_api.store, PreparedAnswer))
        each_api.work()
    assert call.result().status_code == 500
    assert "gave up after 5 failed attempts" in call.result().json()["detail"]


def test_deleting_a_model_takes_its_answers_even_those_under_way(
    each_api, model, drawn, worker_alive
):
    store = each_api.store
    request(store, model, arguments={"kept": True})
    each_api.work()
    request(store, model, data=rnmf.Dataset.of([[1]]))
    running = claim(store)
    with ThreadPoolExecutor(1) as pool:
        call = pool.submit(each_api.client.get, f"/v1/models/{model}/report")
        wait_until(lambda: count(store, PreparedAnswer) == 3)
        assert each_api.client.delete(f"/v1/models/{model}").status_code == 204

    assert call.result().status_code == 404
    with pytest.raises(queue.SupersededError):
        prepare_answer(store, running)
    assert (count(store, PreparedAnswer), count(store, Job, Job.is_answer)) == (0, 0)
    assert owners(store) == {"dataset"}


def test_an_answer_about_a_stored_dataset_goes_with_that_dataset(each_api, model, drawn):
    dataset = each_api.dataset([[1]])
    request(each_api.store, model, data=rnmf.Dataset.of([[1]]), dataset=dataset)
    each_api.work()
    assert each_api.client.delete(f"/v1/datasets/{dataset}").status_code == 204
    assert owners(each_api.store) == {"dataset", "model"}


def test_pruning_takes_answers_with_their_model_only(each_api, model, drawn):
    request(each_api.store, model)
    each_api.work()
    pruned = each_api.command("prune", "--json", "--older-than", "0s", "--only", "jobs")
    assert (len(json.loads(pruned)["jobs"]), count(each_api.store, PreparedAnswer)) == (1, 1)
    each_api.command("prune", "--older-than", "0s")
    assert (owners(each_api.store), count(each_api.store, Job)) == (set(), 0)


def test_the_oldest_answers_about_new_data_make_room_but_not_the_models_own(
    each_api, model, drawn, monkeypatch
):
    monkeypatch.setattr(answers, "KEPT_OF_A_KIND", 2)
    asked = []
    for data in (None, *(rnmf.Dataset.of([[value]]) for value in range(4))):
        asked.append(request(each_api.store, model, data=data).job)
        each_api.work()
    kept = [answers.read_state(each_api.store, job) is not None for job in asked]
    assert kept == [True, False, False, True, True]
    assert count(each_api.store, Chunk, Chunk.owner.startswith("answer_")) == 3


def test_another_release_answers_afresh(each_api, model, drawn, monkeypatch):
    each_api.client.get(f"/v1/models/{model}/report")
    monkeypatch.setattr(rnmf, "__version__", "99")
    assert "drawing 2" in each_api.client.get(f"/v1/models/{model}/report").text
