"""Charts along the rows: each pattern's curve, all of them stacked, and heat maps by region."""

from collections.abc import Callable, Sequence

import numpy as np
from markupsafe import Markup
from matplotlib.axes import Axes
from matplotlib.ticker import FuncFormatter, MaxNLocator

from rnmf.core.arrays import Floats, Integers
from rnmf.report.drawing import RULE, blank, canvas, color_of, fitted, place, shades, svg
from rnmf.report.subject import Subject
from rnmf.report.wording import brief

FULL_WIDTH = 960
MOST_POINTS = 600
MOST_HEAT_CELLS_ACROSS = 170
PANELS_ACROSS = 5
TICK_STEPS = (1, 2, 3, 4, 6, 12, 18, 24, 36, 48, 72, 96, 144, 288)
"""Steps that fall on round times of day."""


def pattern_curve(subject: Subject, k: int, width: float) -> Markup:
    figure, axes = canvas(width, 150)
    filled_curve(axes, subject.rows.values[:, k] / len(subject.columns.labels), color_of(k))
    label_positions(axes, subject.rows.labels, subject.row_name, width)
    return svg(figure, f"{subject.name(k)} by {subject.row_noun}")


def stacked_curves(subject: Subject, components: Sequence[int]) -> Markup:
    """Stack the given patterns over an average column, with all others together on top."""
    figure, axes = canvas(FULL_WIDTH, 230)
    values = subject.rows.values / len(subject.columns.labels)
    others = np.delete(values, components, axis=1).sum(axis=1)
    at, layers = _points(np.column_stack([values[:, components], others]))
    colors = [*map(color_of, components), RULE]
    axes.stackplot(at, layers.T, colors=colors, alpha=0.9, edgecolor="white", linewidth=0.6)
    axes.set_xlim(at[0], at[-1])
    label_amounts(axes)
    label_positions(axes, subject.rows.labels, subject.row_name, FULL_WIDTH)
    return svg(figure, f"All patterns by {subject.row_noun}, stacked")


def basis_maps(subject: Subject, regions: Integers, *, named: bool) -> list[Markup]:
    """Give a heat map of regions x rows for each pattern, several to a figure."""
    labels = [subject.regions.labels[at] for at in regions]
    names = [fitted(subject.region_name(label), 30) for label in labels] if named else []
    drawn = (subject.model.basis[label][:, subject.drawn] for label in labels)
    bases = np.array([binned(basis, MOST_HEAT_CELLS_ACROSS)[1] for basis in drawn])
    # A region that has none of a pattern has no shape for it either.
    present = subject.fitted_regions.values[regions][:, None, subject.drawn] > 0
    bases = np.where(present, bases / np.maximum(bases.max(axis=1, keepdims=True), 1e-30), np.nan)
    figures = -(-len(subject.drawn) // PANELS_ACROSS)
    return [
        _basis_panels(subject, [subject.drawn[at] for at in part], bases[:, :, part], names)
        for part in np.array_split(np.arange(len(subject.drawn)), figures)
    ]


def _basis_panels(
    subject: Subject, components: list[int], bases: Floats, names: list[str]
) -> Markup:
    height = len(names) * (24 if len(names) <= 10 else 14) or 300
    left = 20 + 6.6 * max(map(len, names), default=0)
    step = (FULL_WIDTH - left) / len(components)
    figure = blank(FULL_WIDTH, height + 48)
    for at, k in enumerate(components):
        axes = place(figure, left + at * step, 24, step - 14, height)
        extent = (-0.5, len(subject.rows.labels) - 0.5, len(bases), 0)
        axes.imshow(
            bases[:, :, at], shades(color_of(k)), aspect="auto", vmin=0, vmax=1, extent=extent
        )
        title = fitted(subject.name(k), int(step / 8))
        axes.text(0, -7 * len(bases) / height, title, color=color_of(k), size=13)
        axes.set_yticks([])
        label_positions(axes, subject.rows.labels, subject.row_name, step)
    for at, name in enumerate(names):
        y = 24 + height * (1 - (at + 0.5) / len(names))
        figure.text((left - 8) / FULL_WIDTH, y / (height + 48), name, ha="right", va="center")
    return svg(figure, f"Heat maps of each pattern by region and {subject.row_noun}")


def filled_curve(axes: Axes, values: Floats, color: str) -> None:
    at, heights = _points(values)
    axes.fill_between(at, heights, color=color, alpha=0.18, linewidth=0)
    axes.plot(at, heights, color=color, linewidth=2 if len(at) < 200 else 1)
    axes.set_xlim(at[0], at[-1])
    label_amounts(axes)


def label_amounts(axes: Axes) -> None:
    axes.set_ylim(bottom=0)
    axes.yaxis.set_major_locator(MaxNLocator(4, steps=[1, 2, 5, 10]))
    axes.yaxis.set_major_formatter(FuncFormatter(lambda value, _: brief(value)))
    axes.grid(axis="y")


def label_positions(
    axes: Axes, labels: Sequence[str], name: Callable[[str], str], width: float
) -> None:
    """Name as many evenly spaced labels as there is room for."""
    length = min(14, max(len(name(label)) for label in labels[:: len(labels) // 100 + 1]))
    least = len(labels) / min(12, max(1, width // (7 * length + 10)))
    roomy = [step for step in TICK_STEPS if least <= step <= 2 * least + 1] or [int(least) + 1]
    step = min(roomy, key=lambda step: len(labels) % step > 0)
    at = range(0, len(labels), step)
    axes.set_xticks(at, [fitted(name(labels[each]), 14) for each in at])


def binned(values: Floats, most: int = MOST_POINTS) -> tuple[Floats, Floats]:
    """Average neighbouring lines until few enough are left to draw. Give their positions too."""
    step = -(-len(values) // most)
    starts = np.arange(0, len(values), step)
    sizes = np.diff(starts, append=len(values))
    return starts + (sizes - 1) / 2, (np.add.reduceat(values, starts).T / sizes).T


def _points(values: Floats) -> tuple[Floats, Floats]:
    """A single value is drawn as a level line."""
    return binned(values) if len(values) > 1 else (np.array([-0.5, 0.5]), values[[0, 0]])
