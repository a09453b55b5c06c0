"""Reports say what the model found, for any shape of data, in one inert file."""

from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from scipy import sparse

import rnmf
from rnmf import Dataset, Graph, Model
from rnmf.report import maps, model_report, regions, study_report
from rnmf.report.findings import describe
from rnmf.report.subject import Subject
from rnmf.simulation import simulate_till
from rnmf.studies.results import Row, StudyResult
from tests.markup import HOSTILE, Page
from tests.models import HOURS, ZONES, dates, shop, town


def counts(*shape):
    return np.random.default_rng(0).poisson(5, shape).astype(float)


def fit(data, graph=None, **params):
    return rnmf.fit(data, graph, **{"rank": 1, "max_iter": 3, **params})


def read(model, **options):
    return Page(model_report(model, **options).html())


def measured(model):
    """Give a model of known factors the metrics of a fit."""
    metrics = {"converged": True, "iterations": 2, "relative_error": 0.1, "mae": 1.0}
    return replace(model, metrics=metrics, trace={**model.trace, "iteration": [1, 2]})


def squares(labels, names=None):
    def square(at):
        return [[[at + x, y] for x, y in ((0, 0), (1, 0), (1, 1), (0, 1), (0, 0))]]

    features = [
        {
            "type": "Feature",
            "properties": {"id": label, "name": name},
            "geometry": {"type": "Polygon", "coordinates": square(at)},
        }
        for at, (label, name) in enumerate(zip(labels, names or labels, strict=True))
    ]
    document = {"type": "FeatureCollection", "features": features}
    return Graph.read(document, id_property="id", name_property="name")


def points(labels):
    places = np.linspace(0, 1, len(labels))
    return Graph.read(pl.DataFrame({"id": labels, "lon": places, "lat": places**2}))


@pytest.fixture(scope="module")
def holiday():
    def close_on_the_second_wednesday(counts):
        counts[:, :, 9] //= 4

    graph = squares(ZONES, ["Centre", "Docks", "Old Town"])
    return read(measured(town(close_on_the_second_wednesday)), title="Footfall", graph=graph)


def test_it_leads_with_when_and_where_each_pattern_happens(holiday):
    opening = holiday.text[: holiday.text.index("Kinds of region")]

    assert "3 regions · 24 time slots · 56 days · Mon 1 Jan 2024 to Sun 25 Feb 2024" in opening
    assert "Pattern 0 (weekday mornings) is 69% of the total." in opening
    assert "It peaks at 08:00, and is 5.0 times as strong on weekdays." in opening
    assert "It peaks at 20:00, and is 3.0 times as strong at weekends." in opening
    assert opening.count("It is largest in Centre") == 1
    assert "It is especially typical of Old Town." in opening
    assert "The most unusual day was Wed 10 Jan 2024." in opening
    assert "74% below a typical Wednesday's" in opening


def test_nights_out_are_not_called_as_strong_at_weekends_as_on_weekdays():
    model = town()
    for weights in model.weights.values():
        weights[1] = np.tile([1, 1, 1, 1, 4, 4, 1], 8)

    assert "is 4.0 times as strong on Fridays and Saturdays." in describe(Subject(model), 1)


def test_it_draws_curves_weights_maps_days_and_convergence(holiday):
    assert set(holiday.charts) >= {
        "Pattern 1 by time slot",
        "Pattern 1 by day",
        "A map of Pattern 1",
        "A map of the kinds of region",
        "The latest counts and the forecast",
        "The observed and typical total of each day",
        "The objective after each iteration",
    }
    assert "Old Town: 80% (6,222)" in holiday.texts("title")


def test_a_lone_pattern_is_mapped_by_where_it_is():
    data = {"a": np.full((2, 2), 3.0), "b": np.ones((2, 2))}

    assert {"a: 75% (12)", "b: 25% (4)"} <= set(read(fit(data), graph=squares("ab")).texts("title"))


def test_the_file_needs_nothing_else(holiday):
    addresses = [each[name] for _, each in holiday.elements for name in {"href", "src"} & set(each)]

    assert all(address.startswith(("#", "data:")) for address in addresses)
    assert holiday.is_inert
    assert not holiday.all("script")


def test_an_ordinary_stretch_has_no_day_called_unusual():
    text = read(measured(town())).text

    assert "No day stands far out." in text
    assert "most unusual day was" not in text


def test_segments_are_shown_by_group_with_their_items():
    text = read(measured(shop()).rename(["Bakers", "Gardeners"])).text

    assert "Bakers is 71% of the total. It is led by flour, Dried yeast and salt." in text
    assert "It is led by seeds and twine. It is most typical of group old." in text
    assert "Top items flour Dried yeast salt Bought more than by others flour Dried yeast" in text
    assert "Unusual" not in text


def test_labels_stay_text_in_sentences_tables_charts_and_tips():
    data = Dataset.of(
        dict(zip(HOSTILE, counts(6, 6, 6), strict=True)), rows=HOSTILE, columns=HOSTILE
    )
    model = fit(data, squares(HOSTILE), rank=2).rename(HOSTILE[2:4])

    page = read(model, title=HOSTILE[0])

    assert page.is_inert
    assert page.texts("h1") == [HOSTILE[0]]
    assert set(page.texts("a")) >= set(HOSTILE)
    assert HOSTILE[4] in page.texts("text")
    assert all(
        any(tip.startswith(f"{label}: ") for tip in page.texts("title")) for label in HOSTILE
    )


def test_a_chart_keeps_the_end_of_a_long_label():
    rows = [f"{'long ' * 20}east", "west"]

    assert "long long …ast" in read(fit(Dataset.of(counts(2, 2, 4), rows=rows))).texts("text")


@pytest.mark.parametrize("method", ["regional-classic", "nmf", "ntf", "gnmf"])
def test_each_method_has_a_report_with_maps_only_of_regions(method):
    page = read(
        fit(counts(3, 5, 3), [(0, 1)] if method[0] in "rg" else None, method=method),
        graph=points(range(3)),
    )

    assert f"method={method}" in page.text
    assert ("A map of Pattern 0" in page.charts) == (method != "gnmf")
    assert ("shape by region" in page.text) == (method == "regional-classic")


@pytest.mark.parametrize("method", ["mixed", "nmmf"])
def test_a_fit_to_a_till_lists_every_group(method):
    till = Dataset.read_till(simulate_till(), row="member", column="item", group="group")

    page = read(fit(till.data, method=method, totals=till.totals, membership=till.membership))

    assert set(page.texts("h3")) >= set(till.totals.rows)


@pytest.mark.parametrize(
    ("data", "said"),
    [
        ([[1.0]], "1 row · 1 column"),
        (np.zeros((2, 3, 3)), "It explains nothing."),
        ({"a": counts(4, 3), "b": counts(4, 7)}, "2 regions · 4 rows · 7 columns"),
        (Dataset.of(counts(24, 1), rows=HOURS, columns=dates(1)), "1 day"),
        (Dataset.of(counts(3, 30), columns=dates(210)[::7]), "30 weeks"),
        (Dataset.of(counts(1, 30), rows=["00:00"], columns=dates(210)[::7]), "The next week"),
        (Dataset.of(counts(1, 3), columns=["2024-01-01", "2024-02-01", "2024-03-01"]), "3 months"),
        (Dataset.of(counts(3, 400), columns=dates(400)), "stronger colour is more"),
        (Dataset.of(counts(3, 2), columns=["0001-01-01", "9999-12-31"]), "2 days"),
        (sparse.random_array((50_000, 50_000), density=4e-7, rng=0), "50,000 members"),
    ],
)
def test_data_of_any_shape_has_a_small_report(data, said):
    html = model_report(fit(data)).html()

    assert said in Page(html).text
    assert len(html) < 100_000
    assert "nan" not in Page(html).text.split()


def test_a_high_rank_draws_the_largest_patterns_and_lists_all(monkeypatch):
    monkeypatch.setattr("rnmf.report.subject.MOST_DRAWN", 2)

    page = read(fit(counts(2, 14, 14), rank=12))

    assert [chart for chart in page.charts if chart.endswith("by row")] == [
        "Pattern 0 by row",
        "Pattern 1 by row",
    ]
    assert set(page.texts("td")) >= {f"Pattern {k}" for k in range(2, 12)}


def test_many_regions_become_a_picture_and_the_busiest_can_be_looked_up(monkeypatch):
    monkeypatch.setattr(maps, "MOST_SHAPES", 500)
    monkeypatch.setattr(regions, "MOST_CARDS", 300)
    monkeypatch.setattr(regions, "CARD_BYTES", 20_000)
    data = counts(800, 24, 2) * np.arange(1, 801)[:, None, None]

    html = model_report(fit(Dataset.of(data, rows=HOURS), points(range(800)))).html()

    page = Page(html)
    cards = [each["id"] for each in page.all("article") if "id" in each]
    busiest = np.argsort(-data.sum(axis=(1, 2)), kind="stable")
    assert cards == [f"region-{at}" for at in busiest[:300]]
    assert "It has the 300 busiest." in page.text
    assert "A map of the kinds of region" in page.charts
    assert len(html) < 250_000


def test_it_shows_the_evidence_behind_auto_and_held_out_errors():
    model = fit(counts(2, 6, 20), rank="auto", holdout={"share": 0.2})

    page = read(model)

    assert f'Why "auto" chose rank {model.rank}' in page.text
    assert "Held-out loss by rank" in page.charts
    assert f"Held out {model.metrics['holdout']['rmse']:.3g}" in page.text


def test_a_saved_model_needs_its_data_for_alerts_and_the_forecast_alone(tmp_path):
    model = fit(Dataset.of(counts(2, 24, 21), rows=HOURS, columns=dates(21)))
    model.save(tmp_path / "model")
    model_report(model).save(tmp_path / "new" / "report.html")

    loaded = Model.load(tmp_path / "model")

    saved = (tmp_path / "new" / "report.html").read_text("utf-8")
    assert model_report(loaded.with_data(model.data)).html() == saved
    text = read(loaded).text
    assert "Unusual days" in text
    assert "The week ahead" not in text
    assert "needs the data that the model was fitted to" in text


def test_technical_warnings_come_last():
    model = replace(fit(counts(2, 6, 20), rank=2, max_iter=1), warnings=("Mind the gap.",))

    opening, closing = read(model).text.split("How well it fits")

    for warning in ("Mind the gap.", "The fit had not settled when"):
        assert warning in closing
        assert warning not in opening


@pytest.mark.parametrize(
    ("curve", "said"),
    [
        (np.r_[np.ones(16), np.linspace(90, 100, 24), np.ones(8)], "It runs from 08:00 to 19:30"),
        (np.r_[100, 5, 99, 60, np.ones(44)], "It peaks at 00:00."),
    ],
)
def test_a_plateau_is_no_peak_and_a_ragged_peak_is_one(curve, said):
    rows = [f"{slot // 2:02}:{slot % 2 * 30:02}" for slot in range(48)]

    assert said in read(fit(Dataset.of(np.outer(curve, [1, 2]), rows=rows))).text


def test_a_study_reports_its_choice_baseline_stability_and_failures():
    study = rnmf.study(town().data, params={"rank": [1, 2]}, splits=2, resamples=2)
    failed = Row(label="ntf", method="ntf", params={}, error=HOSTILE[0])
    study = study.model_copy(update={"table": [*study.table, failed]})

    page = Page(study_report(study).html())
    alone = Page(study_report(StudyResult(**study.model_dump())).html())

    for text in (page.text, alone.text):
        assert "Use regional rank=2." in text
        assert "It beats a simple guess." in text
        assert "Its components are stable." in text
        assert f"Failed: {HOSTILE[0]}" in text
    assert {"regional rank=1", "baseline: mean day"} <= set(page.texts("div"))
    assert "Weekend evenings by day" in set(page.charts) - set(alone.charts)
