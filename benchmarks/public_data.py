"""The public data sets that the benchmarks read from a folder."""

from functools import cache
from pathlib import Path

import numpy as np
import polars as pl

import rnmf

DEFAULT_FOLDER = Path("../shared/data")
REGIONAL_SETS = {
    "Manhattan 2019": ("nyc_taxi/manhattan_30min_2019", "manhattan_edges", "30min"),
    "Yellow 2024, zones": ("nyc_taxi/yellow_hourly_2024q1", "edges", "1h"),
    "Green, boroughs": ("nyc_taxi/green_boroughs_hourly_2020-07_2021-06", "borough_edges", "1h"),
    "Auckland": ("auckland_pedestrians/counts", "edges", "1h"),
    "Montevideo": ("montevideo_bus/boardings", "edges", "1h"),
    "Manhattan 2020": ("nyc_taxi/manhattan_30min_2020", "manhattan_edges", "30min"),
    "Yellow 2024, boroughs": ("nyc_taxi/yellow_boroughs_hourly_2024q1", "borough_edges", "1h"),
    "Green, zones": ("nyc_taxi/green_10min_2020-07_2021-06", "edges", "10min"),
}


@cache
def regional_set(folder: Path, name: str) -> tuple[rnmf.Dataset, rnmf.Graph]:
    counts, edges, slot = REGIONAL_SETS[name]
    path = folder / f"{counts}.parquet"
    region, time, value = pl.read_parquet_schema(path)
    data = rnmf.Dataset.read(path, region=region, time=time, value=value, slot=slot, absent="zero")
    return data, rnmf.Graph.read(path.with_name(f"{edges}.csv"))


def as_array(data: rnmf.Dataset) -> np.ndarray:
    dense = [each if isinstance(each, np.ndarray) else each.toarray() for each in data.matrices]
    return np.array(dense, dtype=np.float32)


@cache
def retail_matrix(folder: Path):
    """Receipt lines for each household and each of the 7,000 products most often bought."""
    lines = pl.read_parquet(folder / "retail_complete_journey/transactions.parquet")
    common = lines["product"].value_counts().sort("count", "product").tail(7000)
    kept = lines.join(common, on="product", how="semi")
    return rnmf.Dataset.read(kept, row="household", column="product").matrices[0]
