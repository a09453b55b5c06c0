"""A map of each pattern, from the polygons or points that came with the graph."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import shapely
from markupsafe import Markup
from matplotlib.collections import PathCollection
from matplotlib.colors import Colormap, to_rgba
from matplotlib.figure import Figure
from matplotlib.path import Path
from numpy.typing import NDArray
from shapely.geometry import shape

from rnmf.answers.components import is_quiet, mix
from rnmf.core.arrays import Floats, Integers
from rnmf.core.positions import locate
from rnmf.report.drawing import RULE, blank, color_of, place, shades, svg
from rnmf.report.subject import Subject
from rnmf.report.wording import number, percent

WIDTH, HEIGHT, KEY_HEIGHT = 340, 420, 26
MOST_SHAPES = 8000
"""Past this many shapes in all a report's maps, they are pictures, without tips."""
MOST_SHARP = 1000
"""A picture of more regions than this is too large to keep at double resolution."""
CORNERS_PER_SHAPE = 15
"""So many corners of an outline take as many bytes as one more shape."""
DOT_SIZES = 12
"""Dots of one size share their outline in the file."""
COLOR_RANGE = (2, 98)
"""Colours span these percentiles of the shares, or one odd region would flatten the rest."""
NARROWEST_RANGE = 0.1
OUTLINE = "#7d8894"


@dataclass(frozen=True)
class Atlas:
    """The regions' shapes, in the figure's units."""

    subject: Subject
    areas: Integers
    """The positions of the regions that are `outlines`."""
    outlines: list[Path]
    spots: Integers
    """The positions of the regions that are `points`."""
    points: Floats
    links: Floats
    """The graph's edges between points."""

    @classmethod
    def of(cls, subject: Subject) -> "Atlas | None":
        """Give None where no region has a shape."""
        graph = subject.graph
        if not graph:
            return None
        features = (graph.about.get("geometry") or {}).get("features", [])
        geometry = {feature["id"]: feature["geometry"] for feature in features}
        labels = subject.regions.labels
        found = np.array(
            [at for at, label in enumerate(labels) if label in geometry], dtype=np.int64
        )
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

    @cached_property
    def quiet(self) -> NDArray[np.bool_]:
        return is_quiet(self.subject.regions.values.sum(axis=1))

    @cached_property
    def has_tips(self) -> bool:
        corners = sum(map(len, self.outlines))
        shapes = len(self.areas) + len(self.spots) + corners / CORNERS_PER_SHAPE
        return shapes * len(self.subject.drawn) <= MOST_SHAPES

    def draw(self, k: int) -> Markup:
        """Colour each region by the pattern's share of it. A point's area is its amount."""
        subject, shown = self.subject, np.concatenate([self.areas, self.spots])
        amounts, shares = subject.regions.values[:, k], mix(subject.regions.values)[:, k]
        if subject.model.rank == 1:  # It is all of every region, so show where it is instead.
            shares = mix(amounts)
        telling = shares[shown][~self.quiet[shown]]
        low, high = np.percentile(telling, COLOR_RANGE) if len(telling) else (0, 1)
        low = max(0, min(low, high - NARROWEST_RANGE))
        scale = shades(color_of(k))
        colors = scale((shares - low) / (high - low or 1))
        colors[self.quiet] = to_rgba(RULE, 0.6)

        def look(regions: Integers) -> dict[str, Any]:
            return {
                "facecolors": colors[regions],
                "edgecolors": OUTLINE,
                "linewidths": np.clip(8 / np.sqrt(len(shown)), 0.05, 0.6),
                "urls": list(map(str, regions)) if self.has_tips else [None],
                "clip_on": False,
                "zorder": 0,
            }

        figure = blank(WIDTH, HEIGHT + KEY_HEIGHT)
        axes = place(figure, 0, KEY_HEIGHT, WIDTH, HEIGHT)
        axes.set(xlim=(-WIDTH / 2, WIDTH / 2), ylim=(-HEIGHT / 2, HEIGHT / 2))
        axes.set_axis_off()
        axes.set_rasterization_zorder(None if self.has_tips else 1)
        axes.add_collection(PathCollection(self.outlines, **look(self.areas)), autolim=False)
        # One line with breaks is far smaller and quicker than a line for each edge.
        breaks = np.full((len(self.links), 1, 2), np.nan)
        axes.plot(*np.hstack([self.links, breaks]).reshape(-1, 2).T, c=RULE, lw=0.7, zorder=-1)
        sizes = _dot_sizes(amounts[self.spots])
        for size in np.unique(sizes)[::-1]:
            alike = sizes == size
            x, y = self.points[alike].T
            axes.scatter(x, y, size, **look(self.spots[alike]))
        _draw_key(figure, scale, low, high)
        tips = [
            f"{subject.region_name(label)}: {percent(share)} ({number(amount)})"
            for label, share, amount in zip(subject.regions.labels, shares, amounts, strict=True)
            if self.has_tips
        ]
        return svg(
            figure, f"A map of {subject.name(k)}", tips, 2 if len(shown) <= MOST_SHARP else 1
        )


def _dot_sizes(amounts: Floats) -> Floats:
    """Give areas in proportion to the amounts, but none too small to show its colour."""
    steps = np.round(DOT_SIZES * np.sqrt(amounts / (amounts.max(initial=0) or 1)))
    largest = np.clip(200_000 / (len(amounts) + 1), 20, 480)
    sizes: Floats = largest * (np.maximum(steps, 2) / DOT_SIZES) ** 2
    return sizes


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


def _draw_key(figure: Figure, scale: Colormap, low: float, high: float) -> None:
    axes = place(figure, WIDTH / 2 - 70, 6, 140, 8)
    axes.imshow(np.linspace(0, 1, 70)[None], scale, aspect="auto", extent=(0, 1, 0, 1))
    axes.set_axis_off()
    axes.text(-0.05, 0.4, percent(low), ha="right", va="center")
    axes.text(1.05, 0.4, percent(high), va="center")
