"""The `fit` command."""

from functools import cached_property
from pathlib import Path
from typing import Annotated, Any

import typer
from typer.core import TyperCommand

from rnmf_service.cli.stored import Formats
from rnmf_service.cli.terminal import AsJson

commands = typer.Typer()

ON_SERVER, FURTHER = "On a server", "Further inputs"


class WithSchemaFlags(TyperCommand):
    """Adds the schemas' flags on use, so that other commands and `rnmf --help` stay quick."""

    @cached_property
    def _schema_options(self) -> list[Any]:
        from rnmf_service.cli.flags import options

        return options()

    def get_params(self, ctx: Any) -> list[Any]:
        return [*super().get_params(ctx), *self._schema_options]

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        """Let `--server` stand alone, for the client's default address."""
        pairs = zip(args, [*args[1:], "--"], strict=False)
        spelled = [
            "--server=" if a == "--server" and (b.startswith("--") or Path(b).is_file()) else a
            for a, b in pairs
        ]
        return super().parse_args(ctx, spelled)


def _further(help: str) -> Any:
    return typer.Option(help=help, rich_help_panel=FURTHER)


def _on_server(*names: str, help: str) -> Any:
    return typer.Option(*names, help=help, rich_help_panel=ON_SERVER)


@commands.command(cls=WithSchemaFlags)
def fit(
    context: typer.Context,
    files: Annotated[list[Path], typer.Argument(help="The data, in one file or several.")],
    graph: Annotated[Path | None, typer.Option(help="A map, or a list of neighbours.")] = None,
    out: Annotated[Path, typer.Option(help="The folder for the results.")] = Path("rnmf-results"),
    method: Annotated[
        str | None, typer.Option(help="Default: mixed with --group or --totals, else regional.")
    ] = None,
    format: Formats = None,
    name: Annotated[
        str | None, typer.Option(help="The report's title, and the stored name.")
    ] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only read the data.")] = False,
    as_json: AsJson = False,
    totals: Annotated[Path | None, _further("Groups x items, read as the data is.")] = None,
    totals_row: Annotated[str | None, _further("The column of --totals with the group.")] = None,
    membership: Annotated[Path | None, _further("Two columns: member and group.")] = None,
    validation: Annotated[Path | None, _further("Data to score on, read as the data is.")] = None,
    init: Annotated[
        str | None, _further("A model file, or on a server an id, to start at.")
    ] = None,
    server: Annotated[str | None, _on_server(help="Its address. Alone: RNMF_URL.")] = None,
    tags: Annotated[list[str] | None, _on_server("--tag", help="Repeatable.")] = None,
    workers: Annotated[int | None, _on_server(help="The crew size wanted.")] = None,
    detach: Annotated[bool, _on_server("--detach", help="Print the job's id, and go.")] = False,
) -> None:
    """Go from raw files and a map to factors and a report, here or on a server."""
    from rnmf.core.errors import InputError
    from rnmf_service.cli import fit_runs
    from rnmf_service.cli.fit_request import FitRequest
    from rnmf_service.cli.results import Results

    if server is None and (tags or workers is not None or detach):
        raise InputError("--tag, --workers and --detach need --server")
    sides = {"totals": totals, "membership": membership, "validation": validation}
    request = FitRequest.of(context, files, graph, method, sides, totals_row, init)
    results = Results(out, format, as_json)
    if dry_run:
        fit_runs.preview(request, server, as_json)
    elif server is None:
        fit_runs.fit_here(request, results, name)
    else:
        naming = {"name": name, "tags": tags}
        fit_runs.fit_on_server(request, results, server, naming, workers, detach)
