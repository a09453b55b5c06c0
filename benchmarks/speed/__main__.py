"""Print the table of speed targets. Run it on an idle machine."""

import argparse
from pathlib import Path

from benchmarks.public_data import DEFAULT_FOLDER
from benchmarks.speed import iterations, scaling, service, solutions, waits
from benchmarks.speed.timing import HEADER
from rnmf.fitting.solve import warm_up

PARTS = {
    part.__name__: part
    for part in (
        iterations.paper_size,
        iterations.eight_lanes,
        iterations.high_ranks,
        solutions.regions_apart,
        solutions.plain_nmf,
        solutions.tensor,
        iterations.mixed,
        iterations.missing_cells,
        iterations.sparse_counts,
        service.second_worker,
        service.large_job,
        service.job_latency,
        scaling.tenfold,
        service.worker_memory,
        waits.first_fit,
        waits.rank_search,
        waits.command_line,
    )
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"any of {', '.join(PARTS)}")
    parser.add_argument("--data", type=Path, default=DEFAULT_FOLDER, help="the public data sets")
    options = parser.parse_args()
    if unknown := set(options.parts) - set(PARTS):
        parser.error(f"no such part: {', '.join(unknown)}")
    warm_up()
    print(HEADER)
    for name in options.parts or PARTS:
        for line in PARTS[name](options.data):
            print(line, flush=True)


if __name__ == "__main__":
    main()
