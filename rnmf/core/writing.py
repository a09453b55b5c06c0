"""Write CSV, Parquet and NPZ files in which users' labels stay text."""

import re
import zipfile
from collections import deque
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from itertools import chain
from pathlib import Path
from typing import IO, Any, Literal, NamedTuple
from uuid import uuid4

import numpy as np
import polars as pl
from polars.io.plugins import register_io_source

Target = str | Path | IO[bytes]
TableFormat = Literal["csv", "parquet"]
PART_LINES = 2**18
"""Long tables are made and written in parts of this size, so that they cost little memory."""

_FORMULA = r"^'*[\s]*[=+\-@\t\r]"
_NUMBER = r"^[+-]?[0-9]+(\.[0-9]+)?$"
_UNSAFE_IN_A_PATH = re.compile(r"[/\\%\x00-\x1f\x7f]|^\.+$|\.(?=npy$)")


class Pieces(NamedTuple):
    """An array that is never held whole. Its pieces, laid end to end, are its items in order."""

    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    pieces: Iterable[Any]


def _as_text(cells: pl.Expr) -> pl.Expr:
    risky = cells.str.contains(_FORMULA) & ~cells.str.contains(_NUMBER)
    return pl.when(risky).then("'" + cells).otherwise(cells).name.keep()


def unquoted(label: str) -> str:
    """Undo what `write_csv` did to a label."""
    return label[1:] if label.startswith("'") and re.match(_FORMULA, label) else label


def write_csv(frame: pl.DataFrame, target: Target, *, header: bool = True) -> None:
    """Put an apostrophe before text that a spreadsheet would run. NaN is written blank."""
    names = pl.DataFrame({"name": frame.columns}).select(_as_text(pl.col("name"))).to_series()
    labels = pl.selectors.categorical() | pl.selectors.enum()
    safe = frame.with_columns(labels.cast(pl.String), pl.selectors.float().fill_nan(None))
    safe = safe.with_columns(_as_text(pl.col(pl.String)))
    safe.columns = names.to_list()
    safe.write_csv(target, include_header=header)


def member_name(folder: str, label: str) -> str:
    """Give `folder/label`, with whatever could leave the folder percent-encoded."""
    safe = _UNSAFE_IN_A_PATH.sub(lambda hit: "".join(f"%{ord(c):02X}" for c in hit[0]), label)
    return f"{folder}/{safe}"


def write_npz(
    arrays: Mapping[str, Any] | Iterable[tuple[str, Any]], target: Target, *, compress: bool = False
) -> None:
    """Write arrays for `numpy.load`, without pickles. Pass labels through `member_name`."""
    deque(npz_steps(dict(arrays), target, compress=compress), maxlen=0)


def npz_steps(arrays: Mapping[str, Any], target: Target, *, compress: bool) -> Iterator[None]:
    """Do as `write_npz`, yielding after each piece. An array may be given as `Pieces`."""
    method = zipfile.ZIP_DEFLATED if compress else zipfile.ZIP_STORED
    with zipfile.ZipFile(target, "w", method, compresslevel=1) as archive:
        for name, array in arrays.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                if isinstance(array, Pieces):
                    yield from _write_pieces(array, member)
                else:
                    np.save(member, np.asarray(array), allow_pickle=False)
                    yield


def _write_pieces(array: Pieces, file: IO[bytes]) -> Iterator[None]:
    header = {"descr": array.dtype.str, "fortran_order": False, "shape": array.shape}
    np.lib.format.write_array_header_1_0(file, header)
    for piece in array.pieces:
        file.write(np.asarray(piece, array.dtype).tobytes())
        yield


def text(labels: Iterable[str]) -> pl.Series:
    return pl.Series(list(labels), dtype=pl.String)


def write_table(parts: Iterator[pl.DataFrame], format: TableFormat, file: IO[bytes]) -> None:
    """Write one or more frames of the same schema as one table."""
    if format == "csv":
        for at, part in enumerate(parts):
            write_csv(part, file, header=at == 0)
        return
    first = next(parts)

    def source(*_: Any) -> Iterator[pl.DataFrame]:
        return chain([first], parts)

    register_io_source(source, schema=first.schema).sink_parquet(file)


@contextmanager
def replacing(path: Path) -> Iterator[IO[bytes]]:
    """Open a file that takes `path`'s place once it is whole, so a failure loses nothing."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{uuid4().hex}.part")
    try:
        with draft.open("xb") as file:
            yield file
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
