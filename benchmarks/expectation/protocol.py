"""The data sets, the cells that are hidden, the planted incidents and the baselines.

Counts are regions x slots x consecutive days, with NaN for missing. A predictor takes counts in
which the scored cells are hidden, and gives every cell's expected value. A forecast's counts end
with its last day, so nothing later can leak in.
"""

import time
import warnings
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path

import numpy as np
import polars as pl

import rnmf

SETS = {
    "manhattan-2019": ("nyc_taxi/manhattan_30min_2019", "manhattan_edges", 30),
    "manhattan-2020": ("nyc_taxi/manhattan_30min_2020", "manhattan_edges", 30),
    "yellow-2024": ("nyc_taxi/yellow_hourly_2024q1", "edges", 60),
    "auckland": ("auckland_pedestrians/counts", "edges", 60),
}
"""The counts' file, the graph's file and the minutes in a slot."""
SPARSE_SETS = {
    "montevideo": ("montevideo_bus/boardings", "edges", 60),
    "green-boroughs": ("nyc_taxi/green_boroughs_hourly_2020-07_2021-06", "borough_edges", 60),
}
GAPS = ("cells", "hours", "days", "fortnights", "blackouts")
FORECASTS = ("rest-of-today", "week-ahead")
HEAVY = (
    *(("cells", share) for share in (0.3, 0.7, 0.9)),
    *(("days", share) for share in (0.3, 0.7)),
    ("slots", 0.3),
)
SHORT_RECORD = 25


@dataclass(frozen=True)
class CountSet:
    counts: np.ndarray
    regions: list[str]
    rows: list[str]
    first_date: np.datetime64
    edges: list[tuple[str, str]]

    def dataset(self, counts, first=0):
        """Label counts whose first day is so many days into this set."""
        dates = self.first_date + first + np.arange(counts.shape[2])
        labels = {"regions": self.regions, "rows": self.rows, "columns": dates.astype(str).tolist()}
        return rnmf.Dataset.of(counts, **labels)

    def fit(self, counts):
        """Fit with default settings."""
        return rnmf.fit(self.dataset(counts), self.edges)


@cache
def load_set(folder: Path, name: str) -> CountSet:
    file, graph, minutes = (SETS | SPARSE_SETS)[name]
    path = folder / f"{file}.parquet"
    places, stamps, values = pl.read_parquet(path).get_columns()
    regions, region_at = np.unique(places.cast(str).to_numpy().astype(str), return_inverse=True)
    days, clock = np.divmod(stamps.dt.epoch("s").to_numpy() // 60, 1440)
    starts, slot_at = np.unique(clock // minutes * minutes, return_inverse=True)
    counts = np.full((len(regions), len(starts), np.ptp(days) + 1), np.nan)
    counts[region_at, slot_at, days - days.min()] = values.cast(pl.Float64).to_numpy()
    pairs = pl.read_csv(path.with_name(f"{graph}.csv"), infer_schema=False).rows()
    known = set(regions)
    return CountSet(
        counts,
        regions.tolist(),
        [f"{start // 60:02}:{start % 60:02}" for start in starts],
        np.datetime64(int(days.min()), "D"),
        [(a, b) for a, b, *_ in pairs if a in known and b in known],
    )


def trials(counts, case, seed=0):
    """Yield the counts up to some day, and the cells of them to hide and score."""
    rng = np.random.default_rng(seed)
    regions, slots, days = counts.shape
    if case in FORECASTS:
        ahead, first_slot = (7, 0) if case == "week-ahead" else (1, slots * 10 // 24)
        for origin in np.linspace(days // 2, days - 7, 8).astype(int) - rng.integers(0, 7, 8):
            hidden = np.zeros((regions, slots, origin + ahead), bool)
            hidden[:, first_slot:, origin:] = True
            yield counts[:, :, : origin + ahead], hidden
        return
    if case == "cells":
        hidden = rng.random(counts.shape) < 0.1
    elif case == "hours":
        hidden = (rng.random((regions, 4, days)) < 0.1).repeat(-(-slots // 4), 1)[:, :slots]
    elif case == "days":
        hidden = rng.random((regions, 1, days)) < 0.1
    elif case == "fortnights":
        hidden = (rng.random((regions, 1, days // 14 + 1)) < 0.1).repeat(14, 2)[:, :, :days]
    else:
        hidden = rng.random((1, 1, days)) < 0.08
    yield counts, np.broadcast_to(hidden, counts.shape)


def error(predict, counts, case, seed=0):
    """Give the absolute error on the hidden cells, over their total (WAPE)."""
    wrong = total = 0.0
    for part, hidden in trials(counts, case, seed):
        scored = hidden & ~np.isnan(part)
        wrong += np.abs(predict(np.where(hidden, np.nan, part)) - part)[scored].sum()
        total += part[scored].sum()
    return wrong / total


def heavy_error(predict, counts, kind, share, seed=0):
    """Give the RMSE when much of a short record is lost, as the gap-filling literature does."""
    counts = counts[:, :, :SHORT_RECORD]
    regions, slots, days = counts.shape
    shape = {"cells": counts.shape, "days": (regions, 1, days), "slots": (1, 24, days)}[kind]
    lost = np.random.default_rng(seed).random(shape) < share
    hidden = np.broadcast_to(lost.repeat(slots // 24, 1) if kind == "slots" else lost, counts.shape)
    errors = predict(np.where(hidden, np.nan, counts)) - counts
    return float(np.sqrt(np.nanmean(errors[hidden] ** 2)))


def weekday_mean(counts, weeks):
    """Give the mean of the same region, slot and weekday within so many weeks of each day."""
    lags = np.abs(np.subtract.outer(*[np.arange(counts.shape[2])] * 2))
    weights = (lags > 0) * (lags % 7 == 0) * ((lags <= 7 * weeks) + 1e-4) + 1e-9
    return np.nan_to_num(counts) @ weights / np.maximum(~np.isnan(counts) @ weights, 1e-30)


def baseline_values(counts):
    """Yield the name and the expected values of each of the twenty baselines."""
    known, seen, slots = np.nan_to_num(counts), ~np.isnan(counts), np.arange(counts.shape[1])
    near = np.exp(-np.abs(slots[:, None] - slots) * 24 / len(slots))
    corrections = {
        "x city's day": lambda cells: cells.sum((0, 1), keepdims=True),
        "x city's slot": lambda cells: cells.sum(0, keepdims=True),
        "x own hours": lambda cells: near @ cells,
    }
    for weeks in (1, 2, 4, 8, 52):
        values = weekday_mean(counts, weeks)
        yield f"weekday mean, {weeks} weeks", values
        for name, add_up in corrections.items():
            values = values * (add_up(known) + 5) / (add_up(values * seen) + 5)
            yield f"{name}, {weeks} weeks", values


def scored_baselines(counts, case, seed=0):
    """Give the hidden cells' values, and each baseline's estimates of them, over all trials."""
    truth, estimates = [], {}
    for part, hidden in trials(counts, case, seed):
        scored = hidden & ~np.isnan(part)
        truth.append(part[scored])
        for name, values in baseline_values(np.where(hidden, np.nan, part)):
            estimates.setdefault(name, []).append(values[scored])
    return np.concatenate(truth), {name: np.concatenate(each) for name, each in estimates.items()}


def best_baseline(counts, case, seed=0):
    """Give the lowest error of the baselines, picked with hindsight, and that one's name."""
    truth, estimates = scored_baselines(counts, case, seed)
    return min((np.abs(each - truth).sum() / truth.sum(), name) for name, each in estimates.items())


def incidents(counts, seed=0):
    """Plant incidents in the later half. Give the counts, and each one's kind, region and day."""
    rng = np.random.default_rng(seed)
    _, slots, days = counts.shape
    busy = np.argwhere((counts.mean(1) * 24 / slots > 10) & (np.arange(days) >= days // 2))
    kinds = (("surge", 3, 2.0), ("dip", 4, 0.5), ("dead", 3, 0.0))
    changed, planted = counts.copy(), []
    for number, (region, day) in enumerate(rng.permutation(busy)[: min(240, len(busy) // 50)]):
        kind, hours, factor = kinds[number % 3]
        start = slots * rng.integers(8, 18) // 24
        cells = (region, slice(start, start + slots * hours // 24), day)
        changed[cells] = np.round(changed[cells] * factor)
        planted.append((kind, region, day))
    return changed, planted


def caught(scores, counts, planted):
    """Give the share of incidents that outscore 99% of the later half's other region-days."""
    days = counts.shape[2]
    calm = ~np.isnan(counts).all(1) & (np.arange(days) >= days // 2)
    places = tuple(zip(*planted, strict=True))[1:]
    calm[places] = False
    return float((scores[places] > np.quantile(scores[calm], 0.99)).mean())


def median_alerts(counts):
    """Score each region-day's worst three hours against the median of the six weeks before."""
    roots = np.sqrt(counts + 0.375)
    _, slots, days = counts.shape
    earlier = [[*range(day - 7, max(day - 43, -1), -7)] or [day] for day in range(days)]
    with warnings.catch_warnings(action="ignore"):
        residuals = roots - np.stack([np.nanmedian(roots[:, :, each], 2) for each in earlier], 2)
        spread = np.maximum(np.nanmedian(np.abs(residuals), 2, keepdims=True), 0.3)
    scores = np.nan_to_num(residuals / spread)
    windows = np.lib.stride_tricks.sliding_window_view(scores, max(slots // 8, 1), 1)
    return np.abs(windows.mean(-1)).max(1)


def timed(work):
    """Give what `work()` returns, and its seconds on the clock and of CPU time."""
    clock, cpu = time.perf_counter(), time.process_time()
    return work(), time.perf_counter() - clock, time.process_time() - cpu


def time_against_fit(data, edges, **works):
    """Give the seconds of a default fit, and of each work on its model in fits. Medians of five."""
    rounds = []
    for _ in range(5):
        model, fit, _ = timed(partial(rnmf.fit, data, edges))
        rounds.append([fit, *(timed(partial(work, model))[1] for work in works.values())])
    fit, *seconds = np.median(rounds, 0)
    return {"fit s": fit} | {
        f"{name}, fits": each / fit for name, each in zip(works, seconds, strict=True)
    }


def geometric_mean(ratios):
    return float(np.exp(np.mean(np.log(ratios))))


def print_table(title, lines):
    """Print a list of dicts as a Markdown table."""
    with pl.Config(
        tbl_formatting="MARKDOWN",
        tbl_hide_column_data_types=True,
        tbl_hide_dataframe_shape=True,
        tbl_rows=-1,
        tbl_cols=-1,
        tbl_width_chars=-1,
        fmt_str_lengths=100,
        float_precision=3,
    ):
        print(f"\n## {title}\n\n{pl.DataFrame(lines, infer_schema_length=None)}", flush=True)
