"""Model files that earlier releases wrote open whole, and still answer."""

import json

import numpy as np
import pytest

from rnmf import Model
from tests.stored_databases import models

REGIONAL, MIXED = (sorted(models.FOLDER.glob(f"model-*-{m}.rnmf")) for m in ("regional", "mixed"))


def named(paths):
    assert paths
    return pytest.mark.parametrize("path", paths, ids=lambda path: path.stem)


@named(REGIONAL + MIXED)
def test_nothing_is_lost_in_opening_and_saving_again(path, tmp_path):
    with np.load(path) as arrays:
        header, weights = json.loads(arrays["header"].tobytes()), arrays["weights"]
    Model.load(path).save(tmp_path / "again.rnmf")
    model = Model.load(tmp_path / "again.rnmf")
    assert model.names[0] == "First"
    assert (list(model.regions), list(model.rows)) == (header["regions"], header["rows"])
    assert model.metrics == header["metrics"]
    assert model.history == header["trace"]["objective"]
    assert model.about["recipe"] == header["about"]["recipe"]
    assert np.array_equal(np.concatenate(list(model.weights.values()), axis=None), weights)


@named(REGIONAL)
def test_a_regional_model_scores_projects_and_refits(path):
    model, data = Model.load(path), models.gates()
    assert model.graph.triples() == [("007", "North", 1.0), ("North", "South", 2.0)]
    assert model.reconstruct("South") == pytest.approx(data.matrices[2], abs=4)
    assert len(model.unusual_days(top=3)) == 3
    newer = models.gate_lines([29])
    assert model.project(newer).scores["total"].to_list() == [sum(x["count"] for x in newer)]
    assert np.array_equal(model.with_data(data).fill("007"), data.matrices[0])
    refit = model.refit(models.gate_lines(range(1, 32)))
    assert refit.names == model.names
    assert min(each["row_similarity"] for each in refit.metrics["drift"]["components"]) > 0.99


@named(MIXED)
def test_a_mixed_model_recommends_projects_and_refits(path):
    data, _, membership = models.till()
    model = Model.load(path).with_data(data, membership=membership)
    assert model.recommend("m4", top=1)["item"].to_list() == ["i1"]
    newcomer = model.project([{"member": "new", "item": item} for item in ("i0", "i3", "i6")])
    assert newcomer.recommend(1)["item"].to_list() == ["i9"]
    assert model.refit(models.till_lines()).names == model.names
