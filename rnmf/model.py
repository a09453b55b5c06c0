"""A fitted model: labelled factors, how they were found and how good they are."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from rnmf.arrays import Floats
from rnmf.dataset import Dataset
from rnmf.errors import InputError
from rnmf.graph import Graph
from rnmf.labels import ByLabel, Labels, as_label, examples, numbered


@dataclass(frozen=True)
class Factor:
    """A further labelled result, with one row of `values` for each label."""

    labels: Labels
    values: Floats


@dataclass(eq=False)
class Model:
    """Region i's matrix is about `basis[i] @ weights[i]`.

    Basis columns sum to 1, so weights are in the data's units. Components are ordered by their
    share of the total, in the same order in every region.
    """

    method: str
    params: Mapping[str, Any]
    """Every setting, with defaults and "auto" resolved."""
    rows: Labels = field(repr=False)
    columns: ByLabel[Labels] = field(repr=False)
    basis: ByLabel[Floats] = field(repr=False)
    """Rows x rank for each region. Where a method has one basis, all regions share the array."""
    weights: ByLabel[Floats] = field(repr=False)
    """Rank x columns for each region."""
    metrics: Mapping[str, Any] = field(repr=False)
    trace: Mapping[str, list[Any]] = field(repr=False)
    """`iteration`, `objective`, `data_loss`, `penalty` and `accepted`, each by iteration."""
    factors: Mapping[str, Factor] = field(default_factory=dict, repr=False)
    """What only some methods find, such as the `groups` and `c` of `mixed`."""
    warnings: tuple[str, ...] = field(default=(), repr=False)
    about: Mapping[str, Any] = field(default_factory=dict, repr=False)
    """The dataset's `about`, so that new lines can be read by the same recipe."""
    data: Dataset | None = field(default=None, repr=False)
    """What it was fitted to, where that is at hand."""
    graph: Graph | None = field(default=None, repr=False)
    names: Labels = field(default=(), repr=False)
    """One for each component. They are "0", "1", ... until `rename` sets them."""
    inputs: Mapping[str, Dataset] = field(default_factory=dict, repr=False)
    """The further datasets of the fit, such as `membership`, where they are at hand."""
    baselines: dict[str, Floats] = field(default_factory=dict, repr=False)
    """How unusual the fitted "columns" and "rows" are, kept once that has been worked out."""

    def __post_init__(self) -> None:
        self.names = self.names or numbered(self.rank)

    @property
    def regions(self) -> Labels:
        return tuple(self.basis)

    @property
    def rank(self) -> int:
        return int(self.params["rank"])

    @property
    def history(self) -> list[float]:
        """The objective after each iteration."""
        return self.trace["objective"]

    def region_label(self, region: object = None) -> str:
        """Check a region's label. A model of one matrix needs none."""
        if region is None and len(self.basis) == 1:
            return self.regions[0]
        if region is None or region not in self.basis:
            found = "name a region" if region is None else f"no region {as_label(region)!r}"
            raise InputError(f"{found}; the model has {examples(self.regions)}", "region")
        return as_label(region)

    def reconstruct(self, region: object = None) -> Floats:
        """Give the expected value of each of a region's cells, rows x columns."""
        label = self.region_label(region)
        return self.basis[label] @ self.weights[label]
