from datetime import date, timedelta

import numpy as np
import polars as pl
import pytest
from scipy import sparse

from rnmf.shop.baskets import choose_shelf, multiply_by_itself
from rnmf.shop.purchases import Purchases
from rnmf.shop.together import fit_together, spread_weights
from tests.unit.shop.tills import fit_till

FAMILIES = 60


def till(members, strangers, code, families_matter=True):
    """Each shopper likes a few families of four variants. `code` labels the items."""
    rng, rows = np.random.default_rng(0), []
    for shopper in range(members + strangers):
        liked, member = rng.choice(FAMILIES, 3), f"M{shopper}" if shopper < members else None
        for day in rng.choice(200, 3).tolist():
            for family in liked if families_matter else rng.choice(FAMILIES, 3):
                for variant in rng.choice(4, 2, replace=False):
                    when = date(2024, 1, 1) + timedelta(day)
                    rows.append((member, f"G{shopper % 5}", code(4 * family + variant), when))
    return pl.DataFrame(rows, ["member", "group", "item", "date"], orient="row")


def scattered(item):
    return str(np.random.default_rng(1).permutation(4 * FAMILIES)[item])


def offer_after(model, item):
    return model.project([{"member": "new", "item": item}]).recommend(3)


def test_anonymous_baskets_show_what_goes_together():
    model = fit_till(till(15, 600, scattered))
    for first in range(0, 40, 4):
        offers = offer_after(model, scattered(first))
        assert set(offers["item"]) == {scattered(first + other) for other in (1, 2, 3)}
        assert offers["reason"].str.contains(f" {scattered(first)}[ ,]").all()
    # Too few members bought it to say what its buyers do.
    assert set(offers["reason"]) == {f"Tends to sell with {scattered(first)}, which they bought"}


def test_near_codes_count_only_where_they_are_bought_together():
    assert not fit_till(till(200, 0, scattered)).shop.partners.kinship.any()
    model = fit_till(till(200, 0, str))
    assert model.shop.partners.kinship[0] > 0.1
    newcomer = model.project([{"member": "new", "item": "43"}])
    reasons = dict(newcomer.recommend(20).select("item", "reason").rows())
    assert reasons["42"] == "Buyers of 43 also buy it"
    assert reasons["44"] == "Listed near 43, which they bought"


def test_partners_count_only_where_members_go_on_to_buy_them():
    lasting, passing = (fit_till(till(200, 0, scattered, matter)) for matter in (True, False))
    assert lasting.shop.partners.ties.max() > 0.1
    assert passing.shop.partners.ties.max() < lasting.shop.partners.ties.max() / 3


def test_members_need_no_item_in_common():
    assert len(fit_till(till(1, 100, scattered)).recommend(top=5)) == 5


def test_one_members_pair_is_no_partner():
    day = date(2024, 3, 1)
    pair = [("M0", "G0", item, day + timedelta(week * 7)) for item in "AB" for week in range(6)]
    others = [("M1", "G1", "A", day), ("M2", "G2", "B", day)]
    usual = till(200, 0, scattered)
    model = fit_till(pl.concat([usual, pl.DataFrame(pair + others, usual.schema, orient="row")]))
    labels = np.array(model.columns["0"])[model.shop.together.items]
    partners, at = model.shop.partners, labels.tolist().index("A")
    assert partners.ties.any()
    assert "B" not in labels[partners.items[at]]


@pytest.mark.parametrize("density", [0.03, 0.5])
def test_sparse_and_dense_products_are_the_gram_matrix(density):
    rows = sparse.random_array((90, 40), density=density, format="csr", dtype=np.float32, rng=0)
    np.testing.assert_allclose(multiply_by_itself(rows), (rows.T @ rows).toarray(), rtol=1e-5)


@pytest.mark.parametrize("members", [10, 80])
def test_the_weights_are_each_items_ridge_regression_on_the_others(monkeypatch, members):
    monkeypatch.setattr("rnmf.shop.together.RIDGE", 3)
    monkeypatch.setattr("rnmf.shop.together.RIDGE_POWER", 0)
    monkeypatch.setattr("rnmf.shop.together.WHOLE_INVERSE", 8)
    bought = np.random.default_rng(0).permuted(np.tile(np.arange(30) < 18, (members, 1)), axis=1)
    bought = bought.astype(float)
    shelf = choose_shelf(Purchases.of(bought, None), Purchases.of(bought[:0], None), np.ones(30))
    others = bought[:, 1:]
    wanted = np.linalg.solve(others.T @ others + 3 * np.eye(29), others.T @ bought[:, 0])
    found = spread_weights(fit_together(shelf))[:, 0]
    np.testing.assert_allclose(found, [0, *wanted], atol=1e-3)
