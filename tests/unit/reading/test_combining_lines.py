import numpy as np
import polars as pl
import pytest
from scipy import sparse

from rnmf import Dataset

TILL = {"row": "who", "column": "what", "value": "n"}


@pytest.mark.parametrize(("rule", "value"), [("sum", 8), ("mean", 4), ("max", 6), ("any", 1)])
def test_a_cell_is_missing_only_if_all_its_lines_are_blank(rule, value, read, cells):
    dataset = read("who,what,n / a,x,2 / a,x, / a,x,6 / a,y,NA", aggregate=rule, **TILL)
    assert cells(dataset) == {("a", "x"): value, ("a", "y"): None}


def test_markers_mean_missing(read, cells):
    dataset = read("who,what,n / a,x,-999.0 / a,y,? / a,z,1", missing_values=["-999", "?"], **TILL)
    assert cells(dataset) == {("a", "x"): None, ("a", "y"): None, ("a", "z"): 1}


@pytest.mark.parametrize(
    ("rule", "expected", "left_out"),
    [("net", {("a", "x"): 3}, 0), ("clip", {("a", "x"): 5}, 0), ("drop", {("a", "x"): 5}, 2)],
)
def test_returns_are_refused_by_line_unless_a_rule_is_given(
    rule, expected, left_out, read, cells, refusal
):
    text = "who,what,n / a,x,5 / a,x,-2 / a,y,-1"
    assert "line 3, n: '-2'; the file line 4" in refusal("negative", read, text, **TILL)
    dataset = read(text, negative=rule, **TILL)
    assert (cells(dataset), dataset.report["lines_left_out"]) == (expected, left_out)


@pytest.mark.parametrize(
    ("line_filter", "rows"),
    [
        ("who in a, c", "ac"),
        ("who not in a", "bc"),
        ("n between 2 and 3", "bc"),
        ("time in store > 5", "a"),
        ("WHO = b", "b"),
    ],
)
def test_filters(line_filter, rows, read):
    text = "who,what,n,time in store / a,x,1,9 / b,x,2,1 / c,x,3,"
    dataset = read(text, filter=line_filter, **TILL)
    assert (dataset.rows, dataset.report["lines_kept"]) == (tuple(rows), len(rows))


def test_a_filter_comes_before_the_checks_of_values(read):
    assert read("who,what,n / a,x,1 / void,x,oops", filter="who not in void", **TILL).total == 1


def test_minimums_hold_together(read):
    text = "who,what,n / a,x,3 / b,x,1 / b,y,1 / c,x,2"
    dataset = read(text, min_row_total=2, min_column_total=2, **TILL)
    assert (dataset.rows, dataset.columns[0]) == (("a", "c"), ("x",))
    assert (dataset.report["lines_kept"], dataset.report["lines_left_out"]) == (2, 2)


def test_a_lookup_names_or_rolls_up_an_axis(read, cells, refusal):
    text = "who,what,n / a,1,2 / a,2,3 / a,9,4"
    products = pl.DataFrame({"id": [1, 2], "name": ["Milk", "Brie"], "aisle": ["Dairy"] * 2})
    named = read(text, column_lookup=products, **TILL)
    assert named.about["names"] == {"column": {"1": "Milk", "2": "Brie"}}
    rolled = read(text, column_lookup=products, column_rollup="aisle", **TILL)
    assert cells(rolled) == {("a", "Dairy"): 5}
    assert "what: '9'" in rolled.report["left_out"][0]["examples"][0]
    refusal("column_lookup", read, text, column_lookup=products, column_key="aisle", **TILL)


def test_groups_are_formed_from_several_columns(read):
    dataset = read("who,age,kids / a,30s,yes / b,30s, / c,,", row="who", column=["age", "kids"])
    assert (dataset.rows, dataset.columns[0]) == (("a", "b"), ("30s | ", "30s | yes"))


def test_two_columns_are_a_membership_table(read, cells):
    assert cells(read("member,group / a,g / b,h")) == {("a", "g"): 1, ("b", "h"): 1}


def test_repeated_lines_are_not_dropped_as_if_they_were_memberships(read, refusal):
    assert "give time and slot" in refusal("row", read, "at,z / 2024-01-01,4 / 2024-01-01,4")


def test_a_till_export_splits_into_the_inputs_of_mixed(cells):
    export = b"who,what,age\na,x,young\na,x,young\nb,y,old\n,x,old\n,x,old\n,z,old\n,x,\n"
    till = Dataset.read_till(export, row="who", column="what", group="age")
    assert cells(till.data) == {("a", "x"): 2, ("b", "y"): 1}
    assert cells(till.totals) == {("old", "x"): 2, ("old", "z"): 1, ("(no group)", "x"): 1}
    assert cells(till.membership) == {("a", "young"): 1, ("b", "old"): 1}
    assert till.totals.columns == till.data.columns
    assert (till.data.report["lines_read"], till.data.report["lines_left_out"]) == (7, 0)


WIDE = "day,year,North,South,East,All / 2024-01-01,2024,1,,4,5 / 2024-01-03,2024,2,3,5,10"
BY_DAY = {"layout": "wide", "time": "day", "slot": "1d"}


def test_wide_columns_are_chosen_by_name_or_glob(read, cells):
    dataset = read(WIDE, include=["*th", "all"], ignore="A*", **BY_DAY)
    assert {key: value for key, value in cells(dataset).items() if value} == {
        ("North", "00:00", "2024-01-01"): 1,
        ("North", "00:00", "2024-01-03"): 2,
        ("South", "00:00", "2024-01-03"): 3,
    }
    assert dataset.missing_cells == 3


def test_wide_columns_that_are_no_regions_are_pointed_out(read):
    assert "constant: 'South', 'year'" in " ".join(read(WIDE, **BY_DAY).report["warnings"])
    warnings = read(WIDE, ignore="year", **BY_DAY).report["warnings"]
    assert "totals and were not read: 'All'" in " ".join(warnings)


def test_a_column_without_a_header_is_named_by_the_empty_text(read):
    assert read(",a,b / 2024-01-01,1,2", layout="wide", time="", slot="1d").regions == ("a", "b")


def test_a_grid_is_one_matrix_in_its_own_order(read):
    dataset = read("who,tea,milk / bo,1,2 / ann,3,4", layout="wide", row="who")
    assert (dataset.rows, dataset.columns[0]) == (("bo", "ann"), ("tea", "milk"))
    assert dataset.matrices[0].tolist() == [[1, 2], [3, 4]]


def test_repeated_keys_are_pointed_out_but_finer_stamps_are_not(read):
    text, fields = "at,n / 2024-01-01 00:00,1 / 2024-01-01 00:30,1", {"time": "at", "value": "n"}
    assert not read(text, slot="1d", **fields).report["warnings"]
    (warning,) = read(text + " / 2024-01-01 00:30,1", slot="1d", **fields).report["warnings"]
    assert "1 lines of the file repeat the keys" in warning


def test_a_label_with_nearly_all_the_total_is_pointed_out(read):
    text = "who,what,n / a,fuel,9999 / " + " / ".join(f"a,p{n},1" for n in range(20))
    assert "'fuel'" in read(text, **TILL).report["warnings"][0]


@pytest.mark.parametrize("absent", ["zero", "missing"])
def test_huge_and_nearly_empty_data_stays_sparse(absent):
    frame = pl.DataFrame({"who": range(100_000), "what": range(100_000), "n": 1})
    dataset = Dataset.read(frame, absent=absent, **TILL)
    assert sparse.issparse(dataset.matrices[0])
    assert (dataset.cell_count, dataset.matrices[0].nnz) == (10**10, 100_000)
    assert dataset.missing_cells == (10**10 - 100_000) * (absent == "missing")


@pytest.mark.parametrize(
    ("value", "kind"), [(3, np.float32), (0.1, np.float64), (2**24 + 1, np.float64)]
)
def test_values_are_narrowed_only_where_that_is_exact(value, kind, read):
    (matrix,) = read(f"who,what,n / a,x,{value}", **TILL).matrices
    assert (matrix.dtype, matrix.item()) == (kind, value)


def test_a_total_is_pointed_out_beside_a_constant_column(read):
    assert "'All' equals the sum" in " ".join(
        read(WIDE.replace(",1,,4,", ",1,0,4,"), **BY_DAY).report["warnings"]
    )


@pytest.mark.parametrize("index", ["Unnamed: 0", "__index_level_0__"])
def test_the_index_that_pandas_saved_is_no_region(index, read):
    assert read(f"{index},day,a / 7,2024-01-01,1", **BY_DAY).regions == ("a",)


def test_a_membership_table_with_no_header_does_not_lose_its_first_line(read, refusal):
    refusal("header_line", read, "a,g / b,h / c,g")
    assert read("a,2 / b,1 / c,2", header_line=0).rows == ("a", "b", "c")
