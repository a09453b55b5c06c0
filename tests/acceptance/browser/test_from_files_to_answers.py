"""From raw files to a report, one region's or member's page and a download, with no terminal."""

import json
import re
from datetime import datetime, timedelta

import numpy as np
import polars as pl
import pytest
from playwright.sync_api import expect

from rnmf.simulation import simulate_till
from rnmf_service.server.stack import running_stack
from rnmf_service.settings import Settings
from tests.browser import WORK_MS, TlsProxy, page_faults, sign_in, tab

ZONES = {"11": "Harbour", "12": "Old Town", "13": "Station", "21": "Park", "22": "Mill Lane"}
DAYS = 29


@pytest.fixture
def cluster(tmp_path, postgres_url, redis_url):
    settings = Settings(data_dir=tmp_path / "data", database_url=postgres_url, redis_url=redis_url)
    with running_stack(settings) as stack, TlsProxy(stack.url) as proxy:
        yield proxy.url, stack.key


def write_trips(path, days):
    """An export with day-first dates and a line for each trip: some commute, and some go out."""
    random, lines = np.random.default_rng(days[0]), []
    for day in days:
        for at, zone in enumerate(ZONES):
            hours = [*random.normal(8, 1, 20 + 8 * at), *random.normal(20, 1.2, 60 - 8 * at)]
            began = (datetime(2024, 3, 1) + timedelta(day, hours=hour % 24) for hour in hours)
            lines += [(f"{each:%d/%m/%Y %H:%M:%S}", zone, random.exponential(9)) for each in began]
    pl.DataFrame(lines, ["began", "from", "fare"], orient="row").write_csv(path, separator=";")
    return len(lines)


def write_map(path):
    features = [
        {
            "type": "Feature",
            "properties": {"OBJECTID": at + 1, "code": zone, "title": name},
            "geometry": {
                "type": "Polygon",
                "coordinates": [
                    [
                        [10 + (at + x) / 100, 50 + y / 100]
                        for x, y in ((0, 0), (1, 0), (1, 1), (0, 0))
                    ]
                ],
            },
        }
        for at, (zone, name) in enumerate(ZONES.items())
    ]
    path.write_text(json.dumps({"type": "FeatureCollection", "features": features}))


def press(page, name):
    page.get_by_role("button", name=name, exact=True).click()


def arrive_at(page, heading, check=True, **options):
    expect(page.get_by_role("heading", name=heading, level=1)).to_be_visible(**options)
    assert not check or page_faults(page) == []


def reach_report(page):
    failure = page.get_by_text("The fit failed")
    expect(page.get_by_role("search").or_(failure)).to_be_visible(timeout=WORK_MS)
    expect(failure).to_have_count(0)


def download(page, title, folder):
    page.get_by_text("Download", exact=True).click()
    with page.expect_download(timeout=WORK_MS) as started:
        page.get_by_role("link", name=title).click()
    started.value.save_as(path := folder / started.value.suggested_filename)
    return path


def test_trips_and_a_map_on_postgresql_and_redis_behind_tls(browser, cluster, tmp_path):
    url, key = cluster
    trips = write_trips(tmp_path / "trips.csv", range(DAYS))
    night = write_trips(tmp_path / "night.csv", [DAYS])
    write_map(tmp_path / "zones.geojson")

    with tab(browser, url) as page:
        sign_in(page, key)
        assert [cookie["secure"] for cookie in page.context.cookies()] == [True]
        arrive_at(page, "Find the patterns")
        page.get_by_label("Choose your files").set_input_files(tmp_path / "trips.csv")

        arrive_at(page, "Check the columns")
        expect(page.get_by_label("Where", exact=True)).to_have_value("from")
        expect(page.get_by_label("When", exact=True)).to_have_value("began")
        expect(page.locator("#read")).to_contain_text(f"{trips:,} read, {trips:,} kept")
        page.get_by_label("Time zone").fill("Europe/Berlyn")
        press(page, "Read again")
        expect(page.get_by_label("Time zone")).to_have_accessible_description(
            re.compile("'Europe/Berlyn' is no time zone")
        )
        expect(page.get_by_label("Time zone")).to_be_focused()
        page.get_by_label("Time zone").fill("Europe/Berlin")
        press(page, "Read again")
        press(page, "Continue")

        page.get_by_label("Choose a map").set_input_files(tmp_path / "zones.geojson")
        expect(page.get_by_text("All your 5 places are on the map")).to_be_visible()
        arrive_at(page, "Add a map")
        page.get_by_label("Name", exact=True).fill("Trips in March")
        press(page, "Find the patterns")
        reach_report(page)
        arrive_at(page, "Trips in March")

        page.locator("svg.map a").first.click()
        page.wait_for_url("**/regions/*", timeout=WORK_MS)
        page.get_by_label("Find a region").fill("mill")
        press(page, "Find")
        arrive_at(page, "Mill Lane")
        page.get_by_role("link", name="Back to the report").click()
        regions = json.loads(download(page, "Regions, for a GIS", tmp_path).read_text())["features"]
        assert {each["properties"]["name"] for each in regions} == set(ZONES.values())

        page.get_by_role("link", name="Rename").click()
        arrive_at(page, "Rename patterns")
        page.get_by_role("textbox").first.fill("Going out")
        press(page, "Save names")
        page.get_by_role("link", name="Add new data").click(timeout=WORK_MS)
        page.get_by_label("Choose the new files").set_input_files(tmp_path / "night.csv")
        expect(page.locator("#read")).to_contain_text(f"{trips + night:,}")
        press(page, "Refit")
        reach_report(page)
        expect(page.get_by_text("Going out").first).to_be_visible()

        cells = pl.read_csv(download(page, "Counts and expected values", tmp_path))
        assert (cells["observed"].sum(), cells["column"].max()) == (trips + night, "2024-03-30")
        report = download(page, "Report (HTML)", tmp_path)
        page.goto(report.as_uri())
        arrive_at(page, "Trips in March", check=False)
        expect(page.get_by_text("Going out").first).to_be_visible()


def test_a_till_export_and_its_table_of_names(page, key, tmp_path):
    lines = simulate_till().gather_every(4)
    names = lines.select(name="item").unique(maintain_order=True).with_row_index("sku", 1000)
    lines = lines.join(names, left_on="item", right_on="name", maintain_order="left").drop("item")
    last = pl.col("date") == lines["date"].max()
    lines.filter(~last).write_csv(tmp_path / "till.csv")
    lines.filter(last).write_csv(tmp_path / "night.csv")
    names.write_csv(tmp_path / "products.csv")

    sign_in(page, key)
    chosen = [tmp_path / "products.csv", tmp_path / "till.csv"]
    page.get_by_label("Choose your files").set_input_files(chosen)
    expect(page.get_by_label("A till export")).to_be_checked()
    expect(page.get_by_label("Use products.csv as")).to_have_value("names")
    press(page, "Continue")
    arrive_at(page, "Ready to fit", check=False)
    press(page, "Find the segments")
    reach_report(page)
    arrive_at(page, "till")

    member = lines["member"].drop_nulls()[0]
    page.get_by_label("Find a member").fill(member)
    press(page, "Find")
    arrive_at(page, member)
    page.get_by_role("link", name="Back to the report").click()

    page.get_by_role("link", name="Add new data").click()
    page.get_by_label("Choose the new files").set_input_files(tmp_path / "night.csv")
    expect(page.locator("#read")).to_contain_text(f"{lines['member'].count():,}")
    press(page, "Refit")
    reach_report(page)
    offers = pl.read_csv(download(page, "Ten offers for each member", tmp_path))
    assert set(offers["member"]) == set(lines["member"].drop_nulls())
    assert set(offers["name"]) <= set(names["name"])

    page.get_by_role("link", name="Delete").click()
    arrive_at(page, "Delete this model?")
    press(page, "Delete the model")
    arrive_at(page, "Models")
    expect(page.get_by_role("link", name="Report")).to_have_count(1)
