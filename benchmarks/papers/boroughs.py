"""Figures 5 to 8 of the regional paper, on a year of green taxi pick-ups by borough."""

from argparse import Namespace
from pathlib import Path

import numpy as np
import polars as pl
from matplotlib.figure import Figure

import rnmf

EQUATION_14 = [
    ("Bronx", "Manhattan"),
    ("Bronx", "Queens"),
    ("Brooklyn", "Manhattan"),
    ("Brooklyn", "Queens"),
    ("EWR", "Queens"),
]
PAPER = {"loss": "frobenius", "max_iter": 500, "tol": 0}
ALPHAS = (0, 1, 10, 100, 500, 1_000, 10_000, 100_000)
DPI = 90


def read_boroughs(folder: Path) -> rnmf.Dataset:
    path = folder / "nyc_taxi/green_boroughs_hourly_2020-07_2021-06.parquet"
    return rnmf.Dataset.read(path, region="borough", time="time", slot="1h", value="trips")


def draw_bases(options: Namespace) -> pl.DataFrame:
    """Figures 6 and 7, and the same for the default method."""
    data = read_boroughs(options.data)
    fits = {
        "NMF for each\n(figure 7)": {"method": "regional-classic", "alpha": 0},
        "rNMF, alpha 500\n(figure 6)": {"method": "regional-classic", "alpha": 500},
        "regional\n(the default)": {"method": "regional"},
    }
    figure = Figure(figsize=(9, 6), layout="constrained")
    grid = figure.subplots(len(fits), len(data.regions), sharex=True, sharey=True)
    lines = []
    for axes, (name, params) in zip(grid, fits.items(), strict=True):
        model = rnmf.fit(data, EQUATION_14, rank=5, threads=options.threads, **PAPER, **params)
        for axis, region in zip(axes, data.regions, strict=True):
            image = axis.imshow(model.basis[region], aspect="auto", vmin=0, vmax=0.3)
            axis.set(title=region, xticks=range(5), yticks=range(0, 24, 6))
        axes[0].set_ylabel(f"{name}\n\nhour")
        similarity = round(model.metrics["neighbor_similarity"], 3)
        lines.append({"fit": name.replace("\n", " "), "neighbour similarity": similarity})
    figure.supxlabel("component")
    figure.colorbar(image, ax=grid, label="share of the component", extend="max", aspect=40)
    figure.savefig(options.plots / "bases.png", dpi=DPI)
    return pl.DataFrame(lines)


def distance_against_alpha(options: Namespace) -> pl.DataFrame:
    """Figure 5, beside a measure that shrinking the bases cannot improve."""
    data = read_boroughs(options.data)
    lines = []
    for alpha in ALPHAS:
        for seed in range(options.splits):
            settings = {"rank": 5, "alpha": alpha, "seed": seed, "threads": options.threads}
            model = rnmf.fit(data, EQUATION_14, "regional-classic", **PAPER, **settings)
            distance = model.metrics["basis_distance"]
            lines.append((f"{alpha:,}", distance, model.metrics["neighbor_similarity"]))
    runs = pl.DataFrame(lines, ["alpha", "distance", "neighbour similarity"], orient="row")
    table = runs.group_by("alpha", maintain_order=True).mean()
    figure = Figure(figsize=(9, 2.8), layout="constrained")
    scales = ("log", "linear")
    for axis, column, scale in zip(figure.subplots(1, 2), table.columns[1:], scales, strict=True):
        axis.plot(table["alpha"], table[column], marker="o")
        axis.set(xlabel="alpha", ylabel=column, yscale=scale)
        axis.tick_params(axis="x", labelsize=8)
    figure.savefig(options.plots / "distance.png", dpi=DPI)
    return table.with_columns(pl.exclude("alpha").round_sig_figs(3))


def held_out_likelihood(options: Namespace) -> pl.DataFrame:
    """Figure 8, and again without the sparse, isolated borough. Gives the median (worst) split."""
    six = read_boroughs(options.data)
    five, _ = six.align(regions=tuple(name for name in six.regions if name != "Staten Island"))
    ranks = options.ranks or [3, 4, 5, 6]
    figure = Figure(figsize=(9, 3), layout="constrained")
    panels = {"all six boroughs": six, "without Staten Island": five}
    lines = []
    for axis, (title, data) in zip(figure.subplots(1, 2), panels.items(), strict=True):
        for name, likelihood in _likelihoods(options, data, ranks).items():
            middle, worst = np.median(likelihood, axis=1), likelihood.min(axis=1)
            axis.plot(ranks, middle, label=name, marker="o")
            by_rank = zip(ranks, middle, worst, strict=True)
            cells = {f"rank {k}": f"{m:.2f} ({w:.2f})" for k, m, w in by_rank}
            lines.append({"data": title, "method": name, **cells})
        axis.set(title=title, xlabel="rank", ylabel="median log-likelihood", xticks=ranks)
    figure.legend(*axis.get_legend_handles_labels(), loc="outside right center", frameon=False)
    figure.savefig(options.plots / "likelihood.png", dpi=DPI)
    return pl.DataFrame(lines)


def _likelihoods(options: Namespace, data: rnmf.Dataset, ranks: list[int]) -> dict[str, np.ndarray]:
    """Give ranks x splits of a hidden cell's normal log-likelihood, at the likeliest variance."""
    methods = {"nmf": "NMF", "regional-classic": "rNMF", "ntf": "NTF", "regional": "regional"}
    study = rnmf.study(
        data,
        EQUATION_14,
        methods=list(methods),
        params={**PAPER, "rank": ranks, "threads": options.threads},
        splits=options.splits,
        resamples=0,
    )
    rmse = {(row.method, row.rank): row.scores["rmse"].values for row in study.table}
    return {
        name: -(np.log(2 * np.pi * np.square([rmse[method, rank] for rank in ranks])) + 1) / 2
        for method, name in methods.items()
    }
