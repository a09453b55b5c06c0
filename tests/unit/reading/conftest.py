import pytest

from rnmf import Dataset, InputError


@pytest.fixture(scope="session")
def read():
    """Read CSV text. In it, a slash with a space on each side ends a line."""

    def read(*texts, **fields):
        return Dataset.read([text.replace(" / ", "\n").encode() for text in texts], **fields)

    return read


@pytest.fixture(scope="session")
def cells():
    """List a dataset's non-zero cells by label, with None for missing ones."""

    def cells(dataset):
        found = {}
        parts = zip(dataset.regions, dataset.matrices, dataset.columns, strict=True)
        for region, matrix, columns in parts:
            if not hasattr(matrix, "flags"):
                stored = matrix.tocoo()
                matrix = matrix.toarray() + (float("nan") if dataset.absent == "missing" else 0)
                matrix[stored.coords] = stored.data
            for row, column in zip(*matrix.nonzero(), strict=True):
                key = (dataset.rows[row], columns[column])
                value = float(matrix[row, column])
                found[key if dataset.regions == ("0",) else (region, *key)] = (
                    None if value != value else value
                )
        return found

    return cells


@pytest.fixture(scope="session")
def refusal():
    """Call a reader that must refuse, blaming one field, and give its message."""

    def refusal(field, reader, *sources, **fields):
        with pytest.raises(InputError) as caught:
            reader(*sources, **fields)
        assert list(caught.value.fields) == [field], caught.value
        return str(caught.value)

    return refusal
