"""A line for each region with its type, shares and lifts, as a table or on its map."""

from collections.abc import Mapping
from pathlib import Path
from typing import IO, Any

import numpy as np
import polars as pl
import shapely
from pydantic_core import from_json, to_json
from shapely.geometry import shape

from rnmf.answers.components import mix, region_amounts
from rnmf.answers.region_types import RegionType, find_region_types
from rnmf.core.arrays import Integers
from rnmf.core.errors import InputError
from rnmf.core.factorization import Factorization
from rnmf.core.graph import GraphRecord
from rnmf.core.writing import replacing, text, write_table
from rnmf.params import METHODS

GEOJSON = "application/geo+json"


def region_table(model: Factorization) -> pl.DataFrame:
    types, amounts = find_region_types(model, None), region_amounts(model).values
    shares, city = mix(amounts), mix(amounts.sum(axis=0))
    shares[~amounts.any(axis=1)] = np.nan
    regions = text(model.regions)
    return pl.DataFrame(
        {
            "region": regions,
            "name": regions.replace(dict(name_regions(model))),
            "type": text(each.name for each in types).gather(place_in_types(model, types)),
            "total": amounts.sum(axis=1),
            **{
                f"{figure} {name}": pl.Series(column, nan_to_null=True)
                for figure, values in (
                    ("share", shares),
                    ("lift", shares / np.where(city, city, np.nan)),
                )
                for name, column in zip(model.names, values.T, strict=True)
            },
        }
    )


def export_regions(model: Factorization, path: Path) -> None:
    format = path.suffix.lower().removeprefix(".")
    if format not in ("csv", "parquet", "geojson"):
        raise InputError(
            f"the path must end in .csv, .parquet or .geojson, not {path.name!r}", "path"
        )
    with replacing(path) as file:
        if format == "geojson":
            write_geojson(model, file)
        else:
            write_table(iter([region_table(model)]), "csv" if format == "csv" else "parquet", file)


def write_geojson(model: Factorization, file: IO[bytes]) -> None:
    """Write the table as features. A region that the map lacks has no geometry."""
    graph = region_map(model)
    if not (graph and has_map(model)):
        message = (
            "GeoJSON needs a map of the regions: fit with a graph read from polygons or points"
        )
        raise InputError(message, "format")
    geometries = _in_degrees(graph)
    features = [
        {"type": "Feature", "properties": line, "geometry": geometries.get(line["region"])}
        for line in region_table(model).iter_rows(named=True)
    ]
    file.write(to_json({"type": "FeatureCollection", "features": features}))


def region_map(model: Factorization) -> GraphRecord | None:
    """Give the graph, spelled as the model spells its regions, if it is a graph of regions."""
    if not model.graph or METHODS[model.method].graph_over == "columns":
        return None
    return model.graph.spelled_like(model.regions)[0]


def has_map(model: Factorization) -> bool:
    graph = region_map(model) if len(model.regions) > 1 else None
    return bool(graph and graph.geometries.keys() & set(model.regions))


def name_regions(model: Factorization) -> Mapping[str, str]:
    """Give the names from a lookup table, or else from the map."""
    graph = region_map(model)
    return {**(graph.about.get("names", {}) if graph else {}), **model.display_names("region")}


def place_in_types(model: Factorization, types: list[RegionType]) -> Integers:
    """Give each region's position in `types`."""
    type_of = {member.label: each.type for each in types for member in each.members}
    return np.array([type_of[label] for label in model.regions])


def _in_degrees(graph: GraphRecord) -> Mapping[str, Any]:
    """GeoJSON is in longitude and latitude. A map with no stated projection stays as it is."""
    if not (crs := graph.about.get("crs")):
        return graph.geometries
    from pyproj import Transformer  # On use, as few maps need it.

    project = Transformer.from_crs(crs, "EPSG:4326", always_xy=True).transform
    shapes = np.array([shape(each) for each in graph.geometries.values()], dtype=object)
    moved = shapely.to_geojson(shapely.transform(shapes, project, interleaved=False))
    return dict(zip(graph.geometries, map(from_json, moved), strict=True))
