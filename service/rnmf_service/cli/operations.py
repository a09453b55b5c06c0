"""Commands for whoever runs the service: serving, workers, migrations, keys and pruning."""

import json
import re
import threading
from contextlib import AbstractContextManager
from datetime import UTC, datetime
from enum import StrEnum
from typing import TYPE_CHECKING, Annotated, Any

import typer

from rnmf.core.errors import InputError
from rnmf_service.cli.options import AsJson

if TYPE_CHECKING:
    from rnmf_service.settings import Settings
    from rnmf_service.store.database import Store
    from rnmf_service.store.tables import ApiKey

commands = typer.Typer()


@commands.command()
def serve(
    host: Annotated[str, typer.Option(help="The address to listen on.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 takes a free one.")] = 8000,
    workers: Annotated[int, typer.Option(min=0, help="Local workers. 0: the API only.")] = 1,
) -> None:
    """Migrate the database, then run the API and local workers."""
    from rnmf_service.processes import until_terminated
    from rnmf_service.server.stack import running_stack

    settings = read_settings()
    with (
        until_terminated(),
        running_stack(settings, host=host, port=port, workers=workers) as stack,
    ):
        key = "RNMF_API_KEY" if settings.api_key else settings.key_file
        typer.echo(f"Serving at {stack.url}, with the key in {key}")
        threading.Event().wait()


@commands.command()
def worker(
    threads: Annotated[int | None, typer.Option(min=1, help="Default: one for each core.")] = None,
    check: Annotated[
        bool, typer.Option("--check", help="Only check that a worker is alive on this host.")
    ] = False,
) -> None:
    """Run one more worker, on any host."""
    from rnmf_service.processes import until_terminated
    from rnmf_service.server.stack import check_worker, running_worker

    settings = read_settings(**({"worker_threads": threads} if threads else {}))
    if check:
        check_worker(settings)
        return
    with until_terminated(), running_worker(settings):
        threading.Event().wait()


@commands.command()
def migrate() -> None:
    """Bring the database up to this release's schema."""
    from rnmf_service.server.stack import migrated_store

    with migrated_store(read_settings()):
        typer.echo("The database is up to date.")


def read_settings(**changes: Any) -> "Settings":
    """Read the environment, and start logging as it says."""
    from pydantic import ValidationError

    from rnmf_service.logs import configure_logging
    from rnmf_service.settings import Settings

    try:
        settings = Settings(**changes)
    except ValidationError as error:
        faults = (
            f"RNMF_{fault['loc'][0]}".upper() + f": {fault['msg']}" for fault in error.errors()
        )
        raise InputError("; ".join(faults)) from None
    configure_logging(settings.log_level)
    return settings


keys = typer.Typer(help="Create, list and revoke API keys.", no_args_is_help=True)
commands.add_typer(keys, name="keys")

# There is no "m": whoever meant months by it would lose nearly everything.
UNITS = {"s": 1, "min": 60, "h": 3600, "d": 86_400, "": 86_400, "w": 7 * 86_400}
Prunable = StrEnum("Prunable", ("jobs", "studies", "models", "datasets", "graphs"))


@keys.command("create")
def create_key(
    project: Annotated[str, typer.Option(help="Its project. A new name starts one.")] = "default",
    read_only: Annotated[bool, typer.Option("--read-only", help="It can change nothing.")] = False,
    name: Annotated[str | None, typer.Option(help="A note on who holds it.")] = None,
    as_json: AsJson = False,
) -> None:
    """Make a key and print it, this once."""
    from rnmf_service.store import keys

    with _store() as store:
        record, key = keys.create_key(store, project, read_only=read_only, name=name)
    typer.echo(json.dumps({**_describe(record), "key": key}) if as_json else key)
    if not as_json:
        typer.echo(f"Created {record.id} for {project}. The key cannot be shown again.", err=True)


@keys.command("list")
def list_keys(as_json: AsJson = False) -> None:
    """Show every key's id, project and rights."""
    from rich import print as show
    from rich.table import Table
    from rich.text import Text

    from rnmf_service.store import keys

    with _store() as store:
        records = [_describe(record) for record in keys.list_keys(store)]
    if as_json or not records:
        typer.echo(json.dumps(records) if as_json else "There are no keys yet.")
        return
    table = Table(*records[0], box=None)
    table.columns[0].no_wrap = True
    for record in records:
        table.add_row(*(Text(value or "") for value in record.values()))
    show(table)


@keys.command("revoke")
def revoke_key(id: Annotated[str, typer.Argument(help="As `rnmf keys list` shows it.")]) -> None:
    """Stop a key from working, at once. Its project keeps everything."""
    from rnmf_service.store import keys

    with _store() as store:
        keys.revoke_key(store, id)
    typer.echo("Revoked.")


@commands.command()
def prune(
    older_than: Annotated[str, typer.Option(help="An age, such as 90d, 12h or 30min.")],
    project: Annotated[str | None, typer.Option(help="Only this project.")] = None,
    only: Annotated[list[Prunable] | None, typer.Option(help="Only these; repeatable.")] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="List, but delete nothing.")] = False,
    as_json: AsJson = False,
) -> None:
    """Delete old finished jobs, studies and models, and old datasets and graphs not in use."""
    from rnmf_service.store import pruning

    age = re.fullmatch(r"([0-9]+(?:\.[0-9]+)?)(min|[shdw]?)", older_than)
    if not age:
        raise InputError(f"--older-than takes an age such as 90d or 30min, not {older_than!r}")
    seconds = float(age[1]) * UNITS[age[2]]
    with _store() as store:
        pruned = pruning.prune(store, seconds, project=project, only=only or (), dry_run=dry_run)
    if as_json:
        typer.echo(json.dumps(pruned))
        return
    for ids in filter(None, pruned.values()):
        typer.echo("\n".join(ids))
    counts = ", ".join(f"{collection} {len(ids):,}" for collection, ids in pruned.items())
    typer.echo(f"{'Would delete' if dry_run else 'Deleted'}: {counts}.")


def _store() -> AbstractContextManager["Store"]:
    from rnmf_service.server.stack import migrated_store

    return migrated_store(read_settings())


def _describe(record: "ApiKey") -> dict[str, str | None]:
    def moment(seconds: float) -> str:
        return datetime.fromtimestamp(seconds, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")

    return {
        "id": record.id,
        "project": record.project,
        "rights": "read-only" if record.read_only else "read-write",
        "name": record.name,
        "created_at": moment(record.created_at),
        "revoked_at": moment(record.revoked_at) if record.revoked_at else None,
    }
