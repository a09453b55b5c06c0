"""Paths, frames and arrays, as the files and JSON that the server takes."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from io import BytesIO
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO, Any

import numpy as np
from pydantic_core import PydanticSerializationError, to_json, to_jsonable_python
from scipy import sparse

from rnmf.answers.forms import is_table
from rnmf.core.errors import InputError
from rnmf.fitting.model import Model
from rnmf.inputs import Dataset
from rnmf.reading.files.sources import is_file
from rnmf.reading.recipe import FileFields
from rnmf.views import View

Files = Sequence[tuple[str, tuple[str, IO[bytes]]]]


def id_of(stored: object) -> str:
    id = stored.id if isinstance(stored, View | Model) else stored
    if not isinstance(id, str):
        raise InputError(f"give an id, or something that a server stores, not {stored!r:.60}")
    return id


def plain(fields: Mapping[str, Any]) -> dict[str, Any]:
    """Give fields ready for JSON. A stored resource stands for its id."""
    ids = {name: id_of(one) for name, one in fields.items() if isinstance(one, View | Model)}
    try:
        return dict(to_jsonable_python({**fields, **ids}, fallback=_listed))
    except PydanticSerializationError as error:
        raise InputError(str(error)) from None


def matrices_of(data: Any) -> dict[str, Any]:
    """Give the JSON fields of a dataset, or of bare numbers that have no labels."""
    if isinstance(data, Dataset):
        labels = {"regions": data.regions, "rows": data.rows, "columns": data.columns[0]}
        return {"matrices": [_nulled(each, data.absent) for each in data.matrices], **labels}
    if isinstance(data, Mapping):
        return {"matrices": {label: _nulled(matrix) for label, matrix in data.items()}}
    return {"matrices": _nulled(data)}


@contextmanager
def opened_files(sources: Sequence[Any], further: Mapping[str, Any]) -> Iterator[Files]:
    """Open `sources` as the form's field `file`, and `further` ones by their field's name."""
    named = [*(("file", one) for one in sources), *further.items()]
    with ExitStack() as scope:
        yield [(field, _open(one, field, scope)) for field, one in named if one is not None]


def _open(source: Any, field: str, scope: ExitStack) -> tuple[str, IO[bytes]]:
    if isinstance(source, bytes):
        return "the file", BytesIO(source)
    if is_file(source):
        if not (path := Path(source)).is_file():
            raise InputError(f"there is no file at {path}", field)
        return path.name, scope.enter_context(path.open("rb"))
    file = scope.enter_context(TemporaryFile())  # noqa: SIM115
    if isinstance(source, Dataset):
        source.write(file, format="npz")
    elif is_table(source):
        _write_frame(source, file)
    else:
        file.write(to_json(plain({field: source})[field], inf_nan_mode="null"))
    file.seek(0)
    return "the data", file


def _write_frame(frame: Any, file: IO[bytes]) -> None:
    from polars import Binary, Series  # Only frames need it.

    from rnmf.reading.files.tables import as_table, loaded, parsing

    with loaded(frame, (), FileFields()) as content, parsing("the data"):
        table = as_table(content, "file")
        lines, facts = table.frame.rename(table.titles).collect(), {}
        if name := getattr(frame, "active_geometry_name", None):  # Sent as GeoParquet.
            lines = lines.with_columns(Series(name, frame.geometry.to_wkb().tolist(), Binary))
            column = {"encoding": "WKB", "crs": frame.crs and frame.crs.to_json_dict()}
            facts["geo"] = to_json({"primary_column": name, "columns": {name: column}}).decode()
        lines.write_parquet(file, metadata=facts)


def _nulled(numbers: Any, absent: str = "zero") -> Any:
    if sparse.issparse(numbers):
        cells = sparse.coo_array(numbers, dtype=float)
        cells.sum_duplicates()
        numbers = np.full(cells.shape, np.nan if absent == "missing" else 0.0)
        numbers[cells.coords] = cells.data
    numbers = np.asarray(numbers, dtype=object)
    return np.where(numbers != numbers, np.array(None), numbers).tolist()


def _listed(value: Any) -> Any:
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    if isinstance(value, Mapping):
        return dict(value)
    raise InputError(f"a {type(value).__name__} cannot be sent here")
