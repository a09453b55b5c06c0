"""Simulated tills for the shop's tests."""

from datetime import date
from functools import cache

import polars as pl

import rnmf
from rnmf.simulation import simulate_till

FIELDS = {"row": "member", "column": "item", "group": "group", "time": "date"}
PARENTS, PENSIONERS = "18-34, with children", "55+, no children"


@cache
def lines():
    return simulate_till(members=300, shoppers=900)


@cache
def fitted():
    """Shared between tests, which must not change it."""
    return fit_till(lines())


def fit_till(table, fields=FIELDS, method="mixed", **params):
    data, totals, membership = rnmf.Dataset.read_till(table, **fields)
    return rnmf.fit(data, method=method, totals=totals, membership=membership, **params)


def with_lines(table, count, **columns):
    """Add `count` equal lines, which are anonymous and late unless `columns` say otherwise."""
    line = {"date": date(2024, 12, 30), "member": None, "group": PARENTS, "quantity": 1} | columns
    return pl.concat([table, pl.DataFrame([line] * count, schema=table.schema)])
