"""Finding a region or a member, their pages, and the table of regions."""

import io

import polars as pl
import pytest

import rnmf
from rnmf.simulation import simulate_till
from rnmf_service.jobs.answers import PREPARERS
from tests.counts import FIELDS, simulate_lines
from tests.integration.web.test_pages import signed_in
from tests.markup import HOSTILE, Page
from tests.pages import Person

NAMES = ["Old Town", "Old Harbour", HOSTILE[0]]


@pytest.fixture
def model(api):
    places = pl.DataFrame(
        {"id": [*"abc"], "name": NAMES, "lon": [0.0, 0, 0.1], "lat": [0.0, 0.1, 0]}
    )
    files = {"file": ("places.csv", places.write_csv())}
    graph = api.client.post("/v1/graphs", files=files, data={"id_property": "id"}).json()["id"]
    dataset = api.dataset(rnmf.Dataset.read(simulate_lines()[0], **FIELDS))
    return api.model(dataset=dataset, graph=graph, params={"rank": 2})


def links(response):
    return {each["href"] for each in Page(response.text).all("a")}


def test_a_region_is_reached_from_the_map_or_by_its_name(api, model):
    browser, address = signed_in(api), f"/ui/models/{model}/regions/"

    assert {f"{address}{at}" for at in range(3)} <= links(browser.get(f"/ui/models/{model}"))
    for asked, at in [("harb", 1), ("A", 0), ("town old", 0), ("script", 2)]:
        assert browser.get(address, params={"q": asked}).headers["Location"] == f"{address}{at}"
    assert Page(browser.get(address, params={"q": "old"}).text).texts("h1") == [
        "2 regions with “old”"
    ]
    for response in (browser.get(address, params={"q": HOSTILE[1]}), browser.get(f"{address}2")):
        assert response.status_code == 200
        assert Page(response.text).is_inert


def test_its_page_shows_what_the_api_answers_and_nothing_is_prepared_twice(api, model, monkeypatch):
    prepared = []
    for kind, prepare in PREPARERS.items():
        monkeypatch.setitem(
            PREPARERS,
            kind,
            lambda store, asked, run=prepare: prepared.append(asked.kind) or run(store, asked),
        )
    browser = signed_in(api)

    browser.get(f"/ui/models/{model}")
    page = Page(browser.get(f"/ui/models/{model}/regions/1?around=2024-02-14").text)
    worst = api.client.get(f"/v1/models/{model}/alerts").json()["items"][0]
    ahead = api.client.get(f"/v1/models/{model}/forecast?by=day&region=b").json()["items"][0]

    assert page.texts("h1") == ["Old Harbour"]
    assert f"04:00 to 08:00 {worst['observed']:,.0f} {worst['expected']:,.0f}" in page.text
    assert f"Mon 11 Mar 2024 {ahead['expected']:,.0f}" in page.text
    assert sorted(prepared) == ["alerts", "estimates", "forecast", "report"]


def test_a_regions_kind_follows_the_patterns_new_names(api, model):
    person, address = Person(api), f"/ui/models/{model}"
    person.open(f"{address}/regions/1")

    person.post(f"{address}/names", {"name": ["Dawn", "Dusk"]})

    kind = api.client.get(f"/v1/models/{model}/regions").json()["items"][1]["type"]
    assert f"Its kind is {kind}" in person.open(f"{address}/regions/1").page.text


def test_monthly_totals_are_told_in_months_and_offer_only_what_they_have(api):
    lines = [
        {"shop": shop, "month": f"2024-{month:02}-01", "n": 50 + month}
        for shop in "ab"
        for month in range(1, 13)
        if shop == "a" or month not in (4, 5, 6)
    ]
    fields = {"region": "shop", "time": "month", "value": "n", "slot": "1mo", "absent": "missing"}
    dataset = api.dataset(rnmf.Dataset.read(pl.DataFrame(lines), **fields))
    person, address = Person(api), f"/ui/models/{api.model(dataset=dataset, params={'rank': 1})}"

    report = person.open(address).page.text
    region = person.open(f"{address}/regions/1").page.text

    assert "is the only pattern" in report
    assert not any(words in report for words in ("Forecast (CSV)", "Alerts (CSV)", "time slot"))
    assert "April 2024 to June 2024 3" in region


def test_other_projects_and_other_addresses_find_nothing(api, model):
    browser, stranger = signed_in(api), signed_in(api, "other")

    for part in ("regions/", "regions/0"):
        assert stranger.get(f"/ui/models/{model}/{part}").status_code == 404
    for part in ("regions/3", "members/", "members/0"):
        assert browser.get(f"/ui/models/{model}/{part}").status_code == 404
    assert browser.get(f"/ui/models/{model}/regions/0?around=soon").status_code == 200


def test_a_member_is_found_and_offered_what_the_api_offers(api):
    till = rnmf.Dataset.read_till(simulate_till(), row="member", column="item", group="group")
    sides = {"totals": api.dataset(till.totals), "membership": api.dataset(till.membership)}
    model, member = (
        api.model(dataset=api.dataset(till.data), method="mixed", **sides),
        till.data.rows[7],
    )

    found = signed_in(api).get(f"/ui/models/{model}/members/?q={member}", follow_redirects=True)

    offers = api.client.get(f"/v1/models/{model}/recommendations?member={member}").json()["items"]
    assert len(offers) == 10
    assert all(f"{one['name']} {one['reason']}" in Page(found.text).text for one in offers)
    refusal = api.client.get(f"/v1/models/{model}/regions")
    assert (refusal.status_code, "several regions" in refusal.text) == (422, True)


def test_the_table_of_regions_is_the_same_in_every_format(api, model):
    def get(**query):
        return api.client.get(f"/v1/models/{model}/regions", params=query)

    lines, mapped = get().json()["items"], get(format="geojson")

    assert [line["name"] for line in lines] == NAMES
    assert pl.read_parquet(io.BytesIO(get(format="parquet").content)).to_dicts() == lines
    assert [feature["properties"] for feature in mapped.json()["features"]] == lines
    assert mapped.headers["Content-Type"] == "application/geo+json"
    assert get(page_size=2, page_token=2).json() == {"items": lines[2:], "next_page_token": None}
    download = signed_in(api).get(f"/ui/models/{model}/download/map?format=geojson")
    assert download.content == mapped.content
