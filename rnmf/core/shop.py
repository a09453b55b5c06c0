"""What `mixed` learns of a shop besides its factors. It holds no member's purchases.

There are J items, K segments and G groups. A purchase is one line of the till.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from rnmf.core.arrays import Floats, Integers


class Scale(NamedTuple):
    """How to read a member's history."""

    unit: float
    """The amount that counts as one purchase, where lines are not known."""
    purchases: float
    """The mean member's number of purchases."""
    last_day: int
    """Counted from 1970-01-01. It is 0 if there were no dates, and so is `days`."""
    days: int
    """The length of the fitted period."""
    pairs: int
    """How many pairs of a member and an item were seen."""


class Demand(NamedTuple):
    """A figure for each item."""

    reach: Floats
    """The share of shoppers who bought it."""
    loyalty: Floats
    """The variance over the mean of a shopper's purchases, less 1. It is high for a habit."""
    trend: Floats
    """How its share of sales is expected to change. It is 1 if there were no dates."""
    rising: NDArray[np.bool_]
    """Whether its share of the latest days' lines was markedly above its usual one."""
    season: Floats
    """How much more that is, from its sales a year before the coming weeks. It is at least 1."""
    steadiness: Floats
    """About the share of the period in which it sold: 1 for a staple, little for a promotion."""
    trial: Floats
    """The purchases expected of an ordinary member who has not bought it yet."""
    repeat: Floats
    """The purchases expected of a member for each one that they have made."""
    packs: Floats
    """The amount of one purchase. It is empty where the lines are known, or `unit` serves."""


class Together(NamedTuple):
    """The weights that predict each of P widely bought items from a member's other ones."""

    items: Integers
    """P positions among the items."""
    sources: Integers
    """P x S: the positions in `items` of those that each is predicted from."""
    weights: Floats
    """P x S."""
    confirmed: NDArray[np.uint8]
    """P x S, as packed bits: whether members who bought the source plainly buy the item more."""


class Partners(NamedTuple):
    """Which of the same P items share baskets. Its figures are lowered, as far as 0, in a shop
    whose members do not go on to buy the partners of what they have bought."""

    items: Integers
    """P x L: the positions, among the P, of those that most surely share a basket with each."""
    ties: Floats
    """P x L: how far their correlation is above chance. It is 0 where the partners run out."""
    confirmed: NDArray[np.bool_]
    """P x L, as in `Together`. The others are only known to share baskets."""
    kinship: Floats
    """The mean correlation of those that are 1, 2, ... places apart among the P."""


class Groups(NamedTuple):
    """What each group buys, of the C items that lead in any group."""

    items: Integers
    amounts: Floats
    """G x C, in the data's units, shrunk to the shop's."""
    lifts: Floats
    """G x C: the item's share of the group's purchases over its share of the shop's."""
    members: Integers
    """G: each group's number. Where they are very few, their purchases are not in these figures."""


class Segments(NamedTuple):
    patterns: Floats
    """K x J: each segment's chance of choosing each item."""
    priors: Floats
    """(G + 1) x K: the mix expected of a member of each group and, last, of one in no group."""
    usual: Floats
    """K: the mix of all the members' purchases."""
    favoured: NDArray[np.bool_]
    """K x J: whether the item has a markedly greater share of the lines of its own members."""


class Signatures(NamedTuple):
    """The T items that most set each segment's members apart. All are K x T."""

    items: Integers
    """A row that runs out ends in -1."""
    buyers: Integers
    lifts: Floats
    amount_lifts: Floats


class Shop(NamedTuple):
    scale: Scale
    demand: Demand
    together: Together
    partners: Partners
    groups: Groups
    segments: Segments
    signatures: Signatures
