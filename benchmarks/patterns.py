"""Whether the patterns of a default fit are true of the raw counts, and whether its rank holds."""

import time
from functools import cache
from itertools import combinations

import numpy as np
from scipy.optimize import linear_sum_assignment

import rnmf
from benchmarks.accuracy import BASELINES, OURS, RANK, SPLIT, print_header, print_row, run_parts
from benchmarks.planted import DESIGNS, simulate_metro
from benchmarks.public_data import REGIONAL_SETS, as_array, regional_set

SEEDS = range(5)
STARTS = 5, 35, 65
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


def few_weeks(folder):
    """The ranks of 25 days, from three starts, when each of five fits lacks another 5% of them."""
    print_header("Data", *(f"From day {start}" for start in STARTS))
    for name in REGIONAL_SETS:
        data, graph = regional_set(folder, name)
        cells = []
        for start in STARTS:
            if start + 25 <= data.widths[0]:
                days = dict(zip(data.regions, as_array(data)[..., start : start + 25], strict=True))
                models = (rnmf.fit(days, graph, holdout={"seed": seed}) for seed in SEEDS)
                cells.append(" ".join(str(model.rank) for model in models))
        print_row(name, *cells)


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


def planted_ranks(_):
    """The share of 55 trials that find the rank within 1 and, in brackets, exactly."""
    print_header("Planted ranks 2 to 12", "Frobenius", "KL")
    for name, design in DESIGNS.items():
        cells = []
        for loss in ("frobenius", "kl"):
            found = [rnmf.fit(*design.draw(k, seed), loss=loss).rank - k for k, seed in TRIALS]
            errors = np.abs(found)
            cells.append(f"{np.mean(errors <= 1):.0%} ({np.mean(errors == 0):.0%})")
        print_row(name, *cells)


def visible_ranks(_):
    """From the true rates: how often all patterns but one are strong enough to leave the noise.

    One does so if its squared singular value is over the root of the number of cells (Baik, Ben
    Arous and Peche, 2005). At 1.25 times that, it is about one spread of the noise's edge past it.
    """
    print_header("Planted ranks 2 to 12", "Above the threshold", "1.25 times above")
    for name in ("Sparse, 600 x 400", "Very sparse, 600 x 400"):
        weakest = []
        for rank, seed in TRIALS:
            rates = DESIGNS[name].rates(rank, np.random.default_rng([rank, seed]))
            expected = np.outer(rates.sum(axis=1), rates.sum(axis=0)) / rates.sum()
            values = np.linalg.svd((rates - expected) / np.sqrt(expected), compute_uv=False)
            weakest.append(values[rank - 3] ** 2 / rates.size**0.5 if rank > 2 else np.inf)
        print_row(name, *(f"{np.mean(np.array(weakest) > times):.0%}" for times in (1, 1.25)))


def metro_network(_):
    """Held-out RMSE at rank 5 with the weights on "auto", over that of the best other method."""
    print_header("Variety", "Events", *(f"Seed {seed}" for seed in SEEDS))
    for kind in ((0, 0), (0.3, 0), (1, 40)):
        ratios = []
        for seed in SEEDS:
            counts, edges = simulate_metro(seed, *kind)
            errors = []
            for params in (*BASELINES.values(), OURS["auto"]):
                graph = edges if params.get("method", "regional").startswith("regional") else None
                model = rnmf.fit(counts, graph, rank=RANK, holdout=SPLIT, **params)
                errors.append(model.metrics["holdout"]["rmse"])
            ratios.append(errors[-1] / min(errors[:-1]))
        print_row(*map(str, kind), *ratios)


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
        return min(times)

    print_header("Data", "Default fit", "At its rank", "Ratio")
    for name in REGIONAL_SETS:
        given = regional_set(folder, name)
        auto, fixed = seconds(*given), seconds(*given, rank=default_fit(folder, name).rank)
        print_row(name, auto, fixed, round(auto / fixed, 1))


if __name__ == "__main__":
    parts = where, seeds, few_weeks, held_out_error, metro_network, planted_ranks
    run_parts(__doc__, *parts, visible_ranks, stacked_days, timing)
