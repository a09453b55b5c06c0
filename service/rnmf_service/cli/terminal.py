"""Printing. Labels and names are users' text, so none is read as markup or as an escape."""

import json
import re
import textwrap
from collections.abc import Iterable, Sequence
from typing import Any

import typer

WIDTH = 80
# Control characters, line separators, overrides of the text's direction and lone surrogates.
_UNSAFE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
_PAST_ASCII = re.compile("[^\x00-\x7e]+")


def printable(text: object) -> str:
    return _UNSAFE.sub(lambda found: ascii(found[0])[1:-1], str(text))


def say(text: str = "", *, bold: bool = False) -> None:
    """Print a line of the result."""
    typer.secho(printable(text), bold=bold or None)


def paragraph(text: str) -> None:
    typer.echo(textwrap.fill(printable(text), WIDTH, initial_indent="  ", subsequent_indent="  "))


def note(text: str) -> None:
    """Print a line that is no part of the result."""
    typer.echo(printable(text), err=True)


def warn(warnings: Iterable[str]) -> None:
    for warning in warnings:
        note(f"Warning: {warning}")


def print_json(document: Any) -> None:
    from pydantic_core import to_json

    typer.echo(ascii_json(to_json(document, indent=2, inf_nan_mode="null").decode()))


def ascii_json(text: str) -> str:
    """Escape a JSON text's characters outside ASCII, as a terminal may act on some."""
    return _PAST_ASCII.sub(lambda found: json.dumps(found[0])[1:-1], text)


def print_table(header: Sequence[str], lines: Iterable[Sequence[object]]) -> None:
    """Print aligned columns that are never cut or wrapped, so that ids can be copied and piped."""
    from rich.cells import cell_len, set_cell_size

    table = [
        ["" if cell is None else printable(cell) for cell in line] for line in (header, *lines)
    ]
    widths = [max(map(cell_len, column)) for column in zip(*table, strict=True)]
    for at, line in enumerate(table):
        say("  ".join(map(set_cell_size, line, widths)).rstrip(), bold=at == 0)
