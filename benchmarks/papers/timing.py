"""Figures 9 and 10 of the regional paper: seconds for the published rules, run four ways."""

import time
from argparse import Namespace
from statistics import median
from typing import Any

import numpy as np
import polars as pl
from scipy import sparse

import rnmf
from benchmarks.papers.boroughs import EQUATION_14, read_boroughs
from rnmf.fitting.solve import warm_up


def small(options: Namespace) -> pl.DataFrame:
    return _time(options, read_boroughs(options.data), EQUATION_14, max_iter=500, repeats=5)


def large(options: Namespace) -> pl.DataFrame:
    path = options.data / "nyc_taxi/green_10min_2020-07_2021-06.parquet"
    fields = {"region": "zone", "time": "time", "slot": "10min", "value": "trips"}
    data = rnmf.Dataset.read(path, **fields, absent="zero")
    graph = rnmf.Graph.read(options.data / "nyc_taxi/edges.csv")
    return _time(options, data, graph, max_iter=100, repeats=1)


def _time(
    options: Namespace, data: rnmf.Dataset, graph: Any, max_iter: int, repeats: int
) -> pl.DataFrame:
    # Plus one, or mostly-zero regions would take the sparse kernels, which the paper has not got.
    cells = [np.float32(1 + (x.toarray() if sparse.issparse(x) else x)) for x in data.matrices]
    regions = rnmf.Dataset.of(dict(zip(data.regions, cells, strict=True)))
    joined = rnmf.Dataset.of(np.hstack(cells))
    ways: dict[str, dict[str, Any]] = {
        "NMF, joined": {"data": joined, "threads": 1},
        "rNMF, sequential": {"data": regions, "graph": graph, "threads": 1},
        "rNMF, parallel": {"data": regions, "graph": graph, "threads": options.threads},
    }
    ways["parallel, ten updates a turn"] = {**ways["rNMF, parallel"], "sync_every": 10}

    def seconds(rank: int, way: dict[str, Any]) -> float:
        start = time.perf_counter()
        rnmf.fit(method="regional-classic", rank=rank, max_iter=max_iter, tol=0, **way)
        return time.perf_counter() - start

    warm_up()
    lines = [
        {"rank": rank}
        | {name: median(seconds(rank, way) for _ in range(repeats)) for name, way in ways.items()}
        for rank in options.ranks or [5, 10, 50, 100]
    ]
    return pl.DataFrame(lines).with_columns(pl.exclude("rank").round_sig_figs(2))
