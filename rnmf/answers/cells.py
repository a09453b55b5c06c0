"""Expected values beside the observed ones, and gaps filled in."""

from collections import defaultdict
from collections.abc import Iterator

import numpy as np
import polars as pl

from rnmf.answers.forms import cells_of
from rnmf.answers.lookup import require
from rnmf.core.arrays import Floats
from rnmf.core.errors import LimitError
from rnmf.core.factorization import Factorization
from rnmf.core.labels import Labels
from rnmf.core.matrices import to_dense, values_at
from rnmf.core.writing import PART_LINES, text

MAX_CELLS = 500_000_000
"""The most that one table goes through."""
MAX_CELLS_IN_MEMORY = 50_000_000
FILLING = "filling gaps"


def expected_cells(model: Factorization, cells: object) -> pl.DataFrame:
    """Give the chosen cells, in the order given."""
    keys = cells_of(cells)
    regions = [model.region_label() if region is None else region for region, _, _ in keys]
    rows, columns = [row for _, row, _ in keys], [column for _, _, column in keys]
    row_at = require(rows, model.rows, "row", "cells")
    lines_of = defaultdict(list)
    for line, region in enumerate(regions):
        lines_of[region].append(line)
    require(lines_of, model.regions, "region", "cells")
    expected, observed = np.empty(len(keys)), np.empty(len(keys))
    for region, lines in lines_of.items():
        labels = model.columns[region]
        i, j = row_at[lines], require((columns[at] for at in lines), labels, "column", "cells")
        expected[lines] = np.einsum("ck,kc->c", model.basis[region][i], model.weights[region][:, j])
        if model.data is not None:
            absent = 0.0 if model.data.absent == "zero" else np.nan
            observed[lines] = values_at(model.observed(region), i * len(labels) + j, absent)
    frame = pl.DataFrame({"region": text(regions), "row": text(rows), "column": text(columns)})
    return _with_values(frame, expected, None if model.data is None else observed)


def all_cells(model: Factorization, region: object, gaps_only: bool) -> pl.DataFrame:
    return pl.concat(cell_frames(model, region, gaps_only, MAX_CELLS_IN_MEMORY))


def cell_frames(
    model: Factorization, region: object, gaps_only: bool, limit: int = MAX_CELLS
) -> Iterator[pl.DataFrame]:
    """Give every cell, or every missing one, in parts of bounded size."""
    regions = model.chosen_regions(region)
    lines = cells = len(model.rows) * sum(len(model.columns[each]) for each in regions)
    if gaps_only:
        missing = model.training(FILLING).tallies.missing
        gaps = {each: int(missing[model.region_positions[each]]) for each in regions}
        # With no gap at all, one region still gives the empty table its columns.
        regions, lines = tuple(filter(gaps.get, regions)) or regions[:1], sum(gaps.values())
    if cells > MAX_CELLS or lines > limit:
        raise LimitError(
            f"{cells:,} cells are too many for one table; ask for one region or for chosen cells",
            "region",
        )
    return _parts(model, regions, gaps_only)


def filled(model: Factorization, region: object) -> Floats:
    label = model.region_label(region)
    observed = to_dense(model.observed(label, FILLING), model.training(FILLING).absent)
    return np.where(np.isnan(observed), model.reconstruct(label), observed)


def _parts(model: Factorization, regions: Labels, gaps_only: bool) -> Iterator[pl.DataFrame]:
    rows = text(model.rows)
    for region in regions:
        columns = text(model.columns[region])
        matrix = None if model.data is None else model.observed(region)
        step = max(1, PART_LINES // len(columns))
        for start in range(0, len(rows), step):
            block = slice(start, start + step)
            expected = (model.basis[region][block] @ model.weights[region]).ravel()
            places, observed = np.arange(len(expected)), None
            if matrix is not None:
                observed = to_dense(matrix[block], model.training(FILLING).absent).ravel()
                if gaps_only:
                    places = np.flatnonzero(np.isnan(observed))
                    expected, observed = expected[places], observed[places]
            i, j = np.divmod(places, len(columns))
            keys = pl.DataFrame({"row": rows.gather(start + i), "column": columns.gather(j)})
            keys = keys.select(pl.lit(region).alias("region"), pl.all())
            yield _with_values(keys, expected, observed)


def _with_values(keys: pl.DataFrame, expected: Floats, observed: Floats | None) -> pl.DataFrame:
    keys = keys.with_columns(expected=pl.Series(expected, dtype=pl.Float64))
    if observed is None:
        return keys
    keys = keys.with_columns(observed=pl.Series(observed, dtype=pl.Float64, nan_to_null=True))
    return keys.with_columns(filled=pl.coalesce("observed", "expected"))
