"""Run the papers' experiments: print their tables and draw the plots of docs/papers.md."""

import argparse
from pathlib import Path

import polars as pl

from benchmarks.papers import boroughs, retail, timing
from benchmarks.public_data import DEFAULT_FOLDER

EXPERIMENTS = {
    "bases": boroughs.draw_bases,
    "distance": boroughs.distance_against_alpha,
    "likelihood": boroughs.held_out_likelihood,
    "time-small": timing.small,
    "time-large": timing.large,
    "members": retail.table_one,
}


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.papers", description=__doc__)
    parser.add_argument("--only", nargs="+", choices=EXPERIMENTS, default=list(EXPERIMENTS))
    parser.add_argument("--data", type=Path, default=DEFAULT_FOLDER)
    parser.add_argument("--plots", type=Path, default=Path("docs/papers"))
    parser.add_argument("--ranks", type=int, nargs="+", help="in place of the papers' ranks")
    parser.add_argument("--shares", type=int, nargs="+", default=[5, 10, 20, 40], metavar="PERCENT")
    parser.add_argument("--splits", type=int, default=10)
    parser.add_argument("--threads", type=int, help="default: all cores")
    options = parser.parse_args()
    options.plots.mkdir(parents=True, exist_ok=True)
    pl.Config(
        tbl_formatting="MARKDOWN",
        tbl_hide_column_data_types=True,
        tbl_hide_dataframe_shape=True,
        tbl_rows=-1,
        tbl_cols=-1,
        tbl_width_chars=-1,
        fmt_str_lengths=100,
    )
    for name in options.only:
        print(f"\n## {name}\n\n{EXPERIMENTS[name](options)}", flush=True)


if __name__ == "__main__":
    main()
