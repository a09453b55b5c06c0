"""Arrays, frames and graphs in the forms that a notebook has them."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import sparse

import rnmf
from rnmf import Dataset, Graph, InputError

COUNTS = np.arange(12.0).reshape(2, 2, 3)
PATH = [("0", "1", 1.0), ("1", "2", 2.0)]


def test_a_list_of_masked_matrices_keeps_its_masks():
    data = Dataset.of([np.ma.masked_equal(matrix, 7) for matrix in COUNTS])
    assert data.tallies.missing.tolist() == [0, 1]
    assert data.total == COUNTS.sum() - 7


def test_listed_matrices_may_differ_in_width():
    assert Dataset.of([COUNTS[0], COUNTS[1, :, :2]]).widths.tolist() == [3, 2]


@pytest.mark.parametrize("given", [sparse.coo_array(COUNTS), list(map(sparse.csc_matrix, COUNTS))])
def test_sparse_regions_stay_sparse(given):
    assert np.array_equal([matrix.toarray() for matrix in Dataset.of(given).matrices], COUNTS)


@pytest.mark.parametrize("form", [sparse.csr_array, sparse.csc_matrix])
@pytest.mark.parametrize("index", [-1, 3, 2_000_000_000])
def test_a_sparse_matrix_whose_indices_lie_outside_it_is_refused(form, index):
    with pytest.raises(InputError, match="malformed: indices"):
        Dataset.of(form(([1.0, 2.0], [0, index], [0, 1, 2, 2]), shape=(3, 3)))


def test_a_nullable_frames_blanks_are_missing():
    frame = pd.DataFrame({"a": [1, None], "b": [3, 4]}, dtype="Int64")
    assert np.array_equal(Dataset.of(frame).matrices[0], [[1, 3], [np.nan, 4]], equal_nan=True)


@pytest.mark.parametrize("size", [3, 5])
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_a_square_array_is_a_matrix_of_weights(size, form):
    weights = np.zeros((size, size))
    weights[0, 1], weights[1, 2] = 1, 2
    graph = Graph.of(form(weights + weights.T))
    assert graph.triples() == PATH
    assert len(graph.nodes) == size


def test_three_triples_are_not_taken_for_a_matrix():
    graph = Graph.of(np.array([[0, 1, 1], [1, 2, 2], [2, 3, 4]]))
    assert graph.triples() == [*PATH, ("2", "3", 4.0)]


@pytest.mark.parametrize("edges", [{(0, 1): 5.0}, pd.DataFrame({"a": [0], "b": [1]})])
def test_a_dict_or_frame_of_edges_is_refused(edges):
    with pytest.raises(InputError, match=r"Graph\.read"):
        Graph.of(edges)


def purchases():
    """Members whose ids are also positions, but not their own."""
    bought = [[5, 4, 0, 0], [4, 5, 3, 0], [6, 5, 4, 0], [0, 0, 0, 7]]
    return pd.DataFrame(bought, index=[3, 2, 1, 0], columns=["tea", "milk", "scone", "beer"])


def test_a_frame_keeps_its_labels_in_a_fit():
    model = rnmf.fit(purchases(), method="nmf", rank=2)
    assert model.rows == ("3", "2", "1", "0")
    assert model.recommend(3, top=1)["item"].to_list() == ["scone"]


def test_frames_of_regions_are_lined_up_by_label():
    frame = purchases()
    data = Dataset.of({"a": frame, "b": frame.iloc[::-1, ::-1]})
    assert data.columns == (tuple(frame.columns),) * 2
    assert np.array_equal(*data.matrices)
    with pytest.raises(InputError, match="one lacks '0'"):
        Dataset.of([frame, frame.rename(index={0: 9})])


def test_a_pivot_over_times_and_days_is_a_calendar():
    stamps = pd.date_range("2024-01-01", periods=8, freq="6h")
    pivot = pd.crosstab(stamps.time, stamps.normalize())
    data = Dataset.of(pivot)
    assert data.rows == ("00:00", "06:00", "12:00", "18:00")
    assert data.calendar["covered"] == [["2024-01-01", "2024-01-02"]]


def test_a_polars_frame_has_its_row_labels_in_a_first_column_of_text():
    data = Dataset.of(pl.DataFrame({"member": ["ann", "bob"], "tea": [1, None], "milk": [3, 4]}))
    assert (data.rows, data.columns) == (("ann", "bob"), (("tea", "milk"),))
    assert np.array_equal(data.matrices[0], [[1, 3], [np.nan, 4]], equal_nan=True)


@pytest.mark.parametrize("bare", ["data", "totals", "membership"])
def test_an_array_beside_frames_is_joined_by_position(bare):
    data = purchases()
    membership = pd.DataFrame([[1, 0], [1, 0], [1, 0], [0, 1]], data.index, ["old", "young"])
    frames = {"data": data, "totals": 3 * membership.T @ data, "membership": membership}
    mixed = frames | {bare: frames[bare].to_numpy()}
    shuffled = frames | {"membership": membership.iloc[::-1]}
    histories = [
        rnmf.fit(**each, method="nmmf", rank=2).history for each in (frames, mixed, shuffled)
    ]
    assert histories[0] == histories[1] == histories[2]
