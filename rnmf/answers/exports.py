"""A model's factors with their labels, as frames and in four file formats."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import IO, Any, Literal, cast, get_args

import numpy as np
import polars as pl

from rnmf.core.arrays import Floats
from rnmf.core.errors import InputError, LimitError
from rnmf.core.factorization import Factor, Factorization
from rnmf.core.labels import Labels
from rnmf.core.schema import Schema
from rnmf.core.writing import (
    PART_LINES,
    TableFormat,
    member_name,
    replacing,
    text,
    write_npz,
    write_table,
)

FactorFormat = Literal["json", "csv", "parquet", "npz"]
MEDIA_TYPES = {
    "json": "application/json",
    "csv": "text/csv",
    "parquet": "application/vnd.apache.parquet",
    "npz": "application/octet-stream",
}
MAX_JSON_NUMBERS = 10_000_000


class FactorDocument(Schema):
    labels: list[str]
    values: list[list[float]] | list[float]
    """One row, or one number, for each label."""


class FactorsDocument(Schema):
    """A region's matrix is about its basis times its weights."""

    components: list[str]
    """The components' names."""
    regions: list[str]
    rows: list[str]
    columns: dict[str, list[str]]
    """Each region's column labels."""
    basis: dict[str, list[list[float]]]
    """Rows x components for each region."""
    weights: dict[str, list[list[float]]]
    """Components x columns for each region."""
    factors: dict[str, FactorDocument]
    """What only some methods find, such as the `groups` and `c` of `mixed`."""


def write_factors(
    model: Factorization, format: str, file: IO[bytes], region: object = None
) -> None:
    """Write every factor, or one region's."""
    regions = model.chosen_regions(region)
    if format == "json":
        file.write(_document(model, regions).model_dump_json().encode())
    elif format == "npz":
        write_npz(_members(model, regions), file)
    elif format in get_args(TableFormat):
        write_table(long_frames(model, regions), cast(TableFormat, format), file)
    else:
        choices = ", ".join(get_args(FactorFormat))
        raise InputError(f"no format {format!r}; choose from {choices}", "format")


def long_frames(model: Factorization, regions: Labels) -> Iterator[pl.DataFrame]:
    """Give `factor, region, label, component, name, value`, in parts of bounded size."""
    longest = max(len(model.rows), *(len(model.columns[region]) for region in regions))
    step = max(1, PART_LINES // (longest * model.rank))
    for name in ("basis", "weights"):
        for start in range(0, len(regions), step):
            batch = regions[start : start + step]
            yield _long(model, name, batch, [_regional(model, name, each) for each in batch])
    for name, factor in _further(model, regions).items():
        yield _long(model, name, [None], [factor])


def wide_frame(model: Factorization, name: str, region: object) -> pl.DataFrame:
    """Give one factor with a line for each label and a column for each component."""
    if name in ("basis", "weights"):
        regions = model.chosen_regions(region)
        keys, values = stacked(regions, [_regional(model, name, each) for each in regions])
        keys = keys.rename({"label": "row" if name == "basis" else "column"})
    elif name in model.factors:
        factor = _further(model, model.chosen_regions(region))[name]
        keys, values = pl.DataFrame({"label": text(factor.labels)}), factor.values
    else:
        choices = ", ".join(["basis", "weights", *model.factors])
        raise InputError(f"no factor {name!r}; choose from {choices}", "factor")
    return by_component(keys, values, model.names if values.ndim == 2 else (name,))


def by_component(keys: pl.DataFrame, values: Floats, names: Labels) -> pl.DataFrame:
    """Put a column for each component beside `keys`."""
    columns = values.reshape(len(values), len(names)).T
    return keys.hstack([pl.Series(name, each) for name, each in zip(names, columns, strict=True)])


def _regional(model: Factorization, name: str, region: str) -> Factor:
    if name == "basis":
        return Factor(model.rows, model.basis[region])
    return Factor(model.columns[region], model.weights[region].T)


def _further(model: Factorization, regions: Labels) -> Mapping[str, Factor]:
    factors = dict(model.factors)
    if "regions" in factors and len(regions) == 1:
        at = factors["regions"].labels.index(regions[0])
        factors["regions"] = Factor(regions, factors["regions"].values[at : at + 1])
    return factors


def stacked(regions: Sequence[str | None], parts: list[Factor]) -> tuple[pl.DataFrame, Floats]:
    """Put regions' factors end to end, beside a frame of `region` and `label`."""
    owner = np.repeat(np.arange(len(parts)), [len(part.labels) for part in parts])
    keys = {
        "region": pl.Series(regions, dtype=pl.String).gather(owner),
        "label": text(label for part in parts for label in part.labels),
    }
    return pl.DataFrame(keys), np.concatenate([part.values for part in parts])


def _long(
    model: Factorization, name: str, regions: Sequence[str | None], parts: list[Factor]
) -> pl.DataFrame:
    keys, values = stacked(regions, parts)
    if values.ndim == 1:
        component = pl.Series([None] * len(values), dtype=pl.Int32)
    else:
        keys = keys[np.repeat(np.arange(len(values)), model.rank)]
        component = pl.Series(np.tile(np.arange(model.rank, dtype=np.int32), len(values)))
    return keys.select(
        pl.lit(name).alias("factor"),
        pl.all(),
        component=component,
        name=text(model.names).gather(component),
        value=pl.Series(values.ravel(), dtype=pl.Float64),
    )


def _document(model: Factorization, regions: Labels) -> FactorsDocument:
    if sum(model.basis[r].size + model.weights[r].size for r in regions) > MAX_JSON_NUMBERS:
        raise LimitError(
            f"JSON holds up to {MAX_JSON_NUMBERS:,} numbers; "
            "ask for one region, or for npz, parquet or csv",
            "format",
        )
    return FactorsDocument.model_construct(
        components=list(model.names),
        regions=list(regions),
        rows=list(model.rows),
        columns={region: list(model.columns[region]) for region in regions},
        basis={region: model.basis[region].tolist() for region in regions},
        weights={region: model.weights[region].tolist() for region in regions},
        factors={
            name: FactorDocument(labels=list(factor.labels), values=factor.values.tolist())
            for name, factor in _further(model, regions).items()
        },
    )


def _members(model: Factorization, regions: Labels) -> Iterator[tuple[str, Any]]:
    yield from {"components": model.names, "regions": regions, "rows": model.rows}.items()
    if shared := len(model.regions_by_columns) == 1:
        yield "columns", model.columns[regions[0]]
    for region in regions:
        yield member_name("basis", region), model.basis[region]
        yield member_name("weights", region), model.weights[region]
        if not shared:
            yield member_name("columns", region), model.columns[region]
    for name, factor in _further(model, regions).items():
        yield f"factors/{name}", factor.values
        yield f"labels/{name}", factor.labels


def export(model: Factorization, path: Path, region: object) -> None:
    with replacing(path) as file:
        write_factors(model, path.suffix.lower().removeprefix("."), file, region)
