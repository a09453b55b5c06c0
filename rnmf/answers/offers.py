"""What to offer members, or groups, and why."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np
import polars as pl
from scipy import sparse

from rnmf.answers.forms import members_of
from rnmf.answers.lookup import check_count, require
from rnmf.answers.shoppers import fitted_shoppers, group_amounts, place_in_groups
from rnmf.core.arrays import Floats, Integers, Matrix
from rnmf.core.errors import InputError, LimitError
from rnmf.core.factorization import Factorization
from rnmf.core.labels import Labels
from rnmf.core.writing import text
from rnmf.evaluation.ranking import highest_cells, top_items
from rnmf.shop.offers import Offers, Reason, Shoppers, rank_offers
from rnmf.shop.purchases import MARKED_LIFT

MAX_RECOMMENDATIONS = 25_000_000
OR_INCLUDE_BOUGHT = "leaving out what was bought (include_bought=True skips that)"
WORDING = {
    Reason.SOLD: "Bought by other shoppers",
    Reason.BEST_SELLER: "A best seller",
    Reason.TREND: "Selling faster lately",
    Reason.SEASON: "Sold well in this season a year ago",
    Reason.GROUP: "Popular in the group {}",
    Reason.SEGMENT: "Popular in the segment {}",
    Reason.TOGETHER: "Buyers of {} also buy it",
    Reason.PARTNER: "Tends to sell with {}, which they bought",
    Reason.NEIGHBOUR: "Listed near {}, which they bought",
    Reason.BOUGHT: "Bought {} before",
    Reason.BOUGHT_UNCOUNTED: "Bought before",
}


def recommend(
    model: Factorization,
    members: object,
    group: object,
    top: int,
    include_bought: bool,
    region: object,
) -> pl.DataFrame:
    """Recommend to one member, a list of them, a group, or else everyone."""
    if group is not None:
        if members is not None:
            raise InputError("name a member or a group, not both", "group")
        return _recommend_to_group(model, group, top, include_bought)
    label = model.region_label(region)
    if members is None:
        chosen: Integers = np.arange(len(model.rows))
    else:
        chosen = require(members_of(members), model.rows, "member", "member")
    names = tuple(model.rows[at] for at in chosen.tolist())
    if not include_bought:
        model.training(OR_INCLUDE_BOUGHT)
    if model.shop:
        return offer_to_shoppers(model, names, fitted_shoppers(model, chosen), top, include_bought)
    bought = None if include_bought else model.observed(label)
    if bought is not None and members is not None:
        bought = bought[chosen]
    return offer_by_factors(model, label, names, model.basis[label][chosen], top, bought)


def recommend_page(
    model: Factorization, start: int, size: int, member: Labels | None, **request: Any
) -> tuple[pl.DataFrame, int | None]:
    """Recommend to `size` of the members, and give where the next page starts, if there is one."""
    if request["group"] is not None:
        return recommend(model, member, **request), None
    members, end = member or model.rows, start + size
    return recommend(model, members[start:end], **request), end if end < len(members) else None


def offer_to_shoppers(
    model: Factorization, members: Labels, shoppers: Shoppers, top: int, include_bought: bool
) -> pl.DataFrame:
    """Give the offers of a model that has a `shop`."""
    assert model.shop
    region = model.region_label()
    _check_size(model, region, members, top)
    offers = rank_offers(model.shop, shoppers, top, include_bought)
    return _frame("member", members, model, region, offers)


def offer_by_factors(
    model: Factorization,
    region: str,
    members: Labels,
    tastes: Floats,
    top: int,
    bought: Matrix | None,
) -> pl.DataFrame:
    """Give the items with the largest fitted amounts. `tastes` are rows of the basis."""
    _check_size(model, region, members, top)
    offers = _credit_segments(tastes, model.weights[region], top, bought)
    return _frame("member", members, model, region, offers)


def _check_size(model: Factorization, region: str, members: Labels, top: int) -> None:
    if len(members) * min(check_count(top), len(model.columns[region])) > MAX_RECOMMENDATIONS:
        message = f"one answer holds up to {MAX_RECOMMENDATIONS:,} lines; ask for fewer"
        raise LimitError(message, "top")


def _credit_segments(tastes: Floats, weights: Floats, top: int, bought: Matrix | None) -> Offers:
    """Rank by the factors, and give as each reason the segment that adds most to the item."""
    items, expected = top_items(tastes, weights, top, bought)
    causes, most = np.zeros(items.shape, np.int32), np.zeros_like(expected)
    for segment, pattern in enumerate(weights):
        part = tastes[:, segment, None] * pattern[items]
        causes[part > most], most = segment, np.maximum(most, part)
    return Offers(items, expected, np.full(items.shape, Reason.SEGMENT, np.int8), causes)


def _recommend_to_group(
    model: Factorization, group: object, top: int, include_bought: bool
) -> pl.DataFrame:
    """Rank the group's purchases, each less the share of its members who bought it."""
    if "groups" not in model.factors:
        message = f"this {model.method} model has no groups; fit `mixed` to a till read with group"
        raise InputError(message, "group")
    groups, region = model.factors["groups"], model.region_label()
    (at,) = require([group], groups.labels, "group", "group")
    count = min(check_count(top), len(model.columns[region]))
    unbought = 1.0 if include_bought else 1 - _share_who_bought(model, at)
    if not model.shop:
        offers = _credit_segments(
            groups.values[[at]], model.weights[region] * unbought, count, None
        )
        return _frame("group", (groups.labels[at],), model, region, offers)
    amounts, trend = group_amounts(model, np.array([at])), model.shop.demand.trend
    # With bought items this is the group's list of best sellers, which has to agree with the till.
    items, expected = highest_cells(
        amounts if include_bought else amounts * unbought * trend, count
    )
    rising = (trend[items] > MARKED_LIFT) & model.shop.demand.rising[items] & (not include_bought)
    reasons = np.where(rising, Reason.TREND, Reason.GROUP)
    offers = Offers(items, expected, reasons, np.full(items.shape, at))
    return _frame("group", (groups.labels[at],), model, region, offers)


def _share_who_bought(model: Factorization, group: int) -> Floats:
    if model.shop and not model.shop.groups.members[group]:
        return np.zeros(len(model.shop.demand.trend))
    bought = model.observed(None, OR_INCLUDE_BOUGHT)
    if (membership := model.inputs.get("membership")) is None:
        raise InputError(
            f"{OR_INCLUDE_BOUGHT} needs the groups' members; "
            "use `model.with_data(data, membership=...)`",
            "membership",
        )
    belonging = place_in_groups(model, model.rows, membership)[:, [group]].toarray().ravel()
    share: Floats = sparse.csr_array(bought > 0).T @ (belonging / (belonging.sum() or 1.0))
    return share.round(12)


def _frame(
    who: str, labels: Labels, model: Factorization, region: str, offers: Offers
) -> pl.DataFrame:
    # An item that the model expects none of is no recommendation.
    owner, place = kept = np.nonzero(offers.expected > 0)
    names, items = model.display_names("column"), model.columns[region]
    item = text(items).gather(offers.items[kept])
    return pl.DataFrame(
        {
            who: text(labels).gather(owner),
            "rank": place + 1,
            "item": item,
            "name": item.replace(dict(names)),
            "expected": offers.expected[kept].astype(np.float64),
            "reason": _word_reasons(model, items, offers.reasons[kept], offers.causes[kept]),
        }
    )


def _word_reasons(
    model: Factorization, items: Sequence[str], reasons: Integers, causes: Integers
) -> pl.Series:
    names = model.display_names("column")
    namesakes = Counter(names.values())

    def word(reason: Reason, cause: int) -> str:
        match reason:
            case Reason.GROUP:
                subject = model.factors["groups"].labels[cause]
            case Reason.SEGMENT:
                subject = model.names[cause]
            case Reason.TOGETHER | Reason.PARTNER | Reason.NEIGHBOUR:
                subject = names.get(items[cause], items[cause])
                subject += f" ({items[cause]})" * (namesakes[subject] > 1)
            case _:
                subject = {1: "once", 2: "twice"}.get(cause, f"{cause} times")
        return WORDING[reason].format(subject)

    keys, key_of = np.unique(causes.astype(np.int64) * len(Reason) + reasons, return_inverse=True)
    worded = [word(Reason(key % len(Reason)), key // len(Reason)) for key in keys.tolist()]
    return text(tuple(worded)).gather(key_of)
