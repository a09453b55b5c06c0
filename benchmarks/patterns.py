"""Whether the patterns of a default fit are true of the raw counts, and whether its rank holds."""

import time
from functools import cache
from itertools import combinations

import numpy as np
from scipy.optimize import linear_sum_assignment

import rnmf
from benchmarks.accuracy import print_header, print_row, run_parts
from benchmarks.public_data import REGIONAL_SETS, as_array, regional_set

SEEDS = range(5)
TRIALS = [(rank, seed) for rank in range(2, 13) for seed in range(100, 105)]
RELEASED = {
    "Manhattan 2019": 12.08,
    "Yellow 2024, zones": 8.278,
    "Green, boroughs": 5.010,
    "Auckland": 53.49,
    "Montevideo": 1.122,
    "Manhattan 2020": 6.363,
    "Yellow 2024, boroughs": 191.7,
    "Green, zones": 0.2725,
}
"""The held-out RMSE of commit f0e4bcf's default fit, by `held_out_error`."""
PLANTED = {
    "One matrix, 40 x 50": (1, 40, 50, 20, False),
    "One matrix, 400 x 1,000": (1, 400, 1000, 1, False),
    "Sparse, 600 x 400": (1, 600, 400, 0.15, False),
    "Very sparse, 600 x 400": (1, 600, 400, 0.05, False),
    "8 regions, 24 x 30": (8, 24, 30, 20, True),
    "8 regions, 48 x 60, unrelated days": (8, 48, 60, 20, False),
    "80 regions, 36 x 25": (80, 36, 25, 100, True),
    "Sparse, 30 regions, 48 x 60": (30, 48, 60, 0.2, True),
    "100 regions, 48 x 200": (100, 48, 200, 3, True),
}
"""Regions, rows, columns, the level of the counts, and whether regions have the same busy days."""


@cache
def default_fit(folder, name, seed=0):
    return rnmf.fit(*regional_set(folder, name), seed=seed)


def factors_of(model):
    return (np.array(list(side.values()), np.float64) for side in (model.basis, model.weights))


def unit(curves):
    return curves / np.maximum(np.linalg.norm(curves, axis=-2, keepdims=True), 1e-300)


def city_curves(model):
    bases, weights = factors_of(model)
    return unit(np.einsum("rnk,rk->nk", bases, weights.sum(axis=2)))


def raw_lifts(model):
    """Each region's observed counts, weighted by each pattern's share of the city's cells."""
    city = np.einsum("rnk,rkm->knm", *factors_of(model), optimize=True)
    shares = city / np.maximum(city.sum(axis=0), 1e-300)
    amounts = np.einsum("rnm,knm->rk", np.nan_to_num(as_array(model.data)), shares, optimize=True)
    own = amounts / np.maximum(amounts.sum(axis=1, keepdims=True), 1e-300)
    return own / (amounts.sum(axis=0) / amounts.sum())


def share_nearest_own(model):
    bases, weights = factors_of(model)
    amounts = weights.sum(axis=2)
    nearest = np.einsum("rnk,nj->rkj", unit(bases), city_curves(model)).argmax(axis=2)
    sizeable = amounts > 0.05 * amounts.sum(axis=1, keepdims=True)
    return float((nearest == np.arange(model.rank))[sizeable].mean())


def lowest_cosine(models):
    tables = (city_curves(a).T @ city_curves(b) for a, b in combinations(models, 2))
    return float(min(each[linear_sum_assignment(each, maximize=True)].min() for each in tables))


def where(folder):
    print_header("Data", "Rank", "Named as typical", "Lowest raw lift", "Nearest their own")
    for name in REGIONAL_SETS:
        model = default_fit(folder, name)
        lifts = raw_lifts(model)
        named = [
            lifts[model.region_positions[entry.label], component.component]
            for component in model.components(len(model.regions))
            for entry in component.regions.by_lift
        ]
        nearest = f"{share_nearest_own(model):.1%}"
        print_row(name, str(model.rank), str(len(named)), min(named, default=np.nan), nearest)


def seeds(folder):
    """Five seeds, and then five seeds that each hide other cells too."""
    print_header("Data", "Ranks", "Lowest cosine", "Ranks, 5% hidden", "Lowest at one rank")
    for name in REGIONAL_SETS:
        same = [default_fit(folder, name, seed) for seed in SEEDS]
        hidden = [hidden_fit(folder, name, seed) for seed in SEEDS]
        rank = same[0].rank
        alike = [hidden_fit(folder, name, seed, rank) for seed in SEEDS]
        ranks = (" ".join(str(model.rank) for model in models) for models in (same, hidden))
        print_row(name, next(ranks), lowest_cosine(same), next(ranks), lowest_cosine(alike))


@cache
def hidden_fit(folder, name, seed, rank="auto"):
    return rnmf.fit(*regional_set(folder, name), rank=rank, seed=seed, holdout={"seed": seed})


def held_out_error(folder):
    """The geometric mean over five splits, with every setting at its default."""
    print_header("Data", "Held-out RMSE", "At f0e4bcf", "Ratio")
    ratios = []
    for name in REGIONAL_SETS:
        errors = [hidden_fit(folder, name, seed).metrics["holdout"]["rmse"] for seed in SEEDS]
        error = float(np.exp(np.log(errors).mean()))
        ratios.append(error / RELEASED[name])
        print_row(name, error, RELEASED[name], ratios[-1])
    print(f"\nGeometric mean of the last column: {np.exp(np.log(ratios).mean()):.3f}")


def plant(rank, seed, regions, rows, columns, level, same_days):
    """Poisson counts. Regions lie on a line, each with its own version of some daily peaks."""
    rng = np.random.default_rng([rank, seed])
    if regions == 1:
        rates = rng.gamma(0.5, 1, (rows, rank)) @ rng.gamma(0.5, 1, (rank, columns))
        return rng.poisson(level * rates), None
    hours = np.abs(np.arange(rows)[:, None] - (np.arange(rank) + 0.5) * rows / rank)
    peaks = np.exp(-2.5 * (np.minimum(hours, rows - hours) * rank / rows) ** 2) + 0.02
    bases = peaks * rng.lognormal(0, 0.15, (regions, rows, rank))
    bases *= rng.gamma(4, 0.25, (regions, 1, rank)) * rng.lognormal(0, 0.7, (regions, 1, 1))
    days = rng.gamma(2, 0.5, (1 if same_days else regions, rank, columns))
    days = days * rng.lognormal(0, 0.15, (regions, rank, columns))
    return rng.poisson(level * bases @ days), [(at, at + 1) for at in range(regions - 1)]


def planted_ranks(_):
    """The share of 55 trials that find the rank within 1 and, in brackets, exactly."""
    print_header("Planted ranks 2 to 12", "Frobenius", "KL")
    for name, shape in PLANTED.items():
        cells = []
        for loss in ("frobenius", "kl"):
            found = [rnmf.fit(*plant(k, seed, *shape), loss=loss).rank - k for k, seed in TRIALS]
            errors = np.abs(found)
            cells.append(f"{np.mean(errors <= 1):.0%} ({np.mean(errors == 0):.0%})")
        print_row(name, *cells)


def visible_ranks(_):
    """How many ranks of a sparse matrix show in its spectrum, at the best cut-off in hindsight."""
    print_header("Planted ranks 2 to 12", "Within 1")
    for name in ("Sparse, 600 x 400", "Very sparse, 600 x 400"):
        spectra = []
        for rank, seed in TRIALS:
            counts = plant(rank, seed, *PLANTED[name])[0]
            expected = np.outer(counts.sum(axis=1), counts.sum(axis=0)) / counts.sum()
            residuals = (counts - expected) / np.sqrt(np.maximum(expected, 1e-9))
            spectra.append(np.linalg.svd(residuals, compute_uv=False)[:30])
        above = (np.array(spectra) > np.unique(spectra)[:, None, None]).sum(axis=2)
        hits = np.abs(1 + above - [rank for rank, _ in TRIALS]) <= 1
        print_row(name, f"{hits.mean(axis=1).max():.0%}")


def stacked_days(folder):
    print_header("Ten copies of the days", "Lowest cosine, city-wide", "Mean cosine, regional")
    for name in ("Manhattan 2019", "Yellow 2024, zones", "Auckland", "Montevideo"):
        data, graph = regional_set(folder, name)
        once = default_fit(folder, name)
        copies = dict(zip(data.regions, np.tile(as_array(data), 10), strict=True))
        stacked = rnmf.fit(copies, graph, rank=once.rank)
        _, order = linear_sum_assignment(city_curves(once).T @ city_curves(stacked), maximize=True)
        ours, theirs = (unit(next(factors_of(model))) for model in (once, stacked))
        regional = float((ours * theirs[:, :, order]).sum(axis=1).mean())
        print_row(name, lowest_cosine([once, stacked]), regional)


def timing(folder):
    """CPU seconds on one thread: the least of three runs."""

    def seconds(data, graph, **params):
        times = []
        for _ in range(3):
            began = time.process_time()
            rnmf.fit(data, graph, threads=1, **params)
            times.append(time.process_time() - began)
        return round(min(times), 3)

    print_header("Data", "Default fit", "At its rank", "Ratio")
    for name in REGIONAL_SETS:
        given = regional_set(folder, name)
        auto, fixed = seconds(*given), seconds(*given, rank=default_fit(folder, name).rank)
        print_row(name, auto, fixed, round(auto / fixed, 1))


if __name__ == "__main__":
    parts = where, seeds, held_out_error, planted_ranks, visible_ranks, stacked_days, timing
    run_parts(__doc__, *parts)
