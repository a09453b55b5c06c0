"""The page on one member: their segment, what they bought, and offers with reasons."""

import numpy as np
from scipy import sparse

from rnmf.answers.shoppers import group_labels, member_mixes, place_in_groups
from rnmf.fitting.model import Model
from rnmf.report.colors import component_tone
from rnmf.report.findings import describe
from rnmf.report.mixes import parts
from rnmf.report.page import Report, render
from rnmf.report.subject import Subject

OFFERS, MOST_BOUGHT = 10, 10


def member_page(model: Model, at: int) -> Report:
    subject, label = Subject(model), model.rows[at]
    own = member_mixes(model)[at]
    segment = int(own.argmax())
    bought = sparse.coo_array(model.observed(None, "showing a member")[[at]])
    kept = np.flatnonzero(bought.data > 0)
    most = kept[np.argsort(-bought.data[kept], kind="stable")[:MOST_BOUGHT]]
    groups = place_in_groups(model, (label,), model.inputs.get("membership")).indices
    title = subject.member_name(label)
    body = render(
        "member.html",
        subject=subject,
        title=title,
        describe=describe,
        groups=[group_labels(model)[each] for each in groups],
        segment=segment if own.any() else None,
        tone=component_tone(segment),
        share=own[segment],
        mix=[part for part in parts(subject, own) if part.share >= 0.005],
        item_count=len(kept),
        total=float(bought.data[kept].sum()),
        bought=[(subject.columns.labels[bought.col[each]], bought.data[each]) for each in most],
        new=model.recommend(label, OFFERS).to_dicts(),
        any=model.recommend(label, OFFERS, include_bought=True).to_dicts(),
    )
    return Report(title, body)
