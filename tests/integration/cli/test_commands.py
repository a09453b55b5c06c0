import json
import re
from pathlib import Path

import polars as pl
import pytest

import rnmf
from rnmf.params import METHODS
from rnmf.reading.graphs.recipe import GraphRecipe
from rnmf.reading.recipe import Recipe
from rnmf.simulation import simulate_till
from tests.in_process import SAMPLE_COUNTS

HOSTILE = "[bold]x[/red]\x1b]0;title\x07\x9b2J"
TILL = ("--row", "member", "--column", "item", "--rank", "2")


@pytest.fixture
def till():
    lines = simulate_till(members=12, shoppers=60)
    lines.write_csv("till.csv")
    return lines


def test_every_field_and_parameter_is_a_flag(run, monkeypatch):
    monkeypatch.setenv("COLUMNS", "200")
    helped = run("fit", "--help").out
    schemas = [Recipe, GraphRecipe, *(method.params for method in METHODS.values())]
    for name in {name for schema in schemas for name in schema.model_fields}:
        assert f"--{name.replace('_', '-')}" in helped


def test_flags_reach_the_readers_and_the_method(run):
    Path("counts.csv").write_text(
        "zone;date;hour;n\n"
        + "".join(f"{z};2024-03-0{d};{h};{d},5\n" for z in "éb" for d in (1, 2) for h in range(24))
    )
    Path("edges.csv").write_bytes("from,to\né,b\n".encode("cp1252"))
    fit = run(
        *["fit", "counts.csv", "--region", "zone", "--time", "date", "--time", "hour"],
        *["--slot", "12h", "--value", "n", "--graph", "edges.csv", "--graph-encoding", "cp1252"],
        *["--method", "regional-classic", "--rank", "1", "--sync-every", "2", "--tol", "0"],
        *["--holdout-share", "0.25", "--format", "npz", "--format", "json", "--out", "a", "--json"],
    ).json()
    assert fit["params"].items() >= {"rank": 1, "sync_every": 2, "tol": 0}.items()
    assert fit["params"]["holdout"]["share"] == 0.25
    assert sorted(fit["files"]) == sorted(map(str, Path("a").iterdir()))
    assert json.loads(Path("a/factors.json").read_text())["rows"] == ["00:00", "12:00"]
    assert len(rnmf.Model.load("a/model.rnmf").graph.edges) == 1


def test_one_export_and_three_files_give_the_same_offers_here_and_on_a_server(run, till):
    bought_by_both = pl.col("member").is_null().n_unique().over("item") == 2
    (till := till.filter(bought_by_both)).write_csv("till.csv")
    (members := till.drop_nulls("member")).write_csv("members.csv")
    members.select("member", "group").unique().write_csv("membership.csv")
    till.filter(pl.col("member").is_null()).rename({"group": "band"}).write_csv("totals.csv")
    apart = ["--totals", "totals.csv", "--totals-row", "band", "--membership", "membership.csv"]
    run("fit", "members.csv", *TILL, *apart, "--out", "here", "--json").json()
    there = run("fit", "till.csv", *TILL, "--group", "group", "--server", "--json").json()
    asked = ("--member", "M0001", "--member", "M0002", "--top", "3", "--json")
    offers = [
        [(offer["member"], offer["item"]) for offer in run("recommend", model, *asked).json()]
        for model in ("here", "rnmf-results", there["model"], there["job"])
    ]
    assert (there["method"], len(offers[0])) == ("mixed", 6)
    assert offers == offers[:1] * 4
    assert run("recommend", there["model"], "--out", "all.parquet").status == 0
    assert pl.read_parquet("all.parquet")["member"].n_unique() == 12


@pytest.mark.parametrize("where", [[], ["--server"]])
def test_a_dry_run_keeps_nothing(run, till, where):
    seen = run("fit", "till.csv", *TILL, "--group", "group", "--dry-run", "--json", *where).json()
    assert (seen["shape"]["rows"], seen["report"]["lines_read"]) == (12, len(till))
    assert run("list", "datasets", "--json").json() == []
    assert [path.name for path in Path().iterdir()] == ["till.csv"]


def test_the_exit_status_tells_how_a_job_ended(api, run, till, monkeypatch):
    submit = ("fit", "till.csv", *TILL, "--server", "--detach", "--tag", "nightly")
    first, second = (run(*submit).out.strip() for _ in range(2))
    assert run("watch", first, "--timeout", "0").status == 7
    assert run("delete", first).status == 1
    assert run("cancel", first, "--json").json()["status"] == "cancelled"
    watched = run("watch", first, "--json")
    assert (watched.status, json.loads(watched.out)["id"]) == (6, first)
    model = run("watch", second, "--json").json()["model"]
    assert run("show", model, "--json").json()["job"] == second
    listed = run("list", "--tag", "nightly", "--status", "succeeded").out.splitlines()
    assert [line.split()[:2] for line in listed[1:]] == [[second, "succeeded"]]
    assert run("delete", first).status == 0
    assert run("show", first).status == 3
    monkeypatch.setenv("RNMF_API_KEY", "wrong")
    assert run("list").status == 4


def test_everything_stored_can_be_listed_and_downloaded(api, run):
    ids = api.one_of_each()
    for kind, id in ids.items():
        assert id in run("list", kind).out
        assert id in run("show", id).out
    assert run("download", ids["studies"], "--json").json()["study"] == ids["studies"]
    (file,) = run("download", ids["datasets"], "--format", "npz", "--json").json()["files"]
    assert rnmf.Dataset.read(file).total == SAMPLE_COUNTS.sum()


@pytest.mark.parametrize(
    ("arguments", "named"),
    [
        (["fit", "absent.csv", *TILL], "absent.csv"),
        (["fit", "till.csv"], "--time"),
        (["fit", "till.csv", *TILL, "--value", "price", "--server"], "--value"),
        (["fit", "till.csv", *TILL, "--max-iter", "many"], "--max-iter"),
        (["fit", "till.csv", *TILL, "--method", "nmf", "--alpha", "1"], "--alpha"),
        (["fit", "till.csv", *TILL, "--method", "pca"], "regional"),
        (["fit", "till.csv", *TILL, "--id-property", "zone"], "needs --graph"),
        (["fit", "till.csv", *TILL, "--detach"], "--server"),
        (["fit", "till.csv", *TILL, "--init", "till.csv"], "model"),
        (["study", "till.csv", *TILL[:4], "--rank", "2,many"], "--rank"),
        (["study", "till.csv", *TILL, "--splits", "1", "--server"], "--splits"),
        (["study", "till.csv", *TILL, "--method", "nmf,pca"], "regional"),
        (["recommend", "nowhere"], "nowhere: No such file"),
        (["fit", "--server", "till.csv", *TILL, "--value", "price"], "--value"),
        (["watch", "model_1"], "job_"),
        (["list", "--server", "localhost:8000"], "http://"),
    ],
)
def test_a_users_mistake_is_named_with_status_2(run, till, arguments, named):
    ended = run(*arguments)
    assert (ended.status, ended.out) == (2, "")
    assert named in ended.err.partition("Error: ")[2]


def test_a_refused_job_leaves_no_upload_behind(run, till):
    Path("edges.csv").write_text("source,target\na,b\n")
    ended = run("fit", "till.csv", *TILL, "--group", "group", "--graph", "edges.csv", "--server")
    assert "takes no graph" in ended.err
    assert run("list", "datasets", "--json").json() == run("list", "graphs", "--json").json() == []


def test_users_text_is_neither_markup_nor_an_escape(run, till):
    lines = till.with_columns(pl.col("item") + HOSTILE, pl.col("group") + HOSTILE)
    lines.write_parquet("hostile.parquet")
    for ended in (
        run("fit", "hostile.parquet", *TILL, "--group", "group", "--name", "[/b]", "--server"),
        run("recommend", "rnmf-results", "--member", "M0001"),
        run("fit", HOSTILE, *TILL),
    ):
        printed = ended.out + ended.err
        assert r"[bold]x[/red]\x1b]0;title\x07\x9b2J" in printed
        assert printed.replace("\n", "").isprintable()
    assert "[/b]" in run("list").out


def test_the_summary_names_and_rates_patterns_and_gives_types_of_region(run):
    lines = (
        f"{zone},2024-01-{day:02} {hour}:00,{(200 if hour == top else 20) * size * (1 + day % n)}"
        for zone, top, size in (("a", "08", 2), ("b", "08", 1), ("c", "20", 2), ("d", "20", 1))
        for day in range(1, 29)
        for hour, n in (("08", 2), ("09", 2), ("20", 3), ("21", 3))
    )
    Path("counts.csv").write_text("\n".join(["zone,at,n", *lines]))
    fields = ["--region", "zone", "--time", "at", "--value", "n", "--slot", "1h"]
    printed = " ".join(run("fit", "counts.csv", *fields, "--absent", "zero").out.split())
    assert re.search(r"Mornings: \d+% of the total, stability 1.00", printed)
    assert re.search(r"Evening places \(\d+% of the total\): c and d", printed)


@pytest.mark.parametrize(("holiday", "told"), [(100, []), (10, ["Wed 17 Jan"])])
def test_only_days_that_stand_out_are_told_as_unusual(run, holiday, told):
    lines = (f"2024-01-{day:02} 08:00,{holiday if day == 17 else 100}" for day in range(1, 29))
    Path("counts.csv").write_text("\n".join(["at,n", *lines]))
    fields = ["--time", "at", "--value", "n", "--slot", "12h", "--absent", "zero", "--rank", "1"]
    printed = run("fit", "counts.csv", *fields).out
    assert [line[2:12] for line in printed.splitlines() if "against a typical" in line] == told
    assert ("No day stands far out." in printed) == (not told)


def test_a_study_gives_the_same_table_here_and_on_a_server(run, till):
    asked = ["study", "till.csv", *TILL[:4], "--group", "group", "--method", "mixed,nmf"]
    asked += ["--rank", "1,2", "--max-iter", "20", "--splits", "2", "--resamples", "0"]
    asked += ["--holdout-share", "0.2", "--metric", "rmse"]
    here = run(*asked, "--out", "here", "--json").json()
    there = run(*asked, "--out", "there", "--server")

    assert here["result"]["metric"] == "rmse"
    assert here["result"]["recommendation"]["params"]["rank"] in (1, 2)
    assert Path("here/study.csv").read_text() == Path("there/study.csv").read_text()
    assert sorted(here["files"]) == sorted(map(str, Path("here").iterdir()))
    assert all(row["label"] in there.out for row in here["result"]["table"])
    assert f"Recommended: {here['result']['recommendation']['label']}" in there.out
    assert len(here["result"]["table"]) == 4
