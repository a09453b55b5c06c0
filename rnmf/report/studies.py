"""The report on a study: its comparison, then the model that it recommends."""

from collections.abc import Iterator

from markupsafe import Markup

from rnmf.evaluation.stability import SHAKY
from rnmf.inputs import Graph
from rnmf.report import evidence, findings
from rnmf.report.findings import Finding
from rnmf.report.models import write_sections
from rnmf.report.outlook import Prepared
from rnmf.report.page import Report, render
from rnmf.report.subject import Subject
from rnmf.report.wording import SCORE_NAMES, counted, listed, percent, precise
from rnmf.studies.conclusion import HIGHER_IS_BETTER
from rnmf.studies.results import Study, StudyResult

MOST_NAMED = 3


def study_report(
    study: StudyResult,
    title: str | None = None,
    graph: Graph | None = None,
    *,
    prepared: Prepared | None = None,
) -> Report:
    """Report on a study's comparison and then, if it is a `Study`, on its model."""
    subject = Subject(study.model, graph) if isinstance(study, Study) else None
    title = title or f"A comparison of {counted(len(study.table), 'candidate')}"
    names = [subject.name(k) if subject else f"Component {k}" for k in range(len(study.stability))]
    sections, lookup = write_sections(subject, prepared) if subject else (Markup(), Markup())
    body = render(
        "study.html",
        title=title,
        study=study,
        scope=subject and findings.scope(subject),
        findings=list(_findings(study, names)),
        scores=[name for name in SCORE_NAMES if name in study.table[0].scores],
        strips=evidence.comparison(study),
        better="higher" if study.metric in HIGHER_IS_BETTER else "lower",
        names=names,
        stable_cosine=SHAKY,
        body=sections,
    )
    return Report(title, body, lookup)


def _findings(study: StudyResult, names: list[str]) -> Iterator[Finding]:
    metric, advice = SCORE_NAMES[study.metric], study.recommendation
    score = next(row for row in study.table if row.recommended).scores[study.metric].mean
    yield Finding(
        f"Use {advice.label}.",
        f"Its {metric} on cells that it had not seen is {precise(score)}, "
        f"averaged over {study.splits} splits.",
    )
    if advice.notice:
        yield Finding("Try more ranks.", advice.notice)
    if study.baseline and study.metric in study.baseline.scores:
        naive = study.baseline.scores[study.metric].mean
        gap = f", so the model's is {percent(abs(score / naive - 1))}" if naive > 0 else ""
        direction = f" {'lower' if score < naive else 'higher'}" if gap else ""
        yield Finding(
            f"It {'beats' if advice.beats_baseline else 'does not beat'} a simple guess.",
            f"The {study.baseline.label} baseline's {metric} is {precise(naive)}{gap}{direction}.",
        )
    if close := [row.label for row in study.table if row.near_best and not row.recommended]:
        yield Finding(
            "Others do about as well:", f"{_some(close)}, within the noise of the splits."
        )
    if shaky := [names[each.component] for each in study.stability if each.lowest < SHAKY]:
        yield Finding(f"Read {_some(shaky)} with care.", "Refits on resampled data disagree there.")
    elif study.stability:
        yield Finding(
            "Its components are stable.", "Each came back in every refit on resampled data."
        )
    if failed := [row.label for row in study.table if row.error]:
        yield Finding(f"{counted(len(failed), 'candidate')} failed:", f"{_some(failed)}.")


def _some(labels: list[str]) -> str:
    more = [f"{len(labels) - MOST_NAMED} more"] if labels[MOST_NAMED:] else []
    return listed([*labels[:MOST_NAMED], *more])
