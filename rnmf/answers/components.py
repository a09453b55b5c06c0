"""What each component is: its share, when it peaks and where it is found."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from rnmf.answers.attribution import attribute_counts
from rnmf.answers.lookup import check_count, sum_by_column
from rnmf.answers.naming import name_patterns
from rnmf.core.arrays import Floats
from rnmf.core.calendar import are_slots
from rnmf.core.errors import InputError
from rnmf.core.factorization import Factor, Factorization
from rnmf.core.labels import Labels, as_labels, examples, numbered
from rnmf.core.schema import Schema

MAX_NAME_LENGTH = 200
KEY_COLUMNS = ("region", "row", "column", "label")
LIFT_COVERAGE = 0.95
"""Lift is ranked among the labels that carry this much of a component: the tail is noise."""
TYPICAL_LIFT = 1.03
"""A region is typical of a pattern from this lift. Below it, a few missing days can decide."""
QUIET_SHARE = 0.01
NEGLIGIBLE = 1e-6


class Entry(Schema):
    """One label's part in a component."""

    label: str
    name: str
    """Its display name from a lookup table, or else its label."""
    weight: float
    """How much of the component falls on it, in the data's units."""
    lift: float
    """The component's share of this label, over its share of all the data."""


class Ranking(Schema):
    by_weight: list[Entry]
    """Where the component is largest."""
    by_lift: list[Entry]
    """Where it is most characteristic. Only regions that are above the city are listed."""


class Component(Schema):
    """One pattern or segment."""

    component: int
    """Its position in the factors, from 0."""
    name: str
    share: float
    """Its share of the fitted total."""
    stability: float | None = None
    """Its lowest cosine with its match when the data is resampled. Null if it was not rated."""
    peak_rows: list[Entry]
    """Its largest rows: times of day, or members."""
    regions: Ranking | None
    """Null for a model of one matrix."""
    columns: Ranking
    """Days, or items."""
    groups: Ranking | None
    """Null unless the method fits group totals."""


class Totals(NamedTuple):
    """The fitted total by label and component, along each axis."""

    regions: Factor
    rows: Factor
    columns: Factor

    @property
    def shares(self) -> Floats:
        return _shares(self.regions.values)


def totals(model: Factorization) -> Totals:
    """Sum the fit along each axis. Columns with the same label are added across regions."""
    by_region = np.array([each.sum(axis=1, dtype=np.float64) for each in model.weights.values()])
    by_row = np.zeros((len(model.rows), model.rank))
    for basis, scale in zip(model.basis.values(), by_region, strict=True):
        by_row += basis * scale
    by_column = sum_by_column(model.columns.values(), model.weights.values())
    return Totals(Factor(model.regions, by_region), Factor(model.rows, by_row), by_column)


def region_amounts(model: Factorization) -> Factor:
    """Give how much of each region's counts belongs to each city-wide pattern.

    Rankings, maps, sentences and region types all say where a pattern is by this one figure.
    """
    if "regions" in model.baselines:
        return Factor(model.regions, model.baselines["regions"])
    summed = totals(model)
    if len(model.regions) == 1:
        return summed.regions
    amounts = attribute_counts(model, summed.rows, summed.columns)
    if model.data is not None:
        model.baselines["regions"] = amounts
    return Factor(model.regions, amounts)


def default_names(model: Factorization) -> Labels:
    """Name the patterns for when they happen, or number them if the rows are not times."""
    if not are_slots(model.rows):
        return numbered(model.rank)
    summed = totals(model)
    return name_patterns(summed.rows, summed.columns)


def mix(values: Floats) -> Floats:
    """Give each line's shares of its own total."""
    sums = values.sum(axis=-1, keepdims=True)
    shares: Floats = values / np.where(sums > 0, sums, 1)
    return shares


def is_quiet(sizes: Floats) -> NDArray[np.bool_]:
    """Whether each region's total is too small a share of the mean for its mix to be told."""
    return np.asarray(sizes < QUIET_SHARE * sizes.mean())


def describe_components(model: Factorization, top: int) -> list[Component]:
    check_count(top)
    summed = totals(model)
    axes = {"row": summed.rows, "column": summed.columns}
    if len(model.regions) > 1:
        axes["region"] = region_amounts(model)
    if groups := model.group_totals:
        axes["group"] = groups
    ranked = {
        axis: _rank(factor, model.display_names(axis), top, regions=axis == "region")
        for axis, factor in axes.items()
    }
    if model.shop:
        signed = zip(ranked["column"], _list_signatures(model, summed.columns, top), strict=True)
        ranked["column"] = [Ranking(by_weight=one.by_weight, by_lift=two) for one, two in signed]
    stability = model.metrics.get("stability") or [None] * model.rank
    return [
        Component(
            component=k,
            name=model.names[k],
            share=share,
            stability=stability[k],
            peak_rows=ranked["row"][k].by_weight,
            regions=ranked["region"][k] if "region" in ranked else None,
            columns=ranked["column"][k],
            groups=ranked["group"][k] if "group" in ranked else None,
        )
        for k, share in enumerate(summed.shares.tolist())
    ]


def _list_signatures(model: Factorization, items: Factor, top: int) -> list[list[Entry]]:
    """Give each segment's signature items, whose lifts were counted among real buyers."""
    assert model.shop
    signatures, names = model.shop.signatures, model.display_names("column")

    def describe(k: int, at: int, lift: float) -> Entry:
        label = items.labels[at]
        return Entry(
            label=label, name=names.get(label, label), weight=items.values[at, k], lift=lift
        )

    return [
        sorted(
            (describe(k, at, lift) for at, lift in zip(*row, strict=True) if at >= 0),
            key=lambda entry: -entry.lift,
        )
        for k, row in enumerate(
            zip(signatures.items[:, :top], signatures.lifts[:, :top], strict=True)
        )
    ]


def renamed(current: Labels, names: Sequence[str] | Mapping[int | str, str]) -> Labels:
    """Apply a full list of names, or a mapping from some components' positions or names."""
    if isinstance(names, Mapping):
        position: dict[int | str, int] = {
            key: k for k in range(len(current)) for key in (k, str(k))
        }
        position |= {name: k for k, name in enumerate(current)}
        if unknown := [str(key) for key in names if key not in position]:
            message = f"no component {examples(unknown)}; the model has {examples(current)}"
            raise InputError(message, "names")
        changed = {position[key]: name for key, name in names.items()}
        names = [changed.get(k, name) for k, name in enumerate(current)]
    if isinstance(names, str) or len(names) != len(current):
        raise InputError(f"give a list of {len(current)} names, one for each component", "names")
    labels = as_labels(names, "names")
    if not all(name.strip() and len(name) <= MAX_NAME_LENGTH for name in labels):
        raise InputError(f"a name has 1 to {MAX_NAME_LENGTH} characters", "names")
    if taken := [name for name in labels if name in KEY_COLUMNS]:
        raise InputError(f"{examples(taken)} already names a column of the frames", "names")
    return labels


def _shares(values: Floats) -> Floats:
    sums: Floats = values.sum(axis=0)
    return sums / (sums.sum() or 1.0)


def _rank(factor: Factor, names: Mapping[str, str], top: int, regions: bool) -> list[Ranking]:
    """Rank one axis's labels within each component."""
    ordinary = np.outer(factor.values.sum(axis=1), _shares(factor.values))
    lifts = np.divide(factor.values, ordinary, out=np.zeros_like(ordinary), where=ordinary > 0)
    rankings, quiet = [], is_quiet(factor.values.sum(axis=1))
    for weight, lift in zip(factor.values.T, lifts.T, strict=True):
        heaviest = np.argsort(-weight, kind="stable")
        heaviest = heaviest[weight[heaviest] > NEGLIGIBLE * weight.max()]
        before = np.cumsum(weight[heaviest]) - weight[heaviest]
        supported = heaviest[before <= LIFT_COVERAGE * weight.sum()]
        if regions:  # Their mixes are shrunk already, so small ones may compete.
            supported = heaviest[(lift[heaviest] >= TYPICAL_LIFT) & ~quiet[heaviest]]
        # Labels that hold one component alone tie on lift; rounding leaves them in weight order.
        loftiest = supported[np.argsort(-lift[supported].round(6), kind="stable")]
        by_weight, by_lift = (
            [
                Entry(label=label, name=names.get(label, label), weight=weight[at], lift=lift[at])
                for at, label in ((at, factor.labels[at]) for at in order[:top])
            ]
            for order in (heaviest, loftiest)
        )
        rankings.append(Ranking(by_weight=by_weight, by_lift=by_lift))
    return rankings
