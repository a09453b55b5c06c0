"""Places on a map, and which of them are neighbours."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
import shapely
from scipy.spatial import KDTree

from rnmf.core.about import GraphAbout
from rnmf.core.arrays import Integers
from rnmf.core.errors import InputError
from rnmf.core.labels import Labels, as_label, examples
from rnmf.reading.files.tables import Table, parsing
from rnmf.reading.graphs.recipe import GraphRecipe
from rnmf.reading.limits import MAX_EDGES, check_limit
from rnmf.reading.notes import Notes
from rnmf.reading.values.labels import encode
from rnmf.reading.values.lines import Lines
from rnmf.reading.values.numbers import read_numbers

LONGITUDES = ("lon", "lng", "long", "longitude", "stop_lon")
LATITUDES = ("lat", "latitude", "stop_lat")

_METRES_PER_DEGREE = 111_320
_BLOCK = 256

Properties = Mapping[str, Sequence[str | None]]


@dataclass(frozen=True)
class Places:
    ids: Labels
    shapes: Any
    """An array of Shapely geometries, with None for a place that has none."""
    names: dict[str, str]

    @property
    def geographic(self) -> bool:
        """Whether the coordinates can be longitudes and latitudes."""
        return bool((np.abs(shapely.total_bounds(self.shapes)) <= [360, 90, 360, 90]).all())

    @property
    def layout(self) -> str:
        kinds = {shape.geom_type for shape in self.shapes if shape is not None}
        if kinds == {"Point"}:
            return "points"
        if kinds and kinds <= {"Polygon", "MultiPolygon", "GeometryCollection"}:
            return "polygons"
        found = examples(sorted(kinds)) or "nothing"
        raise InputError(f"a map must hold polygons or else points, not {found}", "file")

    def facts(self) -> GraphAbout:
        """Give what `Graph.about` keeps for maps."""
        features = [
            {"type": "Feature", "id": label, "properties": {}, "geometry": json.loads(text)}
            for label, text in zip(self.ids, shapely.to_geojson(self.shapes), strict=True)
            if text is not None
        ]
        geometry = {"type": "FeatureCollection", "features": features}
        return {"geometry": geometry, "geographic": self.geographic, "names": self.names}

    def neighbours(self, recipe: GraphRecipe) -> Integers:
        """Give each pair of neighbours once, as positions in `ids`."""
        if self.layout == "points":
            pairs = self._nearest(recipe.neighbors)
        else:
            pairs = self._touching(recipe.tolerance)
        return np.unique(np.sort(pairs[pairs[:, 0] != pairs[:, 1]], axis=1), axis=0)

    def _touching(self, tolerance: float) -> Integers:
        shapes = self.shapes
        if self.geographic:
            _, south, _, north = shapely.total_bounds(shapes)
            scale = _METRES_PER_DEGREE * np.array([np.cos(np.radians((south + north) / 2)), 1])
            shapes = shapely.transform(shapes, lambda points: points * scale)
        tree, blocks, count = shapely.STRtree(shapes), [], 0
        for first in range(0, len(shapes), _BLOCK):
            found = tree.query(shapes[first : first + _BLOCK], "dwithin", tolerance)
            blocks.append(found.T + np.array([first, 0]))
            count += found.shape[1] // 2
            check_limit(count, MAX_EDGES, "edges", "tolerance")
        return np.concatenate(blocks)

    def _nearest(self, count: int) -> Integers:
        # In order of id, so that the file's order does not settle ties.
        placed = np.array([at for at in np.argsort(self.ids) if self.shapes[at] is not None])
        check_limit(len(placed) * count, 2 * MAX_EDGES, "edges", "neighbors")
        points = shapely.get_coordinates(self.shapes[placed])
        if self.geographic:
            east, north = np.radians(points.T)
            flat = np.cos(north)
            points = np.stack([flat * np.cos(east), flat * np.sin(east), np.sin(north)], axis=1)
        _, near = KDTree(points).query(points, range(1, min(count + 1, len(placed)) + 1))
        other = near != np.arange(len(placed))[:, None]
        own, rank = np.nonzero(other & (other.cumsum(axis=1) <= count))
        return np.stack([placed[own], placed[near[own, rank]]], axis=1)


def from_geojson(document: Mapping[str, Any], recipe: GraphRecipe, notes: Notes) -> Places:
    features = [document] if document.get("type") == "Feature" else document.get("features")
    if not (isinstance(features, list) and features):
        raise InputError("GeoJSON must be a FeatureCollection with some features", "file")
    with parsing("the GeoJSON"):
        texts = [one.get("geometry") and json.dumps(one["geometry"]) for one in features]
        shapes = shapely.force_2d(shapely.from_geojson([text or None for text in texts]))
        records = [{**(one.get("properties") or {})} for one in features]
    titles = dict.fromkeys(title for record in records for title in record)
    check_limit(len(titles) * len(records), 10 * MAX_EDGES, "properties in the GeoJSON")
    properties = {title: [_label(record.get(title)) for record in records] for title in titles}
    own_ids = [_label(one.get("id")) for one in features]
    if any(own_ids) and "id" not in properties:
        properties["id"] = own_ids
    notes.lines_read += len(features)
    return _places(shapes, properties, recipe, notes)


def from_points(table: Table, recipe: GraphRecipe, notes: Notes) -> Places:
    east, north = table.first_of(*LONGITUDES, "x"), table.first_of(*LATITUDES, "y")
    if not (east and north):
        raise InputError(f"{table.name} needs the columns lon and lat, or x and y", "file")
    lines = Lines(table, table.titles, notes)
    lines.drop_non_data(list(table.titles))
    xy = [
        read_numbers(lines[key], recipe.decimal, field="file").to_numpy() for key in (east, north)
    ]
    placed = ~np.isnan(xy).any(axis=0)
    shapes = np.where(placed, shapely.points(*np.nan_to_num(xy)), None)
    properties = {
        title: encode(lines[key].cells).per_line()
        for key, title in table.titles.items()
        if title and key not in (east, north)
    }
    return _places(shapes, properties, recipe, notes)


def _label(value: object) -> str | None:
    return (as_label(value).strip() or None) if isinstance(value, str | int | float) else None


def _places(shapes: Any, properties: Properties, recipe: GraphRecipe, notes: Notes) -> Places:
    shapes[shapely.is_empty(shapes)] = None
    if not (np.abs(shapely.get_coordinates(shapes)) < 1e12).all():
        raise InputError("the map has coordinates that are not finite or far too large", "file")
    by_case = {title.casefold(): title for title in properties}

    def named(title: str) -> str:
        return title if title in properties else by_case.get(title.casefold(), title)

    ids = _ids(properties, recipe.id_property and named(recipe.id_property), notes)
    if lacking := [label for label, shape in zip(ids, shapes, strict=True) if shape is None]:
        notes.warn(f"These places have no geometry, so no neighbours: {examples(lacking)}.")
    title = named(recipe.name_property or "name")
    if recipe.name_property and title not in properties:
        message = f"there is no property {title!r}, only {examples(list(properties), 30)}"
        raise InputError(message, "name_property")
    names = zip(ids, properties.get(title, ()), strict=False)
    return Places(ids, shapes, {label: name for label, name in names if name})


def _ids(properties: Properties, title: str | None, notes: Notes) -> Labels:
    unique = {
        name: tuple(filter(None, values))
        for name, values in properties.items()
        if len(set(values) - {None}) == len(values)
    }
    if not title:
        # Feature ids may be mere row numbers, so trust them only if a property agrees.
        agreeing = [name for name in unique if name != "id" and unique[name] == unique.get("id")]
        candidates = (
            agreeing[:1] or [name for name in unique if name.lower() != "name"] or [*unique]
        )
        if len(candidates) == 1 and (agreeing or len(unique) == 1 or "id" not in unique):
            title = notes.inferred["id_property"] = candidates[0]
    if title and title in unique:
        return unique[title]
    fault = "give id_property, the property that holds the ids used in the data"
    if title and title in properties:
        values = sorted(value or "" for value in properties[title])
        repeats = {a for a, b in pairwise(values) if a == b and a}
        found = f"{examples(sorted(repeats))} repeat" if repeats else "some places lack it"
        fault = f"the property {title!r} is not unique: {found}"
    elif title:
        fault = f"there is no property {title!r}"
    choices = examples(list(unique), 30) or "none"
    raise InputError(f"{fault}. These properties are unique: {choices}", "id_property")
