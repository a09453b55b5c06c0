"""What reports and pages say of alerts, forecasts and single regions agrees with the counts."""

from datetime import date

import numpy as np
import pytest

import rnmf
from rnmf.report import model_report
from rnmf.report.member_page import member_page
from rnmf.report.outlook import Prepared
from rnmf.report.region_page import region_page
from rnmf.report.subject import Subject
from rnmf.simulation import simulate_till
from tests.markup import Page
from tests.models import HOURS, dates

NAMES = ["Harbour", "Market", "Park", "Station", "Mill", "Docks"]
DAYS = dates(70)


@pytest.fixture(scope="module")
def counts():
    hours, weekend = np.arange(24)[:, None], np.arange(70) % 7 >= 5
    morning = np.exp(-((hours - 8) ** 2) / 6) * np.where(weekend, 0.3, 1)
    night = np.exp(-((hours - 20) ** 2) / 6) * np.where(weekend, 1, 0.5)
    rates = [20 + 300 * (morning if at < 3 else night) + 60 * (morning + night) for at in range(6)]
    cells = np.random.default_rng(0).poisson(rates).astype(float)
    cells[:, :, 30] //= 3
    cells[1, 10:14, 68] *= 4
    cells[1, 5:, 20] = cells[1, :3, 21] = np.nan
    return cells


@pytest.fixture(scope="module")
def model(counts):
    data = rnmf.Dataset.of(dict(zip(NAMES, counts, strict=True)), rows=HOURS, columns=DAYS)
    return rnmf.fit(data, rank=2)


@pytest.fixture(scope="module")
def prepared(model):
    return Prepared.of(model)


@pytest.fixture(scope="module")
def report(model, prepared):
    return model_report(model, prepared=prepared)


def test_it_leads_with_kinds_alerts_and_the_week_ahead(report, counts, model):
    page = Page(report.html())
    opening = page.text[: page.text.index("Kinds of region")]

    assert page.texts("h2")[:4] == [
        "What the model found",
        "Kinds of region",
        "Shifts and alerts",
        "The week ahead",
    ]
    assert "There are 2 kinds of region" in opening
    surge = counts[1, 10:14, 68].sum()
    assert f"a surge in Market, Sat 9 Mar 2024 10:00 to 13:00: {surge:,.0f} counted" in opening
    monday = model.forecast(by="total").row(0, named=True)
    figures = monday["expected"], monday["low"], monday["high"], counts[:, :, 63].sum()
    assert "Mon 11 Mar 2024 {:,.0f} {:,.0f} to {:,.0f} {:,.0f}".format(*figures) in page.text


def test_a_day_that_was_odd_everywhere_is_listed_once_with_its_counts(report, counts):
    text = Page(report.html()).text
    listed = text[text.index("In a single region") : text.index("The patterns")]

    assert listed.count("Wed 31 Jan 2024") == 1
    totals = counts[:, :, 30].sum(axis=1)
    assert any(f"Wed 31 Jan 2024, and 5 more regions {total:,.0f}" in listed for total in totals)


def test_each_link_leads_to_a_card_or_else_to_a_sites_page(report, counts):
    page = Page(report.html())
    cards = {f"#{each['id']}" for each in page.all("article") if "id" in each}

    assert {each["href"] for each in page.all("a")} == cards
    assert len(cards) == 6
    assert f"Its total is {counts[0].sum():,.0f}:" in page.text
    links = {each["href"] for each in Page(report.linking_to("/here/")).all("a")}
    assert links == {f"/here/{at}" for at in range(6)}


def test_a_regions_page_has_its_gaps_alerts_forecast_and_likes(model, prepared, counts):
    page = Page(region_page(Subject(model), 1, prepared).body)

    filled = model.fill("Market")[np.isnan(counts[1])].sum()
    assert f"Sun 21 Jan 2024 05:00 to Mon 22 Jan 2024 02:00 22 {filled:,.0f}" in page.text
    assert f"Surge Sat 9 Mar 2024 10:00 to 13:00 {counts[1, 10:14, 68].sum():,.0f}" in page.text
    assert "Mon 4 Mar 2024 to Sun 10 Mar 2024" in page.text
    assert f"{model.forecast(by='day', region='Market')['expected'][0]:,.0f}" in page.text
    assert set(page.texts("a")[:2]) == {"Harbour", "Park"}
    assert "The counts against the expected band" in page.charts


def test_a_regions_counts_can_be_followed_back_to_the_first_day(model, prepared):
    around, shown = None, []
    while True:
        page = Page(region_page(Subject(model), 0, prepared, around).body)
        shown += [text for text in page.texts("figcaption") if " to " in text]
        links = dict(zip(page.texts("a"), page.all("a"), strict=True))
        if "Earlier" not in links:
            break
        around = date.fromisoformat(links["Earlier"]["href"][8:18])

    assert len(shown) == 10
    assert shown[-1] == "Mon 1 Jan 2024 to Sun 7 Jan 2024"


def test_a_members_page_has_their_segment_and_offers_with_reasons():
    till = rnmf.Dataset.read_till(simulate_till(), row="member", column="item", group="group")
    model = rnmf.fit(till.data, method="mixed", totals=till.totals, membership=till.membership)

    page = Page(member_page(model, 3).body)

    member = model.rows[3]
    assert page.texts("h1") == [f"Member {member}"]
    assert page.texts("strong")[0] == model.segment_members().filter(member=member)["name"].item()
    for offer in model.recommend(member).iter_rows(named=True):
        assert f"{offer['rank']} {offer['name']} {offer['reason']}" in page.text
