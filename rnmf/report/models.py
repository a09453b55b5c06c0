"""The report on one model."""

from collections import Counter
from typing import Any, NamedTuple

import numpy as np
from markupsafe import Markup

from rnmf.answers.typical_days import fitted_span
from rnmf.answers.unusual import UNUSUAL_SCORE
from rnmf.fitting.model import Model
from rnmf.inputs import Graph
from rnmf.report import calendars, curves, evidence, findings, mixes, regions
from rnmf.report.findings import Line
from rnmf.report.maps import Atlas, Shaded
from rnmf.report.outlook import Outlook, Prepared
from rnmf.report.page import Report, render
from rnmf.report.series import forecast_chart
from rnmf.report.subject import Subject
from rnmf.report.wording import counted

UNUSUAL_COUNT = 8
REGION_DAYS_SEARCHED = 20_000
MOST_HEAT_LINES = 300


class Pictures(NamedTuple):
    curve: Markup | None
    weights: Markup
    map: Shaded | None


class Sections(NamedTuple):
    """Everything under a model's title."""

    body: Markup
    lookup: Markup


def model_report(
    model: Model,
    title: str | None = None,
    graph: Graph | None = None,
    *,
    prepared: Prepared | None = None,
) -> Report:
    """Report on a model. Maps come from the geometry of `graph`, by default the model's own.

    Its alerts and forecast are worked out here, unless they come `prepared`.
    """
    subject = Subject(model, graph)
    count, noun = len(model.regions), "region"
    if subject.segments:
        count, noun = len(model.rows), subject.row_noun
    elif not subject.has_regions:
        count, noun = len(subject.columns.labels), subject.column_noun
    title = title or f"{subject.noun.title()}s across {counted(count, noun)}"
    body, lookup = write_sections(subject, prepared)
    return Report(
        title, render("model.html", title=title, scope=findings.scope(subject), body=body), lookup
    )


def write_sections(subject: Subject, prepared: Prepared | None) -> Sections:
    model, search = subject.model, subject.model.metrics.get("search")
    outlook = Outlook(subject, prepared or Prepared.of(model))
    ahead = outlook.days_ahead() if outlook.has_forecast else []
    unusual = _find_unusual(subject)
    curved = not subject.segments and bool(subject.drawn)
    atlas = Atlas.of(subject) if curved else None
    kinds = regions.describe_kinds(subject) if curved and subject.has_regions else []
    body = render(
        "sections.html",
        subject=subject,
        model=model,
        findings=[
            *findings.tell_components(subject),
            *(regions.tell_kinds(subject) if kinds else ()),
            *findings.tell_days(subject, unusual["days"]),
            *outlook.findings(ahead),
        ],
        describe=findings.describe,
        nickname=findings.nickname,
        key=mixes.parts(subject, subject.shares),
        stack=curved
        and subject.has_curves
        and curves.stacked_curves(subject, mixes.colored(subject)),
        atlas=atlas,
        kinds=kinds,
        kinds_map=kinds and atlas and regions.map_kinds(subject, atlas),
        outlook=outlook,
        ahead=ahead,
        forecast=ahead and forecast_chart(subject, outlook.forecast("slot"), None),
        pictures={k: _draw_pattern(subject, k, atlas) for k in subject.drawn if curved},
        weights_key=calendars.weights_key(subject),
        heat_maps=_draw_heat_maps(subject) if kinds else {},
        region_mixes=mixes.region_mixes(subject) if kinds else [],
        group_mixes=mixes.group_mixes(subject),
        convergence=model.history and evidence.convergence(model),
        rank_search=search and evidence.rank_search(search),
        **unusual | {"days": unusual["days"][:UNUSUAL_COUNT]},
    )
    if not kinds:
        return Sections(body, Markup())
    index, cards = regions.write_cards(subject, outlook)
    return Sections(body, render("lookup.html", subject=subject, index=index, cards=cards))


def _find_unusual(subject: Subject) -> dict[str, Any]:
    model = subject.model
    scorable = not subject.segments and (model.data is not None or "columns" in model.baselines)
    top = None if subject.dated else UNUSUAL_COUNT
    days = model.unusual_days(top).to_dicts() if scorable else []
    return {
        "days": days,
        "region_days": _list_region_days(model) if days and subject.has_regions else [],
        "shifted": any(map(findings.is_shift, days)),
        "levelled": days and fitted_span(model),
        "timeline": days and subject.dated and calendars.timeline(subject, days, UNUSUAL_COUNT),
    }


def _list_region_days(model: Model) -> list[Line]:
    """Give the worst region of each day, so that one holiday does not fill the list."""
    lines = model.unusual_region_days(REGION_DAYS_SEARCHED)
    unusual = Counter(lines.filter(lines["score"] >= UNUSUAL_SCORE)["column"].to_list())
    worst = lines.unique("column", keep="first", maintain_order=True).head(UNUSUAL_COUNT)
    return [line | {"others": max(0, unusual[line["column"]] - 1)} for line in worst.to_dicts()]


def _draw_pattern(subject: Subject, k: int, atlas: Atlas | None) -> Pictures:
    return Pictures(
        curves.pattern_curve(subject, k) if subject.has_curves else None,
        calendars.weights_chart(subject, k),
        atlas.of_pattern(k) if atlas else None,
    )


def _draw_heat_maps(subject: Subject) -> dict[int, Markup]:
    if subject.shares_one_basis or not subject.has_curves:
        return {}
    even = np.linspace(0, len(subject.busiest) - 1, MOST_HEAT_LINES).round().astype(int)
    return {
        k: curves.basis_map(subject, k, subject.busiest[np.unique(even)]) for k in subject.drawn
    }
