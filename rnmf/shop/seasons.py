"""What the dates say of each item: where its sales are heading, and how steady they are.

In a grocery most rises are promotions, which pass. In a seasonal shop they last. So there is a
forecast of each kind, and the shop's own past decides between them.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from rnmf.core.arrays import Floats
from rnmf.core.shop import Scale
from rnmf.core.timeline import Timeline
from rnmf.shop.purchases import FEWEST_WITNESSES, MARKED_LIFT, TINY, to_shares

PASSING_TERMS = ((2, 1.0, 0.35), (7, 0.5, 0.95), (28, 1.0, -1.1))
"""Half-life in days, offset and power. Sales that rose this week go on; last month's fall back."""
PASSING_PRIOR = 6
"""Lines that are added to an item's recent and usual ones, so that a few sales are no trend."""
BURST_POWER = -0.1
LASTING_HALF_LIFE, LASTING_PRIOR = 10, 1
STOCK_HALF_LIFE, STOCK_PRIOR = 21, 0.5
LAPSED = 0.3
"""An item whose last weeks are below this share of its usual sales is leaving the shelves."""
LATELY = 14
"""In days, or a third of the period if that is shorter."""
STEADY_WEEKS = 3
"""Each item is credited with this many weeks of ordinary variation."""

TRIAL_CUTS = np.linspace(0.15, 0.5, 6)
"""The shares of the period that are hidden in turn, to try both forecasts on what came next."""
TRIED_ITEMS = 1000
NO_GAIN, CLEAR_GAIN = 0.01, 0.05
"""In log-likelihood per line. The lasting forecast gains up to about 0.01 in groceries."""
MOST_LASTING = 0.65
"""Even a season ends, so the passing forecast always keeps a say."""

YEAR = 365
SEASON_HALF_LIFE, SEASON_POWER = 14, 0.5
NEAR_SEASON, FAR_SEASON = 30, 100
"""A till this many days short of a year tells fully, or not at all, of the coming season."""

LEADERS = 2
LEADERS_STEADINESS = 0.5
"""A shop repeats its biggest promotions. So if its very best sellers are less steady than this, a
lull marks them down only once they lapse."""


class Seasons(NamedTuple):
    trend: Floats
    rising: NDArray[np.bool_]
    season: Floats
    """How much better than usual it sold a year before the coming weeks. It is at least 1."""
    steadiness: Floats
    floor: Floats
    """The least that an item's trend may be."""
    lasting: float
    """The weight of the forecast that changes last."""


def count_sales(timeline: Timeline | None, items: int, scale: Scale) -> "Sales | None":
    if not timeline:
        return None
    ages = (scale.last_day - timeline.days).clip(0, scale.days - 1)
    cells = timeline.lines, (ages, timeline.columns)
    return Sales(sparse.csr_array(cells, (scale.days, items), float))


def measure_seasons(sales: "Sales | None", items: int) -> Seasons:
    """Compare each item's recent share of all dated lines with its usual one."""
    if not sales:
        ones = np.ones(items)
        return Seasons(ones, np.zeros(items, bool), ones, ones, np.zeros(items), 0.0)
    best_sellers = np.argsort(-sales.totals, kind="stable")
    lasting = _weigh_lasting(sales.daily[:, np.sort(best_sellers[:TRIED_ITEMS])])
    trend = sales.passing() ** (1 - lasting) * sales.lasting() ** lasting
    steadiness, floor, leaders = sales.steadiness(), np.zeros(items), best_sellers[:LEADERS]
    promoted = leaders[steadiness[leaders] < LEADERS_STEADINESS]
    floor[promoted] = sales.stocked()[promoted] * (1 - lasting / MOST_LASTING)
    trend = np.maximum(trend / (trend @ sales.shares), floor)
    return Seasons(trend, sales.rising(), sales.season(), steadiness, floor, lasting)


class Sales:
    """Lines by day and item, the latest day first. Forecasts are multiples of the usual share."""

    def __init__(self, daily: sparse.csr_array) -> None:
        self.daily, self.totals = daily, daily.sum(axis=0)
        self.shares, days = to_shares(self.totals), np.arange(daily.shape[0])
        weekly = sparse.csr_array((np.ones(len(days)), (days // 7, days))) @ daily
        weeks = to_shares(weekly.sum(axis=1))
        self.freedom = max(int(np.count_nonzero(weeks)) - 1, 0)
        squares = (1 / np.maximum(weeks, TINY)) @ weekly.power(2)
        self.chi_square = squares / self.totals.clip(1) - self.totals

    def rise(self, half_life: float, prior: float) -> Floats:
        return self._compare(np.exp2(-np.arange(self.daily.shape[0]) / half_life), prior)

    def rising(self) -> NDArray[np.bool_]:
        sold = self.daily[: min(LATELY, self.daily.shape[0] // 3)].sum(axis=0)
        return np.asarray(sold >= (MARKED_LIFT * self.shares * sold.sum()).clip(FEWEST_WITNESSES))

    def season(self) -> Floats:
        """Only a rise counts: an item that sold little a year ago may have been launched since."""
        ahead = YEAR - np.arange(self.daily.shape[0])
        nearest = max(int(ahead[-1]), 0)
        weights = np.exp2(-np.abs(ahead - nearest) / SEASON_HALF_LIFE) * (ahead >= 0)
        power = np.interp(nearest, (NEAR_SEASON, FAR_SEASON), (SEASON_POWER, 0))
        return np.asarray(self._compare(weights, PASSING_PRIOR).clip(1) ** power)

    def _compare(self, day_weights: Floats, prior: float) -> Floats:
        sold = day_weights @ self.daily
        return np.asarray((sold + prior) / (self.shares * sold.sum() + prior))

    def stocked(self) -> Floats:
        return (self.rise(STOCK_HALF_LIFE, STOCK_PRIOR) / LAPSED).clip(max=1)

    def steadiness(self) -> Floats:
        bursts = (self.chi_square - self.freedom).clip(0)
        return np.asarray((self.totals + 1) / (self.totals + 1 + bursts))

    def passing(self) -> Floats:
        variation = (self.chi_square + STEADY_WEEKS) / (self.freedom + STEADY_WEEKS)
        trend: Floats = variation**BURST_POWER * self.stocked()
        for half_life, offset, power in PASSING_TERMS:
            trend *= (offset + self.rise(half_life, PASSING_PRIOR)) ** power
        return trend

    def lasting(self) -> Floats:
        return self.rise(LASTING_HALF_LIFE, LASTING_PRIOR)


def _weigh_lasting(daily: sparse.csr_array) -> float:
    """Try both forecasts from earlier days, and weigh the lasting one by how much better it did."""
    cuts = (TRIAL_CUTS * daily.shape[0]).astype(int)
    gain = lines = 0.0
    for cut in cuts:
        past = Sales(daily[cut:])
        sold = past.totals > 0
        following = daily[cut - cuts[0] : cut].sum(axis=0)[sold]
        lasting, passing = (
            to_shares((past.shares * trend)[sold]) for trend in (past.lasting(), past.passing())
        )
        gain += following @ np.log(lasting / passing)
        lines += following.sum()
    return float(np.interp(gain / max(lines, 1), (NO_GAIN, CLEAR_GAIN), (0, MOST_LASTING)))
