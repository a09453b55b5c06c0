"""How each item sells: to how many, how faithfully, to which groups, and with what trend.

The powers here and in `offers` are those of a log-linear model of members' next first purchases.
docs/offers.md says what they were fitted to.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from rnmf.core.arrays import Floats, Integers
from rnmf.core.shop import Demand, Groups, Scale
from rnmf.core.timeline import Timeline
from rnmf.shop.purchases import TINY, Purchases, fade_lines, find_unit, to_shares

STRAY_SHARE = 1e-3
"""Lines this rare at either end of the period are taken for wrong dates."""
LOYALTIES = np.geomspace(0.01, 300, 40)
LOYALTY_PRIOR = 12
"""With this many buyers, an item's own loyalty counts as much as that of items like it."""
TREND_PRIOR = 6
TRENDS = ((2, 1.0, 0.35), (7, 0.5, 0.95), (28, 1.0, -1.1))
"""Half-life in days, offset and power. Sales that rose this week go on; last month's fall back."""
LAPSED = 0.3
"""An item whose last weeks are below this share of its usual sales is leaving the shelves."""
LEADERS = 2
"""A shop promotes its very best sellers again, so a lull marks them down only if they lapse."""
BURST_POWER = -0.1
NEW_BUYERS_POWER = 0.35
TRIAL_RATE = 0.3
GROUP_PRIOR = 20
FEWEST_IN_GROUP = 5
MOST_GROUP_ITEMS = 4096
MOST_GROUP_CELLS = 2**22


class Seasons(NamedTuple):
    """What the dates say of each item."""

    trend: Floats
    steadiness: Floats
    floor: Floats
    """The least that an item's trend may be."""


def measure_scale(members: Purchases, anonymous: Purchases) -> Scale:
    purchases = float(members.times.sum()) / max(int(np.count_nonzero(members.breadths)), 1)
    last_day = days = 0
    if timeline := _join_timelines(members, anonymous):
        last_day = timeline.day_at(1 - STRAY_SHARE)
        days = last_day - timeline.day_at(STRAY_SHARE) + 1
    return Scale(find_unit(members.amounts), purchases or 1.0, last_day, days)


def measure_seasons(members: Purchases, anonymous: Purchases, scale: Scale) -> Seasons:
    """Compare each item's recent share of all dated lines, anonymous too, with its usual one."""
    count = members.amounts.shape[1]
    if not (timeline := _join_timelines(members, anonymous)):
        return Seasons(np.ones(count), np.ones(count), np.zeros(count))
    ages = (scale.last_day - timeline.days).clip(0, scale.days - 1)
    daily = sparse.csr_array((timeline.lines, (ages, timeline.columns)), (scale.days, count), float)
    sales = daily.sum(axis=0)

    def rise(half_life: float, prior: float) -> Floats:
        recent = np.exp2(-np.arange(scale.days) / half_life) @ daily
        return np.asarray((recent + prior) / (to_shares(sales) * recent.sum() + prior))

    weekly = sparse.csr_array((timeline.lines, (ages // 7, timeline.columns)), dtype=float)
    weekly.resize(weekly.shape[0], count)
    week_shares = to_shares(weekly.sum(axis=1))
    freedom = np.count_nonzero(week_shares) - 1
    chi_square = (1 / np.maximum(week_shares, TINY)) @ weekly.power(2) / sales.clip(1) - sales
    stocked = (rise(21, 0.5) / LAPSED).clip(max=1)
    trend = ((chi_square + 3) / (freedom + 3)) ** BURST_POWER * stocked
    for half_life, offset, power in TRENDS:
        trend *= (offset + rise(half_life, TREND_PRIOR)) ** power
    steadiness = (sales + 1) / (sales + 1 + (chi_square - freedom).clip(0))
    floor, leaders = np.zeros(count), np.argsort(-sales, kind="stable")[:LEADERS]
    floor[leaders] = stocked[leaders]
    return Seasons(np.maximum(trend / (trend @ to_shares(sales)), floor), steadiness, floor)


def measure_demand(
    members: Purchases, anonymous: Purchases, scale: Scale, seasons: Seasons
) -> Demand:
    """Take a shopper's purchases of an item as negative binomial.

    The mean comes from all lines. Only members show how those divide among people: the same sales
    may be a few shoppers' habit, which is a poor offer to the rest, or something that all try.
    """
    sales = members.by_item(members.times) + anonymous.by_item(anonymous.times)
    mean, loyalty = to_shares(sales) * scale.purchases, _estimate_loyalty(members, sales)
    reach = _chance_of_buying(mean, loyalty)
    change = seasons.trend * _rise_in_new_buyers(members, scale) ** NEW_BUYERS_POWER
    trial = TRIAL_RATE * np.sqrt(mean * reach) * np.maximum(change, seasons.floor)
    parts = reach, loyalty, seasons.trend, seasons.steadiness, trial
    return Demand._make(part.astype(np.float32) for part in parts)


def measure_groups(members: Purchases, anonymous: Purchases, belonging: sparse.csr_array) -> Groups:
    """Add up each group's anonymous lines and, where they are too many to tell apart, members'."""
    sizes = (belonging > 0).sum(axis=0)
    counted = sparse.csr_array(belonging.T * (sizes >= FEWEST_IN_GROUP)[:, None])
    amounts = anonymous.amounts + counted @ members.amounts
    times = anonymous.as_matrix(anonymous.times) + counted @ members.as_matrix(members.times)
    shop_amounts = members.amounts.sum(axis=0) + anonymous.amounts.sum(axis=0)
    shop_times = members.by_item(members.times) + anonymous.by_item(anonymous.times)

    items = _choose_group_items(amounts, shop_amounts)
    ordinary = np.outer(times.sum(axis=1), to_shares(shop_times)[items])
    lifts = (times[:, items].toarray() + GROUP_PRIOR) / (ordinary + GROUP_PRIOR)
    prior = GROUP_PRIOR * shop_amounts[items] / (shop_times.sum() or 1)
    shrunk = amounts[:, items].toarray() + prior
    return Groups(items, shrunk.astype(np.float32), lifts.astype(np.float32), sizes)


def _choose_group_items(amounts: sparse.csr_array, shop_amounts: Floats) -> Integers:
    """Give the items that stand highest in the shop's list or in any group's."""
    places = np.argsort(np.argsort(-shop_amounts, kind="stable"))
    cells = amounts.tocoo()
    order = np.lexsort((-cells.data, cells.row))
    np.minimum.at(places, cells.col[order], np.arange(cells.nnz) - amounts.indptr[cells.row[order]])
    count = min(MOST_GROUP_ITEMS, max(MOST_GROUP_CELLS // max(amounts.shape[0], 1), 10))
    return np.sort(np.argsort(places, kind="stable")[:count])


def _join_timelines(*parts: Purchases) -> Timeline | None:
    dated = [part.timeline for part in parts if part.timeline]
    return Timeline._make(map(np.concatenate, zip(*dated, strict=True))) if dated else None


def _chance_of_buying(mean: Floats, loyalty: Floats) -> Floats:
    loyalty = loyalty + 1e-4
    return np.asarray(-np.expm1(-mean * np.log1p(loyalty) / loyalty))


def _estimate_loyalty(members: Purchases, sales: Floats) -> Floats:
    """Find the loyalty that explains each item's buyers, and shrink it to that of like sellers."""
    buyers, activity = members.buyers, members.by_shopper(members.times)
    if not (buyers > 1).any():
        return np.zeros(len(buyers))
    octiles = np.quantile(activity[activity > 0], (np.arange(8) + 0.5) / 8)
    people = np.count_nonzero(activity) / 8
    totals, total_of = np.unique(members.by_item(members.times).round(), return_inverse=True)
    means = np.multiply.outer(totals, to_shares(octiles) / people)
    expected = people * _chance_of_buying(means[..., None], LOYALTIES).sum(axis=1)
    own = np.log1p(LOYALTIES[np.abs(expected[total_of] - buyers[:, None]).argmin(axis=1)])

    size, weights = np.log(sales.clip(1)), buyers / (buyers + 5) * (buyers > 1)
    size -= np.average(size, weights=weights)
    slope = (weights * size) @ own / (weights @ size**2 + 10)
    usual = (np.average(own, weights=weights) + slope * size).clip(0)
    return np.asarray(np.expm1((buyers * own + LOYALTY_PRIOR * usual) / (buyers + LOYALTY_PRIOR)))


def _rise_in_new_buyers(members: Purchases, scale: Scale) -> Floats:
    """Give the share of an item's recent lines that were first purchases, over its usual share."""
    timeline, buyers = members.timeline, members.buyers
    if timeline is None or members.entries is None:
        return np.ones(len(buyers))
    first_days = np.full(len(members.times), scale.last_day)
    np.minimum.at(first_days, members.entries, timeline.days)
    firsts = members.by_item(np.exp2((first_days - scale.last_day) / 28))
    recent = np.bincount(timeline.columns, fade_lines(timeline, scale.last_day, 28), len(buyers))
    times = members.by_item(members.times)
    overall = buyers.sum() / times.sum()
    usual = (buyers + 5 * overall) / (times + 5) / overall
    usual *= (firsts.sum() + TINY) / (recent.sum() + TINY)
    return np.asarray((firsts + 5 * usual) / (recent + 5) / usual)
