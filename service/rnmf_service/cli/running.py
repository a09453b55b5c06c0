"""Commands that run the service."""

import socket
import threading
from typing import TYPE_CHECKING, Annotated, Any

import typer

from rnmf.core.errors import InputError, RnmfError

if TYPE_CHECKING:
    from rnmf_service.settings import Settings

commands = typer.Typer()


@commands.command()
def serve(
    host: Annotated[str, typer.Option(help="The address to listen on.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 takes a free one.")] = 8000,
    workers: Annotated[int, typer.Option(min=0, help="Local workers. 0: the API only.")] = 1,
) -> None:
    """Migrate the database, then run the API and local workers."""
    from rnmf_service.processes import until_terminated
    from rnmf_service.stack import running_stack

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
    from rnmf_service.stack import running_worker

    settings = read_settings(**({"worker_threads": threads} if threads else {}))
    if check:
        _check_worker(settings)
        return
    with until_terminated(), running_worker(settings):
        threading.Event().wait()


@commands.command()
def migrate() -> None:
    """Bring the database up to this release's schema."""
    from rnmf_service.stack import migrated_store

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


def _check_worker(settings: "Settings") -> None:
    from rnmf_service.store.database import Store
    from rnmf_service.store.presence import live_workers

    with Store(settings).read() as session:
        hosts = {live.worker.host for live in live_workers(session)}
    if socket.gethostname() not in hosts:
        raise RnmfError("no worker on this host has reported lately")
