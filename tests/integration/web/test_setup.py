"""From files to a job with plain forms: suggestions, refusals, and whose files they are."""

import pytest
from sqlalchemy import select, update

from rnmf_service.store import chunks
from rnmf_service.store.tables import Chunk, Draft
from tests.markup import HOSTILE
from tests.pages import Person

COUNTS = "site,when,count\n" + "".join(
    f"{site},0{day}/03/2024 {hour}:00,{hour * day + len(site)}\n"
    for site in ("A", "BB", "CCC")
    for day in range(1, 8)
    for hour in (0, 6, 12, 18)
)
CLEAR = COUNTS.replace("/03/2024", " March 2024")
POINTS = "code,label,lon,lat\nA,Ash Road,10.00,50\nBB,Bay View,10.01,50\nCCC,Cross Lane,10.02,50\n"


def stored(api, collection):
    return api.client.get(f"/v1/{collection}").json()["items"]


def kept_files(api):
    with api.store.read() as session:
        return session.scalars(select(Chunk.part).where(Chunk.owner.startswith("setup"))).all()


def test_a_refusal_stands_beside_its_field_and_nothing_is_sent_twice(each_api):
    person = Person(each_api).choose({"counts.csv": COUNTS})
    assert person.refused == ["date_order"]
    assert "Give “Order of dates” as dmy or mdy" in person.page.text
    assert (person.form["region"], person.form["slot"]) == (["site"], ["6h"])

    person.send(date_order="dmy", holidays="Atlantis")
    assert (person.refused, person.form["date_order"]) == (["holidays"], ["dmy"])
    assert not stored(each_api, "datasets")

    person.send(holidays="").send("continue").send("fit", name="Sites", rank="many")
    assert (person.refused, person.form["name"]) == (["rank"], ["Sites"])

    address = person.address
    person.send("fit", rank="1")
    person.post(address, {"fit": ""})  # A second click.
    (job,), (dataset,) = stored(each_api, "jobs"), stored(each_api, "datasets")
    assert (job["name"], job["dataset"], job["params"]["rank"]) == ("Sites", dataset["id"], 1)
    assert dataset["shape"] == {"regions": 3, "rows": 4, "columns": 7}
    assert (person.address, kept_files(each_api)) == (f"/ui/jobs/{job['id']}", [])
    assert "No worker is running" in person.page.text


def test_a_changed_reading_is_shown_before_it_is_stored(api):
    person = Person(api).choose({"counts.csv": CLEAR})

    person.send("continue", value="")
    assert ("Total 84 " in person.page.text, stored(api, "datasets")) == (True, [])

    columns = person.address
    person.send("continue").open(columns).send(value="count").send("continue")
    assert [each["total"] for each in stored(api, "datasets")] == [3192]

    person.post(f"{columns}/discard")
    assert (stored(api, "datasets"), kept_files(api)) == ([], [])


def test_files_that_come_together_are_sorted_by_what_they_hold(api):
    names = "site,name\nA,Ash\nBB,Bay\nCCC,Cross\n"
    person = Person(api).choose({"points.csv": POINTS, "names.csv": names, "counts.csv": CLEAR})
    assert "Busiest places Cross" in person.page.text

    person.send("continue")
    assert "All your 3 places are on the map" in person.page.text
    assert (person.form["id_property"], person.form["name_property"]) == (["code"], ["label"])

    person.send("fit", id_property="label")
    assert (person.refused, stored(api, "graphs")) == (["file"], [])
    person.send("fit", id_property="code")
    assert stored(api, "jobs")[0]["graph"] == stored(api, "graphs")[0]["id"]


def test_a_table_of_members_groups_goes_into_the_fit(api):
    till = "card,item\n" + "".join(f"{at % 9},i{at % 7}\n" for at in range(80))
    homes = "card,age\n" + "".join(f"{at},{'old' if at % 2 else 'young'}\n" for at in range(9))

    person = Person(api).choose({"till.csv": till, "homes.csv": homes})
    assert "Groups, of 9 members 2" in person.page.text
    person.send("continue").send("fit")

    (job,) = stored(api, "jobs")
    groups = api.client.get(f"/v1/datasets/{job['membership']}").json()
    assert (job["method"], groups["shape"]["rows"], groups["shape"]["columns"]) == ("mixed", 9, 2)


def test_a_table_of_groups_may_lack_members_who_are_numbered_from_zero(api):
    till = "card,item\n" + "".join(f"{at % 9},i{at % 7}\n" for at in range(80))
    homes = "card,age\n" + "".join(f"{at},{'old' if at % 2 else 'young'}\n" for at in range(6))

    Person(api).choose({"till.csv": till, "homes.csv": homes}).send("continue").send("fit")
    api.work()

    (job,) = stored(api, "jobs")
    assert (job["status"], bool(job["membership"])) == ("succeeded", True)


def test_a_till_that_names_no_member_asks_who_bought(api):
    lines = [f"2024-03-0{1 + at % 7},,s{at % 4},i{at % 23}" for at in range(200)]

    person = Person(api).choose({"till.csv": "\n".join(["date,member,store,item", *lines])})

    assert (person.refused, "blank on every line" in person.page.text) == (["row"], True)
    assert "Items 23" in person.send("read", row="store").page.text


def test_a_map_of_other_places_is_refused_in_the_pages_own_words(api):
    others = "code,label,lon,lat\nx,Elm,10.00,50\ny,Fir,10.01,50\nz,Oak,10.02,50\n"

    person = Person(api).choose({"counts.csv": CLEAR, "map.csv": others}).send("continue")
    assert "None of your 3 places" in person.page.text
    assert "Most of your places are not on this map" in person.send("fit").page.text
    assert "/jobs/" in person.send("fit", unmatched="allow").address


def test_a_day_that_one_stray_line_made_is_cut_off_in_plain_view(api):
    trips = [f"z{at % 3},2024-03-{1 + at % 9:02} {at % 24}:{at % 59:02}:07" for at in range(3000)]

    person = Person(api).choose({"t.csv": "\n".join(["zone,at", *trips, "z1,2024-03-10 0:03:00"])})

    assert person.form["end"] == ["2024-03-09"]
    assert "3,001 read, 3,000 kept" in person.page.text

    later = [line.replace("-03-0", "-03-1") for line in trips]
    person.send(files={"later.csv": "\n".join(["zone,at", *later])})
    assert "6,001 read, 6,001 kept" in person.page.text


def test_monthly_totals_are_shown_as_months(api):
    lines = [f"s{at % 3},2024-{1 + at // 3:02}-01,{at % 7}" for at in range(36)]

    person = Person(api).choose({"months.csv": "\n".join(["shop,month,visits", *lines])})

    assert "Months 12" in person.page.text


def test_a_night_that_is_sent_again_is_refused_beside_the_field_that_settles_it(api):
    person = Person(api).choose({"counts.csv": CLEAR}).send("continue").send("fit", rank="1")
    api.work()
    (model,) = stored(api, "models")

    person.open(f"/ui/models/{model['id']}/more").send(files={"again.csv": CLEAR})
    assert person.refused == ["overlap"]
    person.send(overlap="replace").send("continue")

    job, (new, old) = stored(api, "jobs")[0], stored(api, "datasets")
    assert (job["init"], job["name"], job["dataset"]) == (model["id"], "counts", new["id"])
    assert (new["extends"], new["total"]) == (old["id"], old["total"])


@pytest.mark.parametrize("content", ["", "\x00\x01", "just words", "a,b\n", '{"a": 1', POINTS])
def test_a_file_that_is_no_data_gets_a_reason_and_can_be_replaced(api, content):
    person = Person(api).choose({"wrong.csv": content})
    assert (person.status, 'role="alert"' in person.text) == (200, True)

    (key,) = (each["value"] for each in person.page.all("button") if each.get("name") == "remove")
    person.send(remove=key).send(files={"counts.csv": CLEAR})
    assert "84 read, 84 kept" in person.page.text


def test_headers_cells_and_file_names_stay_text(api):
    text = CLEAR.replace("site", HOSTILE[0]).replace("BB", HOSTILE[2])

    person = Person(api).choose({"<b>x.csv": text})
    assert (person.page.is_inert, person.form["region"]) == (True, [HOSTILE[0]])
    assert HOSTILE[2] in person.page.text
    assert person.send("continue").page.is_inert


def test_a_set_up_is_open_only_to_its_projects_writers(api):
    address = Person(api).choose({"counts.csv": CLEAR}).address
    stranger, reader = Person(api, "other"), Person(api, read_only=True)

    assert "counts" in Person(api).page.texts("a")
    assert "counts" not in stranger.page.texts("a") + reader.page.texts("a")
    for page in (address, f"{address}/fit"):
        assert (stranger.open(page).status, stranger.post(page).status) == (404, 404)
        assert (reader.open(page).status, reader.post(page).status) == (403, 403)
    stranger.post(f"{address}/discard")
    assert reader.post("/ui/setups", files={"counts.csv": CLEAR}).status == 403
    forged = Person(api).browser.post("/ui/setups", files={"file": ("counts.csv", CLEAR.encode())})
    assert (forged.status_code, len(kept_files(api))) == (403, 2)


def test_files_that_nobody_fits_are_swept_away(api, monkeypatch):
    monkeypatch.setattr("rnmf_service.store.setups.BATCH_BYTES", 500)
    person = Person(api).choose({"counts.csv": CLEAR})
    assert "84 read, 84 kept" in person.page.text
    with api.store.write() as session:
        session.execute(update(Draft).values(created_at=0))

    chunks.sweep_drafts(api.store)

    assert (kept_files(api), person.open(person.address).status) == ([], 404)
    assert "no longer here" in person.page.text


@pytest.mark.parametrize(("sample", "method"), [("pedestrians", "regional"), ("shop", "mixed")])
def test_a_sample_needs_no_entry(api, sample, method):
    Person(api).post(f"/ui/samples/{sample}").send("continue").send("fit")

    (job,) = stored(api, "jobs")
    assert (job["method"], bool(job["graph"] or job["totals"])) == (method, True)


def test_a_stored_dataset_can_be_fitted_with_a_stored_map_and_is_not_discarded(api):
    dataset, graph = api.dataset({"a": [[1, 2]], "b": [[3, 4]]}), api.graph([("a", "b")])

    person = Person(api).post(f"/ui/datasets/{dataset}/fit")
    person.post(person.address.replace("/fit", "/discard"))
    person.post(f"/ui/datasets/{dataset}/fit").send("fit", map=graph, rank="1")

    assert [(job["dataset"], job["graph"]) for job in stored(api, "jobs")] == [(dataset, graph)]
