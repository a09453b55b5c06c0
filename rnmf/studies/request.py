"""What a caller asks a study to compare."""

from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field

from rnmf.core.schema import Schema
from rnmf.params import Holdout

MAX_CANDIDATES = 200
MAX_REPEATS = 50

Metric = Literal["rmse", "mae", "poisson_deviance", "log_likelihood", "recall"]


class MethodGrid(Schema):
    """A method with parameters of its own, which take the place of the shared ones."""

    method: str
    params: dict[str, Any] = Field(default_factory=dict)


def _name_alone(value: Any) -> Any:
    return {"method": value} if isinstance(value, str) else value


MethodEntry = Annotated[
    MethodGrid, BeforeValidator(_name_alone, json_schema_input_type=str | MethodGrid)
]


class StudyRequest(Schema):
    """The candidates, and how to judge them."""

    methods: list[MethodEntry] = Field(
        [MethodGrid(method="regional")], min_length=1, max_length=MAX_CANDIDATES
    )
    """The methods to compare: each a name, or `{method, params}`."""
    params: dict[str, Any] = Field(default_factory=dict)
    """Parameters for every method that takes them. A list means: try each of these values."""
    holdout: Holdout = Holdout()
    """What each split hides. The splits' seeds count up from this one."""
    splits: int = Field(5, ge=2, le=MAX_REPEATS)
    """The number of splits. Every candidate is fitted to each."""
    metric: Metric | None = None
    """What to choose by. Default: "recall" when purchases are held out or given for validation,
    else "poisson_deviance" when most cells are zero, else "rmse"."""
    resamples: int = Field(5, ge=0, le=MAX_REPEATS)
    """The number of refits that test how stable the recommended components are."""
