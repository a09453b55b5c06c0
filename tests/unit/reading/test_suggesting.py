"""Suggested roles, on tables shaped like real exports, with and without telling headers."""

import io
import json
import zipfile
from datetime import datetime, timedelta

import numpy as np
import polars as pl
import pytest

from rnmf import Dataset
from rnmf.reading.suggesting.glance import glance
from rnmf.reading.suggesting.side_files import suggest_groups, suggest_lookup, suggest_map
from rnmf.samples import AUCKLAND
from rnmf.simulation import simulate_till

START = datetime(2024, 3, 4)
LINES = 3000


def skewed(random, labels, count=LINES):
    weights = random.lognormal(0, 1, len(labels))
    return random.choice(labels, count, p=weights / weights.sum())


def stamps(seconds, pattern="%Y-%m-%d %H:%M:%S"):
    return [f"{START + timedelta(seconds=int(each)):{pattern}}" for each in seconds]


def taxi(random, pattern="%Y-%m-%d %H:%M:%S"):
    began, zones = np.sort(random.integers(0, 14 * 86400, LINES)), np.arange(1, 80)
    table = {
        "VendorID": random.integers(1, 3, LINES),
        "pickup_datetime": stamps(began, pattern),
        "dropoff_datetime": stamps(began + 600, pattern),
        "passenger_count": random.geometric(0.6, LINES),
        "trip_distance": random.exponential(3, LINES).round(2),
        "PULocationID": skewed(random, zones),
        "DOLocationID": random.choice(zones, LINES),
        "fare": random.exponential(12, LINES).round(1),
    }
    return table, {"region": ["PULocationID"], "time": ["pickup_datetime"], "slot": "1h"}


def taxi_to_the_minute(random):
    return taxi(random, "%d/%m/%Y %H:%M")


def bikes(random):
    began, names = random.integers(0, 14 * 86400, LINES), [f"{at} St" for at in range(50)]
    table = {
        "ride_id": [f"{each:X}" for each in random.integers(2**40, 2**41, LINES)],
        "rideable_type": random.choice(["classic", "electric"], LINES),
        "started_at": stamps(began),
        "ended_at": stamps(began + 500),
        "start_station_name": skewed(random, names),
        "end_station_name": skewed(random, names),
        "start_lat": random.normal(40, 0.01, LINES).round(5),
        "start_lng": random.normal(-74, 0.01, LINES).round(5),
        "member_casual": random.choice(["member", "casual"], LINES),
    }
    return table, {"region": ["start_station_name"], "time": ["started_at"], "slot": "1h"}


def grid(random, sites=20, hours=24 * 7):
    hour, site = np.divmod(np.arange(sites * hours), sites)
    return hour, site, random.poisson(random.lognormal(2, 1, sites)[site] * (hour % 24) / 12)


def counters_by_date_and_hour(random):
    hour, site, counts = grid(random)
    table = {
        "date": stamps(hour * 3600, "%d.%m.%Y"),
        "hour": hour % 24,
        "volume": counts,
        "site": 7000 + 3 * site,
    }
    fields = {"time": ["date", "hour"], "slot": "1h", "region": ["site"], "value": "volume"}
    return table, fields | {"absent": "missing"}


def counters_by_direction(random):
    hour, site, counts = grid(random)
    table = {
        "detector": [f"D{each // 2}" for each in site],
        "direction": np.where(site % 2, "in", "out"),
        "timestamp": stamps(hour * 900),
        "flow": counts,
    }
    fields = {"time": ["timestamp"], "slot": "1h", "region": ["detector"], "value": "flow"}
    return table, fields | {"absent": "missing"}


def daily_totals_without_zeros(random):
    day, site, counts = grid(random, hours=90)
    table = {"station": 100 + site, "day": stamps(day * 86400, "%Y%m%d"), "rides": counts}
    fields = {"time": ["day"], "slot": "1d", "period": "week", "region": ["station"]}
    kept = pl.DataFrame(table).filter(pl.col("rides") > 0).to_dict()
    return kept, fields | {"value": "rides", "absent": "zero"}


def sensors_across(random):
    table = {"when": stamps(np.arange(200) * 1800)}
    table |= {f"Bridge {at}": random.poisson(9, 200) for at in range(4)}
    return table, {"layout": "wide", "time": ["when"], "slot": "30min"}


def online_shop(random):
    invoice = np.sort(random.integers(0, 400, LINES))
    customer, item = skewed(random, np.arange(12000, 12120), 400), skewed(random, np.arange(200))
    table = {
        "InvoiceNo": 536000 + invoice,
        "StockCode": 20000 + item,
        "Description": [f"MUG NO {each}" for each in item],
        "Quantity": random.geometric(0.2, LINES),
        "InvoiceDate": stamps(invoice * 7020, "%m/%d/%Y %H:%M"),
        "UnitPrice": (item % 17 + 0.95).round(2),
        "CustomerID": [None if at % 5 == 0 else int(customer[at]) for at in invoice],
        "Country": np.array(["UK", "France", "Spain"])[customer[invoice] % 3],
    }
    fields = {"row": ["CustomerID"], "column": ["Description"], "group": ["Country"]}
    return table, fields | {"time": ["InvoiceDate"]}


def simulated_till(_):
    fields = {"row": ["member"], "column": ["item"], "group": ["group"], "time": ["date"]}
    return simulate_till().to_dict(), fields


TABLES = [
    taxi,
    taxi_to_the_minute,
    bikes,
    counters_by_date_and_hour,
    counters_by_direction,
    daily_totals_without_zeros,
    sensors_across,
    online_shop,
    simulated_till,
]


def as_csv(table, **options):
    return pl.DataFrame(table).write_csv(**options).encode()


@pytest.mark.parametrize("telling", [True, False], ids=["own headers", "meaningless headers"])
@pytest.mark.parametrize("make", TABLES)
def test_roles_are_found_from_the_cells(make, telling):
    table, fields = make(np.random.default_rng(0))
    names = {name: name if telling else f"k{'xqzjvwyfg'[at]}" for at, name in enumerate(table)}
    wanted = {
        field: [names[each] for each in one] if isinstance(one, list) else names.get(one, one)
        for field, one in fields.items()
    }

    seen = glance(as_csv({names[name]: cells for name, cells in table.items()}))

    assert (seen.side, seen.fields) == (None, wanted)
    assert (seen.titles, len(seen.lines)) == (list(names.values()), 6)


def test_a_file_sorted_by_place_is_judged_by_more_than_its_start():
    seen = glance(AUCKLAND / "counts.parquet")

    assert Dataset.read(AUCKLAND / "counts.parquet", **seen.fields).shape == {
        "regions": 21,
        "rows": 24,
        "columns": 730,
    }


@pytest.mark.parametrize(
    ("text", "total"),
    [
        ("site,date," + ",".join(f"{h}:00" for h in range(24)) + "\n7,2024-03-04" + ",2" * 24, 48),
        ("area,2024-03-04,2024-03-05,2024-03-06\nNorth,1,2,3\nSouth,4,5,6", 21),
        ("member,tea,milk,beer\nm1,1,0,2\nm2,0,3,1", 7),
        ("tea,milk,scone\nbeer,tea\nmilk,beer", 7),
        ('basket,items\nb1,"tea,milk"\nb2,"beer,tea"', 4),
        ("region,row,column,value\na,1,1,5", 5),
    ],
)
def test_other_layouts_are_read_as_suggested(text, total):
    assert Dataset.read(text.encode(), **glance(text.encode()).fields).total == total


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_a_spreadsheets_export_needs_no_fields(encoding):
    text = "Zählstelle;Zeit;Anzahl\n" + "".join(
        f"{site};14.03.2024 {hour}:00;{hour}\n" for site in ("Süd", "Nord") for hour in range(24)
    )

    seen = glance(text.encode(encoding))

    assert seen.lines[0] == ["Süd", "14.03.2024 0:00", "0"]
    assert Dataset.read(text.encode(encoding), **seen.fields).total == 552


@pytest.mark.parametrize("spelling", ["{:.3E}", "{:_}", "{} cars"])
def test_oddly_written_counts_and_a_stray_note_keep_their_roles(spelling):
    table, _ = counters_by_direction(np.random.default_rng(0))
    table["flow"] = [spelling.format(1000 * each).replace("_", "\xa0") for each in table["flow"]]
    table["timestamp"][7] = "see note 3"

    fields = glance(as_csv(table)).fields

    assert (fields["time"], fields["value"]) == (["timestamp"], "flow")


@pytest.mark.parametrize("across", [False, True])
@pytest.mark.parametrize("step", ["1w", "1mo"])
def test_weekly_and_monthly_totals_keep_their_step(step, across):
    dates = pl.date_range(START.replace(day=1), datetime(2025, 6, 1), step, eager=True)
    table = pl.DataFrame({"date": dates}).join(pl.DataFrame({"shop": [*"abc"]}), how="cross")
    table = table.with_row_index("visits", 10)
    file = (table.pivot("date", index="shop") if across else table).write_csv().encode()

    data = Dataset.read(file, **glance(file).fields)

    assert data.shape == {"regions": 3, "rows": 1, "columns": len(dates)}


def test_a_zip_is_judged_by_its_first_table():
    table, fields = taxi(np.random.default_rng(0))
    with zipfile.ZipFile(packed := io.BytesIO(), "w") as archive:
        for name in ("a.csv", "b.csv"):
            archive.writestr(name, as_csv(table))

    assert glance(packed.getvalue()).fields == fields


def test_a_person_may_overrule_the_subject():
    table, _ = online_shop(np.random.default_rng(0))

    assert glance(as_csv(table), "places").fields["time"] == ["InvoiceDate"]
    assert "row" not in glance(as_csv(table), "places").fields


def test_side_files_are_told_from_data():
    assert glance(AUCKLAND / "sensors.csv").side == "map"
    assert glance(AUCKLAND / "edges.csv").side == "neighbours"
    assert glance(b"zone,borough,name\n1,Queens,Astoria\n2,Queens,Corona").side == "names"


def test_a_map_is_joined_by_the_property_that_holds_the_regions():
    features = [
        {
            "type": "Feature",
            "properties": {"OBJECTID": at + 1, "code": f"0{at + 40}", "label": f"Ward {at}"},
            "geometry": {"type": "Point", "coordinates": [10 + at / 100, 50]},
        }
        for at in range(5)
    ]
    file = json.dumps({"type": "FeatureCollection", "features": features}).encode()

    found = suggest_map(file, ("41", "42", "99"))

    assert found.fields == {"id_property": "code", "name_property": "label"}


def test_tables_of_names_and_of_groups_are_joined_to_the_right_column():
    till = as_csv({"household": [1, 2, 3, 1], "product": [51, 52, 51, 53]})
    products = as_csv({"aisle": [*"aab"], "id": [51, 52, 53], "what": ["tea", "jam", "gin"]})
    homes = as_csv({"household": [1, 2, 3], "age": ["young", "old", "old"]})

    assert suggest_lookup(products, till, "product") == ("id", "what")
    assert suggest_lookup(homes, till, "product") is None
    assert suggest_groups(homes, till, "household") == ("household", "age")
    assert suggest_groups(products, till, "household") is None
