import numpy as np
import pytest
from scipy import sparse

from rnmf import Dataset, InputError, LimitError
from rnmf.evaluation.holdout import split
from rnmf.evaluation.validation import check_validation, validation_cells
from rnmf.params import Holdout

KINDS = ["cells", "nonzero", "columns"]


def counts(shape=(3, 12, 40)):
    rng = np.random.default_rng(5)
    return np.where(rng.random(shape) < 0.05, np.nan, rng.poisson(0.8, shape))


def split_region(data, index=0, **holdout):
    return split(data, index, data.matrices[index], Holdout(**holdout))


def huge(absent="zero"):
    rng = np.random.default_rng(0)
    cells = (np.arange(1.0, 1001), tuple(rng.integers(100_000, size=(2, 1000))))
    return Dataset.of(sparse.csr_array(cells, shape=(100_000, 100_000)), absent=absent)


def test_each_region_hides_its_slice_of_one_seeded_mask():
    values = counts()
    mask = np.random.default_rng(7).random(values.shape) < 0.2
    for index, matrix in enumerate(values):
        training, held = split_region(Dataset.of(values), index, share=0.2, seed=7)
        hidden = mask[index] & ~np.isnan(matrix)
        np.testing.assert_array_equal(training, np.where(hidden, np.nan, matrix))
        np.testing.assert_array_equal((held.rows, held.columns), np.nonzero(hidden))
        np.testing.assert_array_equal(held.values, matrix[hidden])
    np.testing.assert_array_equal(values, counts())


@pytest.mark.parametrize("kind", KINDS)
def test_sparse_data_is_split_like_dense_data_even_a_second_time(kind):
    dense = Dataset.of(counts())
    thin = Dataset.of(dict(enumerate(map(sparse.csr_array, counts()))))
    full, stored = dense.matrices[2], thin.matrices[2]
    for seed in (1, 2):
        full, held = split(dense, 2, full, Holdout(kind=kind, share=0.2, seed=seed))
        stored, same = split(thin, 2, stored, Holdout(kind=kind, share=0.2, seed=seed))
        assert stored.has_canonical_format
        np.testing.assert_array_equal(stored.toarray(), full)
        assert len(held.values) > 20
        assert not np.isnan(held.values).any()
        np.testing.assert_equal(vars(same), vars(held))


def test_the_non_zero_kind_hides_no_zero_and_the_column_kind_whole_columns():
    data = Dataset.of(counts())
    assert split_region(data, kind="nonzero", share=0.3)[1].values.min() == 1
    training, held = split_region(data, kind="columns", share=0.3)
    assert set(held.columns) == set(np.flatnonzero(np.isnan(training).all(axis=0)))


@pytest.mark.parametrize("form", [np.array, sparse.csr_array])
def test_a_hidden_purchase_looks_like_one_that_was_never_made(form):
    training, held = split_region(Dataset.of(form(np.eye(60))), kind="nonzero", share=0.3)
    expected = np.eye(60)
    expected[held.rows, held.columns] = 0
    assert len(held.values) > 10
    np.testing.assert_array_equal(sparse.csr_array(training).toarray(), expected)


@pytest.mark.parametrize("kind", KINDS)
def test_where_absent_means_missing_hidden_entries_are_dropped(kind):
    for data in (Dataset.of(sparse.csr_array(np.eye(60)), absent="missing"), huge("missing")):
        training, held = split_region(data, kind=kind, share=0.3)
        assert training.nnz + len(held.values) == data.matrices[0].nnz
        assert training.sum() + held.values.sum() == data.tallies.total[0]
        assert held.values.min() > 0


def test_a_huge_matrix_hides_a_small_sample_that_stands_for_its_share_of_zeros():
    training, held = split_region(huge(), share=0.1)
    assert training.nnz < 12_000
    assert np.isnan(training[held.rows, held.columns]).all()
    assert 70 < np.count_nonzero(held.values) < 130
    assert held.zero_weight * (held.values == 0).sum() == pytest.approx(0.1 * 1e10, rel=1e-6)
    with pytest.raises(LimitError, match="whole columns"):
        split_region(huge(), kind="columns")


def test_a_hidden_value_changes_neither_the_training_cells_nor_the_floor():
    values = counts()
    training, held = split_region(Dataset.of(values))
    values[0, held.rows[0], held.columns[0]] = 1e6
    again, changed = split_region(Dataset.of(values))
    np.testing.assert_array_equal(again, training)
    assert changed.floor == held.floor


@pytest.mark.parametrize("form", [np.array, sparse.csr_array])
def test_validation_cells_are_joined_by_label(form):
    data = Dataset.of(np.ones((2, 2, 3)), regions=["b", "a"], rows=["x", "y"], columns="pqr")
    later = form(np.array([[1.0, 2, 0], [4, 5, 6], [np.nan, 8, 9]]))
    validation = Dataset.of({"a": later}, rows=["y", "new", "x"], columns="rzp")
    held = validation_cells(data, 1, data.matrices[1], validation)
    assert list(zip(held.rows, held.columns, held.values, strict=True)) == [
        (0, 0, 9),
        (1, 0, 0),
        (1, 2, 1),
    ]
    assert len(validation_cells(data, 0, data.matrices[0], validation).values) == 0
    assert "'new'" in check_validation(data, validation)[0]


def test_a_huge_validation_set_is_scored_on_its_entries_and_a_sample_of_zeros():
    data = huge()
    held = validation_cells(data, 0, data.matrices[0], data)
    assert held.values.sum() == data.tallies.total[0]
    assert len(held.values) < 12_000
    assert held.zero_weight * (held.values == 0).sum() == pytest.approx(1e10, rel=1e-6)


def test_a_validation_set_with_other_labels_is_refused():
    data = Dataset.of(np.ones((2, 2)), columns=["mon", "tue"])
    with pytest.raises(InputError, match="shares no columns"):
        check_validation(data, Dataset.of(np.ones((2, 2)), columns=["wed", "thu"]))
