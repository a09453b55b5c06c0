import io

import numpy as np
import pytest

from rnmf import Dataset, InputError

FIELDS = {"row": "who", "column": "what", "time": "when"}
HEADER = b"when,who,what,age,n\n"
JANUARY = HEADER + (
    b"1970-01-02 09:00,a,x,young,2\n1970-01-02 17:00,a,x,young,1\n1970-01-04 09:00,a,x,young,-1\n"
    b"1970-01-03 09:00,,y,old,5\n1970-01-05 09:00,,x,,1\n"
)
FEBRUARY = HEADER + b"1970-02-01 09:00,a,x,young,4\n1970-02-01 09:00,b,y,old,1\n"


def entries(dataset):
    rows, columns, *figures = (part.tolist() for part in dataset.timeline)
    labels = [dataset.rows[at] for at in rows], [dataset.columns[0][at] for at in columns]
    return sorted(zip(*labels, *figures, strict=True))


def test_members_and_groups_keep_their_purchases_by_day():
    till = Dataset.read_till(JANUARY, group="age", value="n", negative="net", **FIELDS)
    assert entries(till.data) == [("a", "x", 1, 3, 2)]
    assert till.data.total == 2
    assert entries(till.totals) == [("(no group)", "x", 4, 1, 1), ("old", "y", 2, 5, 1)]
    assert till.membership.timeline is None


def test_a_till_may_have_no_anonymous_line():
    till = Dataset.read_till(FEBRUARY, group="age", **FIELDS)
    assert (till.totals.total, till.totals.rows) == (0, ("old", "young"))


@pytest.mark.parametrize(("overlap", "days"), [("add", [1, 3, 31, 31]), ("replace", [31, 31])])
def test_dates_follow_the_cells_when_a_dataset_is_extended(overlap, days):
    both = Dataset.read(FEBRUARY, extend=Dataset.read(JANUARY, **FIELDS), overlap=overlap)
    assert sorted(both.timeline.days) == days
    assert both.timeline.amounts.sum() == both.total


def test_dates_are_dropped_where_only_some_lines_have_them():
    undated = Dataset.read(JANUARY, row="who", column="what")
    assert Dataset.read(FEBRUARY, extend=undated, overlap="add", time="when").timeline is None


def test_an_npz_file_keeps_the_dates_and_is_checked():
    dataset, file = Dataset.read(FEBRUARY, **FIELDS), io.BytesIO()
    dataset.write(file, "npz")
    assert entries(Dataset.read(file.getvalue())) == entries(dataset)

    file.seek(0)
    damaged = io.BytesIO()
    np.savez(damaged, **(dict(np.load(file)) | {"timeline_rows": [0, 9]}))
    with pytest.raises(InputError, match="timeline"):
        Dataset.read(damaged.getvalue())
