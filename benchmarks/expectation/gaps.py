"""Filled gaps and their intervals, heavy loss, and what filling costs."""

import tracemalloc
from dataclasses import replace
from functools import partial

import numpy as np

import rnmf
from benchmarks.expectation import protocol
from benchmarks.expectation.intervals import LEVEL, mark_busy, score_intervals
from benchmarks.expectation.protocol import geometric_mean, load_set, print_table, timed


def main(folder, seed):
    for title, names in (("Gaps", protocol.SETS), ("Gaps in sparse counts", protocol.SPARSE_SETS)):
        lines = [
            {"set": name, "case": case, **score}
            for name in names
            for case in protocol.GAPS
            if (score := score_gaps(load_set(folder, name), case, seed))
        ]
        print_table(title, lines)
        ratios = [line["ratio"] for line in lines]
        print(f"\nRatio: geometric mean {geometric_mean(ratios):.3f}, worst {max(ratios):.3f}")
    lines = [
        {"set": name, "lost": f"{share:.0%} of {kind}"}
        | score_heavy_loss(load_set(folder, name), kind, share, seed)
        for name in ("manhattan-2019", "auckland")
        for kind, share in protocol.HEAVY
    ]
    print_table("Heavy loss (RMSE)", lines)


def score_gaps(counted, case, seed):
    """Compare with the best baseline, and with the interval that its own errors would give."""
    ((counts, hidden),) = protocol.trials(counted.counts, case, seed)
    scored = hidden & ~np.isnan(counts)
    if not scored.any():
        return None
    truth, baselines = protocol.scored_baselines(counts, case, seed)
    baseline = min(baselines.values(), key=lambda each: np.abs(each - truth).sum())
    frame = counted.fit(np.where(hidden, np.nan, counts)).cells(level=LEVEL)
    filled, low, high = (
        frame[name].to_numpy().reshape(counts.shape)[scored] for name in ("filled", "low", "high")
    )
    regions = np.nonzero(scored)[0]
    return {
        "error": np.abs(filled - truth).sum() / truth.sum(),
        "ratio": np.abs(filled - truth).sum() / np.abs(baseline - truth).sum(),
        "total": filled.sum() / truth.sum(),
        **score_intervals(truth, low, high, baseline, regions, mark_busy(counts)[regions]),
    }


def score_heavy_loss(counted, kind, share, seed):
    def from_model(answer, counts):
        model = counted.fit(counts)
        return np.stack([getattr(model, answer)(region) for region in model.regions])

    predictors = {
        "fill": partial(from_model, "fill"),
        "factors": partial(from_model, "reconstruct"),
        "LRTC-TNN": complete_tensor,
    }
    return {
        name: protocol.heavy_error(predict, counted.counts, kind, share, seed)
        for name, predict in predictors.items()
    }


def complete_tensor(counts, truncation=0.1, steps=100):
    """Minimize the unfoldings' truncated nuclear norms by ADMM (Chen, Yang and Sun, 2020)."""
    missing, tensor = np.isnan(counts), np.nan_to_num(counts)
    penalty, duals = 1 / np.linalg.norm(tensor), np.zeros((3, *counts.shape))
    for _ in range(steps):
        penalty *= 1.05
        parts = np.stack(
            [
                shrink_unfolding(tensor - dual / penalty, axis, 1 / (3 * penalty), truncation)
                for axis, dual in enumerate(duals)
            ]
        )
        tensor[missing] = (parts + duals / penalty).mean(0)[missing]
        duals += penalty * (parts - tensor)
    return parts.mean(0)


def shrink_unfolding(tensor, axis, threshold, truncation):
    """Lower the singular values by `threshold`, but spare the largest share `truncation`."""
    moved = np.moveaxis(tensor, axis, 0)
    matrix = moved.reshape(len(moved), -1)
    squares, vectors = np.linalg.eigh(matrix @ matrix.T)
    kept = np.maximum(1 - threshold / np.sqrt(np.maximum(squares, 1e-12)), 0)
    spared = slice(-int(np.ceil(truncation * len(kept))), None)
    kept[spared] = kept[spared] > 0
    return np.moveaxis((vectors * kept @ vectors.T @ matrix).reshape(moved.shape), 0, axis)


def timing(folder):
    """Time the filling of every region against a default fit, then at ten times the size."""
    auckland = load_set(folder, "auckland")
    fill_regions(auckland.fit(lose_days(auckland.counts[:, :, :30])))
    lines = []
    for name in protocol.SETS:
        counted = load_set(folder, name)
        for case in ("days", "blackouts"):
            data = counted.dataset(lose_days(counted.counts, case))
            costs = protocol.time_against_fit(data, counted.edges, fill=fill_regions)
            lines.append({"set": name, "lost": case, **costs})
    print_table("The cost of filling", lines)
    sizes = ((1, 1), (10, 1), (1, 10))
    print_table("Filling more", [measure_growth(auckland, *each) for each in sizes])


def measure_growth(counted, more_regions, more_days):
    means = np.nan_to_num(np.tile(counted.counts[:, :, :728], (more_regions, 1, more_days)))
    counts = lose_days(np.random.default_rng(0).poisson(means))
    larger = replace(counted, regions=[str(at) for at in range(len(counts))], edges=None)
    model = rnmf.fit(larger.dataset(counts), rank=1)
    _, _, cpu = timed(partial(fill_regions, model))
    model.estimates.clear()
    tracemalloc.start()
    fill_regions(model)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return {"regions": len(counts), "days": counts.shape[2], "CPU s": cpu, "peak MB": peak >> 20}


def lose_days(counts, case="days"):
    ((_, hidden),) = protocol.trials(counts, case)
    return np.where(hidden, np.nan, counts)


def fill_regions(model):
    return [model.fill(region) for region in model.regions]
