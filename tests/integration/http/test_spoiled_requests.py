"""Good requests with one value spoiled. They reach code that random ones are refused before."""

import json
import os
import random

import pytest

ODD_VALUES = [
    *(None, True, 0, -1, 1.5, 1e308, 10**30, 10**400, float("nan")),
    *("", "a", "0", "\0", "auto", "2024-01-01", "x" * 300),
    *([], [[]], [None], [1], ["a"], [{}], [[1, None]], [[None, 1]], [["a", "b", "c"]], [{"a": []}]),
    *({}, {"": None}, {"a": []}, {"a": [[1]]}),
]
ROUNDS = 20 * int(os.environ.get("FUZZ_EXAMPLES", "3"))


def good_requests(ids):
    fit, model = {"dataset": ids["datasets"], "graph": ids["graphs"]}, f"models/{ids['models']}"
    till = [{"a": "x", "b": "y", "g": "k"}, {"a": None, "b": "z", "g": "k"}]
    trips = [{"a": "x", "t": "2024-01-01 10:00"}, {"a": "y", "t": "2024-01-02 10:00"}]
    shape = {"type": "Polygon", "coordinates": [[[0, 0], [1, 0], [1, 1], [0, 0]]]}
    zones = [{"type": "Feature", "properties": {"z": z}, "geometry": shape} for z in (1, 2)]
    return [
        ("datasets", {"matrices": {"a": [[1, 2], [3, None]]}, "rows": ["a", "b"], "name": "n"}),
        ("datasets", {"lines": till, "row": "a", "column": "b", "group": "g", "tags": ["t"]}),
        ("datasets", {"lines": trips, "region": "a", "time": "t", "slot": "1h"}),
        ("graphs", {"edges": [[1, 2, 1.5], ["a", "b"]], "nodes": ["c"], "extra_edges": [[1, "c"]]}),
        (
            "graphs",
            {"geojson": {"type": "FeatureCollection", "features": zones}, "id_property": "z"},
        ),
        ("jobs", {**fit, "method": "regional", "params": {"rank": 2, "holdout": {"share": 0.1}}}),
        ("studies", {**fit, "methods": ["regional"], "params": {"rank": [2, 3]}, "splits": 2}),
        (f"{model}/projections", {"matrices": [[[1]] * 6] * 3, "columns": ["new"]}),
        (f"{model}/expected", {"cells": [{"region": 0, "row": 0, "column": 0}]}),
        (f"{model}/refit", {"dataset": ids["datasets"], "params": {"alpha": 1}}),
    ]


def places(value):
    """Give each container and key in a document."""
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(len(value)):
            yield value, key
            yield from places(value[key])


@pytest.mark.parametrize("each_api", ["postgresql"], indirect=True)  # The stricter database.
def test_no_spoiled_value_gets_a_server_error(each_api):
    chance, headers = random.Random(0), {"Content-Type": "application/json"}

    def post(url, body):
        return each_api.client.post(f"/v1/{url}", content=json.dumps(body), headers=headers)

    for url, good in good_requests(each_api.one_of_each()):
        assert post(url, good).is_success, url
        for _ in range(ROUNDS):
            body = json.loads(json.dumps(good))
            container, key = chance.choice(list(places(body)))
            container[key] = chance.choice(ODD_VALUES)
            assert not post(url, body).is_server_error, (url, body)
