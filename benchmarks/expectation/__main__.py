"""Score the expected values on real counts, with default settings, and print the tables."""

import argparse
from importlib import import_module
from pathlib import Path

from benchmarks.public_data import DEFAULT_FOLDER

PARTS = ("gaps", "forecasts", "alerts")
"""Modules of this package, each with `main(folder, seed)` and `timing(folder)`."""


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.expectation", description=__doc__)
    parser.add_argument("--only", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument("--data", type=Path, default=DEFAULT_FOLDER)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--timing", action="store_true", help="measure the costs alone")
    options = parser.parse_args()
    for name in options.only:
        part = import_module(f"benchmarks.expectation.{name}")
        if not options.timing:
            part.main(options.data, options.seed)
        part.timing(options.data)


if __name__ == "__main__":
    main()
