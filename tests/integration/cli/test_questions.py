"""Commands that ask a model, in a results folder and on a server."""

from pathlib import Path

import polars as pl
import pytest

import rnmf
from tests.counts import FIELDS, NEXT_DAY, simulate_lines

FLAGS = [f"--{name}={value}" for name, value in (FIELDS | {"rank": 2, "holidays": "US-NY"}).items()]


@pytest.fixture
def model(run):
    """Fit on the server, which also fills the folder `here`, and give the model's id."""
    for lines, name in zip(simulate_lines(), ("counts.csv", "new.csv"), strict=True):
        lines.write_csv(name)
    Path("places.csv").write_text("id,lon,lat\na,0,0\nb,0,0.01\nc,0.01,0\n")
    where = ["--graph", "places.csv", "--out", "here", "--name", "Our town", "--server"]
    return run("fit", "counts.csv", *FLAGS, *where, "--json").json()["model"]


def test_a_folder_and_a_server_print_and_write_the_same(run, model):
    for told, command, *options in [
        ("Filled 6 missing cells in 1 region", "fill", "--level", "0.5"),
        ("Mon 11 Mar 2024", "forecast"),
        ("Tue 12 Mar 2024  20:00", "forecast", "--given", "new.csv", "--days", "1", "--by", "slot"),
        ("surge  Wed 14 Feb 2024 04:00 to 08:00", "alerts", "--top", "2"),
        ("surge  Mon 11 Mar 2024", "alerts", "--data", "new.csv", "--rate", "0.02"),
        ("Mon 11 Mar 2024", "project", "new.csv"),
        ("like the city", "regions"),
    ]:
        here, there = (run(command, each, *options) for each in ("here", model))
        assert (here.status, here.out) == (0, there.out), here.err
        assert told in here.out
        lines = run(command, "here", *options, "--json").json()
        assert lines == run(command, "Our town", *options, "--json", "--server").json()
        for ending in ("csv", "json"):
            for each in ("here", model):
                assert run(command, each, *options, "--out", f"{each}.{ending}").status == 0
            assert Path(f"here.{ending}").read_text() == Path(f"{model}.{ending}").read_text()


def test_a_folder_and_a_server_write_the_same_map(run, model):
    for each in ("here", model):
        assert run("regions", each, "--out", f"{each}.geojson").status == 0

    written = Path("here.geojson").read_text()
    assert written == Path(f"{model}.geojson").read_text()
    assert '"geometry":{"type":"Point","coordinates":[0.01,0.0]}' in written


def test_files_hold_the_whole_answer(run, model):
    run("fill", model, "--out", "filled.parquet")
    filled = pl.read_parquet("filled.parquet")
    assert (len(filled), filled["observed"].null_count(), filled["filled"].null_count()) == (
        1260,
        6,
        0,
    )
    assert len(run("fill", "here", "--gaps-only", "--json").json()) == 6
    assert run("fill", model, "--region", "b").out == "No cell is missing.\n"
    assert len(run("forecast", "here", "--json").json()) == 3 * 7 * 6
    run("project", "here", "new.csv", "--out", "day.csv")
    day = pl.read_csv("day.csv")
    assert day["column"].to_list() == [NEXT_DAY] * 3
    weights = day.select("^weight .*$")
    assert weights.width == 2
    assert weights.to_numpy().sum() == pytest.approx(day["total"][0], rel=0.2)


def test_renaming_reaches_every_file_of_a_folder_and_keeps_its_title_and_map(run, model):
    before = Path("here/report.html").read_text()
    for each in ("here", model):
        assert run("rename", each, "Workday", "x").status == 0
        assert run("rename", each, "x=Weekend", "--json").json()["names"] == ["Workday", "Weekend"]
        assert run("rename", each, "One too few").status == 2

    after = Path("here/report.html").read_text()
    assert rnmf.Model.load("here/model.rnmf").names == ("Workday", "Weekend")
    assert set(pl.read_csv("here/factors.csv")["name"]) == {"Workday", "Weekend"}
    assert "Workday" in after
    assert "Our town" in after
    assert after.count("<img") == before.count("<img")


@pytest.mark.filterwarnings("always::UserWarning")
@pytest.mark.parametrize("where", [[], ["--server"]])
def test_too_little_history_is_told(run, where):
    Path("short.csv").write_text("zone,at,n\na,2024-01-01 00:00,3\na,2024-01-02 04:00,4\n")
    model = run("fit", "short.csv", *FLAGS, "--json", *where).json().get("model", "rnmf-results")
    filled, alerted = run("fill", model), run("alerts", model)
    assert (filled.status, alerted.status) == (0, 2)
    assert filled.err.startswith("Warning: ")
    assert "too little history" in filled.err
    assert "too little history" in alerted.err


def test_mistakes_are_named(run, model):
    dataset = run("show", model, "--json").json()["dataset"]
    Path("bare").mkdir()
    rnmf.Model.load("here/model.rnmf").save("bare/model.rnmf")
    for named, *arguments in [
        ("model-data.npz", "forecast", "bare"),
        ("--server", "forecast", "Our town"),
        ("level", "forecast", "here", "--level", "90"),
        ("level", "fill", model, "--level", "90"),
        ("rate", "alerts", "here", "--rate", "5"),
        ("absent.csv", "alerts", "here", "--data", "absent.csv"),
        ("absent.csv", "alerts", model, "--data", "absent.csv"),
        ("on a server", "alerts", "here", "--data", dataset),
        (".parquet", "fill", "here", "--out", "filled.xlsx"),
        ("--start", "project", "here", "new.csv", "--start", "soon"),
    ]:
        ended = run(*arguments)
        assert (ended.status, ended.out) == (2, ""), arguments
        assert named in ended.err
    assert run("forecast", "Another town", "--server").status == 3
