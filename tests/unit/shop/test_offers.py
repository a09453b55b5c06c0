from dataclasses import replace
from datetime import date

import numpy as np
import polars as pl
import pytest

import rnmf
from rnmf.fitting.model_file import pack
from tests.unit.shop.tills import FIELDS, PARENTS, PENSIONERS, fit_till, fitted, lines, with_lines

UNDATED = {name: title for name, title in FIELDS.items() if name != "time"}


def scores(model, items, split="holdout"):
    table = model.metrics[split]["offers"]
    return {line["ranking"]: line["ndcg"] for line in table if line["items"] == items}


def test_offers_are_new_ordered_and_explained():
    offers = fitted().recommend(top=10)
    assert offers.group_by("member").len()["len"].to_list() == [10] * 300
    assert offers.join(lines(), on=["member", "item"]).is_empty()
    assert offers.select((pl.col("expected").diff().over("member") <= 0).all()).item()
    sources = offers.with_columns(item=pl.col("reason").str.extract("^Buyers of (.*) also buy it$"))
    sources = sources.drop_nulls("item")
    assert len(sources) > 100
    assert sources.join(lines(), on=["member", "item"], how="anti").is_empty()
    own = offers.join(fitted().segment_members(), on="member", suffix="_segment")
    own = own.filter(pl.col("reason").str.starts_with("Popular in the segment"))
    assert own["reason"].str.ends_with(own["name_segment"]).to_list() == [True] * len(own)


def test_reasons_are_true_of_the_till():
    till = with_lines(lines(), 150, item="Ice")
    model, known = fit_till(till), till.drop_nulls("member")
    buyers = {item: set(who) for item, who in known.group_by("item").agg("member").rows()}
    known = known.join(model.segment_members(), on="member")
    latest = till.filter(pl.col("date") > pl.col("date").max() - pl.duration(days=14))
    checked = set()

    def lift(item, part, whole):
        return (part["item"] == item).mean() / (whole["item"] == item).mean()

    for item, reason in model.recommend(top=40).select("item", "reason").unique().rows():
        if reason.startswith("Buyers of "):
            others = buyers[reason.removeprefix("Buyers of ").removesuffix(" also buy it")]
            assert len(others & buyers[item]) >= 3
            found = len(others & buyers[item]) / len(others) / (len(buyers[item]) / 300)
        elif reason.startswith("Popular in the segment "):
            found = lift(item, known.filter(name=reason.split("segment ", 1)[1]), known)
        elif reason == "Selling faster lately":
            found = lift(item, latest, till)
        else:
            continue
        assert found > 1.249, (item, reason)
        checked.add(reason.split()[0])
    assert checked == {"Buyers", "Popular", "Selling"}


def test_undated_amounts_are_not_told_as_a_number_of_purchases():
    model = fit_till(lines().with_columns(packs=6), UNDATED | {"value": "packs"})
    reasons = model.recommend("M0001", 3, include_bought=True)["reason"]
    assert set(reasons) == {"Bought before"}


def test_undated_pack_sizes_do_not_decide_the_offers(tmp_path):
    sizes = np.random.default_rng(0).choice([1, 6, 12, 144], 10_000)
    till = lines().with_columns(units=pl.lit(sizes).gather(pl.col("item").rank("dense")))
    model = fit_till(till, UNDATED | {"value": "units"})
    assert "only estimated" in model.warnings[0]
    offers, wanted = (
        each.recommend(top=5, include_bought=True) for each in (model, fit_till(till, UNDATED))
    )
    assert len(offers.join(wanted, on=["member", "item"])) > 0.7 * len(wanted)
    model.save(tmp_path / "shop.rnmf")
    loaded = rnmf.Model.load(tmp_path / "shop.rnmf")
    loaded = loaded.with_data(model.data, membership=model.inputs["membership"])
    assert loaded.recommend(top=5, include_bought=True).equals(offers)


def test_a_reason_gives_the_code_of_an_item_whose_name_is_shared():
    codes = lines().select(pl.col("item").unique(), name=pl.lit("Food"))
    model = fit_till(lines(), FIELDS | {"column_lookup": codes, "column_name": "name"})
    reasons = model.recommend(top=3).filter(pl.col("reason").str.starts_with("Buyers"))["reason"]
    assert len(reasons) > 100
    assert (
        reasons.str.extract(r"^Buyers of Food \((.*)\) also")
        .is_in(list(codes["item"]))
        .all(ignore_nulls=False)
    )


def test_a_habit_leads_once_bought_items_are_allowed():
    model = fit_till(with_lines(lines(), 12, member="M0001", item="Cat litter"))
    (first,) = model.recommend("M0001", 1, include_bought=True).to_dicts()
    assert (first["item"], first["reason"]) == ("Cat litter", "Bought 12 times before")


def test_a_few_members_get_the_offers_that_they_get_among_everyone():
    everyone = fitted().recommend(top=3, include_bought=True)
    asked = ["M0200", "M0007", "M0200"]
    wanted = pl.concat([everyone.filter(member=member) for member in asked])
    assert fitted().recommend(asked, 3, include_bought=True).equals(wanted)
    assert fitted().recommend([]).is_empty()


def test_anonymous_lines_of_late_promote_an_item():
    def offered(day):
        model = fit_till(with_lines(lines(), 150, item="Ice", date=day))
        return model.recommend("M0001", top=1000).filter(item="Ice").row(0, named=True)

    lately, long_ago = offered(date(2024, 12, 30)), offered(date(2024, 2, 1))
    assert lately["reason"] == "Selling faster lately"
    assert lately["expected"] > 10 * long_ago["expected"]


@pytest.mark.parametrize("include_bought", [False, True])
def test_passing_over_unlikely_items_changes_no_offer(monkeypatch, include_bought):
    monkeypatch.setattr("rnmf.shop.baskets.MOST_ITEMS", 20)
    model = fit_till(lines())
    assert model.shop.together.weights.shape == (20, 20)
    monkeypatch.setattr("rnmf.shop.offers.SPARE_CANDIDATES", 10_000)
    complete = model.recommend(top=7, include_bought=include_bought)
    monkeypatch.setattr("rnmf.shop.offers.SPARE_CANDIDATES", 0)
    monkeypatch.setattr("rnmf.shop.offers.MEMBERS_AT_ONCE", 7)
    pruned = model.recommend(top=7, include_bought=include_bought)
    np.testing.assert_allclose(pruned["expected"], complete["expected"], rtol=1e-5)
    assert (pruned["item"] == complete["item"]).mean() > 0.999


def test_the_latest_period_is_held_out_and_scored_beside_the_simple_rules():
    model = fit_till(lines(), holdout={"share": 0.2})
    assert model.params["holdout"]["kind"] == "latest"
    assert model.metrics["holdout"]["rmse"] is None
    new, every = scores(model, "new"), scores(model, "all")
    assert new["model"] > 2 * new["best sellers"] == 2 * new["buy again"]
    assert every["model"] > every["buy again"] > every["best sellers"]


@pytest.mark.parametrize("method", ["mixed", "mixed-classic"])
def test_nothing_of_the_latest_period_reaches_the_fit(method):
    late = pl.col("date") > date(2024, 11, 1)
    swapped = lines().with_columns(
        pl.when(late).then(pl.col("item").shuffle(1).over(late)).otherwise("item")
    )
    first, second = (
        fit_till(table, method=method, rank=4, holdout={"share": 0.25}, max_iter=10)
        for table in (lines(), swapped)
    )
    for name, part in pack(first)[1].items():
        np.testing.assert_array_equal(part, pack(second)[1][name], name)
    assert first.metrics["holdout"]["recall"] > second.metrics["holdout"]["recall"]


def test_holdouts_are_checked_against_the_dates():
    with pytest.raises(rnmf.InputError, match="needs the lines' dates"):
        fit_till(lines(), UNDATED, holdout={"kind": "latest"})
    with pytest.raises(rnmf.InputError, match="one date"):
        fit_till(lines().with_columns(date=date(2024, 1, 1)), holdout={})
    assert "overstates" in fit_till(lines(), holdout={"kind": "nonzero"}).warnings[0]


@pytest.mark.parametrize("form", ["undated", "all members", "no groups", "spend"])
def test_other_tills_beat_best_sellers_too(form):
    earlier, later = lines().head(len(lines()) * 4 // 5), lines().tail(len(lines()) // 5)
    validation = rnmf.Dataset.read(later, row="member", column="item")
    if form == "no groups":
        data = rnmf.Dataset.read(earlier, row="member", column="item", time="date")
        model = rnmf.fit(data, method="mixed", validation=validation)
    else:
        table = earlier.drop_nulls("member") if form == "all members" else earlier
        table = table.with_columns(spend=pl.col("item").str.len_chars() ** 2 / 7)
        fields = {"undated": UNDATED, "spend": FIELDS | {"value": "spend"}}.get(form, FIELDS)
        model = fit_till(table, fields, validation=validation)
    found = scores(model, "new", "validation")
    assert found["model"] > 2 * found["best sellers"]
    assert len(model.recommend(top=3)) == 3 * len(model.rows)


def test_one_purchase_leaves_a_newcomer_near_their_group():
    model, basket = fitted(), [{"member": "new", "item": "Red wine (large)"}]
    parent, pensioner = (model.project(basket, group=group) for group in (PARENTS, PENSIONERS))
    assert parent.weights["0"].sum() == pytest.approx(1)
    assert parent.weights["0"].max() < 0.8
    assert parent.weights["0"].argmax() != pensioner.weights["0"].argmax()
    assert parent.recommend(10)["item"].str.contains("Nappies|Baby|Formula").any()
    assert not pensioner.recommend(10)["item"].str.contains("Nappies|Baby|Formula").any()

    on_the_line = model.project([basket[0] | {"group": PARENTS}])
    by_member = model.project(basket, group={"new": PARENTS})
    assert on_the_line.recommend().equals(parent.recommend())
    assert by_member.recommend().equals(parent.recommend())


def test_a_newcomers_unknown_group_or_items_are_told():
    model, basket = fitted(), [{"member": "new", "item": "Moon rock"}]
    with pytest.raises(rnmf.InputError, match="no group 'Mars'"):
        model.project(basket, group="Mars")
    with pytest.raises(rnmf.InputError, match="no member 'other'"):
        model.project(basket, group={"other": PARENTS})
    assert "'Mars'" in model.project([basket[0] | {"group": "Mars"}]).warnings[-1]
    stranger = model.project(basket, group=PARENTS)
    assert stranger.unknown["columns"] == ("Moon rock",)
    assert len(stranger.recommend(5)) == 5


def test_a_group_with_no_member_gets_its_own_offers():
    table = lines().with_columns(pl.when(pl.col("group") != PARENTS).then("member"))
    model = fit_till(table)
    assert not model.warnings
    assert model.recommend(group=PARENTS, top=1)["item"].str.contains("Nappies|Baby|Formula").all()
    without = fit_till(table.filter(pl.col("group") != PARENTS), rank=model.rank)
    assert model.history != without.history


@pytest.mark.parametrize("group", [PARENTS, "Iceland"])
def test_a_groups_top_items_agree_with_the_till(group):
    own = pl.col("member").is_in(["M0001", "M0002"])
    table = lines().with_columns(
        pl.when(own).then(pl.lit("Iceland")).otherwise("group").alias("group")
    )
    sales = dict(table.filter(group=group)["item"].value_counts().rows())
    top = fit_till(table).recommend(group=group, top=3, include_bought=True)
    assert [sales[item] for item in top["item"]] == sorted(sales.values())[:-4:-1]


def test_a_saved_model_gives_the_same_offers(tmp_path):
    model, basket = fitted(), [{"member": "new", "item": "Tea (large)", "group": PENSIONERS}]
    model.save(tmp_path / "shop.rnmf")
    model.data.write(tmp_path / "data.npz", "npz")
    loaded = rnmf.Model.load(tmp_path / "shop.rnmf")
    assert loaded.segments() == model.segments()
    assert loaded.project(basket).recommend().equals(model.project(basket).recommend())
    assert len(loaded.recommend("M0001", include_bought=True)) == 10
    with pytest.raises(rnmf.InputError, match="with_data"):
        loaded.recommend("M0001")
    data = replace(rnmf.Dataset.read(tmp_path / "data.npz"), about=model.about)
    whole = loaded.with_data(data, membership=model.inputs["membership"])
    assert whole.recommend(include_bought=True).equals(model.recommend(include_bought=True))


def test_a_model_does_not_spell_out_one_members_basket():
    table = lines()
    for item in ("Secret A", "Secret B"):
        table = with_lines(table, 3, member="lone", group="Iceland", item=item)
    model = fit_till(table)
    secrets = [model.columns["0"].index(item) for item in ("Secret A", "Secret B")]
    assert not np.isin(secrets, model.shop.together.items).any()
    assert not np.isin(secrets, model.shop.signatures.items).any()
    stored = replace(model, data=None).recommend(group="Iceland", include_bought=True)
    assert not stored["item"].str.starts_with("Secret").any()


def test_a_refit_keeps_the_segments_and_their_names():
    model = fit_till(lines().filter(pl.col("date") < date(2024, 10, 1)))
    newer = model.refit(with_lines(lines(), 2, member="new", item="Ice"))
    assert newer.names == model.names
    both = model.segment_members().join(newer.segment_members(), on="member")
    assert (both["segment"] == both["segment_right"]).mean() > 0.85
    assert len(newer.recommend("new")) == 10
