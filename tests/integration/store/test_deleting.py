"""Nothing in use is deleted, and pruning deletes just what it says it will."""

import json

import pytest
from sqlalchemy import func, select, update

from rnmf.core.errors import InputError
from rnmf_service.store.pruning import USERS_FIRST
from rnmf_service.store.tables import Chunk, Tag


def delete(api, collection, id):
    return api.client.delete(f"/v1/{collection}/{id}")


def backdate(api, days):
    with api.store.write() as session:
        for table in USERS_FIRST:
            times = {"created_at", "finished_at"} & set(table.__table__.columns.keys())
            earlier = {name: getattr(table, name) - days * 86_400 for name in times}
            session.execute(update(table).values(earlier))


def prune(api, *options):
    return json.loads(api.command("prune", "--json", "--older-than", "30d", *options))


def test_an_unfinished_job_and_its_inputs_stay_until_it_is_cancelled(each_api):
    dataset, graph = each_api.dataset([[[1, 2]], [[3, 4]]]), each_api.graph([(0, 1)])
    job = each_api.job(dataset=dataset, graph=graph)
    things = [("datasets", dataset), ("graphs", graph), ("jobs", job)]

    refusals = [delete(each_api, *thing) for thing in things]
    each_api.client.post(f"/v1/jobs/{job}/cancel")

    assert all(each.status_code == 409 and job in each.json()["detail"] for each in refusals)
    assert [delete(each_api, *thing).status_code for thing in things * 2] == [204] * 3 + [404] * 3


def test_a_model_outlives_its_job_and_keeps_its_data(each_api):
    dataset = each_api.dataset([[1, 2], [3, 4]])
    model = each_api.model(dataset=dataset, params={"rank": 1})
    refit = each_api.job(dataset=dataset, init=model, params={"rank": 1})

    in_use = delete(each_api, "models", model)
    each_api.work()
    successor = each_api.client.get(f"/v1/jobs/{refit}").json()["model"]

    assert in_use.status_code == 409
    assert delete(each_api, "jobs", refit).is_success
    assert delete(each_api, "models", model).is_success
    assert successor in delete(each_api, "datasets", dataset).json()["detail"]
    assert each_api.client.get(f"/v1/models/{successor}/factors").is_success


def test_pruning_deletes_what_its_dry_run_lists_and_leaves_no_rows(each_api):
    ids = each_api.one_of_each()
    young = prune(each_api)
    backdate(each_api, 31)

    planned = prune(each_api, "--dry-run")
    still_there = each_api.client.get(f"/v1/models/{ids['models']}").is_success

    assert not any(young.values())
    assert still_there
    assert all(id in planned[collection] for collection, id in ids.items())
    assert prune(each_api) == planned
    with each_api.store.read() as session:
        for table in (*USERS_FIRST, Chunk, Tag):
            assert session.scalar(select(func.count()).select_from(table)) == 0


def test_an_age_that_could_be_minutes_or_months_is_refused(api):
    api.dataset([[1]])
    backdate(api, 1)

    with pytest.raises(InputError, match="30min"):
        api.command("prune", "--older-than", "6m")

    assert "datasets 1" in api.command("prune", "--older-than", "6min")


def test_pruning_spares_what_is_unfinished_in_use_or_not_asked_for(api):
    waiting_on, fitted, unused = (api.dataset([[1, 2], [3, 4]]) for _ in range(3))
    theirs = api.dataset([[1]], "other")
    backdate(api, 31)
    api.model(dataset=fitted, params={"rank": 1})
    api.job(dataset=waiting_on)

    assert prune(api, "--only", "graphs") == {"graphs": []}
    assert prune(api, "--project", "other")["datasets"] == [theirs]
    assert prune(api)["datasets"] == [unused]
    backdate(api, 31)
    assert prune(api, "--only", "datasets") == {"datasets": []}
    assert len(prune(api)["jobs"]) == 1
    assert api.client.get("/v1/jobs").json()["items"][0]["status"] == "queued"
