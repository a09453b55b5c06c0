import io
import json
import subprocess
import sys

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

from rnmf import Dataset, InputError, LimitError, Model
from rnmf.answers import exports
from rnmf.fitting.model_file import pack, unpack
from tests.models import ZONES, model_of, shop, town


def ragged(labels=("a", "b")):
    rng = np.random.default_rng(0)
    bases = [rng.random((3, 2), np.float32) for _ in labels]
    weights = [rng.random((2, 4 + at), np.float32) for at in range(len(labels))]
    data = Dataset.of({label: h @ u for label, h, u in zip(labels, bases, weights, strict=True)})
    return model_of(data, bases, weights)


@pytest.mark.parametrize("build", [town, shop, ragged])
def test_a_saved_model_loads_as_it_was(build, tmp_path):
    model = build().rename(["朝", "=evening"])
    model.save(tmp_path / "model")
    loaded = Model.load(tmp_path / "model")

    for name in ("method", "params", "regions", "rows", "names", "metrics", "history", "about"):
        assert getattr(loaded, name) == getattr(model, name)
    for region in model.regions:
        assert loaded.columns[region] == model.columns[region]
        np.testing.assert_array_equal(loaded.basis[region], model.basis[region], strict=True)
        np.testing.assert_array_equal(loaded.weights[region], model.weights[region], strict=True)
    assert loaded.components() == model.components()
    assert_frame_equal(loaded.unusual_region_days(), model.unusual_region_days())
    assert [path.name for path in tmp_path.iterdir()] == ["model"]


def test_what_regions_share_is_stored_once():
    header, arrays = pack(town())
    assert len(arrays["bases"]) == len(header["column_sets"]) == 1
    loaded = unpack(json.loads(json.dumps(header)), arrays)
    assert loaded.basis[10] is loaded.basis["007"]
    assert loaded.graph.isolated == ("2",)


def test_a_later_format_is_refused():
    header, arrays = pack(town())
    with pytest.raises(InputError, match="upgrade rnmf"):
        unpack(header | {"version": 2}, arrays)


def test_other_files_are_not_taken_for_models(tmp_path):
    town().export(tmp_path / "factors.npz")
    town().save(tmp_path / "cut")
    (tmp_path / "cut").write_bytes((tmp_path / "cut").read_bytes()[:-100])
    np.savez(tmp_path / "pickle.npz", header=np.array([{}], dtype=object))
    for path in tmp_path.iterdir():
        with pytest.raises(InputError, match="not a model file"):
            Model.load(path)


def test_loading_and_asking_need_no_numba(tmp_path):
    town().save(tmp_path / "model")
    script = (
        "import sys, rnmf; model = rnmf.Model.load(sys.argv[1]); model.components(); "
        "model.unusual_days(); sys.exit('numba' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", script, tmp_path / "model"]).returncode == 0


def test_a_failed_export_leaves_the_old_file(tmp_path):
    (path := tmp_path / "factors.csv").write_text("old")
    with pytest.raises(InputError, match="no region 'x'"):
        town().export(path, region="x")
    assert [each.read_text() for each in tmp_path.iterdir()] == ["old"]
    with pytest.raises(InputError, match="choose from json, csv, parquet, npz"):
        town().export(tmp_path / "factors.txt")


def exported(model, format, region=None):
    exports.write_factors(model, format, file := io.BytesIO(), region)
    file.seek(0)
    return file


@pytest.mark.parametrize("format", ["csv", "parquet"])
def test_long_tables_hold_every_value_by_label(format, monkeypatch):
    monkeypatch.setattr(exports, "PART_LINES", 1)
    model = town()
    file = exported(model, format)
    texts = dict.fromkeys(["region", "name"], pl.String)
    table = pl.read_csv(file, schema_overrides=texts) if format == "csv" else pl.read_parquet(file)

    assert table.columns == ["factor", "region", "label", "component", "name", "value"]
    assert len(table) == 3 * 2 * (24 + 56)
    basis = table.filter(factor="basis", region="007", label="08:00", component=0)
    weight = table.filter(factor="weights", region="2", label="2024-01-06", component=1)
    assert basis["value"].item() == model.basis["007"][8, 0]
    assert weight["value"].item() == model.weights[2][1, 5]


def test_each_format_includes_the_group_factors_and_constants():
    model = shop()
    assert json.load(exported(model, "json"))["factors"]["c"] == {
        "labels": ["young", "old"],
        "values": [2, 3],
    }
    with np.load(exported(model, "npz")) as archive:
        assert archive["factors/groups"].tolist() == [[10, 1], [1, 10]]
        assert archive["labels/groups"].tolist() == ["young", "old"]
    for table in pl.read_parquet(exported(model, "parquet")), pl.read_csv(exported(model, "csv")):
        assert table.filter(factor="c")["label", "value"].rows() == [("young", 2), ("old", 3)]
        assert table.filter(factor="groups", label="old")["value"].to_list() == [1, 10]


def test_one_region_can_be_exported():
    model = town()
    document = exports.FactorsDocument.model_validate_json(exported(model, "json", 2).read())
    assert document.regions == ["2"]
    assert document.weights == {"2": model.weights[2].tolist()}
    with np.load(exported(model, "npz", "007")) as archive:
        assert [name for name in archive if "/" in name] == ["basis/007", "weights/007"]


def test_labels_stay_text_in_archives_and_spreadsheets():
    model = ragged(["../up", "=1+1"])
    with np.load(exported(model, "npz")) as archive:
        assert {"basis/..%2Fup", "columns/=1+1"} <= set(archive)
    assert set(pl.read_csv(exported(model, "csv"))["region"]) == {"../up", "'=1+1"}


def test_json_past_its_limit_points_to_other_formats(monkeypatch):
    monkeypatch.setattr(exports, "MAX_JSON_NUMBERS", 200)
    assert json.load(exported(town(), "json", 2))["regions"] == ["2"]
    with pytest.raises(LimitError, match="npz"):
        exported(town(), "json")


def test_frames_have_a_column_for_each_named_component():
    model = town().rename(["morning", "evening"])
    assert model.frame().row(56) == ("2", "2024-01-01", 1000, 220)
    assert model.frame("basis").columns == ["region", "row", "morning", "evening"]
    assert tuple(model.frame("basis")["region"].unique(maintain_order=True)) == ZONES
    assert shop().frame("c").rows() == [("young", 2), ("old", 3)]
    with pytest.raises(InputError, match="choose from basis, weights, groups, c"):
        shop().frame("d")
