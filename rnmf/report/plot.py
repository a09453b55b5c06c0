"""A chart as inline SVG that fills any width while its text keeps its size.

Shapes lie in an inner drawing that is stretched. Text lies outside it, placed by percentages. All
styling is by class, since the content security policy allows no inline style.
"""

import math
from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import Any

import numpy as np
from markupsafe import Markup, escape

from rnmf.core.arrays import Floats
from rnmf.core.positions import find_runs
from rnmf.report.ticks import Tick, amount_ticks
from rnmf.report.wording import brief

GRID = 2000
"""The inner drawing's width. Coordinates are whole numbers, which keeps the file small."""
UNITS_PER_PIXEL = 3
TOP, BOTTOM = 12, 24
WIDTHS = {"from-l": 650, "from-m": 390, "from-s": 240, "": 110}
"""The narrowest plot in which the style sheet shows each class of tick."""
LETTER_WIDTH, LABEL_GAP = 6.8, 12
LAST_LONG_TICK = 97
"""In percent. A long label beyond this would hang out of the plot."""


class Plot:
    """Collects shapes in the data's units. NaN breaks a line or a band."""

    def __init__(self, across: tuple[float, float], up: tuple[float, float], height: int) -> None:
        self.across, self.up, self.height = _widened(across), _widened(up), height
        self._shapes: list[str] = []
        self._marks: list[str] = []

    @classmethod
    def from_zero(cls, across: tuple[float, float], *series: Floats, height: int) -> "Plot":
        """Leave room for the largest value of any of the `series`."""
        top = max(float(np.fmax.reduce(each, axis=None, initial=0)) for each in series)
        return cls(across, (0, 1.03 * top), height)

    def line(self, x: Floats, y: Floats, look: str) -> None:
        # The closing "h0" makes a lone value show as a dot.
        self._add_path(
            "".join(f"M{self._trace(x[run], y[run])}h0" for run in _runs(y)), f"line {look}"
        )

    def band(self, x: Floats, low: Floats, high: Floats, look: str) -> None:
        outlines = (
            self._trace(np.r_[x[run], x[run][::-1]], np.r_[high[run], low[run][::-1]])
            for run in _runs(low + high)
        )
        self._add_path("".join(f"M{outline}z" for outline in outlines), look)

    def boxes(self, left: Floats, right: Floats, top: Floats | None, look: str) -> None:
        """Draw bars, or with no `top` shade stretches from bottom to top."""
        starts, ends = (np.clip(self._x(each), 0, GRID) for each in (left, right))
        tops = np.zeros_like(starts) if top is None else self._y(top)
        sides = zip(starts.tolist(), np.maximum(ends - starts, 3).tolist(), tops, strict=True)
        floor = self.height * UNITS_PER_PIXEL
        self._add_path("".join(f"M{x} {floor}V{y}h{wide}V{floor}z" for x, wide, y in sides), look)

    def rules(self, x: Sequence[float], look: str) -> None:
        floor = self.height * UNITS_PER_PIXEL
        self._add_path("".join(f"M{at} 0V{floor}" for at in self._x(x)), f"line {look}")

    def image(self, address: str) -> None:
        self._shapes.append(
            f'<image width="100%" height="100%" preserveAspectRatio="none" href="{address}"/>'
        )

    def dot(self, x: float, y: float, radius: int, look: str, text: str = "") -> None:
        across, down = self._percent(x), self._pixel(y)
        self._marks.append(f'<circle cx="{across}%" cy="{down}" r="{radius}" class="{look}"/>')
        if text:
            self._marks.append(
                f'<text x="{across}%" y="{down}" class="on-dot">{escape(text)}</text>'
            )

    def svg(
        self,
        description: str,
        ticks: Sequence[Tick],
        levels: Sequence[Tick] | Callable[[float], str] = brief,
    ) -> Markup:
        """Give the markup. `levels` label the left side, or spell the amounts on its grid lines."""
        grid = ""
        if callable(levels):
            levels = amount_ticks(*self.up, max(4, self.height // 30), levels)
            rules = (self._pixel(level.at) for level in levels)
            grid = "".join(f'<line x2="100%" y1="{y}" y2="{y}"/>' for y in rules)
        side = "".join(
            f'<text x="-6" y="{self._pixel(at)}">{escape(text)}</text>' for at, text in levels
        )
        height, shapes = TOP + self.height + BOTTOM * bool(ticks), "".join(self._shapes)
        return Markup(
            f'<div class="plot"><svg height="{height}" role="img" '
            f'aria-label="{escape(description)}"><g class="grid">{grid}</g>'
            f'<svg y="{TOP}" height="{self.height}" preserveAspectRatio="none" '
            f'viewBox="0 0 {GRID} {self.height * UNITS_PER_PIXEL}">{shapes}</svg>'
            f'<g class="levels">{side}</g>{self._label_ticks(ticks)}{"".join(self._marks)}'
            "</svg></div>"
        )

    def _label_ticks(self, ticks: Sequence[Tick]) -> str:
        """Give each tick the class of the narrowest plot that has room for it."""
        placed = [(self._percent(at), text) for at, text in ticks]
        placed = [(x, text) for x, text in placed if x < LAST_LONG_TICK or len(text) < 6]
        if not placed:
            return ""
        apart = max(0.01, min((b[0] - a[0] for a, b in pairwise(placed)), default=100)) / 100
        room = LETTER_WIDTH * max(len(text) for _, text in placed) + LABEL_GAP
        classes: dict[int, str] = {}
        for name, width in WIDTHS.items():
            stride = 2 ** max(0, math.ceil(math.log2(room / (apart * width))))
            classes |= dict.fromkeys(range(0, len(placed), stride), name and f' class="{name}"')
        below = TOP + self.height + 17
        return "".join(
            f'<text x="{placed[at][0]}%" y="{below}"{shown}>{escape(placed[at][1])}</text>'
            for at, shown in sorted(classes.items())
        )

    def _add_path(self, outline: str, look: str) -> None:
        if outline:
            self._shapes.append(f'<path class="{look}" d="{outline}"/>')

    def _trace(self, x: Floats, y: Floats) -> str:
        return " ".join(map(str, np.column_stack([self._x(x), self._y(y)]).ravel().tolist()))

    def _x(self, x: Any) -> Any:
        return np.rint(GRID * _share(np.asarray(x), self.across)).astype(int)

    def _y(self, y: Floats) -> Any:
        return np.rint(self.height * UNITS_PER_PIXEL * (1 - _share(y, self.up))).astype(int)

    def _percent(self, x: float) -> float:
        return round(100 * float(_share(x, self.across)), 1)

    def _pixel(self, y: float) -> int:
        return round(TOP + self.height * (1 - float(_share(y, self.up))))


def _share(value: Any, ends: tuple[float, float]) -> Any:
    return (value - ends[0]) / (ends[1] - ends[0])


def _widened(ends: tuple[float, float]) -> tuple[float, float]:
    low, high = map(float, ends)
    return (low, high) if high > low else (low, low + max(1, abs(low)))


def _runs(values: Floats) -> list[slice]:
    """Give the stretches that hold no NaN."""
    return list(map(slice, *find_runs(~np.isnan(values))))
