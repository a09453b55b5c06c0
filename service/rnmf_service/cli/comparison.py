"""A study's result, for the terminal."""

from rnmf.report.wording import SCORE_NAMES, number, precise
from rnmf.studies.results import Baseline, Row, StudyResult
from rnmf_service.cli.terminal import paragraph, print_table, say


def describe_study(study: StudyResult) -> None:
    """Give each candidate's score, the best first, and why one was chosen."""
    name, chosen = SCORE_NAMES[study.metric], study.recommendation

    def score(line: Row | Baseline) -> tuple[str, str]:
        spread = line.scores.get(study.metric)
        return (precise(spread.mean), number(spread.std)) if spread else ("", "")

    def remark(row: Row) -> str:
        return row.error or ("recommended" if row.recommended else "near the best" * row.near_best)

    lines = [(row.label, *score(row), remark(row)) for row in study.table]
    if study.baseline:
        lines.append((study.baseline.label, *score(study.baseline), "needs no model"))
    say()
    print_table(("candidate", name, f"spread over {study.splits} splits", ""), lines)
    say()
    say(f"Recommended: {chosen.label}", bold=True)
    paragraph(chosen.rule)
    if chosen.notice:
        paragraph(chosen.notice)
    if chosen.beats_baseline is False:
        paragraph("It predicts no better than the guess that needs no model.")
    if study.stability:
        cosines = ", ".join(f"{each.mean:.2f}" for each in study.stability)
        paragraph(f"Stability of its components, where 1 always comes back the same: {cosines}.")
    say()
