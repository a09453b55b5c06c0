"""What a study reports."""

from typing import TYPE_CHECKING, Any

from pydantic import Field, InstanceOf

from rnmf.core.schema import Schema
from rnmf.fitting.model import Model
from rnmf.studies.request import Metric

if TYPE_CHECKING:
    import polars as pl


class Spread(Schema):
    """One score over the splits."""

    mean: float
    std: float
    """The sample standard deviation."""
    values: list[float]


class Row(Schema):
    """One candidate's line of the table."""

    label: str
    method: str
    params: dict[str, Any]
    rank: float | None = None
    """The rank fitted. On "auto", its mean over the splits."""
    scores: dict[str, Spread] = Field(default_factory=dict)
    behind_best: float | None = None
    """How much worse its mean is than the best candidate's, in the study's metric."""
    standard_error: float | None = None
    """The paired standard error of `behind_best`."""
    near_best: bool = False
    """Whether it is within two of those standard errors."""
    recommended: bool = False
    seconds: float | None = None
    """The mean time of a fit."""
    error: str | None = None
    """Why it has no scores."""


class Baseline(Schema):
    """A guess that needs no model, scored on the same cells."""

    label: str
    scores: dict[str, Spread]


class Recommendation(Schema):
    label: str
    method: str
    params: dict[str, Any]
    """Ready to pass to a fit or a job."""
    rule: str
    """Why it was chosen."""
    beats_baseline: bool | None
    notice: str | None = None
    """Says so if the best rank is the largest or the smallest that was tried."""


class Stability(Schema):
    """A component's cosine with its match in refits on resampled data. 1 is identical."""

    component: int
    share: float
    mean: float
    lowest: float


class StudyResult(Schema):
    metric: Metric
    splits: int
    table: list[Row]
    """The best candidate first."""
    baseline: Baseline | None
    recommendation: Recommendation
    stability: list[Stability]


class Study(StudyResult):
    """A study's result, with the recommended setting fitted to all the data."""

    model: InstanceOf[Model] = Field(exclude=True, repr=False)

    def table_frame(self) -> "pl.DataFrame":
        """Give the table with the baseline as its last line, and each score's mean and spread."""
        import polars as pl

        lines: list[Row | Baseline] = [*self.table, *([self.baseline] if self.baseline else [])]
        frame = pl.from_dicts(
            [
                line.model_dump(include={"label", "recommended", "near_best", "error"})
                | {name: spread.mean for name, spread in line.scores.items()}
                | {f"{name}_std": spread.std for name, spread in line.scores.items()}
                for line in lines
            ],
            infer_schema_length=None,
        )
        first = ["label", self.metric, f"{self.metric}_std", "recommended"]
        return frame.select(*first, pl.exclude(first))
