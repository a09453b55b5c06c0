"""The fields that several requests share."""

from datetime import date
from typing import Annotated, Any, Literal

from pydantic import AliasChoices, BeforeValidator, Field

from rnmf.core.matrices import Absent
from rnmf.core.schema import Schema
from rnmf.reading.recipe import FileFields


def _split_at_commas(tags: Any) -> Any:
    tags = [tags] if isinstance(tags, str) else [] if tags is None else tags
    if not isinstance(tags, list | tuple) or not all(isinstance(tag, str) for tag in tags):
        raise ValueError('give a list of text, such as ["nightly", "team=retail"]')
    return [piece.strip() for tag in tags for piece in tag.split(",")]


Text = Annotated[str, Field(min_length=1, max_length=200, pattern=r"^[^\x00-\x1f]*$")]
Tags = Annotated[tuple[Text, ...], Field(max_length=20), BeforeValidator(_split_at_commas)]
Label = str | int | float


class Naming(Schema):
    name: Text | None = None
    """A name to find it by. It need not be unique."""
    tags: Tags = ()
    """Labels to find it by. Repeat the field, or put commas between them."""


class DryRun(Schema):
    dry_run: bool = Field(False, validation_alias=AliasChoices("dry_run", "validate_only"))
    """Read the data and give the report, with status 200, but store nothing."""


class Reading(FileFields):
    """The dataset fields that new lines may need to differ in. The rest are the stored recipe's."""

    start: date | None = None
    """The first date to keep."""
    end: date | None = None
    """The last date to keep."""
    date_order: Literal["dmy", "mdy", "ymd"] | None = None
    absent: Absent | None = None
    negative: Literal["refuse", "net", "clip", "drop"] | None = None
