"""Places on a map, and which of them are neighbours."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import shapely
from scipy.spatial import KDTree

from rnmf.core.about import GraphAbout
from rnmf.core.arrays import Floats, Integers
from rnmf.core.errors import InputError
from rnmf.core.labels import Labels, examples
from rnmf.reading.files.tables import parsing
from rnmf.reading.graphs.recipe import GraphRecipe
from rnmf.reading.limits import MAX_EDGES, check_limit
from rnmf.reading.notes import Notes

_METRES_PER_DEGREE = 111_320
_BLOCK = 256
_FAR_STEPS = 200
"""Points this many usual steps apart are no neighbours: one of them has a wrong position."""
_NEVER_FAR_METRES = 300_000

Properties = Mapping[str, Sequence[str | None]]


class Features(NamedTuple):
    """A map as its file holds it."""

    shapes: Any
    """An array of Shapely geometries, with None for a feature that has none."""
    properties: Properties
    crs: str | None = None
    """The coordinate system that the file states, as a code, WKT or PROJJSON."""


@dataclass(frozen=True)
class Places:
    ids: Labels
    shapes: Any
    """An array of Shapely geometries, with None for a place that has none."""
    names: dict[str, str]
    geographic: bool
    """Whether the coordinates are longitudes and latitudes."""
    crs: str | None = None
    """The projection that they are in otherwise, if it is known."""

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
        return {
            "geometry": geometry,
            "geographic": self.geographic,
            "crs": self.crs,
            "names": self.names,
        }

    def neighbors(self, recipe: GraphRecipe, notes: Notes) -> Integers:
        """Give each pair of neighbours once, as positions in `ids`."""
        if self.layout == "points":
            pairs = self._nearest(recipe.neighbors, notes)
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

    def _nearest(self, count: int, notes: Notes) -> Integers:
        # In order of id, so that the file's order does not settle ties.
        placed = np.array([at for at in np.argsort(self.ids) if self.shapes[at] is not None])
        check_limit(len(placed) * count, 2 * MAX_EDGES, "edges", "neighbors")
        points = _positions(self.shapes[placed], self.geographic)
        distances, near = KDTree(points).query(points, range(1, min(count + 1, len(placed)) + 1))
        other = near != np.arange(len(placed))[:, None]
        chosen = other & (other.cumsum(axis=1) <= count)
        far = chosen & (distances > _spacing(points, self.geographic)[1])
        if remote := [self.ids[at] for at in placed[far.any(axis=1)]]:
            notes.warn(
                f"These places are far from the rest, and not joined to it: {examples(remote)}."
            )
        own, rank = np.nonzero(chosen & ~far)
        return np.stack([placed[own], placed[near[own, rank]]], axis=1)


def _positions(points: Any, geographic: bool) -> Floats:
    """Give coordinates in which straight distances are true: on the globe, in metres."""
    xy: Floats = shapely.get_coordinates(points)
    if not geographic:
        return xy
    east, north = np.radians(xy.T)
    flat = np.cos(north)
    unit = np.stack([flat * np.cos(east), flat * np.sin(east), np.sin(north)], axis=1)
    return np.asarray(unit * np.degrees(_METRES_PER_DEGREE))


def _spacing(points: Floats, geographic: bool) -> tuple[Floats, float]:
    """Give each point's distance to the nearest other spot, and the distance that counts as far."""
    spots, spot_of = np.unique(points, axis=0, return_inverse=True)
    steps = KDTree(spots).query(spots, [2])[0][:, 0]
    # A projected map's unit is unknown, so only its own spacing can say what is far.
    far = _FAR_STEPS * float(np.median(steps)) * (1 if geographic else 10)
    return steps[spot_of], max(far, _NEVER_FAR_METRES * geographic)


def _unplace_strays(places: Places, notes: Notes) -> None:
    """Drop the position of a point that lies alone, as it does at 0, 0 or with swapped axes."""
    placed = np.flatnonzero(~shapely.is_missing(places.shapes))
    steps, far = _spacing(_positions(places.shapes[placed], places.geographic), places.geographic)
    if len(strays := placed[steps > far]):
        notes.warn(
            f"These places lie far from all others, so their positions were taken as wrong and "
            f"they have no neighbours: {examples([places.ids[at] for at in strays])}."
        )
        places.shapes[strays] = None


def build_places(features: Features, recipe: GraphRecipe, notes: Notes) -> Places:
    """Give each feature its id and name. Polygons with one id are the parts of one place."""
    shapes, properties = shapely.force_2d(features.shapes), features.properties
    shapes[shapely.is_empty(shapes)] = None
    if not (np.abs(shapely.get_coordinates(shapes)) < 1e12).all():
        raise InputError("the map has coordinates that are not finite or far too large", "file")
    by_case = {title.casefold(): title for title in properties}

    def named(title: str) -> str:
        return title if title in properties else by_case.get(title.casefold(), title)

    may_repeat = bool((shapely.get_dimensions(shapes) == 2).any())
    ids = _ids(properties, recipe.id_property and named(recipe.id_property), may_repeat, notes)
    title = named(recipe.name_property or "name")
    if recipe.name_property and title not in properties:
        message = f"there is no property {title!r}, only {examples(list(properties), 30)}"
        raise InputError(message, "name_property")
    names = {id: name for id, name in zip(ids, properties.get(title, ()), strict=False) if name}
    if len(set(ids)) < len(ids):
        ids, shapes = _join_parts(ids, shapes, notes)
    if lacking := [label for label, shape in zip(ids, shapes, strict=True) if shape is None]:
        notes.warn(f"These places have no geometry, so no neighbours: {examples(lacking)}.")
    places = Places(ids, shapes, names, *_settle_coordinates(shapes, features.crs))
    if places.layout == "points":
        _unplace_strays(places, notes)
    return places


def _settle_coordinates(shapes: Any, crs: str | None) -> tuple[bool, str | None]:
    """Give whether they are degrees, and else their projection.

    The coordinates come first, since files that were projected often still say WGS 84.
    """
    could_be_degrees = bool((np.abs(shapely.total_bounds(shapes)) <= [360, 90, 360, 90]).all())
    if crs in (None, "EPSG:4326"):
        return could_be_degrees, None
    from pyproj import CRS  # On use, as few maps need it.

    with parsing("the map's coordinate system"):
        stated = CRS(crs)
    return could_be_degrees and stated.is_geographic, crs if stated.is_projected else None


def _join_parts(ids: Labels, shapes: Any, notes: Notes) -> tuple[Labels, Any]:
    parts: dict[str, list[Any]] = {}
    for id, shape in zip(ids, shapes, strict=True):
        parts.setdefault(id, []).append(shape)
    split = [id for id, each in parts.items() if len(each) > 1]
    notes.warn(f"Polygons with the same id were taken as parts of one place: {examples(split)}.")
    with parsing("the map"):
        for id in split:
            pieces = shapely.get_parts(parts[id])
            parts[id] = [shapely.multipolygons(pieces) if len(pieces) else None]
    return tuple(parts), np.array([each[0] for each in parts.values()], dtype=object)


def _ids(properties: Properties, title: str | None, may_repeat: bool, notes: Notes) -> Labels:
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
    given = properties.get(title or "", ())
    if may_repeat and all(given) and len(set(given)) > 1:
        return tuple(filter(None, given))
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
