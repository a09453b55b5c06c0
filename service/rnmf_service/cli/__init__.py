"""The `rnmf` command. Command modules import heavy packages inside their functions."""

import typer

from rnmf.errors import RnmfError
from rnmf_service.cli import administering, running

app = typer.Typer(
    help="Find patterns in counts spread over places.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
app.add_typer(running.commands)
app.add_typer(administering.commands)


def main() -> None:
    try:
        app()
    except RnmfError as error:
        typer.echo(f"Error: {error}", err=True)
        raise SystemExit(1) from None
