"""Who is in each segment, and which items set it apart."""

import numpy as np
import polars as pl

from rnmf.answers.documents import GroupShare, Segment, SignatureItem
from rnmf.answers.lookup import check_count
from rnmf.answers.shoppers import member_mixes
from rnmf.core.errors import InputError
from rnmf.core.factorization import Factorization
from rnmf.core.shop import Signatures
from rnmf.core.writing import text
from rnmf.shop.purchases import Purchases, to_shares
from rnmf.shop.segments import find_signatures

TYPICAL_LIFT = 1.1
SMALLEST_GROUP_SHARE = 0.02
"""A group with less of a segment than this is not called typical of it."""


def describe_segments(model: Factorization, top: int) -> list[Segment]:
    check_count(top)
    _require_members(model)
    region, mixes = model.region_label(), member_mixes(model)
    sizes = np.bincount(mixes.argmax(axis=1)[mixes.any(axis=1)], minlength=model.rank)
    shares = to_shares(model.weights[region].sum(axis=1, dtype=np.float64))
    items, names = model.columns[region], model.display_names("column")
    signatures = _signatures(model)
    return [
        Segment(
            segment=k,
            name=model.names[k],
            members=int(sizes[k]),
            share=float(shares[k]),
            signature=[
                SignatureItem(
                    item=items[at],
                    name=names.get(items[at], items[at]),
                    buyers=buyers,
                    lift=lift,
                    amount_lift=amount_lift,
                )
                for at, buyers, lift, amount_lift in zip(
                    *(part[k, :top].tolist() for part in signatures), strict=True
                )
                if at >= 0
            ],
            groups=_typical_groups(model, k)[:top],
        )
        for k in range(model.rank)
    ]


def list_members(model: Factorization) -> pl.DataFrame:
    """Give each member's largest segment. One who bought nothing is left out."""
    _require_members(model)
    mixes = member_mixes(model)
    members = np.flatnonzero(mixes.any(axis=1))
    segments = mixes[members].argmax(axis=1)
    return pl.DataFrame(
        {
            "member": text(model.rows).gather(members),
            "segment": segments,
            "name": text(model.names).gather(segments),
            "share": mixes[members, segments],
        }
    )


def _require_members(model: Factorization) -> None:
    if not (model.may_hold_members or model.shop):
        raise InputError("segments need a model of one matrix, of members by items; see components")


def _signatures(model: Factorization) -> Signatures:
    if model.shop:
        return model.shop.signatures
    members = Purchases.of(model.observed(None, "counting an item's buyers"), None)
    segments = member_mixes(model).argmax(axis=1)
    return find_signatures(members, np.ones(len(members.buyers)), segments, model.rank)


def _typical_groups(model: Factorization, segment: int) -> list[GroupShare]:
    if not (groups := model.group_totals):
        return []
    shares, usual = to_shares(groups.values[:, segment]), to_shares(groups.values.sum(axis=1))
    lifts = np.divide(shares, usual, out=np.zeros_like(shares), where=usual > 0)
    return [
        GroupShare(group=groups.labels[at], share=float(shares[at]), lift=float(lifts[at]))
        for at in np.argsort(-lifts, kind="stable")
        if lifts[at] >= TYPICAL_LIFT and shares[at] >= SMALLEST_GROUP_SHARE
    ]
