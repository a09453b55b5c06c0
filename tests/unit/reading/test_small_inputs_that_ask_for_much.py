"""Each input is small, and once took gigabytes. They are read in a process with a cap on memory."""

import gzip
import io
import json
import subprocess
import sys
import zipfile
from datetime import datetime

import polars as pl
import pytest
import xlsxwriter
import xlwt

CAP = 2 * 2**30
REMARK = "x" * 30_000
TRIPS = {"region": "zone", "time": "at", "slot": "1min"}

READER = f"""
import json, resource, sys
resource.setrlimit(resource.RLIMIT_DATA, ({CAP}, {CAP}))
import rnmf
for request in sys.stdin:
    path, fields = json.loads(request)
    try:
        if fields.pop("graph", None):
            print(len(rnmf.Graph.read(path).edges), flush=True)
            continue
        if earlier := fields.pop("extend", None):
            fields["extend"] = rnmf.Dataset.read(earlier, **{TRIPS})
        print(json.dumps(rnmf.Dataset.read(path, **fields).total), flush=True)
    except rnmf.InputError as error:
        print(json.dumps(str(error)), flush=True)
"""

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the cap is Linux's")


@pytest.fixture(scope="module")
def capped(tmp_path_factory):
    """Read bytes under the cap, and give the total or the refusal."""
    folder = tmp_path_factory.mktemp("capped")
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    # Each thread's stack and arena count against the cap.
    threads = dict.fromkeys(("POLARS_MAX_THREADS", "OPENBLAS_NUM_THREADS"), "2")
    with subprocess.Popen([sys.executable, "-c", READER], env=threads, **pipes) as reader:

        def capped(content, extend=None, **fields):
            (folder / "file").write_bytes(content)
            if extend:
                (folder / "earlier").write_bytes(extend)
                fields["extend"] = str(folder / "earlier")
            print(json.dumps([str(folder / "file"), fields]), file=reader.stdin, flush=True)
            return json.loads(reader.stdout.readline())

        yield capped


def night(day):
    lines = (f"{at % 260},{day} {at % 24:02}:{at % 60:02}\n" for at in range(3000))
    return ("zone,at\n" + "".join(lines)).encode()


def test_a_night_dated_2099(capped):
    stored, late = night("2024-01-01"), night("2099-01-01")
    assert "2099-01-01" in capped(late, stored)
    meant = {"start": "2099-01-01", "end": "2099-01-01"}
    assert "days that no file covers" in capped(late, stored, **meant)
    assert capped(late, stored, window=7, **meant) == 3000


def test_a_long_remark_filled_down_a_workbook(capped):
    first = io.BytesIO()
    with xlsxwriter.Workbook(first) as book:
        sheet = book.add_worksheet()
        sheet.write_row(0, 0, ["zone", "at", "remark"])
        sheet.write_row(1, 0, ["A", "2024-01-01 08:00", REMARK])
    filled = io.BytesIO()
    with zipfile.ZipFile(first) as old, zipfile.ZipFile(filled, "w", zipfile.ZIP_DEFLATED) as new:
        for name in old.namelist():
            part = old.read(name).decode()
            if name.endswith("sheet1.xml"):
                row = part[part.index('<row r="2"') : part.index("</sheetData>")]
                rows = (row.replace('2"', f'{at}"') for at in range(2, 100_002))
                part = part.replace(row, "".join(rows))
            new.writestr(name, part)
    assert capped(filled.getvalue(), **TRIPS) == 100_000
    assert "'remark'" in capped(filled.getvalue(), row="zone", column="remark")


def test_a_long_remark_filled_down_an_old_workbook(capped):
    book, file = xlwt.Workbook(), io.BytesIO()
    sheet = book.add_sheet("trips")
    for at, row in enumerate([["zone", "at"] + ["remark"] * 4] + [None] * 20_000):
        for column, cell in enumerate(row or ["A", "2024-01-01 08:00"] + [REMARK] * 4):
            sheet.write(at, column, cell)
    book.save(file)
    assert capped(file.getvalue(), **TRIPS) == 20_000


def test_an_id_of_each_line_as_the_region(capped):
    line = pl.int_range(600_000)
    at = datetime(2024, 1, 1) + pl.duration(seconds=4 * line)
    trips = pl.select(zone=line + 10**9, at=at).write_csv().encode()
    assert "probably an id of each line" in capped(trips, **TRIPS)


@pytest.mark.parametrize("value", [b"0.0,", b"[],", b"{},", b'"ab",'])
def test_packed_json_of_many_values(capped, value):
    # Gzip members may follow each other, which saves packing all of it.
    middle = gzip.compress(value * (2**20 // len(value))) * 120
    packed = gzip.compress(b'{"matrices": [[') + middle + gzip.compress(b"0]]}")
    assert "too many values" in capped(packed)


def test_slightly_too_many_edges(capped):
    line = pl.int_range(5_010_000)
    edges = pl.select(source=line // 10, target=line // 10 + line % 10 + 1).write_csv().encode()
    assert "too many edges" in capped(edges, graph=True)


def test_a_parquet_file_of_one_line_many_times(capped):
    file = io.BytesIO()
    pl.select(zone=pl.repeat(True, 30_000_000), at=True).write_parquet(file)
    assert "too many lines" in capped(file.getvalue(), row="zone", column="at")


def test_a_long_remark_in_each_line_of_a_parquet_file(capped):
    remark = pl.lit(REMARK).cast(pl.Categorical)
    lines = pl.select(zone=pl.int_range(100_000) % 5, at=datetime(2024, 1, 1), n=1, status=remark)
    lines.write_parquet(file := io.BytesIO())
    assert capped(file.getvalue(), **TRIPS, value="n", absent="zero") == 100_000


def test_a_wide_header_over_many_short_lines(capped):
    header = ",".join(["at", *map(str, range(20_000))])
    table = (header + "\n2024-01-01" * 50_000).encode()
    assert "too many lines" in capped(table, layout="wide", time="at", slot="1h")


def test_packed_spatial_weights(capped):
    packed = gzip.compress(b"4\n") + gzip.compress(b"1 0\n" * 2**18) * 50
    assert "too many words" in capped(packed, graph=True)
