"""Shapefiles, GeoPackages and TopoJSON, read by GDAL.

GDAL picks a driver from a file's content, and some drivers open further files and addresses. So it
is given only copies that were checked to be of the one format, in a folder of their own.
"""

import json
import shutil
import sqlite3
import warnings
import zipfile
from collections.abc import Mapping, Sequence
from contextlib import closing
from pathlib import Path, PurePosixPath
from tempfile import TemporaryDirectory
from typing import IO, Any

import numpy as np
import shapely

from rnmf.core.errors import InputError
from rnmf.core.labels import examples
from rnmf.reading.files.sources import SHAPEFILE_MAGIC, File
from rnmf.reading.files.tables import parsing
from rnmf.reading.graphs.maps import stated_crs, to_label
from rnmf.reading.graphs.places import Features
from rnmf.reading.graphs.recipe import GraphRecipe
from rnmf.reading.limits import MAX_LABELS, check_limit

MOST_POINTS = 20_000_000

_SHAPEFILE_PARTS = (".shp", ".shx", ".dbf", ".prj", ".cpg")
_SHAPEFILE_HEADER_BYTES = 100
_GEOPACKAGE_IDS = (b"GPKG", b"GP10", b"GP11")


def from_shapefile(file: File, recipe: GraphRecipe) -> Features:
    """Read the shapefile in a zip archive."""
    with parsing(file.name), TemporaryDirectory(prefix="rnmf-") as folder:
        path = Path(folder, "map.shp")
        with file.open() as stream, zipfile.ZipFile(stream) as archive:
            members = {name.lower(): name for name in archive.namelist() if "__MACOSX" not in name}
            layers = {PurePosixPath(members[m]).stem: m[:-4] for m in members if m.endswith(".shp")}
            stem = layers[_choose_layer(list(layers), recipe, file.name)]
            for suffix in _SHAPEFILE_PARTS:
                if name := members.get(stem + suffix):
                    _copy(archive.open(name), path.with_suffix(suffix))
                elif suffix in _SHAPEFILE_PARTS[:3]:
                    raise ValueError(f"the shapefile lacks its {suffix} part")
        _check_shapefile(path)
        encoding = recipe.encoding if "encoding" in recipe.model_fields_set else None
        return _read(str(path), encoding=encoding)


def from_geopackage(file: File, recipe: GraphRecipe) -> Features:
    with parsing(file.name), TemporaryDirectory(prefix="rnmf-") as folder:
        _copy(file.open(), path := Path(folder, "map.gpkg"))
        with path.open("rb") as stream:
            if stream.read(72)[68:] not in _GEOPACKAGE_IDS:
                raise ValueError("it is an SQLite database, but no GeoPackage")
        with closing(sqlite3.connect(f"{path.as_uri()}?mode=ro", uri=True)) as database:
            # A view or a virtual table is a program, which could run for ever or name other files.
            listed = """SELECT lower(name) FROM sqlite_master
                        WHERE type = 'view' OR (type = 'table' AND rootpage = 0)"""
            programs = {name for (name,) in database.execute(listed)}
            if any(name.startswith("gpkg") for name in programs):
                raise ValueError("its own tables are views")
            layers = database.execute("SELECT table_name FROM gpkg_geometry_columns").fetchall()
        tables = [name for (name,) in layers if name.lower() not in programs]
        return _read(str(path), layer=_choose_layer(tables, recipe, file.name))


def from_topojson(document: Mapping[str, Any], recipe: GraphRecipe) -> Features:
    with parsing("the TopoJSON"), TemporaryDirectory(prefix="rnmf-") as folder:
        objects = document["objects"]
        chosen = objects[_choose_layer(list(objects), recipe, "the TopoJSON")]
        # Borders are stored once and may be used any number of times.
        points = _count_points(chosen, list(map(len, document["arcs"])))
        check_limit(points, MOST_POINTS, "points in the map")
        kept = {key: document[key] for key in ("type", "transform", "arcs") if key in document}
        (path := Path(folder, "map")).write_text(json.dumps(kept | {"objects": {"map": chosen}}))
        return _read(f"TopoJSON:{path}")._replace(crs=stated_crs(document))


def _choose_layer(layers: Sequence[str], recipe: GraphRecipe, name: str) -> str:
    if not layers:
        raise InputError(f"{name} holds no map", "file")
    if recipe.layer in layers or (len(layers) == 1 and not recipe.layer):
        return recipe.layer or layers[0]
    raise InputError(
        f"give layer as one of those in {name}: {examples(sorted(layers), 30)}", "layer"
    )


def _copy(source: IO[bytes], path: Path) -> None:
    with source, path.open("wb") as target:
        shutil.copyfileobj(source, target)


def _check_shapefile(path: Path) -> None:
    with path.open("rb") as stream:
        if stream.read(4) != SHAPEFILE_MAGIC:
            raise ValueError("its .shp part is no shapefile")
    index = np.fromfile(path.with_suffix(".shx"), ">u4", offset=_SHAPEFILE_HEADER_BYTES)
    if 2 * int(index[1::2].sum(dtype=np.int64)) > path.stat().st_size:
        raise ValueError("its .shx part lists more shapes than the .shp part holds")


def _count_points(shape: Any, arc_lengths: list[int]) -> int:
    if isinstance(shape, int):
        return arc_lengths[shape if shape >= 0 else ~shape]
    if isinstance(shape, dict):
        shape = [shape.get("geometries"), shape.get("arcs")]
    return sum(_count_points(part, arc_lengths) for part in shape or ())


def _read(path: str, **options: Any) -> Features:
    import pyogrio.raw  # On use, as loading GDAL takes a second.

    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
        facts, _, shapes, columns = pyogrio.raw.read(path, max_features=MAX_LABELS + 1, **options)
    properties = {
        str(title): list(map(to_label, cells.tolist()))
        for title, cells in zip(facts["fields"], columns, strict=True)
    }
    given = {title: labels for title, labels in properties.items() if any(labels)}
    return Features(shapely.from_wkb(shapes), given, facts["crs"])
