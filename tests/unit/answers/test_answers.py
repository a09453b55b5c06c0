import tracemalloc
from dataclasses import replace

import numpy as np
import pandas as pd
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from scipy import sparse

from rnmf import Dataset, InputError, LimitError
from rnmf.answers import cells
from rnmf.evaluation import ranking
from tests.models import model_of, observed_only, shop, town


def labels(entries):
    return [entry.label for entry in entries]


def test_components_tell_the_largest_regions_from_the_most_characteristic():
    model = town()
    morning, evening = model.components(top=2)

    total = sum(model.reconstruct(region).sum() for region in model.regions)
    assert morning.share == pytest.approx(502 * 54 * 8 / total)
    assert (morning.peak_rows[0].label, evening.peak_rows[0].label) == ("08:00", "20:00")
    assert labels(evening.regions.by_weight) == ["10", "2"]
    assert labels(evening.regions.by_lift) == ["007"]
    counts = np.array(model.data.matrices)
    city = np.einsum("nk,rkm->knm", model.basis[10], np.array(list(model.weights.values())))
    amounts = (counts * city[1] / city.sum(axis=0)).sum(axis=(1, 2))
    usual = amounts.sum() / counts.sum()
    share = (amounts[2] + 30 * usual) / (counts[2].sum() + 30)
    assert evening.regions.by_lift[0].lift == pytest.approx(share / usual, rel=1e-3)


def test_segments_list_items_and_groups_with_display_names():
    baking, gardening = shop().components()
    assert [entry.name for entry in baking.columns.by_weight] == ["flour", "Dried yeast", "salt"]
    assert labels(gardening.groups.by_lift)[0] == "old"
    assert baking.regions is None


def test_a_label_seen_once_does_not_lead_by_lift():
    weights = np.array([[60, 39.9, 0.1], [40, 10, 0]])
    model = model_of(Dataset.of(np.ones((2, 3))), [np.eye(2)], [weights])
    assert labels(model.components()[0].columns.by_lift) == ["1", "0"]


def test_an_empty_model_has_finite_answers():
    data = Dataset.of(np.zeros((2, 3, 4)))
    model = model_of(data, [np.zeros((3, 1))] * 2, [np.zeros((1, 4))] * 2)
    (component,) = model.components()
    assert (component.share, component.peak_rows) == (0, [])
    assert model.similar_regions(0)["similarity"].to_list() == [0]
    assert model.unusual_days()["score"].is_finite().all()
    assert model.unusual_region_days()["score"].is_finite().all()


def test_components_are_renamed_by_position_or_name():
    model = town().rename({1: "evening"}).rename({"0": "morning", "evening": "night"})
    assert [component.name for component in model.components()] == ["morning", "night"]


@pytest.mark.parametrize(
    ("names", "message"),
    [
        (["a"], "2 names"),
        ("ab", "2 names"),
        (["a", "a"], "unique"),
        (["a", " "], "1 to 200"),
        (["a", "region"], "already names"),
        ({2: "c"}, "no component '2'"),
    ],
)
def test_bad_names_change_nothing(names, message):
    model = town()
    with pytest.raises(InputError, match=message):
        model.rename(names)
    assert model.names == ("0", "1")


def lose_cells(counts):
    counts[1, 8, 3] = counts[2, 0, 0] = np.nan


@pytest.mark.parametrize(
    "storage", [{}, {"store": sparse.csr_array}, {"store": observed_only, "absent": "missing"}]
)
def test_gaps_are_filled_and_observed_cells_kept(storage, monkeypatch):
    monkeypatch.setattr(cells, "PART_LINES", 200)
    model, counts = town(lose_cells, **storage), town().data.matrices[1]
    expected = model.cells(2)["expected"].to_numpy().reshape(counts.shape)
    assert expected[8, 3] == pytest.approx(model.reconstruct(2)[8, 3], rel=0.05)

    chosen = model.expected([(2, "08:00", "2024-01-04"), ("2", "09:00", "2024-01-01")])
    assert chosen["observed"].to_list() == [None, counts[9, 0]]
    assert chosen["filled"].to_list() == pytest.approx([expected[8, 3], counts[9, 0]])
    gaps = model.cells(gaps_only=True)["region", "row", "column"]
    assert gaps.rows() == [("2", "08:00", "2024-01-04"), ("007", "00:00", "2024-01-01")]
    assert_frame_equal(model.expected(gaps), model.cells(gaps_only=True))
    counts[8, 3] = expected[8, 3]
    np.testing.assert_allclose(model.fill(2), counts)
    np.testing.assert_allclose(model.cells(2)["filled"], counts.ravel())


def test_unknown_and_malformed_cells_are_named():
    assert shop().expected([("ann", "yeast")])["expected"].to_list() == [1]
    with pytest.raises(InputError, match="no column 'tea'"):
        shop().expected([("ann", "tea")])
    with pytest.raises(InputError, match="name a region"):
        town().expected([("08:00", "2024-01-01")])
    with pytest.raises(InputError, match="list of cells"):
        shop().expected(("ann", "yeast"))


def test_a_model_without_its_data_says_how_to_pass_it():
    model = shop()
    bare = replace(model, data=None, inputs={})
    assert bare.cells().columns == ["region", "row", "column", "expected", "low", "high"]
    for ask in (bare.fill, bare.recommend, bare.unusual_days):
        with pytest.raises(InputError, match="with_data"):
            ask()
    with pytest.raises(InputError, match="membership="):
        bare.with_data(model.data).recommend(group="old")
    with pytest.raises(InputError, match="not the data"):
        bare.with_data(np.ones((4, 4)))

    whole = bare.with_data(model.data.matrices[0], membership=[[0, 1], [1, 0], [0, 1], [1, 0]])
    assert_frame_equal(whole.recommend(group="old"), model.recommend(group="old"))


@pytest.mark.parametrize("store", [np.asarray, sparse.csr_array])
def test_recommendations_leave_out_what_was_bought(store):
    model = shop(store)
    assert model.recommend("ann").rows() == [
        ("ann", 1, "yeast", "Dried yeast", 1, "Popular in the segment 0")
    ]
    everyone = model.recommend()["member", "item"].rows()
    assert everyone == [("ann", "yeast"), ("bob", "salt"), ("cy", "twine")]
    with_bought = model.recommend(["di", "ann"], top=2, include_bought=True)
    assert with_bought["item"].to_list() == ["seeds", "twine", "flour", "yeast"]


def test_a_group_is_not_offered_what_all_its_members_bought():
    model = shop()  # "young" holds Bob and Di.
    offers = model.recommend(group="young")["item", "expected"].rows()
    assert offers == [("flour", 35), ("yeast", 10), ("salt", 10), ("seeds", 1.5), ("twine", 0.5)]
    only_bob = Dataset.of([[1]], rows=["bob"], columns=["young"])
    offers = model.with_data(model.data, membership=only_bob).recommend(group="young")
    assert offers["item"].to_list() == ["salt", "seeds", "twine"]


@pytest.mark.parametrize(
    ("request_", "message"),
    [
        ({"member": "eve"}, "no member 'eve'"),
        ({"group": "middle"}, "no group 'middle'"),
        ({"member": "ann", "group": "old"}, "not both"),
        ({"top": 0}, "1 or more"),
    ],
)
def test_bad_requests_for_recommendations_are_explained(request_, message):
    with pytest.raises(InputError, match=message):
        shop().recommend(**request_)


def test_top_items_match_a_full_sort(monkeypatch):
    monkeypatch.setattr(ranking, "BLOCK_CELLS", 100)
    rng = np.random.default_rng(0)
    members, items, bought = rng.random((20, 3)), rng.random((3, 30)), rng.poisson(0.3, (20, 30))
    bought[0, 2:] = 1
    scores = np.where(bought > 0, -np.inf, members @ items)
    best = np.argsort(-scores, axis=1)[:, :5]
    best[np.take_along_axis(scores, best, axis=1) < 0] = -1
    positions, _ = ranking.top_items(members, items, 5, sparse.csr_array(bought))
    np.testing.assert_array_equal(positions, best)


def test_wide_sparse_data_is_never_made_dense():
    rng = np.random.default_rng(0)
    data = Dataset.of(sparse.random_array((2_000, 10_000), density=1e-4, rng=rng))
    model = model_of(data, [rng.random((2_000, 2))], [rng.random((2, 10_000))])
    tracemalloc.start()
    counts = len(model.recommend(top=3)), len(model.unusual_days())
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert counts == (6_000, 10)
    assert peak < 8 * data.cell_count / 4


def test_a_table_of_too_many_cells_is_refused():
    data = Dataset.of(sparse.csr_array((10_000, 10_000)))
    with pytest.raises(LimitError, match="100,000,000 cells"):
        model_of(data, [np.ones((10_000, 1))], [np.ones((1, 10_000))]).cells()


def test_similar_regions_correlate_in_shape_whatever_their_size():
    model = town()
    similar = model.similar_regions(10)
    assert similar["region", "neighbor"].rows() == [("2", False), ("007", True)]
    fits = [model.reconstruct(region).ravel() for region in model.regions]
    np.testing.assert_allclose(similar["similarity"], np.corrcoef(fits)[0, 1:])


def test_regions_with_different_columns_are_compared_by_their_mean_column():
    bases = [np.array([[a], [1 - a]]) for a in (0.9, 0.2, 0.7)]
    weights = [np.ones((1, width)) for width in (2, 3, 4)]
    data = Dataset.of({at: bases[at] @ weights[at] for at in range(3)})
    assert model_of(data, bases, weights).similar_regions(0)["region"].to_list() == ["2", "1"]


def test_cells_come_as_tuples_dicts_or_frames_and_nothing_else():
    model, cell = town(), {"column": "2024-01-02", "row": "08:00", "region": 10}
    expected = model.expected([(10, "08:00", "2024-01-02")])
    for given in ([cell], pl.DataFrame([cell]), pd.DataFrame([cell])):
        assert model.expected(given).equals(expected)
    for given in (None, pl.DataFrame({"zone": [10]}), [{"row": "08:00"}], tuple(cell.values())):
        with pytest.raises(InputError, match="list of cells"):
            model.expected(given)


@pytest.mark.parametrize("top", [None, 2.5, "3"])
def test_top_is_a_whole_number(top):
    with pytest.raises(InputError, match="whole number"):
        town().components(top)
