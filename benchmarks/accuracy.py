"""Held-out error of every regional method on the public data, and training error against peers."""

import argparse
from pathlib import Path

import numpy as np

import rnmf
from benchmarks.public_data import DEFAULT_FOLDER, REGIONAL_SETS, as_array, regional_set
from benchmarks.speed import peers
from benchmarks.speed.solutions import error

RANK = 5
SPLIT = {"kind": "cells", "share": 0.05, "seed": 1}
FROBENIUS = {"loss": "frobenius"}
BASELINES = {
    "NMF by region": {"alpha": 0, "beta": 0, **FROBENIUS},
    "`nmf`": {"method": "nmf", **FROBENIUS},
    "`ntf`": {"method": "ntf", **FROBENIUS},
    "classic": {"method": "regional-classic", "max_iter": 500, "tol": 0},
}
OURS = {
    "`regional`": FROBENIUS,
    "with KL": {"loss": "kl"},
    "auto": {"alpha": "auto", "beta": "auto"},
}


def print_row(*cells):
    print(
        "|", " | ".join(f"{c:.4g}" if isinstance(c, float) else c for c in cells), "|", flush=True
    )


def print_header(*names):
    print()
    print_row(*names)
    print("|---" * len(names) + "|")


def held_out_cells(folder, days=None):
    print_header("Data", *BASELINES, *OURS, "auto chose", "auto / best other")
    ratios = []
    for name in REGIONAL_SETS:
        data, graph = regional_set(folder, name)
        if days:
            data = dict(zip(data.regions, as_array(data)[:, :, -days:], strict=True))
        errors = []
        for params in (BASELINES | OURS).values():
            coupled = params.get("method", "regional").startswith("regional")
            model = rnmf.fit(data, graph if coupled else None, rank=RANK, holdout=SPLIT, **params)
            errors.append(model.metrics["holdout"]["rmse"])
        ratios.append(errors[-1] / min(errors[: len(BASELINES)]))
        print_row(name, *errors, "{loss}, {alpha:g}, {beta:g}".format(**model.params), ratios[-1])
    print(f"\nGeometric mean of the last column: {np.exp(np.log(ratios).mean()):.3f}")


def last_25_days(folder):
    held_out_cells(folder, days=25)


def training_error(folder):
    """Ours at the defaults, over the peer's after 200 iterations."""
    print_header("Data", "Rank", "`nmf` / scikit-learn", "with KL", "`ntf` / TensorLy")
    for name in ("Manhattan 2019", "Yellow 2024, zones", "Auckland", "Montevideo"):
        counts = np.nan_to_num(as_array(regional_set(folder, name)[0]))
        counts /= counts.mean()
        joined = np.hstack(counts)
        for rank in (5, 10):
            ratios = []
            for method, loss in (("nmf", "frobenius"), ("nmf", "kl"), ("ntf", "frobenius")):
                model = rnmf.fit(counts, method=method, rank=rank, loss=loss)
                ours = zip(model.basis.values(), model.weights.values(), strict=True)
                if method == "nmf":
                    theirs = error([joined], [peers.scikit_learn(joined, rank, loss, 200)], loss)
                else:
                    theirs = error(counts, peers.tensorly_hals(counts, rank, 200), loss)
                ratios.append(float(error(counts, ours, loss) / theirs))
            print_row(name, str(rank), *ratios)


def run_parts(description, *every):
    parts = {part.__name__: part for part in every}
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--part", choices=parts, action="append", help="default: all")
    parser.add_argument("--data", type=Path, default=DEFAULT_FOLDER, help="the public data sets")
    options = parser.parse_args()
    for name in options.part or parts:
        parts[name](options.data)


if __name__ == "__main__":
    run_parts(__doc__, held_out_cells, last_25_days, training_error)
