"""Arrays, frames and graphs in the forms that a notebook has them."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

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
