"""What a dry run read, with enough to draw it: a person sees a wrong reading at a glance."""

from datetime import date

import numpy as np
import shapely
from scipy import sparse

from rnmf.core.arrays import Floats
from rnmf.core.kind import Kind
from rnmf.core.labels import Labels
from rnmf.core.spelling import spell_like
from rnmf.inputs import Dataset, Graph
from rnmf.reading.recipe import Recipe
from rnmf.report.wording import day
from rnmf_service.store import datasets, graphs
from rnmf_service.store.tables import Document

MOST_BARS = 180
LARGEST = 5
THIN = 0.005
MAP_SIZE = 600
MOST_SHAPES = 4000


def holds_members(data: Dataset) -> bool:
    """Members who are numbered from 0 do not show in the labels, but they do in the recipe."""
    recipe = data.about.get("recipe", {})
    by_recipe = "row" in recipe or recipe.get("layout") == "baskets"
    return data.kind is Kind.MEMBERS_BY_ITEMS or (data.may_hold_members and by_recipe)


def describe_dataset(data: Dataset) -> Document:
    summary = datasets.summarise(data) | {"of_members": holds_members(data)}
    if len(set(map(len, data.columns))) > 1:
        return summary
    by_row, by_column = (sum(_sums(one, axis) for one in data.matrices) for axis in (1, 0))
    assert isinstance(by_row, np.ndarray)
    assert isinstance(by_column, np.ndarray)
    names, columns = data.about.get("names", {}), data.columns[0]
    if summary["of_members"]:
        return summary | {"largest": _largest(columns, by_column, dict(names.get("column", {})))}
    if len(data.regions) > 1:
        totals = data.tallies.total
        summary["largest"] = _largest(data.regions, totals, dict(names.get("region", {})))
    if calendar := data.calendar:
        covered = calendar["covered"] or [[columns[0], columns[-1]]]
        dates = [day(date.fromisoformat(each)) for each in (covered[0][0], covered[-1][-1])]
        summary["period"] = Recipe(slot=calendar["slot"]).long_slot or calendar["period"]
        if summary["period"] == "day":
            summary["full_days"] = _full_days(columns, by_column)
        summary["by_column"] = {"ends": dates, "bars": _bars(by_column)}
        summary["by_row"] = {"ends": [data.rows[0], data.rows[-1]], "bars": _bars(by_row)}
    return summary


def describe_graph(regions: Labels, graph: Graph) -> Document:
    """Say how a graph meets the data's regions, and outline its map."""
    spelled = set(spell_like(regions, graph.nodes))
    lacking = sorted(spelled - set(graph.nodes))
    return graphs.summarise(graph) | {
        "matched": len(spelled) - len(lacking),
        "regions": len(spelled),
        "lacking": lacking[: 2 * LARGEST],
        "outline": _outline(graph, spelled),
    }


def _full_days(dates: Labels, totals: Floats) -> dict[str, str]:
    """Give `start` and `end` that cut off a day at either end which only stray lines made."""
    is_stray = (totals > 0) & (totals < THIN * np.median(totals))
    if len(dates) < 7 or not (is_stray[0] or is_stray[-1]):
        return {}
    return {"start": dates[int(is_stray[0])], "end": dates[-1 - int(is_stray[-1])]}


def _sums(matrix: object, axis: int) -> Floats:
    if sparse.issparse(matrix):
        cells = sparse.coo_array(matrix)
        sums = np.bincount(cells.coords[1 - axis], np.nan_to_num(cells.data), cells.shape[1 - axis])
        return sums.astype(np.float64)
    return np.asarray(np.nansum(np.asarray(matrix), axis, dtype=float))


def _largest(labels: Labels, totals: Floats, names: dict[str, str]) -> list[tuple[str, float]]:
    top = np.argsort(-totals, kind="stable")[:LARGEST]
    return [(names.get(labels[at], labels[at]), float(totals[at])) for at in top]


def _bars(totals: Floats) -> list[int]:
    """Give heights from 0 to 100, joining neighbours where there are too many."""
    means = np.array([part.mean() for part in np.array_split(totals, min(MOST_BARS, len(totals)))])
    return [int(height) for height in np.ceil(100 * means / (means.max() or 1))]


def _outline(graph: Graph, used: set[str]) -> Document | None:
    """Give SVG paths of the places that have data, and of the others."""
    features = graph.about.get("geometry", {}).get("features", [])
    if not features or len(features) > MOST_SHAPES:
        return None
    shapes = np.array([shapely.geometry.shape(each["geometry"]) for each in features])
    west, south, east, north = shapely.total_bounds(shapes)
    squeeze = np.cos(np.radians((south + north) / 2)) if graph.about.get("geographic") else 1.0
    scale = MAP_SIZE / (max((east - west) * squeeze, north - south) or 1)
    shapes = shapely.transform(shapes, lambda xy: (xy - [west, north]) * [squeeze, -1] * scale)
    paths = {True: "", False: ""}
    for feature, shape in zip(features, shapely.simplify(shapes, 0.7), strict=True):
        is_point = shape.geom_type == "Point"
        for ring in [shape] if is_point else shapely.get_rings(shapely.get_parts(shape)):
            corners = " ".join(f"{x:.1f} {y:.1f}" for x, y in shapely.get_coordinates(ring))
            paths[feature["id"] in used] += f"M{corners}{'h0' if is_point else 'z'}"
    size = [round((east - west) * squeeze * scale), round((north - south) * scale)]
    return {"size": size, "points": is_point, "used": paths[True], "unused": paths[False]}
