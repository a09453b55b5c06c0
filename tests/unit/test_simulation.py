import polars as pl
import pytest

from rnmf import InputError
from rnmf.simulation import simulate_till


def test_the_seed_decides_the_lines():
    assert simulate_till(seed=3).equals(simulate_till(seed=3))
    assert not simulate_till(seed=3).equals(simulate_till(seed=4))


def test_every_line_has_a_group_and_only_members_have_a_card():
    lines = simulate_till(members=30, shoppers=300)
    carded = lines.drop_nulls("member")
    assert lines.drop("member").null_count().sum_horizontal().item() == 0
    assert carded.n_unique("member") == carded.n_unique(["member", "group"]) == 30
    assert carded.height / lines.height == pytest.approx(0.1, abs=0.03)


def test_groups_lean_to_their_habits():
    nappies = simulate_till().filter(pl.col("item").str.starts_with("Nappies"))
    assert nappies["group"].mode().item() == "18-34, with children"


def test_there_cannot_be_more_members_than_shoppers():
    with pytest.raises(InputError, match="members"):
        simulate_till(members=11, shoppers=10)
