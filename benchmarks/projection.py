"""Time projecting one day or one member over HTTP, against a real `rnmf serve`.

It also lists the most unusual days of Manhattan 2019 and projects 2020 onto that model.
"""

import argparse
import secrets
import time
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import date
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import httpx
import numpy as np
import polars as pl

from benchmarks.public_data import DEFAULT_FOLDER
from rnmf_service.server.stack import embedded_settings, environment_of
from tests.commands import Command, await_ready
from tests.servers import free_port

TARGET_MS = 20
REPEATS = 100


@contextmanager
def server() -> Iterator[httpx.Client]:
    port, key = free_port(), secrets.token_hex(16)
    url, headers = (
        f"http://127.0.0.1:{port}",
        {"Authorization": f"Bearer {key}", "Prefer": "wait=30"},
    )
    with TemporaryDirectory() as folder:
        settings = environment_of(embedded_settings(Path(folder), api_key=key))
        with (
            Command(["serve", "--port", port], settings, Path(folder) / "log"),
            httpx.Client(base_url=url, headers=headers, timeout=120, trust_env=False) as client,
        ):
            await_ready(url)
            yield client


def call(client: httpx.Client, method: str, path: str, **request: Any) -> Any:
    response = client.request(method, path, **request)
    if response.is_error:
        raise SystemExit(f"{method} {path}: {response.text}")
    return response.json()


def fit(client: httpx.Client, file: Path, fields: dict[str, Any], **job: Any) -> str:
    """Upload a file and fit it, and give the model's path."""
    dataset = call(client, "POST", "/v1/datasets", files={"file": file.read_bytes()}, data=fields)
    state = call(client, "POST", "/v1/jobs", json={"dataset": dataset["id"], **job})
    while state["status"] in ("queued", "running"):
        state = call(client, "GET", f"/v1/jobs/{state['id']}")
    if state["status"] != "succeeded":
        raise SystemExit(f"the job failed: {state['error']}")
    return f"/v1/models/{state['model']}"


def measure(client: httpx.Client, what: str, model: str, requests: list[dict[str, Any]]) -> None:
    """Send different data each time. Encoding the request and decoding the answer count too."""
    times = []
    for request in requests:
        start = time.perf_counter()
        call(client, "POST", f"{model}/projections", **request)
        times.append(1000 * (time.perf_counter() - start))
    median, slow = np.percentile(times[1:], [50, 95])
    verdict = "met" if median < TARGET_MS else "MISSED"
    print(f"{what:<52}{median:>8.1f}{slow:>8.1f}{times[0]:>8.0f}  {verdict}")


def days(client: httpx.Client, folder: Path, loss: str) -> str:
    edges = {"file": (folder / "manhattan_edges.csv").read_bytes()}
    model = fit(
        client,
        folder / "manhattan_30min_2019.parquet",
        {"region": "zone", "time": "time", "slot": "30min", "value": "trips"}
        | {"timezone": "America/New_York"},
        graph=call(client, "POST", "/v1/graphs", files=edges)["id"],
        params={"rank": 10, "loss": loss},
    )
    later = pl.read_parquet(folder / "manhattan_30min_2020.parquet")
    later = later.filter(pl.col("time") >= date(2020, 3, 9)).sort("time")
    each = [day for _, day in later.group_by(pl.col("time").dt.date(), maintain_order=True)]
    each = [day.cast({"time": pl.String, "zone": pl.String}) for day in each[:REPEATS]]
    arrays = [dict(day.group_by("zone").agg("trips").iter_rows()) for day in each]
    for what, requests in {
        "all zones as arrays": [{"json": {"matrices": day}} for day in arrays],
        "all zones as CSV lines": [{"files": {"file": day.write_csv().encode()}} for day in each],
        "all zones as JSON lines": [{"json": {"lines": day.to_dicts()}} for day in each],
        "one zone as JSON lines": [
            {"json": {"lines": day.filter(zone="161").to_dicts()}} for day in each
        ],
    }.items():
        measure(client, f"One day, {loss}, {what}", model, requests)
    return model


def members(client: httpx.Client, folder: Path) -> None:
    lines = pl.read_parquet(folder / "transactions.parquet", columns=["household", "product"])
    newcomers = lines["household"].unique().sort()[:REPEATS].to_list()
    new = pl.col("household").is_in(newcomers)
    with TemporaryDirectory() as scratch:
        lines.filter(~new).write_parquet(file := Path(scratch) / "till.parquet")
        fields = {"row": "household", "column": "product"}
        fields |= {"min_row_total": "50", "min_column_total": "30"}
        model = fit(client, file, fields, method="nmf", params={"rank": 10, "max_iter": 30})
    baskets = lines.filter(new).partition_by("household")
    requests = [{"json": {"lines": basket.to_dicts(), "recommend": 10}} for basket in baskets]
    measure(client, "One member's year as JSON lines, with 10 offers", model, requests)


def findings(client: httpx.Client, folder: Path, model: str) -> None:
    unusual = pl.DataFrame(call(client, "GET", f"{model}/unusual-days")["items"])
    print("\nThe most unusual days of 2019", unusual, sep="\n")
    file = {"file": (folder / "manhattan_30min_2020.parquet").read_bytes()}
    scores = pl.DataFrame(call(client, "POST", f"{model}/projections", files=file)["scores"])
    weeks = scores.group_by(week=pl.col("column").str.to_date().dt.truncate("1w")).agg(
        share_of_typical=pl.sum("total") / pl.sum("typical"), median_score=pl.median("score")
    )
    spring = pl.col("week").is_between(date(2020, 2, 3), date(2020, 4, 6))
    print("\n2020 projected onto 2019", weeks.filter(spring).sort("week"), sep="\n")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=DEFAULT_FOLDER)
    data = parser.parse_args().data
    with server() as client:
        print(f"{f'Milliseconds; the target is {TARGET_MS}':<52}  median     95%   first")
        models = [days(client, data / "nyc_taxi", loss) for loss in ("frobenius", "kl")]
        members(client, data / "retail_complete_journey")
        findings(client, data / "nyc_taxi", models[0])


if __name__ == "__main__":
    main()
