"""Simulated counts whose true patterns are known."""

from typing import Literal, NamedTuple

import numpy as np


class Design(NamedTuple):
    """One matrix of random factors, or regions on a line with their own versions of daily peaks."""

    regions: int
    rows: int
    columns: int
    level: float
    same_days: bool = True
    spread: float = 1
    """The largest pattern's size over the smallest one's."""
    drift: float = 0
    """How far the peaks move from the first region to the last, as a share of their distance."""
    noise: Literal["poisson", "overdispersed", "gaussian"] = "poisson"
    missing: float = 0

    def rates(self, rank, rng):
        regions, rows, columns = self[:3]
        sizes = np.geomspace(1, self.spread, rank)
        sizes *= self.level / sizes.mean()
        if regions == 1:
            return sizes * rng.gamma(0.5, 1, (rows, rank)) @ rng.gamma(0.5, 1, (rank, columns))
        moved = np.linspace(0, self.drift, regions)[:, None, None]
        hours = np.abs(np.arange(rows)[:, None] - (np.arange(rank) + 0.5 + moved) * rows / rank)
        peaks = np.exp(-2.5 * (np.minimum(hours, rows - hours) * rank / rows) ** 2) + 0.02
        bases = sizes * peaks * rng.lognormal(0, 0.15, (regions, rows, rank))
        bases *= rng.gamma(4, 0.25, (regions, 1, rank)) * rng.lognormal(0, 0.7, (regions, 1, 1))
        days = rng.gamma(2, 0.5, (1 if self.same_days else regions, rank, columns))
        return bases @ (days * rng.lognormal(0, 0.15, (regions, rank, columns)))

    def draw(self, rank, seed):
        """Give the data and its graph."""
        rng = np.random.default_rng([rank, seed])
        rates = self.rates(rank, rng)
        if self.noise == "overdispersed":
            rates *= rng.gamma(10, 0.1, rates.shape)
        if self.noise == "gaussian":
            cells = rng.normal(rates, 0.15 * rates.mean()).clip(0)
        else:
            cells = rng.poisson(rates)
        cells = np.where(rng.random(cells.shape) < self.missing, np.nan, cells)
        return cells, [(at, at + 1) for at in range(self.regions - 1)] or None


DESIGNS = {
    "One matrix, 40 x 50": Design(1, 40, 50, 20),
    "One matrix, 400 x 1,000": Design(1, 400, 1000, 1),
    "Sparse, 600 x 400": Design(1, 600, 400, 0.15),
    "Very sparse, 600 x 400": Design(1, 600, 400, 0.05),
    "Unequal, 200 x 300": Design(1, 200, 300, 3, spread=8),
    "Overdispersed, 150 x 200": Design(1, 150, 200, 10, noise="overdispersed"),
    "Gaussian, 50 x 100": Design(1, 50, 100, 1, noise="gaussian"),
    "A quarter missing, 80 x 80": Design(1, 80, 80, 10, missing=0.25),
    "8 regions, 24 x 30": Design(8, 24, 30, 20),
    "8 regions, 48 x 60, unrelated days": Design(8, 48, 60, 20, same_days=False),
    "80 regions, 36 x 25": Design(80, 36, 25, 100),
    "100 regions, 48 x 200": Design(100, 48, 200, 3),
    "Sparse, 30 regions, 48 x 60": Design(30, 48, 60, 0.2),
    "Unequal, 25 regions, 36 x 50": Design(25, 36, 50, 10, spread=8),
    "Overdispersed, 15 regions, 36 x 90": Design(15, 36, 90, 30, noise="overdispersed"),
    "Gaussian, 12 regions, 48 x 30": Design(12, 48, 30, 1, noise="gaussian"),
    "A quarter missing, 15 regions, 36 x 50": Design(15, 36, 50, 10, missing=0.25),
    "Two weeks, 40 regions, 48 x 14": Design(40, 48, 14, 20),
    "Drifting peaks, 20 regions, 48 x 40": Design(20, 48, 40, 20, drift=0.5),
}


def simulate_metro(seed, variety, events):
    """Entries at 80 stations on three lines, in 108 slots of ten minutes, on 25 days.

    The first day is a holiday. With `variety`, each station has its own rush hours, busy days and
    ripple from its timetable. `events` are crowds at one station for an hour of one day. Gives the
    counts and the tracks.
    """
    rng, stations, days = np.random.default_rng(seed), 80, 25
    hours = 6 + np.arange(108)[:, None] / 6
    centres = rng.normal([8, 18, 13, 21.3, 15], 0.25 * variety, (stations, 1, 5))
    widths = [0.7, 0.9, 4, 0.8, 3] * rng.lognormal(0, 0.2 * variety, (stations, 1, 5))
    bases = np.exp(-(((hours - centres) / widths) ** 2) / 2) * [3, 2.5, 0.7, 0.6, 0.8]
    bases *= rng.gamma(2, 0.5, (stations, 1, 5)) * rng.lognormal(4.3, 0.7, (stations, 1, 1))
    bases *= rng.lognormal(0, 0.15 * variety, (stations, 108, 1))
    is_off = np.isin(np.arange(days) % 7, (4, 5)) | (np.arange(days) == 0)
    weights = np.where(is_off[:, None], [0.25, 0.3, 1.1, 0.9, 1.2], [1, 1, 1, 1, 0.1]).T
    weights *= rng.lognormal(0, 0.06, (5, days))
    rates = bases @ (weights * rng.lognormal(0, 0.08 * variety, (stations, 5, days)))
    for station, day, hour in rng.integers((0, 0, 7), (stations, days, 23), (events, 3)):
        rates[station, :, day] += 600 * np.exp(-2 * (hours[:, 0] - hour) ** 2)
    counts = rng.poisson(rates * rng.gamma(60, 1 / 60, rates.shape))
    tracks = [(at, at + 1) for at in range(stations - 1) if at not in (33, 65)]
    return counts, [*tracks, (15, 50), (10, 72), (48, 76)]
