"""What was read and what was found, in a few lines for the terminal."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from rnmf.answers.unusual import UNUSUAL_SCORE
from rnmf.core.arrays import Floats
from rnmf.evaluation.stability import SHAKY
from rnmf.fitting.model import Model
from rnmf.report.findings import describe, describe_shifts, is_shift, scope
from rnmf.report.subject import Subject
from rnmf.report.wording import SCORE_NAMES, capitalized, counted, listed, number, percent, precise
from rnmf_service.cli.terminal import paragraph, print_table, say, warn

BARS = "▁▂▃▄▅▆▇█"
WIDEST_CURVE = 48
UNUSUAL_DAYS = 5
MEMBERS_NAMED = 4


def describe_reading(
    shape: Mapping[str, int], report: Mapping[str, Any], write: Callable[[str], None]
) -> None:
    sizes = [counted(shape[f"{axis}s"], axis) for axis in ("region", "row", "column")]
    read, kept = report["lines_read"], report["lines_kept"]
    lines = f"{kept:,} of {counted(read, 'line')} as " if read else ""
    write(
        f"Read {lines}{' x '.join(sizes[shape['regions'] == 1 :])}: "
        f"total {number(report['total'])}, {percent(report['zero_share'])} zeros, "
        f"{percent(report['missing_share'])} missing."
    )
    if anonymous := report["inferred"].get("anonymous_lines"):
        write(f"The groups' totals come from {counted(int(anonymous), 'line')} with no member.")
    for left_out in report["left_out"]:
        write(f"Left out {counted(left_out['lines'], 'line')} for {left_out['reason']}.")
    warn(report["warnings"])


def describe_model(model: Model) -> None:
    """Tell it in the report's words."""
    subject, metrics = Subject(model, None), model.metrics
    ending = "converged after" if metrics["converged"] else "stopped at the limit of"
    say()
    say(f"{counted(model.rank, subject.noun)} in {scope(subject)}", bold=True)
    iterations = counted(metrics["iterations"], "iteration")
    say(f"The method {model.method}, with {model.params['loss']} loss, {ending} {iterations}.")
    for split in ("holdout", "validation"):
        if scores := metrics.get(split):
            known = (
                f"{name} {precise(scores[key])}"
                for key, name in SCORE_NAMES.items()
                if key in scores
                and not ("offers" in scores and (key == "recall" or scores[key] is None))
            )
            if told := ", ".join(known):
                say(f"{split.title()} scores: {told}.")
            if "offers" in scores:
                _describe_offers(split, scores)
    for k in subject.drawn:
        say()
        share = f"{percent(subject.shares[k])} of the total"
        say(f"{subject.name(k)}: {share}{_tell_stability(model, k)}", bold=True)
        if subject.timed and subject.has_curves:
            say(f"  {model.rows[0]} {_curve(subject.rows.values[:, k])} {model.rows[-1]}")
        paragraph(describe(subject, k))
    say()
    if subject.has_regions and len(subject.types) > 1:
        say("Types of region", bold=True)
        for kind in subject.types:
            named = [subject.region_name(member.label) for member in kind.members[:MEMBERS_NAMED]]
            rest = [f"{more:,} more"] if (more := len(kind.members) - len(named)) else []
            share = f"{percent(kind.share)} of the total"
            paragraph(f"{capitalized(kind.name)} ({share}): {listed([*named, *rest])}.")
        say()
    if subject.dated:
        noun, days = subject.column_noun, model.unusual_days(None).to_dicts()
        days = [day for day in days if day["score"] >= UNUSUAL_SCORE and not is_shift(day)]
        for shift in describe_shifts(subject):
            paragraph(f"{shift.headline} {shift.detail}")
        say(f"The most unusual {noun}s" if days else f"No {noun} stands far out.", bold=True)
        for day in days[:UNUSUAL_DAYS]:
            amounts = f"{number(day['total'])} against a typical {number(day['typical'])}"
            event = f" ({day['event']})" if day["event"] else ""
            say(f"  {subject.column_name(day['column']):<15}  {amounts}{event}")
        say()


def _tell_stability(model: Model, k: int) -> str:
    if not (cosines := model.metrics.get("stability")):
        return ""
    return f", stability {cosines[k]:.2f}{' (read with care)' * (cosines[k] < SHAKY)}"


def _describe_offers(split: str, scores: Mapping[str, Any]) -> None:
    say(f"{split.title()} scores of the offers, where higher is better:")
    print_table(
        ["items", "ranking", "NDCG at 10", f"recall at {scores['recall_at']}"],
        (
            [line["items"], line["ranking"], number(line["ndcg"]), number(line["recall"])]
            for line in scores["offers"]
        ),
    )


def _curve(values: Floats) -> str:
    parts = np.array_split(values, min(len(values), WIDEST_CURVE))
    heights = np.array([part.mean() for part in parts])
    steps = np.rint(heights / heights.max() * (len(BARS) - 1))
    return "".join(BARS[int(step)] for step in steps)
