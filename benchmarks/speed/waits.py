"""What people wait for around a fit: compiling, the search for a rank, and the command line."""

import os
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import rnmf
from benchmarks.public_data import regional_set
from benchmarks.speed.timing import Line, seconds, side_by_side

READ_AND_FIT = """
import sys, rnmf
path, region, time, graph = sys.argv[1:]
data = rnmf.Dataset.read(path, region=region, time=time, slot="1h", start="2023-01-01",
                         end="2023-01-31", filter=f"{region} not in 264,265")
rnmf.fit(data, rnmf.Graph.read(graph))
"""


def run(*command, **environment):
    subprocess.run(command, env=os.environ | environment, check=True, capture_output=True)


def green_trips(folder):
    trips = folder / "nyc_trip_events/green_tripdata_2023-01.parquet"
    return trips, "PULocationID", "lpep_pickup_datetime", folder / "nyc_taxi/zones.geojson"


def first_fit(folder):
    """A new process reads a month of trips and fits them, with nothing compiled."""
    with tempfile.TemporaryDirectory() as empty:
        script = sys.executable, "-c", READ_AND_FIT, *green_trips(folder)
        taken = seconds(partial(run, *script, NUMBA_CACHE_DIR=empty))
    yield Line("A first fit, with nothing compiled", taken, "the limit", 8, 1, True, "s")


def rank_search(folder):
    for name in ("Green, zones", "Montevideo", "Manhattan 2019"):
        fit = partial(rnmf.fit, *regional_set(folder, name))
        chosen = partial(fit, rank=fit().rank)
        auto, given = side_by_side(partial(seconds, fit), partial(seconds, chosen), repeats=3)
        yield Line(f"A default fit, {name}", auto, "one at its rank", given, 5, at_most=True)


def command_line(folder):
    trips, region, time, graph = inputs = green_trips(folder)
    flags = {"region": region, "time": time, "slot": "1h", "graph": graph}
    flags |= {"start": "2023-01-01", "end": "2023-01-31", "filter": f"{region} not in 264,265"}
    with tempfile.TemporaryDirectory() as out:
        options = [f"--{name}={value}" for name, value in (flags | {"out": out}).items()]
        command = partial(run, Path(sys.executable).with_name("rnmf"), "fit", trips, *options)
        script = partial(run, sys.executable, "-c", READ_AND_FIT, *inputs)
        whole, bare = side_by_side(partial(seconds, command), partial(seconds, script), repeats=3)
    allowed = f"a script that reads and fits ({bare:.1f} s) + 1 s"
    yield Line("`rnmf fit` on a month of trips", whole, allowed, bare + 1, 1, True, "s")
