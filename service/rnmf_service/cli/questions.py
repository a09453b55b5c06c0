"""Commands that put a question to a model, in a folder of results or on a server."""

from enum import StrEnum
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from rnmf_service.cli.options import AsJson, Server, with_flags

commands = typer.Typer()

By = StrEnum("By", ("cell", "day", "slot", "total"))
Axis = StrEnum("Axis", ("columns", "rows"))

NEW_DATA = "Repeat it for several files. On a server it may be a dataset's id."
ModelName = Annotated[
    str,
    typer.Argument(
        metavar="MODEL", help="A folder of results, an id, or with --server a model's name."
    ),
]
Region = Annotated[str | None, typer.Option(help="Only this region.")]
Level = Annotated[float, typer.Option(help="The share of values that an interval should hold.")]
IncludeBought = Annotated[
    bool, typer.Option("--include-bought", help="Also offer items already bought.")
]
Out = Annotated[Path | None, typer.Option(help="Write a .csv, .parquet or .json file.")]


@commands.command(cls=with_flags())
def fill(
    model: ModelName,
    region: Region = None,
    gaps_only: Annotated[
        bool, typer.Option("--gaps-only", help="With --out or --json: only the missing cells.")
    ] = False,
    level: Level = 0.9,
    out: Out = None,
    server: Server = None,
    as_json: AsJson = False,
) -> None:
    """Fill the gaps in a model's data. Prints a summary; --out writes every cell."""
    from rnmf_service.cli.models import open_model
    from rnmf_service.cli.tables import TableOutput, print_gaps

    output = TableOutput(out, as_json)
    with open_model(model, server) as source:
        output.give(source.cells(region, gaps_only or output.is_summary, level), print_gaps)


@commands.command(cls=with_flags("lines"))
def forecast(
    context: typer.Context,
    model: ModelName,
    days: Annotated[int, typer.Option(help="The rest of a day that has begun is the first.")] = 7,
    given: Annotated[list[str] | None, typer.Option(help=f"Newer counts. {NEW_DATA}")] = None,
    level: Level = 0.9,
    by: Annotated[
        By | None,
        typer.Option(
            help="A line for each cell, region's day, slot over all regions, or day's total. "
            "Default: days on the screen, and cells with --out or --json."
        ),
    ] = None,
    region: Region = None,
    out: Out = None,
    server: Server = None,
    as_json: AsJson = False,
) -> None:
    """Forecast the days after the model's last, or the rest of today."""
    from rnmf_service.cli.flags import naming_flags, parse_reading_flags
    from rnmf_service.cli.models import open_model
    from rnmf_service.cli.tables import TableOutput, print_forecast

    output = TableOutput(out, as_json)
    lines = by or ("cell" if not output.is_summary else "day" if region else "total")
    asked = {"days": days, "level": level, "by": str(lines), "region": region}
    asked |= parse_reading_flags(context)
    with open_model(model, server) as source, naming_flags("lines"):
        output.give([source.forecast(given, asked)], partial(print_forecast, level=level))


@commands.command(cls=with_flags("lines"))
def alerts(
    context: typer.Context,
    model: ModelName,
    data: Annotated[
        list[str] | None, typer.Option(help=f"New days to judge, not the fitted ones. {NEW_DATA}")
    ] = None,
    rate: Annotated[
        float, typer.Option(help="The share of ordinary region-days that may raise one.")
    ] = 0.01,
    top: Annotated[
        int | None, typer.Option(min=1, help="Only the worst. Default: 20 on the screen, else all.")
    ] = None,
    out: Out = None,
    server: Server = None,
    as_json: AsJson = False,
) -> None:
    """List surges, dips, dead sensors and lasting shifts, worst first."""
    from rnmf_service.cli.flags import naming_flags, parse_reading_flags
    from rnmf_service.cli.models import open_model
    from rnmf_service.cli.tables import SCREEN_LINES, TableOutput, print_alerts

    output, asked = TableOutput(out, as_json), {"rate": rate, **parse_reading_flags(context)}
    with open_model(model, server) as source, naming_flags("lines"):
        found = source.alerts(data, asked)
    shown = found if output.is_summary else found.head(top or len(found))
    output.give([shown], partial(print_alerts, most=top or SCREEN_LINES))


@commands.command(cls=with_flags("lines"))
def project(
    context: typer.Context,
    model: ModelName,
    files: Annotated[
        list[str], typer.Argument(help="New days or members. On a server, also a dataset's id.")
    ],
    axis: Annotated[
        Axis | None, typer.Option(help="columns: days. rows: members. Default: by the labels.")
    ] = None,
    region: Region = None,
    recommend: Annotated[
        int | None, typer.Option(min=1, help="Also offer each new member this many items.")
    ] = None,
    include_bought: IncludeBought = False,
    group: Annotated[str | None, typer.Option(help="The new members' group.")] = None,
    out: Out = None,
    server: Server = None,
    as_json: AsJson = False,
) -> None:
    """Express new days or members in the model's components, and score how unusual they are."""
    from rnmf_service.cli.flags import naming_flags, parse_reading_flags
    from rnmf_service.cli.models import open_model
    from rnmf_service.cli.tables import TableOutput, give_projection

    output = TableOutput(out, as_json)
    asked = {"axis": axis and axis.value, "region": region, "group": group}
    asked |= parse_reading_flags(context)
    offers = {"recommend": recommend, "include_bought": include_bought}
    with open_model(model, server) as source, naming_flags("lines"):
        give_projection(source.project(files, asked, offers), output)


@commands.command(cls=with_flags())
def recommend(
    model: ModelName,
    member: Annotated[list[str] | None, typer.Option(help="Repeatable. Default: all.")] = None,
    group: Annotated[str | None, typer.Option(help="For this group instead.")] = None,
    region: Annotated[str | None, typer.Option(help="If the model has several.")] = None,
    top: Annotated[int, typer.Option(min=1, help="The items for each.")] = 10,
    include_bought: IncludeBought = False,
    out: Out = None,
    server: Server = None,
    as_json: AsJson = False,
) -> None:
    """Give the best items to offer to some members, a group or everyone."""
    from rnmf_service.cli.models import open_model
    from rnmf_service.cli.tables import TableOutput, print_offers

    output, whom = TableOutput(out, as_json), {"member": member or None, "group": group}
    asked = {**whom, "region": region, "top": top, "include_bought": include_bought}
    with open_model(model, server) as source:
        output.give([source.recommend(asked)], lambda offers: print_offers(offers.to_dicts()))


@commands.command(cls=with_flags())
def regions(
    model: ModelName,
    out: Annotated[
        Path | None, typer.Option(help="Write a .geojson, .csv, .parquet or .json file.")
    ] = None,
    server: Server = None,
    as_json: AsJson = False,
) -> None:
    """List each region's type, shares and lifts. A .geojson file also holds the map."""
    from rnmf_service.cli.models import open_model
    from rnmf_service.cli.tables import TableOutput, print_regions

    output = TableOutput(out, as_json, also="geojson")
    with open_model(model, server) as source:
        if out and out.suffix.lower() == ".geojson":
            source.export_regions(out)
            output.name_file()
        else:
            output.give([source.region_table()], print_regions)


@commands.command(cls=with_flags())
def rename(
    model: ModelName,
    names: Annotated[
        list[str], typer.Argument(help="A name for every component, or OLD=NEW for some.")
    ],
    server: Server = None,
    as_json: AsJson = False,
) -> None:
    """Name a model's components. OLD is a present name, or a position counted from 0."""
    from rnmf_service.cli.models import open_model
    from rnmf_service.cli.terminal import print_json, print_table

    pairs = [name.partition("=") for name in names]
    by_old_name = {old: new for old, _, new in pairs} if all(sign for _, sign, _ in pairs) else None
    with open_model(model, server) as source:
        named = source.rename(by_old_name or names)
    print_json({"names": named}) if as_json else print_table(
        ("component", "name"), enumerate(named)
    )
