"""Charts of how far to trust a fit: convergence, the search behind "auto", and a study's scores."""

from collections.abc import Mapping
from itertools import pairwise
from typing import Any

import numpy as np
from markupsafe import Markup

from rnmf.core.arrays import Floats
from rnmf.fitting.model import Model
from rnmf.report.colors import ACCENT, GOOD, INK, MUTED
from rnmf.report.curves import MOST_POINTS
from rnmf.report.plot import Plot
from rnmf.report.ticks import Tick, amount_ticks
from rnmf.studies.results import StudyResult

MOST_COMPARED = 30


def convergence(model: Model) -> Markup:
    objective = np.array(model.history, dtype=np.float64)
    kept = np.unique(np.geomspace(1, len(objective), MOST_POINTS).round().astype(int)) - 1
    iterations = np.array(model.trace["iteration"], dtype=np.float64)[kept]
    plot = Plot((0, iterations[-1]), _around(objective[kept]), 130)
    plot.line(iterations, objective[kept], ACCENT)
    plot.dot(iterations[-1], objective[-1], 4, ACCENT)
    ticks = amount_ticks(*plot.across, min(6, int(plot.across[1])))
    return plot.svg("The objective after each iteration", ticks)


def rank_search(search: Mapping[str, Any]) -> Markup | None:
    """Draw held-out loss by rank, at the weights that the search tried every rank with."""
    if "rank" not in search["chosen"]:
        return None
    first = search["trials"][0]
    weights = [name for name in search["chosen"] if name != "rank"]
    loss_of = {
        each["rank"]: each["held_out_loss"]
        for each in search["trials"]
        if all(each[name] == first[name] for name in weights) and each.get("varies") != "weights"
    }
    ranks, losses = np.array(sorted(loss_of.items()), dtype=np.float64).T
    plot = Plot(_around(ranks), _around(losses), 130)
    # A solid line over ranks that were not tried would show an elbow that may not be there.
    for pair, ends in zip(pairwise(ranks), pairwise(losses), strict=True):
        look = ACCENT if pair[1] - pair[0] == 1 else f"dotted {ACCENT}"
        plot.line(np.array(pair), np.array(ends), look)
    for rank, loss in loss_of.items():
        chosen = rank == search["chosen"]["rank"]
        plot.dot(rank, loss, 7 if chosen else 3, GOOD if chosen else ACCENT)
    whole = range(int(ranks[0]), int(ranks[-1]) + 1)
    return plot.svg("Held-out loss by rank", [Tick(rank, str(rank)) for rank in whole])


def comparison(study: StudyResult) -> list[tuple[str, Markup]]:
    """Give each candidate's label, and a strip with its score on each split and their mean."""
    lines = [
        (
            row.label,
            row.scores[study.metric],
            GOOD if row.recommended else ACCENT if row.near_best else MUTED,
        )
        for at, row in enumerate(row for row in study.table if not row.error)
        if at < MOST_COMPARED or row.recommended
    ]
    if study.baseline and study.metric in study.baseline.scores:
        lines.append(
            (f"baseline: {study.baseline.label}", study.baseline.scores[study.metric], INK)
        )
    across, strips = _around(np.array([spread.values for _, spread, _ in lines])), []
    for at, (label, spread, tone) in enumerate(lines, 1):
        plot = Plot(across, (0, 1), 10)
        plot.line(np.array(across), np.ones(2), "thin soft")
        for score in spread.values:
            plot.dot(score, 1, 3, f"pale {tone}")
        plot.dot(spread.mean, 1, 6, tone)
        ticks = amount_ticks(*plot.across, 6) if at == len(lines) else []
        strips.append((label, plot.svg(f"The score of {label} on each split", ticks, [])))
    return strips


def _around(values: Floats) -> tuple[float, float]:
    low, high = float(values.min()), float(values.max())
    margin = 0.06 * (high - low) or 0.01 * abs(high) or 1
    return low - margin, high + margin
