"""How often intervals hold, and how wide they are beside those of a baseline."""

import numpy as np

LEVEL = 0.9
TAILS = ((1 - LEVEL) / 2, (1 + LEVEL) / 2)


def score_intervals(truth, low, high, baseline, regions, busy):
    """Each argument has an entry for every scored cell. `busy` marks the busier regions' cells.

    The baseline's intervals are the quantiles of the very errors that are scored. Grouped, they
    are taken in whichever way is narrowest. Pooled, one pair serves all cells, and so it holds
    too few of the busy regions' cells. No bound is below zero, but for the plain distance between
    the pooled quantiles.
    """
    tenths = np.searchsorted(np.quantile(baseline, np.arange(1, 10) / 10), baseline)
    grouped = (baseline_bounds(baseline, truth, each) for each in (busy, regions, tenths))
    pooled, width = baseline_bounds(baseline, truth, np.zeros(len(truth))), mean_width(low, high)
    return {
        "held, busy": share_held(low[busy], high[busy], truth[busy]),
        "held, quiet": share_held(low[~busy], high[~busy], truth[~busy]),
        "width / grouped": width / min(mean_width(*each) for each in grouped),
        "width / quantiles": width / np.ptp(np.quantile(truth - baseline, TAILS)),
        "width / pooled": width / mean_width(*pooled),
        "pooled held, busy": share_held(*pooled[:, busy], truth[busy]),
    }


def baseline_bounds(baseline, truth, groups):
    """Add each group's own error quantiles to the baseline. No bound is below zero."""
    bounds = np.empty((2, len(truth)))
    for group in np.unique(groups):
        at = groups == group
        tails = np.quantile((truth - baseline)[at], TAILS)
        bounds[:, at] = baseline[at] + tails[:, None]
    return bounds.clip(0)


def mark_busy(counts):
    """Mark the regions whose mean count is above the median region's."""
    sizes = np.nanmean(counts, (1, 2))
    return sizes > np.median(sizes)


def mean_width(low, high):
    return float(np.nanmean(high - low))


def share_held(low, high, truth):
    return float(((low <= truth) & (truth <= high))[~np.isnan(truth)].mean())
