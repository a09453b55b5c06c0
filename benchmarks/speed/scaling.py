"""What ten times the data costs."""

import tracemalloc
from functools import partial

import rnmf
from benchmarks.speed.inputs import city, shop
from benchmarks.speed.timing import Line, seconds, side_by_side

FIT = partial(rnmf.fit, rank=10, max_iter=30, tol=0)


def peak_megabytes(call):
    tracemalloc.start()
    call()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak / 2**20


def tenfold(_):
    pairs = {
        "regions (2,000 to 20,000)": [partial(FIT, *city(n, 24, 31)) for n in (20_000, 2_000)],
        "columns (365 to 3,650)": [partial(FIT, *city(101, 48, m)) for m in (3_650, 365)],
        "non-zeros (0.4 to 4 million)": [
            partial(FIT, shop(10_000, 20_000, density)[0], method="nmf")
            for density in (0.02, 0.002)
        ],
    }
    for name, calls in pairs.items():
        large, small = side_by_side(*(partial(seconds, call) for call in calls), repeats=3)
        yield Line(f"Time for ten times the {name}", large, "the smaller", small, 12, at_most=True)
        large, small = map(peak_megabytes, calls)
        yield Line("Memory for the same", large, "the smaller", small, 12, True, "MB")
