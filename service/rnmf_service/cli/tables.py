"""An answer's table, as a file, as JSON or as a few lines to read on the screen."""

import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from rnmf.answers.documents import ProjectionDocument
from rnmf.client.collection import format_of, table_format_of
from rnmf.core.errors import InputError
from rnmf.core.labels import examples
from rnmf.core.writing import replacing, write_table
from rnmf.report.wording import counted, number, percent, spell_day, spell_span
from rnmf_service.cli.terminal import ascii_json, note, print_json, print_table, say, warn

SCREEN_LINES = 20


@dataclass(frozen=True)
class TableOutput:
    out: Path | None
    as_json: bool
    also: str | None = None
    """A further format, which the command writes itself."""

    def __post_init__(self) -> None:
        formats = [*filter(None, [self.also]), "csv", "parquet", "json"]
        if self.out and format_of(self.out) not in formats:
            raise InputError(
                f"--out takes a file that ends in .{', .'.join(formats[:-1])} or .json"
            )

    @property
    def is_summary(self) -> bool:
        return not (self.out or self.as_json)

    def give(self, parts: Iterable[pl.DataFrame], show: Callable[[pl.DataFrame], None]) -> None:
        """Write frames of one schema as one table, or else `show` it."""
        if self.out:
            with replacing(self.out) as file:
                if format_of(self.out) == "json":
                    _write_json(parts, file.write)
                else:
                    write_table(iter(parts), table_format_of(self.out), file)
            self.name_file()
        elif self.as_json:
            _write_json(parts, lambda piece: sys.stdout.write(ascii_json(piece.decode())))
        else:
            show(pl.concat(parts))

    def name_file(self) -> None:
        print_json({"files": [self.out]}) if self.as_json else say(f"Wrote {self.out}")


def print_gaps(gaps: pl.DataFrame) -> None:
    """Tell each region's gaps, the largest filled total first."""
    if gaps.is_empty():
        say("No cell is missing.")
        return
    regions = (
        gaps.group_by("region", maintain_order=True)
        .agg(
            pl.len(),
            pl.col("column").n_unique().alias("columns"),
            pl.col("column").min().alias("first"),
            pl.col("column").max().alias("last"),
            pl.col("filled").sum(),
        )
        .sort("filled", descending=True, maintain_order=True)
    )
    where = f"{counted(len(gaps), 'missing cell')} in {counted(len(regions), 'region')}"
    say(f"Filled {where}, with a total of {number(float(gaps['filled'].sum()))}.")
    lines = (
        (region, f"{cells:,}", f"{columns:,}", first, last, number(total))
        for region, cells, columns, first, last, total in regions.head(SCREEN_LINES).iter_rows()
    )
    print_table(("region", "cells", "columns", "first", "last", "filled total"), lines)
    if len(regions) > SCREEN_LINES:
        note(f"These are the {SCREEN_LINES} regions with the largest filled totals.")
    note("--out FILE writes every cell with its interval, and --gaps-only the missing ones.")


def print_forecast(forecast: pl.DataFrame, level: float) -> None:
    keys = [key for key in ("region", "column", "row") if key in forecast.columns]
    lines = (
        (
            *(spell_day(line[key]) if key == "column" else line[key] for key in keys),
            number(line["expected"]),
            f"{number(line['low'])} to {number(line['high'])}",
        )
        for line in forecast.iter_rows(named=True)
    )
    header = [{"column": "day", "row": "slot"}.get(key, key) for key in keys]
    expected = "expected" if "region" in keys else "expected in all"
    print_table([*header, expected, f"{percent(level)} interval"], lines)


def print_alerts(alerts: pl.DataFrame, most: int = SCREEN_LINES) -> None:
    if alerts.is_empty():
        say("No alerts.")
        return
    lines = (
        (
            alert["name"],
            alert["kind"],
            spell_span(alert),
            number(alert["observed"]),
            number(alert["expected"]),
            number(alert["score"]),
            alert["event"],
        )
        for alert in alerts.head(most).iter_rows(named=True)
    )
    event = "event" * alerts["event"].head(most).is_not_null().any()
    print_table(("where", "kind", "when", "observed", "expected", "score", event), lines)
    if len(alerts) > most:
        note(f"These are the worst {most} of {len(alerts):,} alerts.")


def print_regions(regions: pl.DataFrame) -> None:
    busiest = regions.sort("total", descending=True, maintain_order=True).head(SCREEN_LINES)
    lines = ((line["name"], number(line["total"]), line["type"]) for line in busiest.to_dicts())
    print_table(("region", "total", "type"), lines)
    if len(regions) > SCREEN_LINES:
        note(f"These are the {SCREEN_LINES} busiest of {len(regions):,} regions.")
    note("--out FILE writes every region with each pattern's share and lift.")


def print_offers(offers: Sequence[Mapping[str, Any]]) -> None:
    if not offers:
        note("There is nothing to recommend.")
        return
    named = any(offer["name"] != offer["item"] for offer in offers)
    whom = "member" if "member" in offers[0] else "group"
    header = [whom, "rank", "item", *["name"] * named]
    lines = (
        [*(offer[key] for key in header), f"{offer['expected']:.3g}", offer["reason"]]
        for offer in offers
    )
    print_table([*header, "expected", "reason"], lines)


def give_projection(projection: ProjectionDocument, output: TableOutput) -> None:
    """JSON is the whole document. A table has each new label's weights beside its scores."""
    warn(projection.warnings)
    for axis, labels in projection.unknown:
        warn([f"left out {axis} that the model lacks: {examples(labels)}"] if labels else [])
    if output.out and format_of(output.out) == "json":
        with replacing(output.out) as file:
            file.write(projection.model_dump_json().encode())
        output.name_file()
    elif output.out:
        output.give([_tabulate_projection(projection)], print)
    elif output.as_json:
        print_json(projection)
    else:
        _print_scores(projection)


def _tabulate_projection(projection: ProjectionDocument) -> pl.DataFrame:
    key = projection.axis.removesuffix("s")
    keys = [(region, label) for region, labels in projection.labels.items() for label in labels]
    frame = pl.DataFrame(keys, dict.fromkeys(("region", key), pl.String), orient="row")
    scores = pl.DataFrame([dict(line) for line in projection.scores], infer_schema_length=None)
    weights = np.hstack(list(projection.weights.values()))
    return frame.join(scores, key, "left", maintain_order="left").with_columns(
        pl.Series(f"weight {name}", values)
        for name, values in zip(projection.components, weights, strict=True)
    )


def _print_scores(projection: ProjectionDocument) -> None:
    """Give each new day's or member's scores, and its mix of components over all regions."""
    key, table = projection.axis.removesuffix("s"), _tabulate_projection(projection)
    weights = [f"weight {name}" for name in projection.components]
    table = table.group_by(key, maintain_order=True).agg(
        pl.exclude("region", "deviance", *weights).first(), pl.col(weights).sum()
    )
    scores = [name for name in table.columns if name not in (key, *weights)]

    def cells(line: dict[str, Any]) -> Iterable[object]:
        yield spell_day(line[key]) if key == "column" else line[key]
        yield from (number(one) if isinstance(one, float) else one for one in map(line.get, scores))
        whole = sum(line[name] for name in weights) or 1
        yield from (percent(line[name] / whole) for name in weights)

    header = [key, *scores, *(f"share {name}" for name in projection.components)]
    print_table(header, (list(cells(line)) for line in table.iter_rows(named=True)))
    if projection.recommendations is not None:
        say()
        print_offers([dict(offer) for offer in projection.recommendations])


def _write_json(parts: Iterable[pl.DataFrame], write: Callable[[bytes], object]) -> None:
    """Write a list of lines, a part at a time."""
    separator = b""
    write(b"[")
    for part in parts:
        if len(part):
            write(separator + part.write_json()[1:-1].encode())
            separator = b","
    write(b"]\n")
