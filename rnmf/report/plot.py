"""A chart as inline SVG that fills any width while its text keeps its size.

Shapes lie in an inner drawing that is stretched. Text lies outside it, placed by percentages. All
styling is by class, since the content security policy allows no inline style.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from markupsafe import Markup

from rnmf.core.arrays import Floats
from rnmf.report.ticks import Tick, amount_ticks
from rnmf.report.wording import brief

GRID = 2000
"""The inner drawing's width. Coordinates are whole numbers, which keeps the file small."""
UNITS_PER_PIXEL = 3
TOP, BOTTOM = 12, 24
WIDTHS = {"from-l": 650, "from-m": 390, "from-s": 240, "": 110}
"""The narrowest plot in which the style sheet shows each class of tick."""
LETTER_WIDTH, LABEL_GAP = 6.8, 12


class Plot:
    """Collects shapes in the data's units. NaN breaks a line or a band."""

    def __init__(self, across: tuple[float, float], up: tuple[float, float], height: int) -> None:
        self.across, self.up, self.height = _widened(across), _widened(up), height
        self._shapes: list[Markup] = []
        self._marks: list[Markup] = []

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
            Markup(
                '<image width="100%" height="100%" preserveAspectRatio="none" href="{}"/>'
            ).format(address)
        )

    def dot(self, x: float, y: float, radius: int, look: str, text: str = "") -> None:
        place = self._percent(x), self._pixel(y)
        mark = Markup('<circle cx="{}%" cy="{}" r="{}" class="{}"/>').format(*place, radius, look)
        if text:
            mark += Markup('<text x="{}%" y="{}" class="on-dot">{}</text>').format(*place, text)
        self._marks.append(mark)

    def svg(
        self,
        description: str,
        ticks: Sequence[Tick],
        levels: Sequence[Tick] | Callable[[float], str] = brief,
    ) -> Markup:
        """Give the markup. `levels` label the left side, or spell the amounts on its grid lines."""
        grid: list[Markup] = []
        if callable(levels):
            levels = amount_ticks(*self.up, max(4, self.height // 30), levels)
            rule = Markup('<line x2="100%" y1="{0}" y2="{0}"/>')
            grid = [rule.format(self._pixel(level.at)) for level in levels]
        label = Markup('<text x="-6" y="{}">{}</text>')
        return Markup(
            '<div class="plot"><svg height="{}" role="img" aria-label="{}"><g class="grid">{}</g>'
            '<svg y="{}" height="{}" viewBox="0 0 {} {}" preserveAspectRatio="none">{}</svg>'
            '<g class="levels">{}</g><g class="ticks">{}</g>{}</svg></div>'
        ).format(
            *(TOP + self.height + BOTTOM * bool(ticks), description, Markup().join(grid)),
            *(TOP, self.height, GRID, self.height * UNITS_PER_PIXEL, Markup().join(self._shapes)),
            Markup().join(label.format(self._pixel(each.at), each.text) for each in levels),
            Markup().join(self._label_ticks(ticks)),
            Markup().join(self._marks),
        )

    def _label_ticks(self, ticks: Sequence[Tick]) -> list[Markup]:
        """Give each tick the class of the narrowest plot that has room for it."""
        ticks = [tick for tick in ticks if len(tick.text) < 6 or self._percent(tick.at) < 97]
        if not ticks:
            return []
        places = [self._percent(tick.at) for tick in ticks]
        apart = max(0.01, min(np.diff(places), default=100)) / 100
        room = LETTER_WIDTH * max(len(tick.text) for tick in ticks) + LABEL_GAP
        classes: dict[int, str] = {}
        for name, width in WIDTHS.items():
            stride = 2 ** max(0, int(np.ceil(np.log2(room / (apart * width)))))
            classes |= dict.fromkeys(range(0, len(ticks), stride), name)
        label = Markup('<text x="{}%" y="{}"{}>{}</text>')
        return [
            label.format(
                places[at], TOP + self.height + 17, name and _classed(name), ticks[at].text
            )
            for at, name in sorted(classes.items())
        ]

    def _add_path(self, outline: str, look: str) -> None:
        if outline:
            self._shapes.append(Markup('<path class="{}" d="{}"/>').format(look, outline))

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


def _classed(name: str) -> Markup:
    return Markup(' class="{}"').format(name)


def _share(value: Any, ends: tuple[float, float]) -> Any:
    return (value - ends[0]) / (ends[1] - ends[0])


def _widened(ends: tuple[float, float]) -> tuple[float, float]:
    low, high = map(float, ends)
    return (low, high) if high > low else (low, low + max(1, abs(low)))


def _runs(values: Floats) -> list[slice]:
    """Give the stretches that hold no NaN."""
    edges = np.flatnonzero(np.diff(~np.isnan(values), prepend=False, append=False))
    return [slice(start, stop) for start, stop in edges.reshape(-1, 2).tolist()]
