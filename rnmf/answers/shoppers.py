"""What a model knows of its members, of newcomers and of groups, in the form that ranks offers."""

from collections.abc import Mapping

import numpy as np
from scipy import sparse

from rnmf.answers.lookup import require
from rnmf.core.arrays import Floats, Integers, Matrix
from rnmf.core.dataset import DatasetRecord
from rnmf.core.errors import InputError
from rnmf.core.factorization import Factorization
from rnmf.core.labels import Labels, as_label, examples
from rnmf.core.positions import join_labels
from rnmf.core.shop import Shop
from rnmf.core.timeline import Timeline
from rnmf.shop.demand import FEWEST_IN_GROUP
from rnmf.shop.mixes import fold_in, place_priors, share_out
from rnmf.shop.offers import Shoppers
from rnmf.shop.packs import count_packs
from rnmf.shop.purchases import Purchases, to_shares
from rnmf.shop.segments import weigh_purchases


def group_labels(model: Factorization) -> Labels:
    return model.factors["groups"].labels if "groups" in model.factors else ()


def member_mixes(model: Factorization) -> Floats:
    """Give members x K: how each member's purchases divide among the segments."""
    region = model.region_label()
    return to_shares(model.basis[region] * model.weights[region].sum(axis=1, dtype=np.float64))


def fitted_shoppers(model: Factorization, chosen: Integers) -> Shoppers:
    """Describe some of the model's members. Without its data, only their segments are known."""
    assert model.shop
    data, region = model.data, model.region_label()
    if data is None:
        purchases = Purchases.of(sparse.csr_array((len(chosen), len(model.columns[region]))), None)
    else:
        distinct, place = np.unique(chosen, return_inverse=True)
        positions = np.full(len(model.rows), -1)
        positions[distinct] = np.arange(len(distinct))
        timeline = data.timeline.move(rows=positions) if data.timeline else None
        purchases = _count_purchases(model.shop, model.observed(region)[distinct], timeline)
        purchases = purchases if np.array_equal(distinct, chosen) else purchases.take(place)
    belonging = place_in_groups(model, model.rows, model.inputs.get("membership"))[chosen]
    mixes = member_mixes(model)[chosen]
    priors = place_priors(belonging, model.shop.segments.priors)
    return Shoppers(purchases, np.where(mixes.any(axis=1, keepdims=True), mixes, priors), belonging)


def new_shoppers(
    model: Factorization, data: DatasetRecord, belonging: sparse.csr_array
) -> Shoppers:
    """Describe newcomers, whose `data` is on the model's items."""
    assert model.shop
    segments = model.shop.segments
    purchases = _count_purchases(model.shop, data.matrices[0], data.timeline)
    bought = weigh_purchases(purchases, model.shop.demand.steadiness)
    mixes = fold_in(bought, segments.patterns, place_priors(belonging, segments.priors))
    return Shoppers(purchases, mixes, belonging)


def _count_purchases(shop: Shop, matrix: Matrix, timeline: Timeline | None) -> Purchases:
    return count_packs(Purchases.of(matrix, timeline, shop.scale.unit), shop.demand.packs)


def place_in_groups(
    model: Factorization, members: Labels, membership: DatasetRecord | None
) -> sparse.csr_array:
    """Give `members` x the model's groups. One whom `membership` does not list is in none."""
    groups = group_labels(model)
    if membership is None or not groups:
        return sparse.csr_array((len(members), len(groups)))
    cells = sparse.coo_array(membership.matrices[0])
    rows = join_labels(membership.rows, members)[cells.row]
    columns = join_labels(membership.columns[0], groups)[cells.col]
    kept = (rows >= 0) & (columns >= 0) & (cells.data > 0)
    places = rows[kept], columns[kept]
    return share_out(sparse.csr_array((cells.data[kept], places), (len(members), len(groups))))


def place_by_name(model: Factorization, members: Labels, group: object) -> sparse.csr_array:
    """Give `members` x groups, from one group for all or a mapping of member to group."""
    groups = group_labels(model)
    if not (model.shop and groups):
        message = f"this {model.method} model cannot use a newcomer's group"
        raise InputError(f"{message}; fit `mixed` to a till read with group", "group")
    given = group if isinstance(group, Mapping) else dict.fromkeys(members, group)
    named = tuple(map(as_label, given))
    rows = join_labels(named, members)
    if strangers := [member for member, row in zip(named, rows, strict=True) if row < 0]:
        message = f"the new data has no member {examples(strangers)}; it has {examples(members)}"
        raise InputError(message, "group")
    places = rows, require(given.values(), groups, "group", "group")
    return share_out(sparse.csr_array((np.ones(len(rows)), places), (len(members), len(groups))))


def group_amounts(model: Factorization, chosen: Integers) -> Floats:
    """Give some groups x items: what the till shows that each bought, shrunk to the shop's."""
    assert model.shop
    groups, membership = model.shop.groups, model.inputs.get("membership")
    amounts = np.zeros((len(chosen), len(model.shop.demand.trend)))
    amounts[:, groups.items] = groups.amounts[chosen]
    withheld = (groups.members[chosen] > 0) & (groups.members[chosen] < FEWEST_IN_GROUP)
    if withheld.any() and model.data and membership:
        members = place_in_groups(model, model.rows, membership)[:, chosen[withheld]]
        amounts[withheld] += (
            members.T @ Purchases.of(model.observed(None), None).amounts
        ).toarray()
    return amounts
