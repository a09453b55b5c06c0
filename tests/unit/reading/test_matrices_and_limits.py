import gzip
import io
import zipfile

import numpy as np
import polars as pl
import pytest
import xlsxwriter
from scipy import sparse

from rnmf import Dataset, LimitError
from rnmf.core.writing import member_name, write_csv, write_npz
from rnmf.reading import limits
from rnmf.reading.files.json_text import parse_json


def npz(save=np.savez, *unnamed, **arrays):
    buffer = io.BytesIO()
    save(buffer, *unnamed, **arrays)
    return buffer.getvalue()


@pytest.mark.parametrize(
    "source",
    [
        {"matrices": {"a": [[1, None]], "b": [[3, 0]]}},
        {"matrices": [[[1, None]], [[3, 0]]], "regions": ["a", "b"]},
        b'{"matrices": {"a": [[1, null]], "b": [[3, 0]]}}',
        npz(a=[[1, np.nan]], b=[[3, 0]]),
        npz(counts=[[[1, np.nan]], [[3, 0]]], regions=["a", "b"]),
    ],
    ids=range(5),
)
def test_matrices_in_json_and_npz(source, cells):
    expected = {("a", "0", "0"): 1, ("a", "0", "1"): None, ("b", "0", "0"): 3}
    assert cells(Dataset.read(source)) == expected


def test_scipys_sparse_files_stay_sparse():
    matrix = sparse.coo_array(([2.0], ([5], [7])), shape=(100_000, 100_000))
    assert Dataset.read(npz(sparse.save_npz, matrix)).matrices[0][5, 7] == 2


@pytest.mark.parametrize(
    ("field", "source"),
    [
        ("matrices", {"matrices": [[1, 2], [3]]}),
        ("matrices", {"matrices": [[-1]]}),
        ("matrices", {"matrices": [[[1e308]], [[1e308]]]}),
        ("rows", {"matrices": [[1], [2]], "rows": ["a", "a"]}),
        ("colour", {"matrices": [[1]], "colour": "red"}),
        ("file", npz(a=np.array([{}], dtype=object))),
        ("file", b""),
        ("file", npz(a=[[1]]).replace(b"PK\x01\x02-\x03-", b"PK\x01\x02-\x03\x95")),
        ("file", gzip.compress(b"a,b\n1,2\n")[:-6]),
    ],
    ids=range(9),
)
def test_bad_matrices_and_damaged_files_are_refused(field, source, refusal):
    refusal(field, Dataset.read, source)


def test_json_depth_is_limited_but_brackets_in_text_do_not_count():
    assert parse_json(b'["\\"' + b"[" * 100 + b'"]') == ['"' + "[" * 100]
    for deep in (b"[" * 100_000, b'{"a":1}\n{"a":' + b"[" * 100_000):
        with pytest.raises(LimitError, match="nesting"):
            Dataset.read(deep)


def test_a_file_may_not_unpack_past_the_limit(monkeypatch):
    monkeypatch.setattr(limits, "MAX_UNPACKED_BYTES", 2**21)
    for bomb in (gzip.compress(b"0" * 2**22), npz(np.savez_compressed, a=np.zeros((2**10, 2**10)))):
        with pytest.raises(LimitError, match="unpacked bytes"):
            Dataset.read(bomb)


def test_parquet_lines_are_counted_before_they_are_read(monkeypatch):
    monkeypatch.setattr(limits, "MAX_LINES", 5)
    buffer = io.BytesIO()
    pl.DataFrame({"a": range(6), "b": 1}).write_parquet(buffer)
    with pytest.raises(LimitError, match="lines"):
        Dataset.read(buffer.getvalue())


def test_a_far_off_cell_does_not_make_a_huge_sheet():
    buffer = io.BytesIO()
    with xlsxwriter.Workbook(buffer) as book:
        sheet = book.add_worksheet()
        sheet.write("A1", "a")
        sheet.write("XFD1048576", 1)
    with pytest.raises(LimitError, match="cells in a sheet"):
        Dataset.read(buffer.getvalue())


def test_a_calendar_too_fine_to_hold_is_refused(read):
    with pytest.raises(LimitError):
        read("at / 2024-01-01", time="at", slot="1s", start="1950-01-01", end="2040-01-01")


def test_labels_are_no_formulas_in_a_spreadsheet():
    buffer = io.BytesIO()
    labels = ["=1+1", " @SUM(A1)", "-5", "a-b"]
    write_csv(pl.DataFrame({"+head": pl.Series(labels, dtype=pl.Enum(labels))}), buffer)
    assert buffer.getvalue().decode().splitlines() == ["'+head", "'=1+1", "' @SUM(A1)", "-5", "a-b"]


def test_labels_cannot_leave_their_folder_in_an_npz():
    buffer, labels = io.BytesIO(), ["../x", "..", "a\\b", "a%2Fb", "a/b", "Café 1"]
    write_npz({member_name("basis", label): [1] for label in labels}, buffer)
    names = zipfile.ZipFile(buffer).namelist()
    assert len(set(names)) == len(labels)
    assert all(name.count("/") == 1 and "\\" not in name for name in names)
    assert np.load(io.BytesIO(buffer.getvalue()))["basis/Café 1"] == [1]


@pytest.mark.parametrize("kind", [pl.String, pl.Categorical, pl.Binary])
def test_parquet_text_is_measured_before_it_is_unpacked(kind, monkeypatch):
    monkeypatch.setattr(limits, "MAX_TEXT_BYTES", 10_000)
    buffer = io.BytesIO()
    same = pl.Series(["x" * 1000] * 11).cast(kind)
    pl.DataFrame({"a": same, "b": 1}).write_parquet(buffer)
    with pytest.raises(LimitError, match="unpacked bytes"):
        Dataset.read(buffer.getvalue())
