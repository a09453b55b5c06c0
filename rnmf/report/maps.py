"""A map of each pattern, from the polygons or points that came with the graph."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import shapely
from markupsafe import Markup
from matplotlib.axes import Axes
from matplotlib.collections import PathCollection
from matplotlib.colors import Colormap, to_rgba
from matplotlib.figure import Figure
from matplotlib.path import Path
from shapely.geometry import shape

from rnmf.answers.lookup import locate
from rnmf.arrays import Floats, Integers
from rnmf.methods import METHODS
from rnmf.report.drawing import RULE, blank, color_of, place, shades, svg
from rnmf.report.subject import Subject, mix
from rnmf.report.wording import number, percent

WIDTH, HEIGHT, KEY_HEIGHT = 340, 360, 26
MOST_SHAPES = 5000
"""Past this many shapes in all a report's maps, they are pictures, without tips."""
QUIET_SHARE = 0.01
"""A region under this share of the mean total is grey: its mix would be noise."""


@dataclass(frozen=True)
class Atlas:
    """The regions' shapes, in the figure's units."""

    subject: Subject
    areas: Integers
    """The positions of the regions that are `outlines`."""
    outlines: list[Path]
    spots: Integers
    """The positions of the regions that are `points`, busiest first so that none is hidden."""
    points: Floats
    links: Floats
    """The graph's edges between points."""

    @classmethod
    def of(cls, subject: Subject) -> "Atlas | None":
        """Give None where no region has a shape."""
        graph = subject.graph
        if not graph or METHODS[subject.model.method].graph_over == "columns":
            return None
        features = (graph.about.get("geometry") or {}).get("features", [])
        geometry = {feature["id"]: feature["geometry"] for feature in features}
        labels = subject.regions.labels
        found = np.array([at for at in subject.busiest if labels[at] in geometry], dtype=np.int64)
        shapes = np.array([shape(geometry[labels[at]]) for at in found], dtype=object)
        found, shapes = (each[~shapely.is_empty(shapes)] for each in (found, shapes))
        if not len(found):
            return None
        shapes = _projected(shapes, bool(graph.about.get("geographic")))
        is_area = shapely.get_dimensions(shapes) == 2
        areas = shapely.orient_polygons(shapely.simplify(shapes[is_area], 0.3))
        spots, points = found[~is_area], shapely.get_coordinates(shapely.centroid(shapes[~is_area]))
        ends = locate(graph.nodes, tuple(labels[at] for at in spots))[graph.edges]
        links = points[ends[(ends >= 0).all(axis=1)]]
        return cls(subject, found[is_area], list(map(_outline, areas)), spots, points, links)

    def draw(self, k: int) -> Markup:
        """Colour each region by the pattern's share of it. A point's area is its amount."""
        subject, shown = self.subject, np.concatenate([self.areas, self.spots])
        amounts, totals = subject.regions.values[:, k], subject.regions.values.sum(axis=1)
        shares, quiet = mix(subject.regions.values)[:, k], totals < QUIET_SHARE * totals.mean()
        fullest = shares[shown][~quiet[shown]].max(initial=0) or 1
        scale = shades(color_of(k))
        colors = np.where(quiet[:, None], to_rgba(RULE, 0.6), scale(shares / fullest))
        tipped = len(shown) * len(subject.drawn) <= MOST_SHAPES

        def look(regions: Integers) -> dict[str, Any]:
            urls = list(map(str, regions)) if tipped else [None]
            return {"facecolors": colors[regions], "urls": urls, "rasterized": not tipped}

        figure = blank(WIDTH, HEIGHT + KEY_HEIGHT)
        axes = place(figure, 0, KEY_HEIGHT, WIDTH, HEIGHT)
        axes.set(xlim=(-WIDTH / 2, WIDTH / 2), ylim=(-HEIGHT / 2, HEIGHT / 2))
        axes.set_axis_off()
        edge = float(np.clip(8 / np.sqrt(len(shown)), 0.05, 0.6))
        areas = PathCollection(self.outlines, edgecolors="#8d97a3", lw=edge, **look(self.areas))
        axes.add_collection(areas, autolim=False)
        if len(self.spots):
            self._draw_points(axes, amounts[self.spots], lw=edge, **look(self.spots))
        _draw_key(figure, scale, fullest)
        tips = [
            f"{subject.region_name(label)}: {percent(share)} of its total ({number(amount)})"
            for label, share, amount in zip(subject.regions.labels, shares, amounts, strict=True)
            if tipped
        ]
        return svg(figure, f"A map of {subject.name(k)}", tips)

    def _draw_points(self, axes: Axes, amounts: Floats, **look: Any) -> None:
        # One line with breaks is far smaller and quicker than a line for each edge.
        breaks = np.full((len(self.links), 1, 2), np.nan)
        line = np.hstack([self.links, breaks]).reshape(-1, 2)
        axes.plot(*line.T, color=RULE, lw=0.7, zorder=0, rasterized=look["rasterized"])
        largest = np.clip(60_000 / len(amounts), 6, 520)
        sizes = largest * (0.04 + 0.96 * amounts / (amounts.max() or 1))
        axes.scatter(*self.points.T, sizes, edgecolors="#6f7a87", **look)


def _projected(shapes: Any, geographic: bool) -> Any:
    """Centre the shapes and scale them to the figure, keeping their proportions on the ground."""
    if geographic:
        longitudes = shapely.get_coordinates(shapes)[:, 0]
        if np.ptp(longitudes % 360) < np.ptp(longitudes) - 180:  # They straddle the date line.
            shapes = shapely.transform(shapes, lambda xy: np.c_[xy[:, 0] % 360, xy[:, 1]])
    low, high = shapely.total_bounds(shapes).reshape(2, 2)
    centre = (low + high) / 2
    stretch = np.array([np.cos(np.radians(centre[1])) if geographic else 1, 1])
    margin = 4 if (shapely.get_dimensions(shapes) == 2).all() else 30
    crowding = ((high - low) * stretch / (WIDTH - margin, HEIGHT - margin)).max() or 1
    return shapely.transform(shapes, lambda xy: (xy - centre) * stretch / crowding)


def _outline(area: Any) -> Path:
    rings = shapely.get_rings(shapely.get_parts(area))
    paths = (Path(shapely.get_coordinates(ring), closed=True) for ring in rings)
    return Path.make_compound_path(*paths)


def _draw_key(figure: Figure, scale: Colormap, fullest: float) -> None:
    axes = place(figure, WIDTH / 2 - 70, 6, 140, 8)
    axes.imshow(np.linspace(0, 1, 70)[None], scale, aspect="auto", extent=(0, 1, 0, 1))
    axes.set_axis_off()
    axes.text(-0.05, 0.4, "0%", ha="right", va="center")
    axes.text(1.05, 0.4, percent(fullest), va="center")
