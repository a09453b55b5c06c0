"""Forecasts and their intervals, beside the best baseline and Chronos-2, and what they cost.

Set `RNMF_CHRONOS_FORECASTS` to a folder in which to keep Chronos-2's forecasts, or to find them.
"""

import os
import tracemalloc
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl

import rnmf
from benchmarks.expectation import chronos_peer, protocol
from benchmarks.expectation.intervals import mark_busy, score_intervals, share_held
from rnmf.answers.forecasts import compute_forecast, forecast_frame

HOLIDAYS = {name: "NZ-AUK" if name == "auckland" else "US-NY" for name in protocol.SETS}
TOTALS = {"day": (1,), "slot": (0,), "total": (0, 1)}
"""The axes of regions x slots x days that each kind of total adds up."""
VALUES = ("expected", "low", "high")


def fit_first_days(count_set, days, holidays):
    """Fit the days before every origin. The later ones are `given` to each forecast."""
    data = count_set.dataset(count_set.counts[:, :, :days])
    if holidays:
        slot = f"{1440 // len(count_set.rows)}min"
        fields = {"region": "region", "time": ["column", "row"], "value": "value", "slot": slot}
        lines = data.to_frame().rename({"observed": "value"}, strict=False)
        data = rnmf.Dataset.read(lines, absent="missing", holidays=holidays, **fields)
    return rnmf.fit(data, count_set.edges)


def pose_trials(count_set, case, seed, holidays=None):
    """Yield each trial's counts and hidden cells, and the model, days and data to forecast with."""
    trials = list(protocol.trials(count_set.counts, case, seed))
    fitted = min(part.shape[2] for part, _ in trials) - 8
    model = fit_first_days(count_set, fitted, holidays)
    for part, hidden in trials:
        given = count_set.dataset(np.where(hidden, np.nan, part)[:, :, fitted:], fitted)
        yield part, hidden, model, int(hidden.any((0, 1)).sum()), given


def in_order_of_time(cells, hidden):
    """Give the hidden cells as regions x time, which is the order of a forecast's lines."""
    return cells.transpose(0, 2, 1)[hidden.transpose(0, 2, 1)].reshape(len(cells), -1)


def collect(count_set, case, seed, holidays=None):
    """Give the truth, the `VALUES` (each regions x all trials' slots) and the mean seconds."""
    truth, values, seconds = [], [], []
    for part, hidden, model, days, given in pose_trials(count_set, case, seed, holidays):
        frame, _, took = protocol.timed(partial(model.forecast, days, given))
        truth.append(in_order_of_time(part, hidden))
        values.append(frame.select(VALUES).to_numpy().T.reshape(3, *truth[-1].shape))
        seconds.append(took)
    return np.concatenate(truth, 1), np.nan_to_num(np.concatenate(values, 2)), np.mean(seconds)


def collect_baseline(count_set, case, seed, truth):
    """Give the estimates of the baseline with the lowest error."""
    found = {}
    for part, hidden in protocol.trials(count_set.counts, case, seed):
        for name, values in protocol.baseline_values(np.where(hidden, np.nan, part)):
            found.setdefault(name, []).append(in_order_of_time(values, hidden))
    return min((np.concatenate(each, 1) for each in found.values()), key=lambda x: wape(x, truth))


def collect_peer(count_set, case, seed):
    """Give Chronos-2's quantiles and its fewest seconds, or None where it cannot be had."""
    kept = os.environ.get("RNMF_CHRONOS_FORECASTS")
    found = [
        chronos_peer.forecast(part, int(hidden[0].sum()), Path(kept) if kept else None)
        for part, hidden in protocol.trials(count_set.counts, case, seed)
    ]
    if not all(found):
        return None
    return np.concatenate([each for each, _ in found], 1), min(took for _, took in found)


def wape(estimates, truth):
    return np.nansum(np.abs(estimates - truth)) / np.nansum(truth)


def score_cells(count_set, truth, low, high, baseline):
    scored = ~np.isnan(truth)
    regions = np.nonzero(scored)[0]
    cells = (each[scored] for each in (truth, low, high, baseline))
    return score_intervals(*cells, regions, mark_busy(count_set.counts)[regions])


def score_totals(count_set, case, seed):
    """Give the share of totals that their intervals hold. Sums with a gap in them are left out."""
    found = {by: [] for by in TOTALS}
    for part, hidden, model, days, given in pose_trials(count_set, case, seed):
        arrays = compute_forecast(model, days, given, tuple(TOTALS))
        for by, axes in TOTALS.items():
            truth = in_order_of_time(part.sum(axes, keepdims=True), hidden.any(axes, keepdims=True))
            frame = forecast_frame(model, arrays, by=by)
            found[by].append([frame["low"], frame["high"], truth.ravel()])
    return {f"held, by {by}": share_held(*np.concatenate(each, 1)) for by, each in found.items()}


def main(folder, seed):
    errors, intervals = [], []
    for name in protocol.SETS:
        count_set = protocol.load_set(folder, name)
        for case in protocol.FORECASTS:
            truth, (expected, low, high), seconds = collect(count_set, case, seed)
            baseline = collect_baseline(count_set, case, seed, truth)
            with_holidays = collect(count_set, case, seed, HOLIDAYS[name])[1][0]
            peer, least = collect_peer(count_set, case, seed), wape(baseline, truth)
            line = {"set": name, "case": case}
            errors.append(
                line
                | {"baseline's error": least, "rnmf": wape(expected, truth) / least}
                | {"with holidays": wape(with_holidays, truth) / least}
                | {"Chronos-2": peer and wape(peer[0][..., 1], truth) / least}
                | {"rnmf, CPU s": seconds, "Chronos-2, CPU s": peer and peer[1]}
            )
            held = score_totals(count_set, case, seed)
            intervals.append(line | score_cells(count_set, truth, low, high, baseline) | held)
    means = {
        key: protocol.geometric_mean([line[key] for line in errors])
        for key in list(errors[0])[2:]
        if all(line[key] for line in errors)
    }
    errors.append({"set": "geometric mean"} | means)
    protocol.print_table("Forecasts: error over the best baseline's", errors)
    protocol.print_table("Forecasts: 90% intervals", intervals)
    protocol.print_table("Forecasts of very regular counts", list(score_regular(seed)))
    years = ("manhattan-2019", "manhattan-2020")
    lines = [score_far_totals(name, protocol.load_set(folder, name)) for name in years]
    protocol.print_table("Forecasts: totals held far ahead", lines)


def simulate_stations(days, minutes, noise, seed):
    """Give counts that repeat almost exactly from week to week, as a metro's do."""
    rng, hours = np.random.default_rng(seed), np.arange(6, 24, minutes / 60)[:, None]
    homes, sizes = rng.uniform(0.1, 1, (30, 1, 1)), rng.lognormal(0, 0.7, (30, 1, 1))
    morning, evening = np.exp(-((hours - 8) ** 2) / 1.2), np.exp(-((hours - 18) ** 2) / 2)
    working = 0.25 + 2 * homes * morning + 2 * (1.1 - homes) * evening
    means = np.where(
        np.arange(days) % 7 < 5, working, 0.15 + 0.4 * np.exp(-((hours - 15) ** 2) / 20)
    )
    drift = rng.normal(0, 0.004, (30, 1, days)).cumsum(2) + rng.normal(0, 0.02, (30, 1, days))
    factors = np.exp(drift + rng.normal(0, 0.015, days) + rng.normal(0, noise, means.shape))
    counts = rng.poisson(12 * minutes * sizes * means * factors).astype(float)
    rows = [f"{at // 60:02}:{at % 60:02}" for at in range(360, 1440, minutes)]
    return protocol.CountSet(
        counts, list(map(str, range(30))), rows, np.datetime64("2024-02-05"), None
    )


def score_regular(seed):
    for days, minutes in ((35, 10), (120, 60)):
        count_set = simulate_stations(days, minutes, 0.05, seed)
        for case in protocol.FORECASTS:
            truth, (expected, low, high), _ = collect(count_set, case, seed)
            baseline = collect_baseline(count_set, case, seed, truth)
            line = {"days": days, "minutes in a slot": minutes, "case": case}
            line["rnmf"] = wape(expected, truth) / wape(baseline, truth)
            yield line | score_cells(count_set, truth, low, high, baseline)


def score_far_totals(name, count_set):
    """Give the share of the city's daily totals that are held, from eight origins after day 115."""
    counts, held = count_set.counts, []
    for origin in np.linspace(115, counts.shape[2] - 56, 8).astype(int):
        frame = rnmf.fit(count_set.dataset(counts[..., :origin]), rank=1).forecast(56, by="total")
        truth = counts[..., origin : origin + 56].sum((0, 1))
        held.append([frame["low"], frame["high"], truth])
    weeks = {"weeks 2 to 4": slice(7, 28), "weeks 5 to 8": slice(28, 56)}
    held = np.stack(held, 1)
    return {"set": name} | {key: share_held(*held[..., days]) for key, days in weeks.items()}


def measure_cost(count_set, counts):
    """Time a week's forecast against a default fit, and find its peak memory."""
    data = count_set.dataset(counts)
    costs = protocol.time_against_fit(data, count_set.edges, forecast=rnmf.Model.forecast)
    model = count_set.fit(counts)
    cpu = protocol.timed(model.forecast)[2]
    tracemalloc.start()
    model.forecast()
    peak = tracemalloc.get_traced_memory()[1] / 1e6
    tracemalloc.stop()
    return costs | {"CPU s": cpu, "MB": peak}


def timing(folder):
    lines = []
    for name in protocol.SETS:
        count_set = protocol.load_set(folder, name)
        lines.append({"data": name} | measure_cost(count_set, count_set.counts))
    small = protocol.load_set(folder, "auckland")
    year = small.counts[:, :, -365:]
    for label, regions, years in (("a year", 1, 1), ("10 x regions", 10, 1), ("10 x days", 1, 10)):
        counts = np.tile(year[:, :, :364], (regions, 1, years))
        names = pl.int_range(len(counts), eager=True).cast(pl.String).to_list()
        larger = protocol.CountSet(counts, names, small.rows, small.first_date, None)
        lines.append({"data": f"auckland, {label}"} | measure_cost(larger, counts))
    protocol.print_table("Forecasts: the cost of a week", lines)
