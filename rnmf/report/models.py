"""The report on one model."""

from typing import NamedTuple

import numpy as np
from markupsafe import Markup

from rnmf.answers.typical_days import fitted_span
from rnmf.fitting.model import Model
from rnmf.inputs import Graph
from rnmf.report import calendars, curves, evidence, findings, mixes
from rnmf.report.drawing import color_of, house_style
from rnmf.report.maps import Atlas
from rnmf.report.page import Report, render
from rnmf.report.subject import Subject
from rnmf.report.wording import counted

UNUSUAL_COUNT = 10
MOST_NAMED_REGIONS = 30
MOST_HEAT_LINES = 700
HEAT_LINES_IN_ALL = 3500
CHART_WIDTH = 560


class Pictures(NamedTuple):
    curve: Markup
    weights: Markup
    map: Markup | None


def report(model: Model, title: str | None, graph: Graph | None) -> Report:
    subject = Subject(model, graph)
    count, noun = len(model.regions), "region"
    if subject.segments:
        count, noun = len(model.rows), subject.row_noun
    elif not subject.has_regions:
        count, noun = len(subject.columns.labels), subject.column_noun
    title = title or f"{subject.noun.title()}s across {counted(count, noun)}"
    scope = findings.scope(subject)
    return Report(title, render("model.html", title=title, scope=scope, body=sections(subject)))


def sections(subject: Subject) -> Markup:
    """Write everything under a model's title."""
    model, search = subject.model, subject.model.metrics.get("search")
    scorable = not subject.segments and (model.data is not None or "columns" in model.baselines)
    top = None if subject.dated else UNUSUAL_COUNT
    days = model.unusual_days(top).to_dicts() if scorable else []
    by_region = days and subject.has_regions
    region_days = model.unusual_region_days(UNUSUAL_COUNT).to_dicts() if by_region else []
    curved = not subject.segments and bool(subject.drawn)
    with house_style():
        atlas = Atlas.of(subject) if curved and subject.has_regions else None
        return render(
            "sections.html",
            subject=subject,
            model=model,
            findings=list(findings.findings(subject, days)),
            describe=findings.describe,
            nickname=findings.nickname,
            color_of=color_of,
            key=mixes.parts(subject, subject.shares),
            stack=curved and curves.stacked_curves(subject, mixes.colored(subject)),
            pictures={k: _pictures(subject, k, atlas) for k in subject.drawn if curved},
            weights_key=calendars.weights_key(subject),
            atlas=atlas,
            heat_maps=_heat_maps(subject) if curved else [],
            region_mixes=mixes.region_mixes(subject) if subject.has_regions else [],
            region_types=mixes.region_types(subject),
            group_mixes=mixes.group_mixes(subject),
            days=days[:UNUSUAL_COUNT],
            region_days=region_days,
            levelled=days and fitted_span(model),
            timeline=days and subject.dated and calendars.timeline(subject, days, UNUSUAL_COUNT),
            convergence=model.history and evidence.convergence(model),
            rank_search=search and evidence.rank_search(search),
        )


def _pictures(subject: Subject, k: int, atlas: Atlas | None) -> Pictures:
    width = CHART_WIDTH if subject.has_regions else curves.FULL_WIDTH - 40
    return Pictures(
        curves.pattern_curve(subject, k, width),
        calendars.weights_chart(subject, k, width),
        atlas.draw(k) if atlas else None,
    )


def _heat_maps(subject: Subject) -> list[tuple[str, list[Markup]]]:
    """Give captions and figures: the busiest regions by name, then an overview of them all."""
    if subject.shares_one_basis:
        return []
    busiest, count = subject.busiest, len(subject.busiest)
    named = curves.basis_maps(subject, busiest[:MOST_NAMED_REGIONS], named=True)
    if count <= MOST_NAMED_REGIONS:
        return [("Every region, busiest first", named)]
    lines = min(MOST_HEAT_LINES, HEAT_LINES_IN_ALL // len(subject.drawn))
    sample = np.unique(np.linspace(0, count - 1, lines).round().astype(int))
    which = "All" if len(sample) == count else f"An even sample of {len(sample)} of the"
    overview = curves.basis_maps(subject, busiest[sample], named=False)
    return [
        (f"The {MOST_NAMED_REGIONS} busiest regions", named),
        (f"{which} {count:,} regions, busiest first", overview),
    ]
