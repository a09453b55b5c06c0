"""Charts along the rows: each pattern's curve, all of them stacked, and heat maps by region."""

from collections.abc import Sequence

import numpy as np
from markupsafe import Markup

from rnmf.answers.components import mix
from rnmf.core.arrays import Floats, Integers
from rnmf.report.colors import MUTED, SOFT, component_tone, picture, shades_of, to_shades
from rnmf.report.plot import Plot
from rnmf.report.subject import Subject
from rnmf.report.ticks import Tick
from rnmf.report.wording import brief

MOST_POINTS = 600
MOST_SMALL_POINTS = 168
HEAT_PIXELS = 300
"""A heat map is enlarged to about this size, or the browser would blur its cells."""


def pattern_curve(subject: Subject, k: int) -> Markup:
    values = subject.rows.values[:, k] / len(subject.columns.labels)
    description = f"{subject.name(k)} by {subject.row_noun}"
    return filled_curve(values, component_tone(k), description, subject.row_ticks)


def stacked_curves(subject: Subject, components: Sequence[int]) -> Markup:
    """Stack the given patterns over an average column, with all others together on top."""
    values = subject.rows.values / len(subject.columns.labels)
    others = np.delete(values, components, axis=1).sum(axis=1)
    at, layers = _points(np.column_stack([values[:, components], others]), MOST_POINTS)
    tops = layers.cumsum(axis=1)
    plot = Plot.from_zero((at[0], at[-1]), tops, height=190)
    tones = [*map(component_tone, components), SOFT]
    for layer, top, tone in zip(layers.T, tops.T, tones, strict=True):
        plot.band(at, top - layer, top, f"layer {tone}")
    return plot.svg(f"All patterns by {subject.row_noun}, stacked", subject.row_ticks)


def against_the_city(subject: Subject, own: Floats, city: Floats, tone: str, name: str) -> Markup:
    """Draw two curves as shares of their own totals, so that only their shapes are compared."""
    at, both = _points(100 * mix(np.array([own, city])).T, MOST_SMALL_POINTS)
    plot = Plot.from_zero((at[0], at[-1]), both, height=96)
    plot.band(at, 0 * at, both[:, 1], f"wash {MUTED}")
    plot.line(at, both[:, 0], tone)
    description = f"{name} by {subject.row_noun}, against all regions"
    return plot.svg(description, subject.row_ticks, lambda share: f"{brief(share)}%")


def basis_map(subject: Subject, k: int, regions: Integers) -> Markup:
    """Draw regions x rows: each line is one region's version of a pattern, up to its peak."""
    bases = (subject.model.basis[subject.regions.labels[at]][:, k] for at in regions)
    lines = binned(np.column_stack(list(bases)), MOST_SMALL_POINTS)[1].T
    lines = lines / np.maximum(lines.max(axis=1, keepdims=True), 1e-30)
    # A region that has none of a pattern has no shape for it either.
    lines[subject.fitted_regions.values[regions, k] <= 0] = np.nan
    enlarged = np.ones([max(1, HEAT_PIXELS // side) for side in lines.shape], np.int64)
    pixels = np.kron(to_shades(lines), enlarged)
    plot = Plot((-0.5, len(subject.rows.labels) - 0.5), (0, 1), min(180, 16 * len(lines)))
    plot.image(picture(pixels, shades_of(component_tone(k))))
    description = f"{subject.name(k)} by region and {subject.row_noun}"
    return plot.svg(description, subject.row_ticks, [])


def filled_curve(values: Floats, tone: str, description: str, ticks: Sequence[Tick]) -> Markup:
    at, heights = _points(values, MOST_POINTS)
    plot = Plot.from_zero((at[0], at[-1]), heights, height=96)
    plot.band(at, 0 * at, heights, f"wash {tone}")
    plot.line(at, heights, tone if len(at) < 200 else f"thin {tone}")
    return plot.svg(description, ticks)


def binned(values: Floats, most: int) -> tuple[Floats, Floats]:
    """Average neighbouring lines until few enough are left to draw. Give their positions too."""
    step = -(-len(values) // most)
    starts = np.arange(0, len(values), step)
    sizes = np.diff(starts, append=len(values))
    return starts + (sizes - 1) / 2, (np.add.reduceat(values, starts).T / sizes).T


def _points(values: Floats, most: int) -> tuple[Floats, Floats]:
    """A single value is drawn as a level line."""
    return binned(values, most) if len(values) > 1 else (np.array([-0.5, 0.5]), values[[0, 0]])
