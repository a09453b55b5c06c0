"""Charts of how far to trust a fit: convergence, the search behind "auto", and a study's scores."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from markupsafe import Markup
from matplotlib.ticker import FuncFormatter, MaxNLocator

from rnmf.fitting.model import Model
from rnmf.report.curves import FULL_WIDTH, MOST_POINTS
from rnmf.report.drawing import INK, MUTED, PALETTE, canvas, fitted, svg
from rnmf.report.wording import SCORE_NAMES, brief
from rnmf.studies.conclusion import HIGHER_IS_BETTER
from rnmf.studies.results import StudyResult

CHOSEN = PALETTE[2]
HALF_WIDTH = 465
MOST_COMPARED = 30


def convergence(model: Model) -> Markup:
    figure, axes = canvas(HALF_WIDTH, 210, left=60, bottom=42)
    objective = np.array(model.history, dtype=np.float64)
    kept = np.unique(np.geomspace(1, len(objective), MOST_POINTS).round().astype(int)) - 1
    iterations = np.array(model.trace["iteration"])[kept]
    axes.plot(iterations, objective[kept], color=PALETTE[0], marker="o", markevery=[-1], lw=2)
    axes.xaxis.set_major_locator(MaxNLocator(6, integer=True, min_n_ticks=1))
    axes.yaxis.set_major_locator(MaxNLocator(4))
    axes.yaxis.set_major_formatter(FuncFormatter(lambda value, _: brief(value)))
    axes.set_xlabel("Iteration")
    axes.grid(axis="y")
    return svg(figure, "The objective after each iteration")


def rank_search(search: Mapping[str, Any]) -> Markup | None:
    """Draw held-out loss by rank, at the weights that the search tried every rank with."""
    if "rank" not in search["chosen"]:
        return None
    first = search["trials"][0]
    weights = [name for name in search["chosen"] if name != "rank"]
    trials = [each for each in search["trials"] if all(each[w] == first[w] for w in weights)]
    trials = [each for each in trials if each.get("varies") != "weights"]
    ranks, losses = ([each[name] for each in trials] for name in ("rank", "held_out_loss"))
    figure, axes = canvas(HALF_WIDTH, 210, left=60, bottom=42)
    axes.plot(ranks, losses, color=PALETTE[0], marker="o", markersize=4, lw=2)
    chosen = ranks.index(search["chosen"]["rank"])
    axes.scatter(ranks[chosen], losses[chosen], 130, "none", edgecolors=CHOSEN, lw=2, zorder=3)
    axes.set_xticks(ranks)
    axes.yaxis.set_major_locator(MaxNLocator(4))
    axes.yaxis.set_major_formatter(FuncFormatter(lambda value, _: brief(value)))
    axes.set_xlabel("Rank")
    axes.margins(y=0.1)
    axes.grid(axis="y")
    return svg(figure, "Held-out loss by rank")


def comparison(study: StudyResult) -> Markup:
    """Draw each candidate's score on each split, and its mean."""
    scored = [row for row in study.table if not row.error]
    rows = [row for at, row in enumerate(scored) if at < MOST_COMPARED or row.recommended]
    colors = [CHOSEN if row.recommended else PALETTE[0] if row.near_best else MUTED for row in rows]
    lines = [(row.label, row.scores[study.metric]) for row in rows]
    if study.baseline and study.metric in study.baseline.scores:
        lines.append((f"baseline: {study.baseline.label}", study.baseline.scores[study.metric]))
        colors.append(INK)
    names = [fitted(label, 60) for label, _ in lines]
    left = 16 + 6.6 * max(map(len, names))
    figure, axes = canvas(FULL_WIDTH, 52 + 26 * len(lines), left=left, bottom=44)
    places = np.arange(len(lines))
    splits = np.array([spread.values for _, spread in lines])
    each_split = np.repeat(colors, study.splits).tolist()
    axes.scatter(splits.ravel(), places.repeat(study.splits), 24, each_split, alpha=0.3, lw=0)
    axes.scatter(splits.mean(axis=1), places, 70, colors, marker="D", lw=0)
    axes.set_yticks(places, names)
    better = "higher" if study.metric in HIGHER_IS_BETTER else "lower"
    axes.set(
        ylim=(len(lines) - 0.5, -0.5),
        xlabel=f"{SCORE_NAMES[study.metric]} on unseen cells: {better} is better",
    )
    axes.xaxis.set_major_formatter(FuncFormatter(lambda value, _: brief(value)))
    axes.grid(axis="y")
    return svg(figure, "Each candidate's score on each split")
