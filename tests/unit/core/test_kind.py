"""What a dataset is follows from its labels, for the dataset and its model alike."""

import numpy as np
import pytest

import rnmf
from rnmf import Dataset
from rnmf.core.kind import Kind
from tests.models import HOURS, dates

DAYS = dates(3)


def labelled(rows, columns, regions=1):
    return Dataset.of(np.ones((regions, len(rows), len(columns))), rows=rows, columns=columns)


@pytest.mark.parametrize(
    ("rows", "columns", "regions", "kind"),
    [
        (["07:30", "08:00"], DAYS, 1, Kind.CALENDAR),
        (HOURS, DAYS, 2, Kind.CALENDAR),
        (["ann", "bob"], ["20240101", "20240102"], 1, Kind.MEMBERS_BY_ITEMS),
        (range(501), ["tea", "milk"], 1, Kind.MEMBERS_BY_ITEMS),
        (["ann", "bob"], ["tea", "milk"], 2, Kind.MATRIX),
        (range(24), range(3), 1, Kind.MATRIX),
        (HOURS, range(3), 1, Kind.MATRIX),
        (["north", "south"], DAYS, 1, Kind.MATRIX),
        (HOURS, ["2024-02-30"], 1, Kind.MATRIX),
        (["Mon", "Tue"], DAYS, 1, Kind.MATRIX),
    ],
)
def test_a_dataset_and_its_saved_model_are_of_one_kind(rows, columns, regions, kind, tmp_path):
    data = labelled(rows, columns, regions)
    rnmf.fit(data, rank=1, max_iter=1).save(tmp_path / "model")
    assert data.kind is rnmf.Model.load(tmp_path / "model").kind is kind


@pytest.mark.parametrize(
    "fields",
    [
        {"slot": "30min"},
        {"slot": "1d"},
        {"slot": "1h", "day_start": "06:00"},
        {"slot": "6h", "period": "week"},
        {"slot": "1d", "period": "week"},
        {"slot": "1d", "period": "year"},
    ],
)
def test_labels_alone_give_the_calendar_that_the_reader_folded(fields):
    lines = [{"at": f"{day} 12:00"} for day in dates(14)]
    read = Dataset.read(lines, time="at", **fields)
    inferred = labelled(read.rows, read.columns[0]).calendar
    for fact in ("slot_seconds", "period", "day_start"):
        assert inferred[fact] == read.calendar[fact]
    assert inferred["covered"][0][0] == read.calendar["covered"][0][0]


def test_opening_hours_and_scattered_days_are_a_calendar_too():
    calendar = labelled(["6:00", "6:10", "23:50"], ["2024-01-05", *DAYS]).calendar
    assert (calendar["slot_seconds"], calendar["day_start"]) == (600, "00:00")
    assert calendar["covered"] == [["2024-01-01", "2024-01-03"], ["2024-01-05", "2024-01-05"]]


@pytest.mark.parametrize("side", ["totals", "membership"])
def test_either_side_of_nmmf_makes_numbered_rows_members(side):
    data = np.random.default_rng(0).poisson(3, (6, 6)) + 1.0
    sides = {"totals": np.ones((2, 6)), "membership": np.eye(2).repeat(3, axis=0)}
    model = rnmf.fit(data, method="nmmf", rank=2, max_iter=2, **{side: sides[side]})
    assert model.kind is Kind.MATRIX
    assert model.rows_are_members
    assert model.project(data).axis == "rows"
