"""The group totals and the membership of the shop methods, joined to the members by label."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from scipy import sparse

from rnmf.core.arrays import Matrix
from rnmf.core.errors import InputError
from rnmf.core.labels import Labels, examples, is_numbered
from rnmf.core.positions import locate
from rnmf.core.timeline import Timeline
from rnmf.evaluation.holdout import earlier_lines, limit_to
from rnmf.inputs import Dataset
from rnmf.params import Params

ROUNDING = 1e-5


class Side(NamedTuple):
    groups: Labels
    matrix: Matrix
    timeline: Timeline | None = None


def check_sides(method: str, data: Dataset, inputs: Mapping[str, Dataset]) -> list[str]:
    """Check by their labels that the datasets belong together, and warn of what is left out."""
    totals, membership = inputs.get("totals"), inputs.get("membership")
    if method == "mixed-classic" and not (totals and membership):
        raise InputError(
            f"{method} needs totals (groups x items) and membership (members x groups). "
            'Method "mixed" does without them',
            "membership" if totals else "totals",
        )
    if method == "nmmf" and not (totals or membership):
        raise InputError(f"{method} needs totals, membership or both", "totals")
    for name, dataset in {"dataset": data, "totals": totals, "membership": membership}.items():
        if dataset and len(dataset.regions) > 1:
            raise InputError(f"{name} must be one matrix, not {len(dataset.regions)} regions", name)
    warnings = []
    if totals:
        spare = _unmatched(totals, totals.columns[0], data.columns[0], "items", "totals")
        if spare:
            warnings.append(f"Items that only the totals have were left out: {examples(spare)}.")
    if membership:
        _unmatched(membership, membership.rows, data.rows, "members", "membership")
    if totals and membership and method != "nmmf":
        _unmatched(totals, totals.rows, membership.columns[0], "groups", "totals")
    return warnings


def read_sides(
    data: Dataset, inputs: Mapping[str, Dataset], params: Params
) -> tuple[Side | None, Side | None]:
    """Give the anonymous totals that a fit may see, and the membership, where they were given."""
    membership = _read_membership(data, inputs["membership"]) if "membership" in inputs else None
    if "totals" not in inputs:
        return None, membership
    totals = _read_totals(data, inputs["totals"])
    if membership and getattr(params, "totals_include_members", False):
        return _without_members(totals, data, membership), membership
    earlier = earlier_lines(totals.timeline, data, params.holdout)
    if earlier and earlier is not totals.timeline:
        totals = Side(totals.groups, limit_to(totals.matrix, earlier), earlier)
    return totals, membership


def _read_membership(data: Dataset, membership: Dataset) -> Side:
    """Give members x groups. A member that the table lacks is in no group."""
    matrix = sparse.csr_array(membership.matrices[0], dtype=np.float64, copy=True)
    matrix.data = np.nan_to_num(matrix.data)
    placed = _selector(data.rows, membership.rows) @ matrix
    return Side(membership.columns[0], placed.sorted_indices())


def _read_totals(data: Dataset, totals: Dataset) -> Side:
    """Give groups x the members' items. Items that the totals lack are absent from them."""
    matrix, picks = totals.matrices[0], locate(data.columns[0], totals.columns[0])
    absent = 0.0 if totals.absent == "zero" else np.nan
    positions = locate(totals.columns[0], data.columns[0])
    timeline = totals.timeline and totals.timeline.move(columns=positions)
    if isinstance(matrix, np.ndarray):
        return Side(totals.rows, np.where(picks >= 0, matrix[:, picks], absent), timeline)
    cells = matrix.tocoo()
    columns = positions[cells.col]
    kept = columns >= 0
    places = cells.row[kept], columns[kept]
    moved = sparse.csr_array((cells.data[kept], places), (len(totals.rows), len(picks)))
    return Side(totals.rows, moved, timeline)


def members_of(groups: Labels, membership: Side) -> sparse.csr_array:
    """Give members x `groups`."""
    return sparse.csr_array(membership.matrix @ _selector(groups, membership.groups).T)


def _without_members(totals: Side, data: Dataset, membership: Side) -> Side:
    """Subtract all the members' purchases, or held-out ones would leak through the totals."""
    purchases = sparse.csr_array(data.matrices[0], dtype=np.float64, copy=True)
    purchases.data = np.nan_to_num(purchases.data)
    own = members_of(totals.groups, membership).T @ purchases
    if isinstance(totals.matrix, np.ndarray):
        rest = totals.matrix - own.toarray()
        values = rest.reshape(-1)
        whole = totals.matrix.reshape(-1)
    else:
        rest = totals.matrix.astype(np.float64)
        cells = rest.tocoo()
        values, whole = rest.data, rest.data.copy()
        values -= own[cells.row, cells.col]
    short = sparse.coo_array(
        sparse.csr_array(own) - sparse.csr_array(totals.matrix) * (1 + ROUNDING)
    )
    if (short.data > 0).any():
        at = int(np.nanargmax(short.data))
        raise InputError(
            f"the totals cannot include the members' purchases: members of group "
            f"{totals.groups[short.row[at]]!r} bought more of item "
            f"{data.columns[0][short.col[at]]!r} than its total",
            "totals_include_members",
        )
    values[values < ROUNDING * whole] = 0
    return Side(totals.groups, rest)


def _unmatched(side: Dataset, given: Labels, known: Labels, what: str, field: str) -> list[str]:
    """Give the labels of `given` that are not `known`, refusing if that is all of them."""
    # In an array 0, 1, 2 are positions. In a table's lines they are ids, of which some may lack.
    from_lines = side.about.get("recipe", {}).get("row")
    if len(given) != len(known) and is_numbered(given) and is_numbered(known) and not from_lines:
        message = f"{field} has {len(given)} {what} where {len(known)} are needed"
        raise InputError(message, field)
    spare = [label for label, at in zip(given, locate(given, known), strict=True) if at < 0]
    if len(spare) == len(given):
        raise InputError(
            f"none of the {what} in {field} match: it has {examples(given)}, "
            f"where {examples(known)} are expected",
            field,
        )
    return spare


def _selector(wanted: Labels, among: Labels) -> sparse.csr_array:
    picks = locate(wanted, among)
    found = np.flatnonzero(picks >= 0)
    return sparse.csr_array((np.ones(len(found)), (found, picks[found])), (len(wanted), len(among)))
