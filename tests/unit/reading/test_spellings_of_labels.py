import io

import polars as pl
import pytest

from rnmf import Dataset, Graph

PAIRS = {"row": "a", "column": "b"}
WIDE = {"layout": "wide", "time": "day", "slot": "1d"}


@pytest.mark.parametrize(
    ("usual", "other"),
    [
        ("Café Nord", "Cafe\u0301\xa0Nord"),
        ("Gare du Midi", "GARE  DU MIDI"),
        ("Milk", "milk"),
        ("4", "4.0"),
    ],
)
def test_a_label_takes_its_most_frequent_spelling(usual, other, read, cells):
    dataset = read(f"a,b / {other},x / {usual},x / {usual},x", **PAIRS)
    assert cells(dataset) == {(usual, "x"): 3}
    assert f"{other!r} were read as other spellings of {usual!r}" in dataset.report["warnings"][0]


@pytest.mark.parametrize("codes", [("aBcd7", "abCd7"), ("1A", "1a"), ("007", "7")])
def test_codes_are_kept_apart_and_pointed_out(codes, read):
    dataset = read("a,b / {},x / {},x".format(*codes), **PAIRS)
    assert dataset.rows == codes
    assert "kept apart: {!r}, {!r}".format(*codes) in dataset.report["warnings"][0]


def test_a_barcode_that_a_spreadsheet_rounded_is_pointed_out(read):
    assert "rounded columns" in read("a,b / x,4.00638E+12", **PAIRS).report["warnings"][0]


def test_a_night_resent_in_another_letter_case_is_not_doubled(read, refusal):
    night = "day,North,s1 / 2024-01-01,1,2"
    stored = read(night, **WIDE)
    refusal("overlap", read, night.upper(), extend=stored)
    refusal("overlap", read, night, night.upper(), **WIDE)
    assert read("DAY,NORTH,S1 / 2024-01-02,1,2", extend=stored).regions == ("North", "s1")
    refusal("overlap", read, "a,b / Ann,Milk", "a,b / ANN,MILK", **PAIRS)


def test_a_lookup_finds_other_spellings(read, cells):
    aisles = pl.DataFrame({"b": ["Milk", "Brie", "Feta"], "aisle": ["Dairy", "DAIRY", "Dairy"]})
    dataset = read("a,b / x,MILK / x,Brie", column_lookup=aisles, column_rollup="aisle", **PAIRS)
    assert cells(dataset) == {("x", "Dairy"): 2}


def test_an_edge_list_has_one_node_for_each_name():
    graph = Graph.read(b"source,target\nHarbour,Mill\nFort,HARBOUR\nHarbour,Quay\n")
    assert sorted(graph.nodes) == ["Fort", "Harbour", "Mill", "Quay"]


def test_a_download_keeps_labels_that_differ_only_in_spelling():
    buffer = io.BytesIO()
    Dataset.of([[1], [2]], rows=["north", "North"]).write(buffer, "csv")
    assert Dataset.read(buffer.getvalue()).rows == ("north", "North")


@pytest.mark.parametrize(
    ("cell", "line_filter"),
    [
        ("0.00", "v != 0"),
        ("2,50", "v not in 2.5"),
        ("VOID", "v != void"),
        ("a, b", "v not in ('a, b', 'c')"),
        ("O'Hare", 'v not in O\'Hare, "d"'),
    ],
)
def test_a_filter_finds_other_spellings(cell, line_filter, read):
    assert read(f"a;b;v / x;y;{cell} / z;y;10", filter=line_filter, **PAIRS).rows == ("z",)
