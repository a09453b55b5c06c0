"""Times across the top, baskets, totals, and names that change from file to file."""

import polars as pl
import pytest

from rnmf import Dataset

ACROSS = {"layout": "wide", "region": "site", "time": "date", "slot": "1h"}
TRIPS = {"region": "zone", "time": "at", "slot": "1h"}


def half(hour):
    return "AM" if hour % 24 < 12 else "PM"


def twelve(hour):
    return (hour - 1) % 12 + 1


def hours_across(headers, values=range(1, 25)):
    line = ",".join(map(str, values))
    return f"site,street,date,{','.join(headers)},Total / 101,Elm St,03/13/2024,{line},300"


@pytest.mark.parametrize(
    "header",
    [
        lambda hour: f"{twelve(hour)}:00-{twelve(hour + 1)}:00{half(hour + 1)}",
        lambda hour: f"{twelve(hour)} {half(hour)} to {twelve(hour + 1)} {half(hour + 1)}",
        lambda hour: f"_{twelve(hour)}_00_{twelve(hour + 1)}_00_{half(hour + 1).lower()}",
        lambda hour: f"{twelve(hour)}{half(hour)}",
        lambda hour: f"{hour:02}:00 - {hour:02}:59",
        lambda hour: f"{hour}-{hour + 1}",
        lambda hour: f"{hour:02}00",
        lambda hour: f"{hour:02}00-{hour + 1:02}00",
        lambda hour: f"{hour * 100}",
        lambda hour: f"{hour + 1}:00",
        lambda hour: f"{(hour + 1) % 24}:00",
        lambda hour: f"1899-12-31 {hour:02}:00:00",
        lambda hour: f"hour_{hour:02}",
        lambda hour: f"HE{hour + 1}",
        str,
    ],
)
def test_hours_across_the_top(header, read):
    dataset = read(hours_across(map(header, range(24))), **ACROSS)
    assert (dataset.regions, dataset.columns[0]) == (("101",), ("2024-03-13",))
    assert dataset.matrices[0].ravel().tolist() == list(range(1, 25))
    assert "no times and were not read: 'street', 'Total'" in dataset.report["warnings"][0]


def test_numbered_quarters_may_be_folded_into_hours(read):
    text = hours_across((f"V{at:02}" for at in range(96)), [at // 4 + 1 for at in range(96)])
    assert read(text, **ACROSS | {"slot": "15min"}).matrices[0][32, 0] == 9
    assert read(text, **ACROSS).matrices[0][8, 0] == 36
    assert read(text.replace(",9,", ",,", 1), **ACROSS).missing_cells == 1


def test_some_hours_only_need_to_be_told_where_they_count_from(read, refusal, cells):
    text = hours_across(["7", "8"], [3, 4])
    refusal("first_slot", read, text, **ACROSS)
    assert cells(read(text, first_slot=0, absent="zero", **ACROSS)) == {
        ("101", "07:00", "2024-03-13"): 3,
        ("101", "08:00", "2024-03-13"): 4,
    }


def test_hours_after_midnight_belong_to_the_next_date(read):
    text = hours_across(f"{(hour + 6) % 24}:00" for hour in range(24))
    assert read(text, **ACROSS).matrices[0][0, 1] == 19
    assert read(text, day_start="06:00", **ACROSS).matrices[0].ravel().tolist() == [*range(1, 25)]
    assert read(text, end="2024-03-13", **ACROSS).total == sum(range(1, 19))


def test_one_site_needs_no_region_and_numbered_sensors_stay_regions(read):
    fields = {"layout": "wide", "time": "date", "slot": "12h"}
    assert read("date,00:00,12:00 / 2024-03-13,1,2", **fields).matrices[0].tolist() == [[1], [2]]
    sensors = read("date,1,2 / 2024-03-13 00:00,1,2 / 2024-03-13 12:00,4,3", **fields)
    assert sensors.regions == ("1", "2")


@pytest.mark.parametrize("form", ["2024-03-{:02}", "3/{}/24", "{} Mar 2024", "X2024.03.{:02}"])
def test_dates_across_the_top(form, read):
    dates = ",".join(map(form.format, range(4, 18)))
    text = f"region,lat,{dates} / North,50.1,{','.join(map(str, range(10, 24)))}"
    fields = {"layout": "wide", "region": "region", "slot": "1d", "period": "week"}
    dataset = read(text, **fields)
    assert dataset.columns[0] == ("2024-03-04", "2024-03-11")
    assert dataset.matrices[0].T.ravel().tolist() == list(range(10, 24))
    assert read(text, start="2024-03-11", **fields).total == sum(range(17, 24))


def test_years_across_the_top(read, cells):
    text = "region,code,2019,2020 / North,1,10,11 / South,2,20, / Total,,30,11"
    assert cells(read(text, layout="wide", region="region")) == {
        ("North", "all", "2019"): 10,
        ("North", "all", "2020"): 11,
        ("South", "all", "2019"): 20,
        ("South", "all", "2020"): None,
    }


def test_a_timetable_runs_past_midnight(read, cells, refusal):
    text = "zone,day,at / a,20240304,8:10:00 / a,20240304,24:00:00 / a,20240304,25:10:00"
    fields = TRIPS | {"time": ["day", "at"]}
    assert [key[1:] for key in cells(read(text, **fields))] == [
        ("00:00", "2024-03-05"),
        ("01:00", "2024-03-05"),
        ("08:00", "2024-03-04"),
    ]
    by_service = read(text, day_start="04:00", service_dates=True, **fields)
    assert (by_service.columns[0], by_service.total) == (("2024-03-04",), 3)
    # Hours from 1 to 25 are those of the day on which the clock goes back.
    refusal("time", read, text.replace("8:10", "1:00").replace("25:10", "25:00"), **fields)


@pytest.mark.parametrize("mark", [" DST", "*"])
def test_the_repeated_hour_may_be_marked(mark, read):
    text = f"at,North / 11/03/2024 01:00,10 / 11/03/2024 02:00,11 / 11/03/2024 02:00{mark},12"
    fields = {"stamps": "end", "timezone": "America/Chicago", "date_order": "mdy"}
    dataset = read(text, layout="wide", time="at", slot="1h", absent="zero", **fields)
    assert dataset.matrices[0][1, 0] == 23
    assert dataset.calendar["doubled"] == [["01:00", "2024-11-03"]]


BASKETS = ["tea,milk,scone", "beer,crisps", "tea,milk", "beer,crisps,nuts,milk", "tea"]
LISTED = "basket,items / " + " / ".join(f'{at},"{one}"' for at, one in enumerate(BASKETS, 1))


def test_baskets_in_each_of_their_forms(read, cells):
    expected = {(str(at), item): 1 for at, one in enumerate(BASKETS, 1) for item in one.split(",")}
    assert cells(read(" / ".join(BASKETS), layout="baskets")) == expected
    assert (
        cells(read(" / ".join(BASKETS[:2]), " / ".join(BASKETS[2:]), layout="baskets")) == expected
    )
    assert read(" / ".join(["Item 1,Item 2,Item 3,Item 4", *BASKETS]), layout="baskets").total == 12
    assert cells(read(LISTED, row="basket", column="items", split=",")) == expected
    lists = pl.DataFrame({"basket": range(1, 6), "items": [one.split(",") for one in BASKETS]})
    assert cells(Dataset.read(lists, row="basket", column="items")) == expected
    as_python = lists.to_pandas().map(
        lambda cell: str(cell.tolist()) if hasattr(cell, "tolist") else cell
    )
    assert cells(Dataset.read(as_python, row="basket", column="items", split=",")) == expected


def test_a_long_basket_may_come_late(read):
    assert read(" / ".join(["tea,milk"] * 300 + ["a,b,c,d,e,f"]), layout="baskets").total == 606


def test_lists_that_were_not_split_are_pointed_out(read):
    assert "give split as ','" in read(LISTED, row="basket", column="items").report["warnings"][-1]
    names = 'who,what / a,"Milk, whole" / b,"Milk, skimmed" / b,"Tea, green" / c,"Tea, green"'
    assert "split" not in " ".join(read(names, row="who", column="what").report["warnings"])


DAILY = {"region": "zone", "time": "at", "value": "n", "slot": "1d"}


def daily(**zones):
    lines = (f"{zone},2024-03-0{day},{n}" for day in (4, 5) for zone, n in zones.items())
    return " / ".join(["zone,at,n", *lines]).replace("_", " ")


@pytest.mark.parametrize(
    "totals",
    [{"Total": 65}, {"All_zones": 60}, {"West_total": 30, "East_total": 30, "Grand_Total": 60}],
)
def test_totals_are_no_regions(totals, read):
    dataset = read(daily(**totals, North=10, South=20, East=30), **DAILY)
    assert (dataset.total, dataset.report["lines_left_out"]) == (120, 2 * len(totals))


def test_a_name_that_only_sounds_like_a_total_stays(read):
    assert len(read(daily(Total=25, Shell=20, Esso=30, All_Saints=9), **DAILY).regions) == 4
    assert read(daily(Total=50, a=20, b=30), filter="zone in Total,a,b", **DAILY).total == 200


def test_a_grid_loses_its_total_line_and_column(read):
    text = "store,tea,milk,Total / Total,4,6,10 / S1,1,2,3 / S2,3,4,7"
    assert read(text, layout="wide", row="store").matrices[0].tolist() == [[1, 2], [3, 4]]


def test_markers_of_a_missing_label_are_no_labels(read):
    fields = {"row": "who", "column": "what"}
    dataset = read(
        "who,what / m1,tea / NA,tea / null,beer / guest,tea", missing_values="guest", **fields
    )
    assert (dataset.rows, dataset.report["lines_left_out"]) == (("m1",), 3)
    assert read("who,what / EU,tea / NA,tea / APAC,tea", **fields).rows == ("APAC", "EU", "NA")


def test_a_tract_keeps_its_trailing_zero(read):
    text = "z,k / 4120.10,a / 4120.10,b / 4120.1,a / 4120.01,a"
    assert read(text, row="z", column="k").rows == ("4120.01", "4120.10")


def test_ids_that_lost_their_zeros_join_the_stored_ones_and_a_lookup(read):
    stored = read("zone,at / 06001,2024-03-04 / 06003,2024-03-04", **TRIPS)
    lookup = b"zone,name\n6001,Alameda"
    dataset = read("zone,at / 6001,2024-03-05", extend=stored, region_lookup=lookup)
    assert dataset.tallies.total.tolist() == [2, 1]
    assert dataset.about["names"] == {"region": {"06001": "Alameda"}}


def test_an_id_of_each_line_is_named_as_the_mistake(read):
    text = " / ".join(["zone,at", *(f"t{at},2024-03-04 0{at}:00" for at in range(6))])
    assert "probably an id of each line" in read(text, **TRIPS).report["warnings"][0]


@pytest.mark.parametrize("rename", ["started=at", {"at": "started"}])
def test_a_column_may_have_two_names(rename, read, refusal):
    files = "zone,at / 7,2024-01-31 08:05", "Zone,started / 7,2024-02-01 08:15"
    assert "give rename" in refusal("time", read, *files, **TRIPS)
    assert read(*files, rename=rename, **TRIPS).tallies.total.tolist() == [2]


def test_a_column_may_be_in_only_some_files(read, refusal):
    files = "at,A,B / 2024-01-01,1,2", "at,A,C,state / 2024-01-02,3,4,ok / 2024-01-03,5,6,off"
    fields = {"layout": "wide", "time": "at", "slot": "1d", "missing_if": "state = off"}
    dataset = read(*files, include=["A", "C"], **fields)
    assert (dataset.regions, dataset.total, dataset.missing_cells) == (("A", "C"), 8, 3)
    refusal("include", read, *files, include=["A", "D"], **fields)
    refusal("missing_if", read, files[0], **fields)


JANUARY = "zone,zone_id,at / Elm St,7,2024-01-31 / Oak St,8,2024-01-31"
FEBRUARY = "zone,zone_id,at / Town Hall,7,2024-02-01 / Oak St,8,2024-02-01"


def test_a_station_that_keeps_its_id_is_one_region(read):
    for dataset in (
        read(JANUARY, FEBRUARY, **TRIPS),
        read(FEBRUARY, extend=read(JANUARY, **TRIPS)),
    ):
        assert dataset.regions == ("Elm St", "Oak St")
        assert "'Town Hall' have the same id" in dataset.report["warnings"][0]


def test_a_station_that_takes_another_ones_place_is_pointed_out(read):
    first, second = (text.replace("zone_id", "bike") for text in (JANUARY, FEBRUARY))
    assert 'rename as "Elm St=Town Hall"' in read(first, second, **TRIPS).report["warnings"][0]
    renamed = read(second, extend=read(first, **TRIPS), rename="Elm St=Town Hall")
    assert (renamed.regions, renamed.tallies.total.tolist()) == (("Oak St", "Town Hall"), [2, 2])


def test_counts_that_are_sent_again_under_a_new_name_are_not_doubled(read):
    lines = " / ".join(f"2024-01-01 0{at}:00,{at * 5 % 7 + 1},1" for at in range(7))
    fields = {"layout": "wide", "time": "at", "slot": "1h", "overlap": "replace"}
    assert read(f"at,Elm,Oak / {lines}", f"at,Hall,Oak / {lines}", **fields).total == 35
