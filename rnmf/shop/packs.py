"""Each item's usual amount, for undated quantities or prices, where the lines are not known."""

from dataclasses import replace

import numpy as np

from rnmf.core.arrays import Floats
from rnmf.shop.purchases import MOST_TIMES, Purchases, find_unit

LOW_SHARE, FEWEST_BUYERS, MANY_BUYERS = 0.1, 3, 10
LARGER, LARGER_SHARE = 1.5, 0.25
"""Items have packs of their own if this share of purchases is of packs this much above the unit."""
MOST_BOUGHT = 0.5
"""Where most members buy most things, as with departments, even the low amounts are many packs."""
STEPS_TO_DOUBLE = 4
PACKS_POWER = 0.6
"""Twice the amount is partly larger orders, and only partly more of them."""
NO_PACKS = np.zeros(0, np.float32)


def find_packs(members: Purchases) -> Floats:
    """Give the amount of one purchase of each item, or `NO_PACKS` if one unit serves for all.

    It is infinite where the buyers are too few to tell, and rounded so that it is no member's cell.
    """
    buyers, many = members.buyers, members.buyers >= MANY_BUYERS
    if members.timeline or not many.any():
        return NO_PACKS
    unit, known = find_unit(members.amounts), buyers >= FEWEST_BUYERS
    ordered = members.amounts.data[np.lexsort((members.amounts.data, members.items))]
    places = np.cumsum(buyers) - buyers + (LOW_SHARE * (buyers - 1)).astype(int)
    sizes = np.full(len(buyers), np.inf)
    sizes[known] = ordered[places[known]] / unit
    larger = np.average(sizes[many] > LARGER, weights=buyers[many])
    if larger < LARGER_SHARE or buyers[many].mean() > MOST_BOUGHT * len(members.breadths):
        return NO_PACKS
    return np.asarray(unit * np.exp2((np.log2(sizes) * STEPS_TO_DOUBLE).round() / STEPS_TO_DOUBLE))


def count_packs(members: Purchases, packs: Floats) -> Purchases:
    """Estimate the numbers of purchases anew, where they are not known and the items have packs."""
    if members.timeline or not len(packs):
        return members
    times = (members.amounts.data / packs[members.items]).clip(1, MOST_TIMES) ** PACKS_POWER
    return replace(members, times=times)
