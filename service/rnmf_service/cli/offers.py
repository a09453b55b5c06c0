"""Recommendations for the terminal, from a folder of results or from a server."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, cast

from rnmf.client import Client
from rnmf.client.collection import format_of
from rnmf.core.writing import TableFormat, replacing, write_table
from rnmf_service.cli.results import read_results
from rnmf_service.cli.terminal import note, print_table

Lines = Sequence[Mapping[str, Any]]


def from_folder(path: Path, query: Mapping[str, Any], out: Path | None) -> Lines:
    """Give the offers, or else write them to `out`."""
    offers = read_results(path).recommend(**query)
    if out is None:
        return offers.to_dicts()
    with replacing(out) as file:
        write_table(iter([offers]), cast(TableFormat, format_of(out)), file)
    return []


def from_server(client: Client, id: str, query: Mapping[str, Any], out: Path | None) -> Lines:
    """Give the offers of a model or of a job's model, or else write them to `out`."""
    model = client.jobs.wait(id).model or id if id.startswith("job_") else id
    if out is None:
        return [dict(offer) for offer in client.models.recommend(model, **query)]
    client.models.download_recommendations(model, out, **query)
    return []


def print_offers(offers: Lines) -> None:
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
