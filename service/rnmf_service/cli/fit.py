"""The `fit` and `study` commands."""

from pathlib import Path
from typing import Annotated, Any

import typer

from rnmf.core.errors import InputError
from rnmf_service.cli.options import AsJson, Formats, with_flags

commands = typer.Typer()


def _further(help: str) -> Any:
    return typer.Option(help=help, rich_help_panel="Further inputs")


def _on_server(*names: str, help: str) -> Any:
    return typer.Option(*names, help=help, rich_help_panel="On a server")


DEFAULT_METHOD = "Default: mixed with --group or --totals, else regional."
Files = Annotated[list[Path], typer.Argument(help="The data, in one file or several.")]
GraphFile = Annotated[Path | None, typer.Option(help="A map, or a list of neighbours.")]
Out = Annotated[Path, typer.Option(help="The folder for the results.")]
Name = Annotated[str | None, typer.Option(help="The report's title, and the stored name.")]
Totals = Annotated[Path | None, _further("Groups x items, read as the data is.")]
TotalsRow = Annotated[str | None, _further("The column of --totals with the group.")]
Membership = Annotated[Path | None, _further("Two columns: member and group.")]
Validation = Annotated[Path | None, _further("Data to score on, read as the data is.")]
Server = Annotated[str | None, _on_server(help="Its address. Alone: RNMF_URL.")]
Tags = Annotated[list[str] | None, _on_server("--tag", help="Repeatable.")]
Detach = Annotated[bool, _on_server("--detach", help="Print the id, and go.")]


@commands.command(cls=with_flags("dataset", "graph", "params"))
def fit(
    context: typer.Context,
    files: Files,
    graph: GraphFile = None,
    out: Out = Path("rnmf-results"),
    method: Annotated[str | None, typer.Option(help=DEFAULT_METHOD)] = None,
    format: Formats = None,
    name: Name = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only read the data.")] = False,
    as_json: AsJson = False,
    totals: Totals = None,
    totals_row: TotalsRow = None,
    membership: Membership = None,
    validation: Validation = None,
    init: Annotated[
        str | None, _further("A model file, or on a server an id, to start at.")
    ] = None,
    server: Server = None,
    tags: Tags = None,
    workers: Annotated[int | None, _on_server(help="The crew size wanted.")] = None,
    detach: Detach = False,
) -> None:
    """Go from raw files and a map to factors and a report, here or on a server."""
    from rnmf_service.cli import fit_runs
    from rnmf_service.cli.fit_request import InputFiles, parse_fit
    from rnmf_service.cli.results import Results

    if server is None and (tags or workers is not None or detach):
        raise InputError("--tag, --workers and --detach need --server")
    sides = {"totals": totals, "membership": membership, "validation": validation}
    inputs = InputFiles.of(context, files, graph, sides, totals_row)
    settings = parse_fit(context, method or inputs.default_method)
    results = Results(out, format, as_json)
    if dry_run:
        fit_runs.preview(inputs, server, as_json)
    elif server is None:
        fit_runs.fit_here(inputs, settings, init, results, name)
    else:
        settings |= {"init": init, "workers": workers}
        naming = {"name": name, "tags": tags}
        fit_runs.run_on_server("job", inputs, settings, naming, results, server, detach)


@commands.command(cls=with_flags("dataset", "graph", "params", "study"))
def study(
    context: typer.Context,
    files: Files,
    graph: GraphFile = None,
    out: Out = Path("rnmf-results"),
    method: Annotated[list[str] | None, typer.Option(help=f"Repeatable. {DEFAULT_METHOD}")] = None,
    format: Formats = None,
    name: Name = None,
    as_json: AsJson = False,
    totals: Totals = None,
    totals_row: TotalsRow = None,
    membership: Membership = None,
    validation: Validation = None,
    server: Server = None,
    tags: Tags = None,
    detach: Detach = False,
) -> None:
    """Compare methods and settings, and fit the best. Commas list values to try: --rank 3,5,8."""
    from rnmf_service.cli import fit_runs
    from rnmf_service.cli.fit_request import InputFiles, parse_study
    from rnmf_service.cli.results import Results

    if server is None and (tags or detach):
        raise InputError("--tag and --detach need --server")
    sides = {"totals": totals, "membership": membership, "validation": validation}
    inputs = InputFiles.of(context, files, graph, sides, totals_row)
    request = parse_study(context, method or [inputs.default_method])
    results = Results(out, format, as_json)
    if server is None:
        fit_runs.study_here(inputs, request, results, name)
    else:
        naming = {"name": name, "tags": tags}
        fit_runs.run_on_server("study", inputs, request, naming, results, server, detach)
