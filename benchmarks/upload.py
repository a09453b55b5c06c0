"""Time a Parquet upload to a real `rnmf serve`, against a bare Polars read and group-by.

The file holds seeded trips: a year of them in 263 zones, counted by zone and hour.
"""

import argparse
import statistics
import time
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory

import httpx
import numpy as np
import polars as pl

from benchmarks.projection import call, server

FIELDS = {"region": "zone", "time": "pickup", "slot": "1h"}
MOST_AGAINST_POLARS = 3
MOST_FOR_TEN_TIMES = 12


def write_trips(path: Path, count: int) -> None:
    random = np.random.default_rng(0)
    seconds = np.sort(random.integers(0, 365 * 86_400, count)).astype("timedelta64[s]")
    pickups = np.datetime64("2023-01-01", "us") + seconds
    zones = random.integers(1, 264, count, dtype=np.int32)
    pl.DataFrame({"pickup": pickups, "zone": zones}).write_parquet(path)


def seconds_for(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def measure(client: httpx.Client, path: Path, count: int, repeats: int) -> tuple[float, float]:
    """Give the median seconds of an upload and of Polars alone, taking turns after a warm-up."""

    def upload() -> None:
        with path.open("rb") as file:
            stored = call(client, "POST", "/v1/datasets", files={"file": file}, data=FIELDS)
        if stored["total"] != count:
            raise SystemExit(f"{stored['total']:,} of {count:,} trips were counted")

    def bare() -> None:
        pl.read_parquet(path).group_by("zone", pl.col("pickup").dt.truncate("1h")).len()

    write_trips(path, count)
    uploads, bares = zip(
        *[(seconds_for(upload), seconds_for(bare)) for _ in range(repeats + 1)][1:], strict=True
    )
    ours, theirs = statistics.median(uploads), statistics.median(bares)
    print(f"{count:>11,} rows: upload {ours:.3f} s, Polars alone {theirs:.3f} s")
    return ours, theirs


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=12_000_000)
    parser.add_argument("--repeats", type=int, default=5)
    options = parser.parse_args()
    with TemporaryDirectory() as folder, server() as client:
        path = Path(folder) / "trips.parquet"
        tenth, _ = measure(client, path, options.rows // 10, options.repeats)
        whole, bare = measure(client, path, options.rows, options.repeats)
    print(f"against Polars: {whole / bare:.2f}x (target: at most {MOST_AGAINST_POLARS}x)")
    print(f"ten times the rows: {whole / tenth:.2f}x (target: at most {MOST_FOR_TEN_TIMES}x)")


if __name__ == "__main__":
    main()
