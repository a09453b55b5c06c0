"""Requests that work as they stand, for the OpenAPI document, and the files that they go with.

An id such as `example-model` stands for something that the page at /docs makes on first use.
"""

from collections.abc import Iterable
from datetime import datetime, timedelta
from itertools import product

import numpy as np

from rnmf_service.store.tables import Document

NAME = "API example"
DAYS = 42
_FIRST_DAY = datetime(2024, 1, 1)
_CURVES = {
    "Centre": (4, 60, 90, 50),
    "Harbour": (20, 15, 30, 80),
    "Station": (6, 95, 45, 30),
    "Suburb": (2, 50, 15, 10),
}
_OF_SHOPS = ("segments", "segment-members", "recommendations")
_NOUNS = {"studies": "study"}

_NEXT_DAY = [
    {"place": place, "time": f"2024-02-12 {6 * slot:02}:00", "count": count}
    for place, curve in _CURVES.items()
    for slot, count in enumerate(curve)
]
_FIT = {"dataset": "example-dataset", "graph": "example-graph"}
READING = {"region": ["place"], "time": ["time"], "value": "count", "slot": "6h"}
BODIES: dict[str, Document] = {
    "/v1/datasets": {"name": "First try", **READING, "lines": _NEXT_DAY[:8]},
    "/v1/graphs": {"name": "First try", "edges": [["Centre", "Harbour"], ["Centre", "Station"]]},
    "/v1/jobs": {"name": "First try", **_FIT, "params": {"rank": 2}},
    "/v1/studies": {"name": "First try", **_FIT, "params": {"rank": [1, 2]}, "splits": 2},
    "/v1/models/{id}/names": {"names": {"0": "Commuting"}},
    "/v1/models/{id}/refit": {"name": "Refitted", "dataset": "example-dataset"},
    "/v1/models/{id}/expected": {
        "cells": [{"region": "Centre", "row": "06:00", "column": "2024-01-08"}]
    },
    "/v1/models/{id}/forecast": {"days": 2, "lines": _NEXT_DAY},
    "/v1/models/{id}/alerts": {"lines": [{**_NEXT_DAY[0], "count": 400}, *_NEXT_DAY[1:]]},
    "/v1/models/{id}/projections": {"lines": _NEXT_DAY},
}
_REQUIRED = {"name": NAME, "region": "Centre"}


def add_examples(path: str, operation: Document) -> None:
    for parameter in operation.get("parameters", ()):
        if parameter["in"] == "path" and parameter["name"] == "id":
            collection = path.split("/")[2]
            noun = _NOUNS.get(collection, collection.removesuffix("s"))
            parameter["example"] = f"example-{'shop-model' if path.endswith(_OF_SHOPS) else noun}"
        elif parameter.get("required") and parameter["name"] in _REQUIRED:
            parameter["example"] = _REQUIRED[parameter["name"]]
    content = operation.get("requestBody", {}).get("content", {})
    if "application/json" in content and path in BODIES:
        content["application/json"]["example"] = BODIES[path]
    if path == "/v1/datasets" and content:
        content["multipart/form-data"]["example"] = READING


def example_files() -> dict[str, str]:
    """Give made-up counts, the day after them, their places' neighbours and a till, as CSV."""
    random = np.random.default_rng(0)
    counts = [
        (place, f"{_FIRST_DAY + timedelta(day, hours=6 * slot):%F %R}", random.poisson(curve[slot]))
        for day, (place, curve), slot in product(range(DAYS), _CURVES.items(), range(4))
    ]
    tastes = (["tea", "milk", "scones", "jam", "bread"], ["beer", "crisps", "nuts", "dip", "bread"])
    till = [
        (f"m{member}", item)
        for member in range(60)
        for item in random.choice(tastes[member % 2], 6)
    ]
    tables: dict[str, list[Iterable[object]]] = {
        "counts.csv": [("place", "time", "count"), *counts],
        "next-day.csv": [("place", "time", "count"), *(line.values() for line in _NEXT_DAY)],
        "neighbours.csv": [("source", "target"), *product(["Centre"], list(_CURVES)[1:])],
        "till.csv": [("member", "item"), *till],
    }
    return {
        name: "".join(",".join(map(str, line)) + "\n" for line in lines)
        for name, lines in tables.items()
    }
