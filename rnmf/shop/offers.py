"""Each member's best offers, and the reason for each, without forming members x items."""

from enum import IntEnum
from typing import NamedTuple

import numpy as np
from scipy import sparse

from rnmf.core.arrays import Floats, Integers
from rnmf.core.blas import serial_blas
from rnmf.core.shop import Scale, Shop
from rnmf.evaluation.ranking import highest_cells
from rnmf.expectation.threads import map_threads
from rnmf.shop.partners import PARTNER_POWER, find_ties, lift_by_ties, spread_ties
from rnmf.shop.purchases import MARKED_LIFT, OLD_WEIGHT, TINY, Purchases, find_positions, to_shares
from rnmf.shop.together import find_sources, spread_weights, weigh_baskets

TOGETHER_POWERS = 0.85, 1.2
HALFWAY_PAIRS = 30_000
"""Co-purchase is surer the more members there are. Its power is halfway at this many pairs."""
UNDATED_POWER = 0.2
"""Added where there is no trend, since total sales are then a staler guide."""
REPEAT_PARTNER_POWER = 0.15
"""An item is also bought again more readily by those who buy its partners."""
SEGMENT_POWER = 0.2
PASSED_OVER_POWER = -0.55
"""The more a member has shopped without taking up a habit, the less likely they are to."""
HISTORY_HALF_LIFE = 0.4
"""As a share of the period."""
MOST_TRUST, HALF_TRUST = 10, 100
"""Co-purchase's weight beside demand, and the number of a member's items that earns half of it."""
LEAST_GROUP_POWER, GROUP_ITEMS = 0.1, 4
"""A group's power falls from 1 to the least, and is halfway for a member with this many items."""
BEST_SELLERS = 100
MOST_CELLS = 2**23
MEMBERS_AT_ONCE = 256
SPARE_CANDIDATES = 200


class Reason(IntEnum):
    SOLD = 0
    BEST_SELLER = 1
    TREND = 2
    GROUP = 3
    SEGMENT = 4
    TOGETHER = 5
    NEIGHBOUR = 6
    SEASON = 7
    BOUGHT = 8
    BOUGHT_UNCOUNTED = 9
    PARTNER = 10


class Shoppers(NamedTuple):
    """N members, whether fitted or new."""

    purchases: Purchases
    mixes: Floats
    """N x K shares of the segments."""
    belonging: sparse.csr_array
    """N x G shares of the groups."""


class Offers(NamedTuple):
    """N x the length of a list, best first. A list that runs out ends in an `expected` of 0."""

    items: Integers
    expected: Floats
    reasons: Integers
    causes: Integers
    """The group, segment, item or number of purchases that the reason speaks of."""


@serial_blas
def rank_offers(shop: Shop, shoppers: Shoppers, count: int, include_bought: bool) -> Offers:
    """Rank items by the purchases expected in a further period as long as the fitted one.

    For member u and item j that is

        trial[j] activity[u] together[u, j] partners[u, j] segments[u, j] group[u, j]
            passed_over[u, j]  +  repeat[j] history[u, j] partners[u, j]

    where the terms that depend on the member, other than the history, are each raised to a power.
    """
    ranker = _Ranker(shop, shoppers, count, include_bought)
    step = int(np.clip(MOST_CELLS // len(shop.demand.trial), 1, MEMBERS_AT_ONCE))
    firsts = range(0, max(len(shoppers.mixes), 1), step)
    blocks = map_threads(ranker.rank, (slice(first, first + step) for first in firsts))
    return Offers._make(map(np.concatenate, zip(*blocks, strict=True)))


class _Ranker:
    def __init__(self, shop: Shop, shoppers: Shoppers, count: int, include_bought: bool) -> None:
        demand, members, items = shop.demand, shoppers.purchases, len(shop.demand.trial)
        self.shop, self.count, self.include_bought = shop, min(count, items), include_bought
        self.mixes = shoppers.mixes.astype(np.float32)
        self.belonging = shoppers.belonging.astype(np.float32)
        self.times, self.repeats = map(members.as_matrix, (members.times, _repeats(shop, members)))
        # Without dates, the number of purchases is only estimated from the amount.
        self.bought_reason = Reason.BOUGHT if members.timeline else Reason.BOUGHT_UNCOUNTED
        self.lately, self.baskets = weigh_baskets(members, shop.together, shop.scale)
        self.links = spread_weights(shop.together)
        self.ties = spread_ties(shop.partners, demand.reach[shop.together.items])
        activity = members.by_shopper(members.times).clip(1) / shop.scale.purchases
        self.activity = activity.astype(np.float32)[:, None]
        # A long history says more than a group does, and a short one less.
        breadths = members.breadths.astype(np.float32)[:, None]
        self.trust = MOST_TRUST * breadths / (breadths + HALF_TRUST)
        self.group_powers = 1 - (1 - LEAST_GROUP_POWER) * breadths / (breadths + GROUP_ITEMS)
        self.together_power = _choose_together_power(shop.scale)
        # A higher power is to sharpen a member's list, and not to inflate it.
        self.levels = self.activity * (1 + self.trust) ** (TOGETHER_POWERS[0] - self.together_power)

        patterns = shop.segments.patterns
        self.segment_lifts = (patterns + TINY) / (shop.segments.usual @ patterns + TINY)
        # Position -1, for an item that is not listed, finds the column of zeros.
        self.group_logs = np.pad(np.log(shop.groups.lifts), ((0, 0), (0, 1)))
        self.in_groups = find_positions(shop.groups.items, items)
        self.in_together = find_positions(shop.together.items, items)
        self.best_selling = np.sort(demand.reach)[-min(BEST_SELLERS, items // 10 + 1)]

        # No member's score for an item that lacks co-purchase weights is above this ceiling.
        self.ceilings = demand.trial * self.segment_lifts.max(axis=0) ** SEGMENT_POWER * 1.001
        self.ceilings *= np.exp(self.group_logs.max(axis=0, initial=0))[self.in_groups]
        others = np.flatnonzero(self.in_together < 0)
        others = others[np.argsort(-self.ceilings[others], kind="stable")]
        likely = self.count + SPARE_CANDIDATES
        self.candidates = np.concatenate([shop.together.items, others[:likely]])
        self.ceilings[self.candidates] = -np.inf

    def rank(self, block: slice) -> Offers:
        together, tied = self._together_lifts(block), lift_by_ties(self.ties, self.lately[block])
        items, scores = self.candidates, self._score(block, self.candidates, together, tied)
        places, expected = highest_cells(scores, self.count)
        chosen = items[places]
        if len(further := self._contenders(block, expected[:, -1:])):
            more = self._score(block, further, together[:, :0], tied[:, :0])
            places, expected = highest_cells(np.hstack([expected, more]), self.count)
            earlier = np.take_along_axis(chosen, places.clip(max=self.count - 1), axis=1)
            chosen = np.where(places < self.count, earlier, further[(places - self.count).clip(0)])
        return Offers(chosen, expected, *self._explain(block, chosen, together, tied))

    def _together_lifts(self, block: slice) -> Floats:
        """Give members x P: the predicted share of each item over its ordinary one."""
        predicted = to_shares((self.baskets[block] @ self.links).clip(0))
        return predicted / to_shares(self.shop.demand.reach[self.shop.together.items])

    def _score(self, block: slice, items: Integers, together: Floats, tied: Floats) -> Floats:
        """Give members x `items`, of which the first are the columns of the last two."""
        demand, activity = self.shop.demand, self.activity[block]
        logs = SEGMENT_POWER * np.log(self.mixes[block] @ self.segment_lifts[:, items])
        logs += PASSED_OVER_POWER * np.log(1 + activity * demand.loyalty[items])
        groups = self.belonging[block] @ self.group_logs[:, self.in_groups[items]]
        logs += self.group_powers[block] * groups
        linked = logs[:, : together.shape[1]]
        linked += self.together_power * np.log1p(self.trust[block] * together)
        linked += PARTNER_POWER * tied
        scores: Floats = np.exp(logs, out=logs)
        scores *= demand.trial[items]
        scores *= self.levels[block]
        bought = self.repeats[block][:, items].tocoo()
        if self.include_bought:
            again = np.exp(REPEAT_PARTNER_POWER * _look_up(tied, *bought.coords)) * bought.data
            scores[bought.coords] += again
        else:
            scores[bought.coords] = 0
        return scores

    def _contenders(self, block: slice, worst: Floats) -> Integers:
        """Give the items, beyond the candidates, that could displace some member's last offer."""
        needed = (worst / self.levels[block]).ravel()
        possible = self.ceilings > needed.min(initial=np.inf)
        if self.include_bought:
            own = self.repeats[block].tocoo()
            most = self.ceilings[own.col] + own.data / self.levels[block][own.row, 0]
            possible[own.col[most > needed[own.row]]] = True
        return np.flatnonzero(possible)

    def _explain(
        self, block: slice, items: Integers, together: Floats, tied: Floats
    ) -> tuple[Integers, Integers]:
        """Name the term that raised each offer most, among those that plainly apply."""
        shop, demand, members = self.shop, self.shop.demand, np.arange(len(items))[:, None]
        segment = self.mixes[block].argmax(axis=1)[:, None]
        groups = np.pad(self.belonging[block].toarray(), ((0, 0), (0, 1)))
        group = np.where(groups.any(axis=1), groups.argmax(axis=1), -1)[:, None]
        group_logs = np.pad(self.group_logs, ((0, 1), (0, 0)))[group, self.in_groups[items]]
        linked, tied = (
            _look_up(each, members, self.in_together[items]) for each in (together, tied)
        )
        member, place = np.nonzero(linked > MARKED_LIFT)
        targets, sources = self.in_together[items[member, place]], np.full(items.shape, -1)
        sources[member, place] = find_sources(shop.together, self.baskets[block], member, targets)
        # A term is no reason unless the till's plain counts bear it out.
        favoured = shop.segments.favoured[segment, items]
        terms = {
            Reason.TREND: (np.log(demand.trend[items]) * demand.rising[items], 1.0),
            Reason.SEASON: (np.log(demand.season[items]), 1.0),
            Reason.GROUP: (group_logs, self.group_powers[block]),
            Reason.SEGMENT: (np.log(self.segment_lifts[segment, items]) * favoured, SEGMENT_POWER),
            # The power is halved because a lift from co-purchase repeats the segment's.
            Reason.TOGETHER: (np.log(linked.clip(1)) * (sources >= 0), self.together_power / 2),
            Reason.NEIGHBOUR: (tied, PARTNER_POWER),
        }
        reasons = np.where(
            demand.reach[items] >= self.best_selling, Reason.BEST_SELLER, Reason.SOLD
        )
        strongest = np.zeros_like(linked)
        for reason, (logs, power) in terms.items():
            leads = (logs > np.log(MARKED_LIFT)) & (power * logs > strongest)
            reasons[leads], strongest = reason, np.where(leads, power * logs, strongest)
        causes = np.where(reasons == Reason.GROUP, group, segment)
        causes[reasons == Reason.TOGETHER] = shop.together.items[
            sources[reasons == Reason.TOGETHER]
        ]
        member, place = np.nonzero(reasons == Reason.NEIGHBOUR)
        targets = self.in_together[items[member, place]]
        partners, shared, confirmed = find_ties(shop.partners, self.lately[block], member, targets)
        reasons[member, place] = np.select(
            [confirmed, shared], [Reason.TOGETHER, Reason.PARTNER], Reason.NEIGHBOUR
        )
        causes[member, place] = shop.together.items[partners]
        if self.include_bought and items.size:
            times = self.times[block][members, items].toarray()
            reasons[times > 0], causes[times > 0] = self.bought_reason, times[times > 0].round()
        return reasons.astype(np.int8), causes.astype(np.int32)


def _look_up(values: Floats, rows: Integers, columns: Integers) -> Floats:
    """Give those cells, and 0 for a column that `values` does not have."""
    rows, columns = np.broadcast_arrays(rows, columns)
    found, inside = np.zeros(rows.shape, np.float32), (columns >= 0) & (columns < values.shape[1])
    found[inside] = values[rows[inside], columns[inside]]
    return found


def _choose_together_power(scale: Scale) -> float:
    few, many = TOGETHER_POWERS
    power = few + (many - few) * scale.pairs / (scale.pairs + HALFWAY_PAIRS)
    return power if scale.days else power + UNDATED_POWER


def _repeats(shop: Shop, members: Purchases) -> Floats:
    """Give the purchases that each entry of the members' own history is expected to bring."""
    history = members.times
    recent = members.fade(shop.scale.last_day, HISTORY_HALF_LIFE * shop.scale.days)
    if recent is not None:
        mean_fading = HISTORY_HALF_LIFE * (1 - 0.5 ** (1 / HISTORY_HALF_LIFE)) / np.log(2)
        history = OLD_WEIGHT * history + (1 - OLD_WEIGHT) * recent / mean_fading
    return np.asarray(history * shop.demand.repeat[members.items])
