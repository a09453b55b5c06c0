"""Keep model files as this release writes them: `python -m tests.stored_databases.models`.

Run it after raising the format's version. Never rewrite the files of a released version.
"""

import json
from pathlib import Path

import numpy as np

import rnmf

FOLDER = Path(__file__).parent
FIELDS = {"region": "gate", "time": "at", "value": "count", "slot": "6h", "absent": "zero"}


def gate_lines(days):
    """Counts at three gates, on some days of January 2024."""
    return [
        {"gate": gate, "at": f"2024-01-{day:02} {hour:02}:00", "count": count}
        for size, gate in enumerate(("007", "North", "South"), 1)
        for day in days
        for hour in (0, 6, 12, 18)
        for count in [size * (5 + hour) * (2 if day % 7 in (6, 0) else 3) + day * hour % 5]
    ]


def gates():
    return rnmf.Dataset.read(gate_lines(range(1, 29)), **FIELDS)


def till_lines():
    """Three kinds of shopper, with and without cards."""
    return [
        {"member": f"m{at}" if at < 12 else None, "group": f"g{at % 3}", "item": f"i{item}"}
        for at in range(36)
        for item in range(12)
        for _ in range((3 * (item % 3 == at % 3) + (item == at % 12)) * ((at + item) % 5 > 0))
    ]


def till():
    return rnmf.Dataset.read_till(till_lines(), row="member", column="item", group="group")


if __name__ == "__main__":
    data, totals, membership = till()
    models = {
        "regional": rnmf.fit(gates(), [("007", "North"), ("North", "South", 2)], rank=2),
        "mixed": rnmf.fit(data, method="mixed", totals=totals, membership=membership, rank=3),
    }
    for method, model in models.items():
        model.rename({0: "First"})
        path = FOLDER / "model.rnmf"
        model.save(path)
        with np.load(path) as arrays:
            version = json.loads(arrays["header"].tobytes())["version"]
        path.rename(FOLDER / f"model-{version}-{method}.rnmf")
