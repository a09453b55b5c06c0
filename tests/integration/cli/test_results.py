"""A folder of results holds one fit's files, and never an earlier one's."""

from pathlib import Path

import pytest

from rnmf.simulation import simulate_till

TILL = ("till.csv", "--row", "member", "--column", "item", "--group", "group", "--rank", "2")


@pytest.mark.parametrize("where", [[], ["--server"]])
def test_a_second_fit_leaves_nothing_of_the_first_and_keeps_the_users_files(run, where):
    simulate_till(members=12, shoppers=60).write_csv("till.csv")
    Path("plain.csv").write_text("a,b,n\nx,p,1\nx,q,2\ny,p,3\ny,q,5\n")
    Path("out").mkdir()
    Path("out/study.csv").write_text("the user's own")
    first = run("fit", *TILL, "--format", "json", "--out", "out", "--json").json()
    purchases = Path("out/model-data.npz").read_bytes()

    plain = ("plain.csv", "--row", "a", "--column", "b", "--value", "n", "--rank", "1")
    second = run("fit", *plain, *where, "--out", "out", "--json").json()

    assert {"out/model-membership.npz", "out/factors.json"} <= {*first["files"]}
    assert {*map(str, Path("out").iterdir())} == {*second["files"], "out/study.csv"}
    for path in Path("out").iterdir():
        assert b"M0001" not in path.read_bytes() != purchases
