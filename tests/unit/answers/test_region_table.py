"""The table of regions, alone and on its map."""

import geopandas
import numpy as np
import polars as pl
import pyogrio
import pytest
import shapely

import rnmf
from tests.models import HOURS, dates

LABELS = ["007", "8", "9", "10"]


def fitted(crs="EPSG:2193", left=1_757_000, side=500):
    hours = np.arange(24)[:, None] + np.zeros(14)
    early, late = (100 * np.exp(-((hours - peak) ** 2) / 4) for peak in (8, 20))
    cells = np.array([3 * early + late, early + 3 * late, early + late, 0 * early]).round()
    bottom = 5_920_000 if crs == "EPSG:2193" else 0
    boxes = [
        shapely.box(left + side * at, bottom, left + side * (at + 1), bottom + side)
        for at in range(2)
    ]
    places = geopandas.GeoDataFrame(
        {"id": LABELS[:2], "name": ["=East", "West"]}, geometry=boxes, crs=crs
    )
    data = rnmf.Dataset.of(dict(zip(LABELS, cells, strict=True)), rows=HOURS, columns=dates(14))
    return (
        rnmf.fit(data, rnmf.Graph.read(places, id_property="id"), rank=2).rename(["a", "b"]),
        cells,
        places,
    )


def test_it_agrees_with_the_counts_the_types_and_the_components():
    model, cells, _ = fitted()

    table = model.region_table()

    assert table.columns == [
        "region",
        "name",
        "type",
        "total",
        "share a",
        "share b",
        "lift a",
        "lift b",
    ]
    assert table["name"].to_list() == ["=East", "West", "9", "10"]
    np.testing.assert_allclose(table["total"], cells.sum(axis=(1, 2)), rtol=1e-6)
    np.testing.assert_allclose(sorted(table["share a"][:3]), [0.25, 0.5, 0.75], atol=0.01)
    assert table.row(3)[2:] == ("no counts", 0, None, None, None, None)
    for kind in model.region_types():
        assert set(table.filter(type=kind.name)["region"]) == {one.label for one in kind.members}
    first = model.components()[0].regions.by_lift[0]
    assert table.filter(region=first.label)["lift a"].item() == pytest.approx(first.lift)


@pytest.mark.parametrize("place", [{}, {"crs": "EPSG:4326", "left": 170, "side": 0.5}])
def test_gdal_opens_it_in_degrees_with_numbers_as_numbers(place, tmp_path):
    model, _, places = fitted(**place)

    model.export_regions(tmp_path / "regions.geojson")

    found = pyogrio.read_dataframe(tmp_path / "regions.geojson")
    assert found["region"].tolist() == LABELS
    assert all(found[name].dtype == float for name in ("total", "share a", "lift b"))
    assert found.crs == "EPSG:4326"
    np.testing.assert_allclose(found.total_bounds, places.to_crs(4326).total_bounds)
    assert found.geometry.isna().tolist() == [False, False, True, True]


def test_tables_keep_names_as_text_and_a_map_needs_shapes(tmp_path):
    model, cells, _ = fitted()

    model.export_regions(tmp_path / "regions.csv")

    assert pl.read_csv(tmp_path / "regions.csv")["name"][0] == "'=East"
    with pytest.raises(rnmf.InputError, match="needs a map"):
        rnmf.fit(cells, rank=1).export_regions(tmp_path / "regions.geojson")
    with pytest.raises(rnmf.InputError, match="must end in"):
        model.export_regions(tmp_path / "regions.shp")
    assert [each.name for each in tmp_path.iterdir()] == ["regions.csv"]
