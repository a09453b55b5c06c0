"""The lines of each answer as JSON. They are the columns of the library's frames."""

from typing import Literal

from pydantic import BaseModel, ConfigDict

MAX_JSON_LINES = 100_000


class Document(BaseModel):
    model_config = ConfigDict(use_attribute_docstrings=True)


class Cell(Document):
    region: str
    row: str
    column: str
    expected: float
    observed: float | None
    """Null where the cell is missing."""
    filled: float
    """The observed value, or else the expected one."""
    low: float | None
    high: float | None
    """The interval that holds `level` of such cells. Null for data with no calendar."""


class Forecast(Document):
    region: str | None = None
    """Left out of totals over regions."""
    row: str | None = None
    """Left out of totals by day."""
    column: str
    """In totals by day, the day's date."""
    expected: float | None
    """Null where the region, the slot or the weekday has never been measured."""
    low: float | None
    high: float | None


class Offer(Document):
    rank: int
    """From 1, the best."""
    item: str
    name: str
    """Its display name from a lookup table, or else its label."""
    expected: float
    """For a member of `mixed`, the purchases expected in a period as long as the data's. For a
    group, and for other methods, an amount in the data's units."""
    reason: str
    """Why it is offered, in a few words."""


class MemberOffer(Offer):
    member: str


class GroupOffer(Offer):
    group: str


class SignatureItem(Document):
    item: str
    name: str
    buyers: int
    """How many of the segment's members bought it."""
    lift: float
    """Their share of the segment, over its buyers' share of all members."""
    amount_lift: float
    """The amount bought per member in the segment, over that among all members."""


class GroupShare(Document):
    group: str
    share: float
    """Its share of the segment's purchases."""
    lift: float
    """That share over its share of all purchases."""


class Segment(Document):
    segment: int
    """Its position in the factors, from 0."""
    name: str
    members: int
    """How many members have it as their largest segment."""
    share: float
    """Its share of the members' purchases."""
    signature: list[SignatureItem]
    """The items that set it apart, the surest first."""
    groups: list[GroupShare]
    """The groups that are most typical of it."""


class SegmentMember(Document):
    member: str
    segment: int
    name: str
    """The segment's name."""
    share: float
    """The share of the member's purchases that belongs to it."""


class Deviation(Document):
    column: str
    total: float
    """The sum of its observed cells."""
    typical: float
    """The sum of the same cells on a typical such weekday at that time."""
    deviance: float
    """The Poisson deviance of those cells from the typical ones."""
    score: float | None
    """How far out its cells or its total are: 1 is ordinary; null if no cell was observed."""
    event: str | None = None
    """The name of its holiday or event, and "lasting shift" on the first day of one."""


class DayScore(Deviation):
    percentile: float | None
    """The share of the fitted days, 0 to 100, that are no more unusual."""


class RegionDayScore(Deviation):
    region: str
    name: str


class Alert(Document):
    region: str | None
    """Null for an episode that the regions share."""
    name: str
    column: str
    first_slot: str | None
    last_column: str
    last_slot: str | None
    """For a shift, the end of the fortnight that showed it to last."""
    kind: Literal["surge", "dip", "dead", "shift"]
    observed: float
    expected: float
    """Both are sums over the observed cells from the first slot to the last."""
    score: float
    """About the number of standard deviations between the two."""
    event: str | None
    """The name of the holiday or event on which it began."""


class MemberScore(Document):
    row: str
    total: float
    perplexity: float | None
    """1 over the geometric mean chance that its own mix of segments gives its purchases."""
    score: float | None
    """The perplexity over the median one of the fitted members; null with no known purchase."""
    percentile: float | None
    """The share of the fitted members, 0 to 100, who are no more unusual."""


class SimilarRegion(Document):
    region: str
    name: str
    similarity: float
    """The correlation of the two regions' fitted cells."""
    neighbor: bool


class RegionLine(Document):
    """It also has `share NAME` and `lift NAME` for each pattern, which are null with no counts."""

    model_config = ConfigDict(extra="allow")

    region: str
    name: str
    type: str
    """The name of its kind of region."""
    total: float
    """Its counts, with gaps filled from the fit."""


class Unknown(Document):
    """Labels that were left out because the model lacks them."""

    regions: list[str]
    rows: list[str]
    columns: list[str]


class ProjectionDocument(Document):
    axis: Literal["rows", "columns"]
    """Whether the new data was taken as members (rows) or as days (columns)."""
    components: list[str]
    labels: dict[str, list[str]]
    """The new days or members in each region."""
    weights: dict[str, list[list[float]]]
    """Components x new labels for each region, in the data's units."""
    scores: list[DayScore] | list[MemberScore]
    unknown: Unknown
    warnings: list[str] = []
    """What to check in the new data, such as labels that were joined across spellings."""
    recommendations: list[MemberOffer] | None
    """Null unless asked for."""
