"""Commands for whoever has the database: keys and pruning."""

import json
import re
from contextlib import AbstractContextManager
from datetime import UTC, datetime
from enum import StrEnum
from typing import TYPE_CHECKING, Annotated

import typer

from rnmf.core.errors import InputError
from rnmf_service.cli.running import read_settings
from rnmf_service.cli.terminal import AsJson

if TYPE_CHECKING:
    from rnmf_service.store.database import Store
    from rnmf_service.store.tables import ApiKey

commands = typer.Typer()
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
    from rnmf_service.stack import migrated_store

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
