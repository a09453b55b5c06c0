"""Time each feature through the library, HTTP and the command line."""

import argparse
import os
import subprocess
import sys
import tempfile
from dataclasses import replace
from functools import partial
from pathlib import Path

import httpx
import polars as pl

import rnmf
from benchmarks.public_data import DEFAULT_FOLDER
from benchmarks.speed.timing import seconds
from rnmf.report import model_report
from rnmf_service.server.stack import embedded_settings, running_stack
from tests.markup import Page

TRIPS = {"region": "zone", "time": "time", "value": "trips", "slot": "30min", "absent": "zero"}
TILL = {"row": "household", "column": "product", "time": "date"}
REGION = "161"
QUESTIONS = {
    "Components": (lambda model: model.components(), "components", None),
    "Table of regions": (lambda model: model.region_table(), "regions", "regions"),
    "Unusual days": (lambda model: model.unusual_days(), "unusual-days", None),
    "Every gap": (lambda model: model.cells(gaps_only=True), "cells?gaps_only=true", "fill"),
    "Alerts": (lambda model: model.alerts(), "alerts", "alerts"),
    "A week's forecast": (lambda model: model.forecast(), "forecast?format=parquet", "forecast"),
    "Report": (lambda model: model_report(model).html(), "report", None),
}
SHOP_QUESTIONS = {
    "Segments": (lambda model: model.segments(), "segments", None),
    "Offers for everyone": (
        lambda model: model.recommend(),
        "recommendations?format=parquet",
        "recommend",
    ),
}


def show(feature, *times):
    cells = ("" if each is None else f"{each:.2f}" for each in times)
    print(f"| {feature} | {' | '.join(cells)} |", flush=True)


def command(*arguments):
    program = Path(sys.executable).with_name("rnmf")
    return seconds(partial(subprocess.run, [program, *arguments], check=True, capture_output=True))


def get(http, address):
    return seconds(lambda: http.get(address).raise_for_status())


def time_model(client, http, name, path, fields, graph, questions, **params):
    """Fit in each of the three ways, and then ask each question of the three models."""
    models = {}

    def here():
        data = rnmf.Dataset.read(path, **fields)
        models["here"] = rnmf.fit(data, graph and rnmf.Graph.read(graph), **params)

    def there():
        inputs = client.datasets.upload(path, **fields), graph and client.graphs.upload(graph)
        models["there"] = client.jobs.finish(client.jobs.submit(*inputs, **params)).model

    flags = [
        f"--{key}={value}" for key, value in (fields | params | {"graph": graph}).items() if value
    ]
    here()
    times = seconds(here), seconds(there), seconds(there)
    show(f"Read and fit {name}", *times, command("fit", path, "--out=results", *flags))
    for feature, (ask, route, verb) in questions.items():
        fresh = replace(models["here"], baselines={}, estimates={})
        address = f"/v1/models/{models['there']}/{route}"
        times = seconds(partial(ask, fresh)), get(http, address), get(http, address)
        show(feature, *times, verb and command(verb, "results", "--out=answer.parquet"))
    return models["there"]


def time_page(http, feature, address):
    show(feature, None, get(http, address), get(http, address), None)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=DEFAULT_FOLDER)
    data = parser.parse_args().data.resolve()
    with (
        tempfile.TemporaryDirectory() as folder,
        running_stack(embedded_settings(Path(folder), log_level="WARNING")) as stack,
        rnmf.Client(stack.url, stack.key) as client,
        httpx.Client(
            base_url=stack.url, timeout=600, follow_redirects=True, trust_env=False
        ) as http,
    ):
        os.chdir(folder)
        http.headers["Authorization"] = f"Bearer {stack.key}"
        http.post(
            "/ui/sign-in", data=Page(http.get("/ui/sign-in").text).fields | {"key": stack.key}
        )
        trips = pl.read_parquet(data / "nyc_taxi/manhattan_30min_2019.parquet")
        lost = pl.struct("zone", pl.col("time").dt.date()).hash(0) % 50 == 0
        trips.with_columns(pl.when(~lost).then("trips")).write_parquet("trips.parquet")
        print("| Feature | Library | HTTP, first | HTTP, again | Command |\n" + "|---" * 5 + "|")
        zones = data / "nyc_taxi/zones.geojson"
        model = time_model(client, http, "Manhattan", "trips.parquet", TRIPS, zones, QUESTIONS)
        time_page(http, "A region's page", f"/ui/models/{model}/regions/?q={REGION}")
        till = data / "retail_complete_journey/transactions.parquet"
        model = time_model(client, http, "a shop", till, TILL, None, SHOP_QUESTIONS, method="mixed")
        time_page(http, "A member's page", f"/ui/models/{model}/members/0")


if __name__ == "__main__":
    main()
