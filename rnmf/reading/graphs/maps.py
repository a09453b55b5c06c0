"""The features of a map that comes as GeoJSON, or as a table with geometry or coordinates."""

import json
import re
import struct
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl
import shapely

from rnmf.core.errors import InputError
from rnmf.core.labels import as_label
from rnmf.reading.files.headers import folded, words
from rnmf.reading.files.sources import File
from rnmf.reading.files.tables import Table, parsing
from rnmf.reading.graphs.edges import SOURCES
from rnmf.reading.graphs.places import Features
from rnmf.reading.graphs.recipe import GraphRecipe
from rnmf.reading.limits import MAX_EDGES, check_limit
from rnmf.reading.notes import Notes
from rnmf.reading.values.labels import encode
from rnmf.reading.values.lines import Column, Lines, is_total
from rnmf.reading.values.numbers import read_numbers

LONGITUDES = ("lon", "lng", "long", "longitude", "easting")
LATITUDES = ("lat", "latitude", "northing")

MOST_COLLECTIONS = 1000
"""In one geometry. GEOS reads nested ones by recursion, and far more would crash the process."""

_SAMPLED_LINES = 20
_SRID = r"^SRID=[0-9]+;"
_WKT = re.compile(
    r"(SRID=\d+;)?((MULTI)?(POLYGON|POINT|LINESTRING)|GEOMETRYCOLLECTION)[ ZM]*\(", re.IGNORECASE
)
_COORDINATES = r"^[(\[]?\s*(-?[0-9]{1,3}\.[0-9]+)\s*[,; ]\s*(-?[0-9]{1,3}\.[0-9]+)\s*[)\]]?$"
_POINT, _LINE, _POLYGON, _COLLECTION = 1, 2, 3, 7


def to_label(value: object) -> str | None:
    if not isinstance(value, str | int | float) or value != value:
        return None
    return as_label(value).strip() or None


def stated_crs(document: Mapping[str, Any]) -> str | None:
    """Give the EPSG code in a JSON map's `crs`. A link there is never followed."""
    code = re.search(
        r"EPSG[:/ 0-9.]*[:/]([0-9]{4,6})\b", json.dumps(document.get("crs")), re.IGNORECASE
    )
    return f"EPSG:{code[1]}" if code else None


def geoparquet_crs(file: File) -> str | None:
    with parsing(file.name), file.open() as stream:
        geo = json.loads(pl.read_parquet_metadata(stream).get("geo", "{}"))
        crs = geo.get("columns", {}).get(geo.get("primary_column"), {}).get("crs")
    return json.dumps(crs) if isinstance(crs, dict) else None


def from_geojson(document: Mapping[str, Any], notes: Notes) -> Features:
    features = [document] if document.get("type") == "Feature" else document.get("features")
    if not (isinstance(features, list) and features):
        raise InputError("GeoJSON must be a FeatureCollection with some features", "file")
    with parsing("the GeoJSON"):
        texts = [one.get("geometry") and json.dumps(one["geometry"]) for one in features]
        shapes = shapely.from_geojson([text or None for text in texts])
        records = [{**(one.get("properties") or {})} for one in features]
    titles = dict.fromkeys(title for record in records for title in record)
    check_limit(len(titles) * len(records), 10 * MAX_EDGES, "properties in the GeoJSON")
    properties = {title: [to_label(record.get(title)) for record in records] for title in titles}
    own_ids = [to_label(one.get("id")) for one in features]
    if any(own_ids) and "id" not in properties:
        properties["id"] = own_ids
    notes.lines_read += len(features)
    return Features(shapes, properties, stated_crs(document))


def from_geodataframe(frame: Any, notes: Notes) -> Features:
    frame = frame.reset_index() if any(frame.index.names) else frame
    properties = {
        as_label(title): list(map(to_label, cells.to_numpy(object, na_value=None).tolist()))
        for title, cells in frame.items()
    }
    notes.lines_read += len(frame)
    return Features(frame.geometry.to_numpy(), properties, frame.crs and frame.crs.to_wkt())


def from_table(table: Table, recipe: GraphRecipe, notes: Notes) -> Features | None:
    """Give the places that a table lists, or None if it lists edges."""
    if recipe.layout != "points" and (
        recipe.layout or recipe.source or any(map(table.has, SOURCES))
    ):
        return None
    with parsing(table.name):
        head = table.frame.head(_SAMPLED_LINES).collect()
    firsts = {key: next(iter(head[key].drop_nulls()), None) for key in table.titles}
    if keys := [key for key, cell in firsts.items() if _is_wkb(cell)]:
        return _from_columns(table, keys, lambda lines: _from_wkb(lines[keys[0]]), notes)
    # An adjacency matrix or a first edge may also have nodes called x and y.
    x, y = (["x"], ["y"]) if recipe.id_property or recipe.layout else ([], [])
    east = table.first_of(*LONGITUDES) or _only_with(table, LONGITUDES) or table.first_of(*x)
    north = table.first_of(*LATITUDES) or _only_with(table, LATITUDES) or table.first_of(*y)
    if east and north and east != north:

        def read_points(lines: Lines) -> Any:
            numbers = (read_numbers(lines[k], recipe.decimal, field="file") for k in (east, north))
            return _points(*numbers)

        return _from_columns(table, [east, north], read_points, notes)
    texts = {key: cell.strip() for key, cell in firsts.items() if isinstance(cell, str)}
    if keys := [key for key, cell in texts.items() if _WKT.match(cell)]:
        return _from_columns(table, keys, lambda lines: _from_wkt(lines[keys[0]]), notes)
    if keys := [key for key, cell in texts.items() if re.match(_COORDINATES, cell)]:
        return _from_columns(table, keys, lambda lines: _from_pairs(lines[keys[0]], notes), notes)
    if recipe.layout or table.has("geometry"):
        message = f"{table.name} needs the columns lon and lat, x and y, or geometry as WKT or WKB"
        raise InputError(message, "file")
    return None


def _only_with(table: Table, names: tuple[str, ...]) -> str | None:
    """Give the one column with such a word in its name, as `stop_lat` or `Latitude (WGS84)`."""
    keys = [
        key
        for key, title in table.titles.items()
        if set(names).intersection(re.findall("[a-z]+", words(title)))
    ]
    return keys[0] if len(keys) == 1 else None


def _from_columns(
    table: Table, placing: list[str], read_shapes: Callable[[Lines], Any], notes: Notes
) -> Features:
    """Read a feature from each line. The columns that are not `placing` are its properties."""
    schema = table.frame.collect_schema()
    binary = [key for key in table.titles if schema[key] == pl.Binary]
    table = replace(table, frame=table.frame.with_columns(pl.col(binary).bin.encode("hex")))
    keys = [key for key in table.titles if not schema[key].is_nested()]
    lines = Lines(table, keys, notes)
    lines.drop_non_data(keys)
    unplaced = lines.frame[placing[0]].is_null()
    if unplaced.any():
        labels = encode(lines[keys[0]].cells).per_line()
        totals = pl.Series([is_total(label or "") for label in labels])
        lines.leave_out(totals & unplaced, "being a total", keys[0])
    properties = {
        table.titles[key]: encode(lines[key].cells).per_line()
        for key in keys
        if table.titles[key] and key not in placing
    }
    with parsing(table.name):
        return Features(read_shapes(lines), properties)


def _points(east: pl.Series, north: pl.Series) -> Any:
    xy = np.array([east.to_numpy(), north.to_numpy()], dtype=np.float64)
    return np.where(np.isnan(xy).any(axis=0), None, shapely.points(*np.nan_to_num(xy)))


def _from_pairs(column: Column, notes: Notes) -> Any:
    """Read `50.1, 10.2`. Latitude comes first, unless the header or the range says otherwise."""
    first, second = (column.cells.str.extract(_COORDINATES, at).cast(float) for at in (1, 2))
    unread = column.cells.is_not_null() & first.is_null()
    column.refuse(unread, "positions are not two numbers", "Write them as 50.1, 10.2", "file")
    named = re.search(r"(lon|lng).*lat|^x\W*y$", folded(column.titles[0]))
    east_first = bool(named or (first.abs() > 90).any())
    notes.inferred["coordinates"] = "longitude, latitude" if east_first else "latitude, longitude"
    return _points(first, second) if east_first else _points(second, first)


def _from_wkt(column: Column) -> Any:
    words = column.cells.str.count_matches(r"[A-Za-z]{4,}").fill_null(0).to_numpy()
    check_limit(int(words.max(initial=0)), MOST_COLLECTIONS, "parts in a geometry collection")
    return shapely.from_wkt(column.cells.str.replace(_SRID, "").to_list())


def _is_wkb(cell: object) -> bool:
    if isinstance(cell, str):  # As PostGIS exports it.
        return bool(re.fullmatch(r"(010[1-7]0000[028AE]0)([0-9A-F]{2}){16,}", cell, re.IGNORECASE))
    return isinstance(cell, bytes) and len(cell) > 20 and cell[0] in (0, 1)


def _from_wkb(column: Column) -> Any:
    cells = column.cells.str.decode("hex").to_list()
    for cell in filter(None, cells):
        check_limit(_count_collections(cell), MOST_COLLECTIONS, "parts in a geometry collection")
    return shapely.from_wkb(cells)


def _count_collections(wkb: bytes) -> int:
    """Walk from header to header, skipping the coordinates."""
    at = count = 0
    while at < len(wkb):
        read = struct.Struct(">I" if wkb[at] == 0 else "<I").unpack_from
        (code,) = read(wkb, at + 1)
        axes, kind = divmod(code & 0xFFFF, 1000)
        if wkb[at] > 1 or axes > 3 or not _POINT <= kind <= _COLLECTION:
            raise ValueError("a geometry is not made of points, lines or polygons")
        has_z, has_m = axes in (1, 3) or code >> 31 & 1, axes in (2, 3) or code >> 30 & 1
        point_bytes = 8 * (2 + has_z + has_m)
        at += 5 + 4 * (code >> 29 & 1)
        if kind == _POINT:
            at += point_bytes
            continue
        (parts,), at = read(wkb, at), at + 4
        at += parts * point_bytes * (kind == _LINE)
        for _ in range(parts if kind == _POLYGON else 0):
            at += 4 + read(wkb, at)[0] * point_bytes
        count += kind > _POLYGON
    return count
