"""Table 1 of the mixed-resolution paper, with recall and deviance beside its MAE."""

import sys
from argparse import Namespace
from collections.abc import Iterator
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from matplotlib.figure import Figure
from scipy import sparse

import rnmf
from benchmarks.papers.boroughs import DPI
from rnmf.evaluation.holdout import split
from rnmf.evaluation.ranking import recall_scores
from rnmf.params import Holdout
from rnmf.problem.definition import Problem
from rnmf.studies.trial_scores import score_baseline

ALPHAS = (0.1, 0.5, 1.0)
FEWEST_BY_HOUSEHOLD, FEWEST_BY_ITEM = 50, 30
MEASURES = {"mae": 1, "poisson_deviance": 1, "recall": -1, "recall, untuned": -1}
"""The sign that makes each a loss."""


def table_one(options: Namespace) -> pl.DataFrame:
    """Give each method's best mean over its settings, for each measure and member share."""
    purchases, groups = _read(options.data / "retail_complete_journey")
    runs = []
    for share, seed in product(options.shares, range(options.splits)):
        print(f"{share}% members, split {seed + 1}", file=sys.stderr, flush=True)
        runs += [
            {"members %": share, **run} for run in _runs(options, purchases, groups, share, seed)
        ]
    setting = ["members %", "method", "setting"]
    long = pl.from_dicts(runs, infer_schema_length=None).unpivot(
        pl.selectors.by_name(MEASURES, require_all=False), index=setting, variable_name="measure"
    )
    best = (
        long.drop_nulls()
        .group_by("measure", *setting, maintain_order=True)
        .agg(mean=pl.mean("value"), std=pl.std("value"))
        .group_by("measure", "members %", "method", maintain_order=True)
        .agg(pl.all().get((pl.col("mean") * pl.col("measure").replace_strict(MEASURES)).arg_min()))
    )
    _draw(best, options.plots / "members.png")
    cell = pl.format("{} ± {} {}", pl.col("mean").round(3), pl.col("std").round(3), "setting")
    cells = best.with_columns(cell=cell.str.strip_chars())
    return cells.pivot("method", index=["measure", "members %"], values="cell")


def _read(folder: Path) -> tuple[sparse.csr_array, np.ndarray]:
    """Give receipt lines as households x items, and each household's group, one-hot."""
    households = pl.read_csv(folder / "demographics.csv", infer_schema=False).select(
        "household", group=pl.col("age") + (pl.col("kids_count") != "0").cast(pl.String)
    )
    lines = (
        pl.read_parquet(folder / "transactions.parquet")
        .with_columns(pl.col("household").cast(pl.String))
        .join(households, on="household")
        .filter(pl.len().over("household") >= FEWEST_BY_HOUSEHOLD)
        .filter(pl.len().over("product") >= FEWEST_BY_ITEM)
        .select(pl.col("household", "product", "group").rank("dense") - 1)
    )
    places = (lines["household"].to_numpy(), lines["product"].to_numpy())
    purchases = sparse.csr_array((np.ones(lines.height, np.float32), places))
    group = lines.unique("household").sort("household")["group"].to_numpy()
    return purchases, np.eye(group.max() + 1)[group]


def _runs(
    options: Namespace, purchases: sparse.csr_array, groups: np.ndarray, share: int, seed: int
) -> Iterator[dict[str, Any]]:
    """Draw the members, hide 5% of their non-zero cells, and score every setting on those."""
    order = np.random.default_rng(seed).permutation(len(groups))
    members, others = np.split(order, [round(len(groups) * share / 100)])
    data = rnmf.Dataset.of(purchases[members])
    side = {"totals": groups[others].T @ purchases[others], "membership": groups[members]}
    holdout = Holdout(kind="nonzero", seed=seed)
    shared = {"loss": "kl", "holdout": holdout.model_dump(), "threads": options.threads}
    settings: list[tuple[str, dict[str, Any]]] = [("nmf", {})]
    settings += [
        (method, {"alpha": alpha}) for method in ("nmmf", "mixed-classic") for alpha in ALPHAS
    ]
    for (method, weight), rank in product(settings, options.ranks or range(5, 35, 5)):
        inputs = {} if method == "nmf" else side
        model = rnmf.fit(data, method=method, rank=rank, **weight, **inputs, **shared)
        if (np.diff(model.history) > 0).any():
            raise SystemExit(f"the objective of {method} rose, at rank {rank} and {weight}")
        setting = ", ".join(f"{value:g}" for value in (rank, *weight.values()))
        scores = model.metrics["holdout"]
        if rank == 10 and weight.get("alpha", 1) == 1:
            scores = {**scores, "recall, untuned": scores["recall"]}
        yield {"method": method, "setting": f"({setting})", **scores}
    name, scores = score_baseline(Problem.define(data, None, "nmf", shared))
    yield {"method": name, "setting": "", **scores}
    training, held = split(data, 0, data.matrices[0], holdout)
    sales = training.sum(axis=0) + side["totals"].sum(axis=0)
    scores = recall_scores(held, training, np.ones((len(members), 1)), sales[None, :], 100)
    yield {"method": "best sellers", "setting": "", **scores}
    yield {"method": "always 1", "setting": "", "mae": np.abs(held.values - 1).mean()}


def _draw(best: pl.DataFrame, path: Path) -> None:
    figure = Figure(figsize=(9, 3.2), layout="constrained")
    titles = {"mae": "MAE on hidden purchases", "recall": "recall at 100"}
    panels = figure.subplots(1, len(titles))
    colors = {name: f"C{at}" for at, name in enumerate(best["method"].unique(maintain_order=True))}
    drawn = {}
    for axis, (measure, title) in zip(panels, titles.items(), strict=True):
        for lines in best.filter(measure=measure).partition_by("method"):
            shares = [f"{share}%" for share in lines["members %"]]
            name = lines["method"][0]
            drawn[name] = axis.plot(shares, lines["mean"], marker="o", color=colors[name])[0]
        axis.set(xlabel="share of households that are members", ylabel=title)
    figure.legend(drawn.values(), drawn, loc="outside right center", frameon=False)
    figure.savefig(path, dpi=DPI)
