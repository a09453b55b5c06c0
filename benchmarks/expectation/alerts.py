"""Alerts on planted incidents, false alarms on new days, the collapse of 2020, and the cost."""

import tracemalloc
from functools import partial
from operator import methodcaller

import numpy as np
import polars as pl

import rnmf
from benchmarks.expectation import protocol
from benchmarks.expectation.protocol import SETS, SPARSE_SETS, load_set, print_table, timed

RATES = (0.002, 0.01, 0.05)
RANKING_RATE = 0.05
"""The protocol sets its own bar among the scores, so it needs some that lie below that bar."""


def score_region_days(alerts, data):
    """Give regions x days of the worst episode that touches each. A shift has only its date."""
    scores = np.zeros(data.counts.shape[::2])
    for line in alerts.drop_nulls("region").iter_rows(named=True):
        ends = line["column"], line["column" if line["kind"] == "shift" else "last_column"]
        first, last = (np.array(ends, "datetime64[D]") - data.first_date).astype(int)
        days = scores[data.regions.index(line["region"]), first : last + 1]
        np.maximum(days, line["score"], out=days)
    return scores


def judge_later_half(data, counts, rates):
    """Fit the earlier half. Give the scores that alerts on the later half have at each rate."""
    half = counts.shape[2] // 2
    model, later = data.fit(counts[:, :, :half]), data.dataset(counts[:, :, half:], half)
    return [score_region_days(model.alerts(later, rate), data) for rate in rates]


def plant_gradual(counts, seed):
    """Plant what has no sharp edge: a swell, a lull, or a whole day's change, at any hour."""
    rng, changed = np.random.default_rng(seed), counts.copy()
    _, planted = protocol.incidents(counts, seed)
    hours = (np.arange(counts.shape[1]) + 0.5) * 24 / counts.shape[1]
    for number, (_, region, day) in enumerate(planted):
        away = hours - rng.uniform(7, 22)
        swell, lull = (
            1 + 2 * np.exp(-((away / 1.5) ** 2) / 2),
            1 - 0.75 * np.exp(-((away / 2.5) ** 2) / 2),
        )
        factors = (swell, lull, rng.choice([0.5, 1.8]))[number % 3]
        changed[region, :, day] = np.round(counts[region, :, day] * factors)
    return changed, planted


def measure_missed(name, data, plant, seed):
    changed, planted = plant(data.counts, seed)
    scores = {
        "six-week median": protocol.median_alerts(changed),
        "alerts()": score_region_days(data.fit(changed).alerts(rate=RANKING_RATE), data),
        "alerts(new days)": judge_later_half(data, changed, [RANKING_RATE])[0],
    }
    missed = {by: 1 - protocol.caught(each, changed, planted) for by, each in scores.items()}
    ratio = missed["alerts()"] / missed["six-week median"]
    return {"Set": name, "Incidents": len(planted), **missed, "alerts() over the median's": ratio}


def measure_false_alarms(name, data):
    half = data.counts.shape[2] // 2
    seen = ~np.isnan(data.counts[:, :, half:]).all(1)
    scores = judge_later_half(data, data.counts, RATES)
    shares = (float((each[:, half:] > 0)[seen].mean()) for each in scores)
    ratios = {f"rate={rate}": share / rate for rate, share in zip(RATES, shares, strict=True)}
    return {"Set": name, "Days fitted": half, **ratios}


def measure_collapse(folder):
    data, before = load_set(folder, "manhattan-2020"), load_set(folder, "manhattan-2019")
    fitted, earlier, year = (
        data.fit(data.counts),
        before.fit(before.counts),
        data.dataset(data.counts),
    )
    cases = {
        "fitted to 2020": (fitted.unusual_days(None), fitted.alerts()),
        "2020 as new days after 2019": (earlier.project(year).scores, earlier.alerts(year)),
    }
    for case, (days, alerts) in cases.items():
        summer = days.filter(pl.col("column").is_between(pl.lit("2020-04"), pl.lit("2020-08")))
        shift = alerts.filter(kind="shift").row(0, named=True)
        yield {
            "Model": case,
            "Worst shift": f"{shift['name']}, {shift['column']}",
            "Shifts among the days": ", ".join(days.filter(event="lasting shift")["column"]),
            "Unusual, April to July": (summer["score"] >= 2).mean(),
            "Thanksgiving's score": days.filter(column="2020-11-26")["score"].item(),
        }


def main(folder, seed):
    for title, plant in (("The protocol's", protocol.incidents), ("Gradual", plant_gradual)):
        lines = [measure_missed(name, load_set(folder, name), plant, seed) for name in SETS]
        print_table(f"{title} incidents: the share missed at 1% false alarms", lines)
    lines = [measure_false_alarms(name, load_set(folder, name)) for name in SETS | SPARSE_SETS]
    print_table("New days with nothing planted: region-days with an alert, over the rate", lines)
    print_table("Manhattan 2020", list(measure_collapse(folder)))


def measure_growth(data):
    """Repeat the counts along the regions or the days, with fresh chance in each copy."""
    rng, base = np.random.default_rng(0), np.nan_to_num(data.counts[:, :, :364])
    for case, times in (
        ("as it is", (1, 1, 1)),
        ("10 x regions", (10, 1, 1)),
        ("10 x days", (1, 1, 10)),
    ):
        counts = rng.poisson(np.tile(base, times)).astype(np.float32)
        dates = (data.first_date + np.arange(counts.shape[2])).astype(str).tolist()
        dataset = rnmf.Dataset.of(counts, rows=data.rows, columns=dates)
        model = rnmf.fit(dataset, rank=2, max_iter=2)  # Alerts do not depend on the factors.
        seconds = timed(model.alerts)[2]
        tracemalloc.start()
        model.alerts()
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        yield {"Size": case, "Cells": counts.size, "CPU seconds": seconds, "Peak MB": peak / 1e6}


def timing(folder):
    lines = []
    for name in SETS:
        data = load_set(folder, name)
        counts, last = data.counts[:, :, :-1], data.counts.shape[2] - 1
        night = data.dataset(data.counts[:, :, last:], last)
        calls = {
            "alerts()": methodcaller("alerts"),
            "alerts(a night)": methodcaller("alerts", night),
            "first unusual_days()": methodcaller("unusual_days"),
        }
        costs = protocol.time_against_fit(data.dataset(counts), data.edges, **calls)
        project = partial(data.fit(counts).project, night)
        projection = np.median([timed(project)[1] for _ in range(9)])
        lines.append({"Set": name, **costs, "project, ms": 1e3 * projection})
    print_table("The cost of alerts", lines)
    print_table(
        "Alerts at ten times the size", list(measure_growth(load_set(folder, "manhattan-2019")))
    )
