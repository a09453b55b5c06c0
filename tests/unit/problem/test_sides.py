"""Totals and memberships are joined to the members' data by label."""

import numpy as np
import pytest
from scipy import sparse

import rnmf
from tests.unit.methods.samples import (
    assert_same_factors,
    counts,
    planted,
    relative_gap,
)


@pytest.fixture
def shop():
    members = counts(regions=1, level=2)[0]
    membership = np.eye(3)[np.arange(23) % 3]
    return members, np.round(3 * membership.T @ planted(1, level=2)[0]), membership


@pytest.mark.parametrize("method", ["mixed", "mixed-classic", "nmmf"])
@pytest.mark.parametrize("stored", [np.asarray, sparse.csr_array])
def test_sides_are_joined_by_label(shop, method, stored):
    members, totals, membership = shop
    plain = rnmf.fit(members, method=method, rank=3, totals=totals, membership=membership)
    spare_item = np.column_stack([totals[:, ::-1], [1, 2, 3]])
    shuffled = rnmf.fit(
        members,
        method=method,
        rank=3,
        totals=rnmf.Dataset.of(stored(spare_item), columns=[*range(40, -1, -1), "new"]),
        membership=rnmf.Dataset.of(stored(membership[::-1]), rows=range(22, -1, -1)),
    )
    assert relative_gap(shuffled.reconstruct(), plain.reconstruct()) < 1e-4
    assert "'new'" in shuffled.warnings[0]


def test_mixed_classic_finds_the_constants_and_names_a_group_with_no_member(shop):
    members, totals, membership = shop
    model = rnmf.fit(
        members,
        method="mixed-classic",
        rank=3,
        totals=rnmf.Dataset.of(np.vstack([totals, totals[0]]), rows=[0, 1, 2, "nobody"]),
        membership=membership,
    )
    assert model.factors["c"].labels == ("0", "1", "2")
    np.testing.assert_allclose(model.factors["c"].values, 3, rtol=0.1)
    assert "'nobody'" in model.warnings[0]


@pytest.mark.parametrize("stored", [np.asarray, sparse.csr_array])
def test_members_purchases_are_taken_out_of_totals_that_include_them(shop, stored):
    members, totals, membership = shop
    options = {"method": "mixed", "rank": 3, "membership": membership, "holdout": {}}
    including = stored(totals + membership.T @ members)
    assert_same_factors(
        rnmf.fit(members, totals=totals, **options),
        rnmf.fit(members, totals=including, totals_include_members=True, **options),
    )
    with pytest.raises(rnmf.InputError, match="bought more of item"):
        rnmf.fit(members, totals=stored(totals / 9), totals_include_members=True, **options)


def test_sides_that_do_not_fit_are_refused(shop):
    members, totals, membership = shop
    with pytest.raises(rnmf.InputError, match="totals has 40 items where 41 are needed"):
        rnmf.fit(members, method="mixed", totals=totals[:, 1:], membership=membership)
    strangers = rnmf.Dataset.of(membership, columns="abc")
    with pytest.raises(rnmf.InputError, match="none of the groups in totals match"):
        rnmf.fit(members, method="mixed", totals=totals, membership=strangers)
