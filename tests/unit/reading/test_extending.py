import io

import numpy as np
import pytest

from rnmf import Dataset
from rnmf.reading.datasets.reader import read_like

FIELDS = {"region": "z", "time": "at", "slot": "6h"}
MONDAY = "z,at / a,2024-01-01 01:00 / a,2024-01-01 07:00 / a,2024-01-01 13:00 / b,2024-01-01 07:00"
TUESDAY = "z,at / a,2024-01-02 01:00 / c,2024-01-02 19:00"


@pytest.mark.parametrize("period", ["day", "week", "year"])
def test_files_and_extensions_give_what_one_file_gives(period, read, cells):
    fields = FIELDS | {"period": period}
    whole = cells(read(MONDAY + TUESDAY.removeprefix("z,at"), **fields))
    assert cells(read(TUESDAY, MONDAY, **fields)) == whole
    assert cells(read(TUESDAY, extend=read(MONDAY, **fields))) == whole


def test_days_that_no_file_covers_are_missing(read):
    assert read(MONDAY, "z,at / a,2024-01-03 01:00", **FIELDS).missing_cells == 2 * 4


def test_a_resent_night_is_never_doubled_unasked(read, refusal):
    stored = read(MONDAY, **FIELDS)
    assert "4 cells" in refusal("overlap", read, MONDAY, extend=stored)
    refusal("overlap", read, MONDAY, MONDAY, **FIELDS)
    assert read(MONDAY, extend=stored, overlap="replace").total == 4
    added = read(MONDAY, extend=stored, overlap="add")
    assert added.total == 8
    refusal("overlap", read, MONDAY, extend=added)


def test_a_correction_replaces_only_its_own_regions_and_hours(read, cells):
    correction = "z,at / a,2024-01-01 07:00 / a,2024-01-01 19:00"
    dataset = read(correction, extend=read(MONDAY, **FIELDS), overlap="replace")
    assert [key[:2] for key in cells(dataset)] == [
        ("a", "00:00"),
        ("a", "06:00"),
        ("a", "18:00"),
        ("b", "06:00"),
    ]


def test_a_window_rolls_on(read):
    dataset = read(TUESDAY, extend=read(MONDAY, window=1, **FIELDS))
    assert (dataset.columns[0], dataset.total) == (("2024-01-02",), 2)
    assert read("z,at / a,2024-01-03 01:00", extend=dataset).columns[0] == ("2024-01-03",)


def test_observed_zeros_survive_when_later_cells_are_absent(read, cells):
    stored = read(
        "at,n / 2024-01-01 00:00,0 / 2024-01-01 12:00,0", time="at", value="n", slot="12h"
    )
    dataset = read("at,n / 2024-01-02 00:00,5", extend=stored, absent="missing")
    assert cells(dataset) == {("00:00", "2024-01-02"): 5, ("12:00", "2024-01-02"): None}


def test_a_later_return_nets_against_an_earlier_purchase(read):
    fields = {"row": "who", "column": "what", "value": "n", "negative": "net", "overlap": "add"}
    assert read("who,what,n / a,x,5", "who,what,n / a,x,-2", **fields).total == 3


def test_an_extension_cannot_fold_time_differently(read, refusal):
    refusal("slot", read, TUESDAY, extend=read(MONDAY, **FIELDS), slot="1h")


def test_new_lines_are_read_by_the_stored_recipe_and_placed_on_its_labels(read, cells):
    stored = read("z,at / a,13/01/2024 / b,13/01/2024", end="2024-01-31", **FIELDS)
    lines = [{"z": "a", "at": "03/04/2024"}, {"z": "c", "at": "03/04/2024"}]
    placed, unknown = Dataset.of(read_like(stored.about, lines)).align(stored.regions, stored.rows)
    assert (placed.regions, cells(placed)) == (("a", "b"), {("a", "00:00", "2024-04-03"): 1})
    assert unknown == {"regions": ["c"], "rows": [], "columns": []}


def test_a_sensor_that_sends_no_totals_is_missing_not_zero(read):
    stored = read("z,at,n / a,2024-01-01,1 / b,2024-01-01,2", value="n", **FIELDS | {"slot": "1d"})
    placed, _ = Dataset.of(read_like(stored.about, b"z,at,n\na,2024-01-02,0")).align(stored.regions)
    assert placed.tallies.missing.tolist() == [0, 1]


def test_a_date_range_replaces_stored_days_but_no_file_sent_along(read):
    fields = {"overlap": "replace", "start": "2024-01-01", "end": "2024-01-02"}
    assert read(MONDAY, TUESDAY, **FIELDS, **fields).total == 6
    assert read(TUESDAY, extend=read(MONDAY, **FIELDS), **fields).total == 3


def nights(*days):
    return " / ".join(["z,at", *(f"a,{day} 01:00 / b,{day} 07:00" for day in days)])


JANUARY = [f"2024-01-{day:02}" for day in range(1, 32)]


@pytest.mark.parametrize("window", [None, 365])
@pytest.mark.parametrize("wrong", ["2025-02-01", "2025-01-15", "2023-02-01", "2042-02-01"])
def test_a_night_in_the_wrong_year_is_refused(wrong, window, read, refusal):
    stored = read(nights(*JANUARY), window=window, **FIELDS)
    assert wrong in refusal("start", read, nights(wrong), extend=stored)
    refusal("start", read, nights("2024-02-01", wrong), extend=stored)
    refusal("start", read, nights(*JANUARY), nights(wrong), window=window, **FIELDS)
    assert read(nights("2024-02-01"), extend=stored).total == 64


def test_a_gap_may_not_empty_the_window_unasked(read, refusal):
    stored = read(nights(*JANUARY), window=30, **FIELDS)
    refusal("start", read, nights("2024-03-01"), extend=stored)
    refusal("start", read, nights(*JANUARY, "2024-12-31"), window=300, **FIELDS)
    assert read(nights("2024-02-10"), extend=stored).total == 42
    resumed = read(nights("2024-03-01"), extend=stored, start="2024-03-01", end="2024-03-01")
    assert resumed.total == 2


def test_a_pause_that_was_accepted_is_not_asked_about_again(read):
    day = {"start": "2024-09-01", "end": "2024-09-01"}
    resumed = read(nights("2024-09-01"), extend=read(nights(*JANUARY), **FIELDS), **day)
    assert read(nights("2024-09-02"), extend=resumed).total == 66


def test_a_night_that_the_window_would_drop_whole_is_refused(read, refusal):
    stored = read(nights(*JANUARY), window=7, **FIELDS)
    assert "before the window" in refusal("window", read, nights("2024-01-20"), extend=stored)


def test_lines_that_a_window_drops_are_counted(read):
    assert read(nights(*JANUARY), window=7, **FIELDS).report["lines_left_out"] == 48
    wide = " / ".join(["at,a,b", *(f"{day},1,2" for day in JANUARY)])
    assert read(wide, layout="wide", time="at", slot="1d", window=7).report["lines_kept"] == 7


def test_the_calendar_tells_how_far_the_lines_reach(read):
    busy = " / ".join(["z,at", *(f"a,2024-01-01 10:{minute:02}:07" for minute in range(60))])
    fields = FIELDS | {"slot": "1h"}
    assert read(busy, **fields).calendar["until"] == ["10:00", "2024-01-01"]
    cut = busy[: busy.index(" / a,2024-01-01 10:18")]
    assert read(cut, **fields).calendar["until"] == ["09:00", "2024-01-01"]


def as_npz(dataset):
    file = io.BytesIO()
    dataset.write(file, "npz")
    return file.getvalue()


def test_an_npz_download_keeps_its_calendar_and_recipe(read, cells, refusal):
    fields = FIELDS | {"timezone": "Europe/Paris", "holidays": "FR", "events": "2024-01-02 Fair"}
    stored = read(MONDAY, region_lookup=b"z,name\na,Harbour", **fields)
    back = Dataset.read(as_npz(stored))
    assert back.about | {"report": None} == stored.about | {"report": None}
    assert cells(read(TUESDAY, extend=back)) == cells(read(TUESDAY, extend=stored))
    later = as_npz(read(TUESDAY, **fields))
    assert Dataset.read(later, extend=stored).total == 6
    assert read_like(stored.about, later).calendar["covered"] == [["2024-01-02"] * 2]
    events = Dataset.read(later, events="2024-01-03").about["recipe"]["events"]
    assert events == ["2024-01-02 Fair", "2024-01-03"]
    hourly = as_npz(read(TUESDAY, **fields | {"slot": "1h"}))
    refusal("slot", Dataset.read, hourly, extend=stored)


@pytest.mark.parametrize("about", [b"[", b'{"recipe": {"slot": "7min"}}', b'{"faults": [1]}'])
def test_a_damaged_about_is_refused(about, refusal):
    file = io.BytesIO()
    np.savez(file, values=np.ones((2, 2)), about=np.frombuffer(about, np.uint8))
    assert "about is damaged" in refusal("file", Dataset.read, file.getvalue())
