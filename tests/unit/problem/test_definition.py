"""A request is joined to its graph by label, or refused with the field at fault."""

import numpy as np
import pytest

import rnmf
from tests.unit.methods.samples import (
    EDGES,
    counts,
    reconstruction,
)


def test_regions_are_joined_to_the_graph_by_label():
    data = dict(zip(["10", "2", "007"], counts(regions=3), strict=True))
    model = rnmf.fit(data, [("spare", "007"), (2, 10)], rank=2)
    assert model.metrics["isolated"] == ["007"]
    assert "'spare'" in model.warnings[0]
    same = rnmf.fit(counts(regions=3), [(0, 1)], rank=2)
    np.testing.assert_array_equal(reconstruction(model), reconstruction(same))


def test_a_graph_of_another_id_scheme_is_refused_unless_allowed():
    with pytest.raises(rnmf.InputError, match=r"different schemes.*'0'.*'a'"):
        rnmf.fit(counts(), [("a", "b")], rank=2)
    model = rnmf.fit(counts(), [("a", "b")], rank=2, unmatched="allow")
    assert len(model.metrics["isolated"]) == 6


@pytest.mark.parametrize(
    ("arguments", "field"),
    [
        ({"rank": 0}, "rank"),
        ({"rank": True}, "rank"),
        ({"alpha": float("nan")}, "alpha"),
        ({"rnak": 3}, "rnak"),
        ({"method": "svd"}, "method"),
        ({"method": "nmf", "graph": EDGES}, "graph"),
        ({"method": "gnmf"}, "graph"),
        ({"method": "mixed-classic"}, "totals"),
        ({"totals": np.ones((2, 41))}, "totals"),
        ({"holdout": {"share": 2}}, "holdout.share"),
        ({"init": (np.ones((23, 2)), np.ones((2, 40)))}, "init"),
        ({"init": (np.ones((23, 0)), np.ones((0, 41)))}, "init"),
        ({"init": (np.zeros((23, 2)), np.ones((2, 41)))}, "init"),
        ({"init": (np.ones((23, 2)), -np.ones((2, 41)))}, "init"),
        ({"init": (np.ones((23, 2)), np.ones((2, 41))), "rank": 3}, "rank"),
        ({"data": {0: np.ones((2, 2)), 1: np.ones((2, 3))}, "beta": 1}, "beta"),
        ({"data": {0: np.ones((2, 2)), 1: np.ones((2, 3))}, "method": "ntf"}, "dataset"),
        ({"data": np.full((2, 2), np.nan)}, "dataset"),
        ({"data": np.full((2, 2), 1e40)}, "dataset"),
    ],
)
def test_a_bad_request_names_its_field(arguments, field):
    with pytest.raises(rnmf.InputError) as refusal:
        rnmf.fit(**({"data": counts()} | arguments))
    assert list(refusal.value.fields) == [field]
