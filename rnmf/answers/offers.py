"""The items that members, or groups, are expected to buy most and have not bought yet."""

from typing import Any

import numpy as np
import polars as pl
from scipy import sparse

from rnmf.answers.forms import members_of
from rnmf.answers.lookup import check_count, require
from rnmf.core.arrays import Floats, Integers, Matrix
from rnmf.core.errors import InputError, LimitError
from rnmf.core.factorization import Factorization
from rnmf.core.labels import Labels
from rnmf.core.positions import locate
from rnmf.core.writing import text
from rnmf.evaluation.ranking import top_items

MAX_RECOMMENDATIONS = 25_000_000
OR_INCLUDE_BOUGHT = "leaving out what was bought (include_bought=True skips that)"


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
    bought = None if include_bought else model.observed(label, OR_INCLUDE_BOUGHT)
    if bought is not None and members is not None:
        bought = bought[chosen]
    names = tuple(model.rows[at] for at in chosen.tolist())
    return ranked_items(model, label, names, model.basis[label][chosen], top, bought)


def recommend_page(
    model: Factorization, start: int, size: int, member: Labels | None, **request: Any
) -> tuple[pl.DataFrame, int | None]:
    """Recommend to `size` of the members, and give where the next page starts, if there is one."""
    if request["group"] is not None:
        return recommend(model, member, **request), None
    members, end = member or model.rows, start + size
    return recommend(model, members[start:end], **request), end if end < len(members) else None


def _recommend_to_group(
    model: Factorization, group: object, top: int, include_bought: bool
) -> pl.DataFrame:
    """Rank the group's expected purchases, each less the share of its members who bought it."""
    if "groups" not in model.factors:
        message = f"the method {model.method} has no groups; fit `mixed` with totals and membership"
        raise InputError(message, "group")
    groups, region = model.factors["groups"], model.region_label()
    (at,) = require([group], groups.labels, "group", "group")
    label = groups.labels[at]
    expected = groups.values[at] @ model.weights[region]
    if not include_bought:
        expected = expected * (1 - _share_who_bought(model, label))
    positions, scores = top_items(np.ones((1, 1)), expected[None], check_count(top))
    return _frame("group", (label,), model, region, positions, scores)


def ranked_items(
    model: Factorization,
    region: str,
    members: Labels,
    tastes: Floats,
    top: int,
    bought: Matrix | None,
) -> pl.DataFrame:
    """Give the best items for `members`, whose rows of the basis are `tastes`."""
    weights = model.weights[region]
    if len(members) * min(check_count(top), weights.shape[1]) > MAX_RECOMMENDATIONS:
        message = f"one answer holds up to {MAX_RECOMMENDATIONS:,} lines; ask for fewer"
        raise LimitError(message, "top")
    return _frame("member", members, model, region, *top_items(tastes, weights, top, bought))


def _share_who_bought(model: Factorization, group: str) -> Floats:
    bought = model.observed(None, OR_INCLUDE_BOUGHT)
    if (membership := model.inputs.get("membership")) is None:
        raise InputError(
            f"{OR_INCLUDE_BOUGHT} needs the groups' members; "
            "use `model.with_data(data, membership=...)`",
            "membership",
        )
    in_group = np.array([label == group for label in membership.columns[0]], dtype=np.float64)
    table = sparse.csr_array(membership.matrices[0], copy=True)
    np.nan_to_num(table.data, copy=False)
    # The appended 0 is what position -1 finds: a member whom the table does not list.
    belonging = np.append(table @ in_group, 0.0)[locate(model.rows, membership.rows)]
    share: Floats = sparse.csr_array(bought > 0).T @ (belonging / (belonging.sum() or 1.0))
    return share.round(12)


def _frame(
    who: str, labels: Labels, model: Factorization, region: str, positions: Integers, scores: Floats
) -> pl.DataFrame:
    # An item that the model expects none of is no recommendation.
    owner, place = np.nonzero(scores > 0)
    item = text(model.columns[region]).gather(positions[owner, place])
    return pl.DataFrame(
        {
            who: text(labels).gather(owner),
            "rank": place + 1,
            "item": item,
            "name": item.replace(dict(model.display_names("column"))),
            "expected": scores[owner, place].astype(np.float64),
        }
    )
