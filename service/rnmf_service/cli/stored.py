"""Commands for what a server stores."""

from collections.abc import Iterator
from enum import StrEnum
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from rnmf.core.errors import InputError
from rnmf_service.cli.options import AsJson, Format, Formats, Server, connect
from rnmf_service.cli.terminal import note, print_json, print_table, say

if TYPE_CHECKING:
    from rnmf.client import Client

commands = typer.Typer()

COLLECTIONS = {
    "job": "jobs",
    "study": "studies",
    "model": "models",
    "dataset": "datasets",
    "graph": "graphs",
}
RUNS = ("job", "study")
COLUMNS = {
    "jobs": ("status", "method", "model"),
    "studies": ("status", "model"),
    "models": ("method", "params.rank", "converged"),
    "datasets": ("shape.regions", "shape.rows", "shape.columns", "total"),
    "graphs": ("node_count", "edge_count"),
}
Kind = StrEnum("Kind", ("jobs", "studies", "models", "datasets", "graphs"))

AnyId = Annotated[str, typer.Argument(help="As `rnmf list` shows it.")]
RunId = Annotated[str, typer.Argument(help="The id of a job or a study.")]


@commands.command("list")
def list_stored(
    kind: Annotated[Kind, typer.Argument(help="What to list.")] = Kind.jobs,
    name: Annotated[str | None, typer.Option(help="Only those with this name.")] = None,
    tags: Annotated[list[str] | None, typer.Option("--tag", help="Only those with each.")] = None,
    status: Annotated[str | None, typer.Option(help="Only jobs or studies in this state.")] = None,
    limit: Annotated[int, typer.Option(min=0, help="The most to show. 0: all.")] = 50,
    server: Server = None,
    as_json: AsJson = False,
) -> None:
    """List a server's jobs, studies, models, datasets or graphs, newest first."""
    if status and kind not in (Kind.jobs, Kind.studies):
        raise InputError("only jobs and studies have a --status")
    with connect(server) as client:
        found = getattr(client, kind).list(name=name, tags=tags or (), status=status)
        views = list(islice(found, limit or None))
        more = next(found, None)
    if as_json:
        print_json(views)
    elif views:
        paths = ("id", *COLUMNS[kind], "created_at", "name")
        header = [path.rpartition(".")[2] for path in paths]
        print_table(header, ([_cell(view, path) for path in paths] for view in views))
    else:
        note(f"No {kind} found.")
    if more:
        note(f"These are the newest {limit}; --limit 0 lists all.")


@commands.command()
def show(id: AnyId, server: Server = None, as_json: AsJson = False) -> None:
    """Print all that a server says about one job, study, model, dataset or graph."""
    with connect(server) as client:
        view = _collection(client, id).get(id)
    if as_json:
        print_json(view)
    else:
        print_table(("field", "value"), _flattened(view.model_dump(mode="json")))


@commands.command()
def watch(
    id: RunId,
    timeout: Annotated[float | None, typer.Option(min=0, help="Seconds to wait at most.")] = None,
    server: Server = None,
    as_json: AsJson = False,
) -> None:
    """Follow a job or study to its end. The exit status tells how it ended."""
    from rnmf.client.errors import RunError

    with connect(server, patient=True) as client:
        try:
            run = _collection(client, id, RUNS).wait(id, timeout=timeout, progress=True)
        except RunError as error:
            if as_json:
                print_json(error.run)
            raise
    print_json(run) if as_json else say(f"{run.id} succeeded; its model is {run.model}.")


@commands.command()
def cancel(id: RunId, server: Server = None, as_json: AsJson = False) -> None:
    """Cancel a job or study. One that has ended stays as it is."""
    with connect(server) as client:
        run = _collection(client, id, RUNS).cancel(id)
    print_json(run) if as_json else say(f"{run.id}: {run.status}")


@commands.command()
def download(
    id: Annotated[str, typer.Argument(help="A model, job, study or dataset.")],
    out: Annotated[Path, typer.Option(help="The folder to write to.")] = Path("rnmf-results"),
    format: Formats = None,
    server: Server = None,
    as_json: AsJson = False,
) -> None:
    """Fetch a model's factors and report, waiting for its job if need be, or a dataset's cells."""
    from rnmf_service.cli.results import Results

    results, noun = Results(out, format, as_json), id.partition("_")[0]
    with connect(server, patient=True) as client:
        collection = _collection(client, id, ("model", *RUNS, "dataset"))
        if noun == "dataset":
            files = [
                collection.download(id, out / f"{id}.{each}") for each in format or [Format.csv]
            ]
            print_json({"files": files}) if as_json else say(f"Wrote {', '.join(map(str, files))}")
        elif noun == "model":
            results.write_stored(client, id)
        else:
            results.write_stored(client, collection.wait(id).model, **{noun: id})


@commands.command()
def delete(id: AnyId, server: Server = None) -> None:
    """Delete a job, study, model, dataset or graph, unless it is in use."""
    with connect(server) as client:
        _collection(client, id).delete(id)
    say(f"Deleted {id}.")


def _collection(client: "Client", id: str, nouns: tuple[str, ...] = tuple(COLLECTIONS)) -> Any:
    if (noun := id.partition("_")[0]) not in nouns:
        starts = " or ".join(f"{noun}_" for noun in nouns)
        raise InputError(f"give an id that starts with {starts}, not {id!r}")
    return getattr(client, COLLECTIONS[noun])


def _flattened(value: Any, path: str = "") -> Iterator[tuple[str, object]]:
    if isinstance(value, list) and value and isinstance(value[0], dict):
        value = dict(enumerate(value))
    if isinstance(value, dict):
        for key, inner in value.items():
            yield from _flattened(inner, f"{path}.{key}")
    elif value not in (None, []):
        yield path[1:], ", ".join(map(str, value)) if isinstance(value, list) else value


def _cell(view: Any, path: str) -> object:
    if path == "created_at":
        return f"{view.created_at.astimezone():%Y-%m-%d %H:%M}"
    outer, _, inner = path.partition(".")
    value = dict(getattr(view, outer))[inner] if inner else getattr(view, outer)
    return f"{value:,.10g}" if isinstance(value, float) else value
