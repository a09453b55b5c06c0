"""Simulated counts on a calendar, with busy afternoons, quieter weekends and restless days."""

from dataclasses import replace

import numpy as np

from rnmf import Dataset
from tests.models import model_of

MONDAY = np.datetime64("2024-01-01")


def footfall(regions=8, slots=24, days=112, size=60, seed=1, weekend=0.6):
    rng, hours = np.random.default_rng(seed), np.arange(slots) * 24 / slots
    curve = 0.1 + np.exp(-0.5 * ((hours - 14) / 4) ** 2) if slots > 1 else np.ones(1)
    rates = size * rng.uniform(0.7, 1.5, (regions, 1, 1)) * curve[:, None]
    moods = rng.normal(0, 0.04, (regions, 1, days)) + rng.normal(0, 0.04, days)
    return rng.poisson(rates * np.where(np.arange(days) % 7 > 4, weekend, 1) * np.exp(moods)) * 1.0


def date_of(day):
    return str(MONDAY + day)


def labelled(counts, first=0, step=1, **about):
    minutes = np.arange(counts.shape[1]) * 1440 // counts.shape[1]
    rows = [f"{minute // 60:02}:{minute % 60:02}" for minute in minutes]
    columns = [date_of(step * (first + day)) for day in range(counts.shape[2])]
    return replace(Dataset.of(counts, rows=rows, columns=columns), about=about)


def fitted(counts, step=1, **about):
    """Give the model of one pattern, which needs no solver: each region's mean day."""
    known = np.nan_to_num(counts)
    shapes = known.sum(axis=2, keepdims=True) + 1e-9 * known.max()
    bases = shapes / shapes.sum(axis=1, keepdims=True)
    data = labelled(counts, step=step, **about)
    return model_of(data, list(bases), list(known.sum(axis=1, keepdims=True)))


def lines_of(counts, first=0, zeros=False):
    """Give a line for each hour with a count, as a table of events would, or for every hour."""
    return [
        {"gate": str(region), "at": f"{date_of(first + day)} {hour:02}:00", "n": count}
        for (region, hour, day), count in np.ndenumerate(counts)
        if count > 0 or zeros
    ]
