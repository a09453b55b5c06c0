"""The fits that a study makes, in three stages, and what it keeps of each."""

from typing import Any, Literal

from pydantic import Field

from rnmf.schema import Schema

Stage = Literal["compare", "refit", "resample"]


class Trial(Schema):
    """One fit: of a candidate to a split, of the winner to all the data, or of it to a resample."""

    stage: Stage
    candidate: int
    repeat: int = 0


class Outcome(Schema):
    """The few numbers that a trial leaves behind."""

    error: str | None = None
    params: dict[str, Any] = Field(default_factory=dict)
    """The settings that the fit ran with, "auto" resolved."""
    seconds: float = 0.0
    scores: dict[str, Any] = Field(default_factory=dict)
    baseline: tuple[str, dict[str, Any]] | None = None
    """The naive guess's name and its scores on this split."""
    components: list[float] = Field(default_factory=list)
    """For the refit, each component's share. For a resample, its cosine with its match."""


Outcomes = dict[Trial, Outcome]
