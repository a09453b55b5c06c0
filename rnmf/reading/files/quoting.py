"""Quote marks that do not pair up on their line, after which Polars would lose lines."""

import csv
import io
from collections.abc import Iterator
from itertools import islice

from rnmf.core.errors import InputError
from rnmf.reading.files.sources import CHUNK, File

_NEITHER_QUOTE_NOR_LINE_END = bytes(set(range(256)) - set(b'"\n'))
_BATCH = 50_000


def has_loose_quotes(file: File, separator: str) -> bool:
    padded = f'{separator} "'.encode()
    with file.open() as stream:
        while chunk := stream.read(CHUNK) + stream.readline(CHUNK):
            if b'"' in chunk:
                marks = chunk.translate(None, _NEITHER_QUOTE_NOR_LINE_END)
                if b'"' in marks.replace(b'""', b"") or padded in chunk:
                    return True
    return False


def requoted(
    file: File, separator: str, lines_above: int, swallowing: list[int]
) -> Iterator[bytes]:
    """Write the data lines again in standard form, keeping inch marks and line breaks in fields.

    Lines whose quoted field seems to hold whole further lines are added to `swallowing`.
    """
    with io.TextIOWrapper(file.open(), "utf-8", newline="") as text:
        lines = islice(text, lines_above, None)
        reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)
        last_whole = 0
        while True:
            batch = io.StringIO()
            writer = csv.writer(batch, delimiter=separator, lineterminator="\n")
            try:
                for record in islice(reader, _BATCH):
                    writer.writerow(record)
                    breaks, marks = reader.line_num - last_whole - 1, len(record) - 1
                    if breaks and "".join(record).count(separator) >= breaks * marks > 0:
                        swallowing.append(lines_above + last_whole + 1)
                    last_whole = reader.line_num
            except csv.Error as error:
                where = f"{file.name} line {lines_above + last_whole + 1}"
                raise InputError(f"a quote mark is not closed ({where}: {error})", "file") from None
            if not batch.tell():
                return
            yield batch.getvalue().encode()
