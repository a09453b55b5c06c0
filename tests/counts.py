"""Ten weeks of counts in three zones as lines, with a gap, a surge and a day to come."""

from datetime import datetime, timedelta

import numpy as np
import polars as pl

FIELDS = {"region": "zone", "time": "at", "value": "n", "slot": "4h", "absent": "missing"}
DAYS = 70
LAST_DAY, NEXT_DAY = "2024-03-10", "2024-03-11"


def simulate_lines():
    """Give the fitted days and the next one. Zone b surges on 14 February and on that day."""
    week = np.resize([1, 1, 1, 1, 1.1, 0.6, 0.4], DAYS + 1)
    means = np.einsum("z,d,s->zds", [300, 200, 100], week, [0.1, 0.3, 1, 0.8, 1, 0.5])
    means[1, [44, DAYS], 1:3] *= 4
    counts = np.random.default_rng(0).poisson(means)
    lines = pl.DataFrame(
        [
            ("abc"[zone], datetime(2024, 1, 1) + timedelta(day, hours=4 * slot), int(count))
            for (zone, day, slot), count in np.ndenumerate(counts)
            if (zone, day) != (0, 20)
        ],
        ["zone", "at", "n"],
        orient="row",
    )
    new = pl.col("at") >= datetime.fromisoformat(NEXT_DAY)
    return lines.filter(~new), lines.filter(new)
