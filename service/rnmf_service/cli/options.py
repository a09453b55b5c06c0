"""The options that several commands share. Nothing here is slow to import."""

from enum import StrEnum
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, ClassVar

import typer
from typer.core import TyperCommand

if TYPE_CHECKING:
    from rnmf.client import Client

Format = StrEnum("Format", ("csv", "parquet", "npz", "json"))

AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]
Server = Annotated[str | None, typer.Option(help="Default: RNMF_URL, or else the local server.")]
Formats = Annotated[list[Format] | None, typer.Option(help="Repeatable. Default: csv.")]


class WithSchemaFlags(TyperCommand):
    """Adds the schemas' flags on use, so that other commands and `rnmf --help` stay quick."""

    groups: ClassVar[tuple[str, ...]] = ()
    """Which of the groups in `flags` the command takes."""

    @cached_property
    def _schema_options(self) -> list[Any]:
        from rnmf_service.cli.flags import options

        return options(self.groups)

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


def with_flags(*groups: str) -> type[WithSchemaFlags]:
    return type("Command", (WithSchemaFlags,), {"groups": groups})


def connect(server: str | None, *, patient: bool = False) -> "Client":
    """A quick command soon says that the server is away, and a long one outlasts a restart."""
    from rnmf.client import Client

    return Client(server) if patient else Client(server, retries=2)
