"""Segments of members, each shrunk to its group and to the shop.

L is members x items and Y groups x items, both weighed as in `shop.segments.weigh_purchases`, with
row sums n and m. Every row of A (members x K), G (groups x K) and B (K x items) sums to 1. With P
the prior mix of a row's group and p the whole shop's shares of the items, it minimises

    KL(L | diag(n) A B)  +  w KL(Y | diag(m) G B)
        +  a Σ KL(P | A_u)  +  a Σ KL(P | G_g)  +  b Σ KL(p | B_k)

by expectation-maximisation. Unlike `mixed_classic`, a group is not tied to its members' sum, so it
needs no member.
"""

from dataclasses import replace
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from rnmf.core.arrays import Arrays, Floats, Integers
from rnmf.core.factorization import Factor, Factorization
from rnmf.core.shop import Demand, Groups, Partners, Segments, Shop
from rnmf.engine.solver import Pair, Solver
from rnmf.engine.training import Training
from rnmf.evaluation.holdout import earlier_lines
from rnmf.evaluation.ranking import Ranker
from rnmf.params import MixedParams
from rnmf.problem.definition import Problem
from rnmf.problem.sides import members_of, read_sides
from rnmf.shop import demand
from rnmf.shop.baskets import Shelf, choose_shelf
from rnmf.shop.mixes import (
    MEMBER_PRIOR,
    Cells,
    fold_in,
    place_priors,
    share_out,
)
from rnmf.shop.offers import Shoppers, rank_offers
from rnmf.shop.packs import NO_PACKS, count_packs, find_packs
from rnmf.shop.partners import find_partners
from rnmf.shop.purchases import TINY, Purchases, join_timelines, to_shares
from rnmf.shop.seasons import count_sales, measure_seasons
from rnmf.shop.segments import (
    find_favourites,
    find_signatures,
    find_start,
    name_segments,
    weigh_purchases,
)
from rnmf.shop.together import fit_together

SEGMENT_PRIOR = 300.0
"""A segment starts from this many purchases of the whole shop's or, in a small shop, from a tenth
of its own."""
GROUP_PRIOR = 5.0
"""A group starts from this many members of the whole shop's."""
MOST_ANONYMOUS_MEMBERS = 20.0
"""A group's anonymous lines count for no more members than this in its prior."""
ANONYMOUS_SHARE = 0.1
"""At an `alpha` of 1, the most that the totals weigh beside the members. With more, the few
groups would become the segments."""
MUCH_MISSING = 0.25

Factors = dict[str, Floats]


class _Sales(NamedTuple):
    lasting: float
    demand: Demand
    shelf: Shelf


class Mixed(Solver[MixedParams]):
    def __init__(self, problem: Problem, training: Training) -> None:
        super().__init__(problem, training)
        data = problem.data

        def keep(_: int, matrix: Any, __: object) -> None:
            self._members = Purchases.of(
                matrix, earlier_lines(data.timeline, data, problem.params.holdout)
            )

        self.regions = training.pack(tiled=True, visit=keep)
        valued = data.about.get("recipe", {}).get("value")
        self._packs = find_packs(self._members) if valued else NO_PACKS
        self._members = count_packs(self._members, self._packs)
        totals, membership = read_sides(data, problem.inputs, problem.params)
        listed = [side.groups for side in (totals, membership) if side]
        self._groups = tuple(dict.fromkeys(group for groups in listed for group in groups))
        amounts = sparse.csr_array(totals.matrix if totals else (0, len(data.columns[0])))
        amounts.resize(len(self._groups), amounts.shape[1])
        anonymous = Purchases.of(amounts, totals.timeline if totals else None)
        self._anonymous = anonymous.count_like(self._members)
        self._belonging = sparse.csr_array((len(data.rows), len(self._groups)))
        if membership:
            self._belonging = share_out(members_of(self._groups, membership))
        timeline = join_timelines(self._members, self._anonymous)
        self._scale = demand.measure_scale(self._members, timeline)
        self._daily = count_sales(timeline, amounts.shape[1], self._scale)
        self._steadiness = self._daily.steadiness() if self._daily else np.ones(amounts.shape[1])
        # What needs no segments is worked out beside their fit.
        self._sales = training.threads.begin(self._measure_sales)
        self._together = training.threads.begin(lambda: fit_together(self._sales().shelf))
        self._baskets = cache(self._count_baskets)
        self._weigh()
        if len(self._packs):
            self.warnings.append(
                "The amounts differ by item, so how often each was bought is only estimated. "
                "If each line is one purchase, offers are better with time, or without value."
            )
        if data.missing_cells > MUCH_MISSING * data.cell_count:
            self.warnings.append(
                f"{data.missing_cells / data.cell_count:.0%} of the cells are missing, and mixed "
                'takes those as not bought. To estimate them instead, use "mixed-classic" or "nmf".'
            )

    def _weigh(self) -> None:
        """Set L, Y and p. An anonymous line weighs what a member's line of that item does."""
        members, anonymous, steadiness = self._members, self._anonymous, self._steadiness
        self._bought = weigh_purchases(members, steadiness)
        self._mass = float(self._bought.sum())
        weights, times = members.by_item(self._bought.data), members.by_item(members.times)
        per_line = (weights + np.sqrt(steadiness)) / (times + 1)
        self._totals = anonymous.as_matrix(anonymous.times * per_line[anonymous.items])
        self._shop = to_shares(weights + self._totals.sum(axis=0) + 1e-6).astype(np.float32)

    def start(self, params: MixedParams, warm: bool) -> None:
        members = self._members
        if warm:
            self._evidence: dict[str, Any] = {}
            patterns = self._given_patterns()
            even = np.full((len(members.breadths), len(patterns)), 1 / len(patterns), np.float32)
            mixes = fold_in(self._bought, patterns, even)
            places = mixes.argmax(axis=1)
        else:
            count = None if params.rank == "auto" else params.rank
            count, places, self._evidence = find_start(members, self._steadiness, count)
            mixes = np.eye(count, dtype=np.float32)[places]
            patterns = to_shares((self._bought.T @ mixes).T + self._shrinkage(count) * self._shop)
        self._asked_rank = params.rank
        self.params = params.model_copy(update={"rank": len(patterns)})
        mass = self._mass / (float(self._totals.sum()) + TINY)
        self._weight = float(params.alpha) * min(1, ANONYMOUS_SHARE * mass)
        self._priors = self._find_priors(places, patterns)
        self._member_priors = place_priors(self._belonging, self._priors)
        mixes = mixes if warm else (mixes + self._member_priors) / 2
        self.current = {"mixes": mixes, "group_mixes": self._priors[:-1], "patterns": patterns}
        self._other = self.current

    def _shrinkage(self, rank: int) -> float:
        """Give b."""
        return min(SEGMENT_PRIOR, 1 + 0.1 * self._mass / rank)

    def _given_patterns(self) -> Floats:
        """Turn the earlier weights, which are amounts, into the units of L."""
        assert self.problem.init
        by_segment = to_shares(np.asarray(self.problem.init.pair(0)[1], np.float64)) + TINY
        lifts = by_segment / by_segment.mean(axis=0)
        return to_shares((0.99 * lifts + 0.01) * self._shop).astype(np.float32)

    def _find_priors(self, places: Integers, patterns: Floats) -> Floats:
        """Give P: where each group's members start, and what its anonymous lines resemble."""
        inside = np.eye(len(patterns))[places] * (self._members.breadths > 0)[:, None]
        usual = to_shares(inside.sum(axis=0) + 1).astype(np.float32)
        resembled = fold_in(self._totals, patterns, np.tile(usual, (len(self._groups), 1)))
        shoppers = self._anonymous.by_shopper(self._anonymous.times) / self._scale.purchases
        counts = resembled * shoppers.clip(max=MOST_ANONYMOUS_MEMBERS)[:, None] * (self._weight > 0)
        counts += self._belonging.T @ inside + GROUP_PRIOR * usual
        return np.vstack([to_shares(counts), usual], dtype=np.float32)

    def advance(self, momentum: float, updates: int) -> Floats:
        """With Q = L / (A B) and R = w Y / (G B), each row then scaled to a sum of 1:

        A = A * (Q B') + a P,   G = G * (R B') + a P,   B = B * (A' Q + G' R) + b p
        """
        factors = self.current
        if momentum:
            factors = {
                name: to_shares(now * (now / self._other[name]) ** np.float32(momentum))
                for name, now in factors.items()
            }
        patterns = factors["patterns"]
        trial, gains, cells = {}, np.zeros_like(patterns), Cells(patterns)
        for name, bought, weight, priors in self._sides():
            counts = np.zeros_like(factors[name])
            if bought.nnz:
                counts, by_item = cells.divide(bought, factors[name])
                gains += weight * by_item
            trial[name] = to_shares(weight * factors[name] * counts + MEMBER_PRIOR * priors)
        trial["patterns"] = to_shares(patterns * gains + self._shrinkage(self.rank) * self._shop)
        self._other = trial
        return self._measure(trial)

    def _sides(self) -> list[tuple[str, sparse.csr_array, float, Floats]]:
        return [
            ("mixes", self._bought, 1.0, self._member_priors),
            ("group_mixes", self._totals, self._weight, self._priors[:-1]),
        ]

    def _measure(self, factors: Factors) -> Floats:
        patterns, losses = factors["patterns"], []
        cells = Cells(patterns)
        penalty = self._shrinkage(self.rank) * _diverge(self._shop, patterns)
        for name, bought, weight, priors in self._sides():
            sizes = np.repeat(bought.sum(axis=1), np.diff(bought.indptr))
            fits = sizes * cells.predict(bought, factors[name])
            losses.append(weight * _diverge(bought.data, fits))
            penalty += MEMBER_PRIOR * _diverge(priors, factors[name])
        return np.array([[losses[0], losses[1] + penalty]])

    def accept(self) -> None:
        self.current, self._other = self._other, self.current

    def state(self) -> Arrays:
        return {name: np.stack([now, self._other[name]]) for name, now in self.current.items()}

    def can_restore(self, state: Arrays) -> bool:
        """A job that was suspended under the paper's rules has other factors, and starts anew."""
        return "patterns" in state

    def restore(self, state: Arrays) -> None:
        self.current, self._other = (
            {name: state[name][at] for name in self.current} for at in (0, 1)
        )

    def factors(self) -> list[Pair]:
        """Share out the real amounts as the segments share the purchases.

        Cells are divided as in a step of the fit, and each item keeps a part of the shop's share.
        """
        members, mixes, patterns = self._members, self.current["mixes"], self.current["patterns"]
        amounts = members.amounts / self._scale.unit
        sales = to_shares(
            amounts.sum(axis=0) + self._anonymous.amounts.sum(axis=0) / self._scale.unit
        )
        _, by_item = Cells(patterns).divide(amounts, mixes)
        prior = self._shrinkage(self.rank) * amounts.sum() / (self._mass + TINY)
        weights = to_shares(patterns * by_item + prior * sales)
        basis = mixes * members.amounts.sum(axis=1)[:, None]
        return [(basis.astype(np.float32), weights.astype(np.float32))]

    def extra_factors(self, order: Integers, basis_sums: Floats) -> dict[str, Factor]:
        if not self._groups:
            return {}
        sizes = self._members.amounts.sum(axis=1)
        known = self._belonging.T @ (self.current["mixes"] * sizes[:, None])
        totals = self._anonymous.amounts.sum(axis=1)
        mixes = fold_in(self._totals, self.current["patterns"], self._priors[:-1])
        anonymous, own = mixes * totals[:, None], known.sum(axis=1)
        found = {
            "groups": (anonymous / basis_sums)[:, order],
            "shoppers": ((anonymous + known) / basis_sums)[:, order],
            "c": np.divide(totals, own, out=np.zeros(len(own)), where=own > 0),
        }
        return {name: Factor(self._groups, part.astype(np.float32)) for name, part in found.items()}

    def ranker(self) -> Ranker:
        shop = self._describe_shop(np.arange(self.rank))

        def rank(rows: Integers, count: int, include_bought: bool) -> Integers:
            members, mixes = self._members.take(rows), self.current["mixes"][rows]
            shoppers = Shoppers(members, mixes, self._belonging[rows])
            offers = rank_offers(shop, shoppers, count, include_bought)
            return np.where(offers.expected > 0, offers.items, -1)

        return rank

    def complete(self, model: Factorization, order: Integers) -> Factorization:
        shop, names = self._describe_shop(order), model.display_names("column")
        labels, listed = self.problem.data.columns[0], shop.signatures.items.ravel().tolist()
        items = {at: names.get(labels[at], labels[at]) for at in listed}
        return replace(
            model,
            shop=shop,
            names=name_segments(shop.signatures, items),
            metrics={**model.metrics, "segments": self._evidence, "lasting": self._sales().lasting},
            warnings=(*model.warnings, *self._warn_of_no_segments()),
        )

    def _measure_sales(self) -> _Sales:
        members, anonymous = self._members, self._anonymous
        seasons = measure_seasons(self._daily, len(members.buyers))
        sold = demand.measure_demand(members, anonymous, self._scale, seasons, self._packs)
        return _Sales(seasons.lasting, sold, choose_shelf(members, anonymous, sold.reach))

    def _count_baskets(self) -> tuple[Groups, Partners]:
        groups = demand.measure_groups(self._members, self._anonymous, self._belonging)
        return groups, find_partners(self._sales().shelf)

    def _describe_shop(self, order: Integers) -> Shop:
        members, mixes = self._members, self.current["mixes"][:, order]
        usual = to_shares(members.breadths @ mixes + TINY).astype(np.float32)
        places, patterns = mixes.argmax(axis=1), self.current["patterns"][order]
        favoured = find_favourites(members, places, self.rank)
        segments = Segments(patterns, self._priors[:, order], usual, favoured)
        signatures = find_signatures(members, self._steadiness, places, self.rank)
        groups, partners = self._baskets()
        sold, together = self._sales().demand, self._together()
        return Shop(self._scale, sold, together, partners, groups, segments, signatures)

    def _warn_of_no_segments(self) -> list[str]:
        if not self._evidence or self._asked_rank == 1:
            return []
        cause = "the members' purchases differ no more than by chance"
        if self._asked_rank != "auto":
            noise = not self._evidence["directions"]
            return [f"These segments may be noise: {cause}."] if noise else []
        if self._evidence["directions"]:
            cause = "there are too few members to give each segment items of its own"
        unsupported = f"The data supports no segments: {cause}. Offers do not need them."
        return [unsupported] if self.rank == 1 else []


def _diverge(seen: Floats, expected: Floats) -> float:
    """Give KL(seen | expected), for two arrays with equal sums."""
    return float((seen * np.log(seen / expected)).sum(dtype=np.float64))
