from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from scipy import sparse

from rnmf import Dataset, InputError, Model
from tests.models import HOURS, ZONES, dates, model_of, shop, town

RECIPE = {"region": ["zone"], "time": ["at"], "slot": "1h", "value": "trips", "absent": "zero"}
TILL = {"row": ["card"], "column": ["product"], "min_row_total": 50}


def day_of(model, region, weights):
    return model.basis[region] @ weights


def lines_of(day, zone, counts):
    return [
        {"zone": zone, "at": f"{day} {hour}", "trips": count}
        for hour, count in zip(HOURS, counts.tolist(), strict=True)
    ]


@pytest.mark.parametrize("loss", ["kl", "frobenius"])
@pytest.mark.parametrize("store", [np.asarray, sparse.csr_array])
def test_a_new_day_gets_the_weights_that_made_it_despite_a_gap(loss, store):
    model = town(loss=loss)
    day = day_of(model, 2, [[700.0], [300]])
    whole, day[8] = day.copy(), np.nan
    projection = model.project(store(day), region=2)
    np.testing.assert_allclose(projection.weights[2], [[700], [300]], rtol=1e-2)
    np.testing.assert_allclose(projection.reconstruct(), whole, rtol=1e-2)


def test_fitted_days_score_the_same_when_projected():
    model = town()
    projected = model.project(model.data).scores
    assert_frame_equal(projected, model.unusual_days(None).sort("column"))
    alone = model.project(model.data, region="007").scores
    assert_frame_equal(alone, model.unusual_days(None, region="007").sort("column"))


def test_raw_lines_are_read_by_the_recipe_and_unknown_labels_named(tmp_path):
    model = town(about={"recipe": RECIPE | {"end": "2024-02-25"}})
    monday = np.random.default_rng(1).poisson(day_of(model, 10, [4000, 800]))
    lines = [
        *lines_of("2024-03-04", "10", monday),
        *lines_of("2024-03-05", "10", monday // 4),
        {"zone": "7", "at": "2024-03-04 08:00", "trips": 5},
    ]
    projection = model.project(lines)

    assert projection.unknown == {"regions": ("7",), "rows": (), "columns": ()}
    assert projection.frame().row(0)[:2] == ("10", "2024-03-04")
    assert projection.weights[10][:, 0] == pytest.approx([4000, 800], rel=0.1)
    ordinary, collapsed = projection.scores.to_dicts()
    assert ordinary["score"] < 2 < 20 < collapsed["score"]
    assert collapsed["total"] / collapsed["typical"] == pytest.approx(0.25, abs=0.02)

    pl.DataFrame(lines).write_csv(tmp_path / "new.csv")
    model.save(tmp_path / "model")
    from_files = Model.load(tmp_path / "model").project(tmp_path / "new.csv")
    assert_frame_equal(from_files.scores, projection.scores)


def test_days_are_joined_by_label_and_may_lack_hours():
    model = town()
    day = day_of(model, 2, [[1000.0], [220]])
    given = {"2": np.vstack([day[:5:-1], [[9]]])}
    data = Dataset.of(given, rows=[*HOURS[:5:-1], "25:00"], columns=dates(1))
    projection = model.project(data)
    assert projection.unknown["rows"] == ("25:00",)
    np.testing.assert_allclose(projection.weights[2], [[1000], [220]], rtol=1e-2)
    assert projection.scores["score"].item() < 0.1


def test_days_folded_into_other_slots_are_refused():
    lines = lines_of("2024-03-04", "10", np.ones(24))
    model = town(about=Dataset.read(lines, **RECIPE).about)
    with pytest.raises(InputError, match="slot_seconds 7200"):
        model.project(Dataset.read(lines, **RECIPE | {"slot": "2h"}))


def test_bare_arrays_are_in_the_order_of_the_model():
    model = town()
    days = np.stack([matrix[:, :2] for matrix in model.data.matrices])
    projection = model.project(days)
    assert tuple(projection.weights) == ZONES
    vector = model.project({"007": days[2, :, 1].tolist()})
    np.testing.assert_allclose(vector.weights["007"], projection.weights["007"][:, 1:], rtol=1e-2)
    ragged = model.project({"2": days[1], "007": days[2, :, :1]})
    assert dict(ragged.labels) == {"2": ("0", "1"), "007": ("0",)}


def test_a_dataset_of_region_0_alone_is_that_region():
    model = model_of(
        Dataset.of(np.ones((3, 2, 2))), [np.ones((2, 1)) / 2] * 3, [np.ones((1, 2))] * 3
    )
    assert list(model.project(Dataset.of({"0": [[1], [1]]}, columns=["new"])).weights) == ["0"]
    with pytest.raises(InputError, match="name a region"):
        model.project([1, 1])


def test_a_day_with_no_observed_cell_has_no_score():
    projection = town().project(np.full(24, np.nan), region=2)
    assert projection.scores["score"].item() is None
    assert np.isfinite(projection.weights[2]).all()


@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        (np.ones((23, 1)), {"region": 2}, "need 24 rows"),
        (np.ones((24, 1)), {}, "name a region"),
        (np.ones((2, 24, 1)), {}, "mapping of label to matrix"),
        ({"x": np.ones(24)}, {}, "no label in common"),
        ([{"zone": 2, "at": "noon", "trips": 1}], {}, "no recipe"),
        (np.full(24, 1e200), {"region": 2}, "at most"),
        (-np.ones(24), {"region": 2}, "negative"),
        (np.ones(24), {"region": 2, "encoding": "utf-8"}, "raw lines only"),
        (Dataset.of({"2": [[1]]}, rows=["noon"]), {}, "'noon'"),
        (Dataset.of({"2": [[1]]}), {"axis": "rows"}, "one matrix"),
    ],
)
def test_data_that_cannot_be_projected_is_explained(data, options, message):
    with pytest.raises(InputError, match=message):
        town().project(data, **options)


@pytest.mark.parametrize("factors", [shop().factors, {}], ids=["mixed", "nmf"])
@pytest.mark.parametrize(
    "basket",
    [
        [{"card": "eve", "product": product} for product in ["flour"] * 3 + ["yeast", "tea"]],
        Dataset.of([[1, 3, 1]], rows=["eve"], columns=["yeast", "flour", "tea"]),
    ],
    ids=["lines", "dataset"],
)
def test_a_new_member_gets_segments_and_offers(factors, basket):
    projection = replace(shop(), factors=factors, about={"recipe": TILL}).project(basket)
    assert (projection.axis, projection.unknown["columns"]) == ("rows", ("tea",))
    assert projection.frame().row(0) == pytest.approx(("0", "eve", 4, 0), abs=1e-3)
    assert projection.recommend(1).row(0)[:5] == (
        "eve",
        1,
        "salt",
        "salt",
        pytest.approx(0.4, 1e-3),
    )


def test_a_member_who_bought_only_unknown_items_has_no_score_and_no_offers():
    projection = replace(shop(), about={"recipe": TILL}).project([{"card": 1, "product": "tea"}])
    assert projection.unknown["columns"] == ("tea",)
    assert projection.scores.rows() == [("1", 0, None, None, None)]
    assert projection.recommend().is_empty()


def test_a_member_is_unusual_for_what_they_buy_and_not_for_how_much():
    baskets = [[7, 2, 1, 0, 0], [700, 200, 100, 0, 0], [0, 0, 3, 0, 3], [0] * 5]
    small, large, odd, empty = shop().project(sparse.csr_array(baskets)).scores.to_dicts()
    assert small["score"] == pytest.approx(large["score"], rel=1e-3)
    assert odd["score"] > 3 * small["score"]
    assert (odd["percentile"], empty["score"]) == (100, None)
    assert shop().project(baskets[0]).scores["score"].item() == pytest.approx(small["score"])


def test_new_members_of_a_very_wide_model_stay_sparse():
    rng = np.random.default_rng(0)
    data = Dataset.of(sparse.random_array((100_000, 100_000), density=1e-7, rng=rng))
    model = model_of(data, [rng.random((100_000, 2))], [rng.random((2, 100_000))])
    new = Dataset.of(data.matrices[0][:20_000, :50_000], rows=[f"n{at}" for at in range(20_000)])
    projection = model.project(new)
    assert projection.weights[0].sum() == pytest.approx(new.total, rel=1e-2)
