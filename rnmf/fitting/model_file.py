"""The stored form of a model: an outline, and the regions' factors. A file holds both."""

import json
import zipfile
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import IO, Any, TypeVar, get_type_hints

import numpy as np
from numpy.typing import NDArray

from rnmf.answers.surprise import keep_baselines
from rnmf.core.arrays import Arrays, Floats, Integers
from rnmf.core.errors import InputError
from rnmf.core.factorization import Factor, Factorization
from rnmf.core.labels import ByLabel
from rnmf.core.shop import Scale, Shop
from rnmf.core.writing import replacing
from rnmf.inputs import Graph

FORMAT = "rnmf-model"
VERSION = 1

Shared = TypeVar("Shared")


def pack(model: Factorization) -> tuple[dict[str, Any], Arrays]:
    """Give a JSON-ready header and a few named arrays, however many regions there are."""
    header, arrays = pack_outline(model)
    bases, basis_of = _distinct(model.basis.values())
    weights = np.concatenate(list(model.weights.values()), axis=None)
    return header, {"bases": np.stack(bases), "basis_of": basis_of, "weights": weights, **arrays}


def pack_outline(model: Factorization) -> tuple[dict[str, Any], Arrays]:
    """Give all but the regions' factors, of which the model may hold only some."""
    column_sets, columns_of = _distinct(model.columns.values())
    baselines = dict(model.baselines)
    header = {
        "format": FORMAT,
        "version": VERSION,
        "method": model.method,
        "params": dict(model.params),
        "names": list(model.names),
        "regions": list(model.columns),
        "rows": list(model.rows),
        "column_sets": [list(labels) for labels in column_sets],
        "factor_labels": {name: list(factor.labels) for name, factor in model.factors.items()},
        "graph_nodes": list(model.graph.nodes) if model.graph else None,
        "absent": model.absent,
        "baselines": list(baselines),
        "metrics": dict(model.metrics),
        "trace": dict(model.trace),
        "warnings": list(model.warnings),
        "about": dict(model.about),
    }
    arrays: Arrays = {
        "columns_of": columns_of,
        **{f"factor.{name}": factor.values for name, factor in model.factors.items()},
        **{f"baseline.{axis}": values for axis, values in baselines.items()},
    }
    if model.graph:
        arrays |= {"edges": model.graph.edges, "edge_weights": model.graph.weights}
    if model.shop:
        scale, *parts = model.shop
        header["shop"] = scale._asdict()
        for name, part in zip(Shop._fields[1:], parts, strict=True):
            arrays |= {f"shop.{name}.{key}": each for key, each in part._asdict().items()}  # type: ignore[attr-defined]
    return header, arrays


def unpack(header: Mapping[str, Any], arrays: Mapping[str, NDArray[Any]]) -> Factorization:
    """Undo `pack`. The model's factors are views of `arrays`."""
    check_version(header, VERSION)
    regions, bases = header["regions"], list(arrays["bases"])
    rank, widths = bases[0].shape[1], np.array(list(map(len, header["column_sets"])))
    blocks = np.split(arrays["weights"], rank * np.cumsum(widths[arrays["columns_of"]])[:-1])
    basis = ByLabel(regions, (bases[at] for at in arrays["basis_of"].tolist()))
    weights = ByLabel(regions, (block.reshape(rank, -1) for block in blocks))
    return unpack_outline(header, arrays, basis, weights)


def check_version(header: Mapping[str, Any], newest: int) -> None:
    if header["version"] > newest:
        raise InputError(
            f"this model is stored in format {header['version']}, and this rnmf reads up to "
            f"format {newest}; upgrade rnmf"
        )


def unpack_outline(
    header: Mapping[str, Any],
    arrays: Mapping[str, NDArray[Any]],
    basis: ByLabel[Floats],
    weights: ByLabel[Floats],
) -> Factorization:
    regions, nodes = header["regions"], header["graph_nodes"]
    column_sets = [tuple(each) for each in header["column_sets"]]
    columns = [column_sets[at] for at in arrays["columns_of"].tolist()]
    return Factorization(
        method=header["method"],
        params=header["params"],
        rows=tuple(header["rows"]),
        columns=ByLabel(regions, columns),
        basis=basis,
        weights=weights,
        metrics=header["metrics"],
        trace=header["trace"],
        factors={
            name: Factor(tuple(labels), arrays[f"factor.{name}"])
            for name, labels in header["factor_labels"].items()
        },
        warnings=tuple(header["warnings"]),
        about=header["about"],
        graph=Graph(tuple(nodes), arrays["edges"], arrays["edge_weights"]) if nodes else None,
        absent=header["absent"],
        names=tuple(header["names"]),
        shop=_unpack_shop(header["shop"], arrays) if "shop" in header else None,
        baselines={axis: arrays[f"baseline.{axis}"] for axis in header["baselines"]},
    )


def _unpack_shop(scale: Mapping[str, Any], arrays: Mapping[str, NDArray[Any]]) -> Shop:
    parts = {
        name: kind._make(arrays[f"shop.{name}.{key}"] for key in kind._fields)
        for name, kind in get_type_hints(Shop).items()
        if kind is not Scale
    }
    return Shop(Scale(**scale), **parts)


def write_model(model: Factorization, file: IO[bytes]) -> None:
    """Write an NPZ archive whose `header` member holds the bytes of the JSON header."""
    header, arrays = pack(model)
    arrays["header"] = np.frombuffer(json.dumps(header).encode(), np.uint8)
    np.savez(file, allow_pickle=False, **arrays)


def read_model(file: IO[bytes]) -> Factorization:
    """Undo `write_model`."""
    try:
        with np.lib.npyio.NpzFile(file, allow_pickle=False) as archive:
            arrays = dict(archive)
        return unpack(json.loads(arrays.pop("header").tobytes()), arrays)
    except InputError:
        raise
    except (zipfile.BadZipFile, LookupError, ValueError) as error:
        message = f"this is not a model file as `Model.save` writes it, or it is damaged: {error}"
        raise InputError(message, "file") from None


def _distinct(values: Iterable[Shared]) -> tuple[list[Shared], Integers]:
    """Give each object once, and where to find each of `values` among them."""
    seen: dict[int, tuple[int, Shared]] = {}
    found = [seen.setdefault(id(value), (len(seen), value))[0] for value in values]
    return [value for _, value in seen.values()], np.array(found, dtype=np.int32)


def save(model: Factorization, path: Path) -> None:
    with replacing(path) as file:
        write_complete(model, file)


def write_complete(model: Factorization, file: IO[bytes]) -> None:
    """Write a model that can score days and members without its data."""
    keep_baselines(model)
    write_model(model, file)
