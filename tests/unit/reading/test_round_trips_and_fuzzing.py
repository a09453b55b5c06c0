"""Seeded property tests. FUZZ_EXAMPLES sets how many examples each one tries."""

import csv
import gzip
import io
import json
import os
from collections import Counter
from contextlib import suppress
from datetime import datetime

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy import sparse

from rnmf import Dataset, Graph, InputError

seeded = settings(
    max_examples=int(os.environ.get("FUZZ_EXAMPLES", "50")),
    derandomize=True,
    database=None,
    deadline=None,
)
LABELS = st.text("a07é=-'\",; \n", min_size=1, max_size=4).filter(lambda text: text == text.strip())
VALUES = st.sampled_from([0.0, 0.0, 0.0, np.nan, 1.234]) | st.floats(0, 1e15)


@st.composite
def datasets(draw):
    regions, rows, columns = (
        draw(st.lists(LABELS, min_size=1, max_size=4, unique=True)) for _ in "123"
    )
    array = draw(arrays(np.float64, (len(regions), len(rows), len(columns)), elements=VALUES))
    matrices = map(sparse.csr_array, array) if draw(st.booleans()) else array
    absent = draw(st.sampled_from(["zero", "missing"]))
    data = dict(zip(regions, matrices, strict=True))
    return Dataset.of(data, rows=rows, columns=columns, absent=absent)


def downloaded(dataset, format):
    buffer = io.BytesIO()
    dataset.write(buffer, format)
    return buffer.getvalue()


@seeded
@given(datasets(), st.sampled_from(["csv", "parquet", "npz"]))
def test_a_download_reads_back_the_same(cells, dataset, format):
    again = Dataset.read(downloaded(dataset, format))
    assert (again.regions, again.rows, again.columns) == (
        dataset.regions,
        dataset.rows,
        dataset.columns,
    )
    assert cells(again) == cells(dataset)


def test_regions_with_different_columns_read_back(cells):
    dataset = Dataset.of({"a": [[1, 0]], "b": [[0, 2, np.nan]]})
    again = Dataset.read(downloaded(dataset, "npz"))
    assert (again.columns, cells(again)) == (dataset.columns, cells(dataset))
    assert cells(Dataset.read(downloaded(dataset, "csv"))) == cells(dataset) | {
        ("a", "0", "2"): None
    }


@seeded
@given(
    st.lists(
        st.tuples(
            LABELS.filter(lambda text: text not in ("-", "--")),
            st.datetimes(datetime(2024, 3, 8), datetime(2024, 3, 14)),
            st.integers(1, 10**7),
        ),
        min_size=1,
        max_size=8,
    ),
    st.sampled_from(",;\t|"),
    st.sampled_from(["%Y-%m-%dT%H:%M:%S", "%d/%m/%Y %H:%M", "%m/%d/%y %I:%M %p", "%d %b %Y %H:%M"]),
    st.sampled_from([",.", ".,", " ,"]),
    st.sampled_from([0, 1, 2, 3]),
)
def test_any_dialect_is_read_right_or_called_ambiguous(
    cells, lines, separator, pattern, marks, places
):
    text, expected = io.StringIO(), Counter()
    writer = csv.writer(text, delimiter=separator)
    writer.writerows([["Counts"], [], ["Zone", "At", "N"]])
    for zone, stamp, count in lines:
        number = f"{count / 10**places:,.{places}f}".translate(str.maketrans(",.", marks))
        writer.writerow([zone, f"{stamp:{pattern}}", number])
        expected[zone, f"{stamp:%H}:00", f"{stamp:%F}"] += count / 10**places
    fields = {"region": "zone", "time": "at", "value": "n", "slot": "1h", "absent": "zero"}
    if separator == "," and marks == ".,":  # Such a file cannot be told from a plain one.
        fields["decimal"] = ","
    try:
        dataset = Dataset.read(text.getvalue().encode(), **fields)
    except InputError as error:
        unclear = set(error.fields)
    else:
        unclear = set()
        assert sorted(cells(dataset).values()) == pytest.approx(sorted(expected.values()))
        assert {key[-2:] for key in cells(dataset)} == {key[1:] for key in expected}
    assert unclear <= {"decimal", "date_order"}


def saved(write):
    buffer = io.BytesIO()
    write(buffer)
    return buffer.getvalue()


LONG = b'zone,day,hour,n\na,2024-03-10,2,1.5\n"b",13/03/2024,7:30 pm,3\na,2024-03-11,23,\n'
FRAME = pl.read_csv(LONG)
BY_TIME = {"time": ["day", "hour"], "slot": "1h", "absent": "zero", "timezone": "America/New_York"}
BY_ZONE = BY_TIME | {"region": "zone", "value": "n"}
SQUARE = {"type": "Polygon", "coordinates": [[[0, 0], [1, 0], [1, 1], [0, 0]]]}
MAP = {
    "type": "FeatureCollection",
    "features": [{"properties": {"id": n}, "geometry": SQUARE} for n in (1, 2)],
}
SPARSE = Dataset.of(sparse.csr_array(np.eye(4)))
SAMPLES = {
    "long": (Dataset.read, LONG, BY_ZONE),
    "wide": (Dataset.read, LONG, BY_TIME | {"layout": "wide", "ignore": "zone"}),
    "gzip": (Dataset.read, gzip.compress(LONG, mtime=0), BY_ZONE),
    "jsonl": (Dataset.read, saved(FRAME.write_ndjson), BY_ZONE),
    "parquet": (Dataset.read, saved(FRAME.write_parquet), BY_ZONE),
    "xlsx": (Dataset.read, saved(FRAME.write_excel), BY_ZONE),
    "npz": (Dataset.read, downloaded(SPARSE, "npz"), {}),
    "till": (
        Dataset.read_till,
        b"a,b,g\n1,x,u\n,x,u\n2,y,v\n",
        {"row": "a", "column": "b", "group": "g"},
    ),
    "edges": (Graph.read, b"source,target,weight\na,b,1\nb,c,2\n", {}),
    "pairs": (Graph.read, b"1,2\n2,3\n3,4\n", {}),
    "adjacency": (Graph.read, b",a,b,c\na,0,1,0\nb,1,0,2\nc,0,2,0\n", {}),
    "points": (Graph.read, b"id,lon,lat\na,1,2\nb,2,3\nc,3,1\n", {}),
    "geojson": (Graph.read, json.dumps(MAP).encode(), {}),
}
SPLINTERS = st.binary(max_size=2) | st.text(',;"\n\t -:/.019e[]{}', max_size=3).map(str.encode)


def is_sound(result):
    """Whatever is accepted must be storable, and account for its lines."""
    result = result[0] if isinstance(result, tuple) else result
    json.dumps(result.about, allow_nan=False)
    if isinstance(result, Graph):
        return (result.weights > 0).all()
    return result.total >= 0 and result.report["lines_kept"] >= 0


@pytest.mark.parametrize("name", SAMPLES)
@seeded
@given(
    st.lists(st.tuples(st.integers(0, 9999), st.integers(0, 4), SPLINTERS), min_size=1, max_size=4)
)
def test_a_damaged_file_is_read_or_refused(name, edits):
    reader, content, fields = SAMPLES[name]
    for place, length, splinter in edits:
        at = place % (len(content) + 1)
        content = content[:at] + splinter + content[at + length :]
    with suppress(InputError):
        assert is_sound(reader(content, **fields))


KEYS = st.sampled_from(
    [
        "matrices",
        "regions",
        "rows",
        "lines",
        "edges",
        "nodes",
        "source",
        "type",
        "features",
        "geometry",
    ]
)
DOCUMENTS = st.recursive(
    st.none()
    | st.booleans()
    | st.integers()
    | st.floats()
    | st.sampled_from(["a", "1", "Feature"]),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(KEYS, inner, max_size=2),
    max_leaves=8,
)


@seeded
@given(st.dictionaries(KEYS, DOCUMENTS, max_size=2), st.sampled_from([Dataset.read, Graph.read]))
def test_any_json_is_read_or_refused(document, reader):
    with suppress(InputError):
        assert is_sound(reader(document))


PIECES = [
    "n",
    " in ",
    " between ",
    " and ",
    ">",
    "=",
    '"',
    ",",
    "(",
    ")",
    "%",
    "Y",
    "1",
    "24",
    "2024",
]
PIECES += ["-", "/", ":", ".", " ", "T", "Z", "+", "pm", "Mar", "e", "h", "*", "[", "\0", "0"]


@seeded
@given(
    st.lists(st.sampled_from(PIECES), max_size=9).map("".join),
    st.sampled_from(
        ["day", "hour", "n", "filter", "time_format", "slot", "missing_values", "timezone"]
    ),
)
def test_any_cell_or_field_is_read_or_refused(text, where):
    line, fields = {"zone": "a", "day": "2024-03-10", "hour": "2", "n": "1"}, dict(BY_ZONE)
    (line if where in line else fields)[where] = text
    with suppress(InputError):
        assert is_sound(Dataset.read([line], **fields))
