"""Finding, renaming, downloading and deleting in the pages."""

import logging

import pytest

from rnmf_service.store import keys
from tests.in_process import SAMPLE_COUNTS
from tests.pages import Person


def listed(person):
    return [row["id"] for row in person.page.all("tr") if row]


def links(person, **having):
    return [each["href"] for each in person.page.all("a") if having.items() <= each.items()]


def test_lists_filter_by_part_of_a_name_and_by_status(each_api):
    dataset = each_api.dataset(SAMPLE_COUNTS)
    names = ["Night buses 100%", "Day buses", "night trams"]
    ids = [each_api.job(dataset=dataset, params={"rank": 1}, name=name) for name in names]
    each_api.client.post(f"/v1/jobs/{ids[0]}/cancel")
    person = Person(each_api)

    assert listed(person.open("/ui/jobs?name=NIGHT")) == [ids[2], ids[0]]
    assert listed(person.open("/ui/jobs?name=bus+night")) == [ids[0]]
    assert listed(person.open("/ui/jobs?name=%25")) == [ids[0]]
    assert listed(person.open("/ui/jobs?name=buses&status=queued")) == [ids[1]]


def test_newer_retraces_older(api):
    ids = [api.graph([(0, 1)], tags=["odd"] * (at % 2)) for at in range(14)]
    person = Person(api).open("/ui/graphs?page_size=2&tags=odd")

    def walk(direction):
        pages = [listed(person)]
        while following := links(person, rel=direction):
            pages.append(listed(person.open(following[0])))
        return pages

    older = walk("next")
    assert [id for page in older for id in page] == ids[::-2]
    assert walk("prev") == older[::-1]


def test_a_poll_is_not_logged_and_follows_a_job_out_of_the_filter(api, caplog):
    job, person = api.job(dataset=api.dataset(SAMPLE_COUNTS), params={"rank": 1}), Person(api)
    api.client.post(f"/v1/jobs/{job}/cancel")
    polling = {"X-Poll": job}

    with caplog.at_level(logging.INFO, "rnmf_service"):
        caplog.clear()
        response = person.browser.get("/ui/jobs?status=queued", headers=polling)
        assert not caplog.records

    assert f'id="{job}"' in response.text
    assert job not in Person(api, "other").browser.get("/ui/jobs", headers=polling).text


def test_deleting_names_what_is_in_the_way_and_leaves_no_dead_link(api):
    dataset = api.dataset(SAMPLE_COUNTS)
    model = api.model(dataset=dataset, params={"rank": 1})
    job, person = api.client.get(f"/v1/models/{model}").json()["job"], Person(api)

    assert f"/ui/models/{model}" in links(person.open(f"/ui/datasets/{dataset}/delete"))
    assert person.send().status == 409
    assert Person(api, "other").post(f"/ui/models/{model}/delete").status == 404
    assert Person(api, read_only=True).post(f"/ui/models/{model}/delete").status == 403
    person.post(f"/ui/models/{model}/delete").post(f"/ui/datasets/{dataset}/delete")

    for address in ("/ui/jobs", f"/ui/jobs/{job}"):
        assert {person.open(each).status for each in links(person.open(address))} == {200}


def test_a_jobs_page_repeats_its_datasets_warnings(api):
    lines = [{"member": member, "item": "tea"} for member in ("ann", "bob", None)]
    body = {"lines": lines, "row": "member", "column": "item"}
    dataset = api.client.post("/v1/datasets", json=body).json()
    job = api.job(dataset=dataset["id"], params={"rank": 1})

    assert dataset["report"]["warnings"][0] in Person(api).open(f"/ui/jobs/{job}").page.text


def test_stored_warnings_call_fields_as_the_forms_do(api):
    lines = [{"zone": "a", "at": f"2024-03-01T0{hour}:00:00Z"} for hour in range(4)]
    body = {"lines": lines, "region": "zone", "time": "at", "slot": "1h"}
    dataset = api.client.post("/v1/datasets", json=body).json()["id"]
    job = api.job(dataset=dataset, params={"rank": 1})

    for address in (f"/ui/jobs/{job}", f"/ui/datasets/{dataset}"):
        assert "For local time, give “Time zone”." in Person(api).open(address).page.text


def test_a_refused_name_is_kept_in_the_form(api):
    model = api.model(dataset=api.dataset(SAMPLE_COUNTS), params={"rank": 2})
    person = Person(api).open(f"/ui/models/{model}/names")

    person.send(name=["Commute", "Commute"])
    assert (person.status, person.form["name"]) == (422, ["Commute", "Commute"])

    person.send(name=["Commute", "Leisure"])
    assert api.client.get(f"/v1/models/{model}").json()["component_names"] == ["Commute", "Leisure"]


def test_a_download_is_the_apis_file_and_only_its_projects(api):
    dataset = api.dataset(SAMPLE_COUNTS)
    person = Person(api, read_only=True).open(f"/ui/datasets/{dataset}")
    address = next(each for each in links(person) if "/download/" in each)

    assert person.open(address).text == api.client.get(f"/v1/datasets/{dataset}/download").text
    assert Person(api, "other").open(address).status == 404


@pytest.mark.parametrize("address", ["/ui/nothing", "/ui/jobs/a/b/c", "/ui/sign-out", "/nothing"])
def test_an_unknown_page_is_a_page(api, address):
    response = Person(api).browser.get(address, headers={"Accept": "text/html"})

    assert (response.status_code, "Back to the start" in response.text) == (404, True)
    assert response.headers["Content-Security-Policy"].startswith("default-src 'none'")


@pytest.mark.parametrize("address", ["/", "/ui", "/ui/", "/ui//jobs"])
def test_no_redirect_names_a_scheme(api, address):
    assert api.client_with(None).get(address).headers["Location"].startswith("/ui/")


def test_a_stale_sign_in_form_asks_again_for_another_key(api):
    person, other = Person(api), keys.create_key(api.store, "other")[1]

    person.post("/ui/sign-in", {"csrf_token": "stale", "key": other})
    assert (person.status, "Enter the key again" in person.page.text) == (403, True)

    assert "Project other" in person.send(key=other).page.text
