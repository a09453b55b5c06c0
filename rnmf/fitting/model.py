"""The public `Model`: fitted factors that hand each question to `answers`."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from rnmf.core.arrays import Floats
from rnmf.core.factorization import Axis, Factorization
from rnmf.core.records import promote
from rnmf.inputs import Dataset, Graph

# The answers load Polars or Numba, so each is imported on first use.
if TYPE_CHECKING:
    import polars as pl

    from rnmf.answers.components import Component
    from rnmf.answers.documents import Segment
    from rnmf.answers.projection import Projection
    from rnmf.answers.region_types import RegionType
    from rnmf.expectation.forecasting.forecast import By


class Model(Factorization):
    """Region i's matrix is about `basis[i] @ weights[i]`. Each question is answered by label."""

    data: Dataset | None
    graph: Graph | None
    inputs: Mapping[str, Dataset]

    @classmethod
    def of(cls, factors: Factorization) -> Self:
        return promote(factors, cls)

    def components(self, top: int = 10) -> "list[Component]":
        """Describe each component: its share, peak rows and `top` regions, columns and groups."""
        from rnmf.answers.components import describe_components

        return describe_components(self, top)

    def region_types(self, count: int | None = None) -> "list[RegionType]":
        """Group the regions by their mix of patterns, into `count` types or those that fit."""
        from rnmf.answers.region_types import find_region_types

        return find_region_types(self, count)

    def region_table(self) -> "pl.DataFrame":
        """Give each region's name, type and total, and each pattern's share of it and lift."""
        from rnmf.answers.region_table import region_table

        return region_table(self)

    def export_regions(self, path: str | Path) -> None:
        """Write that table as .csv or .parquet, or with the graph's map as .geojson."""
        from rnmf.answers.region_table import export_regions

        export_regions(self, Path(path))

    def rename(self, names: Sequence[str] | Mapping[int | str, str]) -> Self:
        """Name every component, or some by their position or present name."""
        from rnmf.answers.components import renamed

        self.names = renamed(self.names, names)
        return self

    def expected(
        self, cells: "Iterable[Sequence[object]] | pl.DataFrame", *, level: float = 0.9
    ) -> "pl.DataFrame":
        """Give the expected value of each (region, row, column), or (row, column) of one matrix.

        With a calendar it is estimated from all the other cells, and `low` to `high` holds `level`
        of such cells. Without one it is the product of the factors.
        """
        from rnmf.answers.cells import expected_cells

        return expected_cells(self, cells, level)

    def cells(
        self, region: object = None, *, gaps_only: bool = False, level: float = 0.9
    ) -> "pl.DataFrame":
        """Give every cell, or every missing one, as `expected` does."""
        from rnmf.answers.cells import all_cells

        return all_cells(self, region, gaps_only, level)

    def fill(self, region: object = None) -> Floats:
        """Give a region's data, rows x columns, with expected values in its missing cells."""
        from rnmf.answers.cells import filled

        return filled(self, region)

    def forecast(
        self,
        days: int = 7,
        given: Any = None,
        level: float = 0.9,
        *,
        by: "By" = "cell",
        region: object = None,
        **fields: Any,
    ) -> "pl.DataFrame":
        """Give the `expected` values of the days to come, between `low` and `high` with `level`.

        `given` is newer data, in any form that `project` takes. A day that has begun is the first
        of the `days`. `by` gives totals: "day" for each region's days, "slot" for all regions'
        slots, and "total" for all regions' days.
        """
        from rnmf.answers.forecasts import forecast

        return forecast(self, days, given, level, by, region, fields)

    def project(
        self,
        data: Any,
        *,
        axis: Axis | None = None,
        region: object = None,
        group: object = None,
        **fields: Any,
    ) -> "Projection":
        """Express new days (columns) or members (rows) in the components, and score them.

        `data` is a Dataset, matrices, or raw lines, which are read by the stored recipe and any
        further dataset `fields`. Its labels or shape settle `axis`, unless that is given.
        `group` is the new members' group, or a mapping of member to group. Raw lines that have
        the till's group columns need none.
        """
        from rnmf.answers.projection import project

        return project(self, data, axis, region, fields, group)

    def recommend(
        self,
        member: object = None,
        top: int = 10,
        *,
        group: object = None,
        include_bought: bool = False,
        region: object = None,
    ) -> "pl.DataFrame":
        """Give the best items not yet bought by a member, a list of them, a group or everyone."""
        from rnmf.answers.offers import recommend

        return recommend(self, member, group, top, include_bought, region)

    def alerts(self, data: Any = None, rate: float = 0.01, **fields: Any) -> "pl.DataFrame":
        """Give surges, dips, dead sensors and lasting shifts as episodes, the worst first.

        `rate` is the share of ordinary region-days that may raise one. With `data`, in any form
        that `project` takes, its days are judged, each from the days before it alone.
        """
        from rnmf.answers.alerts import alerts

        return alerts(self, data, rate, fields)

    def segments(self, top: int = 5) -> "list[Segment]":
        """Describe each segment of members: its name, size, `top` signature items and groups."""
        from rnmf.answers.segments import describe_segments

        return describe_segments(self, top)

    def segment_members(self) -> "pl.DataFrame":
        """Give each member's largest segment."""
        from rnmf.answers.segments import list_members

        return list_members(self)

    def unusual_days(self, top: int | None = 10, *, region: object = None) -> "pl.DataFrame":
        """Give the columns furthest from what was typical at the time, overall or in a region."""
        from rnmf.answers.unusual import unusual_days

        return unusual_days(self, top, region)

    def unusual_region_days(self, top: int | None = 10) -> "pl.DataFrame":
        """Give the single regions' columns that are furthest from that region's typical ones."""
        from rnmf.answers.unusual import unusual_region_days

        return unusual_region_days(self, top)

    def similar_regions(self, region: object, top: int = 10) -> "pl.DataFrame":
        """Give the regions whose fitted counts correlate best with `region`'s."""
        from rnmf.answers.similar_regions import similar_regions

        return similar_regions(self, region, top)

    def refit(self, data: Any, graph: Any = None, **changes: Any) -> "Model":
        """Fit newer data from this model, with its settings, component order and names.

        `changes` are arguments of `rnmf.fit`. The new model's `metrics["drift"]` says what moved.
        """
        from rnmf.fitting.refit import refit_arguments
        from rnmf.fitting.solve import solve_alone

        return Model.of(solve_alone(**refit_arguments(self, data, graph, changes)))

    def frame(self, factor: str = "weights", region: object = None) -> "pl.DataFrame":
        """Give "basis", "weights" or one of `factors`: a line a label, a column a component."""
        from rnmf.answers.exports import wide_frame

        return wide_frame(self, factor, region)

    def export(self, path: str | Path, region: object = None) -> None:
        """Write the labelled factors as .json, .csv, .parquet or .npz, as the path ends."""
        from rnmf.answers.exports import export

        export(self, Path(path), region)

    def save(self, path: str | Path) -> None:
        """Write the model to one file. It holds none of the data's cells."""
        from rnmf.fitting.model_file import save

        save(self, Path(path))

    @staticmethod
    def load(path: str | Path) -> "Model":
        """Read a file that `save` wrote, or that a server gave."""
        from rnmf.fitting.model_file import read_model

        with Path(path).open("rb") as file:
            return Model.of(read_model(file))

    def with_data(self, data: Any, **inputs: Any) -> "Model":
        """Give a loaded model its data again, and inputs such as `membership`."""
        from rnmf.answers.new_data import with_data

        return Model.of(with_data(self, data, inputs))
