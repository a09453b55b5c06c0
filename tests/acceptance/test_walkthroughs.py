"""The docs' commands and examples, run as they are printed."""

import json
import os
import re
import subprocess
import sys
from datetime import datetime
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import rnmf
from tests.counts import FIELDS, NEXT_DAY, simulate_lines

DOCS = Path(__file__).parents[2] / "docs"
ZONES = range(72, 78)


def blocks(page, language):
    return "".join(re.findall(rf"```{language}\n(.*?)```", (DOCS / page).read_text(), re.DOTALL))


def follow(page):
    script = blocks(page, "sh").replace("\\\n", "")
    assert len(script.splitlines()) <= 10
    ended = subprocess.run(["bash", "-ec", script], capture_output=True, text=True)
    assert ended.returncode == 0, ended.stderr
    return ended.stdout


@pytest.fixture(autouse=True)
def terminal(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)


@pytest.fixture
def server(stack, monkeypatch):
    monkeypatch.setenv("RNMF_URL", stack.url)
    monkeypatch.setenv("RNMF_API_KEY", stack.key)


def write_trips():
    """Weekday mornings in the west, weekend nights in the east, a quiet 16th and two faults."""
    rng = np.random.default_rng(0)
    peaks = np.exp(-((np.arange(24) - np.array([[8], [20]])) ** 2) / 4)
    mixes = np.linspace([30, 3], [3, 30], len(ZONES))
    by_day = np.where(np.arange(31) % 7 % 6 == 0, [[0.2], [2]], 1) * (np.arange(31) != 15) + 0.05
    counts = rng.poisson(np.einsum("zk,kd,kh->zdh", mixes, by_day, peaks))
    zone, hour = np.divmod(np.repeat(np.arange(counts.size), counts.ravel()), 31 * 24)
    stamps = np.datetime64("2023-01-01T00:30", "us") + hour.astype("timedelta64[h]")
    trips = {
        "PULocationID": [*(zone + ZONES[0]).tolist(), 264, 74],
        "lpep_pickup_datetime": [*stamps.tolist(), datetime(2023, 1, 5), datetime(2009, 1, 1)],
    }
    pl.DataFrame(trips).write_parquet("green_tripdata_2023-01.parquet")
    return counts.sum()


def write_zones():
    def feature(zone):
        corners = [[x + zone, y] for x, y in ((0, 0), (1, 0), (1, 1), (0, 1), (0, 0))]
        geometry = {"type": "Polygon", "coordinates": [corners]}
        properties = {"zone": zone, "name": f"Quarter {zone}"}
        return {"type": "Feature", "properties": properties, "geometry": geometry}

    collection = {"type": "FeatureCollection", "features": list(map(feature, ZONES))}
    Path("zones.geojson").write_text(json.dumps(collection))


@pytest.mark.usefixtures("server")
def test_raw_taxi_trips_become_a_map():
    trips = write_trips()
    write_zones()
    printed = " ".join(follow("taxi-walkthrough.md").split())
    assert f"{trips + 1:,} of {trips + 2:,} lines" in printed
    assert printed.count("peaks at 08:00") == printed.count("peaks at 20:00") == 2
    assert printed.count("largest in Quarter 72") == 2
    model = rnmf.Model.load("taxi/model.rnmf")
    assert (model.rank, len(model.regions), len(model.graph.edges)) == (2, 6, 5)
    assert model.unusual_days(1)["column"][0] == "2023-01-16"
    here, there = Path("taxi"), Path("taxi-from-server")
    assert (here / "factors.csv").read_text() == (there / "factors.csv").read_text()
    for folder in (here, there):
        assert "Quarter 77" in (folder / "report.html").read_text()


def test_till_lines_become_recommendations():
    printed = follow("retail-walkthrough.md")
    assert "6 segments" in printed
    assert re.search(r"^18-34, with children +1 +(Nappies|Baby|Formula)", printed, re.MULTILINE)
    offers, till = pl.read_csv("offers.csv"), pl.read_csv("till.csv")
    assert len(offers) == 10 * till["member"].drop_nulls().n_unique()
    assert offers.join(till, on=["member", "item"]).is_empty()


@pytest.mark.usefixtures("server")
def test_the_python_examples_run():
    names = {}
    exec(blocks("python.md", "python"), names)
    assert names["model"].reconstruct("150 K Road").shape == (24, 730)
    assert len(names["days"]) == 3
    assert pl.read_parquet("factors.parquet")["component"].max() == 2


@pytest.mark.usefixtures("server")
def test_the_client_loads_neither_numba_nor_the_service_and_passes_proxies_by():
    script = (
        "import sys, rnmf; client = rnmf.Client(retries=0);"
        "client.fit([[1, 2], [2, 4]], method='nmf', rank=1).components(); print(*sys.modules)"
    )
    environment = {**os.environ, "ALL_PROXY": "unusable://", "NO_PROXY": "", "no_proxy": ""}
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True, env=environment)
    heavy = {"numba", "rnmf_service", "rnmf_workers", "flask", "celery", "sqlalchemy", "redis"}
    assert not heavy & set(loaded.split())


@pytest.mark.usefixtures("server")
def test_the_nightly_recipe_ends_with_alerts_and_a_forecast():
    fitted, new = simulate_lines()
    new.write_csv("last-night.csv")
    with rnmf.Client() as client:
        client.fit(client.datasets.upload(fitted, **FIELDS), rank=2, name="manhattan")
    recipe = re.search(
        r"### Every night.*?```python\n(.*?)```", (DOCS / "answers.md").read_text(), re.DOTALL
    )
    exec(recipe[1], names := {"rnmf": rnmf})
    worst = names["alerts"][0]
    assert (worst.region, worst.kind, worst.column) == ("b", "surge", NEXT_DAY)
    assert pl.read_csv("next-week.csv")["column"].min() == "2024-03-12"
