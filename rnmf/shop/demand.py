"""How each item sells: to how many, how faithfully, and to which groups.

The powers here, in `seasons` and in `offers` are those of a log-linear model of members' next first
purchases. docs/offers.md says what they were fitted to.
"""

import numpy as np
from scipy import sparse

from rnmf.core.arrays import Floats, Integers
from rnmf.core.shop import Demand, Groups, Scale
from rnmf.core.timeline import Timeline
from rnmf.shop.purchases import TINY, Purchases, fade_lines, find_unit, to_shares
from rnmf.shop.seasons import Seasons

STRAY_SHARE = 1e-3
"""Lines this rare at either end of the period are taken for wrong dates."""
LOYALTIES = np.geomspace(0.01, 300, 40)
LOYALTY_PRIOR = 25
"""With this many buyers, an item's own loyalty counts as much as that of items like it."""
ACTIVITY_BANDS = 8
"""Members are taken to be of this many sizes."""
NEW_BUYERS_POWER = 0.35
NEW_BUYERS_HALF_LIFE, NEW_BUYERS_PRIOR = 28, 5
TRIAL_RATE = 0.3
"""Sets the scale of first purchases beside repeated ones."""
LEAST_LOYALTY = 0.05
REPEAT_TREND_POWERS = 0.25, 1.0
"""Where changes pass, and where they last."""
GROUP_PRIOR = 20
"""A group starts from this many lines of the whole shop's."""
FEWEST_IN_GROUP = 5
MOST_GROUP_ITEMS = 4096
MOST_GROUP_CELLS = 2**22


def measure_scale(members: Purchases, timeline: Timeline | None) -> Scale:
    purchases = float(members.times.sum()) / max(int(np.count_nonzero(members.breadths)), 1)
    last_day = days = 0
    if timeline:
        last_day = timeline.day_at(1 - STRAY_SHARE)
        days = last_day - timeline.day_at(STRAY_SHARE) + 1
    return Scale(find_unit(members.amounts), purchases or 1.0, last_day, days, len(members.times))


def measure_demand(
    members: Purchases, anonymous: Purchases, scale: Scale, seasons: Seasons, packs: Floats
) -> Demand:
    """Take a shopper's purchases of an item as negative binomial.

    The mean comes from all lines. Only members show how those divide among people: the same sales
    may be a few shoppers' habit, which is a poor offer to the rest, or something that all try.
    """
    sales = members.by_item(members.times) + anonymous.by_item(anonymous.times)
    mean, loyalty = to_shares(sales) * scale.purchases, _estimate_loyalty(members, sales)
    reach = _chance_of_buying(mean, loyalty)
    change = seasons.trend * _rise_in_new_buyers(members, scale) ** NEW_BUYERS_POWER
    trial = TRIAL_RATE * np.sqrt(mean * reach) * np.maximum(change, seasons.floor) * seasons.season
    # Where changes last, the range turns over, and what was bought long ago says less.
    kept = (1 - seasons.lasting) * seasons.trend ** np.interp(
        seasons.lasting, (0, 1), REPEAT_TREND_POWERS
    )
    repeat = kept * (loyalty + LEAST_LOYALTY) / (1 + loyalty + LEAST_LOYALTY)
    trend, rising, season, steadiness, *_ = seasons
    parts = reach, loyalty, trend, rising, season, steadiness, trial, repeat
    return Demand._make(
        [*(each if each is rising else each.astype(np.float32) for each in parts), packs]
    )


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


def _chance_of_buying(mean: Floats, loyalty: Floats) -> Floats:
    loyalty = loyalty + 1e-4
    return np.asarray(-np.expm1(-mean * np.log1p(loyalty) / loyalty))


def _estimate_loyalty(members: Purchases, sales: Floats) -> Floats:
    """Find the loyalty that explains each item's buyers, and shrink it to that of like sellers."""
    buyers, activity = members.buyers, members.by_shopper(members.times)
    if not (buyers > 1).any():
        return np.zeros(len(buyers))
    bands = np.quantile(activity[activity > 0], (np.arange(ACTIVITY_BANDS) + 0.5) / ACTIVITY_BANDS)
    people = np.count_nonzero(activity) / ACTIVITY_BANDS
    totals, total_of = np.unique(members.by_item(members.times).round(), return_inverse=True)
    means = np.multiply.outer(totals, to_shares(bands) / people)
    expected = people * _chance_of_buying(means[..., None], LOYALTIES).sum(axis=1)
    own = np.log1p(LOYALTIES[np.abs(expected[total_of] - buyers[:, None]).argmin(axis=1)])

    # A ridge regression on the log of sales, in which items with few buyers count for little.
    size, weights = np.log(sales.clip(1)), buyers / (buyers + 5) * (buyers > 1)
    size -= np.average(size, weights=weights)
    slope = (weights * size) @ own / (weights @ size**2 + 10)
    usual = (np.average(own, weights=weights) + slope * size).clip(0)
    return np.asarray(np.expm1((buyers * own + LOYALTY_PRIOR * usual) / (buyers + LOYALTY_PRIOR)))


def _rise_in_new_buyers(members: Purchases, scale: Scale) -> Floats:
    """Give the share of an item's recent lines that were first purchases, over its usual share."""
    timeline, buyers = members.timeline, members.buyers
    if timeline is None:
        return np.ones(len(buyers))
    half_life, prior = NEW_BUYERS_HALF_LIFE, NEW_BUYERS_PRIOR
    first_days = members.first_days.clip(max=scale.last_day)
    firsts = members.by_item(np.exp2((first_days - scale.last_day) / half_life))
    faded = fade_lines(timeline, scale.last_day, half_life)
    recent = np.bincount(timeline.columns, faded, len(buyers))
    times = members.by_item(members.times)
    overall = buyers.sum() / times.sum()
    usual = (buyers + prior * overall) / (times + prior) / overall
    usual *= (firsts.sum() + TINY) / (recent.sum() + TINY)
    return np.asarray((firsts + prior * usual) / (recent + prior) / usual)
