"""Maps of each pattern and of the kinds of region, from the shapes that came with the graph."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import shapely
from markupsafe import Markup, escape
from PIL import Image, ImageDraw
from shapely.geometry import shape

from rnmf.answers.components import mix
from rnmf.core.arrays import Floats, Integers
from rnmf.core.positions import locate
from rnmf.report.colors import SHADES, SOFT, Paint, component_tone, picture, shades_of, to_shades
from rnmf.report.subject import Subject
from rnmf.report.wording import number, percent

SIDE = 1000
"""A map's longer side. Coordinates are whole numbers."""
MOST_SHAPES = 8000
"""Past this many shapes in all a report's maps, those of the patterns are pictures."""
MOST_CORNERS, MOST_LINKS = 150_000, 5000
COLOR_RANGE = (2, 98)
"""Colours span these percentiles of the shares, or one odd region would flatten the rest."""
NARROWEST_RANGE = 0.1


class Shaded(NamedTuple):
    """A map, and what its key needs."""

    drawing: Markup
    paints: list[Paint]
    low: float
    high: float


@dataclass(frozen=True)
class Atlas:
    """The regions' shapes, in the drawing's units."""

    subject: Subject
    size: tuple[int, int]
    outlines: dict[int, list[Integers]]
    """The rings of each region that is an area, by its position. The largest comes first."""
    points: dict[int, tuple[int, int]]
    links: Integers
    """The graph's edges between points."""

    @classmethod
    def of(cls, subject: Subject) -> "Atlas | None":
        """Give None where no region has a shape."""
        graph = subject.graph
        if not (graph and subject.has_regions):
            return None
        geometry, labels = graph.geometries, subject.regions.labels
        found = np.array([at for at, label in enumerate(labels) if label in geometry], np.int64)
        shapes = np.array([shape(geometry[labels[at]]) for at in found], dtype=object)
        found, shapes = (each[~shapely.is_empty(shapes)] for each in (found, shapes))
        if not len(found):
            return None
        shapes, size = _projected(shapes, bool(graph.about.get("geographic")))
        is_area = shapely.get_dimensions(shapes) == 2
        areas = np.flatnonzero(is_area)[np.argsort(-shapely.area(shapes[is_area]), kind="stable")]
        outlines = map(_rings, shapely.simplify(shapes[areas], 0.8))
        spots = found[~is_area].tolist()
        points = np.rint(shapely.get_coordinates(shapely.centroid(shapes[~is_area]))).astype(int)
        ends = locate(graph.nodes, tuple(labels[at] for at in spots))[graph.edges]
        return cls(
            subject,
            size,
            dict(zip(found[areas].tolist(), outlines, strict=True)),
            dict(zip(spots, map(tuple, points.tolist()), strict=True)),
            points[ends[(ends >= 0).all(axis=1)]],
        )

    @cached_property
    def definitions(self) -> Markup:
        """The outlines and links, which a page holds once for all its maps."""
        if not self._has_room(1):
            return Markup()
        paths = {f"shape-{at}": _outline(rings, "z") for at, rings in self.outlines.items()}
        paths["links"] = _outline(self.links if len(self.links) <= MOST_LINKS else [], "")
        path = Markup('<path id="{}" d="{}"/>')
        return Markup('<svg class="shapes" aria-hidden="true"><defs>{}</defs></svg>').format(
            Markup().join(path.format(*each) for each in paths.items())
        )

    def of_pattern(self, k: int) -> Shaded:
        """Shade each region by the pattern's share of it. A point's area is its amount."""
        subject, shown = self.subject, [*self.outlines, *self.points]
        amounts, shares = subject.regions.values[:, k], mix(subject.regions.values)[:, k]
        if subject.model.rank == 1:  # It is all of every region, so show where it is instead.
            shares = mix(amounts)
        telling = shares[shown][~subject.quiet[shown]]
        low, high = np.percentile(telling, COLOR_RANGE) if len(telling) else (0, 1)
        low = max(0, min(low, high - NARROWEST_RANGE))
        chosen = np.where(subject.quiet, SHADES, to_shades((shares - low) / (high - low or 1)))
        paints = shades_of(component_tone(k))
        drawing = self.draw(
            f"A map of {subject.name(k)}",
            [*paints, (SOFT, 0.5)],
            chosen,
            amounts,
            lambda at: f"{percent(shares[at])} ({number(amounts[at])})",
            copies=len(subject.drawn),
        )
        return Shaded(drawing, paints, low, high)

    def draw(
        self,
        description: str,
        paints: Sequence[Paint],
        chosen: Integers,
        amounts: Floats,
        tell: Callable[[int], str],
        copies: int = 1,
    ) -> Markup:
        """Give each region its `chosen` paint, a tip that `tell` ends, and a link to its card."""
        radii = self._measure_dots(amounts)
        if self._has_room(copies):
            shapes = {at: f'<use href="#shape-{at}"/>' for at in self.outlines}
            for at, radius in radii.items():
                shapes[at] = '<circle cx="{}" cy="{}" r="{}"/>'.format(*self.points[at], radius)
            looks = [f'class="{tone}" fill-opacity="{opacity}"' for tone, opacity in paints]
            names = self.subject.region_names
            body = '<use href="#links" class="links"/>' + "".join(
                f'<a href="#region-{at}" tabindex="-1" {looks[chosen[at]]}>'
                f"<title>{escape(names[at])}: {escape(tell(at))}</title>{shape}</a>"
                for at, shape in shapes.items()
            )
        else:
            address = picture(self._rasterize(chosen, radii), paints)
            body = f'<image width="100%" height="100%" href="{address}"/>'
        return Markup(
            '<svg class="map" viewBox="0 0 {} {}" stroke-width="{:.1f}" role="group" '
            'aria-label="{}">{}</svg>'
        ).format(
            *self.size, np.clip(20 / np.sqrt(len(chosen)), 0.3, 1.5), description, Markup(body)
        )

    def _has_room(self, copies: int) -> bool:
        corners = sum(len(ring) for rings in self.outlines.values() for ring in rings)
        shapes = len(self.outlines) + len(self.points)
        return shapes * copies <= MOST_SHAPES and corners <= MOST_CORNERS

    def _measure_dots(self, amounts: Floats) -> dict[int, int]:
        """Give areas in proportion to the amounts, largest first, and none too small to see."""
        spots = sorted(self.points, key=lambda at: -amounts[at])
        widest = np.clip(np.sqrt(300_000 / (len(spots) + 1)), 5, 30)
        radii = widest * np.sqrt(amounts[spots] / (amounts[spots].max(initial=0) or 1))
        return dict(
            zip(spots, np.ceil(np.maximum(radii, widest / 4)).astype(int).tolist(), strict=True)
        )

    def _rasterize(self, chosen: Integers, radii: dict[int, int]) -> Integers:
        image = Image.new("L", self.size)
        pen = ImageDraw.Draw(image)
        for at, rings in self.outlines.items():
            for ring in rings:
                pen.polygon(ring.ravel().tolist(), int(chosen[at]) + 1)
        for at, radius in radii.items():
            pen.circle(self.points[at], radius, int(chosen[at]) + 1)
        return np.asarray(image, dtype=np.int64) - 1


def _projected(shapes: Any, geographic: bool) -> tuple[Any, tuple[int, int]]:
    """Scale the shapes to a drawing, keeping their proportions on the ground. Give its size too."""
    if geographic:
        longitudes = shapely.get_coordinates(shapes)[:, 0]
        if np.ptp(longitudes % 360) < np.ptp(longitudes) - 180:  # They straddle the date line.
            shapes = shapely.transform(shapes, lambda xy: np.c_[xy[:, 0] % 360, xy[:, 1]])
    low, high = shapely.total_bounds(shapes).reshape(2, 2)
    centre = (low + high) / 2
    stretch = np.array([np.cos(np.radians(centre[1])) if geographic else 1, -1])
    margin = 6 if (shapely.get_dimensions(shapes) == 2).all() else 70
    extent = (high - low) * np.abs(stretch)
    scale = (SIDE - margin) / (extent.max() or 1)
    size = np.ceil(np.maximum(extent * scale + margin, SIDE / 5))
    placed = shapely.transform(shapes, lambda xy: (xy - centre) * stretch * scale + size / 2)
    return placed, (int(size[0]), int(size[1]))


def _rings(area: Any) -> list[Integers]:
    rings = shapely.get_rings(shapely.get_parts(area))
    return [np.rint(shapely.get_coordinates(ring)[:-1]).astype(np.int64) for ring in rings]


def _outline(lines: Any, ending: str) -> str:
    return "".join(f"M{' '.join(map(str, line.ravel().tolist()))}{ending}" for line in lines)
