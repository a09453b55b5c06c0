"""A till that is read night by night is the till that is read whole."""

import numpy as np
import polars as pl
import pytest

from rnmf import Dataset, InputError

FIELDS = {"row": "member", "column": "item", "time": "date"}


@pytest.fixture(scope="module")
def lines():
    random = np.random.default_rng(0)
    members = random.choice([None, None, *(f"m{at}" for at in range(30))], 900)
    columns = {
        "date": [f"2024-03-{day:02}" for day in np.sort(random.integers(1, 11, 900))],
        "member": list(members),
        "item": [f"i{at}" for at in random.integers(0, 12, 900)],
        "group": list(random.choice(["young", "old", None], 900)),
    }
    newcomers = {"date": ["2024-03-10"] * 2, "member": ["new", None], "item": ["kale"] * 2}
    return pl.concat([pl.DataFrame(columns), pl.DataFrame(newcomers | {"group": ["teen"] * 2})])


def halves(lines):
    late = pl.col("date") > "2024-03-08"
    return lines.filter(~late), lines.filter(late)


def cells(data):
    listed = data.to_frame().filter(pl.col("value") > 0)
    return {(row, column): round(value, 6) for _, row, column, value in listed.rows()}


def days(data):
    timeline = data.timeline
    labels = np.array(data.rows)[timeline.rows], np.array(data.columns[0])[timeline.columns]
    return sorted(zip(*labels, timeline.days, timeline.lines, strict=True))


def test_later_days_are_added_to_all_three_matrices(lines):
    earlier, later = halves(lines)
    whole = Dataset.read_till(lines, group="group", **FIELDS)

    till = Dataset.read_till(later, extend=Dataset.read_till(earlier, group="group", **FIELDS))

    assert list(map(cells, till[:2])) == list(map(cells, whole[:2]))
    assert list(map(days, till[:2])) == list(map(days, whole[:2]))
    assert till.membership.columns[0] == till.totals.rows
    shares, right = cells(till.membership), cells(whole.membership)
    assert shares.keys() == right.keys()
    assert shares["new", "teen"] == 1
    # Earlier lines with no group count as if they were in the member's usual ones.
    assert max(abs(shares[key] - right[key]) for key in right) < 0.1


def test_later_days_are_added_to_a_till_with_no_groups(lines):
    earlier, later = halves(lines)

    data = Dataset.read(later, extend=Dataset.read(earlier, **FIELDS))

    assert cells(data) == cells(Dataset.read(lines, **FIELDS))
    with pytest.raises(InputError, match="overlaps earlier data"):
        Dataset.read(later, extend=data)


def test_a_night_is_not_added_twice_unasked(lines):
    till, later = Dataset.read_till(lines, group="group", **FIELDS), halves(lines)[1]

    for overlap in ("refuse", "replace"):
        with pytest.raises(InputError) as refusal:
            Dataset.read_till(later, extend=till, overlap=overlap)
        assert list(refusal.value.fields) == ["overlap"]
    doubled = Dataset.read_till(later, extend=till, overlap="add")
    assert doubled.data.total == till.data.total + later["member"].count()
