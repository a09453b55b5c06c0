"""The `rnmf` command. Command modules import heavy packages inside their functions."""

import atexit
import gc
import sys
import warnings
from io import TextIOWrapper

import typer

from rnmf.core.errors import RnmfError
from rnmf_service.cli import demo, fit, operations, questions, stored
from rnmf_service.cli.terminal import note

app = typer.Typer(
    help="Find patterns in counts spread over places.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
app.add_typer(demo.commands)
app.add_typer(fit.commands)
app.add_typer(questions.commands)
app.add_typer(stored.commands)
app.add_typer(operations.commands)


def main() -> None:
    gc.set_threshold(100_000)  # Collecting among imports is a tenth of a short command's time.
    atexit.register(gc.freeze)  # So is collecting at the exit.
    if isinstance(sys.stdout, TextIOWrapper):  # A label that the terminal lacks is no failure.
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: note(f"Warning: {message}")
            app()
    except (RnmfError, OSError) as error:
        from rnmf_service.cli.exits import exit_status

        if isinstance(error, OSError) and error.filename:
            note(f"Error: {error.filename}: {error.strerror}")
        else:
            note(f"Error: {error}")
        raise SystemExit(exit_status(error)) from None
